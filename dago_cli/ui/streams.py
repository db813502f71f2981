"""Standard streams that stop taking text: a reader that has gone, or a full disk."""

import errno
import os
import sys

# Windows reports a closed pipe as an invalid argument.
_READER_GONE = (errno.EPIPE, errno.ECONNRESET, errno.EINVAL)


def open_missing() -> None:
    """Python has None for a stream that was closed before it started, as by `>&-`."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: PTH123, SIM115


def discard(descriptor: int) -> None:
    """Send what is still buffered, and all that follows, nowhere. Python's last flush passes."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, descriptor)
    os.close(nowhere)


def flush() -> OSError | None:
    """Flush stdout, and return why that failed."""
    try:
        sys.stdout.flush()
    except OSError as error:
        discard(sys.stdout.fileno())
        return error
    return None


def finish(code: int, failure: OSError | None = None) -> int:
    """The exit code, once stdout is flushed. `failure` is what an earlier write to it met.

    A reader may leave when it has seen enough, but a result that was not stored is a failure.
    """
    failure = flush() or failure
    if failure is None or failure.errno in _READER_GONE:
        return code
    try:
        sys.stderr.write(f"Error: Could not write the output: {failure.strerror}.\n")
        sys.stderr.flush()
    except OSError:
        discard(sys.stderr.fileno())
    return code or 1
