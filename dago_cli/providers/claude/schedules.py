"""Schedules, which the service calls deployments. Each pins one version of its agent.

Archiving one is permanent, so one that the project drops is paused and marked as dropped.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from dago_cli.core.documents import Json, dig
from dago_cli.core.errors import NotFoundError, UnsupportedError, WorkspaceError
from dago_cli.core.schedules import LiveSchedule, Schedule
from dago_cli.providers.claude.api import Api, age, moment, reading, route
from dago_cli.providers.claude.client import Client
from dago_cli.providers.claude.duplicates import make_once
from dago_cli.providers.claude.environment import ensure_environment, is_dagos
from dago_cli.providers.claude.vault import Vault
from dago_cli.providers.claude.wire import Version, message
from dago_cli.workspace.agents import Warn

_NAME, _DROPPED = "dago_schedule", "dago_dropped"
_BUDGETED = "dago_budget"  # the cents that dago last gave it, whatever the console did since
_USER = "user.message"
_NAMES = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec|sun|mon|tue|wed|thu|fri|sat"
_POSIX_FIELD = re.compile(rf"([\d*,/-]|{_NAMES})+", re.IGNORECASE)


class ClaudeSchedules:
    note = None

    def __init__(self, client: Client) -> None:
        self._client, self._api = client, client.api

    def check(self, schedule: Schedule) -> None:
        check_schedule(schedule)

    def check_restart(self, agent_id: str, name: str) -> None:
        for deployment in self._named(agent_id, name)[:1]:
            environment = _find(self._api, "environments", deployment["environment_id"])
            if environment and environment.get("archived_at") and not is_dagos(environment):
                raise UnsupportedError(
                    f"Someone moved the schedule {name} to the environment {environment['id']}, "
                    "which is now archived.",
                    instead="Give it another in the console, so that it runs where you choose.",
                )

    def list(self, agent_id: str) -> Sequence[LiveSchedule]:
        return live_schedules(_deployments(self._api, agent_id), agent_id)

    def put(self, agent_id: str, schedule: Schedule) -> None:
        """Create or update it. Only what differs is sent, so that additions in the console stay."""
        api, head = self._api, self._client.versions.head(agent_id)
        # dago's last write, so that a schedule does not pick up an edit that nobody reviewed.
        version = self._client.versions.baseline(head) or head
        held, *spares = self._named(agent_id, schedule.name) or [self._create(version, schedule)]
        path = route("deployments", held["id"])
        if changes := _changes(held, version, schedule) | _repairs(api, held):
            held = api.post(path, changes, idempotent=True)
        if (held.get("status") == "active") != schedule.enabled:
            api.post(path + ("/unpause" if schedule.enabled else "/pause"), idempotent=True)
        for spare in spares:
            self._drop(spare)

    def remove(self, agent_id: str, name: str) -> None:
        for deployment in self._named(agent_id, name):
            self._drop(deployment)

    def fire(self, agent_id: str, name: str) -> str:
        live = [each for each in self.list(agent_id) if each.schedule.name == name]
        if not live:
            raise NotFoundError(f"The agent has no schedule named {name}.", status=404)
        chosen = max(live, key=lambda each: each.managed)
        run = self._api.post(route("deployments", chosen.id, "run"))
        if not run.get("session_id"):
            reason = (run.get("error") or {}).get("message", "It gives no reason.")
            raise WorkspaceError(f"The service could not start the schedule {name}. {reason}")
        return str(run["session_id"])

    def _create(self, version: Version, schedule: Schedule) -> Json:
        api = self._api
        body = {
            "name": schedule.name,
            "agent": version.pin.as_json(),
            "environment_id": ensure_environment(api),
            "vault_ids": [Vault(api).ensure()["id"]],
            "initial_events": [message(schedule.prompt)],
            "schedule": _times(schedule),
            "metadata": {_NAME: schedule.name},
        }
        if version.budget:
            metadata = {_NAME: schedule.name, _BUDGETED: _cents(version)}
            body |= {"budget": version.budget, "metadata": metadata}
        return make_once(
            f"the schedule {schedule.name}",
            create=lambda: api.post("/deployments", body),
            find=lambda: self._named(version.id, schedule.name),
            is_mine=lambda other: True,  # whoever made it, a second one would fire twice
            discard=self._drop,
        )

    def _named(self, agent_id: str, name: str) -> Sequence[Json]:
        return [each for each in _deployments(self._api, agent_id) if _name(each) == name]

    def _drop(self, deployment: Json) -> None:
        path = route("deployments", deployment["id"])
        if deployment.get("status") == "active":
            self._api.post(path + "/pause", idempotent=True)
        if _DROPPED not in deployment["metadata"]:
            self._api.post(path, {"metadata": {_DROPPED: "1"}}, idempotent=True)


def check_schedule(schedule: Schedule) -> None:
    parts = schedule.cron.split()
    if len(parts) != 5 or not all(map(_POSIX_FIELD.fullmatch, parts)):
        raise UnsupportedError(
            f"Claude cannot run the schedule {schedule.name} at `{schedule.cron}`.",
            instead="Use five plain fields, without L, W, # or ?, such as `0 9 * * 1-5`.",
        )


def live_schedules(deployments: Iterable[Json], agent_id: str) -> list[LiveSchedule]:
    return [_live(each) for each in sorted(_of(deployments, agent_id), key=age)]


def lagging(deployments: Iterable[Json], version: Version) -> list[Json]:
    """dago's own schedules that run an older version of the agent."""
    return [each for each in _older(deployments, version) if _name(each)]


