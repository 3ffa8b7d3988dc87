"""Callers in containers of real runtimes: no privilege, network or FUSE.

The container borrows the host's /usr, and has nothing else but what is bound.
"""

import json
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from . import needs
from .frameworks import PYTHON, SCRIPT, Caller, Callers, Install
from .process import Argument, run

Binds = Mapping[Path, Path]  # the source of each path inside

KERNELS = Path("/kernels")
SITE = Path("/site")
COMMAND = ["/python" / PYTHON.relative_to(sys.base_prefix), "-IS", "/caller.py"]
SYSTEM = {
    **{p: p for p in map(Path, ("/usr", "/bin", "/lib", "/lib64")) if p.exists()},
    Path("/python"): Path(sys.base_prefix),
    Path("/caller.py"): SCRIPT,
}
USER = 1234
FIRST_HOST_USER = 100000


class Containers(Callers):
    """`folder` must be open to all users."""

    def __init__(self, runtime: str, folder: Path, env: dict[str, str]) -> None:
        needs.root()
        super().__init__(env)
        self._runtime = runtime
        self._program = needs.program(runtime.partition("-")[0])
        self._folder = folder
        self._runc: list[Argument] = [self._program, "--root", folder / "state"]
        self._runc_names: list[str] = []

    def enter(
        self, view: Path | None, install: Install | None = None, *options: str
    ) -> Caller:
        """With `view` at /kernels. `options` are for Apptainer."""
        binds = dict(SYSTEM)
        if view:
            binds[KERNELS] = view
        if install:
            binds[SITE] = install.folder
        root = self._make_root(binds)
        if self._runtime == "apptainer":
            command = self._apptainer(root, binds, *options)
        else:
            command = self._runc_run(root, binds)
        caller = self._start(command, KERNELS)
        if install:
            for library in install.libraries:
                caller.call("load", SITE / library.relative_to(install.folder))
        return caller

    def end_all(self) -> None:
        while self._runc_names:
            run(*self._runc, "delete", "--force", self._runc_names.pop())
        super().end_all()

    def _make_root(self, binds: Binds) -> Path:
        bundle = Path(tempfile.mkdtemp(dir=self._folder))
        bundle.chmod(0o755)
        root = bundle / "root"
        for folder in ("proc", "sys", "dev", "etc", "tmp", "var/tmp", KERNELS.name):
            (root / folder).mkdir(parents=True)
        for inside in binds:
            path = root / inside.name
            if inside.suffix:
                path.touch()
            else:
                path.mkdir(exist_ok=True)
        return root

    def _apptainer(self, root: Path, binds: Binds, *options: str) -> list[Argument]:
        command: list[Argument] = [self._program, "--silent", "exec", "--userns"]
        command += ["--containall", "--no-privs", "--net", "--network", "none"]
        for inside, source in binds.items():
            command += ["--bind", f"{source}:{inside}:ro"]
        return [*command, *options, root, *COMMAND]

    def _runc_run(self, root: Path, binds: Binds) -> list[Argument]:
        kinds = ["mount", "pid", "network", "ipc", "uts"]
        linux: dict[str, object] = {}
        if self._runtime == "runc-userns":
            kinds.append("user")
            users = [{"containerID": 0, "hostID": FIRST_HOST_USER, "size": 65536}]
            linux = {"uidMappings": users, "gidMappings": users}
        read_only = {"type": "bind", "options": ["rbind", "ro", "nosuid", "nodev"]}
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": root.name, "readonly": True},
            "process": {
                "args": COMMAND,
                "cwd": "/",
                "env": ["PATH=/usr/bin:/bin"],
                "user": {"uid": USER, "gid": USER},
                "capabilities": {},
                "noNewPrivileges": True,
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                *(
                    {"destination": d, "source": s} | read_only
                    for d, s in binds.items()
                ),
            ],
            "linux": linux | {"namespaces": [{"type": kind} for kind in kinds]},
        }
        (root.parent / "config.json").write_text(json.dumps(config, default=str))
        name = f"kernelsfs-{os.getpid()}-{root.parent.name}"
        self._runc_names.append(name)
        return [*self._runc, "run", "--bundle", root.parent, name]
