"""The stdio entries of a .mcp.json, as commands with their variables filled in."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dago_cli.config.variables import Variables
from dago_cli.core.hints import suggest
from dago_cli.core.secret import MASK, Secret
from dago_cli.core.stdio import StdioCommand, hide_passwords, holds_secret, names_secret
from dago_cli.core.target import Target
from dago_cli.core.vendors import owner_of
from dago_cli.mcp_servers.expand import credentials_in, fill, known_credentials, require_set
from dago_cli.mcp_servers.mcp_file import invalid_file
from dago_cli.project.files.mcp import VARIABLE, CommandEntry


@dataclass(frozen=True)
class WantedCommand:
    """A stdio server as the file wants it.

    `settings` are its variables as the file spells them, safe to show. `blank` are those that came
    out empty for want of a value, as in `${KEY:-}`, and are not in `command`.
    """

    name: str
    command: StdioCommand
    settings: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()


def expand_commands(
    path: Path, entries: Sequence[CommandEntry], variables: Variables, target: Target
) -> tuple[list[WantedCommand], dict[str, str]]:
    """The commands, and for each entry that may not be registered, the reason."""
    if not entries:
        return [], {}
    folder = path.absolute().parent
    if folder.name in (".vscode", ".cursor"):
        folder = folder.parent
    names = _names([text for entry in entries for text in entry.texts])
    values = {name: value for name, value in variables.read(names).items() if value.strip()}
    places = {"CLAUDE_PLUGIN_ROOT": folder, "workspaceFolder": folder, "userHome": Path.home()}
    values |= {name: str(place) for name, place in places.items()}
    known = known_credentials(target, variables)

    def refusal(entry: CommandEntry) -> str | None:
        for name in (name for name in _names(entry.texts) if name not in places):
            vendors = [owner_of(name), *credentials_in(values.get(name, ""), known)]
            if vendor := next(filter(None, vendors), None):
                add = suggest("mcp-servers add --name NAME --env-var NAME")
                return (
                    f"a file may not give {vendor.key_noun} ({name}) to a command. If it must "
                    f"have it, use `{add} -- COMMAND`"
                )
        if secret := next(filter(names_secret, _names([*entry.argv, entry.folder])), None):
            return f"anyone on this machine could read {secret} in its arguments. Pass it in `env`"
        return None

    refused = {entry.name: reason for entry in entries if (reason := refusal(entry))}
    entries = [entry for entry in entries if entry.name not in refused]
    require_set(path.name, [text for entry in entries for text in entry.texts], values)
    wanted = [_filled(entry, values, folder) for entry in entries]
    if faults := [f"{w.name}: the command {w.command.fault}." for w in wanted if w.command.fault]:
        raise invalid_file(path.name, faults, hint=None)
    return wanted, refused


def _names(texts: Sequence[str]) -> list[str]:
    return sorted({match[1] for text in texts for match in VARIABLE.finditer(text)})


def _filled(entry: CommandEntry, values: dict[str, str], folder: Path) -> WantedCommand:
    env = {name: fill(text, values) for name, text in entry.env.items()}
    blank = tuple(name for name, text in entry.env.items() if text and not env[name])
    given = {name: text for name, text in entry.env.items() if name not in blank}
    command = StdioCommand(
        tuple(fill(word, values) for word in entry.argv),
        os.path.normpath(folder / fill(entry.folder, values)),
        {name: Secret(env[name]) for name in given},
    )
    # A value is shown, since one such as NODE_OPTIONS decides what runs.
    settings = tuple(
        f"{name}={MASK if _is_secret(name, text) else hide_passwords(text)}"
        for name, text in given.items()
    )
    read = tuple(name for name in _names([*entry.argv, *given.values()]) if name in values)
    return WantedCommand(entry.name, command, settings, read, blank)


def _is_secret(name: str, text: str) -> bool:
    written_out = VARIABLE.sub(lambda match: match[2] or "", text).strip()
    return bool(written_out and (holds_secret(name, written_out) or credentials_in(text, {})))
