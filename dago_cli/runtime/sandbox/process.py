"""Running one program in a sandbox, until it ends, runs out of time or is cancelled."""

from __future__ import annotations

import asyncio
import json
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from dago_cli.runtime.sandbox.bubblewrap import Sandbox, in_memory

_TIMED_OUT = 124


class Finished(NamedTuple):
    """How a program ended.

    `output` is stdout and stderr together. If it is `cut`, its middle is left out.
    """

    output: bytes
    exit_code: int
    cut: bool = False
    timed_out: bool = False


async def run_sandboxed(
    sandbox: Sandbox, program: Sequence[str], *, seconds: float, max_output: int, stdin: bytes = b""
) -> Finished:
    """However this ends, no process of the program's is left."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as info:
        with (
            os.fdopen(writing, "wb"),
            in_memory(stdin) as given,
            sandbox.launch(program, "--info-fd", str(writing)) as launch,
        ):
            starting = asyncio.create_task(
                asyncio.create_subprocess_exec(
                    *launch.argv,
                    pass_fds=[*launch.fds, writing],
                    env={},
                    stdin=given,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.STDOUT,
                    start_new_session=True,
                )
            )
            cancelled = await _outlast_cancel(starting)
        process = starting.result()
        assert process.stdout is not None
        output = asyncio.create_task(_read(process.stdout, max_output))
        ending = asyncio.create_task(process.wait())
        try:
            if cancelled:
                raise asyncio.CancelledError
            in_time, _ = await asyncio.wait([ending], timeout=seconds)
        finally:
            if process.returncode is None:
                _kill(info)
            await asyncio.wait([ending, output])
    text, cut = output.result()
    return Finished(text, ending.result() if in_time else _TIMED_OUT, cut, not in_time)


async def _outlast_cancel(task: asyncio.Task[asyncio.subprocess.Process]) -> bool:
    """Whether a cancel came meanwhile. On one, asyncio would kill only bubblewrap's outer half."""
    cancelled = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            cancelled = True
    return cancelled


def _kill(info: BinaryIO) -> None:
    """Kill process 1 of the sandbox. The kernel then kills the rest, and bubblewrap ends."""
    with suppress(ValueError, ProcessLookupError):  # it never started, or has just ended
        os.kill(json.load(info)["child-pid"], signal.SIGKILL)


async def _read(stream: asyncio.StreamReader, limit: int) -> tuple[bytes, bool]:
    """The start and the end are kept, since a script says last why it failed."""
    kept, dropped, half = bytearray(), 0, limit // 2
    while chunk := await stream.read(2**16):
        kept += chunk
        if (excess := len(kept) - limit) > 0:
            del kept[half : half + excess]
            dropped += excess
    if dropped:
        kept[half:half] = f"\n[{dropped:,} bytes of output are left out here.]\n".encode()
    return bytes(kept), bool(dropped)
