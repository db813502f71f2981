"""What a command came to."""

from __future__ import annotations

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dago_cli.core.errors import DagoError
from dago_cli.ui import exits
from dago_cli.ui.output import SCHEMA_VERSION, Output, error_fields, to_json

Document = Mapping[str, Any]


@dataclass(frozen=True)
class Outcome:
    """`command` made `document`, its JSON, and `messages`, its standard error.

    `advice` is the Action's own word on it, and never holds text from elsewhere.
    `validation` is the JSON of the `validate` that came first.
    `awaited` are the codes of the guards that only a deploy can meet, so they fail no plan.
    """

    command: str
    exit_code: int
    document: Document
    messages: str
    advice: str | None = None
    validation: Document | None = None
    awaited: tuple[str, ...] = ()

    @property
    def entries(self) -> Sequence[Document]:
        """One result for each project."""
        projects: Sequence[Document] = self.document.get("projects", [self.document])
        return projects

    def has_pruned(self, agent: Document) -> bool:
        return any(a["agent_id"] == agent["agent_id"] for a in self.document.get("pruned", ()))


def failure(command: str, error: DagoError) -> Outcome:
    """An error of the Action's own, in the form that a command gives one."""
    messages = io.StringIO()
    Output(stderr=messages).error(error)
    document = json.loads(to_json({"schema_version": SCHEMA_VERSION, **error_fields(error)}))
    return Outcome(command, exits.exit_code(error), document, messages.getvalue())
