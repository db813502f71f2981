"""The world of Claude Managed Agents. Every update is guarded, so no lost edit is excused."""

import itertools
from datetime import UTC, datetime, timedelta

from dago_cli.core.subagents import Subagent, parse_subagent, render_subagent
from dago_cli.providers.table import connect
from tests.simulation.world import World, split
from tests.support.claude.service import StandIn
from tests.support.claude.turns import BUILT_IN

SUBAGENT = "subagents/scout/AGENTS.md"
TOOLS = [
    {
        "type": BUILT_IN,
        "configs": [{"name": n, "enabled": False} for n in ("bash", "web_fetch", "web_search")],
    }
]


class Claude(World):
    """A subagent's edit counts as held while its latest version has it, or the pinned one."""

    files = (*World.files, SUBAGENT)
    editable = (*World.editable, SUBAGENT)
    unowned = ("extras.other_tool",)
    locks = ("dago_cli.system.lazy",)

    def __init__(self, folder, rng, meddle):
        self.rng, self.service = rng, StandIn()
        self.service.middleware.append(meddle)
        seconds = itertools.count()
        start = datetime(2026, 1, 1, tzinfo=UTC)
        self.service.state.clock = lambda: start + timedelta(seconds=next(seconds))
        self.edited = {}  # by the id of a subagent, the last version that someone else made

    def connect(self):
        return connect(self.service.target(), transport=self.service.transport())

    def close(self):
        assert not self.service.violations, self.service.violations

    def agent_ids(self):
        return [agent["id"] for agent in self.service.agents if agent["name"] != "scout"]

    def holds(self, agent_id):
        state = self.service.state
        agent = state.agents[agent_id]
        content = {
            "name": agent["name"],
            "description": agent["description"],
            "model": "anthropic:" + agent["model"]["id"],
            "AGENTS.md": agent["system"].encode(),
            **{f"extras.{key}": value for key, value in agent["metadata"].items()},
            **{f"skills/{path}": data for path, data in self.service.skill_files(agent).items()},
        }
        if scout := self.service.subagents(agent).get("scout"):
            head = state.agents[scout["id"]]
            scout = head if self.edited.get(head["id"]) == head["version"] else scout
            content[SUBAGENT] = self.value(SUBAGENT, scout["system"].strip())
        return {key: value for key, value in content.items() if value is not None}

    def as_held(self, key, value):
        """A pull may also spell out the subagent's model, which `holds` leaves out."""
        if key == SUBAGENT:
            return self.value(key, parse_subagent(value.decode()).prompt.strip())
        return value

    def keeps_aside(self, key, value):
        """A subagent that is edited just as a deploy drops it stays an agent, edit and all."""
        state = self.service.state
        heads = (state.agents[scout_id] for scout_id in self.edited)
        pinned = {s["id"] for a in self.service.agents for s in self.service.subagents(a).values()}
        return key == SUBAGENT and any(
            self.value(key, head["system"].strip()) == value
            and not (head["archived_at"] or head["id"] in pinned)
            for head in heads
        )

    def stages(self, key, value):
        """A deploy with a pulled edit may write the subagent, and then fail to reach the parent."""
        pinned = [s for a in self.service.agents for s in self.service.subagents(a).values()]
        heads = [(self.service.state.agents[scout["id"]], scout) for scout in pinned]
        return key == SUBAGENT and any(
            head["version"] > scout["version"] and self.value(key, head["system"].strip()) == value
            for head, scout in heads
        )

    def add_agent(self, content):
        settings, files = split(content)
        agent = self.service.add_agent(settings.pop("name"), system="None yet.", tools=TOOLS)
        for key, value in (settings | files).items():
            self.edit(agent["id"], key, value)
        return agent["id"]

    def edit(self, agent_id, key, value):
        agent = self.service.state.agents[agent_id]
        if key == SUBAGENT:
            fields = self._edit_subagent(agent, parse_subagent(value.decode()).prompt)
        elif key.startswith("skills/"):
            fields = {"skills": self._edit_skill(agent, key.split("/")[1], value)}
        elif key.startswith("extras."):
            fields = {"metadata": {key.removeprefix("extras."): value}}
        elif key == "AGENTS.md":
            fields = {"system": value.decode()}
        else:
            fields = {key: value.removeprefix("anthropic:")}
        self.service.edit(agent_id, **fields)

    def value(self, key, text):
        if key == SUBAGENT:
            return render_subagent(Subagent("Looks.", "", f"{text}\n")).encode()
        return f"anthropic:claude-{text}" if key == "model" else super().value(key, text)

    def _edit_subagent(self, agent, prompt):
        """Saving it may move the parent's pin, or leave it.

        A duplicate shares its subagent with the real agent, so its editor makes a new one.
        """
        service, project = self.service, agent["metadata"].get("dago_deployment_id")
        real = next(a for a in service.agents if a["metadata"].get("dago_deployment_id") == project)
        if real is agent and (scout := service.subagents(agent).get("scout")):
            made = service.edit(scout["id"], system=prompt)
        else:
            fields = {"description": "Looks.", "model": agent["model"], "tools": TOOLS}
            made = service.add_agent("scout", system=prompt, **fields)
        if "dago_parent" in made["metadata"]:
            self.edited[made["id"]] = made["version"]
            if self.rng.random() < 0.5:
                return {}
        return {"multiagent": {"type": "coordinator", "agents": [made["id"]]}}

    def _edit_skill(self, agent, name, value):
        """As a further version of the skill that the agent has, or as a new skill."""
        versions = self.service.state.skill_versions
        old = [pin for pin in agent["skills"] if versions[pin["version"]]["name"] == name]
        path = f"/skills/{old[0]['skill_id']}/versions" if old else "/skills"
        made = self.service.call("POST", path, {"files": [(f"{name}/SKILL.md", value)]})
        ids = (made["skill_id"], made["id"]) if old else (made["id"], made["latest_version_id"])
        pin = {"type": "custom", "skill_id": ids[0], "version": ids[1]}
        return [*(other for other in agent["skills"] if other not in old), pin]
