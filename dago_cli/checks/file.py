"""Reading checks.toml."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from dago_cli.checks.model import FILE, Check, Exchange
from dago_cli.checks.schema import (
    BOUNDS,
    CALL_LISTS,
    CHECK,
    CHECKS,
    MONITOR,
    MONITORED,
    TEXT_LISTS,
    TURN_ONLY,
)
from dago_cli.core.call_pattern import CallPattern
from dago_cli.core.errors import Problem, ProjectError
from dago_cli.core.leaks import shortened
from dago_cli.core.mocks import MockResult
from dago_cli.core.monitors import MAX_MONITORS, Monitor
from dago_cli.judging.matching import pattern_fault
from dago_cli.project.files.schemas import Schema
from dago_cli.project.files.shapes import check_shape, newer_version
from dago_cli.system.tomlfile import TomlError, read_toml

VERSION = 1

Table = dict[str, Any]
Faults = Iterator[tuple[str, str]]  # what is wrong, and the fix

_PLAIN_KEYS = ("only_mocks", "pass_rate", "sample", *BOUNDS)


def load_checks(folder: Path) -> tuple[Check, ...]:
    """The project's checks; none without a checks.toml. Raises ProjectError with every problem."""
    return read_checks(_document(folder), folder)


def load_monitors(folder: Path) -> tuple[Monitor, ...]:
    """The project's monitors. Raises as `load_checks` does."""
    document = _document(folder)
    _require_valid(document)
    return tuple(
        Monitor(entry["name"], **_expected(entry), **_plain(entry), grader=document.get("grader"))
        for entry in document.get("monitor", [])
    )


def read_checks(document: Table, folder: Path) -> tuple[Check, ...]:
    _require_valid(document)
    return tuple(
        Check(
            entry["name"],
            tuple(_exchange(turn, entry) for turn in entry.get("turn", [entry])),
            {tool: _mock(value) for tool, value in entry.get("mock", {}).items()},
            **_plain(entry),
            grader=document.get("grader"),
            folder=folder,
        )
        for entry in document.get("check", [])
    )


def _document(folder: Path) -> Table:
    path = folder / FILE
    if not (path.exists() or path.is_symlink()):
        return {}
    try:
        return read_toml(path)
    except TomlError as error:
        problem = Problem(FILE, error.reason, error.hint or "Correct the file.", error.line)
        raise ProjectError(f"{FILE} is not valid.", [problem]) from error


def _require_valid(document: Table) -> None:
    if problems := [Problem(FILE, message, fix) for message, fix in _faults(document)]:
        raise ProjectError(f"{FILE} is not valid.", problems)


def _plain(entry: Table) -> Table:
    return {key: entry[key] for key in _PLAIN_KEYS if key in entry}


def _exchange(turn: Table, check: Table) -> Exchange:
    never = _listed(turn, "never_calls") + ([] if turn is check else _listed(check, "never_calls"))
    return Exchange(turn["prompt"], **_expected(turn | {"never_calls": never}))


def _expected(table: Table) -> Table:
    """The fields of `Expectations`."""
    return {
        **{key: tuple(_listed(table, key)) for key in TEXT_LISTS},
        **{key: tuple(map(_pattern, _listed(table, key))) for key in CALL_LISTS},
        "rubric": table.get("rubric"),
        "in_order": table.get("in_order", False),
    }


def _pattern(call: str | Table) -> CallPattern:
    if isinstance(call, str):
        return CallPattern(call)
    return CallPattern(call["name"], json.loads(_as_json(call.get("args", {}))), call.get("times"))


def _mock(value: Any) -> MockResult | list[MockResult]:
    return list(map(_result, value)) if isinstance(value, list) else _result(value)


def _result(value: Any) -> MockResult:
    if isinstance(value, dict) and value.keys() == {"error"}:
        return MockResult(_result(value["error"]).text, failed=True)
    return MockResult(value if isinstance(value, str) else _as_json(value))


def _as_json(value: Any) -> str:
    """TOML has dates and times, which a tool knows as text."""
    return json.dumps(value, ensure_ascii=False, default=lambda moment: moment.isoformat())


