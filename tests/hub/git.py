"""Object ids, computed as git and git-lfs compute them."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping


def object_id(kind: str, body: bytes) -> str:
    return hashlib.sha1(f"{kind} {len(body)}\0".encode() + body).hexdigest()


def lfs_pointer(sha256: str, size: int) -> bytes:
    """The text that git holds in place of an LFS file."""
    return (
        "version https://git-lfs.github.com/spec/v1\n"
        f"oid sha256:{sha256}\nsize {size}\n"
    ).encode()


def tree_ids(blobs: Mapping[str, str]) -> dict[str, str]:
    """Maps each directory ("" is the root) to its id, given each file's."""
    children: dict[str, set[str]] = defaultdict(set)
    for path in blobs:
        while path:
            parent = path.rpartition("/")[0]
            children[parent].add(path)
            path = parent

    ids: dict[str, str] = {}

    def visit(directory: str) -> str:
        body = b""
        # Git sorts a directory as if its name ended in a slash.
        for path in sorted(
            children[directory], key=lambda p: p if p in blobs else p + "/"
        ):
            mode, oid = (
                ("100644", blobs[path]) if path in blobs else ("40000", visit(path))
            )
            name = path.rpartition("/")[2]
            body += f"{mode} {name}\0".encode() + bytes.fromhex(oid)
        ids[directory] = object_id("tree", body)
        return ids[directory]

    visit("")
    return ids


def commit_id(tree: str, parent: str | None) -> str:
    """The id of a commit with a fixed author and date, so that runs repeat."""
    who = "Test Hub <hub@example.invalid> 0 +0000"
    lines = [f"tree {tree}", *([f"parent {parent}"] if parent else [])]
    lines += [f"author {who}", f"committer {who}", "", "Publish", ""]
    return object_id("commit", "\n".join(lines).encode())
