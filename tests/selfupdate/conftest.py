import pytest

from tests.support.releases import Host, Publisher


@pytest.fixture
def host(tmp_path_factory, monkeypatch):
    host = Host(tmp_path_factory.mktemp("host"))
    monkeypatch.setenv("SSL_CERT_FILE", str(host.cert))
    yield host
    host.close()


@pytest.fixture
def publisher(host, tmp_path):
    return Publisher(host, tmp_path / "keys.pub")
