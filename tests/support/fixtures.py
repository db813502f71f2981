"""Fixtures that give a test a workspace."""

import contextlib
import os

import pytest

from dago_cli.service.store import sqlite


@pytest.fixture(autouse=True)
def _no_fsync(monkeypatch):
    monkeypatch.setattr(sqlite, "PRAGMAS", (*sqlite.PRAGMAS, "synchronous = OFF"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def sleeps(monkeypatch):
    """The waits between retries, which are noted here and not waited for."""
    waits = []
    monkeypatch.setattr("dago_cli.http.pace.sleep", waits.append)
    return waits


@pytest.fixture(scope="session")
def _ports(tmp_path_factory):
    """Gives a listening port that no `served` is using."""
    from tests.support.served import Port

    ports = []
    with contextlib.ExitStack() as stack:

        def free_port():
            if all(port.served for port in ports):
                ports.append(Port(tmp_path_factory.mktemp("port")))
                stack.enter_context(ports[-1].listener)
            return next(port for port in ports if not port.served)

        yield free_port


@pytest.fixture
def new_served(_ports, tmp_path_factory, sleeps):
    """Call it for one more server, with its own endpoint, key and certificate."""
    from tests.support.served import Served

    servers = []

    def start(kind=Served):
        servers.append(kind(tmp_path_factory.mktemp("served"), _ports()))
        return servers[-1]

    yield start
    for server in servers:
        faults = list(server.faults)
        server.close()
        if faults:
            raise faults[0]
        assert not server.violations, "Requests broke the contract:\n" + "\n".join(
            dict.fromkeys(server.violations)
        )


@pytest.fixture
def served(home, new_served, monkeypatch):
    """An empty workspace behind real HTTPS, exported so that `dago(...)` reaches it.

    A test that makes dago send what the contract lacks sets `served.check_contract = False`.
    """
    server = new_served()
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture(params=[pytest.param("deepagents", marks=pytest.mark.slow), "fleet"])
def api(request, served):
    """Runs the test once for each API, with `served` speaking only that one.

    The older API's turn comes with the slow tests.
    """
    served.apis = (request.param,)
    return request.param


@pytest.fixture
def in_process(tmp_path_factory, sleeps):
    """An empty workspace behind an httpx transport."""
    from tests.support.served import InProcess

    with contextlib.closing(InProcess(tmp_path_factory.mktemp("served"))) as server:
        yield server


@pytest.fixture
def own_server(home, new_served, monkeypatch):
    """An empty dago server behind real HTTPS, exported so that `dago(...)` reaches it."""
    from tests.support.own_server import OwnServer

    server = new_served(OwnServer)
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture
def own_in_process(tmp_path_factory, sleeps):
    """An empty dago server behind an httpx transport."""
    from tests.support.own_server import OwnInProcess

    with contextlib.closing(OwnInProcess(tmp_path_factory.mktemp("served"))) as server:
        yield server
