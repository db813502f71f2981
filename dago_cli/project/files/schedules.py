"""Reading schedules.toml, and changing it with its comments kept."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dago_cli.core.leaks import shortened
from dago_cli.core.schedules import FILE, Schedule, by_name
from dago_cli.core.words import has_control_character
from dago_cli.project.files import schemas
from dago_cli.project.files.shapes import check_shape, newer_version
from dago_cli.project.files.text import MAX_SETTINGS_BYTES, decode, read_bytes
from dago_cli.project.findings import Findings, Flaw, Where, closest
from dago_cli.project.ignore.rules import Rules
from dago_cli.project.load.contents import check_for_keys
from dago_cli.project.load.tree import resolve_link
from dago_cli.project.write.safe_paths import read_existing
from dago_cli.system.tomlfile import TomlError, parse_toml

VERSION = 1
_DEFAULTS = {"timezone": "UTC", "enabled": True}
_EXAMPLE = 'Give minute, hour, day, month and weekday, as in "0 8 * * 1-5".'
_HEADER = re.compile(r"^[ \t]*\[\[[ \t]*schedule[ \t]*\]\]", re.MULTILINE)


def read_schedules(root: Path, rules: Rules, findings: Findings) -> tuple[Schedule, ...]:
    """The schedules in schedules.toml, by name. There are none if the file has errors."""
    path = resolve_link(FILE, root / FILE, rules.top, findings)
    content = read_bytes(FILE, path, MAX_SETTINGS_BYTES, findings) if path else None
    if content is None or (text := decode(FILE, content, findings)) is None:
        return ()
    check_for_keys(FILE, content, rules, findings)
    try:
        document = parse_toml(Path(FILE), text)
    except TomlError as error:
        findings.error(FILE, error.reason, error.hint or "Correct the file.", error.line)
        return ()
    flaws = list(_check(document))
    for flaw in flaws:
        findings.add(FILE, flaw, _line(text, flaw.where))
    tables = [] if flaws else document.get("schedule", [])
    return tuple(by_name(map(_schedule, tables)).values())


def schedule_edits(root: Path, changes: Mapping[str, Schedule | None]) -> dict[str, bytes]:
    """What to write for the file to have these schedules. None removes one."""
    if not changes:
        return {}
    import tomlkit

    text = read_existing(root, FILE).decode("utf-8-sig")
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    tables = document.setdefault("schedule", tomlkit.aot())
    for name, schedule in changes.items():
        place = next((n for n, table in enumerate(tables) if table["name"].strip() == name), None)
        if schedule is None:
            if place is not None:
                del tables[place]
        elif place is None:
            tables.append(_table(schedule))
        else:
            held = asdict(_schedule(tables[place].unwrap()))
            tables[place].update({k: v for k, v in asdict(schedule).items() if v != held[k]})
    edited = tomlkit.dumps(document)
    return {FILE: (edited.replace("\n", "\r\n") if "\r\n" in text else edited).encode()}


def _table(schedule: Schedule) -> dict[str, Any]:
    return {key: value for key, value in asdict(schedule).items() if value != _DEFAULTS.get(key)}


def _schedule(table: Mapping[str, Any]) -> Schedule:
    """Without the spaces that a service may trim, which would read as an edit."""
    texts = {key: table[key].strip() for key in ("name", "prompt")}
    return Schedule(**{**table, **texts, "cron": " ".join(table["cron"].split())})


def _check(document: dict[str, Any]) -> Iterator[Flaw]:
    tables = document.get("schedule", [])
    if newer := newer_version(document, VERSION):
        yield newer
    elif not isinstance(tables, list):
        yield Flaw((), "`schedule` is not a list of tables.", "Start each with [[schedule]].")
    elif len(tables) > schemas.MAX_SCHEDULES:
        message = f"There are {len(tables):,} schedules, over the limit of {schemas.MAX_SCHEDULES}."
        yield Flaw((), message, "Remove some, or let one cron cover several times.")
    else:
        flaws = list(check_shape(document, schemas.SCHEDULES))
        yield from flaws
        misshapen, names = {flaw.where[:2] for flaw in flaws}, set()
        for number, table in enumerate(tables):
            if (where := ("schedule", number)) in misshapen:
                continue
            yield from _check_values(schedule := _schedule(table), where)
            if schedule.name in names:
                message = f'Two schedules are named "{shortened(schedule.name)}".'
                yield Flaw((*where, "name"), message, "Give each its own name.")
            names.add(schedule.name)


def _check_values(schedule: Schedule, where: Where) -> Iterator[Flaw]:
    for key, longest in schemas.SCHEDULE_LENGTHS.items():
        if len(getattr(schedule, key)) > longest:
            yield Flaw((*where, key), f"`{key}` is over {longest:,} characters.", "Shorten it.")
            return
    if has_control_character(schedule.name):
        yield Flaw((*where, "name"), "`name` holds a control character.", "Remove it.")
    if fault := _cron_fault(schedule.cron):
        yield Flaw((*where, "cron"), f'"{schedule.cron}" is not a cron: {fault}.', _EXAMPLE)
    if schedule.timezone != "UTC":
        from zoneinfo import available_timezones

        # By the list, since ZoneInfo takes any case on macOS, and `localtime` on Linux.
        zones = sorted(available_timezones() - {"localtime"})
        if schedule.timezone not in zones:
            guess = closest(schedule.timezone, zones)
            fix = f'Did you mean "{guess}"?' if guess else 'Name one such as "Europe/Berlin".'
            message = f'"{shortened(schedule.timezone)}" is not a time zone.'
            yield Flaw((*where, "timezone"), message, fix)


def _cron_fault(cron: str) -> str | None:
    from cronsim import CronSim, CronSimError

    if len(cron.split()) != 5:
        return "it needs five fields"
    try:
        return None if next(CronSim(cron, datetime.now(UTC)), None) else "it is never due"
    except (CronSimError, ValueError) as error:
        return str(error).lower()


def _line(text: str, where: Where) -> int | None:
    """Of the key, or else of its table's header: tomllib keeps no positions."""
    starts = [header.start() for header in _HEADER.finditer(text)]
    if len(where) < 2 or not isinstance(number := where[1], int) or number >= len(starts):
        return None
    start, end = [*starts, len(text)][number : number + 2]
    key = re.compile(rf"^[ \t]*{re.escape(str(where[-1]))}[ \t]*=", re.MULTILINE)
    found = key.search(text, start, end)
    return text.count("\n", 0, found.start() if found else start) + 1
