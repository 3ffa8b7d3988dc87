"""The files of a kernel build, laid out as kernel-builder lays them out."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from typing import Literal

Files = dict[str, bytes]

# The generations of metadata.json, oldest first. Each adds keys to the last.
Generation = Literal["none", "bare", "backend", "named", "digest"]
Algorithm = Literal["sha256", "sha512"]

BUILD_ID = "0a1b2c3"
UNHASHED = re.compile(r"^metadata\.json(\.sigstore)?$|\.pyc$|(^|/)__pycache__/")


def backend_of(variant: str) -> str:
    match = re.search(r"-(cu|rocm|xpu|cann|npu|metal|neuron|tpu)", variant)
    return {"cu": "cuda", "npu": "cann"}.get(match[1], match[1]) if match else "cpu"


def module_id(name: str, variant: str) -> str:
    return f"_{name.replace('-', '_')}_{backend_of(variant)}_{BUILD_ID}"


def library_name(name: str, variant: str) -> str:
    suffix = ".so" if variant.startswith("tvm-ffi") else ".abi3.so"
    return module_id(name, variant) + suffix


def digest(files: Mapping[str, bytes], algorithm: Algorithm) -> dict[str, object]:
    hashes = {
        path: base64.b64encode(hashlib.new(algorithm, files[path]).digest()).decode()
        for path in sorted(files)
        if not UNHASHED.search(path)
    }
    return {"algorithm": algorithm, "files": hashes}


def build(
    name: str,
    variant: str,
    library: bytes | None = None,
    *,
    archs: Sequence[str] | None = None,
    generation: Generation = "digest",
    algorithm: Algorithm = "sha256",
    nested: bool = False,
    files: Mapping[str, bytes] | None = None,
    metadata: Mapping[str, object] | None = None,
) -> Files:
    """One variant's files, by path from the root of the repository.

    Without `library` the build is Python only. `nested` is the old layout,
    with everything but the metadata in a package directory. `files` and
    `metadata` add to, or replace, what is generated; the digest covers `files`.
    """
    package = name.replace("-", "_")
    content = {
        "__init__.py": f"VARIANT = {variant!r}\n".encode(),
        "_ops.py": f"NAMESPACE = {module_id(name, variant)!r}\n".encode(),
    }
    if library is not None:
        content[library_name(name, variant)] = library
    if nested:
        content = {f"{package}/{path}": data for path, data in content.items()}
    else:
        content[f"{package}/__init__.py"] = b"from .. import *\n"
    content |= files or {}

    if generation != "none":
        keys = _metadata(name, variant, generation, archs)
        if generation == "digest":
            keys["digest"] = digest(content, algorithm)
        text = json.dumps(keys | dict(metadata or {}), indent=2)
        content.setdefault("metadata.json", text.encode())
    return {f"build/{variant}/{path}": data for path, data in content.items()}


def _metadata(
    name: str, variant: str, generation: Generation, archs: Sequence[str] | None
) -> dict[str, object]:
    keys: dict[str, object] = {"version": 1, "python-depends": []}
    if generation == "bare":
        return keys
    backend: dict[str, object] = {"type": backend_of(variant)}
    if archs is not None:
        backend["archs"] = list(archs)
    keys |= {"license": "Apache-2.0", "backend": backend}
    if generation == "backend":
        return keys
    return {"name": name, "id": module_id(name, variant)} | keys
