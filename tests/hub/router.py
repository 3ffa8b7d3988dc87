"""Maps a request to the route that answers it."""

import re
from collections.abc import Callable

from . import access
from .api import Api
from .downloads import Downloads
from .message import EarlyReply, Reply, Request, error_reply
from .store import Kind, Store

KIND = r"(?P<kind>kernel|model)s"
ID = r"(?P<id>\w[\w.-]*/\w[\w.-]*)"
REV = r"(?P<revision>[^/]+)"
PATH = r"(?P<path>.+)"


class Router:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.api = Api(store)
        self.downloads = Downloads(store)
        repo = f"/api/{KIND}/{ID}"
        self._repo_routes: dict[str, Callable[..., Reply]] = {
            f"GET {repo}/refs": self.api.refs,
            f"GET {repo}(?:/revision/{REV})?": self.api.info,
            f"GET {repo}/tree/{REV}(?:/{PATH})?/?": self.api.tree,
            f"POST {repo}/paths-info/{REV}": self.api.paths_info,
            f"GET /api/resolve-cache/{KIND}/{ID}/{REV}/{PATH}": (
                self.downloads.resolve_cache
            ),
            f"GET (?:/(?P<kind>kernel)s)?/{ID}/resolve/{REV}/{PATH}": (
                self.downloads.resolve
            ),
        }

    def answer(self, request: Request) -> Reply:
        if request.origin == "cdn":
            return self.downloads.cdn(request)
        try:
            access.check_token(self.store, request)
            return self._dispatch(request)
        except EarlyReply as early:
            return early.reply

    def _dispatch(self, request: Request) -> Reply:
        method = "GET" if request.method == "HEAD" else request.method
        line = f"{method} {request.raw_path}"
        if match := re.fullmatch(r"GET /api/organizations/([^/]+)/overview", line):
            return self.api.overview(match[1])
        if match := re.fullmatch(f"GET /api/{KIND}", line):
            return self.api.list_repos(request, _kind(match["kind"]))
        for pattern, route in self._repo_routes.items():
            if match := re.fullmatch(pattern, line):
                fields = {k: v for k, v in match.groupdict().items() if v}
                kind = _kind(fields.pop("kind", "model"))
                repo = access.find_repo(self.store, request, kind, fields.pop("id"))
                return route(request, repo, **fields)
        return error_reply(404, "Sorry, we can't find the page you are looking for.")


def _kind(text: str) -> Kind:
    return "kernel" if text == "kernel" else "model"
