"""All that the service would refuse in a project, or could not express, with the way round it."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from urllib.parse import urlsplit

from dago_cli.core import fields
from dago_cli.core.agent import AgentSpec, model_settings_by_file
from dago_cli.core.errors import Problem, UnsupportedError
from dago_cli.core.fields import SCOPE, Settings
from dago_cli.core.files import Files
from dago_cli.core.limits import Limits
from dago_cli.core.mcp import shown_url
from dago_cli.core.mcp_rules import is_loopback
from dago_cli.core.prices import without_price
from dago_cli.core.schedules import FILE as SCHEDULES_FILE
from dago_cli.core.stdio import WAY_ROUND, is_stdio
from dago_cli.core.tools import approval_rules, is_tools_file
from dago_cli.core.urls import is_builtin
from dago_cli.providers.claude import stamp
from dago_cli.providers.claude.schedules import check_schedule
from dago_cli.providers.claude.skills import MAX_BYTES
from dago_cli.providers.claude.stamp import write_schedules
from dago_cli.providers.claude.team import MODEL_PREFIX, Role, Team, team_of
from dago_cli.providers.claude.tools import write_toolbox

_SETTINGS = "agent.json"
_OVERLAY = "To keep it for another service, put it in that environment's agent.ENV.json."
_USUAL_SKILLS = 20


def find_problems(spec: AgentSpec, others: Collection[str] = ()) -> list[Problem]:
    """What Claude cannot take in this spec. `others` are metadata keys of other tools."""
    team = team_of(spec)
    problems = [*_settings(spec.settings), *_extras(spec, others), *_schedules(spec)]
    problems += [*_model_settings(spec), *_limits(spec.settings, team)]
    for prefix, member in team.members.items():
        inherits = prefix and member.role.model == team.lead.role.model
        if not inherits:
            problems += _model(prefix + _SETTINGS, member.role.model)
        problems += _texts(prefix, member.role)
        if prefix + "tools.json" in spec.files:
            problems += _tools(prefix + "tools.json", member.role)
    for path in sorted(filter(is_tools_file, spec.files)):
        problems += _approvals(path, spec.files[path])
    problems += _limit("subagents", "The project", len(team.subagents), 20, "subagents")
    return [*problems, *_skills(team)]


def _limit(path: str, what: str, size: int, most: int, unit: str) -> Iterator[Problem]:
    if size > most:
        message = f"{what} has {size:,} {unit}, and Claude takes {most:,} at most."
        yield Problem(path, message, "Make it smaller.")


def _settings(settings: Settings) -> Iterator[Problem]:
    if any(key.startswith("permissions.") for key in settings):
        fix = f"Remove it: a Claude workspace decides who has access. {_OVERLAY}"
        yield Problem(_SETTINGS, "Claude has no `permissions` for an agent.", fix)
    for key, value in settings.items():
        if key == SCOPE and value != "thread":
            message = "Claude gives each thread a sandbox of its own, and none to the agent."
            yield Problem(_SETTINGS, message, f'Set `{key}` to "thread". {_OVERLAY}')
        elif key != SCOPE and key.startswith(fields.SANDBOX):
            yield Problem(_SETTINGS, f"Claude has no `{key}`.", f"Remove it. {_OVERLAY}")


def _model_settings(spec: AgentSpec) -> Iterator[Problem]:
    """Refuse model settings. Even an effort cannot be cleared, so no rollback could undo it."""
    for path, settings in model_settings_by_file(spec).items():
        for key in settings.as_json():
            console = " Set the effort in the console, where dago leaves it alone."
            fix = "Remove it." + (console if key == "reasoning_effort" else "")
            message = f"dago cannot set `model_settings.{key}` on Claude."
            yield Problem(path, message, f"{fix} {_OVERLAY}" if path == _SETTINGS else fix)


def _limits(settings: Settings, team: Team) -> Iterator[Problem]:
    limits = Limits.read(settings)
    for name in limits.as_json():
        if name != "max_cost":
            message = f"Claude cannot enforce `limits.{name}`."
            yield Problem(_SETTINGS, message, f"Remove it. {_OVERLAY}")
    if limits.max_cost is None:
        return
    if round(limits.max_cost, 2) != limits.max_cost:
        yield Problem(_SETTINGS, "Claude takes `limits.max_cost` in whole cents.", "Round it.")
    for model in without_price(member.role.model for member in team.members.values()):
        message = f"`limits.max_cost` needs the price of {model}, and none is known."
        yield Problem(_SETTINGS, message, "Remove the limit, or choose another model.")


def _extras(spec: AgentSpec, others: Collection[str]) -> Iterator[Problem]:
    extras = stamp.extras_in(spec.settings)
    for key, value in extras.items():
        if not isinstance(value, str) or not value:
            message = f"`extras.{key}` is empty or not text, and Claude's metadata holds only text."
            yield Problem(_SETTINGS, message, "Give it a value in quotes, or remove it.")
        else:
            yield from _limit(_SETTINGS, f"`extras.{key}`", len(value), 512, "characters")
        if not 0 < len(key) <= 64 or stamp.is_reserved(key):
            message = f"Claude cannot hold `extras.{key[:70]}`: the key is dago's, or too long."
            yield Problem(_SETTINGS, message, "Rename it, in 1 to 64 characters.")
    if fields.EXTRAS + stamp.MAX_COST in spec.settings:
        message = f"Claude cannot hold `extras.{stamp.MAX_COST}`: the key is dago's."
        yield Problem(_SETTINGS, message, "Rename it.")
    theirs = sorted({*others} - extras.keys())
    if len(extras) + len(theirs) > stamp.ROOM:
        message = f"`extras` has {len(extras)} keys, and Claude leaves room for {stamp.ROOM}"
        message += f", of which the agent already uses {', '.join(theirs)}." if theirs else "."
        yield Problem(_SETTINGS, message, "Remove some, or join them in one value.")
    elif (
        over := len(extras) + len(theirs) + len(write_schedules(spec.schedules)) - stamp.ROOM
    ) > 0:
        message = "The schedules are too long for the room that `extras` leaves on Claude."
        fix = f"Move about {over * 700:,} characters of their prompts to a skill."
        yield Problem(SCHEDULES_FILE, message, fix)


def _schedules(spec: AgentSpec) -> Iterator[Problem]:
    for schedule in spec.schedules:
        try:
            check_schedule(schedule)
        except UnsupportedError as error:
            yield Problem(SCHEDULES_FILE, error.message, str(error.hint))


def _model(path: str, model: str) -> Iterator[Problem]:
    if not re.fullmatch(MODEL_PREFIX + r"\S+", model):
        message = f"Claude cannot run `{model}`." if model else "Claude has no default model."
        fix = (
            f'Set "model": "{MODEL_PREFIX}MODEL". To serve several services, set it in an '
            "environment's agent.ENV.json, and leave it out of the subagents."
        )
        yield Problem(path, message, fix)


def _texts(prefix: str, role: Role) -> Iterator[Problem]:
    path = prefix + _SETTINGS
    yield from _limit(path, "The name", len(role.name), 256, "characters")
    yield from _limit(path, "The description", len(role.description), 2048, "characters")
    yield from _limit(prefix + "AGENTS.md", "The file", len(role.prompt), 100_000, "characters")


def _tools(path: str, role: Role) -> Iterator[Problem]:
    tools = role.toolbox.tools
    if built_in := [tool.name for tool in tools if is_builtin(tool.url)]:
        message = f"Claude lacks LangSmith's built-in tools: {', '.join(built_in)}."
        yield Problem(path, message, "Remove each, or give it the `mcp_server_url` of a server.")
    urls = sorted({tool.url for tool in tools})
    for url in filter(is_stdio, urls):
        yield Problem(path, f"Claude reaches servers by URL, and cannot start {url}.", WAY_ROUND)
    for url in filter(_is_loopback, urls):
        fix = "Map it to a public URL under the environment's `mcp_urls` in dago.toml."
        yield Problem(path, f"Claude calls servers from the cloud, not {shown_url(url)}.", fix)
    yield from _limit(path, "The file", len(urls), 20, "servers")
    size = sum(len(toolset["configs"]) for toolset in write_toolbox(role.toolbox)["tools"])
    yield from _limit(path, "With the built-in ones, the agent", size, 256, "tools")
    for tool in tools:
        yield from _limit(path, f"`{tool.name[:30]}...`", len(tool.name), 128, "characters")


def _is_loopback(url: str) -> bool:
    host = (urlsplit(url).hostname or "").rstrip(".")
    return is_loopback(host) or host.endswith(".localhost")


def _approvals(path: str, content: bytes) -> Iterator[Problem]:
    for key, rule in approval_rules(json.loads(content)).items():
        choices = rule.get("allowed_decisions") if isinstance(rule, dict) else None
        if choices is not None and not {"approve", "reject"} <= {*choices}:
            name = key.rpartition("::")[2]
            message = f"An approver on Claude can always approve or reject {name}, and no more."
            yield Problem(path, message, "List both in `allowed_decisions`, or set it to true.")


def _skills(team: Team) -> Iterator[Problem]:
    owners: dict[str, tuple[str, Files]] = {}
    for prefix, member in team.members.items():
        for name, files in member.skills.items():
            folder = f"{prefix}skills/{name}"
            owner, first = owners.setdefault(name, (folder, files))
            if first != files:
                message = f"{owner} has the same name and other content, which Claude refuses."
                yield Problem(folder, message, "Rename one, or make them the same.")
            yield from _skill_file(f"{folder}/SKILL.md", name, files.get("SKILL.md", b""))
            yield from _limit(
                folder, "The skill", sum(map(len, files.values())), MAX_BYTES, "bytes"
            )
        if len(member.skills) > _USUAL_SKILLS:
            message = f"Some organisations allow an agent only {_USUAL_SKILLS} skills on Claude."
            fix = "If the deploy is refused, join some or move them to a subagent."
            yield Problem(prefix + "skills", message, fix, severity="warning")
    yield from _limit("skills", "The project", len(owners), 500, "skills")


def _skill_file(path: str, folder: str, content: bytes) -> Iterator[Problem]:
    import yaml

    if not re.fullmatch(r"[a-z0-9-]{1,64}", folder) or re.search("claude|anthropic", folder):
        fix = "Use up to 64 of a-z, 0-9 and `-`, without `claude` or `anthropic`."
        yield Problem(path, f"Claude refuses a skill named `{folder}`.", fix)
    fenced = re.match(rb"---\n(.*?)\n---(\n|\Z)", content, re.DOTALL)
    if not fenced:
        fix = "Remove the spaces after each `---`."
        yield Problem(path, "Claude needs the frontmatter's fences to be exactly `---`.", fix, 1)
        return
    # Loading the project has shown that this is a map with both keys.
    head = yaml.load(fenced[1], getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    if head["name"].strip() != folder:
        message = "Claude needs the skill's `name` to be that of its folder."
        yield Problem(path, message, f"Set `name: {folder}`, or rename the folder.")
    yield from _limit(path, "The description", len(head["description"]), 1024, "characters")
    if tag := re.search(r"</?[A-Za-z][^<>]*>", head["description"]):
        message = f"Claude refuses an XML tag in a description, such as {tag[0][:40]}."
        yield Problem(path, message, "Write it without the angle brackets.")
