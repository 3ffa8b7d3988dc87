"""The record of every request that a hub received."""

import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from .message import Origin

# kernelsfs lists build/ at a branch or tag beside a repository's refs, and does
# not wait for that listing. So it can arrive after its sender has finished.
LISTING_AHEAD = re.compile(r"(/api/kernels/.+)/tree/(?![0-9a-f]{40}/)[^/]+/build")


@dataclass
class Entry:
    """Added when a request arrives, and filled in ahead of what is sent."""

    origin: Origin
    method: str
    path: str  # decoded, without the query
    query: Mapping[str, str]
    headers: Mapping[str, str] = field(repr=False)  # names in lower case
    client_port: int = field(repr=False)  # equal on one connection
    time: float = field(default_factory=time.monotonic, repr=False)
    status: int | None = None
    bytes: int = 0
    file: str | None = None  # the repository file whose content was sent


def _refs_beside(entry: Entry) -> str | None:
    """The path of the request that this one was sent beside, if any."""
    match = LISTING_AHEAD.fullmatch(entry.path)
    return f"{match[1]}/refs" if match else None


class RequestLog:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entries: list[Entry] = []
        self._overdue: set[str] = set()

    def add(self, entry: Entry) -> None:
        with self._lock:
            refs = _refs_beside(entry)
            if refs in self._overdue:
                self._overdue.remove(refs)
            else:
                self._entries.append(entry)

    def clear(self) -> None:
        """Forgets the requests so far, and a listing that trails one of them."""
        with self._lock:
            paths = {entry.path for entry in self._entries}
            self._overdue = paths - set(map(_refs_beside, self._entries))
            self._entries.clear()

    def requests(self, pattern: str = "", origin: Origin | None = None) -> list[Entry]:
        """The requests so far whose decoded path contains `pattern`, a regex."""
        with self._lock:
            return [
                entry
                for entry in self._entries
                if re.search(pattern, entry.path) and origin in (None, entry.origin)
            ]

    def downloads(self, pattern: str = "") -> list[str]:
        """The repository path of each file sent, once for each time it was."""
        return [
            entry.file
            for entry in self.requests()
            if entry.method == "GET" and entry.file and re.search(pattern, entry.file)
        ]
