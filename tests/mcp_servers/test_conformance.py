"""The client scenarios of the official MCP conformance suite."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import node

# Each has the words that dago ends with.
EXPECTED_FAILURES = {
    # Its metadata names another issuer than the one that was asked, which RFC 8414 forbids.
    # To pass, dago would have to drop that check.
    "auth/2025-03-26-oauth-metadata-backcompat": "has a different issuer",
    # An extension, in which a company's identity provider exchanges a user's token. dago has none.
    "auth/cross-app-access-complete-flow": "unsupported_grant_type",
    # A server may not question the user: runs have nobody to ask, and dago offers no elicitation.
    "elicitation-sep1034-client-defaults": "called",
}

# Here the right thing is to stop.
REFUSALS = {
    "auth/resource-mismatch": "describes another URL",
    "auth/scope-retry-limit": "wants scopes that its login lacks",
}

# It times a reconnection to a fraction of a second, while all scenarios run at once.
_TIMED_CHECK = "client-sse-retry-timing"

# The suite listens on every interface, so it gets a network that has only loopback.
_ISOLATED = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--unshare-pid", "--die-with-parent"]


@pytest.mark.slow
def test_the_client_scenarios(tmp_path):
    suite = node.program("@modelcontextprotocol/conformance")
    if not shutil.which("bwrap") or subprocess.run([*_ISOLATED, "true"]).returncode:
        pytest.skip("bubblewrap cannot make a network namespace here")
    results = tmp_path / "results"
    suite += ["client", "--suite", "all", "--timeout", "300000", "--output-dir", results]
    done = subprocess.run(
        [*_ISOLATED, sys.executable, "-m", "tests.support.conformance", tmp_path, *suite],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
    )
    faults = {}
    for path in results.rglob("checks.json"):
        scenario = path.parent.relative_to(results).as_posix().rsplit("-", 6)[0]
        checks = json.loads(path.read_bytes())
        failed = {check["id"] for check in checks if check["status"] in ("FAILURE", "WARNING")}
        faults[scenario] = failed - {_TIMED_CHECK}
    assert len(faults) == 26, done.stdout + done.stderr

    # Some scenarios find no fault in a client that does nothing, so dago's own outcome counts too.
    outcomes = {name: (tmp_path / "homes" / name / "outcome").read_text() for name in faults}
    for name, outcome in outcomes.items():
        assert (EXPECTED_FAILURES | REFUSALS).get(name, "called") in outcome, name
    assert {name for name in faults if faults[name]} == EXPECTED_FAILURES.keys(), faults
    assert sum(name.startswith("auth/") and not faults[name] for name in faults) == 20
