"""Each refusal has its own code and message, and leaves nothing behind."""

import gzip
import json
import os

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from dago_cli.selfupdate import download
from tests.support.releases import envelope, make_wheel

HASH = "--hash=sha256:" + "0" * 64
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX files")


@pytest.fixture
def refused(dago, publisher, home):
    def check(code, words, *flags):
        result = dago("update", "--dry-run", "--json", *publisher.flags, *flags).exits(1)
        assert result.json["error"]["code"] == code, result.stderr
        assert words in result.json["error"]["message"]
        assert list(home.iterdir()) == []
        return result

    return check


def test_a_strangers_signature_is_refused_before_the_payload_is_read(refused, host):
    signature = Ed25519PrivateKey.generate().sign(b"not JSON")
    (host.site / "stable.json").write_bytes(envelope(b"not JSON", signature))
    refused("bad_signature", "matches no key")


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"notes": "hi"}, "invalid_manifest", "unknown field 'notes'"),
        ({"channel": "beta"}, "wrong_channel", "'beta', not 'stable'"),
        ({"expires_at": "2020-01-03T00:00:00Z"}, "expired", "expired at 2020-01-03T00:00:00Z"),
        ({"expires_at": "2999-01-01T00:00:00"}, "invalid_manifest", "time with a zone"),
        ({"published_at": "0001-01-01T00:00:00+10:00"}, "invalid_manifest", "time with a zone"),
        ({"version": "v0.0.9"}, "downgrade", "0.0.9, a lower version"),
        ({"version": "0.1.0rc1"}, "downgrade", "0.1.0rc1, a lower version"),
        ({"version": "latest"}, "invalid_manifest", "PEP 440"),
        ({"version": 99}, "invalid_manifest", "not a string"),
        ({"schema_version": 2, "more": 1}, "newer_format", "schema version 2"),
        ({"schema_version": True}, "invalid_manifest", "`schema_version` is not 1"),
        ({"artifacts": {}}, "invalid_manifest", "not a list"),
        ({"artifacts": [{}]}, "invalid_manifest", "lacks the field"),
        ({"artifacts": []}, "no_artifact", "no artifact 'dago'"),
    ],
)
def test_payload(refused, publisher, host, changes, code, words):
    publisher.publish(publisher.payload() | changes)
    refused(code, words)
    assert host.requests == ["/stable.json"]


def test_a_duplicate_field_or_artifact(refused, publisher):
    payload = publisher.payload()
    publisher.publish(json.dumps(payload).replace('"size"', '"size": 1, "size"').encode())
    refused("invalid_manifest", "duplicate field 'size'")
    publisher.publish(payload | {"artifacts": payload["artifacts"] * 2})
    refused("invalid_manifest", "same name")


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (b'{"key": "x", ', "unknown field 'key'"),
        (b'{"payload": "", ', "duplicate field 'payload'"),
        (b"<html>", "not JSON"),
        pytest.param(b"[" * 200_000, "not JSON", id="deep"),
    ],
)
def test_envelope(refused, publisher, host, start, words):
    publisher.publish()
    manifest = host.site / "stable.json"
    manifest.write_bytes(start + manifest.read_bytes()[1:])
    refused("invalid_manifest", words)


@pytest.mark.parametrize("file", ["wheel", "requirements"])
@pytest.mark.parametrize(
    ("field", "change", "code", "words"),
    [
        ("url", lambda url: url.replace("https", "http"), "not_https", "not plain HTTP"),
        ("url", lambda url: url.replace("127.0.0.1", "localhost"), "other_origin", "localhost"),
        ("url", lambda url: url.replace("//", "//me:pw@"), "bad_url", "user name"),
        ("size", lambda size: size + 1, "wrong_size", "wrong size"),
        ("size", lambda size: size - 1, "wrong_size", "more came"),
        ("size", lambda size: 2**40, "invalid_manifest", "`size`"),
        ("sha256", lambda digest: "0" * 64, "wrong_digest", "SHA-256"),
        ("mirror", lambda _: "x", "invalid_manifest", "unknown field 'mirror'"),
    ],
)
def test_file(refused, publisher, file, field, change, code, words):
    payload = publisher.payload(requirements=b"# none\n")
    fields = payload["artifacts"][0]
    fields = fields if file == "wheel" else fields["requirements"]
    fields[field] = change(fields.get(field))
    publisher.publish(payload)
    refused(code, words)


def test_a_base_without_https(refused, host):
    refused("not_https", "must use HTTPS", "--manifest-base", host.base.replace("https", "http"))
    assert host.requests == []


def test_an_untrusted_certificate(refused, publisher, monkeypatch):
    publisher.publish()
    monkeypatch.delenv("SSL_CERT_FILE")
    refused("tls", "certificate")


def answer(status, header, body=b""):
    return lambda h: h.wfile.write(f"HTTP/1.0 {status} X\r\n{header}\r\n\r\n".encode() + body)


