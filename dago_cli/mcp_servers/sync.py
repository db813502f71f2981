"""Making the registry match a file: the plan, which is pure, and carrying it out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dago_cli.config.variables import Variables
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import HEADERS, OAUTH, Headers, McpServer, shown_url
from dago_cli.core.mcp_rules import origin
from dago_cli.core.stdio import is_stdio, stdio_url
from dago_cli.core.urls import url_key
from dago_cli.mcp_servers.changes import Edit
from dago_cli.mcp_servers.expand import (
    WantedServer,
    expand,
    known_credentials,
    variable_names,
    with_urls,
)
from dago_cli.mcp_servers.file_commands import expand_commands
from dago_cli.mcp_servers.lookup import ambiguous
from dago_cli.mcp_servers.mcp_file import read_file
from dago_cli.mcp_servers.sync_commands import commands_left, with_commands
from dago_cli.mcp_servers.sync_plan import Action, SyncPlan, deletion
from dago_cli.mcp_servers.usage import ServerUsage, read_usage
from dago_cli.project.model import ProjectRef
from dago_cli.workspace.base import Workspace
from dago_cli.workspace.registry import HostedSignIns, Registry


def prepare_sync(
    path: Path,
    workspace: Workspace,
    variables: Variables,
    *,
    prune: bool,
    home: ProjectRef | None,
    commands: bool = True,
) -> SyncPlan:
    """Read the file, the variables and the workspace. `home` gives the environment, if any.

    Without `commands`, the file's stdio entries are skipped.
    """
    file = read_file(path)
    names = variable_names(file.entries)
    values = variables.read(names)
    credentials = known_credentials(workspace.target, variables) if names else {}
    # First, so that every rule about where a secret may go sees the URL that it will go to.
    urls = home.environment.mcp_urls if home and home.environment else {}
    entries = with_urls(file.entries, values, urls)
    mapped = {e.name: e.url for e in entries if is_stdio(e.url) and e.url in urls.values()}
    wanted = expand(path.name, [e for e in entries if e.name not in mapped], values, credentials)
    servers, others = workspace.registry.list(), []
    if home and home.env:
        in_file = {stdio_url(entry.name) for entry in file.commands}
        others = [s for s in servers_of_others(home, wanted, servers) if s.url not in in_file]
        servers = [server for server in servers if server not in others]
        wanted = named_apart(wanted, others, home.env)
    keep_keys = not isinstance(workspace.registry.sign_ins, HostedSignIns)
    left = {name: f"this environment uses {url} in its place" for name, url in mapped.items()}
    by_command = {server.name for server in servers if is_stdio(server.url)}
    left |= {w.name: "a stdio server has that name" for w in wanted if w.name in by_command}
    left |= commands_left(file, workspace, servers, urls, commands)
    to_run = [entry for entry in file.commands if entry.name not in left]
    started, refused = expand_commands(path, to_run, variables, workspace.target)
    left |= refused
    # An environment may use another server in an entry's place, and that one is not pruned.
    own = {url_key(shared): url_key(url) for shared, url in urls.items()}
    skipped = {*file.skipped, *left, *map(url_key, mapped.values())}
    skipped |= {own.get(stdio_url(name), stdio_url(name)) for name in left}
    over_http = [server for server in servers if not is_stdio(server.url)]
    wanted = [want for want in wanted if want.name not in left]
    plan = plan_sync(wanted, over_http, prune=prune, skipped=skipped, keep_keys=keep_keys)
    plan = with_commands(
        plan, path.name, started, servers, prune=prune and commands, skipped=skipped
    )
    notes = tuple(f"Skipped {name}: {reason}." for name, reason in left.items())
    kept = (*plan.kept, *(server.name for server in others))
    usage = read_usage(workspace) if plan.ending else ServerUsage()
    usage = usage.after_moving([action.moved for action in plan.actions if action.moved])
    return replace(plan, kept=kept, notes=file.notes + notes + plan.notes, usage=usage)


def plan_sync(
    wanted: Sequence[WantedServer],
    servers: Sequence[McpServer],
    *,
    prune: bool,
    skipped: Collection[str],
    keep_keys: bool,
) -> SyncPlan:
    """The actions that make the registered servers match the wanted ones.

    Deletes come last, so that a sync that stops half-way has taken nothing away. With `keep_keys`,
    a server that works with headers is not given up for a login that nobody has made yet.
    """
    matches = _match(wanted, servers)
    actions, unchanged, hidden, notes = [], [], [], []
    for want in wanted:
        server = matches.get(want.name)
        if keep_keys and want.oauth and server and _has_key(server) and server.is_at(want.url):
            switch = suggest("mcp-servers update", server.name, "--auth-type", "oauth")
            notes.append(f"{want.name} keeps its headers. To use OAuth instead, run `{switch}`.")
            unchanged.append(want.name)
            continue
        want, said = with_stored(want, server)
        notes += said
        action = _create(want) if server is None else _update(want, server)
        if action:
            risks = (*_new_secrets(want, servers), *action.risks)
            actions.append(replace(action, variables=tuple(want.variables), risks=risks))
        elif server and server.headers is None and want.headers:
            hidden.append(want.name)
        else:
            unchanged.append(want.name)
        if server and server.name != want.name:
            notes.append(f"{want.name} is registered as {server.name}; servers keep their names.")
    matched = {server.id for server in matches.values()}
    kept = []
    for server in servers:
        if server.id in matched:
            continue
        if prune and server.name not in skipped and url_key(server.url) not in skipped:
            actions.append(deletion(server))
        else:
            kept.append(server.name)
    return SyncPlan(tuple(actions), tuple(unchanged), tuple(kept), tuple(hidden), tuple(notes))


def _has_key(server: McpServer) -> bool:
    return server.auth_type == HEADERS and server.headers != {}


def _new_secrets(want: WantedServer, servers: Sequence[McpServer]) -> list[str]:
    """The step that sends variables to an origin which is not known to get their values already."""
    receiver = origin(want.url)
    sent = [
        text
        for server in servers
        if origin(server.url) == receiver
        for text in (server.url, *(secret.value for secret in (server.headers or {}).values()))
    ]
    new = [name for name, value in want.variables.items() if not any(value in t for t in sent)]
    return [f"send {', '.join(new)} to {receiver}"] if new else []


def _match(wanted: Sequence[WantedServer], servers: Sequence[McpServer]) -> dict[str, McpServer]:
    """By URL, which is how agents know a server; what is left over, by name."""
    tests: tuple[Callable[[WantedServer, McpServer], bool], ...] = (
        lambda want, server: server.is_at(want.url) and want.name == server.name,
        lambda want, server: url_key(want.url) == url_key(server.url),
        lambda want, server: want.name == server.name,
    )
    matches: dict[str, McpServer] = {}
    free = {server.id: server for server in servers}
    for fits in tests:
        for want in [want for want in wanted if want.name not in matches]:
            found = [server for server in free.values() if fits(want, server)]
            if len(found) > 1:
                hint = f"Delete all but one with `{suggest('mcp-servers delete ID')}`, then sync."
                raise ambiguous(f"The entry {want.name}", found, hint=hint)
            if found:
                matches[want.name] = free.pop(found[0].id)
    return matches


def _create(want: WantedServer) -> Action:
    auth_type = OAUTH if want.oauth else HEADERS
    changes = ["auth type: oauth"] if want.oauth else [f"header {k}: added" for k in want.headers]
    return Action(
        kind="create",
        name=want.name,
        url=shown_url(want.url),
        changes=tuple(changes),
        to_oauth=want.oauth,
        client=want.client,
        headers=want.headers,
        apply=lambda registry: registry.create(
            name=want.name, url=want.url, headers=want.headers, auth_type=auth_type
        ),
    )


def _update(want: WantedServer, server: McpServer) -> Action | None:
    edit = Edit(server, None if server.is_at(want.url) else want.url)
    if want.oauth:
        edit = replace(edit, auth_type=None if server.auth_type == OAUTH else OAUTH)
    elif server.auth_type == OAUTH and want.headers and not want.has_helper:
        edit = replace(edit, auth_type=HEADERS)
    # Hidden headers cannot be compared. They are replaced only along with another change,
    # and always when they would otherwise follow the server to another origin.
    replaces = edit.differences and want.headers and not (want.blank or want.has_helper)
    if server.headers is not None or edit.changes_origin or replaces:
        edit = replace(edit, headers=want.headers)
    if not edit.differences:
        return None
    return Action(
        kind="update",
        name=want.name,
        url=shown_url(want.url),
        changes=tuple(edit.differences),
        risks=tuple(edit.risks),
        ends=server if edit.moves else None,
        moved=edit.moved if edit.moves else None,
        headers=edit.headers,
        to_oauth=edit.auth_type == OAUTH,
        client=want.client,
        apply=edit.apply,
    )


@dataclass
class SyncProgress:
    """A sync that is being carried out. Its fields say how far it got, after an error too.

    `given` are the servers that have just been given headers.
    """

    plan: SyncPlan
    applied: list[Action] = field(default_factory=list)
    given: list[McpServer] = field(default_factory=list)

    def run(self, registry: Registry) -> None:
        for action in self.plan.actions:
            server = action.apply(registry)
            self.applied.append(action)
            if server and action.headers:
                self.given.append(replace(server, headers=action.headers))


def servers_of_others(
    home: ProjectRef, wanted: Sequence[WantedServer], servers: Sequence[McpServer]
) -> list[McpServer]:
    """The registered servers that belong to other environments.

    They are at a URL that this environment replaces, or that another puts in a shared one's place.
    They often have the name of an entry, and must not be taken for it and moved.
    """
    if home.environment is None:
        return []
    own = home.environment.mcp_urls
    urls = [*own, *(url for e in home.policy.environments.values() for url in e.mcp_urls.values())]
    used = [*own.values(), *(want.url for want in wanted)]
    return [s for s in servers if any(map(s.is_at, urls)) and not any(map(s.is_at, used))]


def named_apart(
    wanted: Sequence[WantedServer], others: Sequence[McpServer], env: str
) -> list[WantedServer]:
    """The servers, with the environment added to each name that another environment has taken."""
    taken = {server.name for server in others}
    return [replace(w, name=f"{w.name}-{env}") if w.name in taken else w for w in wanted]


def with_stored(want: WantedServer, server: McpServer | None) -> tuple[WantedServer, list[str]]:
    """The server with what the file cannot give taken from the registry, and notes that say so."""
    # A stored key never follows its server to another origin.
    stays = server if server and origin(server.url) == origin(want.url) else None
    stored = stays.headers if stays else {}
    held = {key.lower() for key in stored or ()}
    notes = []
    for key in want.blank:
        outcome = (
            "keeps its stored value" if stored is None or key.lower() in held else "is not set"
        )
        notes.append(f"{want.name}: the header {key} {outcome}, as its variable has no value.")
    if want.has_helper and not want.oauth:
        how = suggest("mcp-servers update SERVER --header-env NAME=VARIABLE")
        outcome = "the stored headers are kept" if stored != {} else f"set its headers with `{how}`"
        notes.append(f"{want.name}: dago does not run headersHelper, so {outcome}.")
    if want.blank_query and stays and stays.url.partition("?")[0] == want.url.partition("?")[0]:
        unset = ", ".join(want.blank_query)
        notes.append(f"{want.name}: the URL keeps its stored query, as {unset} has no value.")
        want = replace(want, url=stays.url)
    return replace(want, headers={**_kept(want, stored or {}), **want.headers}), notes


def _kept(want: WantedServer, stored: Headers) -> Headers:
    given, blank = ({key.lower() for key in keys} for keys in (want.headers, want.blank))
    keeps_all = want.has_helper or want.oauth
    return {
        key: value
        for key, value in stored.items()
        if key.lower() in blank or (keeps_all and key.lower() not in given)
    }
