import json

import pytest

from tests.simulation.guards import GUARDS, SEARCHED, SEEDS, noticing


@pytest.mark.slow
@pytest.mark.parametrize("name", GUARDS)
def test_the_simulation_notices_a_guard_that_is_gone(name):
    """The noted seeds only save time. Where they have gone stale, this searches on."""
    seeds = [*json.loads(SEEDS.read_text()).get(name, ()), *range(SEARCHED)]
    assert next(noticing(GUARDS[name], seeds), None) is not None
