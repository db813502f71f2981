import httpx
import pytest

from dago_cli.core.errors import DagoError
from dago_cli.mcp_servers.callback import CallbackListener


def test_only_the_callback_of_this_sign_in_is_taken():
    with CallbackListener(0) as listener, httpx.Client(trust_env=False, verify=False) as browser:
        listener.expect("https://login.example/authorize?code_challenge=c&state=ours")
        base = f"http://127.0.0.1:{listener.port}"
        for stray in ("/favicon.ico", "/x/callback?code=1", "/x/callback?code=1&state=theirs"):
            assert browser.get(base + stray).status_code == 404
        assert browser.get(f"{base}/x/callback?code=2&state=ours").status_code == 200
        assert listener.wait(30) == f"{base}/x/callback?code=2&state=ours"


def test_a_port_that_is_taken_is_named():
    with CallbackListener(0) as first, pytest.raises(DagoError, match=f"port {first.port}"):
        CallbackListener(first.port)
