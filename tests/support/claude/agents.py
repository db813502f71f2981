"""Agents and their versions. Whatever a request leaves open is filled in as the service does."""

from urllib.parse import urlsplit

from tests.support.claude.messages import require
from tests.support.claude.state import active, found, merged_metadata, page, route

BUILT_IN = "agent_toolset_20260401"
_EMPTY = {
    "description": None,
    "system": None,
    "tools": [],
    "mcp_servers": [],
    "skills": [],
    "multiagent": None,
    "metadata": {},
    "execution_identity": {"type": "service_account"},
}


@route("POST", "/agents", "agent_create")
def create(state, request):
    fields = _changed(state, _EMPTY, request.body)
    agent = state.add(state.agents, "agent", "agent", version=1, **fields)
    _resolve_self(agent)
    state.versions[agent["id"]] = [dict(agent)]
    return agent


@route("POST", "/agents/{agent_id}", "agent_update")
def update(state, request, agent_id):
    agent, body = active(state.agents, agent_id), dict(request.body)
    guard = body.pop("version", agent["version"])
    require(guard == agent["version"], "The agent was modified concurrently.", 409)
    changed = _changed(state, agent, body)
    if changed != agent:
        agent |= changed | {"version": agent["version"] + 1, "updated_at": state.now()}
        _resolve_self(agent)
        state.versions[agent_id].append(dict(agent))
    return agent


@route("GET", "/agents", "agent_list")
def list_agents(state, request):
    return page(state.agents.values(), request.query)


@route("GET", "/agents/{agent_id}", "agent_retrieve")
def retrieve(state, request, agent_id):
    version = request.query.get("version")
    return version_of(state, agent_id, version and int(version))


@route("GET", "/agents/{agent_id}/versions", "agents.version_list")
def versions(state, request, agent_id):
    found(state.agents, agent_id)
    return page(state.versions[agent_id], request.query, time="updated_at")


@route("POST", "/agents/{agent_id}/archive")
def archive(state, request, agent_id):
    for deployment in state.deployments.values():
        if deployment["agent"]["id"] == agent_id:
            state.archive(deployment)
    return state.archive(found(state.agents, agent_id))


def version_of(state, agent_id, version):
    head = found(state.agents, agent_id)
    if version is None:
        return head
    require(1 <= version <= head["version"], f"{agent_id} has no version {version}.", 404)
    return state.versions[agent_id][version - 1] | {"archived_at": head["archived_at"]}


def pin(state, reference):
    """A bare id, or a reference without a version, takes the latest one."""
    reference = {"id": reference} if isinstance(reference, str) else reference
    active(state.agents, reference["id"])
    agent = version_of(state, reference["id"], reference.get("version"))
    return {"type": "agent", "id": agent["id"], "version": agent["version"]}


def _changed(state, old, body):
    agent = old | {key: value or _EMPTY.get(key) for key, value in body.items()}
    agent["metadata"] = merged_metadata(old["metadata"], body.get("metadata"))
    require(agent["name"] and len(agent["name"]) <= 256, "name: 1 to 256 characters.")
    require(len(agent["description"] or "") <= 2048, "description: 2,048 characters at most.")
    require(len(agent["system"] or "") <= 100_000, "system: 100,000 characters at most.")
    agent["model"] = _model(agent["model"], old.get("model", {}))
    agent["tools"] = [_toolset(toolset) for toolset in agent["tools"]]
    _check_servers(agent)
    if "skills" in body:
        agent["skills"] = [_skill(state, skill) for skill in agent["skills"]]
    if body.get("multiagent"):
        agent["multiagent"] = _roster(state, body["multiagent"])
    return agent


