"""Checks that talk to the workspace, from the name lookup up. They only read."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial

from dago_cli.core.errors import AuthError, ConfigError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.target import Target
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.find import all_carriers
from dago_cli.doctor.finding import Finding, fail, failure, ok, run_check, skip, warn
from dago_cli.doctor.mcp import check_servers
from dago_cli.doctor.setup import Setup
from dago_cli.http.client import connection_error, httpx, new_client
from dago_cli.project.model import ProjectRef
from dago_cli.providers.table import connect, provider_of
from dago_cli.workspace.base import Workspace

CONNECT_SECONDS = 6.0
SKEW_WARNING_SECONDS, SKEW_FAILURE_SECONDS = 60, 300


def check_online(setup: Setup) -> list[Finding]:
    target = setup.target
    if target is None:
        return [_not_reached("connection")]
    url = provider_of(target).reach(target)
    findings = _check_layers(target, url) if url else []
    if url and not _passed(findings, "api"):
        return findings + ([_not_reached("duplicates"), _not_reached("mcp")] if setup.ref else [])
    with connect(target) as workspace:
        if setup.ref and setup.ref.deployment_id:
            findings += run_check("duplicates", partial(_duplicates, setup.ref, workspace))
        if setup.project:
            findings += check_servers(setup.project, workspace)
        elif setup.ref:
            findings.append(_not_reached("mcp"))
    return findings


def _check_layers(target: Target, url: str) -> list[Finding]:
    findings = run_check("connection", partial(_connection, target, url))
    if _passed(findings, "connection") and target.api_key:
        return findings + run_check("api", partial(_access, target))
    return [*findings, _not_reached("key")]


def _passed(findings: list[Finding], check: str) -> bool:
    return any(finding.check == check and finding.status == "ok" for finding in findings)


def _not_reached(check: str) -> Finding:
    return skip(check, "Not checked.", "Mend the failure above first.")


def _connection(target: Target, url: str) -> Iterator[Finding]:
    """Check that the endpoint answers. Any answer will do, so the request carries no key."""
    try:
        with new_client(timeout=CONNECT_SECONDS) as client, client.stream("GET", url) as response:
            date = response.headers.get("date", "")
    except ConfigError:
        yield _not_reached("connection")  # the proxy or CA check has reported it
    except httpx.RequestError as cause:
        error = connection_error(cause, url)
        yield failure(error.code if error.code in ("dns", "proxy", "tls") else "connection", error)
    else:
        yield ok("connection", f"{target.endpoint} answers, and its certificate is trusted.")
        yield judge_clock(date, datetime.now(UTC))


def judge_clock(date_header: str, now: datetime) -> Finding:
    try:
        theirs = parsedate_to_datetime(date_header)
    except (ValueError, OverflowError):
        return skip("clock", "The server did not tell its time.", "Compare the clock yourself.")
    skew = (now - theirs.replace(tzinfo=theirs.tzinfo or UTC)).total_seconds()
    if abs(skew) < SKEW_WARNING_SECONDS:
        return ok("clock", "It agrees with the server's.")
    return (warn if abs(skew) < SKEW_FAILURE_SECONDS else fail)(
        "clock",
        f"It is {abs(skew) / 60:,.0f} min {'ahead of' if skew > 0 else 'behind'} the server's.",
        "Turn on automatic time. Certificates and signed releases are judged by this clock.",
    )


def _access(target: Target) -> Iterator[Finding]:
    try:
        with connect(target) as workspace:
            workspace.agents.list(name="dago-doctor")
            api = workspace.api
    except AuthError as error:
        yield failure("key" if error.status == 401 else "workspace", error)
    except WorkspaceError as error:
        yield failure("api", error)
    else:
        workspace_id = target.workspace_id
        yield ok("key", "Accepted.")
        yield ok("workspace", f"The key may list the agents of {workspace_id or 'its workspace'}.")
        yield ok("api", f"The {api} API answers.")


def _duplicates(ref: ProjectRef, workspace: Workspace) -> Iterator[Finding]:
    found = all_carriers(DeployContext(ref, workspace, lambda message: None))
    if len(found) < 2:
        yield ok("duplicates", f"One agent, {found[0].id}." if found else "Not deployed yet.")
        return
    deletes = (suggest("agents delete", a.id) for a in found[1:])
    yield fail(
        "duplicates",
        f"{len(found)} agents carry this project's identity. dago uses {found[0].id}.",
        "\n    ".join(["Once nobody needs the others or their threads:", *deletes]),
    )
