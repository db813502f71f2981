"""The list of commands, known without importing any of them."""

# Each is the `command` of the module of its name, in this package.
SECTIONS = {
    "Write an agent": {
        "init": "Start a new agent project.",
        "import": "Turn another tool's agent into a project.",
        "skills": "Copy skills from git, and keep them up to date.",
        "validate": "Report every problem in a project, offline.",
        "schema": "Print the JSON Schema of a project file.",
    },
    "Try it": {
        "run": "Talk to an agent, deployed or as a draft.",
        "test": "Run the project's checks.",
        "dev": "Serve the project to LangSmith Studio while you edit.",
    },
    "Deploy it": {
        "plan": "Show what a deploy would change.",
        "deploy": "Create the agent, or bring it in line with the project.",
        "status": "Show the agent, its last deploy, drift and health.",
        "diff": "Compare the agents of two environments.",
        "pull": "Bring the agent's remote edits into the project.",
        "history": "List deploys and outside edits, newest first.",
        "rollout": "Watch a canary, change its share, or end it.",
        "rollback": "Restore an earlier deploy.",
        "adopt": "Give a project an id, and bind it to an existing agent.",
    },
    "Operate it": {
        "threads": "Find, read, cancel and delete conversations.",
        "usage": "Show runs, failures, tokens, time and cost.",
        "memory": "List, read and delete what an agent remembers.",
        "schedules": "List an agent's schedules, or fire one now.",
    },
    "Manage a workspace": {
        "agents": "List, read, pause and delete agents.",
        "mcp-servers": "Register MCP servers and look at their tools.",
        "serve": "Serve dago's own workspace, for one machine or a team.",
        "admin": "Manage the keys, webhooks and backups of dago's own workspace.",
    },
    "Set up this machine": {
        "auth": "Store, show and remove API keys.",
        "config": "Read and change named workspaces and the rest of the config.",
        "doctor": "Check the set-up and say how to mend it.",
        "update": "Check for, install or undo a signed release of dago.",
        "completion": "Print the script for shell completion.",
    },
}

COMMANDS = {name: text for section in SECTIONS.values() for name, text in section.items()}
# These have subcommands.
GROUPS = (
    "admin",
    "admin key",
    "agents",
    "auth",
    "config",
    "mcp-servers",
    "memory",
    "rollout",
    "skills",
    "schedules",
    "threads",
)


def overview() -> str:
    """The top-level help. It is built without click, whose import would double its time."""
    lines = [
        "Usage: dago COMMAND [OPTIONS]",
        "",
        "  Plan and deploy LLM agents that live as folders in git.",
    ]
    for title, section in SECTIONS.items():
        lines += ["", f"{title}:"]
        lines += [f"  {name:<13}{summary}" for name, summary in section.items()]
    lines += [
        "",
        "Examples:",
        "  dago init helper && dago deploy --dir helper -w local",
        "  dago COMMAND --help",
        "  dago --version",
    ]
    return "\n".join(lines)
