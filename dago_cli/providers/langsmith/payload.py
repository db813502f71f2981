"""What `deploy --dry-run` prints."""

from __future__ import annotations

from typing import Any

from dago_cli.core.fields import Settings
from dago_cli.core.files import Files
from dago_cli.providers.langsmith.wire_requests import create_body, file_entry


def dry_run_document(settings: Settings, files: Files) -> dict[str, Any]:
    """The create request, and the files by path."""
    return {
        "agent_payload": create_body(settings, files, "deepagents"),
        "directory_files": {path: file_entry(content) for path, content in files.items()},
    }