def _model(model, old):
    """It is replaced whole, except that an effort which is left out stays."""
    model = {"id": model} if isinstance(model, str) else dict(model or {})
    require(model.get("id", "").startswith("claude-"), "model: unknown model.")
    require(model.get("speed") != "fast" or "opus" in model["id"], "model: it has no fast mode.")
    effort = model.get("effort") or old.get("effort") or "high"
    effort = {"type": effort} if isinstance(effort, str) else effort
    return model | {"effort": effort, "speed": model.get("speed") or "standard"}


def _toolset(toolset):
    if toolset["type"] == "custom":
        return toolset
    built_in = toolset["type"] == BUILT_IN
    policy = {"type": "always_allow" if built_in else "always_ask"}
    default = {"enabled": True, "permission_policy": policy} | _set(toolset.get("default_config"))
    configs = [default | _set(config) for config in toolset.get("configs", [])]
    names = [config["name"] for config in configs]
    require(len(set(names)) == len(names), "tools: a tool is configured twice.")
    require(all(0 < len(name) <= 128 for name in names), "tools: names are 1 to 128 characters.")
    if built_in:
        configs = [config | {"type": config["name"]} for config in configs]
    return toolset | {"default_config": default, "configs": configs}


def _set(fields):
    return {key: value for key, value in (fields or {}).items() if value is not None}


def _check_servers(agent):
    names = [server["name"] for server in agent["mcp_servers"]]
    used = [tools["mcp_server_name"] for tools in agent["tools"] if tools["type"] == "mcp_toolset"]
    require(len(set(names)) == len(names) <= 20, "mcp_servers: 20 at most, with unique names.")
    require(all(0 < len(name) <= 255 for name in names), "mcp_servers: names are 1 to 255 long.")
    require(sorted(names) == sorted(used), "Each MCP server needs one toolset, and the reverse.")
    for server in agent["mcp_servers"]:
        host = urlsplit(server["url"]).hostname or "localhost"
        require(host not in ("localhost", "::1") and not host.startswith("127."), "No loopback.")
    count = sum(len(tools.get("configs", [None])) for tools in agent["tools"])
    require(count <= 256, "tools: 256 at most.")


def _skill(state, skill):
    skill = skill | {"version": skill.get("version") or "latest"}
    if skill["type"] == "custom":
        require(skill["skill_id"] in state.skills, f"skills: {skill['skill_id']} was not found.")
        owner = state.skill_versions.get(skill["version"], {}).get("skill_id")
        require(skill["version"] == "latest" or owner == skill["skill_id"], "skills: no version.")
    return skill


def _roster(state, multiagent):
    if multiagent["type"] == "coordinator":
        require(multiagent["agents"], "multiagent: 1 to 20 agents.")
        return {"type": "coordinator", "agents": _members(state, multiagent["agents"])}
    resolved = {"advisor": {"type": "disabled"}} | _set(multiagent)
    for key in ("subagents", "workflows"):
        part = resolved.setdefault(key, {"type": "enabled"})
        if part["type"] == "enabled":
            members = {"predefined_agents": _members(state, part.get("predefined_agents") or [])}
            resolved[key] = {"inline_agents": {"type": "enabled"}} | _set(part) | members
    return resolved


def _resolve_self(agent):
    multiagent = agent["multiagent"] or {}
    members = multiagent.get("agents") or multiagent.get("subagents", {}).get("predefined_agents")
    for member in members or ():
        if member["type"] == "self":
            member |= {"type": "agent", "id": agent["id"], "version": agent["version"]}


def _members(state, entries):
    require(len(entries) <= 20, "multiagent: 20 agents at most.")
    members = []
    for entry in entries:
        if isinstance(entry, dict) and entry["type"] in ("advisor", "self"):
            members.append(dict(entry))
            continue
        members.append(pin(state, entry))
        member = version_of(state, members[-1]["id"], members[-1]["version"])
        require(not member["multiagent"], "multiagent: a subagent cannot have subagents.")
    ids = [member["id"] for member in members if "id" in member]
    require(len(set(ids)) == len(ids), "multiagent: an agent is listed twice.")
    return members
