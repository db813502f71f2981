"""Waiting for a condition, however loaded the machine is."""

import time


def until(condition, seconds=60, *, every=0.02):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(every)
    return value
