import os

import pytest

from dago_cli.config import keychain
from dago_cli.config.file import key_of, load_config
from dago_cli.config.logins import credentials_file
from dago_cli.config.paths import config_file
from tests.support import keyrings
from tests.support.served import error_response


@pytest.fixture
def server(served, monkeypatch):
    """A trusted server about which the environment says nothing else."""
    monkeypatch.delenv("LANGSMITH_API_KEY")
    monkeypatch.delenv("LANGSMITH_ENDPOINT")
    return served


@pytest.fixture
def login(dago, server):
    def run(*args, key=None, to=server):
        text = to.api_key + "\n" if key is None else key
        result = dago("auth", "login", "--with-token", "--endpoint", to.endpoint, *args, input=text)
        assert to.api_key not in result.output
        return result

    return run


@pytest.fixture
def second(server, new_served, tmp_path, monkeypatch):
    other = new_served()
    (tmp_path / "both.pem").write_bytes(server.cert.read_bytes() + other.cert.read_bytes())
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "both.pem"))
    return other


@pytest.mark.parametrize("flags", [(), ("-w", "prod")])
def test_login_status_and_logout(dago, server, api, login, keyring, home, flags):
    login(*flags, "--workspace-id", "w1").ok()
    assert list(keyring.entries().values()) == [server.api_key]
    holders = [p for p in home.rglob("*") if p.is_file() and server.api_key in p.read_text()]
    assert holders == [keyring.path()]

    status = dago("auth", "status", *flags, "--json").ok()
    assert (status.json["endpoint"], status.json["key"]["kind"]) == (server.endpoint, "keyring")
    dago("agents", "list", *flags).ok()
    assert {request.headers["x-tenant-id"] for request in server.requests} == {"w1"}

    dago("auth", "logout", *flags).ok()
    assert keyring.entries() == {}
    assert dago("auth", "status", *flags, "--json").exits(1).json["key"] is None
    assert "No key is stored" in dago("auth", "logout", *flags).ok().stdout


@pytest.mark.parametrize(
    ("key", "cause"),
    [("wrong-hunter2", "rejected"), ("hunter2\nx", "line break"), ("\n", "No key was given")],
)
def test_a_bad_key_stores_nothing(login, keyring, key, cause):
    result = login("-w", "prod", key=key)
    assert result.exit_code in (1, 2) and cause in result.stderr and "hunter2" not in result.output
    assert not (keyring.entries() or config_file().exists() or credentials_file().exists())


def test_a_key_saved_on_windows_is_accepted(server, login, keyring):
    login(key=f"\ufeff{server.api_key}\r\n").ok()
    assert list(keyring.entries().values()) == [server.api_key]


def test_an_organisation_key_is_told_to_give_a_workspace_id(server, login, keyring):
    server.middleware.append(lambda request, forward: error_response(403, "forbidden", "No."))
    assert "--workspace-id" in login().exits(1).stderr


def test_without_a_terminal_login_names_the_flag(dago, server, keyring):
    assert "--with-token" in dago("auth", "login", "--endpoint", server.endpoint).exits(2).stderr


def test_a_key_given_as_an_argument_is_not_repeated(dago, keyring):
    assert "hunter2" not in dago("auth", "login", "--with-token", "hunter2").exits(2).output


def test_a_projects_endpoint_is_neither_used_nor_passed_over(dago, server, keyring, machine):
    machine(project={"LANGSMITH_ENDPOINT": server.endpoint})
    result = dago("auth", "login", "--with-token", input=server.api_key).exits(2)
    assert "--endpoint" in result.stderr and not server.requests


def test_local_cannot_be_logged_in_to(dago, login, keyring):
    assert "reserved" in login("-w", "local").exits(2).stderr
    assert "no key" in dago("auth", "status", "-w", "local").ok().stdout


def test_a_new_name_does_not_guess_between_endpoints(dago, served, keyring):
    result = dago("auth", "login", "-w", "new", "--with-token", input=served.api_key).exits(2)
    assert "--endpoint" in result.stderr and not served.requests


@pytest.mark.parametrize("backend", [None, keyrings.LockedKeyring, keyrings.ForgetfulKeyring])
def test_without_a_usable_keyring_only_a_flag_gives_a_file(dago, login, monkeypatch, backend):
    if backend:
        keyrings.use_keyring(monkeypatch, backend)
    assert "--insecure-storage" in login().exits(1).stderr
    assert not credentials_file().exists()

    login("--insecure-storage").ok()
    assert os.name != "posix" or credentials_file().stat().st_mode & 0o777 == 0o600
    dago("agents", "list").ok()
    dago("auth", "logout").ok()
    assert "test-key" not in credentials_file().read_text()


def test_a_locked_keyring_is_called_locked(dago, login, keyring, monkeypatch):
    login().ok()
    keyrings.use_keyring(monkeypatch, keyrings.LockedKeyring)
    error = dago("agents", "list", "--json").exits(1).json["error"]
    assert error["code"] == "no_keyring" and error["message"].startswith("The keyring is locked")


@pytest.mark.parametrize(
    "backend", ["keyring.backends.fail.Keyring", "tests.support.keyrings.LockedKeyring"]
)
def test_a_logout_that_cannot_reach_the_key_says_so(dago, login, keyring, monkeypatch, backend):
    login().ok()
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", backend)
    said = dago("auth", "logout").exits(1).stderr
    assert "is still stored" in said and "auth login" not in said
    keyrings.use_keyring(monkeypatch, keyring)
    dago("auth", "logout").ok()
    assert keyring.entries() == {}


