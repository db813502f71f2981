"""Where an endpoint's APIs and web pages are."""

from __future__ import annotations

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from dago_cli.core.target import Target
from dago_cli.core.urls import segment

_HOSTED = re.compile(r"((?:[a-z]+\.)?)api\.smith\.langchain\.com")


class Route(NamedTuple):
    """One API at one place. `root` is the URL that `/v1` follows."""

    root: str
    api: str

    def url(self, path: str) -> str:
        return f"{self.root}/v1/{self.api}{path}"


def candidates(target: Target) -> tuple[Route, ...]:
    """Where to look for the workspace, the likeliest place first."""
    endpoint = target.endpoint.rstrip("/")
    parts = urlsplit(endpoint)
    if _HOSTED.fullmatch(parts.hostname or ""):
        roots = [f"{parts.scheme}://{parts.netloc}"]
    elif parts.path.endswith(("/api", "/v1")):
        roots = [endpoint.removesuffix("/v1")]
    else:
        # A self-hosted server keeps its API below /api, which the endpoint need not say.
        roots = [endpoint + "/api", endpoint] if parts.path else [endpoint, endpoint + "/api"]
    apis = ("fleet", "deepagents") if target.api == "auto" else (target.api,)
    return tuple(Route(root, api) for root in roots for api in apis)


def agent_page(root: str, agent_id: str) -> str | None:
    parts = urlsplit(root)
    if hosted := _HOSTED.fullmatch(parts.hostname or ""):
        site = f"https://{hosted[1]}smith.langchain.com"
    elif parts.path.endswith("/api"):
        site = root.removesuffix("/api")
    else:
        return None
    return f"{site}/o/-/agents/{segment(agent_id)}"
