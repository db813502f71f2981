"""The one comment on a pull request for each command, folder, environment and workspace."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dago_cli.action.checkout import is_of_pull_request
from dago_cli.action.job import Job
from dago_cli.core.errors import DagoError
from dago_cli.core.secret import Secret
from dago_cli.http.client import connection_error, httpx, new_client

BODY_BYTES = 65_000  # GitHub takes 65,536 characters, and the marker needs some
_PAGE_SIZE = 100
_MAX_PAGES = 100
_JOB_LOGIN = "github-actions[bot]"
_HINT = (
    "The job needs the permission `pull-requests: write`, which GitHub never gives to a fork's "
    "pull request. The input `comment: false` turns the comment off."
)


class _Refused(DagoError):
    def __init__(self, status: int) -> None:
        hint = _HINT if status in (401, 403, 404) else None
        super().__init__(f"GitHub answered with status {status}.", hint=hint)
        self.status = status


def marker(
    folder: str, env: str | None, command: str = "plan", workspace: Sequence[str | None] = ()
) -> str:
    """The hidden line that identifies a comment. Later versions must find it, so it is fixed."""
    digest = hashlib.sha256(json.dumps([folder, env, *workspace]).encode()).hexdigest()[:32]
    return f"<!-- dago:{command}:v1:{digest} -->"


def post(job: Job, folder: Path, token: Secret | None, marks: Sequence[str], markdown: str) -> None:
    """Update the comment that this token's owner began with a marker, or else write one.

    The first marker is preferred, and is the one that the comment then has.
    """
    if token is None:
        raise DagoError("The input `github-token` is empty.")
    if not (token.value.isascii() and token.value.isprintable()):
        raise DagoError("The input `github-token` holds a character that no token has.")
    if not (job.api_url and job.repository):
        raise DagoError("GITHUB_API_URL or GITHUB_REPOSITORY is not set.")
    headers = {"Authorization": f"Bearer {token.value}", "Accept": "application/vnd.github+json"}
    with new_client(headers=headers) as client:
        github = _GitHub(client, job)
        head = job.head_commit or (github.head_commit() if job.starts_on_base else "")
        if not is_of_pull_request(job, folder, head):
            raise DagoError(
                "The job has not checked out this pull request, so the result is not about it.",
                hint=f"Give actions/checkout `ref: refs/pull/{job.pull_request}/merge`.",
            )
        body = {"body": f"{marks[0]}\n{markdown}"}
        found = sorted(github.marked(marks))
        if own := github.own({number: author for _, number, author in found}):
            try:
                github.ask("PATCH", f"{github.issues}/comments/{own}", json=body)
                return
            except _Refused as refusal:
                if refusal.status != 404:  # someone has just deleted it
                    raise
        github.ask("POST", github.comments, json=body)


class _GitHub:
    """GitHub's API for comments. No redirect or link is followed, as it would get the token."""

    def __init__(self, client: httpx.Client, job: Job) -> None:
        self._client, self._job = client, job
        self._repository = f"{job.api_url}/repos/{job.repository}"
        self.issues = f"{self._repository}/issues"
        self.comments = f"{self.issues}/{job.pull_request}/comments"

    def ask(self, method: str, url: str, **options: Any) -> httpx.Response:
        try:
            response = self._client.request(method, url, **options)
        except httpx.HTTPError as error:
            raise connection_error(error, self._job.api_url) from error
        if not response.is_success:
            raise _Refused(response.status_code)
        return response

    def head_commit(self) -> str:
        """The pull request's head commit, for an event that lacks it, such as a comment."""
        match _json(self.ask("GET", f"{self._repository}/pulls/{self._job.pull_request}")):
            case {"head": {"sha": str(commit)}}:
                return commit
        return ""

    def marked(self, marks: Sequence[str]) -> Iterator[tuple[int, int, str]]:
        """For each comment that begins with a marker: that one's place, its id and its author."""
        for page in range(1, _MAX_PAGES + 1):
            response = self.ask("GET", self.comments, params={"per_page": _PAGE_SIZE, "page": page})
            comments = _json(response)
            if not isinstance(comments, list):
                raise DagoError("GitHub's answer is not a list of comments.")
            for comment in comments:
                match comment:
                    case {"id": int(number), "body": str(body), "user": {"login": str(login)}}:
                        for place, mark in enumerate(marks):
                            if body.startswith(mark):
                                yield place, number, login
            if "next" not in response.links and len(comments) < _PAGE_SIZE:
                return

    def own(self, marked: dict[int, str]) -> int | None:
        """The token's own marked comment. Anyone can copy the marker into theirs."""
        if not marked:
            return None
        login = self._login(
            apps=any(a.endswith("[bot]") for a in {*marked.values()} - {_JOB_LOGIN})
        )
        return next((number for number, author in marked.items() if author == login), None)

    def _login(self, *, apps: bool) -> str:
        # Only a person's token may read /user. An app's can ask GraphQL who it is.
        with suppress(_Refused):
            match _json(self.ask("GET", f"{self._job.api_url}/user")):
                case {"login": str(login)}:
                    return login
        if apps:
            with suppress(_Refused):
                query = {"query": "{viewer{login}}"}
                match _json(self.ask("POST", self._job.graphql_url, json=query)):
                    case {"data": {"viewer": {"login": str(login)}}}:
                        return f"{login.removesuffix('[bot]')}[bot]"
        return _JOB_LOGIN


def _json(response: httpx.Response) -> object:
    try:
        return response.json()
    except ValueError as error:
        raise DagoError("GitHub's answer is not JSON.") from error
