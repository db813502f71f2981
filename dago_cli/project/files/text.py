"""Reading a project's files, with each failure reported as a finding."""

from __future__ import annotations

from pathlib import Path

from dago_cli.project.findings import Findings
from dago_cli.system.textfile import SAVE_AS_UTF8, NotTextError, decode_text

MAX_SETTINGS_BYTES = 1024 * 1024


def decode(label: str, content: bytes, findings: Findings) -> str | None:
    try:
        return decode_text(content)
    except NotTextError as error:
        findings.error(label, str(error), SAVE_AS_UTF8, error.line)
        return None


def read_bytes(label: str, path: Path, limit: int, findings: Findings) -> bytes | None:
    try:
        if not path.is_file():
            findings.error(label, "This is not a regular file.", "Put a file in its place.")
        elif path.stat().st_size > limit:
            findings.error(label, f"The file is over {limit >> 20} MiB.", "Make it smaller.")
        else:
            return path.read_bytes()
    except OSError as error:
        unreadable(label, error, findings)
    return None


def unreadable(label: str, error: OSError, findings: Findings) -> None:
    findings.error(label, f"This cannot be read: {error.strerror}.", "Check its permissions.")
