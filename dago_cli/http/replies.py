"""What an HTTP reply means: its JSON, or an error that says what to do next."""

from __future__ import annotations

import re
from typing import Any

from dago_cli.core.errors import (
    AuthError,
    OutcomeUnknownError,
    UnreachableError,
    WorkspaceError,
)
from dago_cli.core.hints import suggest
from dago_cli.http.service import HttpCall, HttpReply

_NAMES_A_ROUTE = re.compile(r"\b(route|endpoint|page)\b|\bcannot (get|post|patch|delete)\b")


class NoRouteError(WorkspaceError):
    """The server has no such route. That does not mean that the agent is missing."""

    code = "no_route"


def try_again() -> str:
    return f"Try again. If it goes on, run `{suggest('doctor --online')}`."


def no_answer(call: HttpCall, reason: str, status: int | None = None) -> WorkspaceError:
    """The error for a request that may have arrived, but got nothing usable back."""
    message = f"{call.host} gave no usable answer to {call}: {reason}."
    if call.idempotent:
        return UnreachableError(message, hint=try_again(), status=status)
    return OutcomeUnknownError(
        f"{message} The change may or may not have been made.",
        hint="See what the workspace holds before you try again.",
        status=status,
    )


def not_json(call: HttpCall, reply: HttpReply) -> WorkspaceError:
    if not reply.is_html:
        return no_answer(call, "the reply is cut short or is not JSON", reply.status)
    if not call.idempotent:
        return no_answer(call, "it sent an HTML page instead of JSON", reply.status)
    return NoRouteError(
        f"{call.host} answered {call} with an HTML page instead of JSON.",
        hint="Check that the endpoint is the API's address and not the web page's, "
        "and that no proxy or sign-in page is in the way.",
        status=reply.status,
    )


def refusal(call: HttpCall, reply: HttpReply) -> WorkspaceError:
    """The error for a status other than 2xx."""
    call.service.raise_own_error(call, reply)
    status = reply.status
    words, structured = _server_words(reply)
    cause = f"HTTP {status}" + (f": {call.quote(words)}" if words.strip() else "")
    if status == 401:
        return AuthError(
            f"{call.host} rejected the API key ({cause}).",
            hint="Check that the key is current and made for this endpoint and region. "
            f"`{suggest('auth status')}` shows which key is in use.",
            status=status,
        )
    if status == 403:
        return AuthError(
            f"{call.host} does not allow this key to {call} ({cause}).",
            hint=call.service.forbidden_hint,
            code="forbidden",
            status=status,
        )
    if status == 404 and structured and not _NAMES_A_ROUTE.search(words.lower().replace("_", " ")):
        kind = call.service.not_found(words)
        return kind(f"{call.host} found nothing for {call} ({cause}).", status=status)
    if status in (404, 405, 501):
        return NoRouteError(
            f"{call.host} does not serve {call} ({cause}).",
            hint=f"Check the endpoint, and DAGO_API if set, with `{suggest('doctor --online')}`.",
            status=status,
        )
    if status == 429:
        return UnreachableError(
            f"{call.host} is limiting this key's requests ({cause}).",
            hint="Wait a minute and try again.",
            code="rate_limited",
            status=status,
        )
    if status in call.service.busy:
        return UnreachableError(
            f"{call.host} is too busy for {call} ({cause}).", hint=try_again(), status=status
        )
    if status >= 500 or status == 408 or (status == 303 and not call.idempotent):
        return no_answer(call, cause, status)
    if 300 <= status < 400:
        place = call.quote(reply.headers.get("location", "")) or "another address"
        return WorkspaceError(
            f"{call.host} redirected {call} to {place} (HTTP {status}).",
            hint="dago follows no redirects, so that the key goes only to the endpoint that it "
            "was given for. Set the endpoint to the API's final address.",
            code="redirect",
            status=status,
        )
    too_large = status == 413 or "too_large" in words
    return WorkspaceError(
        f"{call.host} refused {call} ({cause}).",
        hint="Make the agent smaller: .dagoignore leaves files out." if too_large else None,
        code="rejected",
        status=status,
    )


def _server_words(reply: HttpReply) -> tuple[str, bool]:
    """What the server said, and whether it said so as the API does, in a JSON object."""
    if reply.is_html:
        return "an HTML page", False
    try:
        document = reply.json()
    except ValueError:
        document = None
    if not isinstance(document, dict):
        return reply.body.decode(errors="replace"), False
    parts = [document.get(key) for key in ("code", "error", "detail", "message")]
    return ": ".join(dict.fromkeys(_sentence(part) for part in parts if part)), True


def _sentence(part: Any) -> str:
    # A validation error can come as a list whose `input` repeats the request, secrets and all.
    if isinstance(part, list):
        return "; ".join(map(_sentence, part))
    if isinstance(part, dict):
        place = part.get("loc")
        where = ".".join(map(str, place)) + ": " if isinstance(place, list) else ""
        return where + str(part.get("msg") or part.get("message") or part.get("detail") or "")
    return str(part)
