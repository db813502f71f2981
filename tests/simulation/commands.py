"""dago's commands as a machine runs them, each with what must hold when it ends."""

import json
import shutil
from contextlib import suppress

from dago_cli import Deployed, deploy_project, deploy_projects, load_project
from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, Health
from dago_cli.core.deploys import FAILED, PASSED, UNVERIFIED
from dago_cli.core.errors import ChecksFailedError, DagoError, NotFoundError
from dago_cli.core.subagents import parse_subagent, subagent_name
from dago_cli.deploy.adopt import adopt
from dago_cli.deploy.context import DeployContext
from dago_cli.deploy.find import require
from dago_cli.deploy.pull import pull_into_project
from dago_cli.deploy.rollback import plan_rollback, roll_back
from dago_cli.deploy.status import read_status
from dago_cli.project.model import Project
from dago_cli.project.write.editor import editing
from tests.simulation.storm import Killed, Run, current
from tests.simulation.world import split

# The projects, by the names that their agents go by.
PROJECTS = {"helper": "first", "renamed": "first", "other": "second"}
PROMPT = "AGENTS.md"


class Commands:
    """The broken prompt fails every verification, and goes out only with `--verify`."""

    def __init__(self, storm, folder):
        self.storm, self.world, self.folder = storm, storm.world, folder
        self.broken = self.world.value(PROMPT, "broken")
        self.reported = {}  # by its id, each deploy that a command reported: its agent and plan
        self.contents = {}  # by its digest, all that a project has held
        self.machines = set()

    def deploy(self, machine, content, **options):
        def work(workspace, warn):
            project = self._project(machine, content)
            deployed = deploy_project(project, workspace, warn=warn, **options)
            assert options.get("overwrite") or not _reverses_a_rollback(deployed), (
                "undid a rollback"
            )
            return self._report(deployed)

        run = self._run("deploy", machine, work)
        self._check_live(run, content)
        return run

    def deploy_all(self, machine, contents):
        def work(workspace, warn):
            projects = [self._project(machine, content) for content in contents]
            return list(map(self._report, deploy_projects(projects, workspace, warn=warn)))

        run = self._run("deploy --all", machine, work)
        if not run.disturbed:
            for result, content in zip(run.result, contents, strict=True):
                self._check_live(run, content, result)
        return run

    def verify(self, machine, content, canary=None):
        """Health stands for the checks, and tells whether it meets the broken prompt."""

        def work(workspace, warn):
            def health(agent_id, ask=workspace.agents.health):
                ask(agent_id)
                return Health(self.world.holds(agent_id).get(PROMPT) != self.broken)

            def candidate_health(candidate):
                ask_candidate(candidate)
                return Health(self.world.candidate_holds(candidate).get(PROMPT) != self.broken)

            if self.world.has_candidates:
                ask_candidate = workspace.candidates.health
                workspace.candidates.health = candidate_health
            else:
                workspace.agents.health = health
            project = self._project(machine, content)
            deployed = deploy_project(project, workspace, verify=True, canary=canary, warn=warn)
            assert not (canary and _reverses_a_rollback(deployed)), "undid a rollback"
            return self._report(deployed)

        before = {agent_id: self.world.holds(agent_id) for agent_id in self.world.agent_ids()}
        trusted = [a for a in before if self._verification(a) != UNVERIFIED]
        run = self._run("deploy --canary" if canary else "deploy --verify", machine, work)
        self._check_live(run, content)
        if isinstance(run.result, Deployed) and run.result.rollout:
            self.storm.tally["rollouts started"] += run.result.changed
            agent_id = run.result.agent_id
            assert run.disturbed or self.world.holds(agent_id) == before[agent_id], "went live"
        elif isinstance(run.result, Deployed):
            self.storm.tally["verifications passed"] += 1
            assert run.disturbed or self._verification(run.result.agent_id) == PASSED, "no pass"
        elif isinstance(run.result, ChecksFailedError):
            self.storm.tally["verifications failed"] += 1
            for agent_id in () if run.disturbed else trusted:
                now, was = self.own(self.world.holds(agent_id)), self.own(before[agent_id])
                assert now == was, f"not restored: {now} was {was}"
            if self.world.has_candidates and not run.disturbed:
                now = {agent_id: self.world.holds(agent_id) for agent_id in self.world.agent_ids()}
                assert now.keys() == before.keys(), "a failed first deploy left an agent"
        return run

    def end_rollouts(self, how):
        """The server promotes or aborts each rollout, whatever commands are under way."""
        for rollout in filter(None, map(self.world.rollout, self.world.agent_ids())):
            before = self.world.holds(rollout.agent_id)
            wanted = self.world.candidate_holds(rollout) if how == "promote" else before
            self.world.end(rollout, how)
            self.storm.disturb(f"the server ends {rollout.revision}: {how}")
            self.storm.tally[f"rollouts ended by {how}"] += 1
            now = self.own(self.world.holds(rollout.agent_id))
            assert now == self.own(wanted), f"{how} left {now}, and not {self.own(wanted)}"

    def rollback(self, machine, content):
        seen = []

        def work(workspace, warn):
            context = DeployContext(self._project(machine, content), workspace, warn)
            seen.extend(plan_rollback(context, require(context), None, overwrite=False))
            return self._report(roll_back(context, *seen, overwrite=False))

        run = self._run("rollback", machine, work)
        if isinstance(run.result, Deployed) and run.result.changed:
            self.storm.tally["rollbacks made"] += 1
            plan, earlier = seen
            log = [deploy.id for deploy in self.log(run.result.agent_id)]
            if (made := run.result.applied.deploy_id) in log[:-1]:
                undone = log[log.index(made) + 1]
                assert undone == plan.agent.latest_id, "rolled back a deploy that it had not shown"
            assert earlier.deploy.verification != FAILED, "went back to a failed deploy"
            if wanted := self.contents.get(earlier.deploy.content):
                self._check_live(run, wanted)
            # As a merge for another agent would, deploy the unchanged project again.
            undone = self.contents.get(plan.agent.latest.content)
            if undone and undone[PROMPT] != self.broken:
                self.deploy(machine, undone)
        return run

    def status(self, machine, content):
        def work(workspace, warn):
            return read_status(DeployContext(self._project(machine, content), workspace, warn))

        return self._run("status", machine, work)

    def adopt(self, machine, content, agent_id):
        def work(workspace, warn):
            project = self._project(machine, content)
            return adopt(
                project,
                agent_id,
                lambda: workspace,
                confirm=lambda plan: None,
                take_back=bool,
                warn=warn,
            )

        return self._run("adopt", machine, work)

    def pull(self, machine, content):
        """Pull into a checkout with an edit of its own, then deploy what has come of it.

        Sometimes the pulled files are stashed first, which leaves dago.pulled behind.
        """
        storm, root, rng = self.storm, self._project(machine, content).root, self.storm.rng
        key = rng.choice([key for key in self.world.editable if key in content])
        local = {key: self.world.value(key, f"local-{len(storm.trace)}")}
        _check_out(root, content | local)
        # A setting that the project leaves to others need not be pulled.
        due = [e for e in storm.edits.values() if isinstance(e.value, bytes) or e.key in content]

        def save():
            if rng.random() < 0.3:
                path = rng.choice([path for path in self.world.files if path in content])
                local[path] = self.world.value(path, f"saved-{len(storm.trace)}")
                _write(root, path, local[path])

        def work(workspace, warn):
            current.run.meanwhile = save
            with editing(root, "pull") as editor:
                project = load_project(root)
                return pull_into_project(editor, project, None, workspace, force=False, warn=warn)

        run = self._run("pull", machine, work)
        spec = load_project(root).spec
        merged = {**spec.settings, **spec.files}
        assert local.items() <= merged.items(), f"pull lost a local edit: {local} became {merged}"
        if not isinstance(run.result, BaseException):
            storm.tally["pulls that took an edit"] += bool(run.result.written)
            agent_id = run.result.agent.id
            is_stashed = bool(run.result.written) and len(storm.trace) % 2 == 0
            storm.tally["pulls that were stashed"] += is_stashed
            for edit in list(storm.edits.values()):
                if edit.agent_id == agent_id and edit.key in self.world.editable:
                    is_taken = self.own(merged).get(edit.key) == edit.value
                    is_due = edit.owed and edit in due and storm.is_held(edit)
                    assert is_taken or not is_due, f"pull missed {edit}"
                    edit.owed &= is_stashed or not is_taken
            self.deploy(machine, content | local if is_stashed else merged)
        shutil.rmtree(root)
        return run

    def own(self, content):
        """The part of an agent's or a project's content that the two should agree on."""
        keys = [key for key in ("name", *self.world.editable) if key in content]
        return {key: self.world.as_held(key, content[key]) for key in keys}

    def log(self, agent_id):
        with self.storm.unseen(), self.world.connect() as workspace, suppress(NotFoundError):
            return tuple(workspace.agents.observe(agent_id).deploys)
        return ()

    def _verification(self, agent_id):
        return next((deploy.verification for deploy in self.log(agent_id)), None)

    def _project(self, machine, content):
        spec, project = AgentSpec(*split(content)), PROJECTS[content["name"]]
        self.contents[spec.digest] = content
        root = self.folder / machine / project
        return Project(root=root, name=content["name"], deployment_id=project, spec=spec)

    def _run(self, command, machine, work):
        storm = self.storm
        run = current.run = Run(machine, self.folder / machine, disturbed=bool(storm.running))
        current.answered = -1
        for other in storm.running:
            other.disturbed = True
        storm.running.append(run)
        storm.trace.append(f"{machine}: dago {command}")
        self.machines.add(machine)
        with self.world.connect() as workspace:
            try:
                run.result = work(workspace, run.warnings.append)
            except (DagoError, Killed) as error:
                run.result = error
        storm.running.remove(run)
        outcome = repr(run.result) if isinstance(run.result, BaseException) else "done"
        storm.trace.append(f"{machine}: {outcome}")
        storm.tally[f"runs of {command}"] += 1
        storm.tally["runs killed"] += run.killed
        self._check_marks()
        return run

    def _report(self, result):
        if isinstance(result, Deployed) and result.changed and not result.rollout:
            self.reported[result.applied.deploy_id] = result.agent_id, result.plan
        return result

    def _check_live(self, run, content, result=None):
        """A command that was left alone, and says that it has deployed, has done so."""
        result = result or run.result
        if isinstance(result, Deployed) and not run.disturbed:
            held = self.world.holds(result.agent_id)
            live = self.own(self.world.candidate_holds(result.rollout) if result.rollout else held)
            # Someone may have set what the project leaves out. That is theirs to keep.
            edited = {key for agent_id, key in self.storm.edits if agent_id == result.agent_id}
            left = {key for key in live if key not in content and isinstance(live[key], str)}
            for key in left if self.storm.mixed else left & edited:
                del live[key]
            assert live == self.own(content), f"deployed {self.own(content)}, but {live} is live"

    def _check_marks(self):
        """Content that has not passed is never live without saying so."""
        for agent_id in self.world.agent_ids():
            if rollout := self.world.rollout(agent_id):
                prompt = self.world.candidate_holds(rollout).get(PROMPT)
                assert prompt != self.broken, "broken content has a share"
            if self.world.holds(agent_id).get(PROMPT) == self.broken and not self.storm.mixed:
                assert not self.world.has_candidates, "broken content is live"
                mark = self._verification(agent_id)
                assert mark in (UNVERIFIED, FAILED), f"broken content is live, marked {mark}"


def _reverses_a_rollback(deployed):
    plan = deployed.plan
    latest = plan.agent and plan.agent.latest
    is_undone = latest and latest.undoes == plan.spec.digest != latest.content
    if latest and (last := next(iter(plan.agent.rollouts), None)) and last.started_at:
        is_undone = is_undone or (last.follows, last.content) == (latest.id, plan.spec.digest)
    return bool(is_undone and plan.changes_content)


def _check_out(root, content):
    settings, files = split(content)
    document = fields.overlay({}, settings | {fields.DEPLOYMENT_ID: PROJECTS[content["name"]]})
    for path, data in {**files, "agent.json": json.dumps(document).encode()}.items():
        _write(root, path, data)


def _write(root, path, data):
    """A project keeps a subagent's description in a file of its own."""
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    if subagent_name(path):
        subagent = parse_subagent(data.decode())
        settings = json.dumps({"description": subagent.description})
        (root / path).with_name("agent.json").write_text(settings)
        data = subagent.prompt.encode()
    (root / path).write_bytes(data)
