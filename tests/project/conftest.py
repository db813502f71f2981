import pytest

from dago_cli.core.errors import ProjectError
from dago_cli.project.load.loader import load_project
from tests.support.projects import make_project


@pytest.fixture
def root(tmp_path):
    """A valid project that is in no repository."""
    return make_project(tmp_path / "triage")


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo" / ".git").mkdir(parents=True)
    return tmp_path / "repo"


@pytest.fixture
def errors():
    """The errors of a project that must not load."""

    def load(folder, env=None):
        with pytest.raises(ProjectError) as raised:
            load_project(folder, env=env)
        return [problem for problem in raised.value.problems if problem.severity == "error"]

    return load


@pytest.fixture
def link():
    def make(path, target):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.symlink_to(target, target_is_directory=(path.parent / target).is_dir())
        except OSError:
            pytest.skip("this account cannot make links")

    return make


@pytest.fixture
def snapshot(tmp_path):
    """Everything on the test's disk, to show that nothing was written."""
    return lambda: {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
