"""Gathering every problem of a project, so that one run reports them all."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from dago_cli.core.errors import Problem, ProjectError
from dago_cli.core.files import digest_json
from dago_cli.core.leaks import mask_keys
from dago_cli.core.urls import hide_url_secrets
from dago_cli.core.words import count

Where = tuple[str | int, ...]
Kept = Mapping[str, Collection[str]]  # the digests in dago.kept, by the project's path

_LONGEST_NAME = 100
_SHORTLIST = 8


class Flaw(NamedTuple):
    """A problem at some key of a document, not yet tied to a file and line."""

    where: Where
    message: str
    fix: str
    severity: Literal["error", "warning"] = "error"


class Findings:
    def __init__(self, kept: Kept | None = None) -> None:
        self.kept = kept or {}
        self._problems: dict[Problem, None] = {}
        self._keeps_all = False

    def error(self, path: str, message: str, fix: str, line: int | None = None) -> None:
        self.add(path, Flaw((), message, fix), line)

    def warn(self, path: str, message: str, fix: str, line: int | None = None) -> None:
        self.add(path, Flaw((), message, fix, "warning"), line)

    def add(self, path: str, flaw: Flaw, line: int | None, *, kept: bool = False) -> None:
        if flaw.severity == "error" and (kept or self._keeps_all):
            message = f"Kept as it was pulled; otherwise an error: {flaw.message}"
            flaw = flaw._replace(message=message, severity="warning")
        # Messages quote the user's text, which may hold a key.
        message, fix = (mask_keys(hide_url_secrets(text)) for text in (flaw.message, flaw.fix))
        self._problems[Problem(path, message, fix, line, flaw.severity)] = None

    def keeps(self, path: str, document: object, where: Where = ()) -> bool:
        """Whether a pull brought this very value, so that an error in it is only a warning."""
        return path in self.kept and value_digest(document, where) in self.kept[path]

    def about(self, path: str, document: object) -> Findings:
        """Where to report on this value: here, but with errors as warnings if it is kept."""
        if not self.keeps(path, document):
            return self
        lenient = Findings()
        lenient._problems, lenient._keeps_all = self._problems, True
        return lenient

    @property
    def has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self._problems)

    @property
    def problems(self) -> tuple[Problem, ...]:
        return tuple(sorted(self._problems, key=lambda p: (p.path, p.line or 0)))

    def raise_errors(self, subject: str = "The project") -> None:
        if self.has_errors:
            raise self.failure(subject)

    def failure(self, subject: str = "The project") -> ProjectError:
        errors = sum(problem.severity == "error" for problem in self._problems)
        return ProjectError(f"{subject} has {count(errors, 'error')}.", self.problems)


def value_digest(document: Any, where: Where = ()) -> str:
    """A digest of a value and its keys. List positions do not count, so a tool may be added."""
    for step in where:
        document = document.get(step) if isinstance(document, dict) else document[step]
    return digest_json([[step for step in where if isinstance(step, str)], document])[:32]


def closest(word: str, choices: Iterable[str], *, cutoff: float = 0.7) -> str | None:
    """The choice that `word` is probably a misspelling of."""
    import difflib

    word = word[:_LONGEST_NAME].lower()
    folded = {choice[:_LONGEST_NAME].lower(): choice for choice in choices}
    pairs = {word[at : at + 2] for at in range(len(word) - 1)}

    def likeness(choice: str) -> int:
        return sum(map(choice.__contains__, pairs)) - abs(len(choice) - len(word))

    # difflib is slow, so among many choices it judges only those that look most alike.
    near = heapq.nlargest(_SHORTLIST, folded, likeness) if len(folded) > _SHORTLIST else folded
    matches = difflib.get_close_matches(word, near, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None
