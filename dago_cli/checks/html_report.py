"""The results as one web page that loads nothing and runs no script.

It is built as a tree of elements, so that no reply can become markup.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from dago_cli.checks.compare import COLUMNS, NOT_JUDGED, table_rows
from dago_cli.checks.junit import fit_text
from dago_cli.checks.results import CheckAttempt, CheckResult, summary
from dago_cli.checks.trial import Trial
from dago_cli.core.runs import ToolCall

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --dim: light-dark(#5b6168, #a3aab2);
  --good: light-dark(#17702f, #62d083); --bad: light-dark(#b8231b, #ff8a80) }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
h1 { margin: 2rem 0 0 } h3, h4 { margin: .8rem 0 .2rem; font-size: 1em } p { margin: .3rem 0 }
.wide { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .35rem .8rem .35rem 0; border-bottom: 1px solid var(--line) }
th { text-transform: capitalize } td + td { white-space: nowrap }
section details { margin: .3rem 0 } summary { cursor: pointer }
main > details { border: 1px solid var(--line); border-radius: 6px; padding: .5rem 1rem;
  margin: .6rem 0; overflow-wrap: anywhere }
.sides { display: grid; grid-template-columns: repeat(auto-fit, minmax(16rem, 1fr)); gap: 1.5rem }
pre { white-space: pre-wrap; margin: .3rem 0; padding: .5rem .7rem; border-radius: 4px;
  background: #8882; font-size: .9em }
pre.prompt { background: none; border-left: 3px solid var(--line); border-radius: 0 }
.pass, .better { color: var(--good) } .fail, .worse { color: var(--bad) }
.dim, .skip, .same, .unclear { color: var(--dim) }
"""


def html_page(trials: Sequence[Trial]) -> bytes:
    root = Element("html", lang="en")
    head = SubElement(root, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy"}, content=_POLICY)
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"Checks of {', '.join(trial.name for trial in trials)}")
    SubElement(head, "style").text = _STYLE
    main = SubElement(SubElement(root, "body"), "main")
    for trial in trials:
        _trial(main, trial)
    return b"<!doctype html>\n" + bytes(tostring(root, encoding="utf-8", method="html")) + b"\n"


def _trial(main: Element, trial: Trial) -> None:
    _add(main, "h1", trial.name)
    _add(main, "p", summary(trial.results), "fail" if trial.error else "pass")
    then = trial.against
    if then:
        compared = f"Each cell gives {then.revision} ({then.commit[:7]}), then the folder."
        _add(main, "p", then.obstacle or compared, "dim")
    _add(main, "p", "Tokens, cost and seconds are the means of one run.", "dim")
    if trial.differs:
        _add(main, "p", "The folder differs from the deployed agent that was tested.", "fail")
    _table(_add(main, "div", style="wide"), table_rows(trial.as_json()))
    for place, result in enumerate(trial.results):
        sides = {"": result}
        if then and then.results:
            sides = {f"At {then.revision}": then.results[place], "In the folder": result}
        _check(main, result, sides)


def _table(parent: Element, rows: Sequence[Sequence[str]]) -> None:
    used = [place for place in range(len(COLUMNS)) if any(row[place] for row in rows)]
    table = SubElement(parent, "table")
    heading = SubElement(table, "tr")
    for place in used:
        _add(heading, "th", COLUMNS[place])
    for row in rows:
        line = SubElement(table, "tr")
        for place in used:
            is_verdict = COLUMNS[place] == "change" and row[place] != NOT_JUDGED
            _add(line, "td", row[place], row[place] if is_verdict else "")


def _check(main: Element, result: CheckResult, sides: Mapping[str, CheckResult]) -> None:
    worth_a_look = result.failed or len({side.passes for side in sides.values()}) > 1
    box = SubElement(main, "details", {"open": ""} if worth_a_look else {})
    verdict = ("skip", "skip") if result.skipped else _verdict(result)
    _add(SubElement(box, "summary"), "b", *verdict).tail = fit_text(f" {result.name}")
    columns = _add(box, "div", style="sides")
    for title, side in sides.items():
        column = SubElement(columns, "section")
        if title:
            _add(column, "h3", title)
        if len(side.attempts) < 2:
            _attempt(column, side, side.typical)
            continue
        for number, attempt in enumerate(side.attempts, 1):
            one = SubElement(column, "details", {"open": ""} if attempt is side.typical else {})
            word, style = _verdict(attempt)
            _add(one, "summary", f"Run {number}: {word}", style)
            _attempt(one, side, attempt)


def _verdict(outcome: CheckResult | CheckAttempt) -> tuple[str, str]:
    """The word and its style."""
    if outcome.passed:
        return "pass", "pass"
    return "fail" if outcome.judged else NOT_JUDGED, "fail"


def _attempt(parent: Element, result: CheckResult, attempt: CheckAttempt) -> None:
    for turn, run in zip(result.check.turns, attempt.turns, strict=False):
        _add(parent, "pre", turn.prompt, "prompt")
        for call in run.tool_calls:
            _call(parent, call)
        _add(parent, "pre", run.response or "(no reply)")
    for failure in attempt.reasons:
        _add(parent, "p", failure, "fail")
    for text in (*(f"Grader: {g.reason}" for g in attempt.grades if g.passed), *attempt.notes):
        _add(parent, "p", text, "dim")


def _call(parent: Element, call: ToolCall) -> None:
    """A call that has a result opens to show it."""
    who = f"{call.subagent}: " if call.subagent else ""
    text = f"{who}{call.name} {json.dumps(call.args, ensure_ascii=False)}"
    if call.failed:
        text += " (failed)"
    if call.result is None:
        _add(_add(parent, "p", style="dim"), "code", text)
        return
    box = SubElement(parent, "details")
    _add(_add(box, "summary", style="dim"), "code", text)
    _add(box, "pre", call.result or "(empty)")


def _add(parent: Element, tag: str, text: str = "", style: str = "") -> Element:
    element = SubElement(parent, tag, {"class": style} if style else {})
    element.text = fit_text(text)
    return element
