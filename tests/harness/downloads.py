"""Kernels with one large library, and what fetching it has cost."""

from hub import Hub, layout

from .mount import Mount
from .publisher import CPU, Kernel, Publisher

MIB = 1 << 20
LIBRARY = r"\.so$"  # a pattern for the hub's log and faults


def large_kernel(publisher: Publisher, size: int) -> Kernel:
    library = publisher.library(CPU, padding_bytes=size)[:size]
    return publisher.publish(layout.build("relu", CPU, library))


def read_library(mount: Mount, kernel: Kernel) -> bytes:
    return (mount / kernel.ref / "kernel.so").read_bytes()


def sent_bytes(hub: Hub) -> int:
    return sum(entry.bytes for entry in hub.log.requests(LIBRARY) if entry.file)


def received_bytes(mount: Mount) -> int | None:
    """Of the library, if it is on its way."""
    sizes = (t["received"] for t in mount.status()["transfers"] if t["size"] > MIB)
    return next(sizes, None)
