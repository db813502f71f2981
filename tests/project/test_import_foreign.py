"""Importing Claude Code and deepagents.toml projects."""

import json
from pathlib import Path

import pytest

from dago_cli.core.subagents import Subagent, parse_subagent
from dago_cli.core.tools import read_tools
from dago_cli.project.load.loader import load_project
from tests.support.projects import skill, write_files

NOTES = "https://notes.example/mcp"
SERVERS = {"notes": {"url": NOTES}, "files": {"command": "files", "env": {"KEY": "stdio-key"}}}


def agent(*lines):
    return "\n".join(["---", *lines, "---", "", "Review it.", ""])


@pytest.fixture
def imported(dago, tmp_path):
    """The project that these files become, and what was said to be left out."""

    def run(files):
        write_files(tmp_path / "shop", files)
        result = dago("import", "shop", "--json").ok().json
        assert result["dir"] == "shop-agent" or result["name"] != "shop"
        left_out = "\n".join(entry["path"] for entry in result["left_out"])
        return load_project(Path(result["dir"])).spec, left_out

    return run


def test_a_claude_code_project(imported):
    spec, left_out = imported(
        {
            "CLAUDE.md": "\ufeffBe brief.\r\n",
            "config.json": {"port": 1},
            ".mcp.json": {"mcpServers": SERVERS},
            ".claude/settings.json": {"model": "claude-x-1", "hooks": {}, "env": {"K": "env-key"}},
            ".claude/commands/ship.md": "Ship.\n",
            ".claude/agents/team/review.md": agent(
                "name: reviewer",
                "description: Use when: a #change is ready.",
                'user: "Look at this"',
                "model: opus",
                "color: red",
            ),
            ".claude/agents/README.md": "About.\n",
            ".claude/skills/office/mail/SKILL.md": skill("mail"),
            ".claude/skills/office/mail/logo.png": b"\0\r\n",
            ".claude/skills/bare/SKILL.md": "# Tidy up\n\nSweep.\n",
        }
    )
    assert spec.settings == {"name": "shop", "model": "anthropic:claude-x-1"}
    assert (spec.files["AGENTS.md"], spec.files["skills/mail/logo.png"]) == (
        b"Be brief.\n",
        b"\0\r\n",
    )
    assert spec.files["skills/mail/SKILL.md"] == skill("mail").encode()
    assert b'name: "bare"\ndescription: "Tidy up"\n' in spec.files["skills/bare/SKILL.md"]
    assert spec.files["skills/ship/SKILL.md"].endswith(b"\nShip.\n")
    reviewer = parse_subagent(spec.files["subagents/reviewer/AGENTS.md"].decode())
    described = 'Use when: a #change is ready. user: "Look at this"'
    assert reviewer == Subagent(described, "", "Review it.\n")
    assert "tools.json" not in spec.files
    assert read_tools(spec.files["subagents/reviewer/tools.json"]) == ()
    servers = json.loads(Path("shop-agent/.mcp.json").read_bytes())
    assert servers == {"mcpServers": {"notes": {"url": NOTES}}}
    for word in (": hooks", ": env", "model opus", "color", "README.md", ": files"):
        assert word in left_out


def test_imports_and_rules_become_one_text(imported, tmp_path):
    write_files(tmp_path, {"outside.md": "Private.\n"})
    spec, left_out = imported(
        {
            "CLAUDE.md": "@AGENTS.md\nAsk @ops, see @docs/a.md.\n"
            "`@docs/b.md` @.env @../outside.md\n",
            "AGENTS.md": "First.\n",
            "docs/a.md": "Second. @../CLAUDE.md\n",
            "docs/b.md": "Never.\n",
            ".env": "KEY=1\n",
            ".claude/rules/sql.md": '---\npaths: ["*.sql"]\n---\nDrop nothing.\n',
        }
    )
    assert spec.files["AGENTS.md"].decode() == (
        "First.\nAsk @ops, see @docs/a.md.\n`@docs/b.md` @.env @../outside.md\n\n"
        "Contents of docs/a.md:\n\nSecond. @../CLAUDE.md\n\n"
        "For files that match *.sql:\n\nDrop nothing.\n"
    )
    assert "@.env" in left_out and "../outside.md" in left_out


