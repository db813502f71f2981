"""How two live agents differ."""

from __future__ import annotations

from dago_cli.core.agent import Observed
from dago_cli.core.change import FileChange, SettingChange
from dago_cli.core.state import State, file_digests, remote_digests, setting_digest


def differences(old: Observed, new: Observed) -> tuple[list[SettingChange], list[FileChange]]:
    ours = file_digests(old.files)
    theirs = remote_digests(new.files, State(ours))
    settings = [
        SettingChange(key, old.settings.get(key), new.settings.get(key))
        for key in dict.fromkeys([*old.settings, *new.settings])
        if setting_digest(old.settings, key) != setting_digest(new.settings, key)
        and not (key == "name" and _plain_name(old) == _plain_name(new))
    ]
    files = [
        FileChange(path, old.files.get(path), new.files.get(path))
        for path in sorted({*ours, *theirs})
        if ours.get(path) != theirs.get(path)
    ]
    return settings, files


def _plain_name(agent: Observed) -> str:
    """An environment's agent is named after it, which is no difference worth showing."""
    return agent.name.removesuffix(f"-{agent.mark.environment}") if agent.mark else agent.name
