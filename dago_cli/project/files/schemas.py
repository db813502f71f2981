"""The JSON Schemas of a project's files. The validator reads them too, so they cannot part."""

from __future__ import annotations

from typing import Any

from dago_cli.core import fields
from dago_cli.core.model_settings import EFFORTS

Schema = dict[str, Any]

DEPLOYMENT_ID = fields.DEPLOYMENT_ID.removeprefix(fields.EXTRAS)
RESERVED_EXTRAS = sorted(
    marker.removeprefix(fields.EXTRAS) for marker in fields.MARKERS - {fields.DEPLOYMENT_ID}
)
# Each name for a sandbox backend, with the scope that it implies.
SANDBOX_TYPES = {
    "sandbox": "thread",
    "thread_scoped_sandbox": "thread",
    "agent_scoped_sandbox": "agent",
}
STATE_TYPES = (None, "state", "default")

NOT_BLANK = r"\S"
IDENTIFIER = r"^\s*(?=\S)[^/\\?#\x00-\x1f\x7f-\x9f]{0,255}[^/\\?#\x00-\x1f\x7f-\x9f\s]\s*$"
URL = r"^(?:[Hh][Tt][Tt][Pp][Ss]?://[^\s/?#]\S*|stdio://[^\s/?#:@*]+)$"
URL_OR_EMPTY = f"^$|{URL}"
MODEL_ID = r"^[^\s:]+:\S+$"
PATTERN_MEANINGS = {
    MODEL_ID: "provider:model, such as openai:gpt-5.5",
    NOT_BLANK: "text that is not blank",
    IDENTIFIER: "1 to 256 characters without / \\ ? # or control characters",
    URL: "a URL that starts with https://, or stdio://NAME",
    URL_OR_EMPTY: "a URL that starts with https://, or stdio://NAME",
}

FILE_VERSION = {"description": "Of this file's format.", "type": "integer", "minimum": 1}


def _optional(kind: str, description: str, **more: Any) -> Schema:
    return {"description": description, "type": [kind, "null"], **more}


def _choice(description: str, *values: str) -> Schema:
    return {"description": description, "enum": [*values, None]}


def _section(description: str, **properties: Schema) -> Schema:
    return _optional("object", description, properties=properties, additionalProperties=False)


def _strings(description: str) -> Schema:
    return _optional("array", description, items={"type": "string"})


def _having(*keys: str) -> Schema:
    """Matches an object in which all these keys are set."""
    return {
        "type": "object",
        "required": list(keys),
        "properties": {key: {"not": {"type": "null"}} for key in keys},
    }


def _file(title: str, properties: Schema, **more: Any) -> Schema:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        "type": "object",
        "properties": {"$schema": _optional("string", "This schema, for editors."), **properties},
        "additionalProperties": False,
        **more,
    }


_MODEL = _optional("string", "The model, as provider:model.", pattern=NOT_BLANK)
_MODEL_SETTINGS = _section(
    "How the model is used, where dago itself runs the agent.",
    temperature=_optional("number", "Lower gives steadier replies.", minimum=0, maximum=2),
    max_tokens=_optional("integer", "The most tokens in one reply.", minimum=1),
    reasoning_effort=_choice("How long the model thinks.", *EFFORTS),
    context_window=_optional("integer", "The most tokens that the model can hold.", minimum=1),
    timeout_seconds=_optional(
        "number", "How long the model may be silent.", minimum=0.1, maximum=3600
    ),
    fallback=_optional("string", "The model to ask while this one is down.", pattern=MODEL_ID),
)
_DOLLARS = {"minimum": 0.000001, "maximum": 10**9}
_LIMITS = _section(
    "What the agent may use up, its subagents included.",
    max_steps=_optional("integer", "Model calls in one run.", minimum=1, maximum=10**9),
    max_seconds=_optional("number", "Seconds of work in one run.", minimum=0.1, maximum=10**9),
    max_cost=_optional("number", "US dollars for one run.", **_DOLLARS),
    daily_cost=_optional("number", "US dollars for all runs of a day in UTC.", **_DOLLARS),
)
_SANDBOX = _section(
    "Settings of a sandbox backend.",
    scope=_choice("One sandbox for each thread, or one for the agent.", "thread", "agent"),
    snapshot_id=_optional("string", "The snapshot that new sandboxes start from."),
    policy_ids=_strings("Ids of the sandbox policies to apply."),
    idle_ttl_seconds=_optional("integer", "Pause a sandbox idle for this long.", minimum=0),
    delete_after_stop_seconds=_optional("integer", "Keep a stopped one this long.", minimum=0),
)
_BACKEND = _section(
    "Where the agent's working files live.",
    type=_choice(
        "`state`, `sandbox` or Fleet's `computer_environment`; the rest are older.",
        *("state", "default", *SANDBOX_TYPES, "computer_environment"),
    ),
    sandbox_config=_SANDBOX,
    sandbox=_SANDBOX | {"description": "An older spelling of sandbox_config."},
) | {
    "if": {"anyOf": [_having("sandbox_config"), _having("sandbox")]},
    "then": {"required": ["type"], "properties": {"type": {"not": {"enum": list(STATE_TYPES)}}}},
}

