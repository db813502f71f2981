"""What the HTTP client does with each fault, over real sockets."""

import gzip
import logging
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from dago_cli.core import errors
from dago_cli.core.secret import Secret
from dago_cli.core.target import Target
from dago_cli.http import calls, pace
from dago_cli.http.client import httpx, new_client
from dago_cli.http.service import Service
from dago_cli.providers.langsmith.http import service
from dago_cli.providers.table import connect
from dago_cli.system.tasks import Task
from tests.support.scripted import Tunnel, reply

FINE = reply({"fine": True})
HTML = b"<html><body>Bad gateway</body></html>"
MAY_HAVE_APPLIED = {
    "500": (reply({"detail": "oops"}, 500), 500),
    "502 html": (reply(HTML, 502), 502),
    "503": (reply(None, 503), 503),
    "504 cut": (reply(b"time", 504, missing=9), 504),
    "408": (reply(None, 408), 408),
    "dropped": (b"", None),
    "cut body": (reply(b'{"fine"', missing=9), None),
    "cut json": (reply(b'{"fine"'), 200),
    "html": (reply(HTML), 200),
    "bad gzip": (reply(b"{}", headers={"Content-Encoding": "gzip"}), None),
    "not http": (b"SSH-2.0\r\n\r\n", None),
    "too deep": (reply(b"[" * 100_000), 200),
}


@pytest.fixture
def send(scripted, open_scripted):
    client = open_scripted("deepagents").session.http
    return lambda method="GET", **more: client.request(method, scripted.endpoint + "/x", **more)


def fails(kind, call, *args, **kwargs):
    with pytest.raises(kind) as caught:
        call(*args, **kwargs)
    return caught.value


@pytest.mark.parametrize("fault", MAY_HAVE_APPLIED)
def test_only_reads_and_deletes_are_resent_after_an_unclear_failure(scripted, send, fault):
    answer, status = MAY_HAVE_APPLIED[fault]
    for method in ("GET", "DELETE"):
        scripted.says(answer, FINE)
        assert send(method) == {"fine": True}
    for method in ("POST", "PATCH"):
        scripted.says(answer, FINE)
        assert fails(errors.OutcomeUnknownError, send, method, body={}).status == status
        assert len(scripted.seen) == 1


def test_a_read_gives_up_after_growing_waits(scripted, send, sleeps):
    scripted.says(reply(HTML, 503))
    error = fails(errors.UnreachableError, send)
    assert (error.status, len(scripted.seen)) == (503, 5)
    assert "<html>" not in error.message
    assert all(top / 2 <= wait <= top for wait, top in zip(sleeps, (0.5, 1, 2, 4), strict=True))


def test_a_rate_limited_write_is_resent_after_the_wait_asked_for(scripted, send, sleeps):
    scripted.says(reply(None, 429, {"Retry-After": "7"}), FINE)
    assert send("POST", body={"a": 1}) == {"fine": True}
    assert [seen.body for seen in scripted.seen] == [{"a": 1}] * 2
    assert sleeps == [pytest.approx(7, abs=0.5)]


def test_retry_after_can_be_a_date(scripted, send, sleeps):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    scripted.says(reply(None, 503, {"Retry-After": date}), FINE)
    send()
    assert 20 < sleeps[0] <= 51


@pytest.mark.parametrize("value", ["soon", "-5", "nan", "inf"])
def test_a_senseless_retry_after_is_ignored(scripted, send, sleeps, value):
    scripted.says(reply(None, 503, {"Retry-After": value}), FINE)
    send()
    assert 0.25 <= sleeps[0] <= 0.5


@pytest.mark.parametrize(("asked", "tries"), [("0", 8), ("60", 3), ("3600", 1)])
def test_waiting_out_a_rate_limit_is_bounded(scripted, send, asked, tries):
    scripted.says(reply(None, 429, {"Retry-After": asked}))
    assert fails(errors.UnreachableError, send, "POST", body={}).code == "rate_limited"
    assert len(scripted.seen) == tries


def test_a_limit_that_names_no_wait_is_outlasted_for_one_minute(scripted, send, sleeps):
    scripted.says(reply(None, 429))
    assert fails(errors.UnreachableError, send).code == "rate_limited"
    assert 59 < sum(sleeps) <= 75


