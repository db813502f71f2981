"""One guarded write of one agent, and the check that the service kept all of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from dago_cli.core.documents import Json
from dago_cli.core.errors import ConflictError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.providers.claude.api import route
from dago_cli.providers.claude.client import Client
from dago_cli.providers.claude.stamp import Stamp
from dago_cli.providers.claude.wire import Version, read_content


def send(
    client: Client,
    head: Version | None,
    body: Json,
    metadata: Mapping[str, str | None],
    stamp: Stamp,
) -> Version:
    """Update `head`, or with none create an agent. A metadata value of None clears its key."""
    patch = {**metadata, **stamp.metadata()}
    patch = {key: v for key, v in patch.items() if v is not None or (head and key in head.metadata)}
    if head is None:
        given = {key: value for key, value in body.items() if value is not None}
        reply = client.api.post("/agents", {**given, "metadata": patch})
    else:
        reply = _update(client, head, {**body, "metadata": patch})
    made = client.versions.take(reply)
    _require_kept(made, {**(head.raw if head else {}), **body}, patch)
    if head and made.number == head.number != stamp.version:
        # A change of metadata alone made no version, so the stamp has to name this one.
        return send(client, made, {}, {}, replace(stamp, version=made.number))
    return made


def _update(client: Client, head: Version, body: Json) -> Json:
    try:
        return client.api.post(route("agents", head.id), {**body, "version": head.number})
    except WorkspaceError as error:
        if error.status != 409:
            raise
        message = f"Someone else changed {head.content.role.name} at the same time."
        raise ConflictError(message, status=409) from error


def _require_kept(made: Version, sent: Json, metadata: Mapping[str, str | None]) -> None:
    wanted, held = read_content(sent).parts, made.content.parts
    lost = [part for part in wanted if wanted[part] != held[part]]
    lost += [
        f"metadata {key}" for key, value in metadata.items() if made.metadata.get(key) != value
    ]
    if not lost:
        return
    opened = [f"Now {oddity}." for oddity in made.content.role.toolbox.oddities]
    what = f"{made.content.role.name} ({made.id}, version {made.number})"
    raise WorkspaceError(
        " ".join(
            [f"The service did not keep what dago sent for {what}: {', '.join(lost)}.", *opened]
        ),
        hint="The live agent does not use this version of the subagent."
        if made.parent
        else f"Do not run it as it is. `{suggest('plan')}` shows what it holds.",
        code="not_kept",
    )
