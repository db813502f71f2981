"""The mark for tests that run commands under bubblewrap."""

import pytest

from dago_cli.runtime.sandbox.bubblewrap import sandbox_problem

_problem = sandbox_problem()

needs_sandbox = pytest.mark.skipif(
    _problem is not None, reason=f"{_problem.message} {_problem.hint}" if _problem else ""
)
