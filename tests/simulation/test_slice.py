from collections import Counter

import pytest

from dago_cli.deploy import create, plan
from tests.simulation.schedule import run_schedule, try_schedule


@pytest.mark.parametrize(
    "first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(40, 200, 40))]
)
def test_the_three_promises_hold(first):
    total = sum(map(run_schedule, range(first, first + 40)), Counter())
    assert all(total[name] for name in ("faults", "killed", "file edits", "stopped by drift"))


def test_a_seed_repeats_exactly():
    assert [run_schedule(seed) for seed in range(6)] == [run_schedule(seed) for seed in range(6)]


@pytest.mark.parametrize(
    ("owner", "guard", "complaint"),
    [
        (plan.Plan, "require_deployable", "lost"),
        (create.Creator, "_settle", "a duplicate was left"),
    ],
)
def test_it_notices_a_guard_that_is_gone(monkeypatch, owner, guard, complaint):
    monkeypatch.setattr(owner, guard, lambda *args, **kwargs: True)
    assert any(complaint in str(try_schedule(seed)) for seed in range(200))
