"""Runs upstream's Python `kernels` client against a hub, in a child process."""

import sys
from pathlib import Path

from . import needs
from .process import clean_environment, run

IMPORT_SECONDS = 80


class Upstream:
    def __init__(self, home: Path, endpoint: str) -> None:
        needs.module("kernels")
        home.mkdir()
        self.env = clean_environment(home) | {
            "HF_ENDPOINT": endpoint,
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "CUDA_VISIBLE_DEVICES": "",
        }

    def evaluate(self, expression: str, *, torch: bool = False) -> str:
        """The value of `expression`, as text, with `kernels` imported.

        Unless asked for, torch is hidden even where it is installed, so that
        tvm-ffi is the framework.
        """
        needs.module("torch" if torch else "tvm_ffi")
        lines = ["import torch" if torch else "import sys; sys.modules['torch'] = None"]
        lines += ["import huggingface_hub, kernels, pathlib", f"print({expression})"]
        result = run(
            *(sys.executable, "-c", "\n".join(lines)),
            env=self.env,
            check=True,
            seconds=IMPORT_SECONDS,
        )
        return result.stdout.strip()
