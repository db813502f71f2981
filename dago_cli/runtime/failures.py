"""Saying why a run in this process failed."""

from __future__ import annotations

import asyncio

from dago_cli.core.errors import (
    DagoError,
    ModelUnavailableError,
)
from dago_cli.core.mcp import shown_url


def first_cause(failure: BaseException) -> BaseException:
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    return failure


def reason_of(cause: BaseException) -> str:
    if isinstance(cause, asyncio.CancelledError):
        return "It was stopped before it finished."
    if isinstance(cause, ModelUnavailableError) and cause.__cause__:
        return f"{cause.message} {reason_of(cause.__cause__)}".removesuffix(": ")
    if isinstance(cause, DagoError):
        return cause.message
    # A provider's "Connection error." does not say with what.
    url = getattr(cause.__dict__.get("request"), "url", None)
    origin = f" from {shown_url(str(url))}" if url else ""
    return f"{type(cause).__name__}{origin}: {cause}"
