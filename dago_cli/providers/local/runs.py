"""Runs on this machine: the agent's deployed revision, on the open-source harness."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from dago_cli.config.variables import model_variables
from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import MissingExtraError
from dago_cli.core.runs import Thread
from dago_cli.providers.common import run_wire as wire
from dago_cli.providers.common.run_stream import read_stream
from dago_cli.providers.local.run import Run
from dago_cli.runtime.blueprint import make_blueprint, server_for
from dago_cli.store.threads import Threads, conflict
from dago_cli.workspace.runs import Answers, Stream

if TYPE_CHECKING:
    from dago_cli.providers.local.workspace import LocalWorkspace

Warn = Callable[[str], None]

_log = logging.getLogger(__name__)
_going: WeakValueDictionary[str, Run] = WeakValueDictionary()  # this process's runs, by thread


class LocalRuns:
    def __init__(
        self, workspace: LocalWorkspace, folder: Path | None = None, warn: Warn = _log.debug
    ) -> None:
        self._workspace = workspace
        self._folder = folder
        self._warn = warn
        self.threads = Threads(workspace.database)

    def for_project(self, folder: Path, *, warn: Warn | None = None) -> LocalRuns:
        return LocalRuns(self._workspace, folder, warn or self._warn)

    def require_runnable(self, spec: AgentSpec) -> None:
        blueprint = make_blueprint(spec)
        try:
            from dago_cli.runtime.models import make_models
        except ImportError as cause:
            raise MissingExtraError("Running an agent on this machine", "local") from cause
        make_models(blueprint, model_variables(self._folder or Path.cwd(), self._warn))
        servers = self._workspace.registry.list()
        for url in sorted({grant.url for role in blueprint.roles for grant in role.grants}):
            server_for(url, servers)

    def create_thread(self, agent_id: str, *, test: bool = False) -> str:
        return str(self.threads.create(agent_id, test=test)["id"])

    def thread(self, thread_id: str) -> Thread:
        return wire.read_thread(thread_id, self.threads.detail(thread_id))

    def send(
        self,
        thread_id: str,
        agent_id: str,
        prompt: str,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        run = self.start(thread_id, agent_id, messages=[{"role": "user", "content": prompt}])
        with run:
            yield from read_stream(run.frames.read(timeout), resumed=False)

    def resume(
        self,
        thread_id: str,
        agent_id: str,
        answers: Answers,
        *,
        timeout: float | None,
        max_steps: int | None = None,
    ) -> Stream:
        with self.start(thread_id, agent_id, resume=wire.write_answers(answers)) as run:
            yield from read_stream(run.frames.read(timeout), resumed=True)

    def abandon(self, thread_id: str) -> None:
        if run := _going.get(thread_id):
            run.__exit__()
        if self.threads.detail(thread_id)["status"] == "interrupted":
            self.threads.abandon_pause(thread_id)

    def start(
        self,
        thread_id: str,
        agent_id: str,
        *,
        messages: Sequence[Mapping[str, Any]] = (),
        resume: Mapping[str, Any] | None = None,
    ) -> Run:
        """Start a run in the background, on `messages` or on the decisions in `resume`."""
        if (owner := self.threads.get(thread_id)["agent_id"]) != agent_id:
            raise conflict(f"Thread {thread_id} belongs to agent {owner}.", "wrong_agent")
        agent = self._workspace.trees.get(agent_id)
        blueprint = make_blueprint(AgentSpec(agent.settings, agent.tree.files))
        servers = self._workspace.registry.list()
        try:
            from dago_cli.runtime.execute import execute, in_background
            from dago_cli.runtime.models import make_models
        except ImportError as cause:
            raise MissingExtraError("Running an agent on this machine", "local") from cause
        models = make_models(blueprint, model_variables(self._folder or Path.cwd(), self._warn))
        with ExitStack() as undo:
            lock = self.threads.claim(thread_id)
            undo.callback(lock.release)
            # Read under the lock, so that of two approvals only one finds the pause.
            before = self.threads.detail(thread_id)
            if resume is not None:
                resume = _matched(resume, wire.read_thread(thread_id, before))
            frames = execute(
                blueprint,
                models,
                servers,
                thread_id=thread_id,
                checkpoints=self.threads.checkpoints(thread_id),
                messages=messages,
                resume=resume,
            )
            run = Run(self.threads, before, lock, servers)
            run.begin(frames, in_background)
            _going[thread_id] = run
            undo.pop_all()
        return run


def _matched(resume: Mapping[str, Any], thread: Thread) -> dict[str, Any]:
    """The decisions by interrupt id, if they answer exactly what is waiting."""
    if not thread.waiting:
        raise conflict(f"Nothing on thread {thread.id} is waiting for approval.", "not_paused")
    if isinstance(flat := resume.get("decisions"), list):
        rest, resume = list(flat), {}
        for key, number in thread.waiting.items():
            resume[key], rest = {"decisions": rest[:number]}, rest[number:]
        if rest:
            resume = {}
    if not resume.keys() <= thread.waiting.keys():
        raise conflict(
            f"The pause that this answers is over, and other calls wait on thread {thread.id} now. "
            "They were not answered.",
            "not_paused",
        )
    given = {key: len(answer["decisions"]) for key, answer in resume.items()}
    if given != thread.waiting:
        raise conflict(
            f"The decisions do not match the {sum(thread.waiting.values())} waiting on thread "
            f"{thread.id}. It is still paused.",
            "wrong_decisions",
        )
    return dict(resume)
