"""A report as GitHub's Markdown, within a size.

Text from a project or a server only ever appears as code, where it cannot mention anyone, link,
or become markup.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dago_cli.core.words import count
from dago_cli.ui.text import one_line, plain

_LABEL_CHARACTERS = 200
_LEAST_BYTES = 400  # less of a block than this is not worth showing
_OPEN_LINES = 150
_CUT = "\n... (cut to fit: the job's log has it all)"
_LEFT_OUT = "Left out to fit: {}. The job's log has everything.\n\n"


@dataclass(frozen=True)
class Block:
    """Untrusted text. A `detail` can be folded, and is the first to be left out."""

    label: str
    text: str
    language: str = "text"
    detail: bool = False


def render(top: str, blocks: Sequence[Block], bottom: str, *, limit: int) -> str:
    """The blocks between two pieces of Markdown. Long ones are cut evenly, to fit the limit."""
    texts = [_fenceable(block.text) for block in blocks]
    folded = sum(block.text.count("\n") + 1 for block in blocks if block.detail) > _OPEN_LINES
    frames = [_frame(block, text, folded) for block, text in zip(blocks, texts, strict=True)]
    room = limit - size(top + bottom + _LEFT_OUT) - 30
    kept = {}
    for index in sorted(range(len(blocks)), key=lambda index: blocks[index].detail):
        least = min(size(texts[index]), _LEAST_BYTES)
        if (cost := size("".join(frames[index])) + least) <= room:
            kept[index], room = least, room - cost
    for done, index in enumerate(sorted(kept, key=lambda index: size(texts[index]))):
        extra = min(size(texts[index]) - kept[index], room // (len(kept) - done))
        kept[index], room = kept[index] + extra, room - extra
    parts = [_cut(texts[index], kept[index]).join(frames[index]) for index in sorted(kept)]
    if missing := len(blocks) - len(kept):
        parts.append(_LEFT_OUT.format(count(missing, "section")))
    return top + "".join(parts) + bottom


def code(text: str) -> str:
    """Untrusted text within a line of Markdown."""
    return "`" + (_label(text).replace("`", "\\x60").strip() or " ") + "`"


def link(label: str, url: str) -> str:
    """A Markdown link, or nothing if the URL holds anything unusual."""
    return f"[{label}]({url})" if re.fullmatch(r"https?://[\w.:/?=&%~-]{1,500}", url, re.A) else ""


def size(text: str) -> int:
    """The length in bytes, which is never less than the characters that GitHub counts."""
    return len(text.encode(errors="replace"))


def head(text: str, limit: int) -> str:
    """As much of the text as fits in that many bytes."""
    return text.encode(errors="replace")[:limit].decode(errors="ignore")


def _label(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _LABEL_CHARACTERS else f"{text[:_LABEL_CHARACTERS]}..."


def _fenceable(text: str) -> str:
    # GitHub's parser stops counting a fence's length at 255, so longer runs are broken up.
    return re.sub("`{64}(?=`)", r"\g<0>\\", plain(text).rstrip("\n"))


def _frame(block: Block, text: str, folded: bool) -> tuple[str, str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    start, end = f"{fence}{block.language}\n", f"\n{fence}\n\n"
    if not block.detail:
        return (f"#### {code(block.label)}\n\n" if block.label else "") + start, end
    label = re.sub(r"[^\w ./-]", lambda match: f"&#{ord(match[0])};", _label(block.label))
    summary = f"<details{'' if folded else ' open'}><summary><code>{label}</code></summary>\n\n"
    return summary + start, f"{end}</details>\n\n"


def _cut(text: str, limit: int) -> str:
    return text if size(text) <= limit else head(text, limit - len(_CUT)) + _CUT
