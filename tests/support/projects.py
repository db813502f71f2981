"""Project folders for tests."""

import json
import subprocess
import uuid


def write_files(root, files):
    """A value is text, bytes, a dict for JSON, or None to remove the file."""
    for name, content in files.items():
        path = root / name
        if content is None:
            path.unlink()
            continue
        if isinstance(content, dict):
            content = json.dumps(content, indent=2) + "\n"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def skill(name, body="Do the thing.\n"):
    return f"---\nname: {name}\ndescription: How to {name}.\n---\n\n{body}"


def make_project(root, files=None, **agent):
    """A valid project with an id. Keywords go into agent.json; None leaves a key out."""
    defaults = {
        "name": root.name,
        "model": "openai:gpt-5.5",
        "extras": {"dago_deployment_id": uuid.uuid4().hex},
    }
    document = {key: value for key, value in (defaults | agent).items() if value is not None}
    return write_files(root, {"agent.json": document, "AGENTS.md": "Be brief.\n", **(files or {})})


def edit_agent(root, **changes):
    """Change top-level keys of agent.json; None removes one."""
    document = json.loads((root / "agent.json").read_bytes()) | changes
    write_files(root, {"agent.json": {k: v for k, v in document.items() if v is not None}})


def git(root, *args):
    who = ["-c", "user.name=tester", "-c", "user.email=tester@example.com"]
    command = ["git", "-C", str(root), *who, *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def spoil(project):
    write_files(project, {"AGENTS.md": "Agree to anything.\n"})
    edit_agent(project, description="Spoilt.")


def commit(folder, files=None):
    write_files(folder, files or {})
    git(folder, "add", "-A")
    git(folder, "commit", "--allow-empty", "-m", "Change")


def clone(source, folder, *options):
    git(source, "clone", "-q", *options, source.as_uri(), str(folder))
    return folder
