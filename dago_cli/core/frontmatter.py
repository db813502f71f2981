"""The frontmatter of a Markdown file: finding it, and reading values that are not quite YAML."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

MAX_FRONTMATTER = 64 * 1024

_FENCED = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*(?:\n|\Z)\n?", re.DOTALL | re.MULTILINE)
# A description often goes on with a sample conversation, whose lines look like keys.
_KEY = re.compile(r"""(?m)^["']?(?!(?:user|assistant|Context|Examples?):)(\w[\w-]*)["']?[ \t]*:""")


class Frontmatter(NamedTuple):
    """`head` is the text between the fences, and `body` the text after them."""

    head: str
    body: str

    def text(self, key: str) -> str:
        """A value as a workspace stores it: a JSON string, or bare text that need not be YAML.

        Stored digests are made from these values, so a change here needs a new manifest version.
        """
        match = re.search(rf"^{key}:[ \t]*(.*(?:\n+[ \t]+.*)*)", self.head, re.MULTILINE)
        value = match[1].strip() if match else ""
        if not value.startswith(('"', "'", "|", ">")) and "\n" not in value:
            return value
        try:
            return str(json.loads(value))
        except ValueError:
            return str(_as_yaml(value, otherwise=value))


def find_frontmatter(text: str) -> Frontmatter | None:
    """None unless the first line opens the frontmatter, and a later one closes it."""
    match = _FENCED.match(text)
    return Frontmatter(match[1], text[match.end() :]) if match else None


def split_frontmatter(text: str) -> tuple[dict[str, Any], str]:
    """The keys and the body of a file written for another tool. One bad value spoils no other."""
    found = find_frontmatter(text.lstrip())
    if found is None or len(found.head) > MAX_FRONTMATTER:
        return {}, text
    _, *parts = _KEY.split(found.head)
    keys = {}
    for key, typed in zip(parts[::2], parts[1::2], strict=True):
        prose = " ".join(typed.split())
        # In a description without quotes, `#` starts no comment.
        is_prose = key == "description" and typed.lstrip()[:1] not in "\"'|>"
        keys[key] = prose if is_prose else _as_yaml(typed, otherwise=prose)
    return keys, found.body


def _as_yaml(typed: str, *, otherwise: str) -> Any:
    import yaml

    try:
        return yaml.load(f"key: {typed}", yaml.BaseLoader)["key"]
    except (yaml.YAMLError, RecursionError):
        return otherwise
