"""`dago doctor --probe`."""

from __future__ import annotations

from pathlib import Path

from dago_cli.commands.app import App
from dago_cli.commands.signals import terminate_as_interrupt
from dago_cli.core.errors import DagoError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.core.words import count
from dago_cli.deploy.context import guard_workspace
from dago_cli.doctor.finding import failure
from dago_cli.doctor.probe import Probe, Tried, error_words
from dago_cli.doctor.redact import origin, path_secrets, redacted
from dago_cli.project.load.loader import load_home, load_ref
from dago_cli.ui.output import Output
from dago_cli.ui.prompts import confirm
from dago_cli.version import __version__
from dago_cli.workspace.base import Workspace

_STYLES = {"held": "good", "did_not_hold": "bad", "could_not_tell": "warn"}


def run_probe(app: App, folder: Path, env: str | None, name: str | None, *, yes: bool) -> None:
    out, home = app.out, load_ref(folder, env=env) if env else load_home(folder, None)
    workspace = app.workspace(name, home)
    guard_workspace(home, workspace.target)
    probe, tried = _prepare(workspace), []
    if probe.probes.assumptions:
        confirm(_question(probe, workspace), yes=yes)
        tried = _run(out, probe)
    _show(out, tried, workspace.api)
    _conclude(out, probe, tried, workspace.api)


def _prepare(workspace: Workspace) -> Probe:
    try:
        return Probe(workspace)
    except WorkspaceError as error:
        safe = redacted(failure("probe", error), path_secrets(workspace.target.endpoint))
        raise DagoError(safe.message, hint=safe.fix, code=error.code) from error


def _question(probe: Probe, workspace: Workspace) -> str:
    removes = "archives" if workspace.agents.capabilities.archives else "deletes"
    earlier = f", with {count(len(probe.leftovers), 'agent')} left by an earlier probe"
    return (
        f"This makes {probe.probes.makes} at {origin(workspace.target.endpoint)}, and {removes} "
        f"what it made{earlier if probe.leftovers else ''}. It calls no model. Go on?"
    )


def _run(out: Output, probe: Probe) -> list[Tried]:
    try:
        with terminate_as_interrupt():
            return probe.run(lambda assumption: out.status(f"Trying {assumption.id}..."))
    finally:
        if gone := probe.leftovers - set(probe.left):
            out.note(f"Removed {count(len(gone), 'agent')} left by an earlier probe.")
        for agent_id in probe.left:
            delete = suggest("agents delete", agent_id)
            out.warn(f"A scratch agent could not be removed. Probe again, or run:\n    {delete}")
        if probe.fault:
            words = error_words(probe.fault)
            out.warn(f"The clean-up may have missed something ({words}). Probe again to finish it.")


def _show(out: Output, tried: list[Tried], api: str) -> None:
    if not tried:
        out.line("dago assumes nothing about this workspace, so there is nothing to try.")
        return
    out.line((f"dago {__version__} on the {api} API", "strong"))
    for row in tried:
        assumption, (result, detail) = row.assumption, row.outcome
        needed = (" (a deploy needs it)", "dim") if assumption.needed else ""
        out.line((f"{result.replace('_', ' '):<16}", _STYLES[result]), assumption.id, needed)
        if result != "held":
            out.detail(f"Assumed: {assumption.text}", "dim")
        if detail:
            out.detail(detail)


def _conclude(out: Output, probe: Probe, tried: list[Tried], api: str) -> None:
    broken = [row.assumption.id for row in tried if row.breaks_deploys]
    is_clean = not (probe.left or probe.fault)
    result = {
        "ok": is_clean and not broken,
        "api": api,
        "assumptions": [
            {"id": a.id, "text": a.text, "needed": a.needed, **row.outcome._asdict()}
            for row in tried
            for a in [row.assumption]
        ],
        "leftovers_removed": len(probe.leftovers - set(probe.left)),
        "left_behind": probe.left,
    }
    if broken:
        raise DagoError(
            f"{count(len(broken), 'assumption')} that a deploy needs did not hold: "
            f"{', '.join(broken)}.",
            hint="Send this output to dago's maintainers. It is safe to paste.",
            code="probe_failed",
            details=result,
        )
    if not is_clean:
        raise DagoError("The clean-up did not finish.", code="probe_leftovers", details=result)
    out.data(result)
    unsure = [r for r in tried if r.assumption.needed and r.outcome.result == "could_not_tell"]
    if unsure:
        out.line(f"\n{count(len(unsure), 'assumption')} that a deploy needs could not be tried.")
    elif tried:
        out.line("\nAll that a deploy needs held.")
