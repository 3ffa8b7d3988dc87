"""The routes that lead to file contents, on the hub and on its CDN."""

import hashlib
import re
import time
from urllib.parse import quote, unquote, urlencode

from . import access
from .message import Reply, Request, Slice, error_reply, redirect_reply
from .store import File, Repo, Store

SIGNED_URL_SECONDS = 3600


def _signature(sha256: str, expires: str) -> str:
    return hashlib.sha256(f"{sha256} {expires}".encode()).hexdigest()[:32]


class Downloads:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.cdn_url = ""

    def resolve(self, request: Request, repo: Repo, revision: str, path: str) -> Reply:
        """Redirects: a plain file within the hub, an LFS file to the CDN."""
        commit, file = self._find(request, repo, revision, path)
        path = quote(unquote(path))
        headers = {"X-Repo-Commit": commit, "Accept-Ranges": "bytes"}
        if not file.lfs:
            headers["X-Linked-Etag"] = f'"{file.oid}"'
            cache = f"/api/resolve-cache/{repo.kind}s/{repo.id}/{commit}/{path}"
            return redirect_reply(307, f"{cache}?etag=%22{file.oid}%22", headers)

        headers["X-Linked-Etag"] = f'"{file.sha256}"'
        headers["X-Linked-Size"] = str(file.size)
        expires = str(int(time.time()) + SIGNED_URL_SECONDS)
        signed = {"Expires": expires, "Signature": _signature(file.sha256, expires)}
        # The path is there only for the log and for fault patterns to match.
        url = f"{self.cdn_url}/lfs/{file.sha256}/{path}?{urlencode(signed)}"
        return redirect_reply(302, url, headers)

    def resolve_cache(
        self, request: Request, repo: Repo, revision: str, path: str
    ) -> Reply:
        commit, file = self._find(request, repo, revision, path)
        headers = {"X-Repo-Commit": commit, "ETag": f'"{file.oid}"'}
        return self._content(request, file.sha256, unquote(path), headers)

    def cdn(self, request: Request) -> Reply:
        match = re.fullmatch(r"/lfs/([0-9a-f]{64})/(.+)", request.path)
        if not match or not self.store.blob(match[1]).exists():
            return Reply(404)
        sha256, path = match.groups()
        expected = _signature(sha256, request.query.get("Expires", ""))
        if request.query.get("Signature") != expected:
            return Reply(403, body=b"AccessDenied")
        # Like the real CDN's, this ETag is not the file's SHA-256.
        return self._content(request, sha256, path, {"ETag": f'"{sha256[::-1]}"'})

    def _find(
        self, request: Request, repo: Repo, revision: str, path: str
    ) -> tuple[str, File]:
        access.check_gate(repo, request)
        commit = access.find_commit(self.store, repo, revision)
        file = commit.files.get(unquote(path))
        if file is None:
            raise access.missing_entry(commit)
        return commit.sha, file

    def _content(
        self, request: Request, sha256: str, path: str, headers: dict[str, str]
    ) -> Reply:
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Reply(304, headers)
        headers["Accept-Ranges"] = "bytes"
        headers["Content-Type"] = "application/octet-stream"
        blob = self.store.blob(sha256)
        size = blob.stat().st_size
        wanted = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers.get("range", ""))
        if not wanted or not any(wanted.groups()):
            return Reply(200, headers, Slice(blob, 0, size), file=path)

        first, last = wanted.groups()
        start = int(first) if first else max(0, size - int(last))
        end = min(size, int(last) + 1) if first and last else size
        if start >= end:
            whole = {"Content-Range": f"bytes */{size}"}
            return error_reply(416, "Range not satisfiable", headers=whole)
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        return Reply(206, headers, Slice(blob, start, end - start), file=path)