@pytest.mark.parametrize(
    ("lines", "deny", "names"),
    [
        ([], [], ["find", "wipe"]),
        (["disallowedTools: [mcp__notes__wipe]"], [], ["find"]),
        ([], ["mcp__notes__w*"], ["find"]),
        ([], ["mcp__notes"], []),
        (["permissionMode: plan"], [], []),
    ],
)
def test_a_subagent_gets_only_the_tools_it_had_and_must_ask(imported, lines, deny, names):
    tools = "tools: Read, Bash(git diff:*), mcp__notes__find, mcp__notes__wipe, mcp__files__ls"
    spec, left_out = imported(
        {
            ".mcp.json": SERVERS,
            ".claude/settings.local.json": {"permissions": {"deny": deny}},
            ".claude/agents/r.md": agent("description: Reviews.", tools, *lines),
        }
    )
    found = read_tools(spec.files["subagents/r/tools.json"])
    assert [(t.name, t.url, t.needs_approval) for t in found] == [(n, NOTES, True) for n in names]
    assert "Bash(git diff:*)" in left_out and "mcp__files__ls" in left_out


def test_what_the_model_could_not_start_is_left_out(imported):
    settings = {
        "permissions": {"deny": ["Agent(r)", "Skill(b *)"]},
        "disabledMcpjsonServers": ["notes"],
    }
    spec, _ = imported(
        {
            ".mcp.json": SERVERS,
            ".claude/settings.json": settings,
            ".claude/agents/r.md": agent("description: Reviews."),
            ".claude/skills/a/SKILL.md": agent("disable-model-invocation: true"),
            ".claude/skills/b/SKILL.md": skill("b"),
            ".claude/skills/c/SKILL.md": skill("c"),
        }
    )
    assert sorted(spec.files) == ["AGENTS.md", "skills/c/SKILL.md"]
    assert not Path("shop-agent/.mcp.json").exists()


def test_links_are_followed_only_inside_and_ignored_files_stay(imported, link, tmp_path):
    write_files(tmp_path, {"private/SKILL.md": skill("b"), "shop/.agents/a/SKILL.md": skill("a")})
    link(tmp_path / "shop/.claude/skills/a", "../../.agents/a")
    link(tmp_path / "shop/.claude/skills/b", "../../../private")
    link(tmp_path / "shop/.agents/a/loop", "..")
    link(tmp_path / "shop/.agents/a/settings.txt", "../../.env")
    spec, _ = imported({".gitignore": "*.key\n", ".agents/a/my.key": "1", ".env": "KEY=1"})
    assert sorted(spec.files) == ["AGENTS.md", "skills/a/SKILL.md"]


def test_a_plugin(imported):
    spec, _ = imported(
        {
            ".claude-plugin/plugin.json": {"name": "kit", "description": "Helps."},
            "agents/r.md": agent("description: |", "  Reviews.", "  Well."),
            "skills/a/SKILL.md": skill("a"),
        }
    )
    assert spec.settings == {"name": "kit", "description": "Helps."}
    assert {"subagents/r/AGENTS.md", "skills/a/SKILL.md"} < spec.files.keys()


@pytest.mark.parametrize(("provider", "backend"), [("langsmith", "sandbox"), ("modal", None)])
def test_a_deepagents_toml_project(imported, provider, backend):
    spec, left_out = imported(
        {
            "deepagents.toml": '[agent]\nname = "desk"\nmodel = "a:b"\n[auth]\nprovider = "x"\n'
            f'[sandbox]\nprovider = "{provider}"\nscope = "assistant"\nimage = "python:3"\n',
            "AGENTS.md": "Hi.\n",
            "CLAUDE.md": "For those who work on this repository.\n",
            "mcp.json": {"mcpServers": SERVERS},
            "user/AGENTS.md": "",
            "subagents/s/deepagents.toml": '[agent]\nname = "s"\ndescription = "Looks."\n',
            "subagents/s/AGENTS.md": "Look.\n",
            "subagents/s/skills/a/SKILL.md": skill("a"),
        }
    )
    assert (spec.settings["model"], spec.settings["permissions.visibility"]) == ("a:b", "user")
    assert spec.settings.get("backend.type") == backend
    assert spec.settings.get("backend.sandbox_config.scope") == (backend and "agent")
    assert spec.files["AGENTS.md"] == b"Hi.\n"
    subagent = parse_subagent(spec.files["subagents/s/AGENTS.md"].decode())
    assert subagent == Subagent("Looks.", "", "Look.\n")
    assert "subagents/s/skills/a/SKILL.md" in spec.files
    assert Path("desk/.mcp.json").exists()
    assert all(word in left_out for word in ("sandbox.image", "auth.provider", "user/"))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"deepagents.toml": "[agent\n"}, "not valid TOML"),
        ({"CLAUDE.md": "Café".encode("utf-16")}, "UTF-16"),
        ({".claude/settings.json": '{"permissions": '}, "settings.json:1"),
        ({"README.md": ""}, "CLAUDE.md"),
    ],
)
def test_what_cannot_be_read_writes_nothing(dago, tmp_path, files, cause):
    write_files(tmp_path / "shop", files)
    assert cause in dago("import", "shop", "--dir", "new").exits(1).stderr
    assert not Path("new").exists()


