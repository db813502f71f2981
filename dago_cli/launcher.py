"""The `dago` command's entry point."""

import sys


def main() -> None:
    from dago_cli.commands.main import run

    sys.exit(run(sys.argv[1:]))
