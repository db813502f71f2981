"""The starter project and its GitHub workflow."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from dago_cli.core.errors import DagoError, ProjectError, UsageError
from dago_cli.core.hints import suggest
from dago_cli.core.target import LOCAL
from dago_cli.core.vendors import Vendor
from dago_cli.project.files import schemas
from dago_cli.project.files.agent import AGENT_FILE
from dago_cli.project.files.environments import SHARED_FILE, overlay_names, read_policy
from dago_cli.project.files.jsonfile import dump_json
from dago_cli.project.files.overlays import overlay_file
from dago_cli.project.findings import Findings
from dago_cli.project.git.repository import find_repository
from dago_cli.project.ignore.rules import GITIGNORE
from dago_cli.project.load.discover import find_projects
from dago_cli.project.load.loader import load_ref
from dago_cli.project.model import Environment, Policy
from dago_cli.project.write.editor import is_empty
from dago_cli.project.write.folder import new_deployment_id
from dago_cli.project.write.snapshot import HALF_DONE, UNTOUCHED, FileSnapshot
from dago_cli.project.write.workflow import Stage, deployed_environments, workflow_text

VendorOf = Callable[[str | None], Vendor]  # from the workspace that an environment names

# Under its real name, the .gitignore would apply to dago's own checkout and builds.
_STARTER = {GITIGNORE: "gitignore"} | {
    path: path
    for path in (
        "AGENTS.md",
        "tools.json",
        "checks.toml",
        "skills/example-skill/SKILL.md",
        "subagents/researcher/agent.json",
        "subagents/researcher/AGENTS.md",
        "subagents/researcher/tools.json",
    )
}


class NewFiles(NamedTuple):
    """Files to write, by their paths below the snapshot's folder."""

    seen: FileSnapshot
    contents: Mapping[str, bytes]


def template(path: str) -> bytes:
    package = Path(__file__).parents[2]
    installed = package / "scaffold_templates"
    folder = installed if installed.is_dir() else package.parent / "scaffold_templates"
    return (folder / path).read_bytes()


def starter_files(folder: Path, name: str, *, model: str | None, force: bool) -> NewFiles:
    """What `dago init` would write. It raises if any of it may not be written."""
    seen = FileSnapshot(folder, [AGENT_FILE, *_STARTER])
    if not force and not is_empty(folder):
        raise DagoError(
            f"{folder} already exists, so it was left alone.",
            hint="Choose another name, or pass --force to overwrite the starter files in it.",
            code="folder_exists",
        )
    for path in (AGENT_FILE, *_STARTER):
        _require_plain(folder, path)
    files = {path: template(f"project/{source}") for path, source in _STARTER.items()}
    files[GITIGNORE] = _with_lines(_existing(folder / GITIGNORE), files[GITIGNORE])
    settings = _agent_file(_existing(folder / AGENT_FILE), name, model)
    return NewFiles(seen, {AGENT_FILE: settings, **files})


def workflow_file(
    folder: Path, vendor_of: VendorOf, warn: Callable[[str], None], *, every: bool, force: bool
) -> NewFiles:
    """The workflow for a project, or for `every` one under the folder.

    `warn` is told of each environment that it leaves out. With no repository yet, the folder is
    taken as its root.
    """
    root = folder.resolve()
    top = find_repository(root) or root
    inside = root.relative_to(top).as_posix()
    if not re.fullmatch(r"[\w.][\w./ -]*", inside):
        raise UsageError(
            f"A workflow cannot safely name the folder {inside!r}.",
            hint="Rename it, using letters, digits, spaces, `.`, `_` and `-`.",
        )
    path = f".github/workflows/{slug(f'dago-{inside}')}.yml"
    _require_plain(top, path)
    seen = FileSnapshot(top, [path])
    findings = Findings()
    policy = read_policy(root, find_repository(root), findings) or Policy()
    findings.raise_errors(SHARED_FILE)
    chosen = deployed_environments(policy)
    if not every:
        chosen = _without_excluded(root, chosen) or chosen
    stages = [Stage(vendor_of(e.workspace), e.name, e.after) for e in chosen]
    content = workflow_text(
        template("github/workflow.yml").decode(),
        inside,
        stages or [Stage(vendor_of(None))],
        every=every,
    ).encode()
    old = _existing(top / path).replace(b"\r\n", b"\n")
    if old and old != content and not force:
        raise DagoError(
            f"{top / path} already exists and is different. Nothing was written.",
            hint="Pass --force to replace it.",
            code="file_exists",
        )
    overlays = [file.name for each in find_projects(root) for file in each.glob(overlay_file("*"))]
    for name in dict.fromkeys([*policy.environments, *overlay_names(overlays)]):
        if all(stage.env != name for stage in stages):
            warn(f"The workflow does not deploy to {name}. {_why_left_out(name, policy)}")
    return NewFiles(seen, {path: content})


