"""The replies about pausing, files and schedules that are not values of `core`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Pause:
    """Whether an agent is paused, and the threads whose runs this request cancelled."""

    paused: bool
    cancelled_threads: tuple[str, ...] = ()


@dataclass(frozen=True)
class FileContent:
    base64: str


@dataclass(frozen=True)
class Fired:
    thread_id: str