AGENT = _file(
    "dago agent.json",
    {
        "name": {"description": "The agent's name.", "type": "string", "pattern": NOT_BLANK},
        "description": _optional("string", "What the agent is for."),
        "agent_id": _optional("string", "The existing agent to deploy to.", pattern=IDENTIFIER),
        "model": _MODEL,
        "model_settings": _MODEL_SETTINGS,
        "limits": _LIMITS,
        "runtime": _section(
            "A longer way to give the model.", model=_section("The model.", model_id=_MODEL)
        ),
        "backend": _BACKEND,
        "permissions": _section(
            "Who can see and use the agent.",
            identity=_choice("Whose credentials the agent's tools use.", "personal", "shared"),
            visibility=_choice("The whole workspace, or only the owner.", "tenant", "user"),
            tenant_access_level=_choice("What the workspace may do.", "read", "run", "write"),
            shared_users=_section(
                "User ids, by what they may do.",
                read=_strings("Users who may read the agent."),
                run=_strings("Users who may run it."),
                write=_strings("Users who may change it."),
                update=_strings("An older spelling of write."),
            ),
        ),
        "deploy": _optional("boolean", "False keeps the project out of an environment."),
        "schedules": _optional("boolean", "False deploys none of schedules.toml."),
        "extras": _optional(
            "object",
            "Your own metadata, and the project's id.",
            properties={
                DEPLOYMENT_ID: _optional(
                    "string", "Ties this project to its agent. Commit it.", pattern=IDENTIFIER
                )
            },
            propertyNames={"not": {"enum": RESERVED_EXTRAS}},
        ),
    },
    required=["name"],
) | {"not": _having("model", "runtime")}

SUBAGENT = _file(
    "dago subagent agent.json",
    {
        "name": _optional("string", "Not used: a subagent is named by its folder."),
        "description": _optional("string", "When the main agent should hand work to this one."),
        "model": _MODEL,
        "model_settings": _MODEL_SETTINGS,
        "model_id": _MODEL | {"description": "An older spelling of model."},
    },
) | {"not": _having("model", "model_id")}

_TOOL = {
    "description": "A tool, or the bare name of a built-in one.",
    "type": ["object", "string"],
    "pattern": NOT_BLANK,
    "required": ["name"],
    "properties": {
        "name": {"description": "Its name on the server.", "type": "string", "pattern": NOT_BLANK},
        "mcp_server_url": _optional(
            "string", "A registered server; leave out for the built-in one.", pattern=URL_OR_EMPTY
        ),
        "mcp_server_name": _optional("string", "The server's name, for display."),
        "display_name": _optional("string", "The tool's name, for display."),
        "optional": _optional("boolean", "True lets a run start while the server is down."),
    },
}
_APPROVAL = {
    "type": ["boolean", "object"],
    "properties": {
        "allowed_decisions": _strings("What the approver may answer (Fleet only)."),
        "description": _optional("string", "What the approver is shown (Fleet only)."),
    },
    "anyOf": [{"required": ["allowed_decisions"]}, {"required": ["description"]}],
}

TOOLS = _file(
    "dago tools.json",
    {
        "tools": _optional("array", "The MCP tools that the agent may call.", items=_TOOL),
        "interrupt_config": _optional(
            "object",
            "Tools that need approval. A key is TOOL, URL::TOOL or URL::TOOL::SERVER.",
            additionalProperties=_APPROVAL,
        ),
    },
)

MAX_SCHEDULES = 20
SCHEDULE_LENGTHS = {"name": 64, "cron": 200, "prompt": 8000}
_SCHEDULE_TEXTS = {
    "name": "Tells this schedule from the agent's others.",
    "cron": "When it is due: minute, hour, day, month and weekday.",
    "prompt": "What the agent is sent, on a new thread.",
}
_SCHEDULE = {
    "type": "object",
    "properties": {
        key: {"description": text, "type": "string", "pattern": NOT_BLANK}
        | {"maxLength": SCHEDULE_LENGTHS[key]}
        for key, text in _SCHEDULE_TEXTS.items()
    }
    | {
        "timezone": {"description": "Such as Europe/Berlin. The default is UTC.", "type": "string"},
        "enabled": {"description": "False keeps it from firing.", "type": "boolean"},
    },
    "required": list(_SCHEDULE_TEXTS),
    "additionalProperties": False,
}
SCHEDULES = _file(
    "dago schedules.toml",
    {
        "version": FILE_VERSION,
        "schedule": {"type": "array", "items": _SCHEDULE, "maxItems": MAX_SCHEDULES},
    },
)

BY_NAME = {"agent": AGENT, "tools": TOOLS, "subagent": SUBAGENT, "schedules": SCHEDULES}
