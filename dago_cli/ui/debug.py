"""--debug: dago's own log, on stderr."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from dago_cli.core.urls import hide_url_secrets
from dago_cli.ui.output import Output


@contextmanager
def logging_to(out: Output) -> Iterator[None]:
    """Libraries' logs stay off, because they quote headers."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            out.note((f"debug: {hide_url_secrets(record.getMessage())}", "dim"))

    logger, handler = logging.getLogger("dago_cli"), Handler()
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)