@pytest.mark.parametrize(("path", "status"), [("/stable.json", 302), ("/dago.whl", 308)])
def test_a_redirect_to_a_gzipped_file_is_followed(dago, publisher, host, path, status):
    publisher.publish()
    packed = gzip.compress((host.site / path[1:]).read_bytes())
    host.routes[path] = answer(status, "Location: /moved?signature=1")
    host.routes["/moved?signature=1"] = answer(200, "Content-Encoding: gzip", packed)
    assert "99.0" in dago("update", "--dry-run", *publisher.flags).ok().stdout


def test_a_redirect_that_loops_or_leaves_https(refused, host):
    host.routes["/stable.json"] = answer(302, "Location: /stable.json")
    refused("redirect", "more than 5 times")
    assert len(host.requests) == 6
    host.routes["/stable.json"] = answer(302, f"Location: {host.base.replace('https', 'http')}/x")
    refused("redirect", "not HTTPS")


def test_a_small_file_that_unpacks_past_the_limit(refused, host):
    host.routes["/stable.json"] = answer(200, "Content-Encoding: gzip", gzip.compress(b" " * 2**23))
    refused("too_large", "1 MiB")


@pytest.mark.parametrize(
    ("path", "code", "words"),
    [("/stable.json", "too_large", "1 MiB"), ("/dago.whl", "wrong_size", "more came")],
)
def test_an_endless_download(refused, publisher, host, path, code, words):
    def pour(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        while not host.closing.is_set():
            handler.wfile.write(b" " * 65536)

    publisher.publish()
    host.routes[path] = pour
    refused(code, words)


@pytest.mark.parametrize(
    ("start", "drip"),
    [(b"", b""), (b"HTTP/1.0 200 OK\r\nX: ", b"x"), (b"HTTP/1.0 200 OK\r\n\r\n", b" ")],
    ids=["silence", "dripping headers", "dripping body"],
)
def test_a_stalled_download(refused, host, monkeypatch, start, drip):
    def stall(handler):
        handler.wfile.write(start)
        while not host.closing.wait(0.02):
            handler.wfile.write(drip)

    monkeypatch.setattr(download, "STALL_SECONDS", 0.2)
    host.routes["/stable.json"] = stall
    refused("stalled", "stalled")


def test_a_download_that_breaks_off(refused, host):
    reply = b"HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\n{"
    host.routes["/stable.json"] = lambda handler: handler.wfile.write(reply)
    refused("download_failed", "broke off")


@pytest.mark.parametrize(
    ("wheel", "code", "words"),
    [
        (make_wheel("99.0", name="other"), "wrong_name", "own name is other"),
        (make_wheel("98.0"), "wrong_version", "own version is 98.0"),
        (make_wheel("99.0", metadata="Requires-Python: >=4\n"), "wrong_python", "Python >=4"),
        (make_wheel("99.0", tag="py2-none-any"), "wrong_python", "py2-none-any"),
        (b"no archive", "bad_wheel", "cannot be read"),
    ],
    ids=["name", "version", "python", "tag", "archive"],
)
def test_wheel(refused, publisher, wheel, code, words):
    publisher.publish(publisher.payload(wheel=wheel))
    refused(code, words)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("click==8.2", "no SHA-256 hash for click"),
        (f"click>=8.2 {HASH}", "does not lock click"),
        (f"click==8.* {HASH}", "does not lock click"),
        (f"click @ https://me:hunter2@localhost/c.whl {HASH}", "not of the form"),
        ("--index-url=https://me:hunter2@localhost/simple -e .", "--index-url"),
        ("--no-binary :all:", "--no-binary"),
        ("-e .", "not of the form"),
        ("-r more.txt", "not of the form"),
    ],
)
def test_requirements(refused, publisher, line, words):
    publisher.publish(publisher.payload(requirements=line.encode()))
    assert "hunter2" not in refused("invalid_requirements", words).output


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"# none\n", "holds no key"),
        (b"\nabcd\n", "on line 2"),
        ("é".encode() * 64, "on line 1"),
        (("a" * 64).encode("utf-16"), "not UTF-8"),
        pytest.param(b"#" * 70_000, "over 64 KiB", id="large"),
    ],
)
def test_key_file_content(refused, publisher, host, content, words):
    publisher.key_file.write_bytes(content)
    refused("bad_key_file", words)
    assert host.requests == []


@posix_only
@pytest.mark.parametrize("mode", [0o664, 0o646])
def test_a_key_file_that_others_can_write(refused, publisher, mode):
    publisher.key_file.chmod(mode)
    refused("bad_key_file", "written by others")


@posix_only
def test_a_key_file_that_is_no_regular_file(refused, publisher, tmp_path):
    (tmp_path / "link").symlink_to(publisher.key_file)
    os.mkfifo(tmp_path / "pipe")
    refused("bad_key_file", "is a link", "--public-key", "link")
    refused("bad_key_file", "not a regular file", "--public-key", "pipe")
    refused("bad_key_file", "not a regular file", "--public-key", ".")
    refused("bad_key_file", "cannot be read", "--public-key", "absent")
