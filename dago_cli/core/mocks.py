"""What a tool answers when it is not really called."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class MockResult(NamedTuple):
    text: str
    failed: bool = False


# By the tool's real name: one result for all its calls, or a list with one for each call.
Mocks = Mapping[str, MockResult | list[MockResult]]
