"""Deployments, which are schedules. Each pins one version of its agent."""

import re
import zoneinfo

from tests.support.claude import agents, sessions
from tests.support.claude.messages import Refusal, require
from tests.support.claude.state import active, found, merged_metadata, page, route

_FRESH = {
    "async_tools": {"type": "disabled"},
    "description": None,
    "metadata": {},
    "paused_reason": None,
    "resources": [],
    "schedule": None,
    "status": "active",
    "vault_ids": [],
}
_POSIX_FIELD = re.compile(r"([\d*,/-]|[A-Za-z]{3})+")


@route("POST", "/deployments", "deployment_create")
def create(state, request):
    fields = _changed(state, _FRESH, request.body)
    return state.add(state.deployments, "depl", "deployment", **fields)


@route("POST", "/deployments/{deployment_id}", "deployment_update")
def update(state, request, deployment_id):
    deployment = active(state.deployments, deployment_id)
    deployment |= _changed(state, deployment, request.body) | {"updated_at": state.now()}
    return deployment


@route("GET", "/deployments", "deployment_list")
def list_deployments(state, request):
    query = request.query
    chosen = [
        each
        for each in state.deployments.values()
        if query.get("agent_id") in (None, each["agent"]["id"])
        and query.get("status") in (None, each["status"])
    ]
    return page(chosen, query)


@route("GET", "/deployments/{deployment_id}")
def retrieve(state, request, deployment_id):
    return found(state.deployments, deployment_id)


@route("POST", "/deployments/{deployment_id}/pause")
def pause(state, request, deployment_id):
    deployment = active(state.deployments, deployment_id)
    deployment |= {"status": "paused", "paused_reason": {"type": "manual"}}
    return deployment


@route("POST", "/deployments/{deployment_id}/unpause")
def unpause(state, request, deployment_id):
    deployment = active(state.deployments, deployment_id)
    deployment |= {"status": "active", "paused_reason": None}
    return deployment


@route("POST", "/deployments/{deployment_id}/archive")
def archive(state, request, deployment_id):
    return state.archive(found(state.deployments, deployment_id))


@route("POST", "/deployments/{deployment_id}/run")
def run(state, request, deployment_id):
    return fire(state, deployment_id, {"type": "manual"})


@route("GET", "/deployment_runs", "deployment_run_list")
def list_runs(state, request):
    wanted = request.query.get("deployment_id")
    runs = [run for run in state.deployment_runs.values() if wanted in (None, run["deployment_id"])]
    return page(runs, request.query, most=1000)


def fail(deployment, error):
    """What the service does when a scheduled fire fails."""
    reason = {"type": "error", "error": {"type": error}}
    deployment |= {"status": "paused", "paused_reason": reason}


def fire(state, deployment_id, trigger):
    deployment = active(state.deployments, deployment_id)
    body = {key: deployment[key] for key in ("agent", "environment_id", "vault_ids")}
    body["budget"] = deployment.get("budget")
    body |= {"initial_events": deployment["initial_events"], "deployment_id": deployment_id}
    outcome = {"session_id": None, "error": None}
    try:
        outcome["session_id"] = sessions.start(state, body)["id"]
    except Refusal as refusal:
        outcome["error"] = {"type": "session_creation_rejected_error", "message": str(refusal)}
    fired = {"id": state.new_id("drun"), "type": "deployment_run", "created_at": state.now()}
    fired |= {"deployment_id": deployment_id, "agent": deployment["agent"]}
    state.deployment_runs[fired["id"]] = fired = fired | {"trigger_context": trigger} | outcome
    return fired


def _changed(state, old, body):
    new = old | body | {"metadata": merged_metadata(old["metadata"], body.get("metadata"))}
    new |= {"agent": agents.pin(state, new["agent"]), "vault_ids": new["vault_ids"] or []}
    sessions.check_budget(new.get("budget"))
    require(new["name"], "name: must not be empty.")
    require(1 <= len(new["initial_events"]) <= 50, "initial_events: 1 to 50.")
    active(state.environments, new["environment_id"])
    for vault_id in new["vault_ids"]:
        active(state.vaults, vault_id)
    if schedule := new["schedule"]:
        fields = schedule["expression"].split()
        require(len(fields) == 5 and all(map(_POSIX_FIELD.fullmatch, fields)), "Not POSIX cron.")
        try:
            zoneinfo.ZoneInfo(schedule["timezone"])
        except zoneinfo.ZoneInfoNotFoundError:
            raise Refusal("schedule.timezone: unknown.") from None
    return new
