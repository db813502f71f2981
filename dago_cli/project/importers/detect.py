"""Detecting which tool a folder was made for, and converting it."""

from __future__ import annotations

import json
from pathlib import Path

from dago_cli.core.agent import AgentSpec
from dago_cli.core.errors import DagoError
from dago_cli.core.hints import suggest
from dago_cli.core.words import first_few
from dago_cli.project.files.agent import check_agent, settings_of
from dago_cli.project.files.jsonfile import dump_json
from dago_cli.project.files.skills import SKILL_FILE
from dago_cli.project.files.text import MAX_SETTINGS_BYTES
from dago_cli.project.importers import claude_code, deepagents_toml
from dago_cli.project.importers.conversion import AgreesTo, Conversion
from dago_cli.project.importers.fleet_export import Export


def read_foreign(source: Path, agrees_to: AgreesTo) -> tuple[Export, dict[str, bytes]] | None:
    """The agent and the project's own files. None for anything else, such as a Fleet export."""
    if _is_fleet_config(source / "config.json"):
        return None
    if (source / deepagents_toml.MARKER).is_file():
        convert = deepagents_toml.convert
    elif any((source / marker).exists() for marker in claude_code.MARKERS):
        convert = claude_code.convert
    else:
        _refuse_marketplace(source)
        _refuse_only_skills(source)
        return None
    convert(new := Conversion(source.resolve(), agrees_to))
    for plugin in _plugins_in(source):
        new.leave(f"{plugin.relative_to(source).as_posix()}/", "import each plugin by itself")
    if flaw := next(check_agent(new.settings), None):
        raise DagoError(
            f"{source} has a setting that a project cannot hold: {flaw.message}",
            hint=f"Correct it, and import again. {flaw.fix}",
            code="invalid_export",
        )
    spec = AgentSpec(settings_of(new.settings), new.files)
    own = {".mcp.json": dump_json({"mcpServers": new.servers})} if new.servers else {}
    return Export(spec, tuple(new.left_out), tuple(new.notes)), own


def _plugins_in(source: Path) -> list[Path]:
    """The plugins of a marketplace, each of which would be an agent of its own."""
    found = (source.glob(f"{above}/{claude_code.PLUGIN}") for above in ("*", "*/*"))
    return sorted(path.parents[1] for paths in found for path in paths)


def _refuse_marketplace(source: Path) -> None:
    if plugins := _plugins_in(source):
        names = first_few([plugin.name for plugin in plugins])
        raise DagoError(
            f"{source} holds plugins: {names}. Nothing was written.",
            hint=f"Import one at a time:\n    {suggest('import', plugins[0])}",
            code="invalid_export",
        )


def _refuse_only_skills(source: Path) -> None:
    patterns = ("/".join([*"*" * depth, "[Ss][Kk][Ii][Ll][Ll].md"]) for depth in range(5))
    is_export = any(source.glob("config.json")) or any(source.glob("*/config.json"))
    if not is_export and any(any(source.glob(pattern)) for pattern in patterns):
        if (source / ".git").exists():
            add = suggest("skills add", source.resolve(), folder=None)
            hint = f"Add them to a project of yours. In its folder, run:\n    {add}"
        else:
            add = suggest("skills add OWNER/REPO", folder=None)
            hint = (
                f"Copy each folder that has a {SKILL_FILE} into `skills/` in a project of yours. "
                f"Or add them from their git repository:\n    {add}"
            )
        raise DagoError(
            f"{source} holds skills, but no agent. Nothing was written.",
            hint=hint,
            code="invalid_export",
        )


def _is_fleet_config(path: Path) -> bool:
    """A project of any kind may have a config.json of its own."""
    try:
        is_small = path.is_file() and path.stat().st_size <= MAX_SETTINGS_BYTES
        return is_small and "configurable" in json.loads(path.read_bytes())["config"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return False
