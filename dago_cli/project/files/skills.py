"""Checking a skill's SKILL.md, since an agent silently drops a skill with bad frontmatter."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote

from dago_cli.core.files import as_text
from dago_cli.core.frontmatter import MAX_FRONTMATTER, find_frontmatter
from dago_cli.core.leaks import shortened
from dago_cli.project.findings import Findings, Flaw, closest

if TYPE_CHECKING:
    import yaml

SKILL_FILE = "SKILL.md"
MAX_DESCRIPTION = 1024

_MAX_NAME = 64
_MAX_MENDS = 10
# An indent, a key, and a value that is not a block, with the lines that continue it.
_BARE_VALUE = r"(?m)^( *)([\w-]+):[ \t]+(?![|>][-+\d]*[ \t]*$)(\S.*(?:\n\1 +\S.*)*)"
# A description without quotes in which YAML would take `#word` for the start of a comment.
_CUT_DESCRIPTION = r"""(?m)^description:[ \t]+(?!["'|>])(?=.*[ \t]#\S)(\S.*(?:\n +\S.*)*)"""
# Controls, and a no-break space where YAML needs a plain one.
_UNSEEN = r"(?m)[\x00-\x08\x0b-\x1f\x7f]|(?:^|(?<=:))\xa0"
# A path that goes up a folder, in a link, in code or in the running text.
_UPWARD_PATH = r"(?<![\w/.])(?:\./)?\.\./[\w./%-]*\w"
_EXAMPLE = "\n    ---\n    name: {}\n    description: What it does, and when to use it.\n    ---"


def is_skill_file(path: str) -> bool:
    return re.fullmatch(r"(?:subagents/[^/]+/)?skills/[^/]+/SKILL\.md", path) is not None


def is_skill_name(name: str) -> bool:
    """Whether the name follows the Agent Skills specification."""
    is_shaped = re.fullmatch(r"[^\W_]+(-[^\W_]+)*", name[: _MAX_NAME + 1]) is not None
    return is_shaped and name == name.lower() and len(name) <= _MAX_NAME


def is_manual(keys: Mapping[str, Any]) -> bool:
    """Whether Claude Code keeps a model from starting this skill."""
    return keys.get("disable-model-invocation", "false") not in ("false", "False", "no", "")


def relative_links(path: str, content: bytes) -> list[str]:
    """The paths in a Markdown file that start with `../`, and so may leave its skill."""
    text = as_text(content) if path.endswith(".md") else None
    return list(dict.fromkeys(map(unquote, re.findall(_UPWARD_PATH, text or ""))))


def beside(path: str, link: str) -> str:
    """Where a link in the file at `path` leads."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), link))


def check_skill(path: str, text: str, findings: Findings) -> str | None:
    """Check a SKILL.md and return the name that it gives."""
    folder = path.split("/")[-2]
    entries = _entries(path, text, findings)
    if entries is None:
        return None
    values = {key: _required(path, key, entries, findings) for key in ("name", "description")}
    if (name := values["name"]) and name != folder:
        message = f"The skill is named `{shortened(name)}`, but its folder is `{folder}`."
        fix = "Make them the same. The skill is uploaded under its folder's name."
        findings.warn(path, message, fix, entries["name"][0])
    if name and not is_skill_name(name):
        message = f"The name `{shortened(name)}` breaks the Agent Skills rules."
        fix = (
            f"Use up to {_MAX_NAME} lower-case letters and digits, with single hyphens between "
            "words, here and for the folder. Some services refuse any other name."
        )
        findings.warn(path, message, fix, entries["name"][0])
    if (size := len(values["description"] or "")) > MAX_DESCRIPTION:
        message = f"The description has {size:,} characters; agents read {MAX_DESCRIPTION:,}."
        findings.warn(path, message, "Shorten it.", entries["description"][0])
    return name


def with_quoted_values(text: str) -> str:
    """The SKILL.md with quotes around each frontmatter value that YAML needs them for."""
    found = find_frontmatter(text)
    if found is None or len(found.head) > MAX_FRONTMATTER:
        return text
    head = re.sub(_CUT_DESCRIPTION, _quoted_description, _mended(found.head)[0])
    fence, _, rest = text.partition("\n")
    return f"{fence}\n{head}{rest.removeprefix(found.head)}"


def _quoted_description(match: re.Match[str]) -> str:
    return f"description: {json.dumps(' '.join(match[1].split()), ensure_ascii=False)}"


def _entries(path: str, text: str, findings: Findings) -> dict[str, tuple[int, yaml.Node]] | None:
    """The frontmatter's top-level keys, each with its line and value."""
    import yaml

    example = _EXAMPLE.format(path.split("/")[-2])
    found = find_frontmatter(text)
    if found is None:
        findings.error(path, *_without_frontmatter(text, example), 1)
        return None
    if len(found.head) > MAX_FRONTMATTER:
        findings.error(path, "The frontmatter is over 64 KiB.", "Move text into the body.", 1)
        return None
    if not found.body and not text.endswith("\n"):
        message = "Agents skip a skill whose file ends right after the closing `---`."
        findings.error(path, message, "Add a line break.", text.count("\n") + 1)
    node = _parse(found.head)
    if not isinstance(node, yaml.MappingNode) and (odd := re.search(_UNSEEN, found.head)):
        message = f"The frontmatter holds U+{ord(odd[0]):04X}, a character that does not show."
        line = found.head.count("\n", 0, odd.start()) + 2
        findings.error(path, message, "Remove it, or type a plain space.", line)
        return None
    if isinstance(node, Exception):
        _report_syntax(path, found.head, findings)
        return None
    if not isinstance(node, yaml.MappingNode):
        findings.error(path, "The frontmatter has no `key: value` lines.", f"Write:{example}", 2)
        return None
    entries: dict[str, tuple[int, yaml.Node]] = {}
    for key, value in node.value:
        name, line = str(key.value), key.start_mark.line + 2
        if name in entries:
            message = f"Duplicate key `{shortened(name)}`: it is also on line {entries[name][0]}."
            findings.error(path, message, "Keep one of them.", line)
        entries[name] = (line, value)
        if isinstance(value, yaml.ScalarNode) and (loss := _loss(name, value, found.head)):
            findings.add(path, loss, line)
    return entries


def _loss(key: str, node: yaml.ScalarNode, head: str) -> Flaw | None:
    """How a value that is valid YAML means less than was typed."""
    import yaml

    typed, after = head[node.start_mark.index : node.end_mark.index], head[node.end_mark.index :]
    # The description is all that tells an agent when to use the skill.
    severity: Literal["error", "warning"] = "error" if key == "description" else "warning"
    quote = "Put the whole value in quotes."
    if node.style == '"' and re.search("[\0\a\b\t\v\f\r\x1b]", node.value) and "\\" in typed:
        message = f"A backslash in `{key}` is read as an escape."
        return Flaw((), message, "Use single quotes.", severity)
    if node.style or not node.value:
        return None
    # `# ` may start a comment that someone meant, and surely does after a short value.
    comment = re.match(r"(?:[ \t]|\n[ \t])[ \t]*(#(\S?).*)", after)
    if comment and (comment[2] or (key == "description" and "\n" not in comment[0])):
        message = f"YAML drops `{shortened(comment[1])}` from `{key}` as a comment."
        return Flaw((), message, quote, severity if comment[2] else "warning")
    if key not in ("name", "description"):
        return None
    if mark := re.match(r"&\S+|!(?=\s)", typed):
        message = f"YAML drops `{shortened(mark[0])}` from the start of `{key}`."
        return Flaw((), message, quote, severity)
    is_typed = node.tag.endswith((":bool", ":int", ":float"))
    if is_typed and (read := str(yaml.safe_load(typed))) != typed:
        return Flaw((), f"YAML reads `{key}` as `{shortened(read)}`.", quote, severity)
    return None


def _parse(head: str) -> yaml.Node | Exception | None:
    import yaml

    # The C parser is ten times as quick, but deep nesting would overflow its stack.
    quick = yaml.__with_libyaml__ and len(head) < 4000
    loader = yaml.CSafeLoader if quick else yaml.SafeLoader
    try:
        yaml.load(head, loader)  # what the harness does
        node: yaml.Node | None = yaml.compose(head, loader)
    except Exception as error:  # a bad date or tag raises built-in errors of several kinds
        return error
    return node


def _required(
    path: str, key: str, entries: dict[str, tuple[int, yaml.Node]], findings: Findings
) -> str | None:
    if key not in entries:
        if near := closest(key, entries):
            findings.error(
                path, f"Unknown key `{near}`.", f"Did you mean `{key}`?", entries[near][0]
            )
        else:
            findings.error(path, f"The frontmatter has no `{key}`.", f"Add a `{key}:` line.", 1)
        return None
    line, node = entries[key]
    if not isinstance(node.value, str):
        findings.error(path, f"`{key}` is a list or a map, not text.", "Put it in quotes.", line)
    elif not node.value.strip() or node.tag.endswith(":null"):
        findings.error(path, f"`{key}` is empty.", "Give it a value.", line)
    else:
        return node.value.strip()
    return None


def _report_syntax(path: str, head: str, findings: Findings) -> None:
    head, mends = _mended(head)
    for line, quoted, error in mends:
        findings.error(path, _not_yaml(error), f"Put the value in quotes:\n    {quoted}", line + 2)
    if isinstance(rest := _parse(head), Exception) and len(mends) < _MAX_MENDS:
        fix = "Indent with spaces, and put a value with `: ` or `#` in quotes."
        findings.error(path, _not_yaml(rest), fix, next(iter(_lines(rest)), -1) + 2)


def _not_yaml(error: Exception) -> str:
    cause = shortened(str(getattr(error, "problem", None) or error).partition("\n")[0])
    return f"The frontmatter is not valid YAML: {cause}."


def _mended(head: str) -> tuple[str, list[tuple[int, str, Exception]]]:
    """Quote each value that the parser stops at. Lines keep their numbers."""
    mends: list[tuple[int, str, Exception]] = []
    while len(mends) < _MAX_MENDS and isinstance(error := _parse(head), Exception):
        lines = _lines(error)
        for bare in re.finditer(_BARE_VALUE, head):
            first, more = head.count("\n", 0, bare.start()), bare[0].count("\n")
            is_near = not lines or any(first <= line <= first + more for line in lines)
            if is_near and isinstance(_parse(bare[0]), Exception):
                value = " ".join(line.strip() for line in bare[3].split("\n"))
                quoted = f"{bare[2]}: {json.dumps(value, ensure_ascii=False)}"
                head = head[: bare.start(2)] + quoted + "\n" * more + head[bare.end() :]
                mends.append((first, quoted, error))
                break
        else:
            break
    return head, mends


def _lines(error: Exception) -> list[int]:
    """Where the parser stopped and where that part began, from 0. The likelier cause is first."""
    marks = [getattr(error, name, None) for name in ("problem_mark", "context_mark")]
    if "simple key" in str(getattr(error, "context", "")):  # noticed only on a later line
        marks.reverse()
    return [mark.line for mark in marks if mark]


def _without_frontmatter(text: str, example: str) -> tuple[str, str]:
    if text.startswith("---\r"):
        return "The lines end in a lone CR.", "Save the file with LF or CRLF line ends."
    if re.match(r"---[ \t]*\n", text):
        return "The frontmatter is never closed.", "End it with a line that holds only `---`."
    if text.lstrip().startswith("---\n"):
        return "Blank space comes before the frontmatter.", "Make `---` the very first line."
    return "The file has no frontmatter.", f"Start it with:{example}"
