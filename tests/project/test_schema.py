"""The printed schemas and the validator must give the same verdict."""

import contextlib
import copy

import pytest
from jsonschema import Draft7Validator

from dago_cli.checks.file import read_checks
from dago_cli.core.errors import ProjectError
from dago_cli.project.files.agent import check_agent, check_subagent
from dago_cli.project.files.tools import check_tools

SANDBOX = {"scope": "agent", "snapshot_id": "s", "policy_ids": ["p"], "idle_ttl_seconds": 1}
TOOL = {"name": "a", "mcp_server_url": "https://m.example", "display_name": "A", "optional": True}
CHECKS = {"agent": check_agent, "tools": check_tools, "subagent": lambda d: check_subagent(d, "s")}
VALID = [
    ("agent", {"name": "a", "model": "m", "agent_id": "i", "extras": {"dago_deployment_id": "d"}}),
    ("agent", {"name": "a", "$schema": "x", "runtime": {"model": {"model_id": "m"}}}),
    ("agent", {"name": "a", "backend": {"type": "sandbox", "sandbox_config": SANDBOX}}),
    ("agent", {"name": "a", "permissions": {"identity": "shared", "shared_users": {"run": ["u"]}}}),
    ("agent", {"name": "a", "model_settings": {"temperature": 1, "fallback": "a:b"}}),
    ("subagent", {"description": "d", "model_id": "m", "model_settings": {"max_tokens": 1}}),
    ("tools", {"tools": [TOOL, TOOL], "interrupt_config": {"a": {"allowed_decisions": ["edit"]}}}),
]
VALUES = [None, True, -1, 1.5, "", " ", "state", "a/b", "x" * 257, [], [1], {}, {"zzz": 1}]
KEYS = {"zzz": 1, "model": "m", "sandbox": {}, "dago_environment": "x"}


def mutations(value):
    """Every document that differs from this one in one place."""
    yield from VALUES
    if isinstance(value, dict):
        yield from (value | {key: item} for key, item in KEYS.items())
        yield from ({k: v for k, v in value.items() if k != key} for key in value)
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            for item in mutations(value[step]):
                changed = copy.copy(value)
                changed[step] = item
                yield changed


@pytest.mark.parametrize(("name", "valid"), VALID)
def test_schema_and_validator_agree(dago, name, valid):
    schema = dago("schema", name).ok().json
    Draft7Validator.check_schema(schema)
    validator = Draft7Validator(schema)
    assert validator.is_valid(valid)
    for document in [valid, *mutations(valid)]:
        # No schema can say that an approval must match a tool.
        flaws = [f for f in CHECKS[name](document) if "matches no tool" not in f.message]
        accepted = not any(flaw.severity == "error" for flaw in flaws)
        assert validator.is_valid(document) == accepted, document


TURN = {"prompt": "p", "contains": "c", "calls": ["t", {"name": "t", "args": {}}], "rubric": "r"}
BOUNDS = {"pass_rate": 0.5, "max_tokens": 1, "max_seconds": 1, "no_tool_errors": True}


@pytest.mark.parametrize("check", [TURN | BOUNDS, {"turn": [TURN], "mock": {"t": ["x"]}}])
def test_the_schema_of_checks_and_their_reader_agree(dago, tmp_path, check):
    schema = dago("schema", "checks").ok().json
    Draft7Validator.check_schema(schema)
    validator, valid = Draft7Validator(schema), {"grader": "a:b", "check": [{"name": "a", **check}]}
    assert validator.is_valid(valid)
    for document in filter(lambda each: isinstance(each, dict), [valid, *mutations(valid)]):
        with (
            contextlib.nullcontext()
            if validator.is_valid(document)
            else pytest.raises(ProjectError)
        ):
            read_checks(document, tmp_path)


def test_json_wraps_the_schema(dago):
    assert dago("schema", "tools", "--json").json["schema"] == dago("schema", "tools").json
