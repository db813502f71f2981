"""Filtering, sorting and paging the agents of a database, as LangSmith's lists do."""

from collections.abc import Sequence
from dataclasses import dataclass

from dago_cli.service.store.agent_rows import _HOLDS, Record, _folded, _record
from dago_cli.service.store.agents import AgentStore

SORT_COLUMNS = {"created_at": "created_at", "updated_at": "updated_at", "name": "folded_name"}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which agents to list. A filter that is None takes all."""

    name: str | None = None
    ids: tuple[str, ...] | None = None
    archived: bool | None = None
    owner: str | None = None
    visibility: str | None = None
    sort_by: str = "updated_at"
    descending: bool = True
    after: tuple[str, str] | None = None
    limit: int | None = None


def select(store: AgentStore, selection: Selection) -> list[Record]:
    column = SORT_COLUMNS[selection.sort_by]
    order, beyond = ("DESC", "<") if selection.descending else ("ASC", ">")
    filters: list[tuple[str, Sequence[object]]] = [("live = 1", ())]
    if selection.name:
        filters.append((_HOLDS.format("folded_name"), [_folded(selection.name)]))
    if selection.archived is not None:
        filters.append((f"archived_at IS {'NOT ' * selection.archived}NULL", ()))
    if selection.ids:
        filters.append((f"id IN ({', '.join('?' * len(selection.ids))})", selection.ids))
    for name, value in (("owner", selection.owner), ("visibility", selection.visibility)):
        if value is not None:
            filters.append((f"{name} = ?", [value]))
    if selection.after:
        filters.append((f"({column}, id) {beyond} (?, ?)", selection.after))
    limit = "" if selection.limit is None else f" LIMIT {selection.limit:d}"
    with store.database.read() as db:
        rows = db.execute(
            f"SELECT * FROM agents WHERE {' AND '.join(test for test, _ in filters)}"
            f" ORDER BY {column} {order}, id {order}{limit}",
            [value for _, values in filters for value in values],
        ).fetchall()
    return [_record(row) for row in rows]


def position(record: Record, sort_by: str) -> tuple[str, str]:
    """An agent's place in a sorted list, for `Selection.after`."""
    value = _folded(record.document["name"]) if sort_by == "name" else getattr(record, sort_by)
    return value, record.id
