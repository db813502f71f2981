"""Write docs/commands.md from the commands' own help."""

from pathlib import Path

import click

from dago_cli.commands.index import SECTIONS
from dago_cli.commands.root import root

PAGE = Path(__file__).resolve().parent.parent / "docs" / "commands.md"
MARK = "<!-- `make docs` writes everything below from the commands' own help. -->\n"
_EVERYWHERE = {"--json", "--debug"}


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


def _paragraphs(text):
    return "\n\n".join(" ".join(part.split()) for part in text.replace("\b", "").split("\n\n"))


def _cell(text):
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
