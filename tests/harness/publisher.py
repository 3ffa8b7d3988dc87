"""Publishes sample kernels whose libraries load and say which build they are."""

import platform
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from hub import Store, layout
from hub.layout import Files
from hub.store import Kind

from . import TESTS
from .compiler import Compiler

MACHINE = platform.machine()
PLACEHOLDER = b"LABEL-PLACEHOLDER"
MAX_LABEL_BYTES = 127


def native(prefix: str) -> str:
    """The name of a variant for this machine, such as `native("torch29-cpu")`."""
    return f"{prefix}-{MACHINE}-linux"


# What a caller with no framework gets on a host with no GPU.
CPU = native("tvm-ffi01-cpu")


@dataclass(frozen=True)
class Kernel:
    id: str
    branch: str
    commit: str
    files: Mapping[str, bytes]

    @property
    def ref(self) -> str:
        return f"{self.id}@{self.branch}"

    @property
    def repo_dir(self) -> str:
        return f".repos/{self.id}@{self.commit}"

    def variant_dir(self, variant: str = CPU) -> str:
        return f"{self.repo_dir}/build/{variant}"

    def variant_files(self, variant: str = CPU) -> Files:
        prefix = f"build/{variant}/"
        return {
            path.removeprefix(prefix): content
            for path, content in self.files.items()
            if path.startswith(prefix)
        }

    def library_path(self, variant: str = CPU) -> str:
        """The path, within the variant, of its only library."""
        (path,) = (p for p in self.variant_files(variant) if p.endswith(".so"))
        return path

    def library(self, variant: str = CPU) -> bytes:
        return self.variant_files(variant)[self.library_path(variant)]


class Publisher:
    def __init__(self, store: Store, compiler: Compiler) -> None:
        self._store = store
        self._template = compiler.library(TESTS / "harness/labelled.c").read_bytes()

    def library(self, label: str, padding_bytes: int = 0) -> bytes:
        assert len(label) <= MAX_LABEL_BYTES
        text = label.encode().ljust(len(PLACEHOLDER), b"\0")
        at = self._template.index(PLACEHOLDER)
        padding = random.Random(label).randbytes(padding_bytes)
        return self._template[:at] + text + self._template[at + len(text) :] + padding

    def build(
        self,
        variant: str = CPU,
        *,
        name: str = "relu",
        label: str | None = None,
        padding_bytes: int = 0,
        **options: Any,
    ) -> Files:
        """A build labelled with its variant. `options` go to `layout.build`."""
        library = self.library(label or variant, padding_bytes)
        return layout.build(name, variant, library, **options)

    def publish(
        self,
        *parts: str | Files,
        repo: str = "acme/relu",
        branch: str = "v1",
        kind: Kind = "kernel",
        trusted: bool = True,
    ) -> Kernel:
        """Commits `parts`, each some files or a variant to build, and a README."""
        files = {"README.md": f"# {repo}\n".encode()}
        name = repo.partition("/")[2].lower()
        for part in parts:
            files |= self.build(part, name=name) if isinstance(part, str) else part
        commit = self._store.publish(
            repo, files, branch=branch, kind=kind, trusted=trusted
        )
        return Kernel(repo, branch, commit, files)
