"""A lock on a config file, so that no process loses another's change."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dago_cli.config.paths import data_dir
from dago_cli.core.errors import ConfigError


@contextmanager
def locked(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    try:
        data_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(data_dir() / f"{path.name}.lock", timeout=30):
            yield
    except Timeout as error:
        raise ConfigError(
            f"Another dago is changing {path}.", hint="Try again when it has ended."
        ) from error
    except OSError as error:
        raise ConfigError(
            f"{path} cannot be written: {error}.", hint="Check that you may write there."
        ) from error
