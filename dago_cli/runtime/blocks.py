"""The content blocks of a tool's result."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

Block = dict[str, Any]


def joined(blocks: Iterable[Block]) -> str | list[Block]:
    """Plain text if all are text. Blank ones are left out, since Anthropic refuses them."""
    kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]
    if any(block["type"] != "text" for block in kept):
        return kept
    return "\n".join(block["text"] for block in kept)


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}
