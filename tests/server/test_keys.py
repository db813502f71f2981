"""`dago admin key`: applications' keys, rotation, and names that are used again."""

from datetime import UTC, datetime, timedelta

import pytest

from dago_cli.service import access
from dago_cli.service.caller import Rights
from dago_cli.service.store.keys import KeyStore
from tests.support.running import add_agent

SHOP = ("admin", "key", "add", "shop", "--role", "app", "--agent", "helper")


@pytest.fixture
def keys(local):
    return KeyStore(local.database)


def test_an_applications_key_starts_with_the_fewest_rights(dago, local, keys):
    added = dago(*SHOP).ok()
    assert "No agent named helper" in added.stderr
    secret = added.stdout.strip()
    assert keys.find(secret).rights == Rights(agents=("helper",), max_runs=50)

    add_agent(local)
    updated = dago("admin", "key", "update", "shop", "--may-approve", "--max-runs", "3").ok()
    assert not updated.stderr
    assert keys.find(secret).rights == Rights(agents=("helper",), may_approve=True, max_runs=3)
    dago("admin", "key", "update", "shop", "--no-may-approve").ok()
    (listed,) = dago("admin", "key", "list", "--json").json["keys"]
    assert (listed["agents"], listed["may_approve"], listed["max_runs"]) == (["helper"], False, 3)


@pytest.mark.parametrize(
    "options", [("app",), ("app", "--agent", ""), ("run", "--agent", "a"), ("run", "--show-tools")]
)
def test_rights_that_would_not_hold_are_refused(dago, keys, options):
    assert dago("admin", "key", "add", "shop", "--role", *options).exit_code == 2
    assert keys.all() == []


def test_a_rotation_overlaps_and_never_lengthens_an_old_keys_life(dago, keys):
    first = dago(*SHOP, "--show-tools", "--expires", "90d").ok().stdout.strip()
    second = dago("admin", "key", "rotate", "shop", "--json").json["key"]
    third = dago("admin", "key", "rotate", "shop", "--overlap", "2d").ok().stdout.strip()
    found, now = [keys.find(secret) for secret in (first, second, third)], datetime.now(UTC)
    assert [round((key.expires_at - now) / timedelta(days=1)) for key in found] == [1, 2, 90]
    assert len({key.caller for key in found}) == 1

    fourth = dago("admin", "key", "rotate", "shop", "--overlap", "0s").ok().stdout.strip()
    assert [key.status for key in keys.all()] == ["expired"] * 3 + ["active"]
    dago("admin", "key", "revoke", "shop").ok()
    assert keys.find(fourth).status == "revoked"


def test_a_revoked_applications_threads_pass_to_a_rotation_and_not_to_a_namesake(dago, local, keys):
    agent, old = add_agent(local), dago(*SHOP).ok().stdout.strip()
    with local.database.write() as db:
        thread = access.new_thread(db, keys.find(old).caller.for_user("ann"), agent)
    dago("admin", "key", "revoke", "shop").ok()
    assert dago(*SHOP, "--json").json["error"]["code"] == "key_exists"

    new = keys.find(dago("admin", "key", "rotate", "shop").ok().stdout.strip())
    assert (keys.find(old).status, new.status) == ("revoked", "active")
    with local.database.read() as db:
        assert access.thread_for(db, new.caller.for_user("ann"), thread.id) == thread

    dago("admin", "key", "revoke", "shop").ok()
    dago("admin", "forget", "ann", "--app", "shop", terminal=True, input="n\n").exits(4)
    dago(*SHOP).exits(1)
    dago("admin", "forget", "ann", "--app", "shop").ok()
    dago(*SHOP).ok()
