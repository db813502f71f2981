"""From arguments to an exit code."""

import sys

from dago_cli.commands.index import overview
from dago_cli.ui import streams


def run(args: list[str]) -> int:
    streams.open_missing()
    if args in (["--help"], ["-h"]):
        try:
            sys.stdout.write(overview() + "\n")
        except OSError as error:
            return streams.finish(0, error)
        return streams.finish(0)
    from dago_cli.commands.root import dispatch

    return dispatch(args)
