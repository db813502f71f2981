"""JSON files that people edit: read strictly, with lines for every problem."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from dago_cli.core.leaks import shortened
from dago_cli.project.files.text import decode
from dago_cli.project.findings import Findings, Flaw, Where

_MAX_DEPTH = 64
_MAX_ERRORS = 1_000
_TOKEN = r'"(?:[^"\\]|\\.)*+"|[{}\[\],]|[^\s{}\[\],:"]+'


@dataclass(eq=False, repr=False)
class TextPlace:
    """Where a value is in the text. `line` and `lead` are those of its key, if it has one."""

    where: Where
    line: int
    lead: int
    start: int
    end: int
    commas: int = 0  # those directly inside it, so far


@dataclass(frozen=True, eq=False, repr=False)
class JsonFile:
    """A parsed JSON file, which knows the line of each value."""

    label: str
    text: str
    value: Any

    @cached_property
    def places(self) -> dict[Where, TextPlace]:
        return {place.where: place for place in _places(self.text)}

    def report(self, flaws: Iterable[Flaw], findings: Findings) -> bool:
        """Record each flaw at its line, and say whether the file is free of errors."""
        errors = 0
        for flaw in flaws:
            if errors == _MAX_ERRORS:
                message = f"Only the first {_MAX_ERRORS:,} errors of this file are listed."
                findings.error(self.label, message, "Mend those, and validate again.")
                break
            where = flaw.where
            while where not in self.places:
                where = where[:-1]
            kept = findings.keeps(self.label, self.value, where)
            findings.add(self.label, flaw, self.places[where].line, kept=kept)
            errors += flaw.severity == "error" and not kept
        return not errors


def parse_json(label: str, content: bytes) -> Any:
    """The value in a file, or a ProjectError that gives `label` and the line."""
    return parse_file(label, content).value


def parse_file(label: str, content: bytes) -> JsonFile:
    findings = Findings()
    file = read_json(label, content, findings)
    findings.raise_errors(label)
    assert file is not None
    return file


def read_json(label: str, content: bytes, findings: Findings) -> JsonFile | None:
    """Like `parse_file`, but record the problems. None if nothing could be read."""
    text = decode(label, content, findings)
    if text is None:
        return None
    repeats = False

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal repeats
        result = dict(pairs)
        repeats = repeats or len(result) < len(pairs)
        return result

    try:
        file = JsonFile(label, text, json.loads(text, object_pairs_hook=build))
    except json.JSONDecodeError as error:
        findings.error(label, *_explain(error))
        return None
    except (ValueError, RecursionError):
        findings.error(label, "A number is too long, or the nesting too deep.", "Simplify it.")
        return None
    if repeats:
        _report_repeats(file, findings)
    return file if file.report(_unsendable(file.value, ()), findings) else None


def dump_json(value: Any, *, like: bytes = b"") -> bytes:
    """The value as a file, with the indentation, line ends and BOM of the one it replaces."""
    indent = re.search(rb'^[ \t]+(?=")', like, re.MULTILINE)
    text = json.dumps(value, indent=indent[0].decode() if indent else 2, ensure_ascii=False) + "\n"
    bom = "\ufeff" if like.startswith(b"\xef\xbb\xbf") else ""
    text = text.replace("\n", "\r\n") if b"\r\n" in like else text
    return (bom + text).encode(errors="backslashreplace")


def with_value(file: JsonFile, where: tuple[str, ...], value: Any) -> str:
    """The text with one value set, and every other character as it was."""
    text, places = file.text, file.places
    while where not in places and (where[:-1] not in places or not _is_object(file, where[:-1])):
        where, value = where[:-1], {where[-1]: value}
    if where in places:
        return text[: places[where].start] + json.dumps(value) + text[places[where].end :]
    member = f"{json.dumps(where[-1])}: {json.dumps(value)}"
    siblings = [place for key, place in places.items() if key and key[:-1] == where[:-1]]
    if not siblings:
        inside = places[where[:-1]].start + 1
        return text[:inside] + member + text[inside:]
    last = siblings[-1]
    gap = text[len(text[: last.lead].rstrip()) : last.lead]
    return f"{text[: last.end]},{gap}{member}{text[last.end :]}"


def _is_object(file: JsonFile, where: Where) -> bool:
    return file.text[file.places[where].start] == "{"


def _places(text: str) -> Iterator[TextPlace]:
    """Every value of a text that is known to be JSON, a repeated key's included."""
    parents: list[TextPlace] = []
    key: tuple[str, int, int] | None = None
    line, counted = 1, 0
    for token in re.finditer(_TOKEN, text):
        line += text.count("\n", counted, token.start())
        counted = token.start()
        if token[0] in ("}", "]"):
            parents.pop().end = token.end()
        elif token[0] == ",":
            parents[-1].commas += 1
        elif parents and key is None and text[parents[-1].start] == "{":
            key = (json.loads(token[0]), line, token.start())
        else:
            index = parents[-1].commas if parents else 0
            step, first_line, lead = key or (index, line, token.start())
            where = (*parents[-1].where, step) if parents else ()
            place, key = TextPlace(where, first_line, lead, *token.span()), None
            if token[0] in ("{", "["):
                parents.append(place)
            yield place


