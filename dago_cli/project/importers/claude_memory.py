"""The instructions that Claude Code reads at the start, as one text."""

from __future__ import annotations

import posixpath
import re

from dago_cli.core.frontmatter import split_frontmatter
from dago_cli.project.importers.conversion import Conversion

_MAX_HOPS = 5
# Code comes first, since an `@` in it imports nothing.
_IMPORT = re.compile(r"(?ms:^[ \t]*```.*?(?:^[ \t]*```|\Z))|`[^`\n]*`|(?<!\S)@([\w~./-]*\w)")


def instructions(new: Conversion) -> str:
    taken: set[str] = set()
    parts = [_with_imports(new, path, taken, 0) for path in ("CLAUDE.md", ".claude/CLAUDE.md")]
    if not any(parts):
        parts = [_with_imports(new, "AGENTS.md", taken, 0)]
    elif "AGENTS.md" not in taken and new.find("AGENTS.md") not in (None, new.find("CLAUDE.md")):
        new.leave("AGENTS.md", "CLAUDE.md does not import it")
    for path in new.walk(".claude/rules"):
        if path.endswith(".md"):
            keys, body = split_frontmatter(_with_imports(new, path, taken, 0))
            scope = keys.get("paths")
            globs = [g for g in (scope if isinstance(scope, list) else [scope]) if type(g) is str]
            parts.append(f"For files that match {', '.join(globs)}:\n\n{body}" if globs else body)
    return "\n".join(part.strip("\n") + "\n" for part in parts if part.strip())


def _with_imports(new: Conversion, path: str, taken: set[str], hops: int) -> str:
    """An `@path` alone on its line gives way to that file. Any other file follows the text."""
    text, after = "" if path in taken else new.text(path) or "", []
    taken.add(path)

    def imported(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), match[1]))
        if match[1].startswith(("~", "/")):
            new.leave(f"{path}: {match[0]}", "it is outside the project")
        elif not ((real := new.find(target)) and real.is_file()):
            pass  # a mention, such as a team's handle
        elif hops == _MAX_HOPS or not target.endswith((".md", ".txt")) or ".local." in target:
            new.leave(f"{path}: {match[0]}", "only shared .md and .txt files are taken in")
        elif content := _with_imports(new, target, taken, hops + 1).strip("\n"):
            around = text[match.start() - 1 : match.start()] + text[match.end() : match.end() + 1]
            if not around.strip("\n"):
                return content
            after.append(f"\nContents of {match[1]}:\n\n{content}\n")
        return match[0]

    return _IMPORT.sub(imported, text) + "".join(after)
