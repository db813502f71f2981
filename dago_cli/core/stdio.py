"""MCP servers that are started by a command, and that a project names as stdio://NAME."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from dago_cli.core.errors import AuthError, UnsupportedError
from dago_cli.core.hints import quoted, suggest
from dago_cli.core.secret import MASK, Secret, scrub, suggests_credential
from dago_cli.core.target import LOCAL
from dago_cli.core.vendors import keys_in

SCHEME = "stdio://"
MAX_COMMAND = 30_000  # Windows allows little more

WAY_ROUND = (
    "Use the server's hosted URL, or publish it over HTTPS with a bridge such as supergateway. "
    "Map the stdio:// name to that URL under `mcp_urls` in dago.toml."
)

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# None of a shell's operators, which could hide code in the mask.
_PASSWORD = re.compile(r"(://[^\s/:@]*:)([^\s/@;|&`(<>]+)(?=@)")
_SWITCH = re.compile(r"(?i)true|false|yes|no|on|off|none|null|(en|dis)abled|[01]")
_NAMES_A_COUNT = re.compile(r"(?i)max|limit|tokens|ttl|timeout|size|length")
_SETTING = re.compile(r"(?<![\w-])([\w-]+)(?:=|: )(?:Bearer )?([^\s&]+)")


class Folders(NamedTuple):
    """The machine's folders that a sandbox shows, each at its own path."""

    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()


@dataclass(frozen=True)
class StdioCommand:
    """How a stdio server is started.

    `folder` is fixed at registration. A command such as `npx notes` runs what it finds in the
    current folder, which could be a stranger's clone. Without `sandbox` it runs as the user.
    """

    argv: tuple[str, ...] = field(repr=False)
    folder: str
    variables: Mapping[str, Secret] = field(default_factory=dict)
    sandbox: Folders | None = None

    @property
    def exact(self) -> str:
        """The command line for a person at a terminal, with no mask that could hide code."""
        return " ".join(quoted(hide_passwords(word)) for word in self.argv)

    @property
    def shown(self) -> str:
        """The command line without what looks like a secret."""
        hidden = secrets_in_arguments(self.argv)
        return " ".join(quoted(scrub(word, hidden)) for word in self.argv)

    @property
    def credentials(self) -> set[str]:
        """The values that are secret, by their names or their looks."""
        found = secrets_in_arguments(self.argv)
        for name, secret in self.variables.items():
            found |= {match[2] for match in _PASSWORD.finditer(secret.value)}
            if holds_secret(name, secret.value):
                found |= {secret.value, *secret.value.splitlines()}
        return {value for value in found if len(value) >= 4}

    @property
    def fault(self) -> str | None:
        """What is wrong with it, in words that quote no value."""
        texts = [*self.argv, *self.variables, *(s.value for s in self.variables.values())]
        if not (self.argv and self.argv[0].strip()):
            return "names no program"
        if sum(len(text) + 1 for text in texts) > MAX_COMMAND:
            return f"is longer than {MAX_COMMAND:,} characters, with its variables"
        if any(re.search("[\0\ud800-\udfff]", text) for text in texts):
            return "holds a NUL, or bytes that are not text"
        if not all(map(VARIABLE_NAME.fullmatch, self.variables)):
            return "has a variable whose name is not letters, digits and underscores"
        return None

    def differences(self, before: StdioCommand) -> list[str]:
        """What changes, in words that hold no secret. Empty if nothing does."""
        found = [] if before.argv == self.argv else [f"command was: {before.shown}"]
        if before.sandbox != self.sandbox:
            found.append("sandbox: changed")
        elif before.folder != self.folder:
            found.append(f"folder was: {before.folder}")
        found += [
            f"variable {name}: {'new value' if name in before.variables else 'added'}"
            for name, value in self.variables.items()
            if before.variables.get(name) != value
        ]
        gone = (name for name in before.variables if name not in self.variables)
        return found + [f"variable {name}: removed" for name in gone]

    def as_json(self) -> dict[str, Any]:
        return {
            "line": self.shown,
            "folder": self.folder,
            "variables": list(self.variables),
            "sandbox": self.sandbox._asdict() if self.sandbox else None,
        }


def is_stdio(url: str) -> bool:
    return url.strip().lower().startswith(SCHEME)


def hide_passwords(text: str) -> str:
    return _PASSWORD.sub(rf"\1{MASK}", text)


def stdio_url(name: str) -> str:
    """The URL that a new server of this name gets. It stays after a renaming."""
    return SCHEME + (re.sub(r"[^\w.-]+", "-", name.lower()).strip("-.") or "server")


def names_secret(name: str) -> bool:
    """Whether a variable or an option of this name is likely to hold a secret."""
    harmless = r"(?i)author(?!iz)|askpass|^-*no-|.*[-_](file|path|dir|mode|type)$"
    return suggests_credential(re.sub(harmless, "", name))


def holds_secret(name: str, value: str) -> bool:
    """Like `names_secret`, but not for a setting such as `--max-tokens 1000` or `AUTH=false`."""
    is_count = value.isdigit() and _NAMES_A_COUNT.search(name)
    return names_secret(name) and not (is_count or _SWITCH.fullmatch(value))


def secrets_in_arguments(argv: tuple[str, ...]) -> set[str]:
    """The values in `--token VALUE`, `key=VALUE` and `scheme://user:VALUE@host`, and API keys."""
    pairs = [(flag, word) for flag, word in pairwise(argv) if re.fullmatch(r"--[\w-]+", flag)]
    pairs += [(match[1], match[2]) for word in argv for match in _SETTING.finditer(word)]
    named = {value for name, value in pairs if holds_secret(name, value) and value[:1] != "-"}
    passwords = {match[2] for word in argv for match in _PASSWORD.finditer(word)}
    return named | passwords | {key for word in argv for key in keys_in(word)}


def how_to_register(url: str) -> str:
    name = url.strip()[len(SCHEME) :].rstrip("/")
    local = suggest("mcp-servers add --name", name, workspace=LOCAL, env=None)
    return (
        f"To run {url} on this machine, sync a .mcp.json that has it, or:\n"
        f"    {local} -- COMMAND\n"
        "Under `dago serve`, the operator registers it on the database:\n"
        f"    {suggest('admin mcp-server add --name', name)} -- COMMAND"
    )


def only_operator(name: str) -> AuthError:
    return AuthError(
        f"Under `dago serve`, only the operator can register or change the command of {name}.",
        hint="On the server's database, use `dago admin mcp-server`.",
        code="forbidden",
        status=403,
    )


def no_commands(url: str) -> UnsupportedError:
    """The error of a hosted service that is given a stdio server."""
    return UnsupportedError(
        f"This workspace reaches MCP servers by URL, and cannot start {url}.", instead=WAY_ROUND
    )
