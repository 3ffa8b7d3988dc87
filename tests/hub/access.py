"""Finds what a request names, or refuses it the way the Hub does."""

from urllib.parse import unquote

from .message import EarlyReply, Request, error_reply, redirect_reply
from .store import Commit, Kind, Repo, Store


def check_token(store: Store, request: Request) -> None:
    if request.token is not None and request.token not in store.accounts().tokens:
        raise EarlyReply(
            error_reply(401, "Invalid credentials in Authorization header")
        )


def is_visible(repo: Repo, request: Request) -> bool:
    return not repo.private or request.token in repo.readers


def find_repo(store: Store, request: Request, kind: Kind, repo_id: str) -> Repo:
    repo = store.find(kind, repo_id)
    if repo is None or not is_visible(repo, request):
        # Anonymous callers cannot tell a missing repository from a private
        # one, and get no error code.
        if request.token is None:
            raise EarlyReply(error_reply(401, "Invalid username or password."))
        raise EarlyReply(error_reply(404, "Repository not found", "RepoNotFound"))
    if repo.id != repo_id:
        location = request.target.replace(f"/{repo_id}", f"/{repo.id}", 1)
        raise EarlyReply(redirect_reply(307, location))
    return repo


def find_commit(store: Store, repo: Repo, quoted_revision: str) -> Commit:
    commit = store.commit(repo, unquote(quoted_revision))
    if commit is None:
        message = f"Invalid rev id: {quoted_revision}"
        raise EarlyReply(error_reply(404, message, "RevisionNotFound"))
    return commit


def check_gate(repo: Repo, request: Request) -> None:
    if repo.gated and request.token not in repo.readers:
        status = 401 if request.token is None else 403
        message = f"Access to {repo.kind} {repo.id} is restricted."
        raise EarlyReply(error_reply(status, message, "GatedRepo"))


def missing_entry(commit: Commit) -> EarlyReply:
    headers = {"X-Repo-Commit": commit.sha}
    return EarlyReply(error_reply(404, "Entry not found", "EntryNotFound", headers))
