"""What is timed inside a fresh Python: `python children.py JOB ARGUMENT...`.

Each job prints seconds, and leaves out what it took to get ready.
"""

import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable

LATER_USES = 200


def timed(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def get_kernel(repo: str, revision: str) -> None:
    # Hidden, so that tvm-ffi is the framework and the process starts quickly.
    sys.modules["torch"] = None  # type: ignore[assignment]
    importlib.import_module("tvm_ffi")
    kernels = importlib.import_module("kernels")
    version = int(revision.removeprefix("v"))
    print(timed(lambda: kernels.get_kernel(repo, version=version, backend="cpu")))


def import_folder(folder: str) -> None:
    from importlib import util

    spec = util.spec_from_file_location("kernel", f"{folder}/__init__.py")
    assert spec
    loader = spec.loader
    assert loader
    module = sys.modules["kernel"] = util.module_from_spec(spec)
    print(timed(lambda: loader.exec_module(module)))


def follow_link(link: str, processes: str) -> None:
    """A line for each of several processes with torch: first use, later uses."""
    importlib.import_module("torch")
    # This one never touches the mount, so its children have nothing to inherit.
    for _ in range(int(processes)):
        if (child := os.fork()) == 0:
            uses = [timed(lambda: os.readlink(link)) for _ in range(1 + LATER_USES)]
            print(uses[0], statistics.median(uses[1:]), flush=True)
            os._exit(0)
        if os.waitpid(child, 0)[1] != 0:
            sys.exit(1)


JOBS: dict[str, Callable[..., None]] = {
    job.__name__: job for job in (get_kernel, import_folder, follow_link)
}

if __name__ == "__main__":
    JOBS[sys.argv[1]](*sys.argv[2:])
