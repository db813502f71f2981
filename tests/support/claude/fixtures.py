"""Fixtures that give a test an empty Claude workspace."""

import pytest


@pytest.fixture(scope="session")
def _claude_port(tmp_path_factory):
    from tests.support.claude.https import HttpsPort

    with HttpsPort(tmp_path_factory.mktemp("claude")) as port:
        yield port


@pytest.fixture
def stand_in(sleeps):
    """With no socket: `connect(stand_in.target(), transport=stand_in.transport())`."""
    from tests.support.claude.service import StandIn

    service = StandIn()
    yield service
    service.close()
    assert not service.violations, "\n".join(dict.fromkeys(service.violations))


@pytest.fixture
def claude(home, stand_in, _claude_port, monkeypatch):
    """Behind real HTTPS, exported so that `dago(..., "-w", "claude")` reaches it."""
    for name, value in _claude_port.attach(stand_in).items():
        monkeypatch.setenv(name, value)
    yield stand_in
    if _claude_port.faults:
        raise _claude_port.faults.pop()
