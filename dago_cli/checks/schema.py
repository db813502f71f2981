"""The JSON Schema of checks.toml. The reader checks a file against it, so they cannot part."""

from __future__ import annotations

from typing import Any

from dago_cli.core.monitors import MAX_MONITORS, Monitor
from dago_cli.project.files.schemas import FILE_VERSION, NOT_BLANK, Schema

TEXT_LISTS = ("contains", "not_contains", "matches")
CALL_LISTS = ("calls", "never_calls")


def _text(description: str) -> Schema:
    return {"description": description, "type": "string", "pattern": NOT_BLANK}


def _table(properties: dict[str, Schema], *required: str) -> Schema:
    closed = {"additionalProperties": False, "required": list(required)}
    return {"type": "object", "properties": properties, **closed}


def _one_or_more(description: str, item: Schema) -> Schema:
    return item | {"description": description, "type": ["array", *item["type"]], "items": item}


def _calls(description: str, properties: dict[str, Schema]) -> Schema:
    name_or_table = _table(properties, "name") | {"type": ["string", "object"], "minLength": 1}
    return _one_or_more(description, name_or_table)


def _number(description: str, **limits: Any) -> Schema:
    positive = {"type": ["number", "integer"], "exclusiveMinimum": 0}
    return {"description": description, **positive, **limits}


_PIECE = {"type": ["string"], "minLength": 1}
_CALL = {
    "name": _text("The tool's name, as tools.json has it."),
    "args": {"description": "Arguments that the call has at least.", "type": "object"},
}
_TIMES = {"description": "The exact number of such calls.", "type": "integer", "minimum": 1}

EXCHANGE = {
    "prompt": _text("What the user says."),
    "contains": _one_or_more("Texts that the reply holds, in the same case.", _PIECE),
    "not_contains": _one_or_more("Texts that the reply does not hold.", _PIECE),
    "matches": _one_or_more("Python regular expressions that are found in the reply.", _PIECE),
    "calls": _calls("Tools that the agent asks for.", _CALL | {"times": _TIMES}),
    "in_order": {"description": "The `calls` come in the order given.", "type": "boolean"},
    "never_calls": _calls("Tools that the agent does not ask for. None is sent.", _CALL),
    "rubric": _text("What a model, the grader, must find true of the reply."),
}
# With turns, `never_calls` is the one expectation that can cover the whole conversation.
TURN_ONLY = [key for key in EXCHANGE if key != "never_calls"]

BOUNDS = {
    "max_tokens": {
        "description": "The most tokens that all model calls may read and write together.",
        "type": "integer",
        "minimum": 1,
    },
    "max_seconds": _number("The longest that the agent may work."),
    "no_tool_errors": {"description": "No tool call may give an error.", "type": "boolean"},
}

CHECK = _table(
    {
        "name": _text("The check's name, which no other check has."),
        **EXCHANGE,
        "turn": {
            "description": "A conversation, in place of one prompt.",
            "type": "array",
            "minItems": 1,
            "items": _table(EXCHANGE, "prompt"),
        },
        "mock": {
            "description": "What each MCP tool answers in place of being called: a text, a table "
            '(sent as JSON), {error = "..."}, or a list with one of those for each call.',
            "type": "object",
        },
        "only_mocks": {
            "description": "A call to an MCP tool without a mock is not made, and fails the check.",
            "type": "boolean",
        },
        "pass_rate": _number("The share of the repeats that must pass (default: 1).", maximum=1),
        **BOUNDS,
    },
    "name",
) | {
    "if": {"required": ["turn"]},
    "then": {"propertyNames": {"not": {"enum": TURN_ONLY}}},
    "else": {"required": ["prompt"]},
}

MONITORED = {key: value for key, value in EXCHANGE.items() if key != "prompt"} | BOUNDS
MONITOR = _table(
    {
        "name": _text("The monitor's name, which no other monitor has."),
        **MONITORED,
        "never_calls": _calls("Tools that the agent does not ask for. None is held back.", _CALL),
        "max_seconds": BOUNDS["max_seconds"] | {"maximum": 1_000_000},  # JSON has no infinity
        "sample": _number(
            f"The share of threads on which the rubric is graded (default: {Monitor.sample}).",
            maximum=1,
        ),
    },
    "name",
) | {"anyOf": [{"required": [key]} for key in MONITORED], "dependencies": {"sample": ["rubric"]}}

CHECKS = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "title": "checks.toml",
    **_table(
        {
            "version": FILE_VERSION,
            "grader": _text("The model that grades rubrics, as provider:model."),
            "check": {"type": "array", "items": CHECK},
            "monitor": {
                "description": "Expectations that the server judges on real runs during a rollout.",
                "type": "array",
                "maxItems": MAX_MONITORS,
                "items": MONITOR,
            },
        }
    ),
}
