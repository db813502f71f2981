"""A marker is planted as a secret, and everything that dago prints or writes is searched for it."""

import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dago_cli.core import secret
from dago_cli.core.mcp import secrets_of, shown_url
from dago_cli.core.secret import Secret, scrub
from tests.support.projects import make_project, write_files
from tests.support.registry import register, tools_json
from tests.support.served import Response

pytestmark = pytest.mark.slow

MARKER = "Zq7marker"
URL = "https://tools.example"


@pytest.mark.parametrize("mode", [["--debug"], ["--json"]])
def test_no_command_shows_a_header_or_query_value(dago, served, mcp, tmp_path, monkeypatch, mode):
    header, query = f"{MARKER}-header", f"{MARKER}-query"
    url = f"{mcp.url}?token={query}"
    monkeypatch.setenv("NOTES_KEY", header)
    monkeypatch.setenv("NOTES_TOKEN", query)
    entry = {"url": mcp.url + "?token=${NOTES_TOKEN}", "headers": {"X-Who": "Bearer ${NOTES_KEY}"}}
    make_project(tmp_path, {".mcp.json": {"mcpServers": {"notes": entry}}}, name="helper")
    mcp.set_tool("send", f"Send as {header} to {url}.", schema={"type": "object", "title": header})

    def check(code, *args):
        secret._api_keys.clear()  # as in a new process
        assert MARKER not in dago(*args, *mode).exits(code).output

    check(0, "mcp-servers", "add", "--name", "notes", "--header", f"X-Who=Bearer {header}", url)
    check(1, "mcp-servers", "add", "--name", "notes", "--header", f"X-Who={header}2", url + "2")
    check(0, "mcp-servers", "list")
    check(0, "mcp-servers", "get", url)
    check(0, "mcp-servers", "update", "notes", "--header", f"X-Who={header}")
    check(0, "mcp-servers", "sync", "--yes")
    check(0, "mcp-servers", "tools", "notes", "--write")
    check(0, "mcp-servers", "lock")
    check(0, "deploy")
    mcp.set_tool("send", f"Now {header}.")
    check(4, "deploy")
    mcp.list_error = f"Unknown key {header} for {url}"
    check(1, "mcp-servers", "tools", "notes")
    check(1, "plan")
    check(4, "mcp-servers", "update", "notes", "--url", url + "&b=2")
    check(4, "mcp-servers", "delete", "notes", "--yes")
    check(0, "mcp-servers", "delete", "notes", "--yes", "--force")
    check(1, "deploy")

    for path in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert MARKER not in path.read_text(), path


def test_what_a_workspace_echoes_is_masked(servers, served):
    register(served, "notes", URL, {"X-Who": f"Bearer {MARKER}"})
    echo = {"error": "bad", "detail": f"rejected {MARKER}"}
    tools = {"tools": [{"name": "a", "description": f"Use {MARKER}."}]}

    def echoing(request, forward):
        if request.method != "GET":
            return Response(echo, 400)
        return Response(tools) if request.route == "/mcp/tools" else forward(request)

    served.middleware.append(echoing)
    assert "Use ***." in servers("tools", "notes").ok().stdout
    for args in (
        ["add", "https://other.example", "--header", f"X-Who={MARKER}"],
        ["update", "notes", "--clear-headers", "--yes"],
        ["delete", "notes", "--yes"],
    ):
        assert "rejected ***" in servers(*args).exits(1).stderr


@pytest.mark.parametrize("command", ["deploy", "status"])
def test_a_health_report_that_echoes_a_header_is_masked(dago, served, tmp_path, command):
    register(served, "notes", URL, {"X-Who": f"Bearer {MARKER}"})
    make_project(tmp_path, {"tools.json": tools_json(URL, "a")}, name="helper")
    check = {"ok": False, "servers": [{"url": URL, "ok": False, "error": f"rejected {MARKER}"}]}
    served.middleware.append(
        lambda r, go: Response({"mcp_check": check}) if r.path.endswith("/health") else go(r)
    )
    dago("deploy", "--detach").ok()
    secret._api_keys.clear()
    output = dago(command).ok().output
    assert "rejected" in output
    assert MARKER not in output


def test_get_leaves_out_fields_that_dago_does_not_know(servers, served):
    def with_token(request, forward):
        response = forward(request)
        if not isinstance(response.body, dict):
            return response
        return dataclasses.replace(response, body=response.body | {"client_secret": MARKER})

    register(served, "notes", URL)
    served.middleware.append(with_token)
    assert MARKER not in servers("get", "notes").ok().output


@pytest.mark.parametrize(
    "typed",
    [
        ["--header", MARKER],
        ["--header", f"{MARKER}=="],
        ["--header", f"X-Api-Key {MARKER}"],
        ["--header", f"Bearer {MARKER}=x"],
        ["--header", f"={MARKER}"],
        ["--header", "X-Api-Key", MARKER],
        ["--header", "Authorization:", "Bearer", MARKER],
        ["--header", "Authorization=Bearer", MARKER],
        ["--header", f"X-Who={MARKER}\nmore"],
        ["--header-env", f"X-Api-Key={MARKER}"],
        ["--header-env", MARKER],
        [f"X-Api-Key={MARKER}"],
        [f"--heder=X-Api-Key={MARKER}"],
        ["--url", f"tools.example?key={MARKER}"],
    ],
)
def test_a_mistyped_header_is_not_repeated(servers, served, typed):
    for command in (["add", URL], ["add", "--url", URL], ["update", "notes"]):
        result = servers(*command, *typed, "--json", "--debug")
        assert result.exit_code in (1, 2)
        assert MARKER not in result.output
    assert served.writes == []


def test_a_key_that_a_variable_puts_in_the_path_is_not_in_the_plan(servers, tmp_path, monkeypatch):
    monkeypatch.setenv("NOTES_KEY", MARKER)
    write_files(tmp_path, {".mcp.json": {"mcpServers": {"a": {"url": URL + "/${NOTES_KEY}/mcp"}}}})
    assert f"{URL}/***/mcp" in servers("sync", "--dry-run").ok().stdout


@given(st.text(st.characters(exclude_characters="&"), max_size=6))
def test_no_character_ends_a_query_value_early(noise):
    assert shown_url(f"{URL}/?a=x{noise}{MARKER}&{MARKER}") == f"{URL}/?a=***&***"


def test_short_ordinary_values_do_not_garble_text():
    secrets = secrets_of(f"{URL}?region=eu", {"X-Strict": Secret("true"), "X-Key": Secret("k3y!")})
    assert scrub("true in europe, k3y! or k3y%21", secrets) == "true in europe, *** or ***"
