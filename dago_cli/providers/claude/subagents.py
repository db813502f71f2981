"""Subagents: ordinary agents that dago marks with their parent, which pins one version of each."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from dago_cli.core.documents import Json
from dago_cli.providers.claude.api import age, route
from dago_cli.providers.claude.client import Client, active_head
from dago_cli.providers.claude.duplicates import make_once
from dago_cli.providers.claude.send import send
from dago_cli.providers.claude.stamp import PARENT, Stamp
from dago_cli.providers.claude.view import AgentView
from dago_cli.providers.claude.wire import (
    AgentPin,
    Content,
    Version,
    copy_content,
    read_content,
    read_version,
    write_content,
)
from dago_cli.workspace.agents import Warn


class Subagents:
    """Writes the subagents of one deploy. `stamp` and `planned` are about their parent."""

    def __init__(
        self, client: Client, key: str, stamp: Stamp, planned: AgentView | None, warn: Warn
    ) -> None:
        self._client, self._key, self._planned, self._warn = client, key, planned, warn
        self._stamp = replace(stamp, parent_version=stamp.version)

    def provide(self, folder: str, wanted: Content) -> AgentPin:
        pinned = self._planned.roster.get(folder) if self._planned else None
        is_right = pinned is not None and pinned.content.parts == wanted.parts
        if self._planned and pinned and pinned.parent == self._mark(folder):
            # The plan has shown any edit up to this head, and the guard stops at a later one.
            head = self._planned.inventory.heads[pinned.id]
            if is_right and head.stamp:
                return pinned.pin
        elif pinned and is_right:
            return pinned.pin
        else:
            head = self._find_or_create(folder, write_content(wanted))
        return self._bring(folder, head, write_content(wanted, head))

    def recreate(self, folder: str, archived: Version) -> AgentPin:
        vouches = bool(archived.stamp and archived.stamp.first_versions)
        self._stamp = replace(self._stamp, first_versions=vouches)
        head = self._find_or_create(folder, copy_content(archived, None, {}))
        return self._bring(folder, head, copy_content(archived, head, {}))

    def _mark(self, folder: str) -> str:
        return f"{self._key}:{folder}"

    def _bring(self, folder: str, head: Version, body: Json) -> AgentPin:
        if head.stamp and head.content.parts == read_content(body).parts:
            return head.pin
        return self._send(folder, head, body).pin

    def _send(self, folder: str, head: Version | None, body: Json) -> Version:
        number = head.number + 1 if head else 1
        stamp = replace(self._stamp, version=number, digest=read_content(body).digest({}))
        return send(self._client, head, body, {PARENT: self._mark(folder)}, stamp)

    def _find_or_create(self, folder: str, body: Json) -> Version:
        """A subagent that an earlier deploy left, or else a new one.

        One that someone has edited is passed over, since no plan showed that edit.
        """
        versions, mark = self._client.versions, self._mark(folder)
        listed = versions.as_listed()

        def usable(heads: Iterable[Version | None]) -> list[Json]:
            return [head.raw for head in heads if head and head.parent == mark and head.stamp]

        if left := usable([active_head(self._client, v.id) for v in listed if v.parent == mark]):
            return read_version(min(left, key=age))
        oldest = make_once(
            f"the subagent {folder}",
            create=lambda: self._send(folder, None, body).raw,
            find=lambda: usable(versions.made_since(listed)),
            is_mine=self._is_mine,
            discard=lambda mine: archive_if_unchanged(self._client, mine["id"]),
            warn=self._warn,
        )
        return read_version(oldest)

    def _is_mine(self, raw: Json) -> bool:
        stamp = read_version(raw).stamp
        return stamp is not None and stamp.deploy.id == self._stamp.deploy.id


def warn_of_unpinned_edits(
    client: Client, planned: AgentView, written: Version, warn: Warn
) -> None:
    """Warn of subagents that were edited while the write dropped them, which no guard covers."""
    kept = {pin.id for pin in written.content.roster}
    for folder, pinned in planned.roster.items():
        head = active_head(client, pinned.id) if pinned.parent and pinned.id not in kept else None
        if head and not head.stamp and head.number > planned.inventory.heads[head.id].number:
            warn(
                f"The subagent {folder} was edited while this deploy removed it. "
                f"The edit is still in the agent {head.id}."
            )


def archive_if_unchanged(client: Client, agent_id: str) -> bool:
    """Archive the agent if it is still at its first version. True if it is gone."""
    head = active_head(client, agent_id)
    if head and head.number == 1:
        client.api.post(route("agents", agent_id, "archive"), idempotent=True)
    return head is None or head.number == 1
