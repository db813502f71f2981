"""One version of one agent, as the service spells it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from dago_cli.core.documents import Json
from dago_cli.core.files import digest_json
from dago_cli.core.identity import Mark
from dago_cli.manifest.markers import read_mark
from dago_cli.providers.claude import stamp as stamps
from dago_cli.providers.claude.api import moment, reading
from dago_cli.providers.claude.stamp import Stamp
from dago_cli.providers.claude.team import MODEL_PREFIX, Role
from dago_cli.providers.claude.tools import read_toolbox, write_toolbox

LATEST = "latest"


class SkillPin(NamedTuple):
    id: str
    version: str


class AgentPin(NamedTuple):
    id: str
    version: int

    def as_json(self) -> dict[str, Any]:
        return {"type": "agent", "id": self.id, "version": self.version}


@dataclass(frozen=True)
class Content:
    """The parts of one agent that dago manages, in a form in which equal effects compare equal."""

    role: Role
    skills: tuple[SkillPin, ...]
    roster: tuple[AgentPin, ...] = ()
    oddities: tuple[str, ...] = ()  # of its skills and its roster

    @property
    def parts(self) -> dict[str, object]:
        """The content by part. Stamps store its digest, so a change needs a new stamp version."""
        role, toolbox = self.role, self.role.toolbox
        tools = [(tool.name, tool.url, tool.needs_approval) for tool in toolbox.tools]
        return {
            "name": role.name,
            "description": role.description.strip(),
            "instructions": role.prompt.strip(),
            "model": role.model,
            "tools": [tools, toolbox.shell, len(toolbox.oddities) + toolbox.shell_asks],
            "skills": sorted(self.skills),
            "subagents": [sorted(self.roster), len(self.oddities)],
        }

    def digest(self, owned: Mapping[str, str]) -> str:
        return digest_json([self.parts, owned])[:24]


@dataclass(frozen=True)
class Version:
    raw: Json = field(repr=False)
    id: str
    number: int
    content: Content
    metadata: Mapping[str, str]

    @property
    def pin(self) -> AgentPin:
        return AgentPin(self.id, self.number)

    @property
    def archived(self) -> bool:
        return bool(self.raw.get("archived_at"))

    @property
    def mark(self) -> Mark | None:
        mark = read_mark(stamps.as_settings(self.metadata))
        return mark and mark._replace(repository=self.carried.repository if self.carried else None)

    @property
    def parent(self) -> str | None:
        """KEY:FOLDER, if dago made it as a subagent."""
        return self.metadata.get(stamps.PARENT)

    @property
    def folder(self) -> str:
        """Its folder in a project, if it is a subagent."""
        name = (self.parent or "").partition(":")[2] or self.content.role.name
        return re.sub(r"[^\w -]+", "-", name).strip() or "subagent"

    @property
    def budget(self) -> Json | None:
        """What `limits.max_cost` gives a session or a schedule. The service counts in cents."""
        if (dollars := stamps.read_max_cost(self.metadata)) is None:
            return None
        amount = {"amount": str(round(dollars * 100)), "currency": "USD"}
        return {"type": "limit", "max_list_cost": amount}

    @property
    def extras(self) -> dict[str, str]:
        return {key: v for key, v in self.metadata.items() if not stamps.is_reserved(key)}

    @cached_property
    def carried(self) -> Stamp | None:
        """The stamp in its metadata, which may be an earlier version's."""
        return stamps.read_stamp(self.metadata)

    @property
    def owned(self) -> dict[str, str]:
        hashes = self.carried.owned if self.carried else ()
        return {key: v for key, v in self.extras.items() if stamps.short_hash(key) in hashes}

    @cached_property
    def stamp(self) -> Stamp | None:
        """Its stamp, if dago wrote this very version."""
        stamp = self.carried
        fits = stamp and stamp.version == self.number
        return stamp if stamp and fits and stamp.digest == self.content.digest(self.owned) else None


