"""Setting two sets of results side by side. It reads `dago test --json`, so any front end can."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import comb
from statistics import fmean
from typing import NamedTuple

from dago_cli.core.documents import Json
from dago_cli.ops.prices import dollars

CHANCE = 0.05
NOT_JUDGED = "could not judge"
COLUMNS = ("check", "passes", "tokens", "cost", "seconds", "change")


class Figures(NamedTuple):
    """One side's results, as text. Tokens, cost and time are the means of one run, or empty."""

    passes: str
    tokens: str = ""
    cost: str = ""
    seconds: str = ""


class Comparison(NamedTuple):
    """`sides` are the revision's figures, if there are any, and then the folder's."""

    check: str
    sides: list[Figures]
    change: str = ""


def change(before: int, after: int, repeats: int) -> str:
    """`better` or `worse` only if chance would seldom part the passes so far (Fisher's exact test).

    Otherwise it is `same` or `unclear`.
    """
    if before == after:
        return "same"
    passes = before + after
    ways = sum(comb(repeats, n) * comb(repeats, passes - n) for n in range(min(before, after) + 1))
    if 2 * ways / comb(2 * repeats, passes) >= CHANCE:
        return "unclear"
    return "better" if after > before else "worse"


def change_between(before: Sequence[Json], after: Sequence[Json]) -> str:
    """The change between two lists of attempts. It must hold however the unjudged ones went."""
    old, new, repeats = _passes(before), _passes(after), len(after)
    if not (_unjudged(before) or _unjudged(after)):
        return change(old, new, repeats)
    at_worst = change(old + _unjudged(before), new, repeats)
    at_best = change(old, new + _unjudged(after), repeats)
    return at_worst if at_worst == at_best and at_worst in ("better", "worse") else NOT_JUDGED


def table_rows(report: Json) -> list[list[str]]:
    """A cell for each of COLUMNS, such as "1 of 5 → 5 of 5". The text is not escaped."""
    return [
        [row.check, *map(_joined, zip(*row.sides, strict=True)), row.change]
        for row in comparisons(report)
    ]


def comparisons(report: Json) -> list[Comparison]:
    """One for each check of a project, and one for all of them."""
    sides = [checks for checks in (_earlier(report), report["checks"]) if checks]
    rows = [
        _row(versions[0]["name"], [check["attempts"] for check in versions])
        for versions in zip(*sides, strict=True)
    ]
    whole = [[attempt for check in checks for attempt in check["attempts"]] for checks in sides]
    return [*rows, _row("all checks", whole)] if len(rows) > 1 else rows


def differing_replies(report: Json) -> list[tuple[str, str, str]]:
    """The check's name, the revision's reply and the folder's."""
    pairs = zip(_earlier(report), report["checks"], strict=False)
    replies = [(new["name"], old["response"], new["response"]) for old, new in pairs]
    return [(name, old, new) for name, old, new in replies if old != new]


def _earlier(report: Json) -> Sequence[Json]:
    return report["against"]["checks"] if "against" in report else ()


def _row(name: str, sides: Sequence[Sequence[Json]]) -> Comparison:
    """Each side is a list of attempts."""
    figures = list(map(_figures, sides))
    if len(sides) < 2:
        return Comparison(name, figures)
    return Comparison(name, figures, change_between(sides[0], sides[1]))


def _figures(attempts: Sequence[Json]) -> Figures:
    if not attempts:
        return Figures("skipped")
    unjudged = f" ({_unjudged(attempts)} not judged)" if _unjudged(attempts) else ""
    return Figures(
        f"{_passes(attempts)} of {len(attempts)}{unjudged}",
        _mean(list(map(_tokens, attempts)), "{:,.0f}".format),
        _mean([each["usage"]["cost"] if _tokens(each) else 0 for each in attempts], dollars),
        _mean([each["seconds"] for each in attempts], "{:.1f}".format),
    )


def _joined(cells: Sequence[str]) -> str:
    return " → ".join(cell or "?" for cell in cells) if any(cells) else ""


def _passes(attempts: Sequence[Json]) -> int:
    return sum(attempt["passed"] for attempt in attempts)


def _unjudged(attempts: Sequence[Json]) -> int:
    return sum(not attempt["judged"] for attempt in attempts)


def _tokens(attempt: Json) -> float:
    return float(attempt["usage"]["input_tokens"] + attempt["usage"]["output_tokens"])


def _mean(values: Sequence[float | None], show: Callable[[float], str]) -> str:
    """Empty if any value is unknown, or if nothing was measured."""
    known = [value for value in values if value is not None]
    return show(fmean(known)) if len(known) == len(values) and any(known) else ""
