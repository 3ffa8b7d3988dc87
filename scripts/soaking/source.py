"""The kernels, and the unreliable hub that serves them."""

import hashlib
import json
import random
from pathlib import Path

from harness.compiler import Compiler
from harness.publisher import Kernel, Publisher
from hub import Hub, faults

LIBRARY_BYTES = 256 << 10
VARIANT_BYTES = LIBRARY_BYTES + (24 << 10)
SPOILED_SHARE = 0.08

# All of these pass, so none of them excuses an error.
WEATHER = [
    *map(faults.status, (429, 500, 502, 503)),
    faults.hang_up(),
    faults.reset(),
    faults.hang_up(after_bytes=50),
    faults.reset(after_bytes=LIBRARY_BYTES // 2),
    faults.drip(64 << 10, 0.1),
]


def _hashes(kernel: Kernel) -> dict[str, str]:
    files = kernel.variant_files() | {"kernel.so": kernel.library()}
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


class Source:
    """Each kernel has two commits, between which its branch moves."""

    def __init__(self, hub: Hub, folder: Path, count: int, seed: int) -> None:
        self._hub = hub
        self._dice = random.Random(seed)
        publisher = Publisher(hub.store, Compiler(folder))
        names = ["tampered", *(f"k{number}" for number in range(1, count))]
        self._kernels = [
            self._publish(publisher, name, f"{name}-{edition}")
            for name in names
            for edition in range(2)
        ]
        tampering = faults.storm([faults.flip_byte()], 0.5, seed)
        self._rules = [
            hub.inject(r"/_tampered_.*\.so$", tampering),
            hub.inject("", faults.storm(WEATHER, SPOILED_SHARE, seed)),
        ]

    @staticmethod
    def _publish(publisher: Publisher, name: str, label: str) -> Kernel:
        files = {"layers.py": f"LABEL = {label!r}\n".encode()}
        build = publisher.build(
            name=name, label=label, padding_bytes=LIBRARY_BYTES, files=files
        )
        return publisher.publish(build, repo=f"soak/{name}")

    def write_catalog(self, path: Path) -> None:
        catalog: dict[str, dict[str, dict[str, str]]] = {}
        for kernel in self._kernels:
            catalog.setdefault(kernel.ref, {})[kernel.commit] = _hashes(kernel)
        path.write_text(json.dumps(catalog))

    def move_a_branch(self) -> None:
        kernel = self._dice.choice(self._kernels)
        self._hub.store.set_ref(kernel.id, f"refs/heads/{kernel.branch}", kernel.commit)

    def spoiled_replies(self) -> int:
        return sum(rule.hits for rule in self._rules)
