"""The JSON of requests."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.core.agent import AgentSpec
from dago_cli.core.identity import Mark
from dago_cli.core.target import Target
from dago_cli.manifest.trees import file_entry
from dago_cli.providers.langsmith.provider import create_request
from dago_cli.providers.langsmith.wire import create_body, patch_body, read_content, read_settings

CURRENT = {
    "name": "n",
    "description": "d",
    "model": {"id": "m", "effort": "high"},
    "extras": {"theirs": {"a": None}, "flag": 1},
    "backend": {
        "type": "sandbox",
        "sandbox_config": {"scope": "agent", "sandbox_id": "s1", "policy_ids": None},
    },
    "permissions": {"visibility": "user", "shared_users": {"write": ["u1"], "update": ["u1"]}},
}


@given(st.binary() | st.text().map(str.encode))
@pytest.mark.slow
def test_any_content_survives_the_wire(content):
    assert read_content("f", json.loads(json.dumps(file_entry(content)))) == content


def test_create_types_only_the_prompt():
    settings, files = {"name": "n", "model": "m"}, {"AGENTS.md": b"Hi", "tools.json": b"{}"}
    shared = {"name": "n", "system_prompt": "Hi"}
    shared["files"] = {"tools.json": {"type": "file", "content": "{}"}}
    assert create_body(settings, files, "deepagents") == shared | {
        "runtime": {"model": {"model_id": "m"}}
    }
    assert create_body(settings, files, "fleet") == shared | {
        "model": {"id": "m"},
        "permissions": {"visibility": "tenant"},
    }


@pytest.mark.parametrize("prompt", ["", "\n"])
def test_a_blank_prompt_goes_as_a_file(prompt):
    body = create_body({}, {"AGENTS.md": prompt.encode()}, "deepagents")
    assert body == {"files": {"AGENTS.md": {"type": "file", "content": prompt}}}


@pytest.mark.parametrize(
    ("changes", "body"),
    [
        ({"name": "n", "permissions.identity": "personal", "extras.absent": None}, {}),
        ({"description": None}, {"description": ""}),
        ({"model": "m2"}, {"model": {"id": "m2", "effort": "high"}}),
        ({"extras.flag": True}, {"extras": {"theirs": {"a": None}, "flag": True}}),
        ({"extras.flag": None, "extras.theirs": None}, {"extras": {}}),
        ({"backend.type": None}, {"backend": {"type": "state"}}),
        (
            {"backend.sandbox_config.idle_ttl_seconds": 0},
            {
                "backend": {
                    "type": "sandbox",
                    "sandbox_config": {"scope": "agent", "sandbox_id": "s1", "idle_ttl_seconds": 0},
                }
            },
        ),
        (
            {"permissions.visibility": None, "permissions.shared_users.update": None},
            {"permissions": {"visibility": "tenant", "shared_users": {"write": [], "update": []}}},
        ),
    ],
)
def test_a_patch_holds_whole_objects_and_only_those_that_change(changes, body):
    assert json.dumps(patch_body(CURRENT, changes, "fleet"), sort_keys=True) == json.dumps(
        body, sort_keys=True
    )


def test_fleets_writers_are_read_under_either_name():
    for name in ("write", "update"):
        settings = read_settings({"permissions": {"shared_users": {name: ["u1"]}}})
        assert settings == {"permissions.shared_users.update": ["u1"]}


def test_a_dry_run_shows_text_as_text_and_bytes_as_base64():
    spec = AgentSpec({"name": "n"}, {"AGENTS.md": b"Hi", "skills/a/b.png": b"\x89"})
    document = create_request(spec, Mark(None), Target("https://x.invalid", api="deepagents"))
    image = {"type": "file", "content": "iQ==", "encoding": "base64"}
    assert document == {
        "agent_payload": {"name": "n", "system_prompt": "Hi", "files": {"skills/a/b.png": image}},
        "directory_files": {
            "AGENTS.md": {"type": "file", "content": "Hi"},
            "skills/a/b.png": image,
        },
    }
