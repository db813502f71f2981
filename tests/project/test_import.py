import json
import os
import stat
import zipfile
from pathlib import Path

import pytest

from dago_cli.core.files import MAX_AGENT_BYTES, digest
from dago_cli.project.files.skills import with_quoted_values
from dago_cli.project.load.loader import load_project
from tests.support.projects import skill, write_files

SAMPLES = os.environ.get("DAGO_TEST_SAMPLES")
OPTIONS = {
    "llm_model_config": {"modelId": "a:b"},
    "backend_type": "agent_scoped_sandbox",
    "visibility_scope": "user",
}
CONFIG = {"name": "Mail & Co", "config": {"configurable": OPTIONS}, "metadata": {"owner": "u-17"}}
EXPORT = {
    "config.json": json.dumps(CONFIG),
    "AGENTS.md": "Hi.\n",
    "skills/a/SKILL.md": skill("a"),
    "subagents/s/AGENTS.md": "---\ndescription: Use when: x\n---\n\nGo.\n",
}


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile("export.zip", "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return "export.zip"


def test_a_secret_in_a_url_does_not_reach_the_project(dago):
    url = "https://tools.example/mcp?key=hunter2"
    tools = {
        "tools": [{"name": "a", "mcp_server_url": url}],
        "interrupt_config": {f"{url}::a": True},
    }
    dago("import", zipped(EXPORT | {"tools.json": json.dumps(tools)})).ok()
    written = json.loads(Path("mail-co/tools.json").read_bytes())
    assert json.dumps(written) == json.dumps(tools).replace("hunter2", "***")


@pytest.mark.parametrize("prefix", ["", "./", "wrapped/"])
def test_an_export_becomes_a_valid_project(dago, prefix):
    files = {prefix + path: content for path, content in EXPORT.items()}
    litter = {prefix + "skills/a/.DS_Store": "", prefix + "memories/m.md": "", "__MACOSX/x": ""}
    result = dago("import", zipped(files | litter), "--json").ok().json
    project = load_project(Path("mail-co"))
    assert project.spec.settings == {
        "name": "Mail & Co",
        "model": "a:b",
        "backend.type": "sandbox",
        "backend.sandbox_config.scope": "agent",
        "permissions.visibility": "user",
    }
    assert set(project.spec.files) == EXPORT.keys() - {"config.json"}
    assert (len(result["left_out"]), result["deployment_id"]) == (3, project.deployment_id)
    assert "u-17" not in Path("mail-co/agent.json").read_text()


def test_an_import_that_was_killed_as_it_cleared_up_can_be_run_again(dago):
    first = dago("import", zipped(EXPORT), "--dir", "p", "--json").ok().json
    Path("p/.dago-writing").mkdir()
    again = dago("import", "export.zip", "--dir", "p", "--json").ok().json
    assert again["deployment_id"] == first["deployment_id"]
    assert not Path("p/.dago-writing").exists()
    Path("p/.dago-writing").mkdir()
    dago("import", zipped(EXPORT | {"AGENTS.md": "Another.\n"}), "--dir", "p").exits(1)


@pytest.mark.skipif(not SAMPLES, reason="DAGO_TEST_SAMPLES is not set")
def test_the_real_export_keeps_every_file(dago):
    source = Path(SAMPLES, "fleet-export")
    dago("import", source, "--dir", "p").ok()
    files = load_project(Path("p")).spec.files
    assert len(files) == 5
    assert all(digest(p, c) == digest(p, (source / p).read_bytes()) for p, c in files.items())


def test_what_only_fleet_tolerates_is_mended_and_reported(dago):
    tools = {"tools": [{"name": "a"}], "interrupt_config": {"a": True, "gone": True}}
    odd = {
        "tools.json": json.dumps(tools),
        "skills/a/SKILL.md": "---\nname: a\ndescription: Use when: x\n---\nbody: a: b",
    }
    result = dago("import", zipped(EXPORT | odd), "--dir", "p").ok()
    files = load_project(Path("p")).spec.files
    assert json.loads(files["tools.json"])["interrupt_config"] == {"a": True}
    assert files["skills/a/SKILL.md"].endswith(b'description: "Use when: x"\n---\nbody: a: b')
    assert json.loads(files["subagents/s/tools.json"]) == {"tools": []}  # as it had none on Fleet
    assert result.stderr.count("Warning:") == 3


@pytest.mark.parametrize("lines", ["tools: [\n  a,\n]", "a: &x 1\nb: *x", 'a: "x\n\n  y"'])
def test_quoting_leaves_valid_yaml_alone(lines):
    text = f"---\n{lines}\nnote: BAD\n---\n"
    assert with_quoted_values(text) == text
    assert with_quoted_values(text.replace("BAD", "a: b")) == text.replace("BAD", '"a: b"')


def test_what_cannot_be_mended_is_kept_for_the_user_to_mend(dago):
    result = dago("import", zipped(EXPORT | {"skills/a/SKILL.md": "text"}), "--dir", "p").exits(1)
    assert "dago validate --dir p" in result.stderr
    assert Path("p/skills/a/SKILL.md").read_text() == "text"


def link_entry():
    entry = zipfile.ZipInfo("skills/a/link")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    return entry


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"../x": ""}, "not a plain path"),
        ({"/x": ""}, "not a plain path"),
        ({"skills/../../x/": ""}, "not a plain path"),
        ({"skills/A/x": ""}, "collides"),
        ({"./AGENTS.md": ""}, "twice"),
        ({link_entry(): "../../.."}, "link"),
        ({"skills/a/big": bytes(MAX_AGENT_BYTES)}, "25 MiB"),
        ({f"skills/a/{n}": "" for n in range(10_000)}, "10,000 files"),
        ({"skills/a/" + "d/" * 31 + "x": ""}, "32 levels"),
        ({"config.json": "{"}, "not valid json"),
        ({"config.json": "[]"}, "`name`"),
    ],
)
def test_a_bad_archive_writes_nothing(dago, snapshot, files, words):
    source = zipped(EXPORT | files)
    before = snapshot()
    assert words.lower() in dago("import", source, "--dir", "p").exits(1).stderr.lower()
    assert snapshot() == before


