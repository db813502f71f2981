"""Finding and parsing .env files. Nothing here changes the process environment."""

from __future__ import annotations

import io
import os
import stat
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from dago_cli.config.paths import shared_dir
from dago_cli.core.errors import ConfigError
from dago_cli.core.vendors import DEFAULT
from dago_cli.core.words import first_few
from dago_cli.system.textfile import read_text

MAX_BYTES = 256 * 1024

Warn = Callable[[str], None]


class EnvFile(NamedTuple):
    values: dict[str, str]
    broken: dict[str, str]  # the text of each line that could not be read, by PATH:LINE


def broken_line(place: str) -> ConfigError:
    return ConfigError(
        f"{place}: This line is not NAME=value.",
        hint="Write one NAME=value a line, and close every quote.",
    )


def user_env_file() -> Path:
    return shared_dir() / ".env"


def nearest_env_file(folder: Path) -> Path | None:
    """The .env in the folder or the closest one above it, other than the user's own."""
    folder = folder.resolve()
    for parent in (folder, *folder.parents):
        path = parent / ".env"
        if is_present(path) and not _is_planted(path):
            return None if parent == shared_dir().resolve() else path
    return None


def outer_env_files(folder: Path) -> list[Path]:
    """The .env files of the folder's repository that the nearest one hides."""
    folder = folder.resolve()
    chain = [folder, *folder.parents]
    top = next((n for n, each in enumerate(chain) if os.path.lexists(each / ".git")), 0)
    return [each / ".env" for each in chain[: top + 1] if is_present(each / ".env")][1:]


def is_present(path: Path) -> bool:
    # A folder named .env is a virtual environment.
    return os.path.lexists(path) and not os.path.isdir(path)  # noqa: PTH112 (never raises)


def _is_planted(path: Path) -> bool:
    """Someone else's file in a folder that everyone shares, such as /tmp."""
    if sys.platform == "win32":
        return False
    return bool(path.parent.stat().st_mode & stat.S_ISVTX) and path.lstat().st_uid != os.getuid()


def read_project_file(path: Path, *, warn: Warn) -> EnvFile:
    # A repository could link to, or interpolate, a secret that is kept somewhere else.
    if path.is_symlink():
        raise ConfigError(
            f"{path} is a link, and dago does not follow a project's .env to another file.",
            hint="Replace the link with a file, or remove it and export the variables instead.",
        )
    bindings, broken = _bindings(path, warn)
    return EnvFile(dict(bindings), broken)


def read_user_file(path: Path, *, warn: Warn) -> EnvFile:
    """Read the user's own .env, expanding ${VAR} as the other tools that read it do."""
    from dotenv.variables import parse_variables

    values: dict[str, str] = {}
    bindings, broken = _bindings(path, warn)
    for name, value in bindings:
        known = {**values, **os.environ}
        values[name] = "".join(atom.resolve(known) for atom in parse_variables(value))
    return EnvFile(values, broken)


def _bindings(path: Path, warn: Warn) -> tuple[list[tuple[str, str]], dict[str, str]]:
    from dotenv.parser import parse_stream

    bindings, skipped, broken = [], [], {}
    for binding in parse_stream(io.StringIO(read_text(path, limit=MAX_BYTES), newline=None)):
        if binding.key and binding.value is not None:
            bindings.append((binding.key, binding.value))
        elif binding.error or binding.key:
            text = binding.original.string.lstrip()
            line = binding.original.line + binding.original.string.removesuffix(text).count("\n")
            # Going on without this line could reach another workspace than the one meant.
            if binding.error and any(name in text for name in DEFAULT.variable_prefixes):
                raise broken_line(f"{path}:{line}")
            if binding.error:
                broken[f"{path}:{line}"] = text
            skipped.append(str(line))
    if skipped:
        warn(f"Skipped what is not NAME=value in {path}: line {first_few(skipped, 1)}.")
    return bindings, broken
