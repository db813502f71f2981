"""For tests that run commands under bubblewrap."""

import os
import tempfile
import zipfile
from pathlib import Path

import pytest

from dago_cli.runtime.sandbox.bubblewrap import sandbox_problem
from dago_cli.runtime.sandbox.scratch import remove_tree

_problem = sandbox_problem()

needs_sandbox = pytest.mark.skipif(
    _problem is not None, reason=f"{_problem.message} {_problem.hint}" if _problem else ""
)


@pytest.fixture
def scratch(monkeypatch):
    """A temporary folder of the test's own. Under root, the sandbox could not reach `tmp_path`."""
    folder = Path(tempfile.mkdtemp(prefix="dago-test-"))
    folder.chmod(0o755)
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    remove_tree(folder)


def wheel(folder, name, version, *requires):
    """Writes a wheel whose one module has `VERSION`."""
    info = f"{name}-{version}.dist-info"
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as archive:
        archive.writestr(f"{name}.py", f"VERSION = {version!r}\n")
        archive.writestr(
            f"{info}/METADATA", about + "".join(f"Requires-Dist: {r}\n" for r in requires)
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The folder that is pip's only source of packages."""
    (folder := tmp_path / "index").mkdir()
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", folder.as_uri())
    return folder


if __name__ == "__main__" and _problem:
    print(f"The tests of the sandbox are skipped. {_problem.message} {_problem.hint}")
