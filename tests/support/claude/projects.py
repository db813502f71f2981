"""Projects for Claude, and what their agents may do there."""

from tests.support.claude.turns import permission_of
from tests.support.projects import skill

MODEL = "anthropic:claude-sonnet-4-6"
CRM = "https://crm.invalid/mcp"


def tools(*names, gated=()):
    return {
        "tools": [{"name": name, "mcp_server_url": CRM} for name in names],
        "interrupt_config": dict.fromkeys(gated, True),
    }


FILES = {
    "tools.json": tools("search", "send", gated=["send"]),
    "skills/greet/SKILL.md": skill("greet"),
    "skills/greet/logo.png": bytes(range(256)),
    "subagents/scout/agent.json": {"description": "Looks: far."},
    "subagents/scout/AGENTS.md": "Look around.\n",
}


def permissions(agent):
    """What would come of each call, leaving out those that would be denied."""
    names = ("search", "send", "added_later", "read", "bash", "web_fetch", "web_search")
    return {name: p for name in names if (p := permission_of(agent, name)[1]) != "deny"}


def with_policy(agent, name, policy):
    """The agent's toolsets, with one tool enabled under this policy."""
    change = {"enabled": True, "permission_policy": {"type": policy}}
    return [
        toolset | {"configs": [c | change if c["name"] == name else c for c in toolset["configs"]]}
        for toolset in agent["tools"]
    ]


def is_post(route):
    return lambda request: (request.method, request.route) == ("POST", route)


def is_create(name):
    return lambda request: is_post("/agents")(request) and request.body["name"] == name


def written(service):
    """The routes that dago has written to, in order."""
    return [request.route for request in service.writes]
