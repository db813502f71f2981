"""Turning a thread into a check, so that what happened on it can be tried again."""

from __future__ import annotations

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import tomli_w

from dago_cli.checks.file import load_checks
from dago_cli.checks.model import FILE
from dago_cli.core.errors import DagoError, RefusedError
from dago_cli.core.gates import EXECUTE, tool_access
from dago_cli.core.leaks import find_leak
from dago_cli.core.secret import hide_api_keys
from dago_cli.core.threads import Transcript
from dago_cli.project.model import Project
from dago_cli.project.write.snapshot import FileSnapshot
from dago_cli.runtime.blueprint import HARNESS_TOOLS, grants_of
from dago_cli.system.tomlfile import MAX_BYTES, TomlError, parse_toml


def append_check(project: Project, transcript: Transcript, name: str) -> None:
    """Add the check to the end of checks.toml. What the file holds stays byte for byte."""
    seen, path = FileSnapshot(project.root, [FILE]), project.root / FILE
    if any(check.name == name for check in load_checks(project.root)):
        raise DagoError(f'{FILE} has a check named "{name}".', hint="Choose another with --name.")
    prompts = [e.text for e in transcript.entries if e.kind == "prompt" and not e.subagent]
    if not (prompts and all(prompt.strip() for prompt in prompts)):
        raise DagoError(f"Thread {transcript.thread.id} has no prompt, or one without text.")
    _refuse_keys(transcript)
    before = path.read_bytes() if path.exists() else b""
    text = _as_toml(name, prompts, _mocks(project, transcript))
    if before:
        text = "\n" + text
    text = text if before.endswith(b"\n") or not before else "\n" + text
    added = text.replace("\n", "\r\n" if b"\r\n" in before else "\n").encode(errors="replace")
    if len(before + added) > MAX_BYTES:
        raise DagoError(f"With this thread, {FILE} would be over {MAX_BYTES // 1024:,} KiB.")
    try:
        parse_toml(path, (before + added).decode("utf-8-sig"))
    except TomlError as error:
        raise DagoError(f"{FILE} cannot take the check. {error.reason}") from error
    seen.write(FILE, Path(os.path.realpath(path)), before + added)


def _refuse_keys(transcript: Transcript) -> None:
    for entry in transcript.entries:
        if entry.kind not in ("prompt", "result"):
            continue
        leak = find_leak(entry.text.encode(errors="replace"))
        if leak or hide_api_keys(entry.text) != entry.text:
            place = f"The result of {entry.call.name}" if entry.call else "A prompt"
            raise RefusedError(
                f"{place} holds {leak.kind if leak else 'one of your keys'}. Nothing was written.",
                hint="Revoke that key, and write the check by hand without it.",
                code="secret",
            )


def _mocks(project: Project, transcript: Transcript) -> dict[str, list[Any]]:
    """The results of each MCP tool and of commands, in order. The harness's others run again."""
    roles = tool_access(project.spec.files).values()
    real = {grant.alias: grant.name for access in roles for grant in grants_of(access.tools)}
    run_again = {*HARNESS_TOOLS}
    if project.spec.settings.get("backend.type") == "sandbox":
        run_again.remove(EXECUTE)
    mocks = defaultdict(list)
    for entry in transcript.entries:
        if entry.kind == "result" and entry.call and entry.call.name not in run_again:
            result = {"error": entry.text} if entry.failed else entry.text
            mocks[real.get(entry.call.name, entry.call.name)].append(result)
    return mocks


def _as_toml(name: str, prompts: list[str], mocks: dict[str, list[Any]]) -> str:
    """The headings are spelt out, because a short list of tables would be written inline."""
    turns = [tomli_w.dumps({"prompt": prompt}) for prompt in prompts]
    parts = ["[[check]]\n", tomli_w.dumps({"name": name, "only_mocks": True})]
    parts += turns if len(turns) == 1 else [f"[[check.turn]]\n{turn}" for turn in turns]
    parts += [tomli_w.dumps({"check": {"mock": mocks}})] if mocks else []
    return "".join(parts)
