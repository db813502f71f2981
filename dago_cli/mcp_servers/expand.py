"""Filling ${VAR} and ${VAR:-default} into the entries of a .mcp.json."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dago_cli.config.variables import Variables
from dago_cli.core.errors import ConfigError, RefusedError
from dago_cli.core.hints import suggest
from dago_cli.core.mcp import Headers, McpServer, header_value, shown_url
from dago_cli.core.mcp_rules import header_value_fault, origin, url_fault
from dago_cli.core.secret import MASK, suggests_credential
from dago_cli.core.target import Target
from dago_cli.core.urls import url_key
from dago_cli.core.vendors import Vendor, issuer_of, keys_in, owner_of
from dago_cli.mcp_servers.mcp_file import ServerEntry, invalid_file
from dago_cli.project.files.mcp import VARIABLE
from dago_cli.providers.table import vendor_of

_BRACELESS = re.compile(r"(?:^|[ =])\$[A-Z][A-Z0-9]*_[A-Z0-9_]+$|(?:^| )\$[A-Z]+$")


Credentials = Mapping[str, Vendor]  # by value


@dataclass(frozen=True)
class WantedServer:
    """A server as the file wants it. `variables` are those whose values it carries.

    `blank` are the headers, and `blank_query` the variables of its query, that came out empty for
    want of a variable. Such a header is not in `headers`.
    """

    name: str
    url: str = field(repr=False)
    headers: Headers
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    oauth: bool = False
    has_helper: bool = False
    client: tuple[str, ...] = ()
    blank: tuple[str, ...] = ()
    blank_query: tuple[str, ...] = ()


def variable_names(entries: Sequence[ServerEntry]) -> list[str]:
    return sorted({match[1] for entry in entries for match in _references(entry)})


def with_urls(
    entries: Sequence[ServerEntry], values: Mapping[str, str], urls: Mapping[str, str]
) -> list[ServerEntry]:
    """The entries with an environment's URLs in place of the shared ones.

    A shared URL is compared after its variables are filled in.
    """
    return [replace(entry, url=_own_url(entry, values, urls)) for entry in entries]


def _own_url(entry: ServerEntry, values: Mapping[str, str], urls: Mapping[str, str]) -> str:
    server = McpServer(id="", name=entry.name, url=fill(entry.url, values))
    url = next((own for shared, own in urls.items() if server.is_at(shared)), entry.url)
    # dago.toml holds no secret, so a masked URL there takes the entry's variables in order.
    variables = [match[0] for match in VARIABLE.finditer(entry.url)]
    if variables and url.count(MASK) == len(variables):
        return re.sub(re.escape(MASK), lambda _: variables.pop(0), url.partition("#")[0])
    return url


def expand(
    label: str,
    entries: Sequence[ServerEntry],
    values: Mapping[str, str],
    credentials: Credentials,
) -> list[WantedServer]:
    """The servers that the entries describe, with their variables filled in.

    Raises unless every entry is complete, valid and sends no credential astray.
    """
    values = {name: value.strip() for name, value in values.items() if value.strip()}
    if faults := [fault for entry in entries for fault in _syntax_faults(entry)]:
        raise invalid_file(label, faults, hint="Write a variable as ${VAR} or ${VAR:-default}.")
    for entry in entries:
        _refuse_credentials(entry, values, credentials)
    require_set(label, [text for entry in entries for _, text in _texts(entry)], values)
    wanted = [_filled(entry, values) for entry in entries]
    if faults := list(_faults(wanted)):
        raise invalid_file(label, faults, hint=None)
    for entry in entries:
        _refuse_visible_secrets(entry, values)
    return wanted


def _texts(entry: ServerEntry) -> Iterator[tuple[str, str]]:
    yield "the URL", entry.url
    yield from ((f"the header {key}", text) for key, text in entry.headers.items())


def _references(entry: ServerEntry) -> list[re.Match[str]]:
    return [match for _, text in _texts(entry) for match in VARIABLE.finditer(text)]


def fill(text: str, values: Mapping[str, str]) -> str:
    return VARIABLE.sub(lambda match: values.get(match[1]) or match[2] or "", text).strip()


def _filled(entry: ServerEntry, values: Mapping[str, str]) -> WantedServer:
    texts = {key: text for key, text in entry.headers.items() if not _blanks(text, values)}
    sent = variable_names([replace(entry, headers=texts)])
    return WantedServer(
        name=entry.name,
        url=fill(entry.url, values),
        headers={key: header_value(key, fill(text, values)) for key, text in texts.items()},
        variables={name: values[name] for name in sent if name in values},
        oauth=entry.oauth,
        has_helper=entry.has_helper,
        client=entry.client,
        blank=tuple(key for key in entry.headers if key not in texts),
        blank_query=_blanks(entry.url.partition("?")[2], values),
    )


def _blanks(text: str, values: Mapping[str, str]) -> tuple[str, ...]:
    """The text's variables, if not one has a value or a default, as in `Bearer ${KEY:-}`."""
    found = list(VARIABLE.finditer(text))
    return () if any(fill(match[0], values) for match in found) else tuple(m[1] for m in found)


