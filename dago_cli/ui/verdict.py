"""What `deploy --verify` found, for people and as JSON."""

from __future__ import annotations

from typing import Any

from dago_cli.core.errors import ChecksFailedError
from dago_cli.deploy.flow import Deployed
from dago_cli.deploy.verify import Verdict
from dago_cli.ui.checks import show_checks
from dago_cli.ui.deployed import deployed_fields
from dago_cli.ui.output import Output


def show_verdict(out: Output, verdict: Verdict) -> None:
    if verdict.checks:
        out.line()
        show_checks(out, verdict.checks)


def verified_fields(deployed: Deployed, verdict: Verdict) -> dict[str, Any]:
    """Raises, with the same fields, if the agent failed."""
    fields = deployed_fields(deployed) | {
        "checks": [result.as_json() for result in verdict.checks],
        "restored": verdict.restored is not None,
    }
    if verdict.restored:
        fields["revision"] = verdict.restored.agent.revision
    if verdict.failure:
        env = deployed.plan.identity.flag
        raise ChecksFailedError(
            f"{verdict.failure}\n{verdict.remedy}",
            hint=f"`dago history{env}` shows the deploys, and `dago test{env}` checks again.",
            details=fields,
        )
    return fields
