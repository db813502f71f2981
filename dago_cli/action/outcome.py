"""The result of a command that the Action ran."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dago_cli.action.markdown import Block
from dago_cli.core.errors import DagoError
from dago_cli.ui import exits
from dago_cli.ui.output import SCHEMA_VERSION, Output, error_fields, to_json

Document = Mapping[str, Any]


@dataclass(frozen=True)
class Outcome:
    """A command's result: its JSON `document`, its stderr `messages` and its text `blocks`.

    `advice` is the Action's own word on it, and never holds text from elsewhere.
    `validation` is the JSON of the `validate` that came first.
    `awaited` are the codes of the guards that only a deploy can meet, so they fail no plan.
    """

    command: str
    exit_code: int
    document: Document
    messages: str
    blocks: Sequence[Block] = ()
    advice: str | None = None
    validation: Document | None = None
    awaited: tuple[str, ...] = ()

    @property
    def entries(self) -> Sequence[Document]:
        """One result for each project."""
        projects: Sequence[Document] = self.document.get("projects", [self.document])
        return projects

    @property
    def refusals(self) -> list[tuple[str, Document]]:
        """All that would stop a deploy of its plans, each with the agent's name."""
        return [(plan["name"], each) for plan in self.entries for each in plan.get("refusals", ())]


def failure(command: str, error: DagoError) -> Outcome:
    """An error of the Action's own, in the form that a command gives one."""
    messages = io.StringIO()
    Output(stderr=messages).error(error)
    document = json.loads(to_json({"schema_version": SCHEMA_VERSION, **error_fields(error)}))
    return Outcome(command, exits.exit_code(error), document, messages.getvalue())
