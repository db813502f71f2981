"""The list of commands, known without importing any of them."""

# name: (module in this package, summary). Each module exports its click command as `command`.
SECTIONS = {
    "Write an agent": {
        "init": ("init", "Start a new agent project."),
        "import": ("import_", "Turn another tool's agent into a project."),
        "skills": ("skills", "Copy skills from git, and keep them up to date."),
        "validate": ("validate", "Report every problem in a project, offline."),
        "schema": ("schema", "Print the JSON Schema of a project file."),
    },
    "Try it": {
        "run": ("run", "Talk to an agent, deployed or as a draft."),
        "test": ("test", "Run the project's checks."),
        "dev": ("dev", "Serve the project to LangSmith Studio while you edit."),
    },
    "Deploy it": {
        "plan": ("plan", "Show what a deploy would change."),
        "deploy": ("deploy", "Create the agent, or bring it in line with the project."),
        "status": ("status", "Show the agent, its last deploy, drift and health."),
        "diff": ("diff", "Compare the agents of two environments."),
        "pull": ("pull", "Bring the agent's remote edits into the project."),
        "history": ("history", "List deploys and outside edits, newest first."),
        "rollback": ("rollback", "Restore an earlier deploy."),
        "adopt": ("adopt", "Give a project an id, and bind it to an existing agent."),
    },
    "Operate it": {
        "threads": ("threads", "Find, read, cancel and delete conversations."),
        "usage": ("usage", "Show runs, failures, tokens, time and cost."),
        "memory": ("memory", "List, read and delete what an agent remembers."),
        "schedules": ("schedules", "List an agent's schedules, or fire one now."),
    },
    "Manage a workspace": {
        "agents": ("agents", "List, read, pause and delete agents."),
        "mcp-servers": ("mcp_servers", "Register MCP servers and look at their tools."),
        "serve": ("serve", "Serve dago's own workspace, for one machine or a team."),
        "admin": ("admin", "Manage the keys, audit log and backups of dago's own workspace."),
    },
    "Set up this machine": {
        "auth": ("auth", "Store, show and remove API keys."),
        "config": ("config", "Read and change named workspaces and the rest of the config."),
        "doctor": ("doctor", "Check the set-up and say how to mend it."),
        "update": ("update", "Check for, install or undo a signed release of dago."),
        "completion": ("completion", "Print the script for shell completion."),
    },
}

COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}
# These have subcommands.
GROUPS = (
    "admin",
    "admin key",
    "agents",
    "auth",
    "config",
    "mcp-servers",
    "memory",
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
        lines += [f"  {name:<13}{summary}" for name, (_, summary) in section.items()]
    lines += [
        "",
        "Examples:",
        "  dago init helper && dago deploy --dir helper -w local",
        "  dago COMMAND --help",
        "  dago --version",
    ]
    return "\n".join(lines)
