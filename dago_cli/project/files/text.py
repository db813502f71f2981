"""Reading the files that must be text."""

from __future__ import annotations

from pathlib import Path

from dago_cli.project.findings import Findings

MAX_SETTINGS_BYTES = 1024 * 1024


def decode(label: str, content: bytes, findings: Findings) -> str | None:
    fix = "Save the file as UTF-8."
    if b"\0" in content:
        findings.error(label, "The file is UTF-16 or binary, not UTF-8 text.", fix)
        return None
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        findings.error(label, "The file is not UTF-8 text.", fix, line)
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