def test_a_long_limit_leaves_the_tries_for_another_failure(scripted, send):
    scripted.says(*[reply(None, 429)] * 6, reply(None, 503), FINE)
    assert send() == {"fine": True}


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "2"}])
def test_an_unguarded_write_is_checked_again_after_each_wait(scripted, send, sleeps, headers):
    scripted.says(reply(None, 429, headers), reply(None, 429, headers), FINE)
    checks = []
    send("PATCH", body={}, recheck=lambda: checks.append((len(scripted.seen), len(sleeps))))
    assert checks == [(1, 1), (2, 2)]


def test_another_threads_wait_stops_a_stale_write_too(scripted, open_scripted):
    def changed():
        raise errors.ConflictError("It has changed.")

    client = open_scripted("deepagents").session.http
    scripted.says(FINE)
    client._pace.pause(5)
    with pytest.raises(errors.ConflictError):
        client.request("PATCH", scripted.endpoint, body={}, recheck=changed)
    assert not scripted.seen


def test_the_server_can_forbid_or_invite_a_retry_but_not_of_an_unclear_write(scripted, send):
    for status in (429, 503):
        scripted.says(reply(None, status, {"x-should-retry": "false"}), FINE)
        fails(errors.UnreachableError, send)
    scripted.says(reply({}, 409, {"x-should-retry": "true"}), FINE)
    assert send("POST", body={}) == {"fine": True}
    scripted.says(reply({}, 500, {"x-should-retry": "true"}), FINE)
    fails(errors.OutcomeUnknownError, send, "POST", body={})


def test_another_service_uploads_and_downloads_by_its_own_rules(sleeps):
    seen, overloaded = [], httpx.Response(529, json={"error": {"message": "Overloaded"}})
    answers = [overloaded, httpx.Response(200, json={}), httpx.Response(200, content=b"PK")]
    other = Service("k", {"Authorization": "Bearer k"}, 100, 1, busy=frozenset({429, 529}))
    client = calls.Http(
        other, transport=httpx.MockTransport(lambda r: seen.append(r) or answers.pop(0))
    )
    client.request("POST", "https://127.0.0.1/x", files=[("files[]", ("a/b.md", b"text"))])
    assert client.download("https://127.0.0.1/x") == b"PK"
    assert b'filename="a/b.md"' in seen[1].content
    assert seen[1].headers["Authorization"] == "Bearer k"
    assert len(sleeps) == 2, "one for the 529, and one for the limit on writes"


def test_a_write_honours_retry_after_before_it_reports_an_unknown_outcome(scripted, send, sleeps):
    scripted.says(reply(None, 503, {"Retry-After": "3"}))
    fails(errors.OutcomeUnknownError, send, "POST", body={})
    assert sleeps == [3]


def test_a_429_holds_back_the_other_threads(scripted, send, monkeypatch):
    asleep, wake = threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(pace, "sleep", lambda _: (asleep.release(), wake.wait(20)))
    scripted.says(reply(None, 429, {"Retry-After": "30"}), FINE)
    threads = [threading.Thread(target=send) for _ in range(3)]
    for thread in threads:
        thread.start()
        assert asleep.acquire(timeout=20)
    assert len(scripted.seen) == 1
    wake.set()
    for thread in threads:
        thread.join()
    assert len(scripted.seen) == 4


def test_no_minute_holds_2000_requests(monkeypatch):
    now, starts = [1000.0], []
    monkeypatch.setattr(pace, "monotonic", lambda: now[0])
    monkeypatch.setattr(pace, "sleep", lambda seconds: now.append(now.pop() + seconds))
    transport = httpx.MockTransport(lambda _: starts.append(now[0]) or httpx.Response(200, json={}))
    client = calls.Http(
        service(Target("https://127.0.0.1", api_key=Secret("k"))), transport=transport
    )
    for _ in range(2000):
        client.request("GET", "https://127.0.0.1/x")
    assert starts[1000] == starts[0]
    assert starts[-1] - starts[0] >= 60


