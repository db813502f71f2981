"""A command's JSON as a report for people: in the log, the summary and the comment."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from dago_cli.action import markdown
from dago_cli.action.advice import in_a_workflow
from dago_cli.action.markdown import Block
from dago_cli.action.outcome import Document, Outcome
from dago_cli.checks.compare import COLUMNS, differing_replies, table_rows
from dago_cli.core.words import count
from dago_cli.ui.diff import unified_diff
from dago_cli.ui.text import one_line

_MARKS = {"add": "+", "create": "+", "change": "!", "update": "!", "remove": "-", "delete": "-"}


@dataclass(frozen=True)
class JobReport:
    """`top` and `bottom` are Markdown."""

    top: str
    blocks: Sequence[Block]
    bottom: str

    def markdown(self, limit: int) -> str:
        return markdown.render(self.top, self.blocks, self.bottom, limit=limit)

    def text(self) -> str:
        parts = (f"{one_line(block.label)}\n{block.text}".strip("\n") for block in self.blocks)
        return "\n\n".join(parts)


def report_on(
    outcome: Outcome, *, command: str, folder: str, env: str | None, run_url: str
) -> JobReport:
    """`command` is the one asked for, which is not the outcome's if it stopped at validation."""
    where = "" if folder == "." else f" of {markdown.code(folder)}"
    where += f" in {markdown.code(env)}" if env else ""
    top = f"### {' '.join(filter(None, ['dago', command]))}{where}: {_verdict(outcome)}\n\n"
    if outcome.advice:
        top += f"{outcome.advice}\n\n"
    if any(g["code"] in outcome.awaited for e in outcome.entries for g in e.get("guards", ())):
        top += "After the merge, this must pass in the earlier environment before it goes here.\n\n"
    links = (("Agent", outcome.document.get("url") or ""), ("Log", run_url))
    bottom = " · ".join(filter(None, (markdown.link(label, url) for label, url in links)))
    blocks = [Block("", outcome.messages), *_results(outcome)]
    return JobReport(top, [block for block in blocks if block.text.strip()], f"{bottom}\n")


def orphan_line(agent: Document, is_pruned: bool) -> str:
    """A live agent that has no project."""
    label, project = f"{agent['name']} ({agent['agent_id']})", agent["path"] or "its project"
    if is_pruned:
        return f"Pruned {label}: {project} is gone."
    if reason := agent.get("reason"):
        return f"{label} has no project here, and is kept. {reason}"
    if agent["drifted"]:
        return f"Orphaned {label}: {project} is gone. It has drifted, so `prune` refuses it."
    fate = "`dago deploy --all --prune` saves its files and memory, and retires it for good."
    return f"Orphaned {label}: {project} is gone. {fate}"


def _verdict(outcome: Outcome) -> str:
    if outcome.exit_code:
        return f"failed (exit {outcome.exit_code})"
    if "skipped" in outcome.document:
        return "validated only"
    if "changed" not in outcome.document:
        return "done"
    if not outcome.document["changed"]:
        return "no changes"
    return "changes to review" if outcome.command == "plan" else "changes made"


def _results(outcome: Outcome) -> Iterator[Block]:
    document = outcome.document
    if "projects" not in document:
        yield from _DESCRIBERS.get(outcome.command, lambda entry: ())(document)
        return
    # Among thirty agents, the few that need a reviewer come first and the rest come last.
    notable = sorted(filter(_is_notable, document["projects"]), key=_urgency)
    quiet = [entry for entry in document["projects"] if not _is_notable(entry)]
    orphans = (f"- {orphan_line(a, outcome.has_pruned(a))}" for a in document.get("orphans", ()))
    yield Block("Agents with no project", _lines(orphans), "diff")
    yield Block("", _table(notable))
    for entry in notable:
        if "valid" not in entry:
            for block in _DESCRIBERS[outcome.command](entry):
                label = f"{entry['dir']}/{block.label}" if block.detail else block.label
                yield replace(block, label=label)
    label = count(len(quiet), "other project") if notable else ""
    yield Block(label, _table(quiet), detail=bool(notable))


def _is_notable(entry: Document) -> bool:
    plan = entry.get("plan", entry)
    remarks = ("changed", "blockers", "risks", "notes", "tool_changes", "problems", "draft")
    return _urgency(entry) == 0 or any(plan.get(name) for name in remarks)


def _urgency(entry: Document) -> int:
    """0 for what fails the job or may, which sorts first."""
    stops = entry.get("verdict") in ("blocked", "refused", "drifted")
    return 0 if "error" in entry or entry.get("valid") is False or stops else 1


def _table(entries: Sequence[Document]) -> str:
    return _aligned([e["dir"], e["name"] or "", _state(e)] for e in entries)


