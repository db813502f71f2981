"""The scratch agent that LangSmith's probes share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from dago_cli.core.errors import DagoError, NoHistoryError, WorkspaceError
from dago_cli.core.fields import Settings
from dago_cli.core.files import FileChanges, Files
from dago_cli.core.urls import segment
from dago_cli.manifest.format import PATH
from dago_cli.manifest.trees import RemoteAgent
from dago_cli.providers.langsmith.workspace import RemoteWorkspace
from dago_cli.system.tasks import attempt
from dago_cli.workspace.probes import DESCRIPTION, Scratch

MODEL = "openai:gpt-5.5"  # Fleet wants one, and it is never called
EXTRA = "extras.dago_probe"
FILES: Files = {
    "AGENTS.md": b"Do nothing.\n",
    "skills/probe/SKILL.md": b"---\nname: probe\ndescription: Nothing.\n---\n\nDo nothing.\n",
    "skills/probe/first.md": b"To be removed.\n",
    "skills/probe/second.md": b"To be removed.\n",
    "subagents/probe/AGENTS.md": b'---\ndescription: "Nothing."\n---\n\nDo nothing.\n',
    PATH: b"{}\n",  # no manifest, so no project takes the agent for its own
}


class ScratchAgent:
    """An agent for probes to work on. It is created on first use, with one request."""

    def __init__(self, workspace: RemoteWorkspace, scratch: Scratch) -> None:
        self.session, self.trees, self.name = workspace.session, workspace.trees, scratch.name
        self._made, self._model = scratch.made, MODEL
        self._key = os.urandom(16).hex()
        self.conflict: WorkspaceError | None = None  # a 409 that a create has met

    @cached_property
    def created(self) -> RemoteAgent | DagoError:
        first = attempt(self.create_same)
        if is_about_model(first):
            # A workspace may offer only some models, and its agents show one of them.
            models = [a.settings["model"] for a in self.trees.list() if "model" in a.settings]
            if models:
                self._model = models[-1]
                return attempt(self.create_same)
        return first

    @property
    def id(self) -> str:
        if isinstance(self.created, DagoError):
            raise self.created
        return self.created.id

    def create_same(self) -> RemoteAgent:
        """Send the agent's create request, with the same idempotency key each time."""
        return self.create({EXTRA: "kept"}, FILES, self._key)

    def create(self, more: Settings, files: Files, key: str) -> RemoteAgent:
        settings = {"name": self.name, "description": DESCRIPTION, "model": self._model, **more}
        try:
            agent = self.trees.create(settings, files, idempotency_key=key)
        except WorkspaceError as error:
            if error.status == 409:
                self.conflict = error
            raise
        # Only an agent with the name that was sent is the probe's to write to and to remove.
        if agent.name != self.name:
            raise WorkspaceError("The reply to a create is another agent.", code="bad_reply")
        self._made(agent.id)
        return agent

    def read(self) -> RemoteAgent:
        return self.trees.get(self.id)

    def write(self, files: FileChanges) -> RemoteAgent:
        """Change files as a deploy does, and read the agent again."""
        head = None
        if self.trees.guards_files:
            with suppress(NoHistoryError):
                head = self.trees.snapshot(self.id)
        if head:
            self.trees.commit(self.id, files, parent=head.commit)
        else:
            self.trees.update(self.read(), {}, files)
        return self.read()

    def request(self, method: str, path: str = "", body: Mapping[str, Any] | None = None) -> Any:
        """A request about the agent, without the fallbacks of `trees`."""
        url = self.session.route.url(f"/agents/{segment(self.id)}{path}")
        return self.session.http.request(method, url, body=body)


def is_refusal(error: object) -> bool:
    """Whether the workspace refused the request's form, and not the key or the moment."""
    return isinstance(error, WorkspaceError) and error.status in (400, 405, 415, 422)


def is_about_model(error: object) -> bool:
    is_rejected = isinstance(error, WorkspaceError) and error.status in (400, 404, 422)
    return is_rejected and "model" in str(error).lower()
