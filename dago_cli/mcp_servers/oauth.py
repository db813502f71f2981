"""Signing in to an OAuth server through the workspace."""

from __future__ import annotations

import math
import time
from urllib.parse import urlsplit

from dago_cli.core.errors import DagoError, TimeLimitError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import AuthSession
from dago_cli.core.mcp_rules import is_loopback
from dago_cli.system.tasks import within
from dago_cli.workspace.registry import HostedSignIns

PENDING = "PENDING"
COMPLETED = "COMPLETED"
MAX_WAIT = 25
LEAST_INTERVAL = 1.0  # for a workspace that answers at once instead of holding the request


def require_web_url(url: str | None, *, or_loopback: bool = False) -> str:
    """Where the user signs in. HTTPS only, since a browser would open a file just as well."""
    url = url or ""
    is_web = url.lower().startswith("https://")
    if or_loopback and url.startswith("http://"):
        is_web = is_loopback(urlsplit(url).hostname or "")
    if not (is_web and url.isprintable() and " " not in url):
        raise DagoError(
            "The workspace gave no HTTPS verification URL for the sign-in, so none was opened.",
            code="oauth_failed",
        )
    return url


def require_alive(session: AuthSession) -> None:
    if session.status not in (PENDING, COMPLETED):
        raise DagoError(
            f"The sign-in ended with the status {session.status}.",
            hint=f"Start again with `{suggest('mcp-servers connect SERVER --force-new')}`.",
            code="oauth_failed",
        )


def wait_for_sign_in(sign_ins: HostedSignIns, session_id: str, *, timeout: float) -> AuthSession:
    """Long-poll until the sign-in is complete. Raises if it fails or the time runs out."""
    if not session_id:
        raise DagoError("The workspace gave the sign-in no id to wait on.", code="oauth_failed")
    deadline = time.monotonic() + timeout

    def poll() -> AuthSession:
        while (left := deadline - time.monotonic()) > 0:
            started = time.monotonic()
            session = sign_ins.poll_auth(session_id, wait_seconds=min(MAX_WAIT, math.ceil(left)))
            if session.status != PENDING:
                return session
            time.sleep(max(0.0, started + LEAST_INTERVAL - time.monotonic()))
        raise TimeoutError

    try:
        session = within(timeout, poll)  # a request that hangs must not outlast the limit
    except TimeoutError:
        raise TimeLimitError(
            f"The sign-in was not completed within {timeout:g} s.",
            hint=f"Run `{suggest('mcp-servers connect SERVER')}` again: it picks up a sign-in "
            "that you finish in the meantime.",
        ) from None
    require_alive(session)
    return session