def test_other_sources_are_refused_with_the_cause(dago, tmp_path, link):
    write_files(tmp_path, {"text.zip": "hello", "plain/AGENTS.md": ""})
    link(write_files(tmp_path / "linked", EXPORT) / "skills/a/x", "../../../text.zip")
    causes = {
        "text.zip": "not a zip",
        "gone.zip": "no such",
        "plain": "no config.json",
        "linked": "link",
        zipped(EXPORT, zipfile.ZIP_BZIP2): "Unpack it",
    }
    for source, words in causes.items():
        assert words in dago("import", source, "--dir", "p").exits(1).stderr
    assert not Path("p").exists()


def test_a_folder_in_use_is_left_alone(dago, root, snapshot):
    source = zipped(EXPORT)
    before = snapshot()
    dago("import", source, "--dir", root).exits(1)
    assert snapshot() == before


@pytest.mark.parametrize("own_rule", [{}, {"https://new.example::send": False}])
def test_an_approval_under_another_url_still_asks(dago, own_rule):
    rules = {"https://old.example::send::Mail": True, "gone": True} | own_rule
    tools = {"tools": [{"name": "send", "mcp_server_url": "https://new.example"}]}
    export = EXPORT | {"tools.json": json.dumps(tools | {"interrupt_config": rules})}
    rewrote, removed, _ = dago("import", zipped(export), "--json").ok().json["repairs"]
    written = json.loads(Path("mail-co/tools.json").read_text())
    assert written["interrupt_config"] == {"https://new.example::send": True}
    assert ("old.example" in rewrote, removed.endswith("gone")) == (True, True)


@pytest.mark.parametrize(
    "extra",
    [
        {"config": {"configurable": OPTIONS | {"identity_mode": "shared"}}},
        {"permissions": {"identity": "shared"}},
        {"identity": {"mode": "SHARED"}},
    ],
)
def test_the_identity_mode_is_kept(dago, extra):
    dago("import", zipped(EXPORT | {"config.json": json.dumps(CONFIG | extra)})).ok()
    assert load_project(Path("mail-co")).spec.settings["permissions.identity"] == "shared"


def test_a_zip_with_backslashes_as_powershell_writes_them(dago):
    files = {f"export/{path}".replace("/", "\\"): content for path, content in EXPORT.items()}
    dago("import", zipped({"export\\skills\\": "", **files}), "--dir", "p").ok()
    assert set(load_project(Path("p")).spec.files) == EXPORT.keys() - {"config.json"}