def _faults(document: Table) -> Faults:
    if newer := newer_version(document, VERSION):
        yield newer.message, newer.fix
        return
    for key, value in document.items():
        if key not in CHECKS["properties"]:
            yield f"`{shortened(key)}` is not known here.", _heading("check")
        elif key not in ("check", "monitor"):
            flaws = check_shape(value, CHECKS["properties"][key], (key,))
            yield from ((flaw.message, flaw.fix) for flaw in flaws)
    yield from _list_faults("check", document.get("check", []), CHECK, _check_faults)
    yield from _list_faults("monitor", document.get("monitor", []), MONITOR, _monitor_faults)
    if len(_listed(document, "monitor")) > MAX_MONITORS:
        yield f"There are more than {MAX_MONITORS} monitors.", "Join some, or take some out."


def _heading(kind: str) -> str:
    return f"Start each {kind} with a line [[{kind}]]."


def _list_faults(
    kind: str, entries: object, shape: Schema, faults_of: Callable[[Table], Faults]
) -> Faults:
    """What is wrong with the checks, or with the monitors."""
    if not (isinstance(entries, list) and all(isinstance(entry, dict) for entry in entries)):
        yield f"`{kind}` is not a list of {kind}s.", _heading(kind)
        return
    for number, entry in enumerate(entries, 1):
        name = entry.get("name")
        label = f'"{name}"' if _is_text(name) else number
        misshapen = [(flaw.message, flaw.fix) for flaw in check_shape(entry, shape)]
        for message, fix in misshapen or faults_of(entry):
            yield f"{kind.title()} {label}: {message}", fix
    names = Counter(entry["name"] for entry in entries if _is_text(entry.get("name")))
    for name, times in names.items():
        if times > 1:
            yield f'{times} {kind}s are named "{name}".', f"Give each {kind} a name of its own."


def _check_faults(entry: Table) -> Faults:
    """What is wrong with a check whose keys and types are right."""
    if "turn" in entry:
        for key in filter(entry.__contains__, TURN_ONLY):
            yield f"`{key}` cannot stand beside turns.", "Move it below a line [[check.turn]]."
    if not (entry.get("turn") or "prompt" in entry):
        yield "`prompt` is missing.", 'Write prompt = "...", or turns below [[check.turn]].'
    if not 0 < entry.get("pass_rate", 1) <= 1:
        yield "`pass_rate` must be above 0 and at most 1.", "Write 0.8 for four of five."
    for table in (entry, *entry.get("turn", ())):
        yield from _expectation_faults(table)


def _monitor_faults(entry: Table) -> Faults:
    """What is wrong with a monitor whose keys and types are right."""
    if not any(entry.get(key, []) not in ([], False) for key in MONITORED):
        yield "It expects nothing.", 'Add a line such as not_contains = ["full refund"].'
    if "sample" in entry and "rubric" not in entry:
        yield "`sample` has no `rubric` to grade.", "Take it out. The rest is judged on every run."
    if not entry.get("sample", 1) > 0:
        yield "`sample` must be above 0.", "Write 0.1 for one thread in ten."
    yield from _expectation_faults(entry)


def _expectation_faults(table: Table) -> Faults:
    if not table.get("max_seconds", 1) > 0:
        yield "`max_seconds` must be above 0.", "Write a number of seconds."
    for key in (*TEXT_LISTS, *CALL_LISTS):
        if "" in _listed(table, key):
            yield f"`{key}` holds an empty text.", "Fill it in or take it out."
    if table.get("in_order") and not _listed(table, "calls"):
        yield "`in_order` has no `calls` to order.", "Add `calls`, or take it out."
    yield from _regex_faults(_listed(table, "matches"))


def _regex_faults(patterns: list[str]) -> Faults:
    for pattern in patterns:
        if fault := pattern_fault(pattern):
            fix = "Correct it. In 'single quotes' a backslash needs no doubling."
            yield f"/{pattern}/ is not a regular expression: {fault}.", fix


def _listed(table: Table, key: str) -> list[Any]:
    value = table.get(key, [])
    return value if isinstance(value, list) else [value]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
