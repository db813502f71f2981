from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import click

from dago_cli.commands.app import App, Command, project_options, refuse_together, yes_option
from dago_cli.commands.probe import run_probe
from dago_cli.core.errors import DagoError
from dago_cli.core.words import count
from dago_cli.doctor.diagnose import diagnose
from dago_cli.doctor.finding import Finding
from dago_cli.ui.output import Output

_STYLES = {"ok": "good", "skip": "dim", "warn": "warn", "fail": "bad"}


@click.command(
    "doctor",
    cls=Command,
    examples=["dago doctor", "dago doctor --online -w staging", "dago doctor --probe --yes"],
)
@click.option("--online", is_flag=True, help="Also try the network, the key and the MCP servers.")
@click.option(
    "--model", is_flag=True, help="Also ask the project's models to call a tool, with your key."
)
@click.option(
    "--probe", is_flag=True, help="Try what dago assumes of the service, on a scratch agent."
)
@yes_option
@project_options
def command(
    app: App,
    online: bool,
    model: bool,
    probe: bool,
    yes: bool,
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> None:
    """Check the set-up and say how to mend it.

    The output is safe to paste: it holds no key or header value, and of a URL only the host.
    """
    if probe:
        refuse_together("--probe", online=online, model=model)
        run_probe(app, folder, env, workspace, yes=yes)
        return
    findings = diagnose(
        folder, app.resolver, workspace=workspace, env=env, online=online, model=model
    )
    width = max(len(finding.check) for finding in findings)
    for finding in findings:
        _show(app.out, finding, width)
    failed = [finding.check for finding in findings if finding.status == "fail"]
    result = {"ok": not failed, "online": online, "findings": [asdict(f) for f in findings]}
    if failed:
        names = list(dict.fromkeys(failed))
        raise DagoError(
            f"{count(len(names), 'check')} failed: {', '.join(names)}.",
            code="doctor_failed",
            details=result,
        )
    app.out.data(result)
    app.out.line("\nNo check failed." + ("" if online else " --online also tries the workspace."))


def _show(out: Output, finding: Finding, width: int) -> None:
    indent = width + 8
    text = finding.message + (f"\nfix: {finding.fix}" if finding.fix else "")
    first, *rest = text.splitlines()
    status = (f"{finding.status:<6}", _STYLES[finding.status])
    out.line(status, (f"{finding.check:<{width}}  ", "strong"), first, indent=indent)
    for line in rest:
        if line.startswith("    "):  # a command, to be copied whole
            out.verbatim(" " * indent, line[2:])
        else:
            out.line(" " * indent, line, indent=indent)