@pytest.mark.parametrize(
    ("answer", "code", "cause", "advice"),
    [
        (reply({"detail": "Key expired"}, 401), "auth", "Key expired", "dago auth status"),
        (reply(b"missing permission x", 403), "forbidden", "permission x", "WORKSPACE_ID"),
        (reply({"code": "agent_files_too_large"}, 422), "rejected", "too_large", ".dagoignore"),
        (reply(None, 307, {"Location": "/y?t=abc"}), "redirect", "/y", "no redirects"),
    ],
)
def test_a_refusal_fails_at_once_with_its_cause(scripted, send, answer, code, cause, advice):
    for method in ("GET", "POST"):
        scripted.says(answer, FINE)
        error = fails(errors.WorkspaceError, send, method)
        assert (error.code, len(scripted.seen)) == (code, 1)
        assert cause in error.message
        assert advice in error.hint


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 X\r\n\r\n", b"HTTP/1.1 200 X\r\nSlow: "])
def test_a_drip_cannot_hold_a_request_open(scripted, send, monkeypatch, start):
    def drip(_):
        yield start
        while not scripted.stopped.wait(0.01):
            yield b" "

    monkeypatch.setattr(calls, "REQUEST_SECONDS", 0.1)
    scripted.says(drip)
    assert "timed out" in fails(errors.UnreachableError, send).message
    assert "timed out" in fails(errors.OutcomeUnknownError, send, "POST").message


@pytest.mark.parametrize("packed", [False, True])
def test_an_oversized_reply_is_refused(scripted, send, monkeypatch, packed):
    monkeypatch.setattr(calls, "MAX_REPLY_BYTES", 1 << 20)
    body = b" " * (2 << 20) + b"{}"
    scripted.says(
        reply(gzip.compress(body), headers={"Content-Encoding": "gzip"}) if packed else reply(body)
    )
    assert "larger than 1 MiB" in fails(errors.UnreachableError, send).message
    assert len(scripted.seen) == 1


@pytest.mark.slow
def test_a_full_agent_fits_in_a_reply_however_it_is_escaped(scripted, send):
    scripted.says(reply(b'"' + b"\\u003c" * (25 << 20) + b'"'))
    assert len(send()) == 25 << 20


def test_headers_and_any_text_arrive(scripted, open_scripted):
    scripted.says(FINE)
    session = open_scripted("deepagents", workspace_id="w-1").session
    session.request("POST", "/x", body={"text": "é \ud800"}, params={"a": "b&c", "none": None})
    [seen] = scripted.seen
    assert (seen.headers["x-api-key"], seen.headers["x-tenant-id"]) == ("key-for-tests", "w-1")
    assert (seen.path, seen.query) == ("/v1/deepagents/x", {"a": "b&c"})
    assert seen.body == {"text": "é \ud800"}


def test_secrets_that_a_server_repeats_are_not_shown(scripted, send, caplog):
    caplog.set_level(logging.DEBUG, "dago_cli")
    secret = 'tok"en-é'
    for body in (
        {"detail": f"{'x' * 390} {secret} key-for-tests"},
        {"detail": [{"loc": ["body"], "msg": "bad", "input": secret[:6]}]},
        ["key-for-tests", secret],
    ):
        scripted.says(reply(body, 500))
        error = fails(errors.WorkspaceError, send, params={"url": secret}, secrets=[secret])
        ours = " ".join(r.getMessage() for r in caplog.records if r.name.startswith("dago_cli"))
        assert "tok" not in error.message + ours
        assert "key-for-tests" not in error.message + ours


def test_a_stream_is_retried_until_accepted_and_then_left_to_the_caller(scripted, open_scripted):
    session = open_scripted("fleet").session
    scripted.says(reply(None, 429), reply(b"data: 1\n\n"))
    with session.stream("POST", "/runs", body={}, timeout=5) as response:
        assert response.read() == b"data: 1\n\n"
    assert response.is_closed
    scripted.says(reply(HTML, 502))
    with (
        pytest.raises(errors.OutcomeUnknownError),
        session.stream("POST", "/r", body={}, timeout=5),
    ):
        pass
    assert len(scripted.seen) == 1


@pytest.fixture
def closed_port():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        return unheard.getsockname()[1]


def test_a_write_that_could_not_connect_is_retried_and_known_not_to_apply(
    open_scripted, closed_port, sleeps
):
    session = open_scripted("fleet", endpoint=f"https://127.0.0.1:{closed_port}").session
    assert fails(errors.UnreachableError, session.request, "POST", "/x").code == "unreachable"
    assert len(sleeps) == 2


def test_a_private_ca_fails_once_with_advice(scripted, send, monkeypatch, sleeps):
    monkeypatch.delenv("SSL_CERT_FILE")
    error = fails(errors.UnreachableError, send, "POST")
    assert (error.code, scripted.connections, sleeps) == ("tls", 1, [])
    assert "SSL_CERT_FILE" in error.hint


