"""Where dago keeps things on this machine."""

from __future__ import annotations

import os
from pathlib import Path


def data_dir() -> Path:
    """The folder for the local workspace and whatever else dago stores for itself."""
    if moved := os.environ.get("DAGO_DATA_DIR"):
        return Path(moved).expanduser()
    import platformdirs

    return platformdirs.user_data_path("dago", appauthor=False)


def local_database() -> Path:
    return data_dir() / "workspace.db"


def config_file() -> Path:
    if moved := os.environ.get("DAGO_CONFIG"):
        return Path(moved).expanduser()
    import platformdirs

    return platformdirs.user_config_path("dago", appauthor=False) / "config.toml"


def shared_dir() -> Path:
    """The folder that dago shares with deepagents-cli and the Go dago."""
    return Path.home() / ".deepagents"


def pins_dir() -> Path:
    return shared_dir() / "deployments"