def read_version(raw: Json) -> Version:
    with reading("an agent"):
        moment(raw["created_at"]), moment(raw["updated_at"])
        metadata = {key: str(value) for key, value in (raw.get("metadata") or {}).items()}
        return Version(raw, str(raw["id"]), int(raw["version"]), read_content(raw), metadata)


def read_content(agent: Json) -> Content:
    """The content of an agent's JSON, in a reply or in a request."""
    model = agent["model"] if isinstance(agent["model"], str) else agent["model"]["id"]
    texts = (agent.get(key) or "" for key in ("name", "description", "system"))
    name, description, prompt = texts
    skills = agent.get("skills") or ()
    roster = [each for each in _roster(agent) if _kind(each, agent) == "agent"]
    return Content(
        Role(name, description, prompt, MODEL_PREFIX + model, read_toolbox(agent)),
        tuple(
            SkillPin(skill["skill_id"], skill.get("version") or LATEST)
            for skill in skills
            if skill["type"] == "custom"
        ),
        tuple(AgentPin(each["id"], each["version"]) for each in roster),
        tuple(_oddities(agent)),
    )


def write_content(content: Content, old: Version | None = None) -> dict[str, Any]:
    """All that a write replaces. It leaves the rest, such as the agent's execution identity."""
    role = content.role
    roster = {"type": "coordinator", "agents": [pin.as_json() for pin in content.roster]}
    return {
        "name": role.name,
        "description": role.description or None,
        "system": role.prompt or None,
        "model": _model(role.model.removeprefix(MODEL_PREFIX), old),
        **write_toolbox(role.toolbox),
        "skills": [
            {"type": "custom", "skill_id": pin.id, "version": pin.version} for pin in content.skills
        ],
        "multiagent": roster if content.roster else None,
    }


def copy_content(
    source: Version, old: Version | None, moved: Mapping[str, AgentPin]
) -> dict[str, Any]:
    """The same fields as a version has them, with new pins for the subagents that have `moved`."""
    body: dict[str, Any] = {key: source.raw.get(key) for key in write_content(source.content)}
    body["model"] = _model(source.content.role.model.removeprefix(MODEL_PREFIX), old or source)
    body["multiagent"] = deepcopy(body["multiagent"])
    entries = _roster(body)
    for index, entry in enumerate(entries):
        if _kind(entry, source.raw) == "self":
            entries[index] = {"type": "self"}
        elif entry.get("id") in moved:
            entries[index] = moved[entry["id"]].as_json()
    return body


def _roster(agent: Json) -> list[Json]:
    """The agent's own list of those that it can hand work to, in either kind of `multiagent`."""
    multiagent = agent.get("multiagent") or {}
    listed = multiagent.get("agents") or multiagent.get("subagents", {}).get("predefined_agents")
    return listed or []


def _kind(entry: Json, agent: Json) -> str:
    """The kind of a roster's entry. A reply spells `self` as a pin of the agent's own id."""
    return "self" if "id" in agent and entry.get("id") == agent["id"] else str(entry["type"])


def _model(model_id: str, old: Version | None) -> dict[str, Any]:
    """The model to send. Effort and speed are kept only for the same model, which has them."""
    held = old.raw["model"] if old and isinstance(old.raw["model"], dict) else {}
    kept = (
        ("effort", "speed", "inference_geo") if held.get("id") == model_id else ("inference_geo",)
    )
    return {"id": model_id} | {key: held[key] for key in kept if held.get(key)}


def _oddities(agent: Json) -> Iterator[str]:
    for skill in agent.get("skills") or ():
        if skill["type"] != "custom":
            yield f"it has the {skill['type']} skill {skill['skill_id']}"
    multiagent = agent.get("multiagent") or {}
    if multiagent and multiagent["type"] != "coordinator":
        yield f"it delegates through `{multiagent['type']}`"
    for entry in _roster(agent):
        if (kind := _kind(entry, agent)) != "agent":
            yield f"its subagents include one of the kind `{kind}`"


def message(prompt: str) -> Json:
    """The event that starts a turn, in a session or a schedule."""
    return {"type": "user.message", "content": [{"type": "text", "text": prompt}]}
