"""Reading git's own files, for when git refuses to answer or is not worth starting.

Git refuses in a repository that another user owns, which is usual in a container job.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from dago_cli.project.files.text import MAX_SETTINGS_BYTES, read_bytes
from dago_cli.project.findings import Findings
from dago_cli.project.ignore.patterns import MAX_RULES, Patterns, count_rules

_CONFIG_FILES = ("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL")
_CONFIG_VALUES = ("GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS")


def submodules(repository: Path) -> set[Path]:
    return {repository / path for path in _values(_text(repository / ".gitmodules"), "path")}


def has_index(repository: Path) -> bool:
    """Whether the repository has an index. A clone has none until its files are checked out."""
    return os.path.lexists(_git_folder(repository) / "index")


def sparse_patterns(repository: Path) -> Patterns | None:
    """What a sparse checkout keeps. None if it is whole: turning it off leaves the file behind."""
    switches = _values(_own_config(repository), "sparseCheckout")
    if not switches or switches[-1].lower() not in ("true", "yes", "on", "1"):
        return None
    path = _git_folder(repository) / "info" / "sparse-checkout"
    return Patterns(_text(path)) if os.path.lexists(path) else None


def private_excludes(repository: Path) -> Patterns | None:
    """The rules of info/exclude and of the global excludes. None if only git can find them all."""
    home = Path(os.environ.get("HOME") or os.path.expanduser("~"))  # noqa: PTH111 (never raises)
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "git"
    configs = [Path("/etc/gitconfig"), folder / "config", home / ".gitconfig"]
    configs += [Path(os.environ[name]) for name in _CONFIG_FILES if os.environ.get(name)]
    config = "\n".join([*map(_text, configs), _own_config(repository)])
    if "[include" in config.lower() or any(map(os.environ.get, _CONFIG_VALUES)):
        return None
    files = [_common_folder(repository) / "info" / "exclude", folder / "ignore"]
    for name in _values(config, "excludesFile"):
        files.append(home / name[2:] if name.startswith("~/") else repository / name)
    text = "\n".join(map(_text, files))
    return Patterns(text) if count_rules(text) <= MAX_RULES else None


def _own_config(repository: Path) -> str:
    files = (_common_folder(repository) / "config", _git_folder(repository) / "config.worktree")
    return "\n".join(map(_text, files))


def _git_folder(repository: Path) -> Path:
    """In a worktree or a submodule, .git is a file that names the folder."""
    return repository / (_text(repository / ".git").removeprefix("gitdir:").strip() or ".git")


def _common_folder(repository: Path) -> Path:
    """The folder that a repository's worktrees share."""
    folder = _git_folder(repository)
    return folder / _text(folder / "commondir").strip()


def _values(config: str, key: str) -> list[str]:
    """The key's values in any section, without quotes and comments."""
    line = rf'(?im)^(?:\[.*\])?[ \t]*{key}[ \t]*=((?:"(?:\\.|[^"\\\n])*"|\\.|[^"\\#;\n])*)'
    return [re.sub(r'\\(.)|"', r"\1", value.strip()) for value in re.findall(line, config)]


def _text(path: Path) -> str:
    """A file that is missing or cannot be read says nothing."""
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        return ""
    content = read_bytes(path.name, path, MAX_SETTINGS_BYTES, Findings())
    return (content or b"").decode("utf-8-sig", errors="surrogateescape")
