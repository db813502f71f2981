"""From arguments to an exit code."""

import sys

from dago_cli.commands.index import overview


def run(args: list[str]) -> int:
    if args in (["--help"], ["-h"]):
        sys.stdout.write(overview() + "\n")
        return 0
    from dago_cli.commands.root import dispatch

    return dispatch(args)
