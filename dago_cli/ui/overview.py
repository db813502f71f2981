"""The closing table and the JSON of a command that works on many agents."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from dago_cli.core.errors import DagoError
from dago_cli.core.words import count
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.many import suggesting
from dago_cli.ui import exits
from dago_cli.ui.output import Output, Span, error_fields

T = TypeVar("T")
_FAILURES = {"drift": "drifted", "checks_failed": "failed checks"}


class ProjectRow(NamedTuple):
    fields: Mapping[str, Any]
    cells: Sequence[Span]
    exit_code: int = exits.DONE


class Overview:
    """Collects each agent's result, for the closing table, the JSON and the exit code."""

    def __init__(self, out: Output, headers: Sequence[str]) -> None:
        self.fields: dict[str, Any] = {}  # what the JSON holds beside `projects`
        self._out, self._headers = out, headers
        self._table: list[list[Span]] = []
        self._projects: list[dict[str, Any]] = []
        self._codes: list[int] = []
        self._failed = 0

    def add_projects(
        self,
        contexts: Sequence[DeployContext],
        results: Sequence[T | DagoError],
        describe: Callable[[DeployContext, T], ProjectRow],
    ) -> None:
        """`describe` prints a project's details, and gives its row or raises its error."""
        for context, result in zip(contexts, results, strict=True):
            name, folder = context.ref.name, context.folder
            try:
                if isinstance(result, DagoError):
                    raise result
                with suggesting(context):
                    fields, cells, code = describe(context, result)
                self.add_agent(name, cells, code)
            except DagoError as error:
                self.add_failure(name, error, folder)
                fields = error_fields(error)
            known = {"dir": folder, "name": name, "exit_code": self._codes[-1]}
            self._projects.append({**known, **fields})

    def add_agent(self, name: str, cells: Sequence[Span], exit_code: int = exits.DONE) -> None:
        self._table.append([name, *cells])
        self._codes.append(exit_code)

    def add_failure(self, name: str, error: DagoError, folder: str = "") -> None:
        self._out.error(error, folder=folder)
        code = exits.exit_code(error)
        word = _FAILURES.get(error.code, "refused" if code == exits.REFUSED else "failed")
        self.add_agent(name, [(word, "bad"), *[""] * (len(self._headers) - 1)], code)
        self._failed += 1

    def show(self) -> int:
        """Returns the worst exit code."""
        self._out.overview(["agent", *self._headers], self._table)
        changed = any(entry.get("changed") for entry in [*self._projects, self.fields])
        fields = {**self.fields, "changed": changed, "projects": self._projects}
        if self._failed:
            total = count(len(self._table), "agent")
            overall = DagoError(f"{self._failed} of {total} did not succeed.")
            self._out.error(overall)
            fields |= error_fields(overall)
        self._out.data(fields)
        return exits.worst(self._codes)
