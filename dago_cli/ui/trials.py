"""What `dago test` found: on the screen, as JSON and in files."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dago_cli.checks.compare import COLUMNS, NOT_JUDGED, comparisons, differing_replies
from dago_cli.checks.html_report import html_page
from dago_cli.checks.junit import junit_xml
from dago_cli.checks.results import summary
from dago_cli.checks.trial import Trial
from dago_cli.core.documents import Json
from dago_cli.core.errors import DagoError
from dago_cli.core.words import count
from dago_cli.project.model import ProjectRef
from dago_cli.system.paths import shown_path
from dago_cli.ui import exits
from dago_cli.ui.checks import show_checks, show_reply
from dago_cli.ui.output import Output, Span, error_fields
from dago_cli.ui.text import one_line

_STYLES = {"better": "good", "worse": "bad", NOT_JUDGED: "warn"}


def announce(out: Output, trials: Sequence[Trial], repeat: int) -> None:
    for trial in trials:
        times = f" {repeat} times" if repeat > 1 else ""
        subject = trial.name if trial.suite.agent_id else f"a draft of {trial.name}"
        also = f" and on {trial.against.revision}" if trial.against and trial.against.suite else ""
        checks = count(len(trial.suite.checks), "check")
        out.note((one_line(f"Running {checks}{times} on {subject}{also}..."), "dim"))


def report_one(out: Output, trial: Trial, *, junit: Path | None, html: Path | None) -> Json:
    """Print one agent's results and write the report files. Returns the JSON."""
    fields = trial.as_json()
    _show(out, trial, fields)
    _write({trial.name: trial}, fields, junit, html)
    return fields


def report_all(
    out: Output,
    trials: Sequence[Trial],
    failures: Sequence[tuple[ProjectRef, DagoError]],
    *,
    junit: Path | None,
    html: Path | None,
) -> int:
    """Report on many agents, and return the worst exit code. `failures` could not start."""
    entries = []
    rows: list[Sequence[Span]] = []
    for trial in trials:
        out.line((one_line(f"Checks of {trial.name}:"), "strong"))
        _show(out, trial, fields := trial.as_json())
        out.line()
        entries.append(_entry(trial.folder, trial.name, trial.error) | fields)
        rows.append([trial.name, (summary(trial.results), "bad" if trial.error else "good")])
    for ref, error in failures:
        out.error(error, folder=shown_path(ref.root))
        entries.append(_entry(ref.root, ref.name, error) | {"passed": False})
        rows.append([ref.name, ("Not run.", "bad")])
    out.overview(["agent", "checks"], rows)
    failed = sum("error" in entry for entry in entries)
    report = {"passed": not failed, "projects": sorted(entries, key=lambda entry: entry["dir"])}
    _write({shown_path(trial.folder): trial for trial in trials}, report, junit, html)
    if failed:
        out.error(overall := DagoError(f"{failed} of {count(len(entries), 'agent')} did not pass."))
        report |= error_fields(overall)
    out.data(report)
    return exits.worst(entry["exit_code"] for entry in entries)


def _entry(folder: Path, name: str, error: DagoError | None) -> dict[str, Any]:
    code = exits.exit_code(error) if error else exits.DONE
    known = {"dir": shown_path(folder), "name": name, "exit_code": code}
    return known | (error_fields(error) if error else {})


def _show(out: Output, trial: Trial, fields: dict[str, Any]) -> None:
    show_checks(out, trial.results)
    if not (trial.against and trial.against.results):
        return
    revision = one_line(trial.against.revision)
    if revision == trial.against.commit:
        revision = revision[:7]
    if replies := differing_replies(fields):
        out.line("\n", ("Replies that differ", "strong"))
    for name, old, new in replies:
        out.line(f"  {one_line(name)}")
        with out.folded(f"replies to {name}"):
            show_reply(out, revision, old)
            show_reply(out, "Folder", new)
    unjudged = (check for check in fields["against"]["checks"] if not check["judged"])
    for reason in dict.fromkeys(text for check in unjudged for text in check["failures"]):
        out.warn(f"{revision}: {reason}")
    out.line("\n", ("Comparison", "strong"), (" (tokens, cost and seconds of a mean run)", "dim"))
    rows = comparisons(fields)
    table: list[Sequence[Span]] = []
    for check, (before, after), change in rows:
        verdict = (change, _STYLES.get(change, "dim"))
        # A line for each side, since both in one would not fit a terminal.
        table.append([check, revision, *before, ""])
        table.append(["" if out.is_terminal else check, "folder", *after, verdict])
    out.table([COLUMNS[0], "version", *COLUMNS[1:]], table)
    if any(row.change == "unclear" for row in rows):
        out.note(("An unclear change could be chance. A higher --repeat tells more.", "dim"))


def _write(
    trials: dict[str, Trial], fields: dict[str, Any], junit: Path | None, html: Path | None
) -> None:
    files = {junit: junit_xml({name: t.results for name, t in trials.items()})} if junit else {}
    files |= {html: html_page(list(trials.values()))} if html else {}
    for path, content in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as cause:
            message = f"The report {path} cannot be written: {cause.strerror}."
            raise DagoError(message, code="system", details=fields) from cause
