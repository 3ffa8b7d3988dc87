"""Requests and replies, apart from any socket."""

import json
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl, unquote

Origin = Literal["hub", "cdn"]

CHUNK_BYTES = 256 << 10


@dataclass(frozen=True)
class Request:
    origin: Origin
    method: str
    base_url: str
    target: str
    headers: Mapping[str, str]  # names in lower case
    body: bytes = b""

    @property
    def raw_path(self) -> str:
        return self.target.partition("?")[0]

    @property
    def path(self) -> str:
        return unquote(self.raw_path)

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2]))

    @property
    def token(self) -> str | None:
        value = self.headers.get("authorization")
        return None if value is None else value.removeprefix("Bearer ")

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() in ("1", "true")


@dataclass(frozen=True)
class Slice:
    """Part of a file, so that a large body is never held in memory."""

    path: Path
    offset: int
    length: int

    def __len__(self) -> int:
        return self.length


@dataclass(frozen=True)
class Break:
    """Interrupts a reply after so many bytes of body, or before its status."""

    after_bytes: int | None
    how: Literal["close", "reset"] | threading.Event  # an event pauses until set


@dataclass(frozen=True)
class Pace:
    """Sends a body in pieces of this size, with a pause before each."""

    piece_bytes: int
    pause_seconds: float


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes | Slice = b""
    file: str | None = None  # the repository file whose content this carries
    interruption: Break | None = None
    pace: Pace | None = None

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        if isinstance(self.body, bytes):
            yield self.body[start:end]
            return
        with self.body.path.open("rb") as stream:
            stream.seek(self.body.offset + start)
            for at in range(start, end, CHUNK_BYTES):
                yield stream.read(min(CHUNK_BYTES, end - at))

    def read(self) -> bytes:
        return b"".join(self.chunks(0, len(self.body)))


def json_reply(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Reply:
    body = json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()
    content_type = {"Content-Type": "application/json; charset=utf-8"}
    return Reply(status, {**content_type, **(headers or {})}, body)


def redirect_reply(
    status: int, location: str, headers: Mapping[str, str] | None = None
) -> Reply:
    # The body is not empty, so a client that takes its length for the file's
    # is caught.
    body = f"Redirecting to {location}".encode()
    return Reply(status, {"Location": location, **(headers or {})}, body)


def error_reply(
    status: int,
    message: str,
    code: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Reply:
    all_headers = {"X-Error-Message": message, **(headers or {})}
    if code:
        all_headers["X-Error-Code"] = code
    return json_reply({"error": message}, status, all_headers)


class EarlyReply(Exception):
    """Ends a route at once with this reply."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.status)
        self.reply = reply