def plugin(**keys):
    return {".claude-plugin/plugin.json": {"name": "kit", "description": "Ships things.", **keys}}


def test_a_plugin_brings_only_what_it_lists(imported):
    spec, left_out = imported(
        {
            **plugin(
                skills=["./skills/current/pdf", "./gone", "../elsewhere"],
                agents="./team/new.md",
                mcpServers={"notes": {"url": NOTES}},
            ),
            "skills/current/pdf/SKILL.md": skill("pdf"),
            "skills/retired/fax/SKILL.md": skill("fax"),
            "team/new.md": agent("description: New."),
            "agents/old.md": agent("description: Old."),
        }
    )
    assert {path.rpartition("/")[0] for path in spec.files} == {"", "skills/pdf", "subagents/new"}
    for name in ("skills/retired/fax/", "agents/old.md", "./gone", "../elsewhere"):
        assert name in left_out
    assert json.loads(Path("kit/.mcp.json").read_bytes())["mcpServers"] == {"notes": {"url": NOTES}}


def test_a_plugin_that_is_one_skill(imported):
    spec, _ = imported({**plugin(skills="./"), "SKILL.md": skill("shop"), "a/b.txt": "B\n"})
    assert sorted(spec.files) == ["AGENTS.md", "skills/shop/SKILL.md", "skills/shop/a/b.txt"]


def test_commands_become_skills(imported):
    spec, left_out = imported(
        {
            **plugin(),
            "commands/git/ship.md": "---\nargument-hint: [a] [b]\n---\nShip $ARGUMENTS: !`ls`\n",
            "commands/wipe.md": agent("disable-model-invocation: true"),
        }
    )
    assert sorted(spec.files) == ["AGENTS.md", "skills/git-ship/SKILL.md"]
    assert spec.files["AGENTS.md"].startswith(b"Ships things.\n\nFor each request")
    assert b'description: "Ship $ARGUMENTS' in spec.files["skills/git-ship/SKILL.md"]
    assert "commands/wipe.md" in left_out
    assert "!`ls`" in left_out


def test_a_file_outside_a_skill_that_it_refers_to_is_named(imported):
    links = "[the rules](../../RULES.md#a), `../b/SKILL.md`, ${CLAUDE_PLUGIN_ROOT}/bin/x.sh\n"
    files = {"skills/a/SKILL.md": skill("a") + links, "skills/b/SKILL.md": skill("b")}
    files["agents/judge.md"] = "---\ndescription: Judges.\n---\nSee [the rules](../RULES.md).\n"
    _, left_out = imported({**plugin(), **files, "RULES.md": "Be kind.\n"})
    assert "agents/judge.md: ../RULES.md" in left_out
    assert "skills/a/SKILL.md: ../../RULES.md" in left_out
    assert "bin/x.sh" in left_out
    assert "../b" not in left_out


def test_empty_instructions_are_not_called_ready(dago, tmp_path):
    write_files(tmp_path / "shop", plugin())
    said = dago("import", "shop").ok().stderr
    assert "not ready" in said
    assert "dago deploy" not in said
    assert "has no instructions" in dago("validate", "--dir", "kit").stderr


def test_a_repository_of_skills_leads_to_skills_add(dago, tmp_path):
    write_files(tmp_path / "shop", {"skills/pdf/SKILL.md": skill("pdf"), "README.md": "Hi.\n"})
    assert "Copy each folder" in dago("import", "shop").exits(1).stderr
    (tmp_path / "shop/.git").mkdir()
    said = dago("import", "shop").exits(1).stderr
    assert "dago skills add" in said and "Copy each folder" not in said


def test_a_marketplaces_plugins_and_skills_are_named(dago, imported, tmp_path):
    write_files(tmp_path / "shop/plugins/kit", plugin())
    assert "dago import shop" in dago("import", "shop").exits(1).stderr
    _, left_out = imported({"CLAUDE.md": "Run the tests.\n", "skills/a/SKILL.md": skill("a")})
    assert {"plugins/kit/", "skills/"} <= set(left_out.splitlines())


def test_a_skill_file_in_lower_case_is_named(dago, tmp_path):
    write_files(tmp_path / "shop", {"skills/pdf/skill.md": skill("pdf")})
    assert "holds skills" in dago("import", "shop").exits(1).stderr
    write_files(tmp_path / "shop", plugin())
    assert "must be named SKILL.md" in " ".join(dago("import", "shop").ok().stderr.split())
