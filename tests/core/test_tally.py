"""When a tally withdraws a candidate, and when it holds its promotion back."""

import pytest

from dago_cli.core.monitors import Monitor
from dago_cli.core.tally import RUNS, Tally


def tally_of(candidate, live, share=0.5, monitors=()):
    """Each side is its failures and its runs, each on a thread of its own."""
    tally = Tally.begin(monitors, share)
    for of_candidate, (failures, runs) in ((False, live), (True, candidate)):
        for number in range(runs):
            tally.add_verdict(RUNS, number >= failures, of_candidate=of_candidate)
            if number < failures:
                tally.weigh_failure(RUNS, share, of_candidate=of_candidate)
    return tally


def test_the_reason_to_withdraw_has_the_figures_at_that_moment():
    tally = tally_of((9, 9), (0, 80), share=0.1)
    assert tally.withdrawal == "The candidate failed 3 of 3 runs, and the live revision 0 of 80."


@pytest.mark.parametrize(
    ("candidate", "live", "share"),
    [
        ((5, 5), (0, 2), 0.75),  # too few runs for the test
        ((1, 5), (0, 50), 0.1),
        ((60, 200), (0, 0), 1.0),  # nothing to compare with
        ((60, 200), (1, 1), 0.99),  # one failure on the live side excuses nothing
        ((2, 2), (18, 18), 0.1),  # an outage, in which it never worked
    ],
)
def test_a_failing_candidate_that_the_test_cannot_withdraw_is_not_promoted(candidate, live, share):
    tally = tally_of(candidate, live, share)
    assert tally.withdrawal is None
    assert f"The candidate failed {candidate[0]} of {candidate[1]} runs" in tally.doubt()


@pytest.mark.parametrize(
    ("candidate", "live"), [((0, 5), (0, 0)), ((6, 200), (36, 1800)), ((60, 200), (540, 1800))]
)
def test_a_candidate_that_does_as_well_as_the_live_revision_is_promoted(candidate, live):
    assert tally_of(candidate, live, share=0.1).doubt() is None


def test_a_monitor_that_mostly_gives_no_verdict_holds_the_promotion_back():
    tally = tally_of((0, 9), (0, 9), monitors=[Monitor("kind", rubric="Kind.")])
    doubts = [tally.doubt()]
    for passed in (True, None, True):
        tally.add_verdict(1, passed, of_candidate=True)
        doubts.append(tally.doubt())
    assert [doubt is not None for doubt in doubts] == [True, False, True, False]
