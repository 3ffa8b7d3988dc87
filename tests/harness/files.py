"""Looks at directory trees: a mount's, or a cache's without knowing its layout."""

import contextlib
import os
from pathlib import Path

ELF_MAGIC = b"\x7fELF"


def read_tree(folder: Path) -> dict[str, bytes]:
    """Every listed file under `folder`, by relative path. Errors propagate."""
    files: dict[str, bytes] = {}
    for name in os.listdir(folder):
        path = folder / name
        if path.is_dir():
            files |= {f"{name}/{sub}": data for sub, data in read_tree(path).items()}
        else:
            files[name] = path.read_bytes()
    return files


def files_holding(folder: Path, content: bytes) -> list[Path]:
    """The files that contain `content`, in a folder that may be changing."""
    found = []
    for parent, _, names in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                if path.is_file() and content in path.read_bytes():
                    found.append(path)
    return found