@pytest.mark.parametrize("content", [None, "not a certificate"])
def test_an_unusable_ca_file_is_named(send, monkeypatch, tmp_path, content):
    if content:
        (tmp_path / "ca.pem").write_text(content)
    monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
    error = fails(errors.ConfigError, send)
    assert error.code == "tls"
    assert "SSL_CERT_FILE (ca.pem)" in error.message


def test_a_port_that_does_not_speak_tls_is_a_tls_failure(open_scripted):
    with socket.create_server(("127.0.0.1", 0)) as plain:

        def answer():
            with suppress(OSError), plain.accept()[0] as client:
                client.recv(65536)
                client.sendall(reply(None, 400))
                client.recv(1)

        threading.Thread(target=answer, daemon=True).start()
        workspace = open_scripted(
            "deepagents", endpoint=f"https://127.0.0.1:{plain.getsockname()[1]}"
        )
        assert fails(errors.UnreachableError, workspace.agents.list).code == "tls"


def test_a_failed_lookup_is_a_dns_failure(send, monkeypatch, sleeps):
    def unknown(*_):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert (fails(errors.UnreachableError, send).code, sleeps) == ("dns", [])


def test_the_shells_proxy_is_used_unless_no_proxy_says_otherwise(
    scripted, open_scripted, monkeypatch
):
    scripted.says(reply({"items": []}))
    with Tunnel(scripted.port) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        open_scripted("deepagents").agents.list()
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        open_scripted("deepagents").agents.list()
    assert (proxy.asked, len(scripted.seen)) == ([f"127.0.0.1:{scripted.port}"], 2)


def test_proxy_failures_name_the_proxy_but_not_its_password(
    scripted, open_scripted, monkeypatch, closed_port
):
    with Tunnel(scripted.port) as proxy:
        proxy.refuse = 407
        for scheme, port in (("http", proxy.port), ("http", closed_port), ("ftp", closed_port)):
            monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:hunter2@127.0.0.1:{port}")
            error = fails(errors.DagoError, open_scripted("deepagents").agents.list)
            assert error.code == "proxy"
            assert "HTTPS_PROXY" in error.hint
            assert "hunter2" not in error.message + error.hint
    assert len(proxy.asked) == 1


@pytest.mark.parametrize(
    ("endpoint", "key"),
    [
        ("http://127.0.0.1", "k"),
        ("https://", "k"),
        ("https://me:hunter2@127.0.0.1", "k"),
        ("https://127.0.0.1:port", "k"),
        ("https://a..b", "k"),
        ("https://127.0.0.1", "hunter2\nX: y"),
        ("https://127.0.0.1", "hunter2é"),
        ("https://127.0.0.1", None),
    ],
)
def test_an_unusable_endpoint_or_key_is_refused_before_any_request(endpoint, key):
    error = fails(errors.ConfigError, connect, Target(endpoint, api_key=key and Secret(key)))
    assert "hunter2" not in error.message


def test_httpx_loads_without_its_command_line_which_still_works():
    program = """
import sys
from dago_cli.providers.langsmith import trees
from dago_cli.providers.langsmith import workspace
assert not {"rich", "click", "pygments", "httpx._main"} & sys.modules.keys()
import httpx
httpx.main(["--help"])
"""
    # httpx's help has an emoji, which a pipe on Windows would refuse.
    done = subprocess.run([sys.executable, "-X", "utf8", "-c", program], capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"--headers" in done.stdout


def test_closing_leaves_a_request_its_socket_and_lets_no_other_start(served, tmp_path):
    arrived, may_answer = threading.Event(), threading.Event()

    def hold(request, forward):
        arrived.set()
        may_answer.wait(30)
        return forward(request)

    served.middleware.append(hold)
    workspace = connect(served.target("deepagents"))
    listing = Task(workspace.agents.list)
    assert arrived.wait(30)
    workspace.close()
    with (tmp_path / "opened next").open("w+b") as file:
        may_answer.set()
        assert not listing.result()
        assert file.read() == b""
    assert "closed" in fails(errors.WorkspaceError, workspace.agents.list).message
    assert len(served.requests) == 1


def test_the_last_reply_to_be_read_closes_the_connections():
    class Transport(httpx.BaseTransport):
        closed = False

        def handle_request(self, request):
            return httpx.Response(200, content=iter([b"fine"]))

        def close(self):
            self.closed = True

    client = new_client(transport=(transport := Transport()))
    with client.stream("GET", "https://in-process.invalid") as response:
        client.close()
        assert not transport.closed
        assert response.read() == b"fine"
    assert transport.closed
