"""One request makes one run, which lasts for as long as a client wants it."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from dago_cli.providers.dago.in_process import LocalWorkspace
from dago_cli.service.applications import abandoned_runs
from dago_cli.service.applications.forget_user import forget
from dago_cli.service.retention import trim
from dago_cli.service.store.backup import back_up, restore
from dago_cli.service.store.database import as_text
from dago_cli.service.store.sealing import Sealer
from tests.support.waiting import until

pytestmark = pytest.mark.slow

GRACE = 1.0
HI = {"model": "helper", "input": "Hi."}
KEYED = {"extra_headers": {"Idempotency-Key": "order-7"}}


@pytest.fixture(autouse=True)
def _short_grace(monkeypatch):
    monkeypatch.setattr(abandoned_runs, "GRACE_SECONDS", GRACE)


@pytest.fixture
def http(shop):
    with shop.server.client(headers={"authorization": f"Bearer {shop.key}"}) as http:
        yield http


def test_an_idempotency_key_gives_one_run_to_each_owner(shop, client):
    import openai

    with ThreadPoolExecutor() as pool:
        same = pool.map(lambda _: client.responses.create(**HI, **KEYED).id, range(6))
        assert len({*same}) == len(shop.column("id")) == len(shop.column("id", "threads")) == 1
    with pytest.raises(openai.ConflictError, match="different request"):
        client.responses.create(model="helper", input="Else.", **KEYED)
    for other in (shop.client(user="ann"), shop.client(user="bob"), shop.other()):
        other.responses.create(**HI, **KEYED)
    client.responses.create(**HI)
    assert len(shop.column("id")) == 5


def test_the_clients_own_retry_joins_its_run(shop, model, go, monkeypatch):
    monkeypatch.setattr(abandoned_runs, "GRACE_SECONDS", 10)
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(shop.client(timeout=1, max_retries=9).responses.create, **HI)
        until(lambda: sum(r.path == "/v1/responses" for r in shop.server.requests) > 1)
        go.set()
        assert asked.result().output_text == "Late."
    assert len(shop.column("id")) == len(model.asks) == 1


def test_a_retry_does_not_get_a_conversation_that_has_gone_on(client):
    retry = {"extra_headers": {"x-stainless-retry-count": "1"}}
    first = client.responses.create(**HI)
    assert client.responses.create(**HI, **retry).id == first.id
    client.responses.create(model="helper", input="I am Ann.", previous_response_id=first.id)
    assert client.responses.create(**HI, **retry).conversation != first.conversation


@pytest.mark.parametrize(("user", "joins"), [("ann", True), (None, False)])
def test_a_late_retry_joins_a_run_only_if_it_names_its_user(shop, user, joins):
    client = shop.client(user=user)
    first = client.responses.create(**HI)
    with shop.server.workspace.database.write() as db:
        db.execute(
            "UPDATE runs SET ended_at = ?", (as_text(datetime.now(UTC) - timedelta(seconds=11)),)
        )
    again = client.responses.create(**HI, extra_headers={"x-stainless-retry-count": "1"})
    assert (again.conversation == first.conversation) is joins


def test_a_request_outlasts_a_backup_and_goes_with_its_thread(shop, location, tmp_path):
    shop.client(user="ann").responses.create(**HI, **KEYED, metadata={"name": "Ann"})
    shop.client(user="bob").responses.create(**HI, **KEYED)
    with LocalWorkspace(location) as restored:
        back_up(shop.server.workspace.database, tmp_path / "backup")
        restore(restored.database, tmp_path / "backup", Sealer([]))

        def kept():
            with restored.database.read() as db:
                return {key for (key,) in db.execute("SELECT key FROM requests")}

        assert kept() == set(shop.column("key", "requests")) and len(kept()) == 2
        forget(restored.database, "shop", "ann")
        assert len(kept()) == 1
        list(trim(restored.database, datetime.now(UTC) + timedelta(hours=1)))
        assert not kept()


def test_a_request_that_was_turned_away_does_not_get_anothers_run(shop, go):
    key = shop.server.add_key("app", "small", agents=("helper",), max_runs=1)
    client, body = shop.client(key), {**HI, "background": True}
    first = client.responses.create(**body)
    with shop.server.client(headers={"authorization": f"Bearer {key}"}) as http:
        for count in "01":
            full = http.post("/v1/responses", json=body, headers={"x-stainless-retry-count": count})
            assert (full.status_code, full.headers["retry-after"]) == (429, "2")
            assert "x-should-retry" not in full.headers
        client.responses.cancel(first.id)
        again = http.post("/v1/responses", json=body, headers={"x-stainless-retry-count": "2"})
    assert again.json()["id"] != first.id


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("path", ["responses", "chat/completions"])
def test_a_run_is_cancelled_when_its_client_has_gone(shop, http, go, path, stream):
    import httpx

    given = {"input" if path == "responses" else "messages": [{"role": "user", "content": "Hi."}]}
    with pytest.raises(httpx.ReadTimeout):
        http.post(f"/v1/{path}", json={"model": "helper", "stream": stream, **given}, timeout=0.5)
    until(lambda: shop.column("status") == ["cancelled"], 20)


def test_a_run_goes_on_in_the_background_or_while_any_client_waits(shop, client, go):
    def begin(**more):
        stream = client.responses.create(**HI, stream=True, **more)
        return stream, next(stream).response.id

    begin(background=True)[0].close()
    stream, rejoined = begin()
    stream.close()
    back = client.responses.retrieve(rejoined, stream=True)
    stays, _ = begin(**KEYED)
    begin(**KEYED)[0].close()
    time.sleep(2 * GRACE)
    go.set()
    assert [list(each)[-1].response.output_text for each in (back, stays)] == ["Late."] * 2
    until(lambda: shop.column("status") == ["completed"] * 3)


def test_the_callers_trace_is_kept_with_the_run(shop, client, go):
    parent = f"00-{'a' * 32}-{'b' * 16}-01"
    client.responses.create(**HI, background=True, extra_headers={"traceparent": parent})
    assert parent in shop.column("input")[0]
