"""Showing that this process lives, and noticing the others that do not.

Each replica counts up a number in its row. One whose number stands still while another watches for
`dead_after` seconds is removed, which takes its runs from it. No two clocks need to agree.
"""

from __future__ import annotations

import uuid
from contextlib import closing
from datetime import UTC, datetime
from time import monotonic

from dago_cli.core.errors import WorkspaceError
from dago_cli.service.store.database import Database, as_text
from dago_cli.service.store.location import open_database


class Replica:
    """This process, as one of those that share the database.

    `up_since` is when this process last began to reach the database without a break.
    """

    def __init__(self, database: Database, dead_after: float) -> None:
        self.id = str(uuid.uuid4())
        self.up_since = datetime.now(UTC)
        # Its own connection, so that a replica under load does not look dead.
        self._database = open_database(database.location)
        self._dead_after = dead_after
        self._seen: dict[str, tuple[int, float]] = {}  # each one's number, and since when
        self._last = monotonic()
        self._cut_off = False

    def beat(self) -> list[str]:
        """Call it every second. Gives the replicas that it removed."""
        try:
            beats = self._exchange()
        except WorkspaceError:
            self._cut_off = True
            raise
        now = monotonic()
        # After an outage the others were not silent but unheard, so they are watched afresh.
        if self._cut_off or now - self._last > self._dead_after / 2:
            self._seen, self.up_since = {}, datetime.now(UTC)
        self._last, self._cut_off = now, False
        self._seen = {
            other: seen if (seen := self._seen.get(other)) and seen[0] == count else (count, now)
            for other, count in beats.items()
        }
        return [
            other
            for other, (count, since) in self._seen.items()
            if now - since >= self._dead_after and self._remove(other, count)
        ]

    def leave(self) -> None:
        with closing(self._database), self._database.write() as db:
            db.execute("DELETE FROM replicas WHERE id = ?", (self.id,))

    def _exchange(self) -> dict[str, int]:
        """A replica that was taken for dead joins again here, without its runs."""
        with self._database.write(exclusive=False) as db:
            db.execute(
                "INSERT INTO replicas VALUES (?, 0, ?)"
                " ON CONFLICT (id) DO UPDATE SET beats = replicas.beats + 1",
                (self.id, as_text()),
            )
            return dict(db.execute("SELECT id, beats FROM replicas").fetchall())

    def _remove(self, other: str, count: int) -> bool:
        with self._database.write() as db:
            query = "DELETE FROM replicas WHERE id = ? AND beats = ?"
            return bool(db.execute(query, (other, count)).rowcount)
