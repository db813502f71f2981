"""`dago serve` as a process, and the key and certificate that it keeps."""

import contextlib
import json
import os
import shlex
import signal
import socket
import ssl
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import certifi
import httpx
import pytest

from dago_cli.config.paths import local_database
from dago_cli.core.errors import ConfigError
from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.server import certificate
from dago_cli.server.credentials import load_api_key, load_certificate
from dago_cli.system.tasks import each
from tests.docs.test_pages import blocks
from tests.support.cli import command_line
from tests.support.running import add_agent
from tests.support.served import Request
from tests.support.waiting import until

NOW = datetime.now(UTC)

posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals and file modes")


@contextlib.contextmanager
def serve(*args):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command_line("serve", *args), **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def client_for(variables):
    trust = ssl.create_default_context(cafile=variables["SSL_CERT_FILE"])
    trust.verify_flags |= ssl.VERIFY_X509_STRICT  # the default since Python 3.13
    headers = {"Authorization": f"Bearer {variables['DAGO_API_KEY']}"}
    endpoint = variables["DAGO_ENDPOINT"]
    return httpx.Client(base_url=endpoint, verify=trust, headers=headers, timeout=60)


def trusted(path):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(path)
    return set(context.get_ca_certs(binary_form=True))


@pytest.mark.slow
@posix
def test_a_stop_lets_requests_finish_and_tells_the_rest_to_ask_again(model):
    stopping, over = threading.Event(), threading.Event()

    def late(ask):
        (stopping if ask.prompt == "Short." else over).wait(60)
        time.sleep(2)
        return "Done."

    model.script = late
    with LocalWorkspace() as local:
        add_agent(local)
    with serve("--port", "0", "--json") as process, ThreadPoolExecutor() as pool:
        printed = json.loads("".join(iter(process.stdout.readline, "}\n")) + "}")
        with client_for(printed["variables"]) as client:
            short, long = (
                pool.submit(client.post, "/v1/responses", json={"model": "helper", "input": text})
                for text in ("Short.", "Long.")
            )
            until(lambda: len(model.asks) == 2, 60)
            process.terminate()
            stopping.set()
            assert short.result().json()["status"] == "completed"
            cut = long.result()
            over.set()
        assert (cut.status_code, cut.json()["error"]["code"]) == (503, "outcome_unknown")
        assert "the server is stopping" in process.communicate(timeout=60)[1]


@pytest.mark.slow
@posix
def test_serve_prints_working_variables_which_survive_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGO_DATA_DIR", str(tmp_path / "Ada's $data"))
    with LocalWorkspace() as local:
        local.registry.create(name="crm", url="https://crm.example")

    with serve("--port", "0") as process:
        lines = [shlex.split(process.stdout.readline()) for _ in range(3)]
        assert [line[0] for line in lines] == ["export"] * 3
        variables = dict(assignment.split("=", 1) for _, assignment in lines)
        assert variables["DAGO_ENDPOINT"].startswith("https://127.0.0.1:")
        with client_for(variables) as client:
            assert client.get("/v1/dago/mcp-servers").json()[0]["name"] == "crm"
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout) == (0, "")
    assert stderr.endswith("Stopped.\n") and variables["DAGO_API_KEY"] not in stderr

    port = variables["DAGO_ENDPOINT"].rpartition(":")[2]
    monkeypatch.setenv("DAGO_API_KEY", variables["DAGO_API_KEY"])  # as after `source`
    with (
        client_for(variables) as client,
        serve("--port", port, "--json") as process,
    ):
        printed = json.loads("".join(iter(process.stdout.readline, "}\n")) + "}")
        assert printed["variables"] == variables
        assert client.get("/v1/dago/mcp-servers").status_code == 200
        process.terminate()  # while the client holds a connection
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, stdout) == (0, "")
    assert stderr.endswith("Stopped.\n") and "Traceback" not in stderr


@pytest.mark.slow
@pytest.mark.parametrize("line", blocks("docs/self-hosting.md", "console")[0].splitlines())
def test_the_documented_ways_to_listen(dago, line):
    pem = certificate.new_key_pair(NOW)
    key, mark, chain = pem.partition(b"-----BEGIN CERTIFICATE")
    Path("key.pem").write_bytes(key)
    Path("chain.pem").write_bytes(mark + chain)
    trust = ssl.create_default_context(cadata=certificate.authority(pem).decode())
    api_key = dago("admin", "key", "add", "a", "--role", "read").ok().stdout.strip()
    headers = {"Authorization": f"Bearer {api_key}"}
    options = line.replace("0.0.0.0", "127.0.0.1").split()[3:]
    with serve(*options, "--port", "0", "--json") as process:
        printed = json.loads("".join(iter(process.stdout.readline, "}\n")) + "}")
        assert printed["endpoint"].startswith("http:" if "proxy" in line else "https:")
        client = httpx.Client(
            base_url=printed["endpoint"], verify=trust, headers=headers, timeout=60
        )
        with client:
            # More lines than the pipe holds, which nobody reads.
            assert {client.get("/readyz").status_code for _ in range(600)} == {200}
            assert "dago_requests_total" in client.get("/metrics").text
        process.terminate()
        assert process.wait(60) == 0
    assert not (local_database().parent / "serve" / "server.pem").exists()


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--host", "0.0.0.0"], 2, "--behind-proxy"),
        (["--tls-cert", "a.pem"], 2, "go together"),
        (["--tls-cert", "a.pem", "--tls-key", "a.pem", "--behind-proxy"], 2, "plain HTTP"),
        (["--tls-cert", "a.pem", "--tls-key", "a.pem"], 1, "must be PEM"),
        (["--mcp-allow", "https://a.example"], 2, "one host"),
        (["--mcp-allow", "a.example:443"], 2, "one host"),
        (["--database", "postgresql://localhost/dago"], 1, "DAGO_SECRET_KEY"),
    ],
)
def test_wrong_options_are_explained(dago, options, code, said):
    Path("a.pem").write_text("not a certificate")
    assert said in dago("serve", "--port", "0", *options).exits(code).stderr


