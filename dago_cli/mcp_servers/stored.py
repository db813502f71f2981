"""What a sync takes from the registered server, because the file cannot give it."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.core.hints import suggest
from dago_cli.core.mcp import Headers, McpServer
from dago_cli.core.mcp_rules import origin
from dago_cli.mcp_servers.expand import Wanted


def with_stored(want: Wanted, server: McpServer | None) -> tuple[Wanted, list[str]]:
    """The server with its gaps filled, and the notes that say so."""
    # A stored key never follows its server to another origin.
    stays = server if server and origin(server.url) == origin(want.url) else None
    stored = stays.headers if stays else {}
    held = {key.lower() for key in stored or ()}
    notes = []
    for key in want.blank:
        outcome = (
            "keeps its stored value" if stored is None or key.lower() in held else "is not set"
        )
        notes.append(f"{want.name}: the header {key} {outcome}, as its variable has no value.")
    if want.has_helper and not want.oauth:
        how = suggest("mcp-servers update SERVER --header-env NAME=VARIABLE")
        outcome = "the stored headers are kept" if stored != {} else f"set its headers with `{how}`"
        notes.append(f"{want.name}: dago does not run headersHelper, so {outcome}.")
    if want.blank_query and stays and stays.url.partition("?")[0] == want.url.partition("?")[0]:
        unset = ", ".join(want.blank_query)
        notes.append(f"{want.name}: the URL keeps its stored query, as {unset} has no value.")
        want = replace(want, url=stays.url)
    return replace(want, headers={**_kept(want, stored or {}), **want.headers}), notes


def _kept(want: Wanted, stored: Headers) -> Headers:
    given, blank = ({key.lower() for key in keys} for keys in (want.headers, want.blank))
    keeps_all = want.has_helper or want.oauth
    return {
        key: value
        for key, value in stored.items()
        if key.lower() in blank or (keeps_all and key.lower() not in given)
    }
