"""`dago doctor`: running every check."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

from dago_cli.config.resolve import Resolver
from dago_cli.core.errors import DagoError, MissingExtraError
from dago_cli.core.hints import invocation
from dago_cli.doctor import machine
from dago_cli.doctor.finding import Finding, fail, failure, run_check, skip
from dago_cli.doctor.online import check_online
from dago_cli.doctor.redact import path_secrets, redacted
from dago_cli.doctor.setup import Setup, check_config, check_env_files
from dago_cli.project.model import Project


def diagnose(
    folder: Path,
    resolver: Resolver,
    *,
    workspace: str | None,
    env: str | None,
    online: bool,
    model: bool = False,
) -> list[Finding]:
    """Findings that are safe to paste. Without `online` or `model`, no connection is made."""
    setup = Setup(folder, resolver, workspace, env)
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "install": machine.check_install,
        "config": check_config,
        "env_files": lambda: check_env_files(folder),
        "permissions": lambda: machine.check_permissions(folder),
        "project": setup.check_project,
        "credentials": setup.check_credentials,
        "environment": setup.check_guard,
        "keyring": setup.check_keyring,
        "proxy": machine.check_proxy,
        "ca": machine.check_ca,
        "pins": machine.check_pins,
        "local_workspace": machine.check_local_workspace,
        "local_extra": lambda: machine.check_local_extra(wanted=setup.runs_here),
        "sandbox": lambda: machine.check_sandbox(wanted=setup.runs_here and setup.has_sandbox),
    }
    findings = [finding for name, check in checks.items() for finding in run_check(name, check)]
    if online:
        # A server's error can repeat the path that it was asked for.
        secrets = path_secrets(setup.target.endpoint) if setup.target else set()
        with invocation(env_workspace=setup.target.name if setup.target else None):
            findings += [redacted(finding, secrets) for finding in check_online(setup)]
    if model:
        findings += _check_models(setup.project)
    return [redacted(finding) for finding in _once(findings)]


def _check_models(project: Project | None) -> list[Finding]:
    if project is None:
        return [fail("model", "No valid project names a model.", "Mend it, or pass --dir.")]
    try:
        from dago_cli.doctor.model import check_models

        return check_models(project)
    except ImportError:
        return [failure("model", MissingExtraError("Trying a model", "local"))]
    except DagoError as error:
        return [failure("model", error)]


def _once(findings: list[Finding]) -> Iterable[Finding]:
    """The findings without repeats, since a broken file fails every check that reads it."""
    first: dict[str, str] = {}
    for finding in findings:
        earlier = finding.check
        if finding.status == "fail":
            earlier = first.setdefault(finding.message, finding.check)
        if earlier == finding.check:
            yield finding
        else:
            yield skip(finding.check, "Not checked.", f"Mend the failure of `{earlier}` first.")
