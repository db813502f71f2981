"""One plan, for people and as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from dago_cli.core.change import Drift, FileChange, ScheduleChange, SettingChange
from dago_cli.core.errors import DagoError, OverwriteError
from dago_cli.core.files import as_text, normalised
from dago_cli.core.hints import suggest
from dago_cli.core.leaks import mask_keys
from dago_cli.core.subagents import parse_subagent, render_subagent, subagent_name
from dago_cli.core.tools import is_tools_file
from dago_cli.core.urls import hide_url_secrets
from dago_cli.core.words import count
from dago_cli.deploy.plan import Plan
from dago_cli.ui import exits
from dago_cli.ui.output import Output
from dago_cli.ui.schedules import describe_change, schedule_change_fields, schedule_diff
from dago_cli.ui.text import one_line

_MARKS = {"add": ("+", "good"), "change": ("~", "warn"), "remove": ("-", "bad")}
_BRIEF_FILES = 20
# Each verdict's style, and the exit code of `plan --check`.
_VERDICTS = {
    "in_sync": ("good", exits.DONE),
    "changes": ("warn", exits.CHANGES),
    "blocked": ("bad", exits.CHANGES),
    "drifted": ("bad", exits.REFUSED),
    "refused": ("bad", exits.REFUSED),
}


def plan_fields(plan: Plan, *, diffs: bool) -> dict[str, Any]:
    return {
        "name": plan.name,
        "environment": plan.identity.environment,
        "agent_id": plan.agent.id if plan.agent else None,
        "revision": plan.agent.live_revision if plan.agent else None,
        "action": plan.action,
        "changed": plan.changed,
        "verdict": plan.verdict,
        "verdict_with_overwrite": plan.verdict_with_overwrite,
        "summary": summary(plan),
        **change_fields(plan.settings, plan.files, plan.schedules, diffs=diffs),
        "drift": plan.drift.as_json(),
        "risks": plan.risks + plan.warnings,
        "blockers": plan.blockers,
        "guards": [_refusal_fields(guard) for guard in (*plan.guards, *plan.undoes)],
        "refusals": [_refusal_fields(refusal) for refusal in plan.refusals],
        "notes": plan.notes,
        "tool_changes": [change.as_json() for change in plan.tool_changes],
    }


def _refusal_fields(error: DagoError) -> dict[str, Any]:
    passes = isinstance(error, OverwriteError)
    return {"code": error.code, "message": error.message, "hint": error.hint, "overwrite": passes}


def change_fields(
    settings: Sequence[SettingChange],
    files: Sequence[FileChange],
    schedules: Sequence[ScheduleChange],
    *,
    diffs: bool,
) -> dict[str, Any]:
    return {
        "settings": [
            {"key": c.key, "old": json.loads(_value(c.old)), "new": json.loads(_value(c.new))}
            for c in settings
        ],
        "files": [
            {"path": c.path, "change": c.kind, **({"diff": file_diff(c)} if diffs else {})}
            for c in files
        ],
        "schedules": [schedule_change_fields(change, diffs=diffs) for change in schedules],
    }


def check_code(plan: Plan) -> int:
    return _VERDICTS[plan.verdict][1]


def verdict_span(plan: Plan) -> tuple[str, str]:
    return plan.verdict.replace("_", " "), _VERDICTS[plan.verdict][0]


def summary(plan: Plan) -> str:
    if plan.is_rolling_out:
        return "nothing to change, since this is being rolled out"
    if not plan.changed:
        return "nothing to change"
    kinds: Counter[str] = Counter(change.kind for change in plan.files)
    if plan.agent is None:
        timed = f" and {count(len(plan.schedules), 'schedule')}" if plan.schedules else ""
        return f"create the agent, with {count(len(plan.files), 'file')}{timed}"
    parts = [f"{count(len(plan.settings), 'setting')} to change"] if plan.settings else []
    parts += [f"{count(kinds[kind], 'file')} to {kind}" for kind in _MARKS if kinds[kind]]
    kinds = Counter(change.kind for change in plan.schedules)
    parts += [f"{count(kinds[kind], 'schedule')} to {kind}" for kind in _MARKS if kinds[kind]]
    return ", ".join(parts) or "only dago's own records to write"


def show_plan(out: Output, plan: Plan, detail: Literal["brief", "names", "diffs"]) -> None:
    """Print a plan. `brief` is the summary that a deploy prints."""
    out.line((f"Plan for {one_line(plan.name)}: ", "strong"), summary(plan), ".")
    listed = plan.files[:_BRIEF_FILES] if detail == "brief" else plan.files
    show_changes(out, plan.settings, listed, plan.schedules, plan.drift)
    if unlisted := len(plan.files) - len(listed):
        out.line((f"  and {unlisted:,} more, which `{suggest('plan')}` lists", "dim"))
    if detail == "diffs":
        show_diffs(out, plan.files, plan.schedules, agent=plan.name)
    _show_tool_changes(out, plan, advise=detail != "brief")
    _show_section(out, "Note", "accent", plan.notes)
    _show_section(out, "Risk", "warn", plan.risks)
    if detail != "brief":  # a deploy says these in its error, or asks
        asks = ("The environment is protected, so a deploy asks about these risks.",)
        _show_section(out, "Note", "accent", asks if plan.needs_confirmation else ())
        refusals = [f"{each.message} {each.hint}" for each in (*plan.guards, *plan.undoes)]
        _show_section(out, "Refused", "bad", refusals)
        _show_section(out, "Blocked", "bad", plan.blockers)
        _show_section(out, "Drift", "bad", _drift_advice(plan))


def show_changes(
    out: Output,
    settings: Sequence[SettingChange],
    files: Sequence[FileChange],
    schedules: Sequence[ScheduleChange],
    drift: Drift | None = None,
) -> None:
    drifted = set(drift.names if drift else ())
    for setting in settings:
        kind = "add" if setting.old is None else "remove" if setting.new is None else "change"
        values = " -> ".join(_value(v) for v in (setting.old, setting.new) if v is not None)
        text = f"{setting.key}: {values}{' -> cleared' if kind == 'remove' else ''}"
        _show_change(out, kind, text, drifted=setting.key in drifted)
    for change in schedules:
        _show_change(out, change.kind, describe_change(change), drifted=change.label in drifted)
    for file in files:
        _show_change(out, file.kind, file.path, drifted=file.path in drifted)


def file_diff(change: FileChange) -> str | None:
    """The diff of a changed file, or None if it is binary."""
    from dago_cli.ui.diff import unified_diff

    sides = [None if c is None else as_text(normalised(c)) for c in (change.old, change.new)]
    if sides.count(None) != (change.old, change.new).count(None):
        return None
    old, new = (None if text is None else _comparable(change.path, text) for text in sides)
    return unified_diff(old, new, change.path)


def _comparable(path: str, text: str) -> str:
    """Both sides in one formatting, and without keys that someone may have pasted in."""
    if subagent_name(path):
        text = render_subagent(parse_subagent(text))
    elif is_tools_file(path):
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), indent=2, sort_keys=True, ensure_ascii=False) + "\n"
        text = hide_url_secrets(text)
    return mask_keys(text)


def _value(value: Any) -> str:
    return mask_keys(json.dumps(value, ensure_ascii=False))


def _show_change(out: Output, kind: str, text: str, *, drifted: bool) -> None:
    mark, style = _MARKS[kind]
    out.line((f"  {mark} ", style), one_line(text), ("  (drift)" if drifted else "", "bad"))


def show_diffs(
    out: Output, files: Sequence[FileChange], schedules: Sequence[ScheduleChange], agent: str = ""
) -> None:
    if not out.as_text:
        return
    from dago_cli.ui.diff import print_diff

    def show(name: str, diff: str) -> None:
        with out.folded(f"{agent}: {name}" if agent else name, "diff"):
            print_diff(out, diff)

    for schedule in schedules:
        if prompts := schedule_diff(schedule):
            out.line()
            show(schedule.label, prompts)
    for change in files:
        out.line()
        if diff := file_diff(change):
            show(change.path, diff)
        else:
            sizes = " -> ".join(f"{len(c):,}" for c in (change.old, change.new) if c is not None)
            out.line((f"{one_line(change.path)}: binary, {sizes} bytes", "strong"))


def _show_tool_changes(out: Output, plan: Plan, *, advise: bool) -> None:
    if not plan.tool_changes:
        return
    from dago_cli.ui.diff import show_diff

    for tool in plan.tool_changes:
        out.line()
        what = "is not in tools.lock" if tool.kind == "unlocked" else f"{tool.kind} on its server"
        out.line((one_line(f"The tool {tool.name} ({tool.url}) {what}:"), "bad"))
        with out.folded(f"{plan.name}: tool {tool.name}", "diff"):
            show_diff(out, tool.before, tool.after, tool.name)
    if advise:
        out.line()
        lock = suggest("mcp-servers lock")
        out.line(f"A deploy stops until `{lock}` accepts these tools.")


def _drift_advice(plan: Plan) -> tuple[str, ...]:
    if not plan.drift:
        return ()
    edited = ", ".join(plan.drift.names)
    return (
        f"Someone edited {edited} outside dago, so a deploy stops. Run "
        f"`{suggest('pull')}` to keep that, "
        "or deploy with `--overwrite` to discard it.",
    )


def _show_section(out: Output, label: str, style: str, lines: Sequence[str]) -> None:
    if lines:
        out.line()
    for line in lines:
        out.line((f"{label}: ", style), one_line(line))
