"""A rollout's comparison, as JSON and for people."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from dago_cli.core.comparison import Comparison, Measure, Score, Work
from dago_cli.core.hints import suggest
from dago_cli.core.prices import estimated_cost
from dago_cli.core.rollouts import Rollout
from dago_cli.core.usage import total_tokens
from dago_cli.core.words import count
from dago_cli.ops.prices import dollars, usage_fields
from dago_cli.ui.output import Output, Span
from dago_cli.ui.text import one_line, when
from dago_cli.ui.usage import usage_text

_BAR = 8
_THREADS = 5  # the JSON has more
_PLAIN_FIELDS = (
    *("state", "revision", "live_revision", "share", "promote_after"),
    *("started_at", "ended_at", "ended_by", "reason"),
)


def comparison_fields(comparison: Comparison | None) -> dict[str, Any]:
    if comparison is None:
        return {"state": "none"}
    return {
        **{name: getattr(comparison.rollout, name) for name in _PLAIN_FIELDS},
        "held": comparison.held,
        "live": _side_fields(comparison.runs.live, comparison.live),
        "candidate": _side_fields(comparison.runs.candidate, comparison.candidate),
        "monitors": [asdict(monitor) for monitor in comparison.monitors],
        "grading": usage_fields(comparison.grading),
        "failed_threads": [asdict(thread) for thread in comparison.failed_threads],
    }


def _side_fields(runs: Score, work: Work) -> dict[str, Any]:
    counts = {"runs": runs.judged, "failures": runs.failed, "seconds": round(work.seconds, 3)}
    return counts | usage_fields(work.usage)


def show_state(out: Output, rollout: Rollout) -> None:
    """One line on where the rollout stands, and one on why it ended."""
    revision = one_line(rollout.revision)
    if rollout.state == "running":
        out.line(("Running: ", "accent"), f"{revision} gets {rollout.share}% of new threads.")
        return
    by = f" by {one_line(rollout.ended_by)}" if rollout.ended_by else ""
    style = "good" if rollout.state == "promoted" else "bad"
    out.line((f"{rollout.state.title()}: ", style), f"{revision}, at {when(rollout.ended_at)}{by}.")
    if rollout.reason:
        out.line(one_line(rollout.reason))


def show_comparison(out: Output, comparison: Comparison) -> None:
    """The state, a table of both sides, and the threads that failed."""
    rollout = comparison.rollout
    show_state(out, rollout)
    if comparison.held:
        out.line(("Not promoted yet. ", "warn"), one_line(comparison.held))
    elif rollout.state == "running" and rollout.promote_after:
        out.line(f"It is promoted after {count(rollout.promote_after, 'run')}.")
    out.line()
    _show_sides(out, comparison)
    if grading := usage_text(comparison.grading):
        out.line(f"Grading: {grading}.")
    if threads := comparison.failed_threads[:_THREADS]:
        out.line()
        out.line("The candidate's latest threads that failed:")
        for thread in threads:
            measures = one_line(", ".join(thread.measures))
            out.hanging((f"  {one_line(thread.id)}  ", ""), (measures, "dim"))
        out.remark(f"To read one:\n    {suggest('threads show', threads[0].id, agent=None)}")


def _show_sides(out: Output, comparison: Comparison) -> None:
    """Bars share one scale, and only a terminal gets them."""
    runs, measures = comparison.runs, (comparison.runs, *comparison.monitors)
    worst = max(side.rate for measure in measures for side in (measure.live, measure.candidate))
    block = "\u2588" if (out.stdout.encoding or "utf").lower().startswith("utf") else "#"

    def cell(score: Score, style: str) -> Span:
        text = f"{score} ({score.rate:.0%})" if score.judged else "-"
        if out.is_terminal and worst:
            text = f"{block * math.ceil(_BAR * score.rate / worst):<{_BAR}} {text}"
        return text, style if score.failed else ""

    rows: list[list[Span]] = [["runs", f"{runs.live.judged:,}", f"{runs.candidate.judged:,}"]]
    for measure in measures:
        style = "bad" if measure.candidate.rate > measure.live.rate else ""
        label = measure.name if measure is runs else _label(measure)
        rows.append([label, cell(measure.live, ""), cell(measure.candidate, style)])
        if any(unjudged := [measure.live.unjudged, measure.candidate.unjudged]):
            rows.append([("  not judged", "warn"), *(f"{number:,}" for number in unjudged)])
    labels = ("tokens a run", "cost a run", "time a run")
    sides = (_means(comparison.live, runs.live), _means(comparison.candidate, runs.candidate))
    rows += map(list, zip(labels, *sides, strict=True))
    out.table(["", "live", "candidate"], rows)


def _label(measure: Measure) -> str:
    """A monitor's name says what should hold, and its figures how often that did not."""
    sample = "" if measure.sample is None else f", {measure.sample * 100:g}% sample"
    return f"failed: {measure.name}{sample}"


def _means(work: Work, runs: Score) -> Iterator[str]:
    """Tokens, cost and time for each run, since the sides differ in size."""
    if not runs.judged:
        yield from "---"
        return
    cost = estimated_cost(work.usage)
    yield f"{total_tokens(work.usage) / runs.judged:,.0f}"
    yield "unknown" if cost is None else dollars(cost / runs.judged)
    yield f"{work.seconds / runs.judged:.1f} s"
