"""How a model's reply ended, and mending text that was cut inside a character."""

from __future__ import annotations

import re
from typing import Literal

from dago_cli.core.documents import Json, dig
from dago_cli.core.errors import UnfinishedReplyError

Ending = Literal["whole", "cut_off", "refusal", "unknown", "missing"]

# LangChain joins the reasons of a stream's pieces, so one may read "stopstop".
_WHOLE = re.compile(
    r"(stop(_sequence)?|end(_turn)?|eos(_token)?|completed?|tool_(calls?|use)|function_call)+"
)
_CUT_OFF = re.compile(r"length|max_(output_)?tokens|context_window")
_REFUSAL = re.compile(r"refusal|content_filter|guardrail")


def ending_of(about: Json) -> Ending:
    """How a reply ended, by its `response_metadata`. `cut_off` means at a token limit."""
    reason = stated_reason(about).lower()
    # LangChain's own word covers Google's many filters, and refusals that OpenAI calls `stop`.
    words = f"{reason} {about.get('normalized_finish_reason')}"
    if _REFUSAL.search(words):
        return "refusal"
    if _CUT_OFF.search(words):
        return "cut_off"
    if _WHOLE.fullmatch(reason):
        return "whole"
    if dig(about, "prompt_feedback", "block_reason"):
        return "refusal"
    return "unknown" if reason else "missing"


def unfinished(about: Json) -> UnfinishedReplyError | None:
    """Why a reply with this `response_metadata` cannot be a run's answer, if it cannot."""
    ending = ending_of(about)
    if ending == "cut_off":
        return UnfinishedReplyError("The reply was cut off at the model's token limit.")
    if ending == "refusal":
        message = "The model refused to answer, or its provider's filter stopped it."
        return UnfinishedReplyError(message, code=UnfinishedReplyError.REFUSAL)
    return None


def stated_reason(about: Json) -> str:
    """The provider's own word for why a reply ended, or an empty one."""
    keys = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
    reasons = (dig(about, "incomplete_details", "reason"), *map(about.get, keys))
    return str(next(filter(None, reasons), ""))


def whole_characters(text: str) -> str:
    """Joins the halves of a character, and puts U+FFFD for a half that stands alone."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
