"""What the file tools see: the thread's own files, and mounted folders."""

from __future__ import annotations

from collections.abc import Collection

from deepagents.backends import CompositeBackend, StateBackend, StoreBackend
from deepagents.backends.protocol import BackendProtocol
from langgraph.store.memory import InMemoryStore

from dago_cli.core.files import Files
from dago_cli.runtime.run_context import this_run


def mount(files: Files, memories: BackendProtocol | None) -> dict[str, BackendProtocol]:
    """Each run gets its own copy of the deployed files, since it can write to them."""
    routes: dict[str, BackendProtocol] = {} if memories is None else {"/memories/": memories}
    for folder in ("skills/", "subagents/"):
        routes[f"/{folder}"] = held = StoreBackend(
            store=InMemoryStore(), namespace=lambda _: ("files",)
        )
        held.upload_files(
            [
                (f"/{path.removeprefix(folder)}", content)
                for path, content in files.items()
                if path.startswith(folder)
            ]
        )
    return routes


class Folders(CompositeBackend):
    """Routes to what is mounted for the run that asks, or to the `only` folders of that."""

    def __init__(self, default: BackendProtocol | None = None, only: Collection[str] = ()) -> None:
        self.default = default or StateBackend()
        self.artifacts_root = "/"
        self._only = only

    @property
    def routes(self) -> dict[str, BackendProtocol]:  # type: ignore[override]
        try:
            routes = this_run().routes
        except (RuntimeError, KeyError):  # the harness asks as it compiles, before any run
            return {}
        return {path: routes[path] for path in self._only or routes if path in routes}

    @property
    def sorted_routes(self) -> list[tuple[str, BackendProtocol]]:  # type: ignore[override]
        return list(self.routes.items())  # none lies within another, so any order will do
