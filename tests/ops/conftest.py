import pytest

from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.providers.table import connect
from dago_cli.system.tasks import Task
from tests.support.model_server import Failure, call, steps
from tests.support.running import (  # noqa: F401
    _servers,
    deployed,
    gated_tools,
    mcp,
    model,
    register,
)
from tests.support.waiting import until

SCRIPTS = {
    "Loop.": steps(call("search", query="more")),
    "Send.": steps(call("send", query="to everyone"), "Sent."),
    "Fail.": steps(Failure("The model is out.")),
}


class Shop:
    """A deployed agent named shop. Call it to run dago there with no project folder."""

    def __init__(self, dago, workspace, options, root, calls):
        self.workspace, self.root = workspace, root
        self._dago, self._options, self._calls = dago, options, calls
        self.id = workspace.agents.list()[0].id

    def __call__(self, *args, **kwargs):
        return self._dago(*args, *self._options, **kwargs)

    def ask(self, prompt, *more):
        """Gives the thread's id, however the run ends."""
        return self("run", "--agent", "shop", prompt, "--json", *more).json["thread_id"]

    def loop(self):
        """Start a run that never ends. Gives its thread, and the task that has its last event."""
        runs, before = self.workspace.runs, len(self._calls)
        thread = runs.create_thread(self.id)
        task = Task(lambda: [*runs.send(thread, self.id, "Loop.", timeout=100)][-1])
        until(lambda: len(self._calls) > before + 1)
        return thread, task

    def listed(self, *options):
        return self("threads", "list", "--agent", "shop", "--json", *options).ok().json["threads"]


@pytest.fixture
def open_shop(request, dago, model, mcp, tmp_path, monkeypatch):  # noqa: F811
    """Give it `local`, `served` for `dago serve`, or an API of the stand-in for LangSmith."""
    model.script = lambda ask: SCRIPTS.get(ask.prompt, steps("Hello."))(ask)
    monkeypatch.setattr("dago_cli.ops.threads.POLL_SECONDS", 0.01)

    def open_shop(kind):
        if kind == "local":
            workspace = store = LocalWorkspace()
        elif kind == "served":
            server = request.getfixturevalue("own_server")
            workspace, store = server.connect(), server.workspace
        else:
            served = request.getfixturevalue("served")
            served.apis = (kind,)
            workspace, store = connect(served.target()), served.workspace
        request.addfinalizer(workspace.close)
        register(store, mcp)
        options = ("-w", "local") if kind == "local" else ()
        root = deployed(dago, tmp_path / "shop", gated_tools(mcp), *options)
        return Shop(dago, workspace, options, root, mcp.calls)

    return open_shop
