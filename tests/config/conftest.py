import pytest

from dago_cli.config.paths import config_file
from tests.support.keyrings import FileKeyring, use_keyring
from tests.support.projects import write_files


@pytest.fixture
def keyring(monkeypatch):
    use_keyring(monkeypatch, FileKeyring)
    return FileKeyring


@pytest.fixture
def machine(home, tmp_path, monkeypatch):
    """Call it to fill the shell, the project's .env, the user's .env or the config."""

    def fill(*, shell=None, project=None, user=None, config=None):
        for name, value in (shell or {}).items():
            monkeypatch.setenv(name, value)
        for folder, content in ((tmp_path, project), (home / ".deepagents", user)):
            if isinstance(content, dict):
                content = "".join(f"{name}={value}\n" for name, value in content.items())
            if content is not None:
                write_files(folder, {".env": content})
        if config is not None:
            write_files(config_file().parent, {config_file().name: config})

    return fill
