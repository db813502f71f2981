from collections import Counter

import pytest

from tests.simulation.scenario import run_scenario
from tests.simulation.worlds import WORLDS


def run_all(world, seeds):
    outcomes = {seed: run_scenario(world, seed) for seed in seeds}
    assert {seed: outcome.broken for seed, outcome in outcomes.items() if outcome.broken} == {}
    return sum((outcome.tally for outcome in outcomes.values()), Counter())


@pytest.mark.parametrize("world", WORLDS)
def test_the_promises_hold(world):
    first = 2 * list(WORLDS).index(world)
    assert run_all(world, range(first, first + 2))["runs of deploy"]


@pytest.mark.slow
@pytest.mark.parametrize("world", WORLDS)
def test_the_promises_hold_for_every_command(world):
    tally = run_all(world, range(20, 45))
    commands = ("adopt", "deploy --all", "deploy --verify", "pull", "rollback")
    events = (
        "runs killed",
        "outside edits",
        "verifications failed",
        "final deploys stopped by drift",
        *(["rollouts started"] if WORLDS[world].has_candidates else []),
    )
    assert [
        name for name in (*(f"runs of {c}" for c in commands), *events) if not tally[name]
    ] == []


@pytest.mark.parametrize(
    "world", [w if w == "local" else pytest.param(w, marks=pytest.mark.slow) for w in WORLDS]
)
def test_a_seed_repeats_exactly(world):
    """It takes one with `deploy --all`, whose projects run side by side."""
    outcomes = ((seed, run_scenario(world, seed)) for seed in range(10, 60))
    seed, first = next(
        (seed, each) for seed, each in outcomes if each.tally["runs of deploy --all"]
    )
    assert run_scenario(world, seed) == first


@pytest.mark.slow
def test_an_edit_that_a_failed_deploy_left_on_a_subagent_may_stop_the_next():
    assert run_all("claude", [750])["final deploys stopped by drift"]


@pytest.mark.slow
def test_a_pulled_subagent_may_bring_a_model_of_its_own():
    assert run_all("claude", [9067])["pulls that took an edit"]
