"""Where sessions run: a container that reaches the agent's MCP servers and no other host."""

from __future__ import annotations

from itertools import chain, count

from dago_cli.core.documents import Json
from dago_cli.providers.claude.api import Api, age
from dago_cli.providers.claude.duplicates import make_once

_MARK = "dago_sessions"
_CONFIG = {"type": "cloud", "networking": {"type": "limited", "allow_mcp_servers": True}}


def ensure_environment(api: Api) -> str:
    """The id of dago's environment. One that someone has opened to all hosts is passed over."""

    def everything() -> list[Json]:
        return list(api.items("/environments", {"include_archived": True}))

    listed = everything()
    taken = {each.get("name") for each in listed}
    name = next(n for n in chain(["dago"], (f"dago-{n}" for n in count(2))) if n not in taken)
    body = {"name": name, "metadata": {_MARK: "1"}, "config": _CONFIG}
    chosen = min(filter(_is_usable, listed), key=age, default=None) or make_once(
        "dago's environment",
        create=lambda: api.post("/environments", body),
        find=lambda: list(filter(_is_usable, everything())),
        discard=lambda mine: None,  # a spare one holds nothing and costs nothing
    )
    return str(chosen["id"])


def is_dagos(environment: Json) -> bool:
    return _MARK in (environment.get("metadata") or {})


def _is_usable(environment: Json) -> bool:
    networking = (environment.get("config") or {}).get("networking") or {}
    is_closed = networking.get("type") == "limited"
    return is_dagos(environment) and is_closed and not environment.get("archived_at")
