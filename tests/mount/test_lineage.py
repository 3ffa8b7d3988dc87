"""What is remembered of a caller's ancestors is never stale."""

from harness.frameworks import Callers, Installer
from harness.product import Kernelsfs
from harness.publisher import Publisher, native

pytest_plugins = ["harness.frameworks"]

TORCH28, NEWEST = native("torch28-cxx11-cpu"), native("torch29-cxx11-cpu")


def test_a_framework_that_an_ancestor_loads_later_is_inherited(
    kernelsfs: Kernelsfs, callers: Callers, installer: Installer, publisher: Publisher
) -> None:
    kernel = publisher.publish(TORCH28, NEWEST)
    grandparent = callers.start(kernelsfs.mount())
    parent = grandparent.child()
    assert parent.child().variant(kernel.ref) == NEWEST
    grandparent.load(installer.pip("2.8.0"))
    assert parent.child().variant(kernel.ref) == TORCH28


def test_an_ancestor_that_calls_exec_passes_nothing_on(
    kernelsfs: Kernelsfs, callers: Callers, installer: Installer, publisher: Publisher
) -> None:
    kernel = publisher.publish(TORCH28, NEWEST)
    parent = callers.start(kernelsfs.mount(), installer.pip("2.8.0"))
    assert parent.child().variant(kernel.ref) == TORCH28
    parent.call("restart")
    assert parent.child().variant(kernel.ref) == NEWEST
