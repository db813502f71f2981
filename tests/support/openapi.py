"""Checking a request against LangSmith's OpenAPI files, in the folder DAGO_TEST_CONTRACT."""

import functools
import json
import os
import re
from pathlib import Path

FOLDER = os.environ.get("DAGO_TEST_CONTRACT") or None

_STRING = {"type": "string"}
_STRINGS = {"type": "array", "items": _STRING}
_BOOLEAN = {"type": "boolean"}
_ENCODING = {"enum": ["base64"]}
_DECISION = {
    "required": ["type"],
    "properties": {"type": {"enum": ["approve", "reject"]}, "message": _STRING},
}
_DECISIONS = {"properties": {"decisions": {"type": "array", "items": _DECISION}}}

# Where the service is known to have moved on since the files were written.
_NEWER_FIELDS = {
    "deepagents": {
        "FileEntry": {"encoding": _ENCODING},
        "StreamRunRequest": {"command": {"properties": {"resume": _DECISIONS}}},
    },
    "fleet": {
        "agents.FileEntry": {"encoding": _ENCODING},
        "agents.UpdateAgentRequest": {"remove_file_paths": _STRINGS},
        "auth.CreateSessionRequest": {"provider_slug": _STRING},
        "agents.AgentBackend": {
            "type": {"enum": ["state", "sandbox", "computer_environment"]},
            "computer_environment": {"properties": {"id": _STRING}},
        },
        "threads.CreateThreadAndRunRequest": {"input": {"type": "object"}},
        "agents.SharedUsers": {"write": _STRINGS},
    },
}
_NEWER_QUERY = {
    ("fleet", "GET", "/agents"): {
        "is_archived": _BOOLEAN,
        "audience": {"enum": ["user", "tenant", "workspace_admin"]},
    },
    ("fleet", "POST", "/agents"): {"include": {"enum": ["files"]}},
    ("fleet", "GET", "/agents/{agent_id}"): {"include": {"enum": ["files"]}},
    ("fleet", "PATCH", "/agents/{agent_id}"): {"include": {"enum": ["files"]}},
}

# Routes that Fleet has gained since, with their query and body.
_PAGED = {"page_size": {"type": "integer"}, "cursor": _STRING}
_SCHEDULE = {
    "properties": dict.fromkeys(("cron", "input_message", "display_name"), _STRING)
    | {"enabled": _BOOLEAN}
}
_RPC = {"required": ["jsonrpc", "id", "method", "params"]}
_NEWER_ROUTES = {
    ("POST", "/agents/{id}/a2a"): ({}, _RPC),
    ("GET", "/agents/{id}/schedules"): (_PAGED, None),
    ("POST", "/agents/{id}/schedules"): ({}, _SCHEDULE),
    ("PATCH", "/agents/{id}/schedules/{schedule}"): ({}, _SCHEDULE),
    ("DELETE", "/agents/{id}/schedules/{schedule}"): ({}, None),
}

# The hub is in neither file.
_ENTRY = {
    "type": ["object", "null"],
    "required": ["type", "content"],
    "properties": {"type": {"enum": ["file"]}, "content": _STRING, "encoding": _ENCODING},
}
_COMMIT = {
    "type": "object",
    "required": ["files"],
    "properties": {
        "files": {"type": "object", "additionalProperties": _ENTRY},
        "parent_commit": _STRING,
    },
}
_HUB = {
    ("GET", "/v1/platform/hub/repos/-/{id}/directories"): ({"commit": _STRING}, None),
    ("POST", "/v1/platform/hub/repos/-/{id}/directories/commits"): ({}, _COMMIT),
    ("GET", "/commits/-/{id}"): (
        {"limit": {"type": "integer", "maximum": 100}, "offset": {"type": "integer"}},
        None,
    ),
}


def violations(request):
    """How the request departs from the contract: its route, query, body or unknown fields."""
    found = [
        (path.count("{"), operation)
        for (method, path), operation in _operations(request.api).items()
        if method == request.method
        and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", path), request.route)
    ]
    label = f"{request.method} {request.path}"
    if not found:
        return [f"{label}: no such route"]
    query, body = min(found, key=lambda pair: pair[0])[1]
    values = {
        name: _typed(text, query["properties"].get(name)) for name, text in request.query.items()
    }
    problems = _errors(query, values, "query")
    if request.body is not None:
        problems += _errors(body, request.body, "body") if body else ["it takes no body"]
    return [f"{label}: {problem}" for problem in problems]


def _errors(schema, value, where):
    import jsonschema

    return [
        f"{where}{error.json_path[1:]}: {error.message[:300]}"
        for error in jsonschema.Draft202012Validator(schema).iter_errors(value)
    ]


def _typed(text, schema):
    if (schema or {}).get("type") == "integer" and text.isdigit():
        return int(text)
    if (schema or {}).get("type") == "boolean":
        return {"true": True, "false": False}.get(text, text)
    return text


@functools.cache
def _operations(api):
    """The schemas of the query and the body, by method and path below the prefix."""
    if not api:
        return _written_here(_HUB)
    spec = json.loads((Path(FOLDER) / f"{api}-openapi.json").read_bytes())
    for name, added in _NEWER_FIELDS[api].items():
        spec["components"]["schemas"][name]["properties"] |= added
    if run := spec["components"]["schemas"].get("StreamRunRequest"):
        run["required"] = ["agent_id"]
        run["oneOf"] = [{"required": ["input"]}, {"required": ["command"]}]
    operations = _written_here(_NEWER_ROUTES) if api == "fleet" else {}
    for whole_path, item in spec["paths"].items():
        path = whole_path.removeprefix(f"/v1/{api}")
        for method in item.keys() & {"get", "post", "put", "patch", "delete"}:
            listed = [*item.get("parameters", ()), *item[method].get("parameters", ())]
            parameters = [p for p in _closed(listed, spec) if p["in"] == "query"]
            query = {
                "properties": {p["name"]: p["schema"] for p in parameters}
                | _NEWER_QUERY.get((api, method.upper(), path), {}),
                "required": [p["name"] for p in parameters if p.get("required")],
                "additionalProperties": False,
            }
            content = _closed(item[method].get("requestBody", {}), spec).get("content", {})
            body = content.get("application/json", {}).get("schema")
            operations[method.upper(), path] = query, body
    return operations


def _written_here(routes):
    return {
        key: (_closed({"properties": query}, {}), _closed(body, {}))
        for key, (query, body) in routes.items()
    }


def _closed(node, spec):
    """The node with references filled in, and unknown fields forbidden wherever some are listed."""
    if isinstance(node, list):
        return [_closed(item, spec) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _closed(functools.reduce(dict.get, node["$ref"].split("/")[1:], spec), spec)
    result = {key: _closed(value, spec) for key, value in node.items()}
    return {"additionalProperties": False} | result if "properties" in node else result
