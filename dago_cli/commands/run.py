from __future__ import annotations

from pathlib import Path

import click

from dago_cli.commands.app import App, Command, project_options, refuse_together
from dago_cli.commands.option_types import seconds
from dago_cli.commands.run_options import draft_option, max_steps_option, require_draft_options
from dago_cli.commands.which_agent import agent_option
from dago_cli.core.errors import DagoError, UsageError
from dago_cli.core.runs import Decision, Remark, RunResult
from dago_cli.deploy.find import require_agent
from dago_cli.ops.conversation import Conversation
from dago_cli.ops.dialogue import Dialogue, require_first_pause
from dago_cli.ops.lookup import find_agent
from dago_cli.ops.prices import usage_fields
from dago_cli.ops.thread_files import read_files
from dago_cli.project.load.loader import load_ref
from dago_cli.ui import exits
from dago_cli.ui.chat import Screen, checked, confirm_calls, piped_prompt
from dago_cli.ui.prompts import can_ask
from dago_cli.workspace.base import Workspace


@click.command(
    "run",
    cls=Command,
    examples=[
        'dago run "Where is order 1042?"',
        'dago run --draft "Where is order 1042?"',
        'dago run --file sales.csv "Chart the sales."',
        "git diff | dago run --agent reviewer --quiet",
        "dago run --thread ID --pause ID --approve",
    ],
)
@click.argument("prompt", required=False)
@draft_option
@agent_option
@click.option(
    "--file",
    "paths",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="PATH",
    help="Put this file into the thread's /workspace first. Repeatable.",
)
@click.option("--thread", metavar="ID", help="Continue this thread.")
@click.option("--pause", metavar="ID", help="The pause to answer. Any other stays unanswered.")
@click.option("--approve", is_flag=True, help="Approve the calls that --thread is paused at.")
@click.option("--reject", is_flag=True, help="Reject them.")
@click.option("--reason", metavar="TEXT", help="With --reject, tell the agent why.")
@click.option("--respond", metavar="TEXT", help="Answer the question that --thread is paused at.")
@click.option("--retry", is_flag=True, help="Take the failed run of --thread on from where it was.")
@click.option("--timeout", type=seconds, metavar="SECONDS", help="Stop waiting after this long.")
@max_steps_option
@click.option("-q", "--quiet", is_flag=True, help="Print only the final reply.")
@project_options
def command(
    app: App,
    prompt: str | None,
    draft: bool,
    agent: str | None,
    paths: tuple[Path, ...],
    thread: str | None,
    pause: str | None,
    approve: bool,
    reject: bool,
    reason: str | None,
    respond: str | None,
    retry: bool,
    timeout: float | None,
    max_steps: int | None,
    quiet: bool,
    folder: Path,
    env: str | None,
    workspace: str | None,
) -> int | None:
    """Talk to an agent, deployed or as a draft.

    The prompt can also come on standard input. With none, on a terminal, this is a chat.

    A tool that needs approval is asked about on a terminal. Without one the run stays paused and
    dago exits 6. A limit on time or steps exits 124.
    """
    require_draft_options(app, draft, workspace, agent=agent, thread=thread)
    decision = _decision(approve, reject, reason, respond)
    if retry:
        refuse_together("--retry", approve=approve, reject=reject, respond=respond, pause=pause)
        if thread is None or prompt is not None:
            raise UsageError("--retry needs --thread, and takes no prompt.")
    elif decision is not None:
        _require_paused_thread(prompt, thread)
    elif pause is not None:
        raise UsageError("--pause needs an answer: --approve, --reject or --respond.")
    else:
        prompt = _prompt(app, prompt, thread)
    files = read_files(paths)
    screen, opened = Screen(app.out, quiet=quiet), None
    if draft:
        from dago_cli.checks.draft import Draft

        project = app.project(folder, env)
        unsaved = Draft(project, project.spec, app.out.warn)
        for name, content in files.items():
            unsaved.put_file(name, content)
        talk = Conversation.start(unsaved, "", on_event=screen.show)
    else:
        named = folder != Path() and (folder / "agent.json").exists()
        ref = load_ref(folder, env=env) if named or env or (agent is thread is None) else None
        opened = app.workspace(workspace, ref)

        def agent_id() -> str:
            if agent is not None:
                return find_agent(opened.agents, agent).id
            return require_agent(ref or load_ref(folder, env=env), opened).id

        runs = opened.runs.for_project(folder, warn=app.out.warn)
        thread_files = opened.thread_files if files else None  # refused before a thread is made
        if thread is None:
            talk = Conversation.start(runs, agent_id(), on_event=screen.show)
        else:
            whose = agent_id() if agent else agent_id
            talk = Conversation.join(runs, thread, whose, on_event=screen.show)
        if thread_files:
            for name, content in files.items():
                thread_files.put(talk.thread_id, name, content)
    talk.max_steps, talk.timeout = max_steps, timeout
    dialogue = Dialogue(talk, screen)
    try:
        if decision is None and prompt is None and not retry and can_ask() and not app.out.as_json:
            app.out.note(("Type /exit or press Ctrl-D to leave.", "dim"))
            dialogue.chat(talk.catch_up() if thread else None)
        else:
            if opened and decision is not None and pause is None:
                pause = _pause_meant(app, opened, talk, decision)
            first = talk.retry() if retry else _first_turn(talk, prompt, decision, pause)
            result = dialogue.finish(first)
            app.out.data(result.as_json() | {"usage": usage_fields(screen.usage)})
    except (KeyboardInterrupt, click.Abort):
        screen.interrupted(dialogue.interrupted(goes_on=bool(opened and not opened.in_process)))
        return exits.INTERRUPTED
    except DagoError as error:
        error.details = {"thread_id": talk.thread_id or None} | error.details
        error.details["usage"] = usage_fields(screen.usage)
        if thread is None:
            talk.discard_if_refused(error)
        raise
    screen.close(talk.thread_id)
    if opened and not (quiet or app.out.as_json) and (note := opened.thread_note(talk.thread_id)):
        app.out.note((note, "dim"))
    return None