def test_a_replica_without_its_database_lives_and_is_not_ready(own_in_process, tmp_path):
    (tmp_path / "damaged.db").write_text("not a database\n" * 99)
    assert own_in_process.call("GET", "/readyz").status == 200
    own_in_process.move_to(tmp_path / "damaged.db")
    replies = [own_in_process.call("GET", path) for path in ("/healthz", "/readyz")]
    own_in_process.api_key, stranger = None, {"authorization": "Bearer wrong"}
    replies.append(own_in_process.respond(Request(method="GET", path="/metrics", headers=stranger)))
    assert [reply.status for reply in replies] == [200, 503, 503]
    assert "damaged.db" not in str(replies)


def test_a_replica_lives_while_it_has_no_thread_to_spare(own_in_process, monkeypatch):
    monkeypatch.setattr("anyio.to_thread.run_sync", None)
    assert [own_in_process.call("GET", path).status for path in ("/healthz", "/readyz")] == [
        200,
        200,
    ]


def test_a_busy_port_is_explained(dago):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        result = dago("serve", "--port", port, "--json").exits(1)
    assert f"port {port}: it is already in use" in result.stderr
    assert result.json["error"]["code"] == "port_unavailable"


def test_without_the_extra_it_says_what_to_install(dago, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "[local]" in dago("serve").exits(1).stderr


def test_a_damaged_database_stops_the_start(dago):
    local_database().parent.mkdir()
    local_database().write_text("not a database\n" * 99)
    assert "cannot be read" in dago("serve", "--port", "0").exits(1).stderr


@posix
def test_the_key_and_certificate_are_owner_only(tmp_path):
    load_certificate(tmp_path / "serve", NOW)
    load_api_key(tmp_path / "serve" / "api-key")
    assert stat.S_IMODE((tmp_path / "serve").stat().st_mode) == 0o700
    assert {stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "serve").iterdir()} == {0o600}


def test_servers_that_start_together_agree(tmp_path):
    def start(_):
        key = load_api_key(tmp_path / "api-key")
        return key, load_certificate(tmp_path, NOW).key_pair.read_bytes()

    assert len(set(each(start, range(3)))) == 1


def test_the_bundle_keeps_the_public_authorities_and_holds_no_key(tmp_path):
    bundle = load_certificate(tmp_path, NOW).bundle
    assert trusted(bundle) > trusted(certifi.where())
    assert b"PRIVATE" not in bundle.read_bytes()


def test_the_bundle_keeps_the_shells_own_authorities(tmp_path, monkeypatch):
    company = tmp_path / "company.pem"
    company.write_bytes(
        certificate.authority(certificate.new_key_pair(NOW)).replace(b"\n", b"\r\n")
    )
    monkeypatch.setenv("SSL_CERT_FILE", str(company))
    bundle = load_certificate(tmp_path / "serve", NOW).bundle
    before = bundle.read_bytes()
    assert len(trusted(bundle) - trusted(company)) == 1 and len(trusted(bundle)) == 2

    monkeypatch.setenv("SSL_CERT_FILE", str(bundle))
    assert load_certificate(tmp_path / "serve", NOW).bundle.read_bytes() == before


def test_an_old_or_damaged_certificate_is_replaced(tmp_path):
    first = load_certificate(tmp_path, NOW)
    original = first.key_pair.read_bytes()
    assert load_certificate(tmp_path, NOW + timedelta(days=700)).key_pair.read_bytes() == original
    assert load_certificate(tmp_path, NOW + timedelta(days=800)) == first
    assert first.key_pair.read_bytes() != original

    first.key_pair.write_bytes(original[:300])
    load_certificate(tmp_path, NOW)
    assert certificate.is_usable(first.key_pair.read_bytes(), NOW)


def test_an_emptied_key_file_lets_nobody_in(tmp_path):
    Path(tmp_path, "api-key").write_text("\n")
    with pytest.raises(ConfigError, match="does not hold an API key"):
        load_api_key(tmp_path / "api-key")
