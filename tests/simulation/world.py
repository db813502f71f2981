"""What the simulation needs to know of one kind of service. `worlds.py` lists them."""

from abc import ABC, abstractmethod
from typing import NamedTuple


class AgentWrite(NamedTuple):
    """A request that changes an agent, and the keys whose edits it could replace unseen."""

    agent_id: str
    unguarded: frozenset = frozenset()


class World(ABC):
    """A running service.

    An agent's content is one flat dict, from a file's path to bytes and from a setting to text.
    """

    files = ("AGENTS.md", "skills/a/SKILL.md", "skills/b/SKILL.md")  # what projects hold
    settings = ("model", "description", "extras.team")  # all have the first of each
    # What other people edit. Only these, and the name, are compared with a project.
    editable = (*files, *settings, "skills/theirs/SKILL.md")
    unowned = ("memories/notes.md", "extras.other_tool")  # edited too, but never dago's

    faults_before = ("429", "503", "refused", "dropped", "html", "killed", "delayed")
    faults_after = ("dropped", "html", "truncated", "killed")
    creates_once = False  # True: no fault and no race excuses a second agent
    has_candidates = False  # True: a change is checked before it is live, and can be a canary
    has_ties = False  # True: the service's clock cannot tell which agent is older
    locks = ()  # modules that hold a `threading` lock while they make a request

    @abstractmethod
    def __init__(self, folder, rng, meddle):
        """Start it. Each of dago's requests must go through `meddle(request, forward)`."""

    @abstractmethod
    def connect(self):
        """A Workspace for one command."""

    @abstractmethod
    def close(self): ...

    @abstractmethod
    def agent_ids(self):
        """The agents in use, oldest first."""

    @abstractmethod
    def holds(self, agent_id):
        """The agent's content, with its name. Empty if it is gone."""

    @abstractmethod
    def add_agent(self, content):
        """Make an agent without dago, and give its id."""

    @abstractmethod
    def edit(self, agent_id, key, value):
        """Change one thing without dago."""

    def rollout(self, agent_id):
        """The agent's running rollout. While it has one, the service takes no edit."""
        return

    def as_held(self, key, value):
        """A project's value, less what `holds` does not tell of it."""
        return value

    def stages(self, key, value):
        """Whether this edit waits where only a finished deploy would make it live."""
        return False

    def keeps_aside(self, key, value):
        """Whether an edit that the agent lacks is still whole in a resource of its own."""
        return False

    def write_of(self, request):
        """The AgentWrite, if the request is one. A world with no unguarded write needs none."""
        return

    def next_round(self):  # noqa: B027 (most services stay as they are)
        """Called while no command runs, for a service that changes its ways one day."""

    def value(self, key, text):
        """Something valid for this key, which differs whenever the text does."""
        if key.endswith("SKILL.md"):
            return f"---\nname: {key.split('/')[1]}\ndescription: Helps.\n---\n\n{text}\n".encode()
        if key.endswith(".md"):
            return f"{text}\n".encode()
        return f"openai:{text}" if key == "model" else text


def split(content):
    """The settings and the files."""
    files = {key: value for key, value in content.items() if isinstance(value, bytes)}
    return {key: value for key, value in content.items() if key not in files}, files