def _pause_meant(
    app: App, workspace: Workspace, talk: Conversation, decision: Decision
) -> str | None:
    """The pause for an answer that names none: the one that is shown now, or the only one."""
    thread = talk.paused_thread()
    if decision is True and thread.interrupts and can_ask():
        confirm_calls(app.out, thread.interrupts)
    else:
        require_first_pause(workspace.threads, thread, decision)
    return thread.pause_id


def _first_turn(
    talk: Conversation, prompt: str | None, decision: Decision | None, pause: str | None
) -> RunResult:
    if decision is not None:
        return talk.decide(decision, pause)
    return talk.catch_up() if prompt is None else talk.say(prompt)


def _decision(
    approve: bool, reject: bool, reason: str | None, respond: str | None
) -> Decision | None:
    if approve and reject:
        raise UsageError("Pass --approve or --reject, not both.")
    if reason is not None and not reject:
        raise UsageError("--reason says why a call is rejected, so it needs --reject.")
    if respond is not None:
        refuse_together("--respond", approve=approve, reject=reject)
        if not respond.strip():
            raise UsageError("The answer in --respond is empty.")
        return Remark("respond", checked(respond))
    if reason:
        return Remark("reject", checked(reason))
    return approve if approve or reject else None


def _require_paused_thread(prompt: str | None, thread: str | None) -> None:
    flags = "--approve, --reject and --respond"
    if thread is None:
        raise UsageError(
            f"{flags} answer a paused thread, so they need --thread.",
            hint="No call is approved in advance. Run the prompt first: exit 6 names the thread.",
        )
    if prompt is not None:
        raise UsageError(f"{flags} take no prompt.", hint="Send it afterwards.")


def _prompt(app: App, given: str | None, thread: str | None) -> str | None:
    """The prompt to send. None starts a chat on a terminal, and elsewhere shows the thread."""
    prompt = piped_prompt(app.stdin) if given in (None, "-") else str(given)
    if prompt.strip():
        return checked(prompt)
    if given is None and (thread is not None or (can_ask() and not app.out.as_json)):
        return None
    raise UsageError(
        "There is no prompt.", hint="Give it as an argument, or pipe it to standard input."
    )
