"""`dago usage` and `dago memory`."""

from datetime import date

import pytest

from dago_cli.core.usage import Tokens, UsageRow
from dago_cli.ops.usage import total_of, totals_by
from tests.support.model_server import call
from tests.support.projects import edit_agent, make_project

REMOTE = [pytest.param(kind, marks=pytest.mark.slow) for kind in ("served", "fleet", "deepagents")]


@pytest.mark.parametrize("kind", ["local", REMOTE[0]])
def test_usage_adds_up_and_an_unknown_price_stays_unknown(open_shop, kind):
    shop = open_shop(kind)
    shop.ask("Hi"), shop.ask("Fail.")
    total = shop("usage", "--all", "--json").ok().json
    counts = [total[key] for key in ("runs", "failures", "input_tokens", "output_tokens")]
    assert (counts, total["groups"][0]["name"]) == ([2, 1, 100, 10], "shop")
    assert total["cost"] > 0
    edit_agent(shop.root, model="openai:unheard-of")
    shop("deploy", "--dir", shop.root).ok()
    shop.ask("Hi")
    by_model = shop("usage", "--agent", "shop", "--by", "model", "--json").ok().json
    assert [(g["runs"], g["cost"]) for g in by_model["groups"]] == [(2, total["cost"]), (1, None)]
    assert by_model["cost"] is None
    drawn = shop("usage", "--dir", shop.root, "--by", "revision", terminal=True).ok().stdout
    revisions = [line.split()[0] for line in shop("history", "--agent", "shop").stdout.splitlines()]
    assert all(revision in drawn for revision in revisions) and drawn.count("\u2588" * 12) == 2
    assert shop("usage", "--all", "--since", "0s", "--json").ok().json["runs"] == 0


def test_by_model_a_subagents_tokens_are_its_own_and_no_run_counts_twice():
    used = (Tokens("a:main", 5, 1), Tokens("a:small", 50, 2))
    day = date(2026, 1, 1)
    row = UsageRow(
        agent_id="x",
        revision="r",
        model="a:main",
        day=day,
        runs=3,
        failures=1,
        seconds=2,
        usage=used,
    )
    totals = totals_by("model", [row])
    assert [(model, total.runs) for model, total in totals.items()] == [
        ("a:small", 0),
        ("a:main", 3),
    ]
    assert totals_by("day", [row]) == {"2026-01-01": total_of([row])}


@pytest.mark.parametrize("kind", ["local", *REMOTE])
def test_memory_is_listed_read_and_deleted(open_shop, kind, model, request):
    shop, path, text = open_shop(kind), "/memories/notes.md", "Likes \x1b[2J tea.\n"
    if kind in ("local", "served"):
        model.play(call("write_file", file_path=path, content=text), "Noted.")
        shop.ask("Remember.")
    else:
        request.getfixturevalue("served").edit(shop.id, {path[1:]: text})
    memory = lambda *args: shop("memory", *args, "--agent", "shop")  # noqa: E731
    assert [row.split("\t")[:2] for row in memory("list").stdout.splitlines()] == [[path, "16"]]
    assert memory("show", "notes.md").ok().stdout == "Likes \\x1b[2J tea.\n"
    assert memory("show", path, "--json").ok().json["content"] == text
    memory("delete", path).exits(4)
    for own in ("/AGENTS.md", "/dago-manifest.json"):
        memory("delete", own, "--yes").exits(1)
    memory("delete", path, "--yes").ok()
    assert memory("list", "--json").ok().json["files"] == []
    shop("plan", "--check", "--dir", shop.root).ok()


def test_a_memories_folder_in_a_project_gets_a_warning(dago, tmp_path):
    root = make_project(tmp_path / "shop", {"memories/notes.md": "Tea."})
    assert "memories: warning" in dago("validate", "--dir", root).ok().stderr
