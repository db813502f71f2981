"""Rollouts that start without a project or a command."""

import os
from datetime import UTC, datetime

from dago_cli.core.deploys import Deploy
from dago_cli.core.files import plain_digest
from dago_cli.core.identity import Identity
from dago_cli.core.rollouts import Canary
from dago_cli.service.agents import AgentService
from dago_cli.service.rollouts import RolloutService
from dago_cli.wire.agents import AgentWrite, Content, DeployRecord


def deploying(prompt, *, model="openai:m", name="helper", schedules=(), **more):
    """The write of a deploy with this prompt."""
    settings, sha = {"name": name, "model": model, **more}, plain_digest(prompt.encode())
    deploy = Deploy(
        id=os.urandom(6).hex(),
        kind="deploy",
        time=datetime.now(UTC),
        content=sha,
        settings=settings,
    )
    identity = Identity(deployment_id=name, environment=None, endpoint="local")
    return AgentWrite(
        settings=settings,
        files={"AGENTS.md": sha},
        contents=(Content(sha, prompt),),
        record=DeployRecord(identity=identity, deploy=deploy, schedules=schedules),
    )


def stage(service, agent_id, write):
    fingerprint = AgentService(service).get(agent_id).fingerprint if agent_id else None
    return RolloutService(service).stage(agent_id, fingerprint, write)


def start_rollout(service, agent_id, write, share=50, **options):
    revision = stage(service, agent_id, write).revision
    return RolloutService(service).start(agent_id, revision, Canary(share=share, **options))
