"""Write docs/commands.md from the commands' own help, and the formats of docs/reference.md."""

from importlib import import_module
from pathlib import Path

import click

from dago_cli.commands.index import SECTIONS
from dago_cli.commands.root import root

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"
MARK = "<!-- `make docs` writes everything below from the commands' own help. -->\n"
_EVERYWHERE = {"--json", "--debug"}

FORMATS_PAGE = PAGE.with_name("reference.md")
FORMATS_MARK = "<!-- `make docs` writes everything below from the source. -->\n"
# By where they are kept: the constant in dago_cli that has the version, the name and the content.
FORMATS = {
    "in a project": [
        ("project.files.environments.VERSION", "`dago.toml`", "Environments"),
        ("checks.file.VERSION", "`checks.toml`", "Checks and monitors"),
        ("project.files.schedules.VERSION", "`schedules.toml`", "Schedules"),
        ("mcp_servers.lock_file.VERSION", "`tools.lock`", "Locked tools"),
        ("skills.lock.VERSION", "`skills.lock`", "The origin of copied skills"),
        ("deploy.pulled.VERSION", "`dago.pulled`", "Digests of pulled edits"),
        ("project.kept.VERSION", "`dago.kept`", "Digests of pulled values that would be errors"),
        ("project.write.journal.VERSION", "`.dago-writing/steps.json`", "An unfinished write"),
        ("deploy.saved_plan.VERSION", "A saved plan", "Digests of what was reviewed"),
    ],
    "on this machine": [
        ("config.file.VERSION", "`config.toml`", "Settings and named workspaces"),
        ("config.logins.VERSION", "`DATA/credentials.json`", "Logins"),
        ("deploy.pins.VERSION", "`~/.deepagents/deployments/`", "Pins"),
        ("deploy.machine_id.VERSION", "`~/.deepagents/dago-machine.json`", "This machine's id"),
        ("providers.langsmith.routes.VERSION", "`DATA/apis/`", "Which LangSmith API answered"),
        ("providers.langsmith.runs._NOTE_VERSION", "`DATA/pauses/`", "Pauses seen on LangSmith"),
        ("doctor.probe.VERSION", "`DATA/probes/`", "A probe's scratch agents"),
        ("selfupdate.replay._SCHEMA_VERSION", "`updates/seen.json`", "Each channel's newest date"),
    ],
    "on a service": [
        ("service.store.schema.VERSION", "Databases and backups", "A workspace of dago's own"),
        ("service.store.sealing.VERSION", "Secrets in a database", "Fernet tokens"),
        ("manifest.format.VERSION", "`dago-manifest.json`", "File digests and recent deploys"),
        ("manifest.schedule_record.VERSION", "`dago-schedules.json`", "Deployed schedules"),
        ("providers.claude.stamp.VERSION", "`dago_deploy` metadata", "A deploy on Claude"),
        ("selfupdate.manifest.SCHEMA_VERSION", "`CHANNEL.json`", "A signed release"),
    ],
}


def commands(group=root, path="dago"):
    """Every command, groups included, with the words that name it."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield f"{path} {name}", command
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")


def section(path, command):
    context = click.Context(command, info_name=path)
    usage = " ".join(
        [path, *(p for p in command.collect_usage_pieces(context) if p != "[OPTIONS]")]
    )
    lines = [f"### {path}", "", _paragraphs(command.help), "", "```sh", usage, "```", ""]
    options = [p.get_help_record(context) for p in command.params if isinstance(p, click.Option)]
    rows = [record for record in options if record and record[0] not in _EVERYWHERE]
    if rows:
        lines += ["| option | meaning |", "| --- | --- |"]
        lines += [f"| `{_cell(flags)}` | {_cell(text)} |" for flags, text in rows]
        lines.append("")
    return lines


def page():
    lines = [PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK]
    for title, names in SECTIONS.items():
        lines += [f"## {title}", ""]
        for path, command in commands():
            if path.split()[1] in names and not isinstance(command, click.Group):
                lines += section(path, command)
    return "\n".join(lines)


def formats_page():
    lines = [FORMATS_PAGE.read_text(encoding="utf-8").partition(FORMATS_MARK)[0] + FORMATS_MARK]
    for place, formats in FORMATS.items():
        lines += [f"| {place} | version | holds |", "| --- | --- | --- |"]
        for constant, name, content in formats:
            module, _, attribute = constant.rpartition(".")
            version = getattr(import_module(f"dago_cli.{module}"), attribute)
            lines.append(f"| {name} | {version} | {content} |")
        lines.append("")
    return "\n".join(lines)


def _paragraphs(text):
    return "\n\n".join(" ".join(part.split()) for part in text.replace("\b", "").split("\n\n"))


def _cell(text):
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
    FORMATS_PAGE.write_text(formats_page(), encoding="utf-8", newline="\n")
