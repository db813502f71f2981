from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dago_cli.commands.app import App, Command, dir_option, env_option, workspace_option
from dago_cli.commands.seconds import seconds
from dago_cli.core.errors import UsageError

if TYPE_CHECKING:
    from dago_cli.project.model import ProjectRef
    from dago_cli.workspace.base import Workspace


@click.command(
    "run",
    cls=Command,
    examples=[
        'dago run "Where is order 1042?"',
        "git diff | dago run --agent reviewer --quiet",
        "dago run --thread ID --approve",
    ],
)
@click.argument("prompt", required=False)
@click.option("--agent", metavar="AGENT", help="An agent's id or name, in place of the project's.")
@click.option("--thread", metavar="ID", help="Continue this thread.")
@click.option("--approve", is_flag=True, help="Approve the calls that --thread is paused at.")
@click.option("--reject", is_flag=True, help="Reject them.")
@click.option("--timeout", type=seconds, metavar="S", help="Stop waiting after S seconds.")
@click.option("-q", "--quiet", is_flag=True, help="Print only the final reply.")
@dir_option
@env_option
@workspace_option
def command(
    app: App,
    prompt: str | None,
    agent: str | None,
    thread: str | None,
    approve: bool,
    reject: bool,
    timeout: float | None,
    quiet: bool,
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> int | None:
    """Talk to a deployed agent.

    The prompt can also come on standard input. With none, on a terminal, this is a chat.

    A tool that needs approval is asked about on a terminal. Without one the run stays paused and
    dago exits 6. The time limit exits 124.
    """
    from dago_cli.ops.talk import Conversation
    from dago_cli.ui.session import Session

    if approve or reject:
        _check_decision(prompt, thread, both=approve and reject)
    else:
        prompt = _prompt(app, prompt, thread)
    place = _Place(folder, env, agent)
    ref = place.project(needed=agent is None and thread is None)
    opened = app.workspace(workspace, ref)
    session = Session(app.out, quiet=quiet)
    runs = opened.runs.for_project(folder, warn=app.out.warn)
    if thread is None:
        agent_id = place.agent_id(opened, ref)
        talk = Conversation.start(runs, agent_id, timeout=timeout, on_event=session.show)
    else:
        whose = place.agent_id(opened, ref) if agent else lambda: place.agent_id(opened, ref)
        talk = Conversation.join(runs, thread, whose, timeout=timeout, on_event=session.show)
    decision = approve if approve or reject else None
    return session.hold(talk, prompt, decision, joined=thread is not None)


def _check_decision(prompt: str | None, thread: str | None, *, both: bool) -> None:
    if both:
        raise UsageError("Pass --approve or --reject, not both.")
    if thread is None:
        raise UsageError(
            "--approve and --reject answer a paused thread, so they need --thread.",
            hint="No call is approved in advance. Run the prompt first: exit 6 names the thread.",
        )
    if prompt is not None:
        raise UsageError("--approve and --reject take no prompt.", hint="Send it afterwards.")


def _prompt(app: App, given: str | None, thread: str | None) -> str | None:
    """None means a chat on a terminal, and a look at the thread elsewhere."""
    from dago_cli.ui.chat import checked, piped_prompt
    from dago_cli.ui.prompts import can_ask

    prompt = piped_prompt() if given in (None, "-") else str(given)
    if prompt.strip():
        return checked(prompt)
    if given is None and (thread is not None or (can_ask() and not app.out.as_json)):
        return None
    raise UsageError(
        "There is no prompt.", hint="Give it as an argument, or pipe it to standard input."
    )


@dataclass(frozen=True)
class _Place:
    """The options that say where the agent is."""

    folder: Path
    env: str | None
    agent: str | None

    def project(self, *, needed: bool) -> ProjectRef | None:
        from dago_cli.project.load import load_ref

        named = self.folder != Path() and (self.folder / "agent.json").exists()
        return load_ref(self.folder, env=self.env) if needed or named or self.env else None

    def agent_id(self, workspace: Workspace, ref: ProjectRef | None) -> str:
        from dago_cli.deploy.find import require_agent
        from dago_cli.ops.lookup import find_agent
        from dago_cli.project.load import load_ref

        if self.agent is not None:
            return find_agent(workspace.agents, self.agent).id
        return require_agent(ref or load_ref(self.folder, env=self.env), workspace).id
