"""One run's sandbox: the thread's files in /workspace, and the commands that change them."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from dago_cli.core.errors import DagoError
from dago_cli.core.files import Files
from dago_cli.core.thread_files import MAX_FILE_BYTES
from dago_cli.runtime.file_store import FileStore
from dago_cli.runtime.sandbox.bubblewrap import PATH, Limits, Sandbox
from dago_cli.runtime.sandbox.disk import UnkeepableError, WorkFolder, walk
from dago_cli.runtime.sandbox.process import Finished, run_sandboxed
from dago_cli.runtime.sandbox.scratch import RunFolder, hand_over, remove_tree, sweep

DEFAULT_SECONDS = 120
MAX_SECONDS = 600
MAX_OUTPUT = 30_000  # bytes that the model reads of one command

_DEPLOYED = ("skills", "subagents")
_PACKAGES = "/opt/packages"
_SCRIPT = "/run/command"  # a file, since an argument can hold only 128 KiB
_WATCH_SECONDS = 0.2


class Shell:
    """Runs one command at a time, and stores the thread's files after each.

    `deployed` are the skills and the subagents' files, and `packages` is a folder from `installed`.
    The thread's files are not on disk before the first command.
    """

    def __init__(self, store: FileStore, deployed: Files, packages: Path | None = None) -> None:
        self._store, self._packages = store, packages
        self._folders = _Folders(store, deployed)
        self._turn = asyncio.Lock()

    async def command(self, script: str, seconds: float = DEFAULT_SECONDS) -> Finished:
        """Run what the model asked for."""
        sandbox = replace(await self._store.call(self._folders.open), folder="/workspace")
        # Numerical libraries would start a thread for each core, and pass the limit.
        variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        if self._packages:
            variables |= {"PYTHONPATH": _PACKAGES, "PATH": f"{PATH}:{_PACKAGES}/bin"}
            sandbox = replace(sandbox, read_only={**sandbox.read_only, _PACKAGES: self._packages})
        return await self._run(replace(sandbox, variables=variables), script, seconds, MAX_OUTPUT)

    async def file_tool(
        self, script: str, seconds: float = DEFAULT_SECONDS, stdin: bytes = b""
    ) -> Finished:
        """Run a script that a file tool is made of.

        It starts where the model cannot write. Otherwise Python would import a json.py of the
        model's, which would so run with no call to `execute` for a gate to stop.
        """
        sandbox = replace(await self._store.call(self._folders.open), variables={"HOME": "/"})
        return await self._run(sandbox, script, seconds, MAX_FILE_BYTES, stdin)

    async def close(self) -> None:
        await asyncio.to_thread(self._folders.close)

    async def _run(
        self, sandbox: Sandbox, script: str, seconds: float, max_output: int, stdin: bytes = b""
    ) -> Finished:
        sandbox = replace(sandbox, files={_SCRIPT: script.encode(errors="replace")})
        program = ["bash" if Path("/bin/bash").exists() else "sh", _SCRIPT]
        async with self._turn:
            running = asyncio.create_task(
                run_sandboxed(sandbox, program, seconds=seconds, max_output=max_output, stdin=stdin)
            )
            try:
                await _watch(running, *sandbox.writable.values())
                await self._store.call(self._folders.save)
            except UnkeepableError as error:
                await self._store.call(self._folders.reset)
                said = (
                    f"Error: /workspace or /tmp came to hold {error}. The changes to /workspace "
                    "were undone, and /tmp was emptied."
                )
                return Finished(said.encode(), 1)
            return running.result()


class _Folders:
    """What one run has on disk.

    A cancel does not stop a thread. Without the lock, `save` could meet a folder that `close` has
    half removed, and store that as the thread's files.
    """

    def __init__(self, store: FileStore, deployed: Files) -> None:
        self._store, self._deployed = store, deployed
        self._lock = threading.RLock()
        self._top: RunFolder | None = None
        self._sandbox: Sandbox | None = None
        self._closed = False

    def open(self) -> Sandbox:
        with self._in_use():
            if self._top is None:
                sweep()
                self._top = RunFolder()
                self._workspace = WorkFolder(self._top.path / "workspace", self._store)
                self._tmp = self._top.path / "tmp"
                _write_deployed(self._top.path, self._deployed)
            if self._sandbox is None:
                self.reset()
                self._sandbox = Sandbox(
                    writable={"/workspace": self._workspace.path, "/tmp": self._tmp},
                    read_only={f"/{name}": self._top.path / name for name in _DEPLOYED},
                    # `cp` tries to go on at the end of a file, and is killed if that is the limit.
                    limits=Limits(file_size=MAX_FILE_BYTES + 1),
                )
            return self._sandbox

    def reset(self) -> None:
        with self._in_use():
            if self._tmp.exists():
                remove_tree(self._tmp)
            self._tmp.mkdir()
            hand_over(self._tmp)
            self._workspace.restore()

    def save(self) -> None:
        with self._in_use():
            _measure(self._tmp)
            self._workspace.save()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._top:
                self._top.remove()

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            if self._closed:
                raise DagoError("The run's sandbox is closed.")
            yield


async def _watch(running: asyncio.Task[Finished], *folders: Path) -> None:
    """Wait for the command, and kill it if its files pass their limit."""
    try:
        while not (await asyncio.wait([running], timeout=_WATCH_SECONDS))[0]:
            await asyncio.to_thread(_measure, *folders)
    finally:
        running.cancel()
        await asyncio.wait([running])


def _measure(*folders: Path) -> None:
    for folder in folders:
        for _ in walk(folder):
            pass


def _write_deployed(top: Path, files: Files) -> None:
    """A workspace stores no modes, so a script is known by its first line."""
    parents = {parent for name in files for parent in Path(name).parents} - {Path()}
    for folder in sorted({*map(Path, _DEPLOYED), *parents}):
        (top / folder).mkdir()
        hand_over(top / folder)
    for name, content in files.items():
        (top / name).write_bytes(content)
        (top / name).chmod(0o755 if content.startswith(b"#!") else 0o644)
