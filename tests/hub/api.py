"""The routes under /api that answer with JSON."""

import json
from collections.abc import Sequence
from urllib.parse import parse_qs, unquote, urlencode

from . import access, git
from .message import Reply, Request, error_reply, json_reply
from .store import Commit, File, Kind, Repo, Store

Json = dict[str, object]

MAX_PATHS = 2000
LAST_MODIFIED = "2026-01-01T00:00:00.000Z"


def _pointer_size(file: File) -> int:
    return len(git.lfs_pointer(file.sha256, file.size))


def _tree_entry(commit: Commit, path: str) -> Json:
    file = commit.files.get(path)
    if file is None:
        oid = commit.directories[path]
        return {"type": "directory", "oid": oid, "size": 0, "path": path}
    entry: Json = {"type": "file", "oid": file.oid, "size": file.size}
    if file.lfs:
        entry["lfs"] = {
            "oid": file.sha256,
            "size": file.size,
            "pointerSize": _pointer_size(file),
        }
    return entry | {"path": path}


def _sibling(path: str, file: File, blobs: bool) -> Json:
    sibling: Json = {"rfilename": path}
    if blobs:
        sibling |= {"blobId": file.oid, "size": file.size}
    if blobs and file.lfs:
        sibling["lfs"] = {
            "sha256": file.sha256,
            "size": file.size,
            "pointerSize": _pointer_size(file),
        }
    return sibling


def _summary(repo: Repo) -> Json:
    return {
        "id": repo.id,
        "author": repo.id.partition("/")[0],
        "lastModified": LAST_MODIFIED,
        "private": repo.private,
        "gated": "manual" if repo.gated else False,
    }


class Api:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.page_size = 1000

    def refs(self, request: Request, repo: Repo) -> Reply:
        def under(prefix: str) -> list[Json]:
            return [
                {"name": ref.removeprefix(prefix), "ref": ref, "targetCommit": sha}
                for ref, sha in repo.refs.items()
                if ref.startswith(prefix)
            ]

        groups = {
            "tags": under("refs/tags/"),
            "branches": under("refs/heads/"),
            "converts": under("refs/convert/"),
        }
        if request.flag("include_prs"):
            groups["pullRequests"] = under("refs/pr/")
        return json_reply(groups)

    def info(self, request: Request, repo: Repo, revision: str = "main") -> Reply:
        commit = access.find_commit(self.store, repo, revision)
        info = _summary(repo) | {"sha": commit.sha}
        if repo.kind == "kernel":
            org = repo.id.partition("/")[0].lower()
            info["trustedPublisher"] = self.store.accounts().trusted.get(org, False)
        else:
            blobs = request.flag("blobs")
            info["siblings"] = [_sibling(*item, blobs) for item in commit.files.items()]
        return json_reply(info)

    def tree(
        self, request: Request, repo: Repo, revision: str, path: str = ""
    ) -> Reply:
        commit = access.find_commit(self.store, repo, revision)
        directory = unquote(path).strip("/")
        if directory not in commit.directories:
            raise access.missing_entry(commit)
        prefix = f"{directory}/" if directory else ""
        recursive = request.flag("recursive")
        paths = [
            path
            for path in (*sorted(commit.directories), *commit.files)
            if path and path.startswith(prefix)
            if recursive or "/" not in path.removeprefix(prefix)
        ]
        return self._page(request, [_tree_entry(commit, path) for path in paths])

    def paths_info(self, request: Request, repo: Repo, revision: str) -> Reply:
        commit = access.find_commit(self.store, repo, revision)
        if "json" in request.headers.get("content-type", ""):
            paths = json.loads(request.body).get("paths", [])
        else:
            paths = parse_qs(request.body.decode()).get("paths", [])
        if len(paths) > MAX_PATHS:
            return error_reply(400, f"At most {MAX_PATHS} paths")
        known = (p for p in paths if p in commit.files or p in commit.directories)
        return json_reply([_tree_entry(commit, path) for path in known])

    def list_repos(self, request: Request, kind: Kind) -> Reply:
        author = request.query.get("author", "").lower()
        found = [
            _summary(repo)
            for repo in self.store.repos(kind)
            if access.is_visible(repo, request)
            if not author or repo.id.lower().startswith(f"{author}/")
        ]
        return self._page(request, found)

    def overview(self, org: str) -> Reply:
        trusted = self.store.accounts().trusted.get(org.lower())
        if trusted is None:
            return error_reply(404, "Sorry, we can't find this organization")
        overview: Json = {"name": org, "fullname": org, "avatarUrl": ""}
        if trusted:
            overview["trustedKernelPublisher"] = True
        return json_reply(overview)

    def _page(self, request: Request, items: Sequence[Json]) -> Reply:
        query = request.query
        start = int(query.get("cursor", "0"))
        end = start + min(self.page_size, int(query.get("limit", self.page_size)))
        headers = {}
        if end < len(items):
            rest = urlencode(query | {"cursor": str(end)})
            url = f"{request.base_url}{request.raw_path}?{rest}"
            headers["Link"] = f'<{url}>; rel="next"'
        return json_reply(items[start:end], headers=headers)
