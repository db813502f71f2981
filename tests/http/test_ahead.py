"""Connections that are opened before the first request."""

import socket
import time
from pathlib import Path

import pytest

from dago_cli.http import ahead
from tests.support.projects import make_project
from tests.support.waiting import until


@pytest.fixture
def connected(monkeypatch):
    """The address of each connection that this process opens."""
    addresses, connect = [], socket.create_connection

    def noted(address, *args, **kwargs):
        addresses.append(address)
        return connect(address, *args, **kwargs)

    monkeypatch.setattr(socket, "create_connection", noted)
    monkeypatch.setattr(ahead, "CONNECTIONS", 4)
    return addresses


def test_a_command_uses_them_and_opens_no_more(dago, served, connected):
    served.add_agent("triage")
    assert "triage" in dago("agents", "list").ok().stdout
    until(lambda: len(connected) >= 4)
    assert len(connected) == 4


def test_they_open_before_the_project_is_read_and_carry_nothing(dago, served, connected):
    make_project(Path(), {"agent.json": "{"})
    assert "agent.json" in dago("deploy").exits(1).stderr
    until(lambda: len(connected) == 4)
    assert not served.requests


def test_a_command_leaves_no_thread_at_work_in_openssl(served, monkeypatch):
    loaded, load = [], ahead._load_trust

    def slowly():
        time.sleep(0.1)
        loaded.append(load())
        return loaded[0]

    monkeypatch.setattr(ahead, "_load_trust", slowly)
    with ahead.connecting(served.endpoint):
        assert not loaded
    assert loaded


def test_without_a_key_there_are_none_and_the_projects_fault_comes_first(
    dago, served, connected, monkeypatch
):
    monkeypatch.delenv("LANGSMITH_API_KEY")
    make_project(Path(), {"agent.json": "{"})
    assert "no API key" not in dago("deploy").exits(1).stderr
    assert not connected


def test_an_untrusted_certificate_is_refused_as_ever(dago, served, connected, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    assert dago("agents", "list", "--json").exits(1).json["error"]["code"] == "tls"
    assert not served.requests


def test_none_goes_round_a_proxy(served, connected, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", served.endpoint)
    with ahead.connecting(served.endpoint):
        assert ahead.early_connection("127.0.0.1", int(served.endpoint.split(":")[2])) is None
    assert not connected


def test_one_that_has_waited_too_long_is_not_used(served, connected, monkeypatch):
    address = ("127.0.0.1", int(served.endpoint.split(":")[2]))
    with ahead.connecting(served.endpoint):
        ahead.early_connection(*address).close()
        monkeypatch.setattr(ahead, "IDLE_SECONDS", 0)
        assert ahead.early_connection(*address) is None
