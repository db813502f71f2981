"""Text from a project or a server stays text, and everything fits GitHub's limits."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dago_cli.action import runner
from dago_cli.action.markdown import Block, link, render
from dago_cli.action.outcome import Outcome
from dago_cli.action.outputs import VALUE_BYTES, outputs_of
from tests.support.github import read_commands, read_outputs
from tests.support.projects import edit_agent, skill, write_files
from tests.support.served import error_response

PIECES = [
    *(
        "\n",
        "\r",
        "\u2028",
        " ",
        "`",
        "```",
        "\n````\n",
        "`" * 300,
        "~~~",
        "\\",
        "|",
        "é",
        "\ud800",
    ),
    *("@someone", "[a](https://x.invalid)", "</code></summary></details>", "<img src=x>", "<!--"),
    *("\n::error::forged", "##[error]forged", "%0A", "\x1b[2J", "\nchanged=true\n", "\nEOF\n"),
]
NASTY = "".join(piece for piece in PIECES if piece != "\ud800")
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


def live_text(markdown):
    """What a reader's browser gets outside code. Anything but plain structure fails."""
    assert "`" * 80 not in markdown
    live = []
    for token in MarkdownIt("commonmark").parse(markdown):
        if token.type == "html_block":
            start, _, rest = token.content.strip().partition("<summary><code>")
            assert start in ("<details>", "<details open>", "</details>")
            assert not set(rest.removesuffix("</code></summary>")) & set("<>@\n")
        for child in token.children or ():
            assert child.type in ("text", "code_inline")
            live += [child.content] * (child.type == "text")
    return "".join(live)


@given(st.lists(st.builds(Block, texts, texts, detail=st.booleans())), st.integers(200, 4_000))
@example([Block("`", "```\n@someone" * 500)], 1_000)
@pytest.mark.slow
def test_any_text_stays_code_within_any_limit(blocks, limit):
    markdown = render("Top\n\n", blocks, "End\n", limit=limit)
    assert len(markdown.encode()) <= limit
    live = live_text(markdown)
    assert live == "TopEnd" or (live.startswith("TopLeft out") and live.endswith("everything.End"))


def test_details_are_left_out_first():
    blocks = [Block(f"f{n}", "x" * 999, detail=True) for n in range(50)] + [Block("", "Drift!")]
    markdown = render("", blocks, "", limit=3_000)
    assert "Drift!" in markdown and "Left out to fit: 44 sections" in markdown


@pytest.mark.parametrize("url", ["javascript:alert(1)", "https://x.invalid/) @someone", ""])
def test_only_a_plain_url_is_linked(url):
    assert link("Agent", url) == ""


def test_no_text_forges_a_command_or_an_output(capsys, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
    for piece in [*PIECES, NASTY]:
        runner.log(piece)
        runner.annotate("warning", piece, file=f"a{piece}", line=2)
        ((name, place, _),) = read_commands(capsys.readouterr().out)
        assert (name, place.keys(), place["line"]) == ("warning", {"file", "line", "title"}, "2")
    runner.set_outputs({"response": NASTY})
    assert read_outputs((tmp_path / "output").read_bytes().decode()) == [("response", NASTY)]


def test_a_project_cannot_reach_the_runner_or_the_reader(action, project, github):
    edit_agent(project, name="@someone `x` <b>", description=NASTY)
    odd_name = "skills/a/@someone ```##[error]x.md"
    write_files(project, {"AGENTS.md": NASTY, "skills/a/SKILL.md": skill("a"), odd_name: NASTY})
    step = action("plan").ok()
    assert {name for name, _, _ in step.commands} == {"add-mask"}
    assert live_text(step.summary) == "dago plan of : changes to review"
    assert github.comments[0]["body"].endswith(step.summary)


def test_a_servers_reply_is_text_and_shows_no_secret(action, project, served, github):
    reply = f"{served.api_key} {github.token}\n::warning::forged\n```\n@someone ##[error]x"
    served.middleware.append(lambda request, forward: error_response(400, "bad", reply))
    step = action("plan").exits(1)
    assert [name for name, _, _ in step.commands] == ["add-mask", "add-mask", "error"]
    assert step.said("add-mask") == f"{served.api_key}\n{github.token}"
    assert "@someone" in step.summary and "@" not in live_text(step.summary)
    after_masks = step.log.split("\n", 2)[2]
    everything = after_masks + step.summary + str(step.outputs) + str(github.comments)
    assert served.api_key not in everything and github.token not in everything


@pytest.mark.parametrize(
    ("document", "kept"),
    [
        ({"response": "😀" * 100_000, "status": "done"}, "status"),
        ({"projects": [{"dir": "a", "files": [{"path": "x" * 99}] * 99}] * 99}, "projects"),
        ({"projects": [{"dir": "a" * 99}] * 9_999, "error": {"code": "failed"}}, "error"),
        (
            dict.fromkeys(("name", "url", "agent_id", "revision", "a", "b"), "😀" * 9_999),
            "truncated",
        ),
    ],
)
def test_outputs_fit_in_a_variable_and_json_stays_json(document, kept):
    outputs = outputs_of(Outcome("run", 0, {"schema_version": 1, **document}, ""))
    assert all(len(value.encode()) <= VALUE_BYTES for value in outputs.values())
    assert json.loads(outputs["json"]).keys() >= {"schema_version", "truncated", kept}