def follow_agent(client: Client, version: Version, warn: Warn) -> None:
    """Pin dago's schedules to the version that it has just written, and warn of the others."""
    while lagging(deployments := _deployments(client.api, version.id), version):
        for each in lagging(deployments, version):
            body = _following(each, version) | _repairs(client.api, each)
            client.api.post(route("deployments", each["id"]), body, idempotent=True)
        # That write has no guard, and may have undone the work of a later deploy.
        newest = client.versions.baseline(client.versions.head(version.id))
        if newest is None or newest.number <= version.number:
            break
        version = newest
    for each in _older(deployments, version):
        if not _name(each) and each.get("status") == "active":
            warn(
                f"The schedule {each.get('name')} ({each['id']}) is not dago's, and still runs "
                f"version {each['agent']['version']}, without any newer approval rule."
            )


def _times(schedule: Schedule) -> Json:
    return {"type": "cron", "expression": schedule.cron, "timezone": schedule.timezone}


def _following(deployment: Json, version: Version) -> dict[str, Any]:
    """The update that gives a deployment this version of the agent, and its budget."""
    changes: dict[str, Any] = {}
    if deployment["agent"]["version"] != version.number:
        changes["agent"] = version.pin.as_json()
    if deployment["metadata"].get(_BUDGETED) != _cents(version):
        changes |= {"budget": version.budget, "metadata": {_BUDGETED: _cents(version)}}
    return changes


def _cents(version: Version) -> str | None:
    return str(version.budget["max_list_cost"]["amount"]) if version.budget else None


def _changes(deployment: Json, version: Version, wanted: Schedule) -> dict[str, Any]:
    """The update that gives a deployment this version of the agent, these times and this prompt."""
    held = _live(deployment).schedule
    changes = _following(deployment, version)
    if _times(held) != _times(wanted):
        changes["schedule"] = _times(wanted)
    if held.prompt != wanted.prompt:
        changes["initial_events"] = _with_prompt(deployment["initial_events"], wanted.prompt)
    if _DROPPED in deployment["metadata"]:
        changes["metadata"] = changes.get("metadata", {}) | {_DROPPED: None}
    return changes


def _with_prompt(events: Sequence[Json], prompt: str) -> list[Json]:
    """The events with another text as the user's message. Outcomes and attachments stay."""
    blocks = [block for block in _user_blocks(events) if "text" not in block]
    said = message(prompt)
    others = [event for event in events if event["type"] != _USER]
    place = next((at for at, event in enumerate(events) if event["type"] == _USER), 0)
    return [*others[:place], {**said, "content": [*said["content"], *blocks]}, *others[place:]]


def _user_blocks(events: Sequence[Json]) -> list[Json]:
    return [block for event in events if event["type"] == _USER for block in event["content"]]


def _repairs(api: Api, deployment: Json) -> dict[str, Any]:
    """The update that replaces a vault or an environment of dago's that is archived or deleted."""
    repairs: dict[str, Any] = {}
    environment = _find(api, "environments", deployment["environment_id"])
    if environment is None or (environment.get("archived_at") and is_dagos(environment)):
        repairs["environment_id"] = ensure_environment(api)
    vaults = [_find(api, "vaults", vault_id) for vault_id in deployment["vault_ids"]]
    usable = [vault["id"] for vault in vaults if vault and not vault.get("archived_at")]
    if len(usable) < len(vaults):
        repairs["vault_ids"] = list(dict.fromkeys([*usable, Vault(api).ensure()["id"]]))
    return repairs


def _find(api: Api, kind: str, resource_id: str) -> Json | None:
    try:
        return api.get(route(kind, resource_id))
    except NotFoundError:
        return None


def _paused_reason(deployment: Json) -> str | None:
    """Why the service paused it, from a code such as `vault_archived_error`."""
    if deployment["status"] == "active" or dig(deployment, "paused_reason", "type") != "error":
        return None
    code = str(dig(deployment, "paused_reason", "error", "type") or "unknown_error")
    return code.replace("_", " ")


def _deployments(api: Api, agent_id: str) -> list[Json]:
    return sorted(api.items("/deployments", {"agent_id": agent_id}), key=age)


def _of(deployments: Iterable[Json], agent_id: str) -> list[Json]:
    with reading("a schedule"):
        return [d for d in deployments if d["agent"]["id"] == agent_id and not _is_dropped(d)]


def _older(deployments: Iterable[Json], version: Version) -> list[Json]:
    with reading("a schedule"):
        return [d for d in _of(deployments, version.id) if d["agent"]["version"] < version.number]


def _name(deployment: Json) -> str | None:
    return (deployment.get("metadata") or {}).get(_NAME)


def _is_dropped(deployment: Json) -> bool:
    """Whether dago removed it. One that someone has started again no longer counts."""
    return _DROPPED in (deployment.get("metadata") or {}) and deployment.get("status") != "active"


def _live(deployment: Json) -> LiveSchedule:
    with reading("a schedule"):
        times = deployment.get("schedule") or {}
        blocks = _user_blocks(deployment["initial_events"])
        enabled, upcoming = deployment["status"] == "active", times.get("upcoming_runs_at")
        return LiveSchedule(
            id=deployment["id"],
            schedule=Schedule(
                name=_name(deployment) or deployment["name"],
                cron=times.get("expression", ""),
                prompt="\n".join(block["text"] for block in blocks if "text" in block),
                timezone=times.get("timezone", "UTC"),
                enabled=enabled,
            ),
            managed=_name(deployment) is not None,
            next_run=moment(upcoming[0]) if upcoming and enabled else None,
            last_run=moment(times["last_run_at"]) if times.get("last_run_at") else None,
            paused_reason=_paused_reason(deployment),
        )
