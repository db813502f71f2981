"""Where an endpoint's APIs and web pages are, and this machine's note of which API answered.

The note only saves requests, so losing it does no harm.
"""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from dago_cli.config.paths import data_dir
from dago_cli.core.errors import DagoError
from dago_cli.core.target import Target
from dago_cli.core.urls import segment
from dago_cli.system.disk import write_atomic
from dago_cli.system.versioned import DamagedError, NewerFormatError, versioned

log = logging.getLogger(__name__)

VERSION = 1
FALLBACK_SECONDS = 3600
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


def note_file(target: Target) -> Path:
    """The note's path. Each endpoint, workspace id and API choice has one, so no lock is needed."""
    key = json.dumps([target.endpoint, target.workspace_id, target.api])
    return data_dir() / "apis" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"


def recall(path: Path, candidates: Sequence[Route]) -> Route | None:
    """The noted route, if it is one of the candidates: a note cannot send the key elsewhere."""
    with suppress(OSError, DagoError), versioned(path, VERSION, key="version") as note:
        return next((r for r in candidates if (r.root, r.api) == (note["root"], note["api"])), None)
    return None


def first_choice(target: Target, path: Path, candidates: Sequence[Route]) -> Route | None:
    """The noted route, unless it is an old fallback: Fleet's refusal may have passed."""
    route = recall(path, candidates)
    is_fallback = route is not None and target.api == "auto" and route.api != "fleet"
    return None if is_fallback and not _is_recent(path) else route


def expire(path: Path) -> None:
    """Have the next command ask Fleet again, if the note is of a fallback."""
    with suppress(OSError):
        os.utime(path, (0, 0))


def remember(path: Path, route: Route) -> None:
    note = {"version": VERSION, "root": route.root, "api": route.api}
    try:
        with suppress(OSError, DamagedError), versioned(path, VERSION, key="version"):
            pass  # A newer dago's note raises, and is left alone.
        write_atomic(path, json.dumps(note).encode() + b"\n", private=True)
    except (OSError, NewerFormatError) as error:
        log.debug("Could not note which API answered: %s", error)


def _is_recent(path: Path) -> bool:
    try:
        return abs(time.time() - path.stat().st_mtime) < FALLBACK_SECONDS
    except OSError:
        return False
