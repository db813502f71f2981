"""Creating exactly one agent on a service where a repeated request makes a second."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import replace

from dago_cli.core import fields
from dago_cli.core.agent import AgentSummary, RemoteAgent
from dago_cli.core.errors import OutcomeUnknownError, WorkspaceError
from dago_cli.deploy import manifest as manifests
from dago_cli.deploy import readback, state
from dago_cli.deploy.find import Finder, Found, read_if_there
from dago_cli.deploy.manifest import read_manifest
from dago_cli.deploy.plan import Plan, setting_was_edited
from dago_cli.deploy.record import Origin, Write, prepare_write
from dago_cli.deploy.update import Applied

_MAX_REQUESTS = 5
# How many times to wait for each thing. The waits double, from half a second.
_PATIENCE = {
    "listing": 4,  # of an agent that is known to exist
    "unanswered": 1,  # a request that may yet turn out to have made an agent
    "rival": 2,  # an agent of the same age, whose maker may withdraw it
    "winner": 3,  # the same seen from outside, so it outlasts the maker's own wait
}


class Creator:
    """Call `send`, look at the workspace again, then call `settle` until it is content."""

    def __init__(self, finder: Finder) -> None:
        self._finder = finder
        self._sent: list[Write] = []
        self._replies: dict[str, RemoteAgent] = {}
        self._unknown: OutcomeUnknownError | None = None
        self._made: set[str] = set()
        self._waits: Counter[str] = Counter()

    def send(self, plan: Plan, origin: Origin) -> bool:
        """Ask for the agent, with a nonce that is in the pin first. False: outcome unknown."""
        finder, earlier = self._finder, self._finder.pin
        if len(self._sent) == _MAX_REQUESTS:
            raise WorkspaceError(
                f"Gave up creating the agent after {_MAX_REQUESTS} tries. {self._unknown or ''}",
                hint="Run `dago deploy` again. It looks for the agent before it makes one.",
                code=OutcomeUnknownError.code,
            )
        # An unanswered create may still land, and only the same nonce lets us remove it.
        pending = earlier.create_key == finder.identity.key and earlier.create_nonce
        nonce = pending or os.urandom(16).hex()
        pin = replace(finder.pins.blank, project_key=finder.identity.key, create_nonce=nonce)
        identity = finder.identity
        finder.pins.save(
            replace(pin, create_key=identity.key, project_identity=identity.deployment_id)
        )
        write = prepare_write(plan, origin, parent=None, in_two_steps=False)
        self._sent.append(write)
        self._waits.clear()
        try:
            agent = finder.agents.create(
                {**write.settings, fields.CREATE_NONCE: nonce},
                {**plan.spec.files, manifests.PATH: write.manifest.encode()},
                idempotency_key=nonce,
            )
        except OutcomeUnknownError as error:
            self._unknown = error
            return False
        except WorkspaceError as error:
            if error.status == 409 and self._unknown:
                return False  # a one-agent plan, perhaps filled by our own earlier request
            finder.pins.save(earlier)
            raise
        self._replies[agent.id] = agent
        finder.pins.save(replace(pin, agent_id=agent.id))
        return True

    def settle(self, found: Found) -> bool:
        """Clear up after a create from this folder. False: look again before going on."""
        finder = self._finder
        if found.pinned and not self._can_be_found(found.pinned):
            if finder.identity.is_on(found.pinned) and self._wait("listing"):
                return False
            raise self._withdraw(found.pinned)
        self._made |= {a.id for a in (found.agent, *found.others) if a and self._is_mine(a)}
        surplus = [agent for agent in found.others if self._is_mine(agent)]
        if not surplus and found.agent and self._is_tied(found.agent, found):
            mine = self._is_mine(found.agent)
            if self._wait("rival" if mine else "winner"):
                return False
            # The rival may have listed before ours existed, and so will never withdraw.
            surplus = [found.agent] if mine else []
        removed = [self._remove(agent.id) for agent in surplus]
        return not (any(removed) or self._wait_for_unanswered(found))

    def outcome(self, agent: RemoteAgent) -> Applied | None:
        """The result, if a request of this run made the agent."""
        reply = self._replies.get(agent.id)
        write = next((w for w in self._sent if readback.holds(agent, w)), None)
        if write is None and reply is None:
            return None
        write = write or self._sent[-1]
        manifest = read_manifest(agent.tree)
        if reply or (manifest and manifest.latest.id == write.id):
            made = reply or agent
            if lost := readback.lost_files(write, made.tree) + readback.lost_settings(write, made):
                raise readback.not_kept(self._finder.agents, write, agent, lost)
        return Applied(write.plan, agent, write.id)

    def _wait(self, reason: str) -> bool:
        self._waits[reason] += 1
        return self._waits[reason] <= _PATIENCE[reason]

    def _wait_for_unanswered(self, found: Found) -> bool:
        if len(self._sent) <= len({*self._made, *self._replies}):
            return False
        # An agent that showed only after a second request points to a list that lags.
        lags = found.agent is not None and len(self._sent) - len(self._replies) > 1
        return self._wait("listing" if lags else "unanswered")

    def _is_mine(self, agent: AgentSummary) -> bool:
        return agent.settings.get(fields.CREATE_NONCE) == self._finder.pin.create_nonce

    def _is_tied(self, agent: AgentSummary, found: Found) -> bool:
        return any(other.created_at == agent.created_at for other in found.others)

    def _can_be_found(self, agent: RemoteAgent) -> bool:
        survey, identity = self._finder.survey, self._finder.identity
        listed = identity.carriers([*survey.everyone(), *survey.named(self._finder.ref.name)])
        return agent.archived or any(other.id == agent.id for other in listed)

    def _remove(self, agent_id: str) -> bool:
        agent = read_if_there(self._finder.agents, agent_id)
        if agent is not None and not _is_as_created(agent, self._replies.get(agent_id)):
            return False
        self._finder.agents.delete(agent_id)
        return True

    def _withdraw(self, agent: RemoteAgent) -> WorkspaceError:
        finder = self._finder
        if finder.identity.is_on(agent):
            cause, code = "does not list it with its marker for this key", "not_listed"
            hint = (
                "Use a personal API key, as an agent made with a service key may be listed for "
                "nobody, or set permissions.visibility to tenant. "
            )
        else:
            cause, code = "its marker, extras.dago_deployment_id, did not stick", "not_kept"
            hint = "If the workspace still serves the older API, try DAGO_API=deepagents. "
        if self._remove(agent.id):
            finder.pins.save(finder.pins.blank)
            fate = "dago deleted it again"
        else:
            fate = f"it has been edited since, so dago kept it: `dago agents delete {agent.id}`"
        return WorkspaceError(
            f"The workspace created the agent {agent.id}, but {cause}. The next machine would not "
            f"find it and would make another; {fate}.",
            hint=hint + "Or create the agent in LangSmith, put its id in agent.json as agent_id, "
            f"and run `dago adopt{finder.identity.flag}`.",
            code=code,
        )


def _is_as_created(agent: RemoteAgent, reply: RemoteAgent | None) -> bool:
    """Whether deleting the agent would lose nobody's work."""
    if reply and (reply.settings, reply.tree.files) == (agent.settings, agent.tree.files):
        return agent.tree.links == reply.tree.links
    manifest = read_manifest(agent.tree)
    if manifest is None or len(manifest.deploys) > 1 or agent.tree.links:
        return False
    base = state.deployed_state(agent, manifest)
    files = state.remote_digests(agent.tree, base)
    keys = (agent.settings.keys() | base.settings.keys()) - fields.MARKERS
    return (
        agent.tree.files.keys() <= files.keys() | {manifests.PATH}
        and all(files.get(path) == base.files.get(path) for path in {*files, *base.files})
        and not any(setting_was_edited(key, agent, base) for key in keys)
    )
