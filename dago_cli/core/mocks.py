"""What a tool answers when it is not really called."""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import NamedTuple

NOT_MOCKED = "not_mocked"  # the code of a run that ended at a call for which it had no mock


class MockResult(NamedTuple):
    text: str
    failed: bool = False


# By the tool's real name: one result for all its calls, or a list with one for each call.
Mocks = Mapping[str, MockResult | list[MockResult]]
# By the name that a model calls it: the real name of that tool, for each role that has one.
RealNames = Mapping[str, Set[str]]


def is_mocked(name: str, tools: RealNames, mocks: Mocks) -> bool:
    """Whether a mock answers a call to this name, whichever role makes it."""
    return name in tools and tools[name] <= mocks.keys()