def test_moving_a_key_between_stores_leaves_one_copy(server, login, keyring):
    login("--insecure-storage").ok()
    login().ok()
    assert server.api_key not in credentials_file().read_text()
    login("--insecure-storage").ok()
    assert keyring.entries() == {}


def test_a_stuck_keyring_is_given_up_on_and_a_variable_never_meets_it(
    dago, server, login, keyring, monkeypatch
):
    login().ok()
    keyrings.use_keyring(monkeypatch, keyrings.StuckKeyring)
    monkeypatch.setattr(keychain, "UNATTENDED_SECONDS", 0.05)
    assert "did not answer" in dago("agents", "list").exits(1).stderr
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    assert dago("auth", "status", "--json").ok().json["key"]["kind"] == "environment"


def test_login_says_when_a_variable_comes_first(dago, served, keyring):
    result = dago("auth", "login", "--with-token", input=served.api_key).ok()
    assert "LANGSMITH_API_KEY in the environment comes first" in result.stderr


def test_a_changed_endpoint_does_not_get_the_stored_key(dago, server, second, login, keyring):
    login("-w", "prod").ok()
    dago("config", "set", "workspaces.prod.endpoint", second.endpoint).ok()
    assert "sent nowhere else" in dago("agents", "list", "-w", "prod").exits(1).stderr
    assert not second.requests
    dago("auth", "logout", "-w", "prod").ok()
    assert keyring.entries() == {}


def test_the_shells_endpoint_does_not_get_the_stored_key(dago, second, login, keyring, machine):
    login().ok()
    machine(shell={"LANGSMITH_ENDPOINT": second.endpoint})
    dago("agents", "list").exits(1)
    assert not second.requests


def test_a_named_workspace_and_the_shell_keep_their_own_keys(
    dago, server, second, login, keyring, machine
):
    machine(shell={"LANGSMITH_ENDPOINT": second.endpoint, "LANGSMITH_API_KEY": second.api_key})
    login("-w", "prod").ok()
    dago("agents", "list", "-w", "prod").ok()
    dago("agents", "list").ok()
    for each in (server, second):
        assert {request.headers["x-api-key"] for request in each.requests} == {each.api_key}


def test_login_to_a_new_endpoint_drops_the_old_ones_settings(second, login, keyring, machine):
    old = 'endpoint = "https://old.invalid"\nworkspace_id = "w1"\napi_key_env = "OLD_KEY"'
    machine(shell={"OLD_KEY": "old"}, config=f"[workspaces.prod]\n{old}")
    login("-w", "prod", to=second).ok()
    assert load_config().entries == {"workspaces.prod.endpoint": second.endpoint}
    assert not any("x-tenant-id" in request.headers for request in second.requests)


def test_status_shows_a_key_that_a_request_would_withhold(dago, server, machine):
    machine(
        project={"LANGSMITH_API_KEY": "hunter2", "LANGSMITH_ENDPOINT": "https://hunter2.invalid"},
        config=f'endpoint = "{server.endpoint}"',
    )
    status = dago("auth", "status", "--json").ok()
    assert (status.json["key"]["kind"], status.json["key"]["withheld"]) == ("env_file", True)
    assert "does not send it" in status.stderr and "hunter2" not in status.output
    assert dago("agents", "list", "--json").exits(1).json["error"]["code"] == "key_withheld"
    assert not server.requests


def test_logout_says_where_a_variables_key_now_goes(dago, server, login, keyring, machine):
    login().ok()
    machine(shell={"LANGSMITH_API_KEY": "another-key"})
    assert f"is used for {server.endpoint}" in dago("auth", "logout").ok().stderr


@pytest.fixture
def own(own_server, monkeypatch):
    """dago's own server, about which the environment says nothing."""
    monkeypatch.delenv("DAGO_API_KEY")
    monkeypatch.delenv("DAGO_ENDPOINT")
    return own_server


@pytest.mark.parametrize("name", [None, "team"])
@pytest.mark.parametrize("provider", [("--provider", "dago"), ()])
def test_a_login_to_dagos_own_server_stores_its_provider(dago, own, keyring, name, provider):
    key, where = own.add_key("read"), ("-w", name) if name else ()
    flags = ("--with-token", "--endpoint", own.endpoint, *provider, *where)
    assert key not in dago("auth", "login", *flags, input=key).ok().output
    assert load_config().get(key_of(name, "provider")).value == "dago"
    own.add_agent("triage")
    assert "triage" in dago("agents", "list", *where).ok().stdout
    assert {request.headers["authorization"] for request in own.requests} == {f"Bearer {key}"}


def test_a_login_to_dagos_own_server_needs_its_address(dago, own, keyring):
    refused = dago("auth", "login", "--provider", "dago", "--with-token", input="key").exits(2)
    assert "--endpoint URL" in refused.stderr


def test_a_login_to_langsmith_takes_the_default_workspace_back(dago, login, machine, keyring):
    machine(config='provider = "dago"\nendpoint = "https://127.0.0.1:1"\nworkspace_id = "eu"')
    login("--provider", "langsmith").ok()
    dago("agents", "list").ok()
    assert load_config().get("workspace_id") is None


def test_langsmiths_variables_aimed_at_dagos_own_server_name_the_right_ones(dago, own, machine):
    machine(shell={"LANGSMITH_ENDPOINT": own.endpoint, "LANGSMITH_API_KEY": "any-other-key"})
    error = dago("agents", "list", "--json").exits(1).json["error"]
    assert error["code"] == "dago_server" and "DAGO_ENDPOINT and DAGO_API_KEY" in error["hint"]
    assert "dago config set provider dago" in error["hint"]
