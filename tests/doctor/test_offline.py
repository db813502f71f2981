import json
import os
import threading

import pytest

from dago_cli.config.logins import credentials_file, save_login
from dago_cli.config.paths import config_file, local_database, pins_dir
from dago_cli.core.secret import Secret
from dago_cli.doctor import finding, machine
from dago_cli.doctor.redact import origin, redacted
from dago_cli.system.tasks import Task
from dago_cli.version import __version__
from tests.support.keyrings import FileKeyring, LockedKeyring, use_keyring
from tests.support.projects import make_project, write_files


@pytest.fixture(autouse=True)
def _a_sandbox(monkeypatch):
    """The findings must not depend on whether this machine has bubblewrap."""
    monkeypatch.setattr(machine, "sandbox_problem", lambda: None)


def test_outside_a_project_it_passes_and_makes_no_request(dago, doctor, served, home):
    report = doctor()
    assert report.having("fail") == report.having("warn") == []
    assert report.having("skip") == ["project"] and __version__ in report.text("install")
    assert "not opened" in report.text("keyring")
    assert not served.requests and not any(home.iterdir())
    assert served.api_key not in dago("doctor").ok().output


def test_a_missing_key_fails_unless_the_workspace_is_local(dago, doctor):
    report = doctor()
    assert (report.having("fail"), report.having("warn")) == (["credentials"], ["keyring"])
    assert "-w local" in dago("doctor").exits(1).stdout
    assert doctor("-w", "local").having("fail") == []


def test_a_login_is_found_in_the_keyring(doctor, monkeypatch):
    use_keyring(monkeypatch, FileKeyring)
    monkeypatch.setenv("LANGSMITH_ENDPOINT", "https://a.invalid/hunter2")
    save_login(None, "https://a.invalid/hunter2", Secret("hunter2-key"), in_file=False)
    report = doctor()
    assert report.having("fail") == [] and "FileKeyring" in report.text("keyring")
    use_keyring(monkeypatch, LockedKeyring)
    report = doctor()
    assert "is locked" in report.text("credentials") and report.having("warn") == ["keyring"]


def test_each_broken_thing_is_reported_once_and_hides_no_other(doctor, tmp_path, monkeypatch):
    write_files(config_file().parent, {"config.toml": "api = hunter2"})
    make_project(tmp_path, {".env": b"\xff", "tools.json": '{"hunter2": ['})
    write_files(local_database().parent, {local_database().name: "not a database" * 20})
    monkeypatch.setenv("SSL_CERT_FILE", "nowhere.pem")
    report = doctor()
    assert report.having("fail") == ["config", "env_files", "project", "ca", "local_workspace"]
    assert "config.toml:1" in report.text("config") and "tools.json" in report.text("project")
    assert report.having("skip") == ["credentials"]


def test_ignored_names_and_settings_are_warnings(doctor, tmp_path):
    write_files(tmp_path, {".env": "HTTPS_PROXY=http://hunter2"})
    write_files(config_file().parent, {"config.toml": 'api_key = "hunter2"'})
    report = doctor("-w", "local")
    assert "HTTPS_PROXY" in report.text("env_files") and "api_key" in report.text("config")
    assert report.having("fail") == []


def test_workspaces_that_cannot_be_used_are_warnings(doctor):
    write_files(config_file().parent, {"config.toml": "[workspaces.local]\n[workspaces.bare]"})
    report = doctor("-w", "local")
    assert report.having("warn") == ["config", "config"]
    assert "reserved" in report.text("config") and "bare has no endpoint" in report.text("config")


def test_what_only_the_shell_can_set_is_found_in_the_users_file(doctor, home):
    write_files(home, {".deepagents/.env": "SSL_CERT_FILE=hunter2\nDAGO_API=fleet"})
    assert "does not read SSL_CERT_FILE from" in doctor("-w", "local").text("env_files")


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_key_file_that_others_can_read_fails(doctor):
    save_login(None, "https://a.invalid", Secret("hunter2-key"), in_file=True)
    assert doctor("-w", "local").having("fail") == []
    credentials_file().chmod(0o644)
    report = doctor("-w", "local")
    assert report.having("fail") == ["permissions"] and "chmod" in report.text("permissions")


