"""Searching a reply for a regular expression that may never finish."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Sequence

SECONDS = 2

# `re` cannot be interrupted, and other engines read some patterns differently. So it runs in a
# process of its own, whose watchdog ends it even if dago is killed first.
_SEARCH = """
import faulthandler, json, re, sys
patterns, text, seconds = json.load(sys.stdin)
for pattern in patterns:
    faulthandler.dump_traceback_later(seconds, exit=True)
    print(int(re.search(pattern, text) is not None), flush=True)
"""


def search(patterns: Sequence[str], text: str) -> list[bool]:
    """Whether each pattern is found. The list ends before the first one that takes too long."""
    if not patterns:
        return []
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _SEARCH],
        input=json.dumps([patterns, text, SECONDS]).encode(),
        capture_output=True,
    )
    return [answer == b"1" for answer in done.stdout.split()]
