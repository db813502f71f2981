"""Live progress over many agents, on a terminal only."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dago_cli.ui.output import Output
from dago_cli.ui.text import one_line


@contextmanager
def progress(out: Output, doing: str, total: int) -> Iterator[Callable[[str], None]]:
    """Gives a function to call, from any thread, with the name of each agent that is done."""
    lock, done, is_over = threading.Lock(), [], False

    def advance(name: str) -> None:
        with lock:
            done.append(name)
            if not is_over:  # after Ctrl-C, work that was under way still ends
                draw(f"  {one_line(name)}")

    def draw(latest: str) -> None:
        filled = 20 * len(done) // max(total, 1)
        out.status(f"{doing} [{'#' * filled:.<20}] {len(done)}/{total}{latest}")

    draw("")
    try:
        yield advance
    finally:
        with lock:
            is_over = True
            out.status("")
