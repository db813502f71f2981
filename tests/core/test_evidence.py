"""Seeded rollouts, judged as the server judges them. docs/rollouts.md quotes the figures."""

import random

import pytest

from dago_cli.core.evidence import Evidence, recent_share

pytestmark = pytest.mark.slow


def withdrawn_after(seed, rates, *, runs, measures=6, share=0.1):
    """The candidate's runs at its withdrawal, or None. `rates` gives each measure's, by side."""
    chance = random.Random(seed).random
    evidence, recent, candidate_runs = [Evidence()] * measures, share, 0
    while candidate_runs < runs:
        side = chance() < share
        candidate_runs += side
        recent = recent_share(recent, of_candidate=side)
        for n, rate in enumerate(rates(side, candidate_runs)):
            if chance() < rate:
                evidence[n] = evidence[n].after_failure(of_candidate=side, share=max(share, recent))
                if evidence[n].is_conclusive(measures=measures):
                    return candidate_runs
    return None


def withdrawn(rates, *, rollouts=1000, **options):
    ends = [withdrawn_after(seed, rates, **options) for seed in range(rollouts)]
    return sum(end is not None for end in ends) / rollouts


def test_a_bad_candidate_is_withdrawn_within_50_of_its_runs():
    assert withdrawn(lambda candidate, _: [0.3 if candidate else 0.02], runs=50) >= 0.95


def test_an_equal_candidate_with_five_monitors_is_seldom_withdrawn():
    assert withdrawn(lambda *_: [0.02] * 6, runs=1000) <= 0.05


def test_an_outage_of_both_sides_is_no_reason():
    def rates(_, runs):
        return [1.0 if 20 <= runs < 60 else 0.02]

    assert withdrawn(rates, rollouts=300, runs=100, measures=1) <= 0.05


def test_an_outage_does_not_hide_a_bad_candidate():
    def rates(candidate, runs):
        return [1.0 if runs < 50 else 0.3 if candidate else 0.02]

    assert withdrawn(rates, rollouts=300, runs=150) >= 0.95
