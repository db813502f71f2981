"""Running every check."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

from dago_cli.doctor import machine
from dago_cli.doctor.finding import Finding, run_check, skip
from dago_cli.doctor.inputs import Inputs, check_config, check_env_files
from dago_cli.doctor.online import check_online
from dago_cli.doctor.redact import path_secrets, redacted


def diagnose(
    folder: Path, *, workspace: str | None, env: str | None, online: bool
) -> list[Finding]:
    """Findings that are safe to paste. Without `online`, no connection is made."""
    inputs = Inputs(folder, workspace, env)
    checks: dict[str, Callable[[], Iterable[Finding]]] = {
        "install": machine.check_install,
        "config": check_config,
        "env_files": lambda: check_env_files(folder),
        "permissions": lambda: machine.check_permissions(folder),
        "project": inputs.check_project,
        "credentials": inputs.check_credentials,
        "environment": inputs.check_guard,
        "keyring": inputs.check_keyring,
        "proxy": machine.check_proxy,
        "ca": machine.check_ca,
        "pins": machine.check_pins,
        "local_workspace": machine.check_local_workspace,
        "local_extra": lambda: machine.check_local_extra(
            wanted=bool(inputs.target and inputs.target.is_local)
        ),
    }
    findings = [finding for name, check in checks.items() for finding in run_check(name, check)]
    if online:
        # A server's error can repeat the path that it was asked for.
        secrets = path_secrets(inputs.target.endpoint) if inputs.target else set()
        findings += [redacted(finding, secrets) for finding in check_online(inputs)]
    return [redacted(finding) for finding in _once(findings)]


def _once(findings: list[Finding]) -> Iterable[Finding]:
    """A broken file also stops the later checks that read it. It is reported by the first."""
    first: dict[str, str] = {}
    for finding in findings:
        earlier = finding.check
        if finding.status == "fail":
            earlier = first.setdefault(finding.message, finding.check)
        if earlier == finding.check:
            yield finding
        else:
            yield skip(finding.check, "Not checked.", f"Mend the failure of `{earlier}` first.")