def _report_repeats(file: JsonFile, findings: Findings) -> None:
    seen: dict[Where, TextPlace] = {}
    for place in _places(file.text):
        first = seen.setdefault(place.where, place)
        if first is place:
            continue
        seen[place.where] = place
        parent = seen[place.where[:-1]]
        if first.start > parent.start:  # else it is the parent that is repeated
            key = shortened(str(place.where[-1]))
            message = f"Duplicate key `{key}`: it is also on line {first.line}."
            findings.error(file.label, message, "Keep one of them.", place.line)


def _unsendable(value: Any, where: Where) -> Iterator[Flaw]:
    """What Python's parser lets through but no workspace can take."""
    if len(where) > _MAX_DEPTH:
        yield Flaw(where, f"This is nested more than {_MAX_DEPTH} levels deep.", "Flatten it.")
    elif isinstance(value, float) and not math.isfinite(value):
        yield Flaw(where, "JSON has no NaN or Infinity.", "Write a number, or quote it.")
    elif isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
        yield Flaw(where, "A `\\u` escape is half of a character.", "Type the character itself.")
    elif isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _unsendable(step, where)
            yield from _unsendable(item, (*where, step))


def _explain(error: json.JSONDecodeError) -> tuple[str, str, int]:
    """The cause of a syntax error, its fix and its line."""
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    line = error.lineno
    if not error.doc.strip():
        return "The file is empty.", "Write a JSON object in it.", 1
    if "trailing comma" in error.msg or (before.endswith(",") and after.startswith(("}", "]"))):
        cause, fix = "a trailing comma", "Remove the comma after the last item."
        line = line if after.startswith(",") else before.count("\n") + 1
    elif after.startswith(("//", "/*", "#")):
        cause, fix = "a comment", "Remove it: JSON has no comments."
    elif after.startswith(("'", "\u201c", "\u201d", "\u2018")):
        cause, fix = "single or curly quotes", 'Use straight double quotes: "text".'
    elif after.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        cause, fix = "a merge conflict marker", "Finish the merge."
    elif after.startswith("```"):
        cause, fix = "a Markdown code fence", "Remove the lines of backticks."
    elif not after.strip():
        cause, fix = "the file ends early", "Close every bracket and brace."
    elif error.msg.startswith("Extra data"):
        cause, fix = "text after the end of the value", "Remove it, or check the braces."
    elif error.msg.startswith("Invalid control"):
        cause, fix = "a line break or tab in a string", "Close the string, or write \\n or \\t."
    elif error.msg.startswith("Invalid \\"):
        cause, fix = "a lone backslash in a string", "Write it twice: \\\\."
    elif not after[0].isascii():
        cause, fix = f"the character U+{ord(after[0]):04X}", "Remove it, or type it as ASCII."
    else:
        cause = error.msg[0].lower() + error.msg[1:].removesuffix(" starting at")
        fix = f"Check the commas and double quotes near column {error.colno}."
    return f"Not valid JSON: {cause}.", fix, line
