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
# Each format, by the constant in dago_cli that has its version.
FORMATS = {
    "project.files.environments.VERSION": "`dago.toml`",
    "checks.file.VERSION": "`checks.toml`",
    "project.files.schedules.VERSION": "`schedules.toml`",
    "mcp_servers.lock_file.VERSION": "`tools.lock`",
    "skills.lock.VERSION": "`skills.lock`",
    "deploy.pulled.VERSION": "`dago.pulled`: digests of pulled edits",
    "project.kept.VERSION": "`dago.kept`: pulled values that would be errors",
    "project.write.journal.VERSION": "`.dago-writing/steps.json`: an unfinished write",
    "deploy.saved_plan.VERSION": "Saved plans",
    "config.file.VERSION": "`config.toml`",
    "config.logins.VERSION": "`DATA/credentials.json`: logins",
    "deploy.pins.VERSION": "`~/.deepagents/deployments/`: pins",
    "deploy.machine_id.VERSION": "`~/.deepagents/dago-machine.json`: this machine's id",
    "providers.langsmith.routes.VERSION": "`DATA/apis/`: which LangSmith API answered",
    "providers.langsmith.runs._NOTE_VERSION": "`DATA/pauses/`: pauses seen on LangSmith",
    "doctor.probe.VERSION": "`DATA/probes/`: scratch agents",
    "selfupdate.replay._SCHEMA_VERSION": "`DATA/updates/seen.json`: each channel's newest date",
    "selfupdate.manifest.SCHEMA_VERSION": "`CHANNEL.json`: a signed release",
    "service.store.schema.VERSION": "Databases and backups",
    "service.store.sealing.VERSION": "Encrypted secrets in them",
    "manifest.format.VERSION": "`dago-manifest.json`, on an agent: its deploys",
    "manifest.schedule_record.VERSION": "`dago-schedules.json`, on an agent",
    "providers.claude.stamp.VERSION": "`dago_deploy`, in metadata on Claude",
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
    lines += ["| format | version |", "| --- | --- |"]
    for constant, name in FORMATS.items():
        module, _, attribute = constant.rpartition(".")
        version = getattr(import_module(f"dago_cli.{module}"), attribute)
        lines.append(f"| {name} | {version} |")
    return "\n".join([*lines, ""])


def _paragraphs(text):
    return "\n\n".join(" ".join(part.split()) for part in text.replace("\b", "").split("\n\n"))


def _cell(text):
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
    FORMATS_PAGE.write_text(formats_page(), encoding="utf-8", newline="\n")