def _aligned(cells: Iterable[Sequence[str]]) -> str:
    rows = [list(map(one_line, row)) for row in cells]
    widths = [min(max(map(len, column)), 50) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _state(entry: Document) -> str:
    if "valid" in entry:
        problems = f" ({count(len(entry['problems']), 'problem')})" if entry["problems"] else ""
        return ("valid" if entry["valid"] else "INVALID") + problems
    if "error" in entry:
        return f"FAILED ({entry['error']['code']})"
    if "plan" in entry and "checks" in entry:
        return f"{entry['action']}, {count(len(entry['checks']), 'check')} passed"
    if "plan" in entry:
        return str(entry["action"])
    if "passed" in entry:
        return "passed"
    flags = {
        "GUARD": entry["guards"],
        "DRIFT": any(entry["drift"].values()),
        "BLOCKED": entry["blockers"],
        "TOOLS CHANGED": entry["tool_changes"],
    }
    return ": ".join([*(flag for flag, raised in flags.items() if raised), entry["summary"]])


def _plan(plan: Document) -> Iterator[Block]:
    if "summary" not in plan:
        return
    drift = plan["drift"]
    # What needs attention comes first, where a cut cannot reach it.
    lines = [
        f"Plan: {plan['summary']}.",
        *(f"Blocked: {text}" for text in plan["blockers"]),
        *(in_a_workflow(f"Guard: {g['message']} {g['hint'] or ''}") for g in plan["guards"]),
        *(f"Drift: {n} was edited outside dago." for n in (*drift["settings"], *drift["files"])),
        *(f"Drift: schedule {n} was edited outside dago." for n in drift.get("schedules", ())),
        *(f"Tool {t['kind']}: {t['name']} ({t['url']})" for t in plan["tool_changes"]),
        *(f"Risk: {text}" for text in plan["risks"]),
        *(f"Note: {text}" for text in plan["notes"]),
        *map(_setting, plan["settings"]),
        *(f"{_MARKS[file['change']]} {file['path']}" for file in plan["files"]),
        *(f"{_MARKS[each['change']]} {each['summary']}" for each in plan["schedules"]),
    ]
    yield Block(plan["name"], _lines(lines), "diff")
    for tool in plan["tool_changes"]:
        diff = unified_diff(tool["before"], tool["after"], tool["name"])
        yield Block(f"tools.lock: {tool['name']}", diff, "diff", detail=True)
    for file in plan["files"]:
        if file.get("diff"):
            yield Block(file["path"], file["diff"], "diff", detail=True)
    for schedule in plan["schedules"]:
        if schedule.get("diff"):
            yield Block(f"schedule {schedule['name']}", schedule["diff"], "diff", detail=True)


def _setting(change: Document) -> str:
    old, new = change["old"], change["new"]
    kind = "add" if old is None else "remove" if new is None else "change"
    values = " -> ".join(json.dumps(v, ensure_ascii=False) for v in (old, new) if v is not None)
    return f"{_MARKS[kind]} {change['key']}: {values}"


def _deployed(result: Document) -> Iterator[Block]:
    if "plan" not in result:
        yield from _checks(result)  # those that failed on a draft, before any write
        return
    health = result["health"]
    facts = {
        "result": "undone, since it failed" if result.get("restored") else result["action"],
        "id": result["agent_id"],
        "revision": result["revision"],
        "restores": result.get("restored_revision"),
        "health": health and ("ok" if health["ok"] else "failing"),
    }
    lines = _lines(f"{label}: {value}" for label, value in facts.items() if value)
    overview, *details = _plan(result["plan"])
    yield Block(result["name"], f"{lines}\n\n{overview.text}", "diff")
    yield from details
    yield from _checks(result)


def _tested(result: Document) -> Iterator[Block]:
    if result.get("draft"):
        against = result.get("against", {})
        sides = f": {against['commit'][:7]} → this change" if against.get("checks") else ""
        columns = COLUMNS if sides else COLUMNS[:-1]
        rows = [row[: len(columns)] for row in table_rows(result)]
        yield Block(f"{result.get('dir', 'Checks')}{sides}", _aligned([columns, *rows]))
    replies = differing_replies(result) if result.get("draft") else []
    for block in _checks(result):
        if block.label not in (f"reply to {name}" for name, _, _ in replies):
            yield block
    for name, old, new in replies:
        diff = unified_diff(f"{old}\n", f"{new}\n", "reply")
        yield Block(f"reply to {name}", diff, "diff", detail=True)


def _checks(result: Document) -> Iterator[Block]:
    checks = result.get("checks", ())
    lines = []
    for check in checks:
        verdict = "pass" if check["passed"] else "skip" if check.get("skipped") else "FAIL"
        lines.append(f"{verdict}  {check['name']}")
        lines += [f"      {text}" for text in (*check["failures"], *check["notes"])]
    yield Block("", _lines(lines))
    for check in checks:
        if not (check["passed"] or check.get("skipped")):
            yield Block(f"reply to {check['name']}", check["response"], detail=True)


def _run(result: Document) -> Iterator[Block]:
    if "response" not in result:
        return
    lines = [
        f"thread: {result['thread_id']}",
        *(f"call: {call['name']}" for call in result["tool_calls"]),
        *(f"waits for approval: {call['name']}" for call in result["pending"]),
    ]
    yield Block("", _lines(lines))
    yield Block("response", result["response"])


def _sync(result: Document) -> Iterator[Block]:
    lines = []
    for step in result.get("actions", ()):
        undone = "" if step["applied"] else "  (not applied)"
        lines.append(f"{_MARKS[step['action']]} {step['name']}  {step['url']}{undone}")
        lines += [f"    {change}" for change in step["changes"]]
        lines += [f"    sends {', '.join(step['variables'])}"] if step["variables"] else []
    lines += [
        f"  {name}: {kind}" for kind in ("unchanged", "kept") for name in result.get(kind, ())
    ]
    yield Block("", _lines(lines), "diff")


def _doctor(result: Document) -> Iterator[Block]:
    lines = []
    for finding in result.get("findings", ()):
        text = finding["message"] + (f"\nfix: {finding['fix']}" if finding["fix"] else "")
        first, *rest = text.split("\n")
        lines += [f"{finding['status']:<6}{finding['check']}: {first}"]
        lines += [f"      {line}" for line in rest]
    yield Block("", _lines(lines))


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(one_line, lines))


_DESCRIBERS: Mapping[str, Callable[[Document], Iterable[Block]]] = {
    "plan": _plan,
    "deploy": _deployed,
    "rollback": _deployed,
    "test": _tested,
    "run": _run,
    "mcp-sync": _sync,
    "doctor": _doctor,
}
