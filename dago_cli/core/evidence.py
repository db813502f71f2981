"""The sequential test that says whether a candidate fails more often than the live revision.

A side is drawn at random for each user, and for each thread that has no user. So if both sides are
equally good, a draw that fails is the candidate's with a chance equal to its share, however many
fail in an outage. The test bets against that on each of them. Under equal sides its winnings are a
supermartingale, which reaches 1/a with a chance of at most a, no matter how often it is looked at
(Ville's inequality).
"""

from __future__ import annotations

from dataclasses import dataclass

FALSE_ALARMS = 0.05  # the most that an equal candidate is withdrawn, over all measures together
_TIMES_WORSE = (2.0, 5.0, 15.0, 100.0)  # one bet for each
_RECENT_DRAWS = 200


@dataclass(frozen=True)
class Evidence:
    """The case against a candidate on one measure: failed runs, or one monitor."""

    failures: int = 0
    winnings: tuple[float, ...] = (0.0,) * len(_TIMES_WORSE)

    def after_failure(self, *, of_candidate: bool, share: float) -> Evidence:
        """Call it for a draw's first failure only, since its later ones are not independent."""
        number = self.failures + 1
        # The stakes add up to 1. Holding some back lets the test recover from a long outage.
        stake = 1 / (number * (number + 1)) / len(_TIMES_WORSE)
        winnings = tuple(
            (won + stake) * (times if of_candidate else 1) / (1 - share + share * times)
            for won, times in zip(self.winnings, _TIMES_WORSE, strict=True)
        )
        return Evidence(number, winnings)

    def is_conclusive(self, *, measures: int) -> bool:
        return sum(self.winnings) >= measures / FALSE_ALARMS


def recent_share(so_far: float, *, of_candidate: bool) -> float:
    """The candidate's share of recent draws, after one more.

    It exceeds the share that is set after that was lowered. Give `after_failure` the greater of
    the two, so that the threads which the candidate got before do not count against it.
    """
    return so_far + (of_candidate - so_far) / _RECENT_DRAWS
