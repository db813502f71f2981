"""Checking that each of the project's models answers and can call a tool. It needs the extra."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

from langsmith import tracing_context

from dago_cli.config.variables import model_variables
from dago_cli.core.errors import DagoError
from dago_cli.core.vendors import MODEL_VENDORS
from dago_cli.doctor.finding import Finding, fail, failure, ok
from dago_cli.doctor.redact import redacted
from dago_cli.project.model import Project
from dago_cli.runtime.blueprint import make_blueprint
from dago_cli.runtime.models.chat import Model, drop_store_if_refused, models_of
from dago_cli.system.tasks import within

ANSWER_SECONDS = 120.0

_PROMPT = "Call the tool `report` once, with the word `ready`. Do nothing else."
_TOOL = {
    "name": "report",
    "description": "Report one word.",
    "parameters": {
        "type": "object",
        "properties": {"word": {"type": "string"}},
        "required": ["word"],
    },
}


def check_models(project: Project) -> list[Finding]:
    """One request to each model, subagents' and fallbacks too, with the settings of a run."""
    variables = model_variables(project.root, lambda message: None)
    # A model can be tried even if the agent's sandbox keeps it from running on this machine.
    spec = replace(project.spec, settings={**project.spec.settings, "backend.type": "state"})
    findings: list[Finding] = []
    tried: set[int] = set()
    for role in make_blueprint(spec).roles:
        try:
            models = models_of(role, variables)
        except DagoError as error:
            findings.append(failure("model", error))
            continue
        for model in models:
            if id(model.chat) not in tried:
                tried.add(id(model.chat))
                findings += _check(model, role.model_settings.timeout_seconds or ANSWER_SECONDS)
    # A provider's error can repeat the key that it was sent.
    names = [name for vendor in MODEL_VENDORS.values() for name in vendor.key_variables]
    keys = [key for key in map(variables.get, names) if key and len(key) >= 8]  # not a dummy
    return [redacted(finding, keys) for finding in dict.fromkeys(findings)]


def _check(model: Model, seconds: float) -> Iterator[Finding]:
    try:
        reply = within(seconds, lambda: _ask(model))
    except TimeoutError:
        message = f"{model.id} did not answer within {seconds:g} s."
        yield fail("model", message, "Check its server, or raise `model_settings.timeout_seconds`.")
    except Exception as error:
        message = f"{model.id} gave no answer. {type(error).__name__}: {error}"
        fix = "Check its name, its key, its address and `model_settings`."
        yield fail("model", " ".join(message.split())[:2000], fix)
    else:
        if any(call["name"] == _TOOL["name"] and call["args"] for call in reply.tool_calls):
            yield ok("model", f"{model.id} answers, and can call a tool.")
        else:
            fix = (
                "Choose a model that can call tools, and give it enough `max_tokens`. A local "
                "server drops all tools if the model's chat template has none."
            )
            yield fail("model", f"{model.id} answers, but did not call the tool.", fix)


def _ask(model: Model) -> Any:
    """The whole reply. It is streamed, as in a run, because some servers then drop their tools."""
    with_tool = model.chat.bind_tools([_TOOL])
    with tracing_context(enabled=False):
        try:
            return reduce(add, with_tool.stream(_PROMPT))
        except Exception as error:
            if not drop_store_if_refused(model.chat, error):
                raise
        return reduce(add, with_tool.stream(_PROMPT))
