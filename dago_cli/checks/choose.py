"""Which checks `dago test` runs."""

from __future__ import annotations

from collections.abc import Sequence

from dago_cli.checks.file import load_checks
from dago_cli.checks.model import Check
from dago_cli.core.errors import DagoError, UsageError
from dago_cli.project.findings import closest
from dago_cli.project.model import ProjectRef
from dago_cli.system.paths import shown_path
from dago_cli.workspace.agents import Warn


def choose_checks(
    refs: Sequence[ProjectRef], only: Sequence[str], warn: Warn
) -> list[tuple[ProjectRef, list[Check]]]:
    """The projects that have checks to run, with those checks."""
    found = [(ref, load_checks(ref.root)) for ref in refs]
    if not (names := [check.name for _, checks in found for check in checks]):
        raise DagoError(
            "The project has no checks." if len(refs) == 1 else "No project has checks.",
            hint="Write one in checks.toml:\n"
            '    [[check]]\n    name = "greets"\n    prompt = "Say hello."\n'
            '    matches = ["(?i)hello"]',
            code="no_checks",
            details={"checks": []},
        )
    for name in only:
        if name not in names:
            guess = closest(name, names) or next((n for n in names if name in n), None)
            hint = f'Did you mean "{guess}"?' if guess else "checks.toml has the names."
            raise UsageError(f'No check is named "{name}".', hint=hint)
    for ref in (ref for ref, checks in found if not checks):
        warn(f"{shown_path(ref.root)} has no checks.")
    chosen = [(ref, [c for c in checks if not only or c.name in only]) for ref, checks in found]
    return [(ref, checks) for ref, checks in chosen if checks]
