"""One scenario: a storm of commands, then a check of the three promises."""

import contextlib
import random
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dago_cli import Deployed
from dago_cli.core.agent import AgentSpec
from dago_cli.core.deploys import PASSED
from dago_cli.core.errors import OverwriteError
from dago_cli.core.files import StoredFiles
from tests.simulation.commands import PROJECTS, PROMPT, Commands
from tests.simulation.repeatable import repeatable
from tests.simulation.storm import Storm
from tests.simulation.turns import Turns
from tests.simulation.world import split
from tests.simulation.worlds import WORLDS

MACHINES = ("a", "b", "c", "d")
LOG_LENGTH = 10  # the deploys that every service's log goes back


class ProbeResult(NamedTuple):
    broken: str | None  # the promise that was broken, if any
    tally: dict
    trace: list


def run_scenario(world, seed):
    kind, rng = WORLDS[world], random.Random(seed)
    turns, broken = Turns(rng), None
    with tempfile.TemporaryDirectory() as name, repeatable(seed, turns, kind.locks):
        folder = Path(name).resolve()
        storm = Storm(kind, folder, rng, turns)
        with contextlib.closing(storm.world):
            try:
                Schedule(storm, Commands(storm, folder)).run()
            except AssertionError as error:
                broken = str(error)
    return ProbeResult(broken, storm.tally, storm.trace)


