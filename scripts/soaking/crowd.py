"""The loaders, some of them in containers."""

import os
import subprocess
import sys
import time
from pathlib import Path

from .loader import HANG_SECONDS

LOADER = Path(__file__).with_name("loader.py")
PYTHON = os.path.realpath(sys.executable)


def contained(view: Path, *files: Path) -> list[str | Path]:
    """A command prefix: new namespaces, with `view` at /kernels."""
    command: list[str | Path] = ["bwrap", "--unshare-all", "--die-with-parent"]
    for path in ("/usr", "/bin", "/lib", "/lib64", sys.base_prefix, *map(str, files)):
        command += ["--ro-bind-try", path, path]
    return [*command, "--dev", "/dev", "--ro-bind", view, "/kernels"]


class Crowd:
    def __init__(self, root: Path, catalog: Path) -> None:
        self._root = root
        self._catalog = catalog
        self._output = catalog.with_name("outcomes")
        self._processes: list[subprocess.Popen[bytes]] = []

    def add(self, seed: str, in_container: bool) -> None:
        view = self._root / ".for/backend=cpu"
        prefix = contained(view, LOADER, self._catalog) if in_container else []
        root = "/kernels" if in_container else self._root
        command = [*prefix, PYTHON, "-IS", LOADER, root, self._catalog, seed]
        with self._output.open("ab") as output:
            self._processes.append(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output)
            )

    def finish(self) -> list[str]:
        """Lets each end its load. Returns a line for every load there was."""
        for process in self._processes:
            assert process.stdin
            process.stdin.close()
        deadline = time.monotonic() + HANG_SECONDS + 10
        lines = []
        for process in self._processes:
            try:
                if code := process.wait(max(0, deadline - time.monotonic())):
                    lines.append(f"error a loader ended with {code}")
            except subprocess.TimeoutExpired:
                lines.append("hang a loader could not end its load")
        return self._output.read_text().splitlines() + lines

    def kill(self) -> None:
        for process in self._processes:
            process.kill()
