"""The step's outputs."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from dago_cli.action.markdown import head, size
from dago_cli.action.outcome import Document, Outcome
from dago_cli.ui.text import one_line

# A job's outputs may total 1 MB as UTF-16, and a later step's variable 128 KiB on Linux.
VALUE_BYTES = 120_000
_FIELD_CHARACTERS = 2_000


def outputs_of(outcome: Outcome) -> dict[str, str]:
    document = outcome.document

    def field(name: str) -> str:
        return one_line(str(document.get(name) or ""))[:_FIELD_CHARACTERS]

    # No variable can hold a NUL, so it would break the step that reads the reply.
    response = document.get("response", "").replace("\0", "\ufffd")
    return {
        "changed": "true" if document.get("changed") else "false",
        "agent-id": field("agent_id"),
        "revision": field("revision"),
        "url": field("url"),
        "response": head(response, VALUE_BYTES),
        "exit-code": str(outcome.exit_code),
        "json": next(text for text in map(_compact, _forms(document)) if size(text) <= VALUE_BYTES),
    }


def _forms(document: Document) -> Iterator[Document]:
    """The document, and then ever smaller ones. The last one always fits."""
    yield document
    for depth in (9, 3, 1):  # everything, down to each project, the top alone
        yield {**_pruned(document, depth), "truncated": True}
    yield {"schema_version": document["schema_version"], "truncated": True}


def _pruned(value: Any, depth: int) -> Any:
    """Without diffs, the ends of long texts, and what is nested deeper than `depth`."""
    if isinstance(value, str):
        return value[:_FIELD_CHARACTERS]
    if isinstance(value, list):
        return [_pruned(item, depth - 1) for item in value]
    if isinstance(value, dict):
        return {
            key: _pruned(item, depth - 1)
            for key, item in value.items()
            if key != "diff" and (depth > 1 or key == "error" or not isinstance(item, list | dict))
        }
    return value


def _compact(document: Document) -> str:
    # As in --json: a later step may print it, and the runner obeys `##[` anywhere in a line.
    return json.dumps(document, separators=(",", ":")).replace("##[", "#\\u0023[")
