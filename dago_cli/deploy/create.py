"""Creating exactly one agent on a service where a repeated request makes a second.

Each request carries a nonce, which goes into the pin first. Until a deploy from this folder has
ended, the nonce tells which duplicates are this machine's own, and so may be withdrawn.
"""

from __future__ import annotations

import os
from collections import Counter

from dago_cli.core.agent import AgentSummary, Observed
from dago_cli.core.change import Change
from dago_cli.core.errors import ConflictError, OutcomeUnknownError, WorkspaceError
from dago_cli.core.hints import suggest
from dago_cli.deploy import retries as pacing
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.find import Found, find, review, warn_of_namesakes
from dago_cli.deploy.plan import Plan
from dago_cli.deploy.private_agents import warn_of_new_private
from dago_cli.deploy.write import Applied, Origin, change_of

_MAX_REQUESTS = 5
_MAX_LOOKS = 30
# How many times to wait for each thing. The waits double, from half a second.
_PATIENCE = {
    "listing": 4,  # for the list to show an agent that is known to exist
    "unanswered": 1,  # for a request with no reply, which may still make an agent
    "rival": 2,  # for someone else to withdraw an agent of the same age as ours
    "winner": 3,  # for the maker of a tied agent to decide; it takes up to two waits itself
}


class Creator:
    """Finds the project's agent for a deploy, and creates it if there is none."""

    def __init__(
        self, context: DeployContext, *, reset: bool = False, expect_agent: bool = False
    ) -> None:
        """`expect_agent` means that a saved plan found an agent, so the search goes as far."""
        self._context, self._reset, self._expect_agent = context, reset, expect_agent
        self._sent: list[tuple[Plan, Change]] = []
        self._replies: dict[str, Observed] = {}
        self._unknown: OutcomeUnknownError | None = None
        self._made: set[str] = set()
        self._waits: Counter[str] = Counter()
        self._pauses = 0

    @property
    def is_pending(self) -> bool:
        """Whether a create from this folder, in this run or an earlier one, is unsettled."""
        context, pin = self._context, self._context.pins.pin
        ours = pin.project_key == context.identity.key
        return bool(pin.create_nonce) and ours and not context.ref.agent_id

    def observe(self) -> Observed | None:
        """The project's agent, after clearing up what a pending create has left behind."""
        for _ in range(_MAX_LOOKS):
            pending = self.is_pending
            found = find(
                self._context, thorough=pending, read_only=self._expect_agent and not pending
            )
            if self._context.agents.capabilities.archives:
                found = _without_archived(found, reset=self._reset)
            if not pending or self._settle(found):
                review(self._context, found, reset=self._reset)
                return found.agent
            self._look_again(pause=True)
        raise WorkspaceError(
            "Gave up: the agents that carry this project's identity keep changing.",
            hint=f"Run `{suggest('doctor --online')}` to see them.",
        )

    def send(self, plan: Plan, origin: Origin) -> None:
        """Ask for the agent. Whatever the reply, only the next `observe` tells the result."""
        context, earlier, identity = self._context, self._context.pins.pin, self._context.identity
        if len(self._sent) == _MAX_REQUESTS:
            raise WorkspaceError(
                f"Gave up creating the agent after {_MAX_REQUESTS} tries. {self._unknown or ''}",
                hint=f"Run `{suggest('deploy')}` again. It looks for the agent first.",
                code=OutcomeUnknownError.code,
            )
        # An unanswered create may still land, and only the same nonce lets us remove it.
        unsettled = earlier.create_nonce if earlier.create_key == identity.key else None
        nonce = unsettled or os.urandom(16).hex()
        pin = context.pins.blank._replace(project_key=identity.key, create_nonce=nonce)
        context.pins.save(
            pin._replace(create_key=identity.key, project_identity=identity.deployment_id)
        )
        change = change_of(plan, origin)
        self._sent.append((plan, change))
        self._waits.clear()
        try:
            agent = context.agents.create(change, nonce)
        except OutcomeUnknownError as error:
            self._unknown = error
            return self._look_again(pause=True)
        except WorkspaceError as error:
            if isinstance(error, ConflictError) or (error.status == 409 and self._unknown):
                # The agent exists by now, or our own earlier request has filled a one-agent plan.
                return self._look_again(pause=True)
            context.pins.save(earlier)
            if error.status == 409 and not self._expect_agent:
                # What fills a one-agent plan may be this agent, renamed and with its mark hidden.
                self._expect_agent = True
                if find(context, read_only=True).agent:
                    return None
            raise
        self._replies[agent.id] = agent
        context.pins.save(pin._replace(agent_id=agent.id))
        return self._look_again(pause=False)

    def has_made(self, agent: Observed) -> bool:
        return agent.id in self._replies or any(agent.has(c.deploy.id) for _, c in self._sent)

    def confirm(self, agent: Observed) -> Applied:
        """Check that the agent which this run has made holds all that was sent.

        The reply to the create is checked if one came, since someone may have edited the agent
        after it.
        """
        plan, change = next((s for s in self._sent if agent.has(s[1].deploy.id)), self._sent[-1])
        self._context.agents.confirm(self._replies.get(agent.id, agent), change, self._context.warn)
        warn_of_new_private(self._context, agent)
        # Another project of the same command may have taken the name at the same time.
        warn_of_namesakes(self._context, agent, is_new=True)
        return Applied(plan, agent, change.deploy.id)

    def _look_again(self, *, pause: bool) -> None:
        self._pauses = self._pauses + 1 if pause else 0
        if pause:
            pacing.pause(self._pauses)
        self._context.survey.look_again()

    def _settle(self, found: Found) -> bool:
        """Withdraw this machine's duplicates. Returns False if the caller must look again."""
        pins, pinned = self._context.pins, found.pinned
        made_here = pinned and (pinned.id in self._replies or self._is_mine(pinned))
        if pinned and made_here and not self._can_be_found(pinned):
            if self._context.identity.matches(pinned.mark) and self._wait("listing"):
                return False
            raise self._take_back(pinned)
        self._made |= {a.id for a in (found.agent, *found.others) if a and self._is_mine(a)}
        surplus = [agent for agent in found.others if self._is_mine(agent)]
        tied = found.agent and any(o.created_at == found.agent.created_at for o in found.others)
        if not surplus and found.agent and tied:
            mine = self._is_mine(found.agent)
            if self._wait("rival" if mine else "winner"):
                return False
            # The rival may have listed before ours existed, and so will never withdraw.
            surplus = [found.agent] if mine else []
        removed = [agent.id for agent in surplus if self._withdraw(agent.id)]
        left = [a.id for a in (found.agent, *found.others) if a and a.id not in removed]
        if pins.pin.agent_id in removed and left:
            # Where marks are hidden, only the pin leads to the other agent again.
            pins.save(pins.pin._replace(agent_id=left[0]))
        return not (removed or self._wait_for_unanswered(found))

    def _wait(self, reason: str) -> bool:
        self._waits[reason] += 1
        return self._waits[reason] <= _PATIENCE[reason]

    def _wait_for_unanswered(self, found: Found) -> bool:
        if len(self._sent) <= len({*self._made, *self._replies}):
            return False
        # If an agent showed only after a second create, the list lags, so wait for longer.
        lags = found.agent is not None and len(self._sent) - len(self._replies) > 1
        return self._wait("listing" if lags else "unanswered")

    def _is_mine(self, agent: AgentSummary) -> bool:
        return agent.mark is not None and agent.mark.nonce == self._context.pins.pin.create_nonce

    def _can_be_found(self, agent: Observed) -> bool:
        context = self._context
        listed = {
            a.id for a in (*context.survey.everyone(), *context.survey.named(context.ref.name))
        }
        return agent.archived or (agent.id in listed and context.identity.matches(agent.mark))

    def _withdraw(self, agent_id: str) -> bool:
        return self._context.agents.withdraw(agent_id, self._replies.get(agent_id))

    def _take_back(self, agent: Observed) -> WorkspaceError:
        """Remove a new agent that the next machine would not find, and say why."""
        context = self._context
        if context.identity.matches(agent.mark):
            cause, code = "does not list it for this key", "not_listed"
            hint = (
                "Use a personal API key, as an agent made with a service key may be listed for "
                "nobody, or set permissions.visibility to tenant. Or create"
            )
        else:
            cause, code, hint = "neither its marker nor dago's record stuck", "not_kept", "Create"
        if self._withdraw(agent.id):
            context.pins.save(context.pins.blank)
            fate = "dago removed it again"
        else:
            delete = suggest("agents delete", agent.id)
            fate = f"it has been edited since, so dago kept it: `{delete}`"
        return WorkspaceError(
            f"The workspace created the agent {agent.id}, but {cause}. The next machine would not "
            f"find it and would make another; {fate}.",
            hint=f"{hint} the agent in the workspace, put its id in agent.json as agent_id, "
            f"and run `{suggest('adopt')}`.",
            code=code,
        )


def _without_archived(found: Found, *, reset: bool) -> Found:
    """An agent that is archived for good is no duplicate, and `--reset` leaves it behind."""
    if reset and found.agent and found.agent.archived:
        return Found(None)
    return found._replace(others=tuple(other for other in found.others if not other.archived))
