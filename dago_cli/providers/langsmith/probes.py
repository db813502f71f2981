"""The rows of "What is assumed" in docs/langsmith.md, each tried with a deploy's own requests."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from functools import partial
from time import sleep
from typing import NamedTuple

from dago_cli.core import fields
from dago_cli.core.documents import dig
from dago_cli.core.errors import NoHistoryError, NotFoundError, WorkspaceError
from dago_cli.core.files import Files
from dago_cli.core.state import State, file_digests, remote_digests
from dago_cli.core.urls import BUILTIN_SERVER
from dago_cli.http.replies import NoRouteError
from dago_cli.manifest.format import PATH
from dago_cli.manifest.trees import RemoteAgent
from dago_cli.providers.langsmith import wire
from dago_cli.providers.langsmith.pages import list_all
from dago_cli.providers.langsmith.scratch_agent import (
    EXTRA,
    FILES,
    ScratchAgent,
    is_about_model,
    is_refusal,
)
from dago_cli.providers.langsmith.workspace import RemoteWorkspace
from dago_cli.workspace.probes import (
    DESCRIPTION,
    Assumption,
    ProbeResult,
    Probes,
    Scratch,
    could_not_tell,
    did_not_hold,
    held,
)

_LIST_WAITS = (0.5, 1, 2, 4)  # as long as a deploy waits for a list that lags


def probes_of(workspace: RemoteWorkspace, scratch: Scratch) -> Probes:
    subject, on_fleet = ScratchAgent(workspace, scratch), workspace.api == "fleet"
    assumptions = [
        Assumption(row.id, row.text, partial(_try, row, subject), row.needed)
        for row in _ROWS
        if on_fleet or not row.fleet_only
    ]
    makes = "three scratch agents, one with a sandbox," if on_fleet else "two scratch agents"
    return Probes(assumptions, makes)


def _try(row: _Row, subject: ScratchAgent) -> ProbeResult:
    if row.id not in ("create", "plan_limit") and not isinstance(subject.created, RemoteAgent):
        return could_not_tell("There is no scratch agent to try it on.")
    try:
        return row.attempt(subject)
    except WorkspaceError as error:
        if not is_refusal(error):
            raise
        return did_not_hold(f"The request was refused with HTTP {error.status}.")


def _unless(fault: object, detail: str) -> ProbeResult:
    return did_not_hold(detail) if fault else held()


def _holds(agent: RemoteAgent, files: Files) -> ProbeResult:
    sent = file_digests(files)
    kept = remote_digests(agent.tree.files, State(sent))
    lost = [path for path in sent if kept.get(path) != sent[path]]
    return _unless(lost, f"These came back changed, or not at all: {', '.join(lost)}.")


def _create(subject: ScratchAgent) -> ProbeResult:
    if is_about_model(subject.created):
        return could_not_tell("The workspace refused the scratch agent's model.")
    return _holds(subject.read(), FILES)


def _listed(subject: ScratchAgent) -> ProbeResult:
    def is_listed() -> bool:
        return any(agent.id == subject.id for agent in subject.trees.list(name=subject.name))

    for seconds in _LIST_WAITS:
        if is_listed():
            return held()
        sleep(seconds)
    return _unless(not is_listed(), "It is in no list. A personal key may do better than this one.")


def _extras(subject: ScratchAgent) -> ProbeResult:
    listed = [agent for agent in subject.trees.list(name=subject.name) if agent.id == subject.id]
    dropped = any(EXTRA not in agent.settings for agent in (subject.read(), *listed))
    return _unless(dropped, "They are dropped, so dago finds an agent by its manifest.")


def _change_files(subject: ScratchAgent) -> ProbeResult:
    before = subject.read().tree.files
    changes = {"AGENTS.md": b"Still do nothing.\n", "skills/probe/new.md": b"New.\n", PATH: b"[]\n"}
    untouched = {path: before[path] for path in FILES if path in before}
    return _holds(subject.write(changes), untouched | changes)


def _binary_files(subject: ScratchAgent) -> ProbeResult:
    files = {"skills/probe/bytes.bin": bytes(range(256))}
    return _holds(subject.write(files), files)


def _removes(subject: ScratchAgent, path: str, remove: Callable[[], object]) -> ProbeResult:
    if path not in subject.read().tree.files:
        return could_not_tell("The file to remove was not there.")
    remove()
    return _unless(path in subject.read().tree.files, "The file stayed.")


def _remove_files(subject: ScratchAgent) -> ProbeResult:
    path = "skills/probe/first.md"
    return _removes(subject, path, partial(subject.write, {path: None}))


def _remove_file_paths(subject: ScratchAgent) -> ProbeResult:
    path = "skills/probe/second.md"
    body = {"remove_file_paths": [path]}
    return _removes(subject, path, partial(subject.request, "PATCH", body=body))


def _clear_settings(subject: ScratchAgent) -> ProbeResult:
    # The extra that stays shows whether one can be left out of its object.
    subject.trees.update(subject.read(), {"description": None, EXTRA: None, f"{EXTRA}_2": "kept"})
    after = subject.read()
    stayed = [key for key in ("description", EXTRA) if key in after.settings]
    subject.trees.update(after, {"description": DESCRIPTION})
    return _unless(stayed, f"These stayed: {', '.join(stayed)}.")


def _builtin_tools(subject: ScratchAgent) -> ProbeResult:
    tool = {"name": "read_url_content", "mcp_server_url": BUILTIN_SERVER}
    files = {"tools.json": json.dumps({"tools": [tool]}).encode()}
    return _holds(subject.write(files), files)


def _hub(subject: ScratchAgent) -> ProbeResult:
    try:
        commits = subject.trees.commits(subject.id, limit=1)
        files = subject.trees.snapshot(subject.id).files
    except NoHistoryError as error:
        if error.status == 403:
            return could_not_tell("This key may not read the hub.")
        return did_not_hold("The hub has no repository under the agent's id.")
    is_same = files.get(PATH) == subject.read().tree.files.get(PATH)
    return _unless(not (commits and is_same), "That repository does not follow the agent.")


def _health(subject: ScratchAgent) -> ProbeResult:
    try:
        reply = subject.request("GET", "/health")
    except (NotFoundError, NoRouteError):
        return held("This workspace has none.")
    return _unless(wire.read_health(reply) is None, "Its answer has another form.")


def _admin_list(subject: ScratchAgent) -> ProbeResult:
    subject.trees.update(subject.read(), {"permissions.visibility": "user"})
    try:
        listed = list_all(subject.session.http, subject.session.route, name=subject.name)
    finally:
        # A service key lists only shared agents, and the next probe must find a leftover.
        subject.trees.update(subject.read(), {"permissions.visibility": "tenant"})
    if listed is None:
        return could_not_tell("This key may not ask, or the workspace has no such audience.")
    return _unless(all(agent.id != subject.id for agent in listed), "It left out a private agent.")


def _repeated_create(subject: ScratchAgent) -> ProbeResult:
    is_same = subject.create_same().id == subject.id
    return _unless(is_same, "It gave the first agent again, which does no harm.")


def _sandbox_id(subject: ScratchAgent) -> ProbeResult:
    def machine(agent: RemoteAgent) -> object:
        return dig(agent.raw, "backend", "sandbox_config", "sandbox_id")

    backend = {"backend.type": "sandbox", fields.SCOPE: "agent"}
    try:
        before = subject.create(backend, {"AGENTS.md": FILES["AGENTS.md"]}, os.urandom(16).hex())
    except WorkspaceError as error:
        if not is_refusal(error):
            raise
        return could_not_tell("The workspace made no agent with a sandbox.")
    if not machine(before):
        return could_not_tell("The agent was given no machine.")
    subject.trees.update(before, {fields.SANDBOX + "idle_ttl_seconds": 120})
    return _unless(machine(subject.trees.get(before.id)) != machine(before), "It lost its machine.")


def _plan_limit(subject: ScratchAgent) -> ProbeResult:
    if subject.conflict is None:
        return could_not_tell("No create was answered with 409.")
    # dago's own words come first in the message, and the server's after the status.
    said = subject.conflict.message.partition("HTTP 409")[2]
    return _unless(not re.search(r"(?i)plan|limit|quota|upgrade", said), "It gave another reason.")


def _agent_page(subject: ScratchAgent) -> ProbeResult:
    return could_not_tell("Only a browser can tell: open the link that a deploy prints.")


class _Row(NamedTuple):
    id: str
    attempt: Callable[[ScratchAgent], ProbeResult]
    text: str
    needed: bool = False
    fleet_only: bool = False


_ROWS = (
    _Row("create", _create, "A create keeps every file, dago's manifest too.", needed=True),
    _Row("listed", _listed, "A new agent is listed for the key that made it.", needed=True),
    _Row("extras", _extras, "An agent keeps its `extras`, and a list shows them."),
    _Row(
        "change_files",
        _change_files,
        "A write changes the files that it names, and no others.",
        needed=True,
    ),
    _Row("binary_files", _binary_files, "Writes take base64 for binary files.", needed=True),
    _Row("remove_files", _remove_files, "A write can remove a file.", needed=True),
    _Row(
        "remove_file_paths",
        _remove_file_paths,
        "Fleet removes files with `remove_file_paths`.",
        fleet_only=True,
    ),
    _Row(
        "clear_settings",
        _clear_settings,
        "An empty value, or leaving a field out of its object, clears a setting.",
        needed=True,
    ),
    _Row(
        "builtin_tools",
        _builtin_tools,
        "An agent takes a built-in tool with no registration.",
        fleet_only=True,
    ),
    _Row("hub", _hub, "An agent's id names its repository in the hub."),
    _Row("health", _health, "The health route answers with `mcp_check`, or is absent."),
    _Row(
        "admin_list",
        _admin_list,
        "`audience=workspace_admin` lists private agents.",
        fleet_only=True,
    ),
    _Row(
        "repeated_create",
        _repeated_create,
        "A repeated create makes a second agent, whatever `Idempotency-Key` says.",
    ),
    _Row(
        "sandbox_id",
        _sandbox_id,
        "A change of `backend` that repeats its `sandbox_id` keeps the machine.",
        fleet_only=True,
    ),
    _Row("plan_limit", _plan_limit, "A 409 on create is the plan's limit."),
    _Row(
        "agent_page",
        _agent_page,
        "An agent's page is `/o/-/agents/ID`, also on regional and self-hosted sites.",
    ),
)
