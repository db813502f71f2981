"""The report on a step, for the log, the summary and the comment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dago_cli.action import markdown
from dago_cli.action.advice import in_a_workflow
from dago_cli.action.markdown import Block
from dago_cli.action.outcome import Document, Outcome
from dago_cli.ui.text import one_line


@dataclass(frozen=True)
class JobReport:
    """A step's report: blocks of text between a `top` and a `bottom` in Markdown."""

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
    """The report on an outcome. `command` is the one asked for, even if only validation ran."""
    where = "" if folder == "." else f" of {markdown.code(folder)}"
    where += f" in {markdown.code(env)}" if env else ""
    top = f"### {' '.join(filter(None, ['dago', command]))}{where}: {_headline(outcome)}\n\n"
    if outcome.advice:
        top += f"{outcome.advice}\n\n"
    if any(refusal["code"] in outcome.awaited for _, refusal in outcome.refusals):
        top += "After the merge, this must pass in the earlier environment before it goes here.\n\n"
    links = (("Agent", outcome.document.get("url") or ""), ("Log", run_url))
    bottom = " · ".join(filter(None, (markdown.link(label, url) for label, url in links)))
    blocks = [Block("", outcome.messages), *outcome.blocks]
    blocks = [b if b.detail else replace(b, text=in_a_workflow(b.text)) for b in blocks]
    blocks += _reply(outcome.document)
    return JobReport(top, [block for block in blocks if block.text.strip()], f"{bottom}\n")


def _headline(outcome: Outcome) -> str:
    if outcome.exit_code:
        return f"failed (exit {outcome.exit_code})"
    if "skipped" in outcome.document:
        return "validated only"
    if "changed" not in outcome.document:
        return "done"
    if not outcome.document["changed"]:
        return "no changes"
    return "changes to review" if outcome.command == "plan" else "changes made"


def _reply(result: Document) -> list[Block]:
    """The result of `dago run`, taken from its JSON because its text is streamed."""
    if "response" not in result:
        return []
    lines = [
        f"thread: {result['thread_id']}",
        *(f"call: {call['name']}" for call in result["tool_calls"]),
        *(f"waits for approval: {call['name']}" for call in result["pending"]),
    ]
    return [Block("", "\n".join(map(one_line, lines))), Block("response", result["response"])]
