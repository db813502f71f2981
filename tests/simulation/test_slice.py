import pytest

from tests.simulation.schedule import run_schedule


@pytest.mark.parametrize("world", ["deepagents", "fleet"])
def test_the_promises_hold(world):
    assert [run_schedule(world, seed).broken for seed in range(6)] == [None] * 6
