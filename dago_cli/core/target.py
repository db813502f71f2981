"""Which workspace a command talks to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from dago_cli.core.secret import Secret

Api = Literal["auto", "fleet", "deepagents"]

LOCAL = "local"


@dataclass(frozen=True)
class Target:
    """A workspace's address and key.

    `endpoint` is an HTTPS URL without a trailing slash, or `local` for the embedded workspace.
    """

    endpoint: str
    name: str | None = None
    api_key: Secret | None = None
    workspace_id: str | None = None
    api: Api = "auto"
    provider: str | None = None  # `claude` or `dago`. None is LangSmith, or the embedded one

    @property
    def is_local(self) -> bool:
        return self.endpoint == LOCAL