class Schedule:
    def __init__(self, storm, dago):
        self.storm, self.world, self.rng, self.dago = storm, storm.world, storm.rng, dago
        self.names = ["helper"]
        self.has_second = False
        self.original = None  # the agent that was there before the storm

    def run(self):
        storm, rng = self.storm, self.rng
        start = rng.choice(["empty"] * 4 + ["deployed"] * 3 + ["deployed twice"] * 2 + ["by hand"])
        if start.startswith("deployed"):
            for _ in start.split():
                result = self.dago.deploy("a", self.content(), health=False).result
                assert isinstance(result, Deployed), f"could not begin: {result!r}"
            self.original = result.agent_id
            self.names += ["helper", "renamed"]
        rates = rng.choice([0, 0.03, 0.1, 0.25]), rng.choice([0, 0, 0.03, 0.1, 0.25])
        if rng.random() < 0.3:
            # Spread evenly, trouble mostly stops a command before it has come to write.
            storm.spares_reads, rates = True, (rng.choice([0.2, 0.4]), rng.choice([0, 0.3, 0.5]))
        if start == "by hand":
            self.adopt(rates)
        for _ in range(rng.randint(1, 3)):
            self.world.next_round()
            storm.fault_rate, storm.edit_rate = rates
            shared = self.content(rng.choice(self.names)) if rng.random() < 0.4 else None
            machines = rng.sample(MACHINES, rng.choice([1, 1, 2, 2, 4]))
            storm.turns.each(lambda job: job(), [self.job(m, shared) for m in machines])
            self.check_nothing_is_lost()
        storm.calm()
        self.world.next_round()
        if self.world.has_candidates:
            self.check_rollouts()
        self.check_nothing_is_lost()
        self.check_logs()
        for name in [rng.choice(self.names), *["other"] * self.has_second]:
            content = self.content(name)
            self.check_one_agent(content, self.check_convergence(content))
        if rng.random() < 0.2:  # in the storm, a failed verify is seldom left alone to be judged
            self.dago.verify("a", content | {PROMPT: self.dago.broken})

    def content(self, name="helper"):
        """Few values for each part, so that deploys often agree, and often go back."""
        world, rng = self.world, self.rng
        keys = [
            key
            for group in (world.files, world.settings)
            for key in group
            if key == group[0] or rng.random() < 0.7
        ]
        return {"name": name} | {key: world.value(key, f"v{rng.randrange(3)}") for key in keys}

    def job(self, machine, shared):
        dago, rng = self.dago, self.rng
        content = shared or self.content(rng.choice(self.names))
        commands = ["deploy"] * 5 + ["verify"] * 2 + ["all"]
        if self.world.has_candidates:
            commands += ["canary"] * 3 + ["end"] * 2
        match rng.choice(commands + (["pull", "rollback"] * 2 if dago.reported else [])):
            case "verify":
                broken = {PROMPT: dago.broken} if rng.random() < 0.5 else {}
                return partial(dago.verify, machine, content | broken)
            case "canary":
                broken = {PROMPT: dago.broken} if rng.random() < 0.2 else {}
                return partial(dago.verify, machine, content | broken, canary=10)
            case "end":
                return partial(dago.end_rollouts, rng.choice(["promote", "abort"]))
            case "all":
                self.has_second = True
                return partial(dago.deploy_all, machine, [content, self.content("other")])
            case "pull":
                # Mostly the checkout is up to date. A stale one looks like more local edits.
                specs = (plan.spec for _, plan in reversed(dago.reported.values()))
                last = next((s for s in specs if s.settings["name"] != "other"), None)
                if last and isinstance(last.files, StoredFiles):  # its workspace is closed
                    known = dago.contents.get(last.digest)
                    last = known and AgentSpec(*split(known))
                if last and last.files[PROMPT] != dago.broken and rng.random() < 0.8:
                    content = {**last.settings, **last.files}
                return partial(dago.pull, machine, content)
            case "rollback":
                return partial(dago.rollback, machine, content)
        return partial(dago.deploy, machine, content, health=rng.random() < 0.5)

    def adopt(self, rates):
        """Adopting changes nothing that someone made, and ends in one more try at most."""
        storm, content = self.storm, self.content()
        least = {key: content[key] for key in ("name", PROMPT, self.world.settings[0])}
        agent_id = self.original = self.world.add_agent(least)
        for key in self.rng.sample(self.world.editable, 3):
            storm.edit(agent_id, key)
        made = self.dago.own(self.world.holds(agent_id))
        storm.fault_rate, storm.edit_rate = rates
        machines = self.rng.sample(MACHINES, self.rng.choice([1, 2]))
        storm.turns.each(lambda machine: self.dago.adopt(machine, content, agent_id), machines)
        storm.calm()
        result = self.dago.adopt(machines[0], content, agent_id).result
        assert not isinstance(result, BaseException), f"could not adopt: {result!r}"
        self.check_nothing_is_lost()
        now = self.dago.own(self.world.holds(agent_id))
        changed = {key for key in {*made, *now} if made.get(key) != now.get(key)}
        assert changed <= {key for _, key in storm.edits}, f"adopt changed {changed}"
        # Whoever adopts agrees that a deploy may replace the files, and the project's settings.
        self.give_up(agent_id, {*split(now)[1], *content})

    def give_up(self, agent_id, keys):
        for key in keys:
            if edit := self.storm.edits.get((agent_id, key)):
                edit.owed = False

    def check_nothing_is_lost(self):
        lost = [e for e in self.storm.edits.values() if e.owed and not self.storm.is_held(e)]
        lost = [edit for edit in lost if not self.world.keeps_aside(edit.key, edit.value)]
        assert not lost, f"lost {lost}"

    def check_rollouts(self):
        """A rollout keeps other deploys out until it ends, and what was aborted stays away."""
        dago, world = self.dago, self.world
        if rollout := next(filter(None, map(world.rollout, world.agent_ids())), None):
            candidate, before = dago.contents[rollout.content], world.holds(rollout.agent_id)
            other = candidate | {PROMPT: world.value(PROMPT, "other")}
            refusal = dago.deploy("a", other, overwrite=True).result
            assert getattr(refusal, "code", None) == "rollout_running", f"got past: {refusal!r}"
            assert not dago.deploy("b", candidate).result.changed, "the same content changed it"
            assert world.holds(rollout.agent_id) == before, "a deploy changed it in a rollout"
            dago.end_rollouts(how := self.rng.choice(["promote", "abort"]))
            again = dago.deploy("c", candidate).result
            if how == "promote":
                assert isinstance(again, Deployed), f"promoted content is refused: {again!r}"
            else:
                assert not getattr(again, "changed", False), "undid a rollback"

    def check_logs(self):
        """No update is written over unseen, and no pass is recorded for what is broken."""
        if self.storm.mixed:
            return
        dago = self.dago
        logs = {agent_id: dago.log(agent_id) for agent_id, _ in dago.reported.values()}
        for deploy_id, (agent_id, plan) in dago.reported.items():
            log = [deploy.id for deploy in logs[agent_id]]
            is_kept = deploy_id in log or len(log) >= LOG_LENGTH or plan.agent is None
            assert is_kept, f"lost the deploy {deploy_id}"
        for deploy in (deploy for log in logs.values() for deploy in log):
            is_broken = dago.contents.get(deploy.content, {}).get(PROMPT) == dago.broken
            assert not (is_broken and deploy.verification == PASSED), "broken content has a pass"

    def check_convergence(self, content):
        """The next deploy stops only for a real edit or a rollback, and `--overwrite` goes on."""
        storm, machine = self.storm, self.rng.choice([*MACHINES, "fresh"])
        plans = []
        result = self.dago.deploy(machine, content, health=False, review=plans.append).result
        if isinstance(result, OverwriteError):
            self.check_nothing_is_lost()
            agent_id, blamed = plans[-1].agent.id, set(plans[-1].drift.names)
            edits = storm.edits.values()
            edited = {e.key for e in edits if storm.is_held(e) or self.world.stages(e.key, e.value)}
            assert blamed <= edited or storm.mixed, f"drift in {blamed}, but edits of {edited}"
            undone = plans[-1].agent.rollouts or any(d.undoes for d in plans[-1].agent.deploys)
            assert blamed or undone, "refused for nothing"
            storm.tally[f"final deploys stopped by {'drift' if blamed else 'a rollback'}"] += 1
            self.give_up(agent_id, blamed)
            result = self.dago.deploy(machine, content, health=False, overwrite=True).result
        assert isinstance(result, Deployed), f"did not converge: {result!r}"
        self.check_nothing_is_lost()
        return machine, result.agent_id

    def check_one_agent(self, content, converged):
        """Every machine uses that agent, changes nothing in it, and reports any other."""
        storm, world, (first, agent_id) = self.storm, self.world, converged
        project = PROJECTS[content["name"]]
        if self.original and project == "first":
            used = {a for a, plan in self.dago.reported.values() if PROJECTS[plan.name] == project}
            assert used | {agent_id} == {self.original}, "a deploy went to another agent"
        for machine in (*sorted(self.dago.machines - {first, "new"}), "new"):
            before = world.holds(agent_id)
            run = self.dago.deploy(machine, content, health=False)
            assert isinstance(run.result, Deployed), f"{machine} failed: {run.result!r}"
            assert run.result.agent_id == agent_id, f"{machine} uses another agent"
            assert not run.result.changed, f"{machine} found something to change"
            assert world.holds(agent_id) == before, f"{machine} changed the agent"
            others = [
                other
                for other in world.agent_ids()
                if other != agent_id and PROJECTS[world.holds(other)["name"]] == project
            ]
            for other in others:
                # A deploy need not look beyond the name. `dago status` does.
                is_namesake = world.holds(other)["name"] == content["name"]
                warnings = (run if is_namesake else self.dago.status(machine, content)).warnings
                assert f"agents delete {other}" in "".join(warnings), f"{other} is unreported"
        self.check_nothing_is_lost()
        storm.tally["duplicates reported"] += len(others)
        is_excused = storm.tally["faults"] or storm.edits or world.has_ties
        assert not others or (is_excused and not world.creates_once), "a duplicate was left"
