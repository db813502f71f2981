"""What dago assumes of Claude, for `dago doctor --probe`. docs/claude.md has the same rows."""

from __future__ import annotations

from dataclasses import replace

from dago_cli.core.documents import Json
from dago_cli.core.errors import WorkspaceError
from dago_cli.core.files import UNREADABLE
from dago_cli.core.tools import Tool
from dago_cli.core.vendors import READY_MADE
from dago_cli.providers.claude.api import reading, route
from dago_cli.providers.claude.client import Client
from dago_cli.providers.claude.skills import Skill
from dago_cli.providers.claude.team import Role
from dago_cli.providers.claude.tools import Toolbox
from dago_cli.providers.claude.wire import Content, SkillPin, Version, read_version, write_content
from dago_cli.system.lazy import Once
from dago_cli.workspace.probes import (
    DESCRIPTION,
    PREFIX,
    Assumption,
    ProbeResult,
    Probes,
    Scratch,
    did_not_hold,
    held,
)

# No session is started, so nothing ever calls this server.
_SERVER = "https://example.com/mcp"
_TOOLS = Toolbox((Tool("read_mail", _SERVER), Tool("send_mail", _SERVER, True)))
_METADATA = {"probe": "x" * 512}
_SKILL = Skill("probe", {"SKILL.md": b"---\nname: probe\ndescription: A probe.\n---\n\nNothing.\n"})


class Prober:
    def __init__(self, client: Client, scratch: Scratch) -> None:
        self._client, self._api, self._scratch = client, client.api, scratch
        model = str(READY_MADE["claude"].starter_model)
        self._content = Content(Role(scratch.name, DESCRIPTION, " Probe. \n", model, _TOOLS), ())
        self._agent = Once(lambda: self._create(self._content))
        self._skill = Once(self._upload)

    def probes(self) -> Probes:
        rows = [
            ("kept", "Text, metadata and closed toolsets are kept as sent", self._kept, True),
            ("listed", "A list shows a new agent at once", self._listed, True),
            ("guarded", "An update with a stale version is refused", self._guarded, True),
            ("stamped", "A change of metadata alone makes a version", self._stamped, False),
            ("versions", "Each version keeps its own metadata", self._versions, True),
            ("skill-listed", "A list shows a new skill at once", self._skill_listed, True),
            ("skill-download", "This key may download a skill", self._skill_download, False),
            ("pinned", "An agent keeps its version of an edited subagent", self._pinned, True),
        ]
        makes = "two scratch agents, which stay archived for good, and a scratch skill"
        return Probes([Assumption(*row) for row in rows], makes, self._sweep)

    def _create(self, content: Content) -> Version:
        body = write_content(content) | {"metadata": _METADATA}
        made = read_version(self._api.post("/agents", body))
        self._scratch.made(made.id)
        return made

    def _update(self, **body: object) -> Version:
        return read_version(self._api.post(route("agents", self._agent().id), body))

    def _upload(self) -> Json:
        return self._client.skills.upload(self._scratch.name, _SKILL)

    def _kept(self) -> ProbeResult:
        made = self._agent()
        return _judge((made.content, made.metadata) == (self._content, _METADATA), "It differs.")

    def _listed(self) -> ProbeResult:
        agent = self._agent()
        listed = self._client.versions.made_since([agent])
        return _judge(any(each.id == agent.id for each in listed), "The list lacks it.")

    def _guarded(self) -> ProbeResult:
        self._update(system="Second.", version=1)
        try:
            self._update(system="Third.", version=1)
        except WorkspaceError as error:
            if error.status != 409:
                raise
            return held()
        return did_not_hold("The stale update was taken.")

    def _stamped(self) -> ProbeResult:
        before = self._client.versions.head(self._agent().id)
        after = self._update(metadata={"probe": "changed"}, version=before.number)
        return _judge(after.number > before.number, "Each such write takes dago two requests.")

    def _versions(self) -> ProbeResult:
        self._update(system="Last.", metadata={"probe": "last"})
        first = read_version(self._api.get(route("agents", self._agent().id), {"version": 1}))
        return _judge(first.metadata == _METADATA, "Version 1 shows later metadata.")

    def _skill_listed(self) -> ProbeResult:
        made = self._skill()
        listed = self._client.skills.listing().get(made["id"], {})
        return _judge(listed.get("display_name") == self._scratch.name, "The list lacks it.")

    def _skill_download(self) -> ProbeResult:
        made = self._skill()
        with reading("a skill"):
            pin = SkillPin(made["id"], made["latest_version_id"])
        files = self._client.skills.download(pin).files
        if files.get("SKILL.md", b"").startswith(UNREADABLE):
            return did_not_hold("So `plan` shows no diff of a skill, and `pull` cannot take one.")
        return _judge(files == _SKILL.files, "It came back changed.")

    def _pinned(self) -> ProbeResult:
        pin = self._client.versions.head(self._agent().id).pin
        parent = self._create(replace(self._content, roster=(pin,)))
        self._update(system="Edited.")
        return _judge(self._client.versions.head(parent.id).content.roster == (pin,), "It moved.")

    def _sweep(self) -> None:
        for skill_id, skill in self._client.skills.listing().items():
            if skill["display_name"].startswith(PREFIX):
                self._api.delete(route("skills", skill_id))


def _judge(holds: bool, otherwise: str) -> ProbeResult:
    return held() if holds else did_not_hold(otherwise)
