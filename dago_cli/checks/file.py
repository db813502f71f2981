"""Reading checks.toml."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from dago_cli.core.errors import Problem, ProjectError
from dago_cli.system.tomlfile import TomlError, read_toml

FILE = "checks.toml"

_TEXTS = ("name", "prompt")
_LISTS = ("contains", "not_contains", "matches", "calls", "never_calls")


@dataclass(frozen=True)
class Check:
    """`folder` is the project's."""

    name: str
    prompt: str
    contains: tuple[str, ...] = ()
    not_contains: tuple[str, ...] = ()
    matches: tuple[str, ...] = ()
    calls: tuple[str, ...] = ()
    never_calls: tuple[str, ...] = ()
    folder: Path = Path()


def load_checks(folder: Path) -> tuple[Check, ...]:
    """The project's checks; none without a checks.toml. Raises ProjectError with every problem."""
    path = folder / FILE
    if not (path.exists() or path.is_symlink()):
        return ()
    try:
        document = read_toml(path)
    except TomlError as error:
        problem = Problem(FILE, error.reason, error.hint or "Correct the file.", error.line)
        raise ProjectError(f"{FILE} is not valid.", [problem]) from error
    if problems := [Problem(FILE, message, fix) for message, fix in _faults(document)]:
        raise ProjectError(f"{FILE} is not valid.", problems)
    return tuple(
        Check(
            entry["name"],
            entry["prompt"],
            **{key: tuple(_listed(entry.get(key, []))) for key in _LISTS},
            folder=folder,
        )
        for entry in document.get("check", [])
    )


def _faults(document: dict[str, Any]) -> Iterator[tuple[str, str]]:
    heading = "Start each check with a line [[check]]."
    for key in document:
        if key != "check":
            yield f"`{key}` is not known here.", heading
    entries = document.get("check", [])
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        yield "`check` is not a list of checks.", heading
        return
    for number, entry in enumerate(entries, 1):
        name = entry.get("name")
        label = f'Check "{name}"' if _is_text(name) else f"Check {number}"
        for message, fix in _entry_faults(entry):
            yield f"{label}: {message}", fix
    names = Counter(entry["name"] for entry in entries if _is_text(entry.get("name")))
    for name, times in names.items():
        if times > 1:
            yield f'{times} checks are named "{name}".', "Give each check a name of its own."


def _entry_faults(entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    known = (*_TEXTS, *_LISTS)
    for key in entry:
        if key not in known:
            guess = get_close_matches(key, known, 1)
            fix = f"Did you mean `{guess[0]}`?" if guess else f"Use {', '.join(known)}."
            yield f"`{key}` is not a known key.", fix
    for key in _TEXTS:
        if not _is_text(entry.get(key)):
            yield f"`{key}` is missing, empty or not text.", f'Write {key} = "...".'
    for key in _LISTS:
        values = _listed(entry.get(key, []))
        if not all(isinstance(value, str) and value for value in values):
            yield f"`{key}` must be a list of texts, none empty.", f'Write {key} = ["..."].'
        elif key == "matches":
            yield from _pattern_faults(values)


def _pattern_faults(patterns: list[str]) -> Iterator[tuple[str, str]]:
    for pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            fix = "Correct it. In 'single quotes' a backslash needs no doubling."
            yield f"/{pattern}/ is not a regular expression: {error}.", fix


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
