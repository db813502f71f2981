"""What the service holds, and what all its resources share: ids, times, pages and metadata."""

import hashlib
import itertools
from datetime import UTC, datetime, timedelta
from operator import ge, gt, le, lt

from tests.support.claude.messages import require

ROUTES = []


def route(method, path, params=None):
    """Register `handler(state, request, *ids)`. `params` names the SDK's type for the request."""

    def register(handler):
        ROUTES.append((method, path, params, handler))
        return handler

    return register


class State:
    """Each table maps ids to the service's JSON, oldest first."""

    def __init__(self):
        self.agents = {}
        self.versions = {}  # of agents, by agent id
        self.skills = {}
        self.skill_versions = {}
        self.skill_files = {}  # by version id
        self.environments = {}
        self.vaults = {}
        self.credentials = {}
        self.tokens = {}  # by credential id
        self.deployments = {}
        self.deployment_runs = {}
        self.sessions = {}
        self.turns = []  # see turns.py
        self.refuses_downloads = False
        self.idles_after_asking = False
        self.closed = False
        self.clock = lambda: datetime.now(UTC)
        self._last = datetime.min.replace(tzinfo=UTC)
        self._numbers = itertools.count()

    def new_id(self, prefix):
        """The same in every run, and in no order."""
        return f"{prefix}_{hashlib.sha1(str(next(self._numbers)).encode()).hexdigest()[:24]}"

    def now(self):
        self._last = max(self.clock(), self._last + timedelta(microseconds=1))
        return self._last.strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    def add(self, table, prefix, kind, **fields):
        now = self.now()
        item = {"id": self.new_id(prefix), "type": kind, "created_at": now, "updated_at": now}
        table[item["id"]] = item = item | {"archived_at": None} | fields
        return item

    def archive(self, item):
        item["archived_at"] = item["archived_at"] or self.now()
        return item


def found(table, key):
    require(key in table, f"{key} was not found.", 404)
    return table[key]


def active(table, key):
    item = found(table, key)
    require(not item["archived_at"], f"{key} is archived.")
    return item


def page(items, query, *, most=100, order="desc", time="created_at"):
    """`items` come oldest first. The cursor is a time, so a create does not shift later pages."""
    limit = int(query.get("limit", 20))
    require(1 <= limit <= most, f"limit must be between 1 and {most}.")
    if query.get("include_archived") != "true":
        items = [item for item in items if not item.get("archived_at")]
    for holds in (gt, ge, lt, le):
        name = {ge: "gte", le: "lte"}.get(holds, holds.__name__)
        if bound := query.get(f"created_at[{name}]"):
            moment = datetime.fromisoformat(bound)
            items = [item for item in items if holds(datetime.fromisoformat(item[time]), moment)]
    newest_first = query.get("order", order) == "desc"
    items = list(items)[:: -1 if newest_first else 1]
    if cursor := query.get("page"):
        beyond = lt if newest_first else gt
        items = [item for item in items if beyond(item[time], cursor.removeprefix("page_"))]
    more = len(items) > limit
    return {"data": items[:limit], "next_page": f"page_{items[limit - 1][time]}" if more else None}


def merged_metadata(old, changes):
    merged = {key: value for key, value in (old | (changes or {})).items() if value is not None}
    require(len(merged) <= 16, "metadata: at most 16 keys.")
    require(all(0 < len(key) <= 64 for key in merged), "metadata: keys are 1 to 64 characters.")
    require(all(len(v) <= 512 for v in merged.values()), "metadata: values are 512 at most.")
    return merged
