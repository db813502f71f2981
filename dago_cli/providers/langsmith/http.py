"""How LangSmith is asked, and what its 404s mean."""

from __future__ import annotations

import re

from dago_cli.core.errors import NotFoundError
from dago_cli.core.target import Target
from dago_cli.http.service import Service, sendable_key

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
        forbidden_hint="Check that the key belongs to that workspace id and has the permission."
        if target.workspace_id
        else "An organisation-wide key needs LANGSMITH_WORKSPACE_ID. "
        "Otherwise ask a workspace admin for the permission.",
        not_found=lambda said: (
            NotFoundError if _NAMES_AN_AGENT.search(said) else VagueNotFoundError
        ),
    )