def test_corrupt_orphaned_and_unconfirmed_pins(doctor, tmp_path):
    def pin(root, **more):
        place = {"project_root": str(root), "endpoint": "https://a.invalid/hunter2"}
        return json.dumps({"schema_version": 1, **place, **more})

    pins = {
        "a.json": "{",
        "b.json": pin(tmp_path / "gone", agent_id="1"),
        "c.json": pin(tmp_path, create_key="k"),
        "d.json": pin(tmp_path, agent_id="2"),
    }
    write_files(pins_dir(), pins)
    report = doctor("-w", "local")
    assert report.having("warn").count("pins") == 3
    assert all(word in report.text("pins") for word in ("corrupt", "orphaned", "unconfirmed"))


def test_env_picks_its_workspace_and_checks_its_guard(doctor, tmp_path, monkeypatch):
    make_project(tmp_path, {"dago.toml": '[env.prod]\nworkspace = "ci"\nworkspace_id = "w1"'})
    config = (
        '[workspaces.ci]\nendpoint = "https://a.invalid"\napi_key_env = "K"\nworkspace_id = "w2"'
    )
    write_files(config_file().parent, {"config.toml": config})
    monkeypatch.setenv("K", "hunter2")
    report = doctor("--env", "prod")
    assert report.having("fail") == ["environment"] and "a.invalid" in report.text("credentials")


def test_a_missing_folder_fails(doctor):
    assert doctor("-w", "local", "--dir", "nowhere").having("fail") == ["project"]


def test_a_missing_extra_gives_the_install_command(doctor, monkeypatch):
    monkeypatch.setattr(machine, "_EXTRA_MODULES", ("not_installed_anywhere",))
    report = doctor("-w", "local")
    assert report.having("warn") == ["local_extra"] and "[local]" in report.text("local_extra")


@pytest.mark.parametrize(
    ("name", "value", "status"),
    [
        ("HTTPS_PROXY", "http://me:hunter2@localhost:1", "ok"),
        ("HTTPS_PROXY", "me:hunter2@localhost:1", "ok"),
        ("HTTPS_PROXY", "ftp://me:hunter2@localhost:1", "fail"),
        ("HTTP_PROXY", "http://localhost:1", "warn"),
    ],
)
def test_proxy_settings(doctor, monkeypatch, name, value, status):
    monkeypatch.setenv(name, value)
    assert "proxy" in doctor("-w", "local").having(status)


def test_a_check_that_hangs_or_crashes_keeps_what_it_found(monkeypatch):
    def check(then):
        yield finding.ok("x", "First.")
        then()

    crashed = finding.run_check("x", lambda: check(lambda: int("hunter2")))
    hangs, release = threading.Event(), threading.Event()

    def once_it_hangs(seconds, call):
        task = Task(call)
        assert hangs.wait(60)
        return task.result(0)

    monkeypatch.setattr(finding, "within", once_it_hangs)
    hung = finding.run_check("x", lambda: check(lambda: (hangs.set(), release.wait())))
    release.set()
    assert [f.status for f in hung] == [f.status for f in crashed] == ["ok", "fail"]
    assert "no answer" in hung[1].message and "ValueError" in crashed[1].message


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:pw@host:8443/a/b?c=d#e", "https://host:8443"),
        ("https://host/@org/secret", "https://host"),
        ("https://[::1]:9/secret", "https://[::1]:9"),
        ("http://me:p@ss@host", "http://host"),
        ("http://me:p/ss@host", "http://***"),
        ("http://me:12/34@host", "http://***"),
        ("http://me:p@ss/word@host", "http://***"),
    ],
)
def test_only_the_origin_of_a_url_is_left(url, shown):
    assert origin(url) == shown
    cleaned = redacted(finding.fail("x", f"At {url}. GET /base/v1 failed.", f"See ({url})"))
    assert (cleaned.message, cleaned.fix) == (f"At {shown}. GET failed.", f"See ({shown})")