def _without_excluded(root: Path, ordered: list[Environment]) -> list[Environment]:
    """Those that the project deploys to, and those whose job a later one needs."""
    kept: list[Environment] = []
    for each in reversed(ordered):
        if any(later.after == each.name for later in kept) or not _is_excluded(root, each.name):
            kept.insert(0, each)
    return kept


def _is_excluded(root: Path, env: str) -> bool:
    try:
        return load_ref(root, env=env).excluded
    except ProjectError:  # a project that is yet to be written, or that its plan will report
        return False


def _why_left_out(env: str, policy: Policy) -> str:
    if any(each.name == env for each in deployed_environments(policy)):
        return 'The project sets "deploy": false there.'
    if policy.environments.get(env, Environment(env)).workspace == LOCAL:
        return "Its workspace is `local`."
    return (
        f"To add it, set `protected = true` or `after` under [env.{env}] in {SHARED_FILE}, "
        f"and run `{suggest('init --github --force')}`."
    )


def write_files(*groups: NewFiles) -> list[Path]:
    """Write the files and return their paths. If any has changed meanwhile, write none."""
    for seen, contents in groups:
        seen.require_unchanged(contents)
    written: list[Path] = []
    for seen, contents in groups:
        for path, content in contents.items():
            seen.write(path, seen.root / path, content, HALF_DONE if written else UNTOUCHED)
            written.append(seen.root / path)
    return written


def slug(name: str) -> str:
    return "-".join(re.findall(r"\w+", name.lower()))[:80].rstrip("-")


def _agent_file(old: bytes, name: str, model: str | None) -> bytes:
    document = json.loads(template(f"project/{AGENT_FILE}")) | {"name": name}
    if model:
        document["model"] = model
    if agent_id := _kept(old, "agent_id"):
        document["agent_id"] = agent_id
    identity = _kept(old, schemas.DEPLOYMENT_ID) or new_deployment_id()
    return dump_json(document | {"extras": {schemas.DEPLOYMENT_ID: identity}})


def _kept(old: bytes, key: str) -> str | None:
    """An id from the agent.json being replaced. A new one would mean a second agent."""
    try:
        document = json.loads(old)
        value = (document if key == "agent_id" else document.get("extras") or {}).get(key)
        return value if isinstance(value, str) and value.strip() else None
    except (ValueError, AttributeError, RecursionError):
        # A broken file is a common reason for --force.
        if match := re.search(rb'"%b"\s*:\s*"([ !#-\[\]-~]+)"' % key.encode(), old):
            return match[1].decode()
    if key.encode() in old.replace(b"\0", b""):
        raise DagoError(
            f"{AGENT_FILE} is too broken to keep its `{key}`. Nothing was written.",
            hint=f"Run `{suggest('validate')}` and mend it, or delete it to start a new agent.",
        )
    return None


def _with_lines(old: bytes, starter: bytes) -> bytes:
    """The user's .gitignore may be all that keeps a secret out, so it is only added to."""
    present = set(old.splitlines())
    missing = [line + b"\n" for line in starter.splitlines() if line not in present]
    gap = b"\n" if missing and old and not old.endswith(b"\n") else b""
    return old + gap + b"".join(missing)


def _existing(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _require_plain(folder: Path, path: str) -> None:
    """Refuse a link, or the wrong kind of entry, anywhere from the folder down to the file."""
    file = folder / path
    for place in (*reversed(file.parents[: path.count("/") + 1]), file):
        if place.is_symlink():
            what = "a link, and dago does not write through links here"
        elif os.path.lexists(place) and not (place.is_file() if place is file else place.is_dir()):
            what = f"not a {'file' if place is file else 'folder'}"
        else:
            continue
        raise DagoError(f"{place} is {what}. Nothing was written.", hint="Move it out of the way.")
