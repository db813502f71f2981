"""LangSmith's headers and rate limit, and what its 403s and 404s mean."""

from __future__ import annotations

import re
from functools import partial

from dago_cli.core.errors import ConfigError, NotFoundError
from dago_cli.core.hints import suggest
from dago_cli.core.target import Target
from dago_cli.http.service import HttpCall, HttpReply, Service, sendable_key

_NAMES_AN_AGENT = re.compile(r"(?<![a-z])agent(?!s)", re.IGNORECASE)  # not in a quoted path


class VagueNotFoundError(NotFoundError):
    """A JSON 404 that does not speak of an agent, as a gateway can send too."""


def service(target: Target) -> Service:
    key = sendable_key(target, variable="LANGSMITH_API_KEY")
    tenant = {"X-Tenant-Id": target.workspace_id} if target.workspace_id else {}
    return Service(
        key=key,
        headers={"X-Api-Key": key, **tenant},
        requests_per_minute=1900,
        forbidden_hint=_forbidden_hint(target),
        raise_own_error=partial(_refuse_dago_server, target),
        not_found=lambda said: (
            NotFoundError if _NAMES_AN_AGENT.search(said) else VagueNotFoundError
        ),
    )


def _refuse_dago_server(target: Target, call: HttpCall, reply: HttpReply) -> None:
    from dago_cli.wire.errors import DAGO_SERVER_HEADER

    if DAGO_SERVER_HEADER not in reply.headers:
        return
    variables = "Set DAGO_ENDPOINT and DAGO_API_KEY in place of the LANGSMITH_ variables."
    stored = f"workspaces.{target.name}.provider" if target.name else "provider"
    login = suggest("auth login --provider dago --endpoint", target.endpoint)
    raise ConfigError(
        f"{call.host} is dago's own server, and not LangSmith.",
        hint=("" if target.name else f"{variables}\n")
        + f"To keep a stored login:\n    dago config set {stored} dago\nOr log in:\n    {login}",
        code="dago_server",
    )


def _forbidden_hint(target: Target) -> str:
    if target.workspace_id:
        return "Check that the key belongs to that workspace id and has the permission."
    return (
        "An organisation-wide key needs LANGSMITH_WORKSPACE_ID. "
        "Otherwise ask a workspace admin for the permission."
    )
