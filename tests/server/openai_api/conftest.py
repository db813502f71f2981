import threading

import pytest

from tests.support.applications import openai_client
from tests.support.running import add_agent, gated_tools, register
from tests.support.waiting import until


class Shop:
    """An application that may call the agent `helper`, whose tool `send` needs approval."""

    def __init__(self, server):
        self.server = server
        self.key = server.add_key("app", "shop", agents=("helper",), may_approve=True)

    def client(self, key=None, *, user=None, **options):
        return openai_client(self.server.endpoint, key or self.key, user, **options)

    def other(self, name="other", **rights):
        """The client of another application."""
        return self.client(self.server.add_key("app", name, agents=("helper",), **rights))

    def column(self, name, table="runs"):
        with self.server.workspace.database.read() as db:
            return [value for (value,) in db.execute(f"SELECT {name} FROM {table}")]


@pytest.fixture
def shop(own_server, model, mcp):
    register(own_server.workspace, mcp)
    add_agent(own_server.workspace, gated_tools(mcp))
    return Shop(own_server)


@pytest.fixture
def client(shop):
    with shop.client() as client:
        yield client


@pytest.fixture
def go(shop, model):
    """The model answers "Late." once this event is set."""
    event = threading.Event()
    model.script = lambda ask: event.wait(60) and "Late."
    yield event
    event.set()
    until(lambda: all(shop.column("ended_at")))  # or a run would ask the next test's model
