"""Builds the tests' C helpers, each once."""

import os
from pathlib import Path

from .process import run


class Compiler:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._built: dict[tuple[Path, tuple[str, ...]], Path] = {}

    def program(self, source: Path, *flags: str) -> Path:
        if (source, flags) not in self._built:
            output = self._folder / f"{len(self._built)}-{source.stem}"
            compiler = os.environ.get("CC", "cc")
            options = ("-std=gnu11", "-O1", "-Wall", "-Wextra", "-Werror")
            run(compiler, *options, source, "-o", output, *flags, "-ldl", check=True)
            self._built[source, flags] = output
        return self._built[source, flags]

    def library(self, source: Path, *flags: str) -> Path:
        return self.program(source, "-shared", "-fPIC", *flags)
