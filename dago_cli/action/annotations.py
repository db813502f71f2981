"""Annotations: what a step points out on the job's page and on the pull request's files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from dago_cli.action.advice import in_a_workflow
from dago_cli.action.job import Job
from dago_cli.action.markdown import size
from dago_cli.action.outcome import Outcome
from dago_cli.action.outputs import VALUE_BYTES

PER_LEVEL = 10  # GitHub drops the rest of a step's errors, warnings and notices


class Annotation(NamedTuple):
    level: str
    message: str
    file: str | None = None
    line: int | None = None


def within_limits(annotations: Iterable[Annotation]) -> Iterator[Annotation]:
    """As many of each level as GitHub shows. If there are more, the last one counts them."""
    distinct = dict.fromkeys(annotations)
    for level in ("error", "warning", "notice"):
        found = [annotation for annotation in distinct if annotation.level == level]
        if len(found) > PER_LEVEL:
            rest = f"{len(found) - PER_LEVEL + 1:,} more {level}s are in the summary and the log."
            found[PER_LEVEL - 1 :] = [Annotation(level, rest)]
        yield from found


def of_step(outcome: Outcome) -> Iterator[Annotation]:
    error = outcome.document.get("error", {})
    if gist := paragraph(error.get("message"), outcome.advice or error.get("hint")):
        yield Annotation("error" if outcome.exit_code else "warning", gist)
    if size(outcome.document.get("response", "")) > VALUE_BYTES:
        yield Annotation("warning", f"The output `response` was cut at {VALUE_BYTES:,} bytes.")


def of_agents(outcome: Outcome) -> Iterator[Annotation]:
    document = outcome.document
    for entry in document.get("projects", ()):
        if (error := entry.get("error")) and not entry.get("problems"):
            yield Annotation("error", f"{entry['dir']}: {error['message']}")
    level = "error" if outcome.exit_code else "warning"  # an input may have passed the guard
    for name, refusal in outcome.refusals:
        said = f"{name}: {refusal['message']}"
        if refusal["code"] in outcome.awaited:
            yield Annotation("notice", paragraph(said, "A deploy checks this again."))
        else:
            yield Annotation(level, paragraph(said, refusal["hint"]))
    pruned = {agent["agent_id"] for agent in document.get("pruned", ())}
    for agent in (*document.get("orphans", ()), *document.get("mentioned", ())):
        label = f"{agent['name']} ({agent['agent_id']})"
        if agent["agent_id"] in pruned:
            yield Annotation("notice", f"Pruned {label}.")
        else:
            yield Annotation("warning", paragraph(f"{label} has no project.", agent["reason"]))


def of_files(outcome: Outcome, folder: Path, job: Job) -> Iterator[Annotation]:
    for entry in (*outcome.entries, *(outcome.validation or {}).get("projects", ())):
        for problem in entry.get("problems", ()):
            file = job.path(Path(entry.get("dir", folder), problem["path"]))
            message = paragraph(problem["message"], problem["fix"])
            yield Annotation(problem["severity"], message, file, problem["line"])


def paragraph(*sentences: str | None) -> str:
    return in_a_workflow("\n".join(filter(None, sentences)))
