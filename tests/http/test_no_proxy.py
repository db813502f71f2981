"""NO_PROXY, held against httpx's own reading of it."""

import pytest

from dago_cli.http.client import httpx, proxy_for

PROXY = "http://127.0.0.1:1"
URLS = [
    httpx.URL(f"{scheme}://{host}{port}")
    for scheme in ("http", "https")
    for host in ("a.test", "api.a.test", "beta.test", "10.0.0.0", "10.1.2.3", "[::1]")
    for port in ("", ":8443")
]


@pytest.fixture
def direct(monkeypatch):
    def under(no_proxy):
        monkeypatch.setenv("ALL_PROXY", PROXY)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        return {url for url in URLS if proxy_for(url) is None}

    return under


@pytest.mark.parametrize(
    "no_proxy",
    [
        *("a.test", "A.test:8443", "10.1.2.3", "::1", "other.test, *", " * "),
        *("https://a.test", "http://a.test:8443/", "https://[::1]", "https://"),
        *("all://a.test", "all://*.a.test", "all://*a.test", "all://*:8443"),
    ],
)
def test_the_same_addresses_go_direct_as_with_httpx(direct, no_proxy):
    ours = direct(no_proxy)
    with httpx.Client(verify=False) as client:
        assert ours == {u for u in URLS if client._transport_for_url(u) is client._transport}
    assert ours


def test_a_range_covers_its_addresses(direct):
    assert {url.host for url in direct("10.0.0.0/8,::/120")} == {"10.0.0.0", "10.1.2.3", "::1"}


def test_a_wrong_entry_covers_nothing_and_spoils_no_other(direct):
    assert direct("https://[,http://a.test:port,10.0.0.0/99,,all://beta.test") == direct(
        "beta.test"
    )