def _syntax_faults(entry: ServerEntry) -> Iterator[str]:
    for place, text in _texts(entry):
        if "${" in VARIABLE.sub("", text) or _BRACELESS.search(text):
            yield f"{entry.name}: {place} has a variable in a form that dago does not expand."


def require_set(label: str, texts: Sequence[str], values: Mapping[str, str]) -> None:
    # CI gives a missing secret as an empty string, which must not replace a working header.
    needed = {match[1] for text in texts for match in VARIABLE.finditer(text) if match[2] is None}
    if unset := sorted(needed - values.keys()):
        raise ConfigError(
            f"{label} uses variables that are not set, or are empty: {', '.join(unset)}.",
            hint="Set them in the shell or in .env, or give a default: ${VAR:-default}.",
            code="unset_variable",
            details={"variables": unset},
        )


def _refuse_credentials(entry: ServerEntry, values: Mapping[str, str], known: Credentials) -> None:
    receiver = origin(fill(entry.url, values))
    for place, text in _texts(entry):
        names = sorted({match[1] for match in VARIABLE.finditer(text)})
        if not names:
            continue
        vendors = [vendor for name in names if (vendor := owner_of(name))]
        for piece in (*(values.get(name, "") for name in names), fill(text, values)):
            vendors += credentials_in(piece, known)
        for vendor in vendors:
            if receiver and receiver in (vendor.hosted, *vendor.mcp_origins):
                continue
            # The host is not named, since the credential may be part of it.
            raise RefusedError(
                f"{entry.name}: {place} would carry {vendor.key_noun} ({', '.join(names)}). "
                "A file may not send that to this server.",
                hint="Nothing was changed. Give the server a key of its own. If it must have this "
                "one, take it out of the file and use "
                f"`{suggest('mcp-servers add URL --header-env NAME=VARIABLE')}`.",
                code="credential_refused",
            )


def _faults(wanted: Sequence[WantedServer]) -> Iterator[str]:
    first_at: dict[str, str] = {}
    for server in wanted:
        if fault := url_fault(server.url):
            yield f"{server.name}: the URL {fault}."
        elif (other := first_at.setdefault(url_key(server.url), server.name)) != server.name:
            yield f"{server.name}: {other} has the same URL, and a URL is registered once."
        for key, secret in server.headers.items():
            if fault := header_value_fault(secret.value):
                yield f"{server.name}: the header {key} {fault}."


def _refuse_visible_secrets(entry: ServerEntry, values: Mapping[str, str]) -> None:
    """Projects and readers get the masked URL, so masking has to cover each secret in it."""
    address = entry.url.partition("?")[0]
    shown = shown_url(fill(address, values))
    for match in VARIABLE.finditer(address):
        value = values.get(match[1], "")
        if suggests_credential(match[1]) and value and "://" not in value and value in shown:
            raise RefusedError(
                f"{entry.name}: {match[1]} would show in the URL that tools.json holds, because it "
                "is in the host or looks like an ordinary part of a path.",
                hint="Nothing was changed. Send it in a header, or use a longer, random key. "
                "If it is no secret, write its value into the file.",
                code="credential_refused",
            )


def credentials_in(text: str, known: Credentials) -> list[Vendor]:
    """The vendors whose credentials the text holds, going by format and by value."""
    # A very short value would be found inside unrelated text.
    held = [value for value in known if value == text or (len(value) >= 8 and value in text)]
    return [*filter(None, map(issuer_of, keys_in(text))), *(known[value] for value in held)]


def known_credentials(target: Target, variables: Variables) -> Credentials:
    """The workspace's key, and the values of all variables that are named like a vendor's."""
    known = {
        value.strip(): vendor
        for layer in variables.layers()
        for name, value in {**layer.values, **layer.ignored}.items()
        if value.strip() and (vendor := owner_of(name))
    }
    if target.api_key:
        known[target.api_key.value] = issuer_of(target.api_key.value) or vendor_of(target)
    return known
