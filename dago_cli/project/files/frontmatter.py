"""The frontmatter of other tools' Markdown files, which is often not quite YAML."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_HEAD = re.compile(r"\s*---[ \t]*\n(.{0,65536}?)^---[ \t]*(?:\n|\Z)\n?", re.DOTALL | re.MULTILINE)
# A description often goes on with a sample conversation, whose lines look like keys.
_KEY = re.compile(r"""(?m)^["']?(?!(?:user|assistant|Context|Examples?):)(\w[\w-]*)["']?[ \t]*:""")


def split_frontmatter(text: str) -> tuple[dict[str, Any], str]:
    """The keys, each with text, a list or a map; and the body. One bad value spoils no other."""
    head = _HEAD.match(text)
    if not head:
        return {}, text
    _, *parts = _KEY.split(head[1])
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return {key: _value(key, typed) for key, typed in pairs}, text[head.end() :]


def is_manual(keys: Mapping[str, Any]) -> bool:
    """Whether Claude Code keeps a model from starting this skill."""
    return keys.get("disable-model-invocation", "false") not in ("false", "False", "no", "")


def _value(key: str, typed: str) -> Any:
    import yaml

    if key != "description" or typed.lstrip()[:1] in "\"'|>":  # in prose, `#` starts no comment
        try:
            return yaml.load(f"key: {typed}", yaml.BaseLoader)["key"]
        except (yaml.YAMLError, RecursionError):
            pass
    return " ".join(typed.split())
