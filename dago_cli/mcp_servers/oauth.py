"""Signing in to an OAuth server through the workspace."""

from __future__ import annotations

import math
import time

from dago_cli.core.errors import DagoError, TimeLimitError, UnsupportedError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import AuthSession
from dago_cli.system.tasks import within
from dago_cli.workspace.registry import Registry

PENDING = "PENDING"
COMPLETED = "COMPLETED"
MAX_WAIT = 25
LEAST_INTERVAL = 1.0  # for a workspace that answers at once instead of holding the request


def verification_url(session: AuthSession) -> str:
    """Where the user signs in. HTTPS only, since a browser would open a file just as well."""
    url = session.verification_url or ""
    if not (url.lower().startswith("https://") and url.isprintable() and " " not in url):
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


def wait_for_sign_in(registry: Registry, session_id: str, *, timeout: float) -> AuthSession:
    """Long-poll until the sign-in is complete. Raises if it fails or the time runs out."""
    if not session_id:
        raise DagoError("The workspace gave the sign-in no id to wait on.", code="oauth_failed")
    deadline = time.monotonic() + timeout

    def poll() -> AuthSession:
        while (left := deadline - time.monotonic()) > 0:
            started = time.monotonic()
            session = registry.poll_auth(session_id, wait_seconds=min(MAX_WAIT, math.ceil(left)))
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


def lacks_oauth(error: WorkspaceError) -> bool:
    """Whether a workspace refused an OAuth server as such. None says so before it is asked."""
    is_refusal = isinstance(error, UnsupportedError) or error.status == 400
    return is_refusal and "OAuth" in error.message
