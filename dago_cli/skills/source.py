"""Parsing SOURCE[@REF]. No message quotes it, since it may hold a token."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from dago_cli.core.errors import UsageError

PROTOCOLS = ("https", "http", "ssh", "git", "file")

_HOST = r"(?:\w[\w.-]*|\[[0-9A-Fa-f:]+\])"
_URL = re.compile(rf"(?i)({'|'.join(PROTOCOLS)})://(?:(\w[^/]*)@)?((?:{_HOST}(?::\d+)?)?)(/.+)")
_SCP = re.compile(rf"(\w[\w.-]*@{_HOST}:)((?![-:]|//)[^:]+)")
_FOLDER = re.compile(r"(?:\.\.?(?:[/\\@]|$)|/|[A-Za-z]:[/\\])")
_GITHUB = re.compile(r"[A-Za-z0-9][\w-]*/[\w.-]+", re.ASCII)
_FORMS = "Give owner/repo, a git URL (https, ssh, git or file) or ./folder, and optionally @REF."


@dataclass(frozen=True)
class Source:
    """A git repository that skills come from, and a ref in it.

    `url` is safe to show and to store. `login` is what was cut from it.
    """

    url: str
    ref: str | None = None
    login: str = field(default="", repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.url}@{self.ref}" if self.ref else self.url

    def is_same_repository(self, other: Source) -> bool:
        return self.url.removesuffix(".git") == other.url.removesuffix(".git")


def parse_source(text: str) -> Source:
    text = text.strip()
    if not text.isprintable() or re.search("[?#]", text):
        raise UsageError("The source has a `?`, a `#` or a control character.", hint=_FORMS)
    if _FOLDER.match(text):
        path, ref = _split(text)
        return Source(Path(path).resolve().as_uri(), ref)
    if url := _URL.fullmatch(text):
        scheme, login, host, (path, ref) = url[1].lower(), url[2] or "", url[3], _split(url[4])
        if host == "github.com" and re.match(r"/[^/]+/[^/]+/(tree|blob)/", path):
            hint = "Give the repository, and name the skill: owner/repo@REF --only NAME"
            raise UsageError("The source is a page on GitHub, not a repository.", hint=hint)
        if scheme == "ssh" and login:  # the account's name is needed again, and is no secret
            host, login = f"{login.partition(':')[0]}@{host}", ""
        return Source(f"{scheme}://{host}{path}", ref, login)
    if scp := _SCP.fullmatch(text):  # with no `user@`, it could as well be `user:token@host`
        path, ref = _split(scp[2])
        return Source(scp[1] + path, ref)
    path, ref = _split(text)
    if not _GITHUB.fullmatch(path):
        raise UsageError("The source is not a git repository's address.", hint=_FORMS)
    return Source(f"https://github.com/{path.removesuffix('.git')}.git", ref)


def _split(text: str) -> tuple[str, str | None]:
    """A ref may hold an `@`, as in `notes@1.2`, and a folder's name may start with one."""
    path, *rest = re.split(r"(?<![/\\])@", text, maxsplit=1)
    if rest and not re.fullmatch(r"\w[\w./@+-]*", rest[0]):
        raise UsageError("What follows the `@` is not a branch, a tag or a commit.", hint=_FORMS)
    return path.rstrip("/") or path, rest[0] if rest else None
