"""The Responses API, as OpenAI's own client uses it."""

import base64
import itertools
import json

import pytest

from tests.support.model_server import Chunks, Failure, call
from tests.support.running import add_agent
from tests.support.waiting import until

pytestmark = pytest.mark.slow

PNG = "data:image/png;base64,iVBORw0KGgo="


def refusal(send, *args, **fields):
    import openai

    with pytest.raises(openai.APIStatusError) as caught:
        send(*args, **fields)
    return caught.value


def ask(client, given="Hi.", **fields):
    return client.responses.create(**{"model": "helper", "input": given, **fields})


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


def answer(request, approve=True, **more):
    about = {"approval_request_id": request.id, "approve": approve}
    return {"type": "mcp_approval_response", **about, **more}


def test_a_conversation_goes_on_by_any_of_its_ids_and_does_not_fork(client, model):
    first = ask(client, "One.", metadata={"order": "7"})
    assert (first.output_text, first.status) == ("You said: One.", "completed")
    assert first.usage.total_tokens == first.usage.input_tokens + first.usage.output_tokens > 0
    second = ask(client, "Two.", previous_response_id=first.id)
    third = ask(client, "Three.", conversation=second.conversation.id)
    old = [{"role": "user", "content": "Three."}, *third.output]
    fourth = ask(client, [*old, {"role": "user", "content": "Four."}])
    reference = {"type": "item_reference", "id": fourth.output[0].id}
    ask(client, [reference, {"role": "user", "content": "Five."}])
    assert model.asks[-1].prompts == ["One.", "Two.", "Three.", "Four.", "Five."]
    assert client.responses.retrieve(first.id) == first
    assert (first.metadata, second.previous_response_id) == ({"order": "7"}, first.id)
    forked = refusal(ask, client, previous_response_id=first.id)
    assert (forked.status_code, forked.code) == (409, "not_latest")
    assert refusal(ask, client, previous_response_id="resp_").status_code == 404


def test_a_stream_can_be_joined_again_at_any_event(shop, model):
    model.play([Chunks(["Let me ", "look."]), call("search", query="7")], Chunks(["In ", "Oslo."]))
    client = shop.other(show_tools=True)
    with client.responses.stream(model="helper", input="Where?") as stream:
        events, final = list(stream), stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    done = [event.item for event in events if event.type == "response.output_item.done"]
    assert done == client.responses.retrieve(final.id).output
    assert [item.type for item in done] == ["message", "mcp_call", "message"]
    assert (done[1].arguments, done[1].output) == ('{"query": "7"}', "search done")
    whole = list(client.responses.retrieve(final.id, stream=True))
    assert [event.type for event in whole] == [event.type for event in events]
    for n in (0, 4, len(whole) - 1):
        rest = client.responses.retrieve(final.id, stream=True, starting_after=n)
        assert list(rest) == whole[n + 1 :]
    with shop.server.workspace.database.write() as db:
        db.execute("DELETE FROM run_frames")
    [last] = client.responses.retrieve(final.id, stream=True, starting_after=4)
    assert (last.sequence_number, last.response) == (5, whole[-1].response)
    retold = client.responses.retrieve(final.id, stream=True)
    assert [event.item for event in retold if event.type == "response.output_item.done"] == done


def test_calls_that_wait_are_approved_or_rejected_one_by_one(shop, client, model, mcp):
    calls = [call("search", query="hidden"), call("send", query="a"), call("send", query="b")]
    model.play(calls, lambda ask: " | ".join(ask.results))
    paused = list(ask(client, stream=True))[-1].response
    a, b = paused.output
    assert (a.type, a.name, b.arguments) == ("mcp_approval_request", "send", '{"query": "b"}')
    for given, code in (("Hello?", "thread_paused"), ([answer(a)], "wrong_decisions")):
        refused = refusal(ask, client, given, previous_response_id=paused.id)
        assert (refused.status_code, refused.code) == (409, code)
    decisions = [answer(b), answer(a, False, reason="Too rude.")]
    done = ask(client, decisions, previous_response_id=paused.id)
    assert "Too rude." in done.output_text
    assert [item.type for item in done.output] == ["message"]
    assert refusal(ask, client, decisions).status_code == 409
    assert [args for name, args in mcp.calls if name == "send"] == [{"query": "b"}]


def test_without_the_flag_an_operator_approves_and_the_conversation_goes_on(shop, model, mcp):
    model.play(call("send", query="a"), "Sent.")
    client = shop.other()
    paused = ask(client)
    assert refusal(ask, client, [answer(paused.output[0])]).status_code == 403
    assert not mcp.calls
    approved = ask(shop.client(shop.server.api_key), [answer(paused.output[0])])
    assert client.responses.retrieve(approved.id).output_text == "Sent."
    model.play("Welcome.")
    assert ask(client, "Thanks.", previous_response_id=paused.id).output_text == "Welcome."


def test_a_background_response_is_polled_and_cancelled(client, go):
    started = ask(client, background=True)
    assert started.status in ("queued", "in_progress")
    busy = refusal(ask, client, previous_response_id=started.id)
    assert (busy.status_code, busy.code) == (409, "thread_busy")
    assert client.responses.cancel(started.id).status == "cancelled"
    second = ask(client, previous_response_id=started.id, background=True)
    client.responses.cancel(started.id)  # must not touch the thread's later run
    go.set()
    until(lambda: client.responses.retrieve(second.id).output_text == "Late.")
    until(lambda: client.responses.retrieve(second.id).status == "completed")


def test_a_failed_run_gives_an_application_only_a_code_and_its_id(shop, client, model):
    first = ask(client)
    model.play(Failure("See https://provider.example/secret"))
    failed = refusal(ask, client, previous_response_id=first.id)
    assert (failed.status_code, failed.code) == (424, "run_failed")
    assert len(shop.column("id")) == 2
    last = list(ask(client, stream=True))[-1]
    again = client.responses.retrieve(f"resp_{failed.body['run_id']}")
    assert (last.type, again.status, again.error.type) == (
        "response.failed",
        "failed",
        "run_failed",
    )
    assert "provider" not in failed.response.text + last.to_json() + again.to_json()
    assert "provider.example" in refusal(ask, shop.client(shop.server.api_key)).message
    model.play("Back.")
    assert ask(client, previous_response_id=first.id).output_text == "Back."


def test_an_agent_that_cannot_start_leaves_no_thread(shop, client, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    refused = refusal(ask, client.with_options(max_retries=0))
    assert "OPENAI" not in refused.response.text
    assert shop.column("id", "threads") == []


def test_images_and_earlier_messages_reach_the_model(client, model):
    earlier = [{"role": "system", "content": "Be brief."}, {"role": "assistant", "content": "Hi."}]
    parts = {"type": "input_text", "text": "What?"}, {"type": "input_image", "image_url": PNG}
    ask(client, [*earlier, *user(*parts)])
    assert PNG in json.dumps(model.asks[0].body)
    assert json.dumps(earlier) in model.asks[0].prompt
    assert model.asks[0].prompt.endswith("What?")


def test_a_file_goes_in_and_what_the_run_made_comes_out(shop, model):
    client = shop.client(user="ann")
    data = "data:text/csv;base64," + base64.b64encode(b"a,b\n1,2\n").decode()
    model.play(
        call("read_file", file_path="/workspace/in.csv"),
        lambda ask: call("write_file", file_path="/workspace/out.txt", content=ask.results[0]),
        call("write_file", file_path="/large_tool_results/1", content="A tool's result."),
        "Done.",
    )
    given = user({"type": "input_file", "filename": "in.csv", "file_data": data})
    *events, last = ask(client, given, stream=True)
    [made] = last.response.output[-1].content[0].annotations
    assert events[-1].item == last.response.output[-1]
    assert made.filename == "out.txt"
    place = {"container_id": made.container_id}
    assert b"1,2" in client.containers.files.content.retrieve(made.file_id, **place).read()
    listed = client.containers.files.list(made.container_id)
    assert [file.path for file in listed] == ["/workspace/in.csv", "/workspace/out.txt"]
    assert client.containers.files.retrieve(made.file_id, **place).path == listed.data[1].path
    model.play(call("write_file", file_path="/workspace/more.txt", content="More."), "Done.")
    later = ask(client, previous_response_id=last.response.id)
    assert [each.filename for each in later.output[0].content[0].annotations] == ["more.txt"]
    assert client.responses.retrieve(last.response.id) == last.response
    below = user({"type": "input_file", "filename": "in.csv/a", "file_data": data})
    refused = refusal(ask, client, below, previous_response_id=later.id)
    assert "/workspace/in.csv is not a folder" in refused.message
    for other in (shop.client(user="bob"), shop.client(), shop.other()):
        download = other.containers.files.content.retrieve
        assert refusal(download, made.file_id, **place).status_code == 404


def test_the_user_is_named_in_any_of_three_places(shop, client):
    first = ask(client, safety_identifier="zoë")
    second = ask(client, previous_response_id=first.id, user="zoë")
    with shop.server.client(headers={"authorization": f"Bearer {shop.key}"}) as http:
        as_zoe = {"dago-user": "zoë".encode()}
        assert http.get(f"/v1/responses/{second.id}", headers=as_zoe).status_code == 200
    assert refusal(ask, client, previous_response_id=second.id, user="bob").status_code == 404
    assert refusal(client.responses.retrieve, second.id).status_code == 404
    assert refusal(ask, shop.client(user="ann"), user="bob").code == "invalid_user"


def test_models_are_the_agents_of_the_key(shop, client):
    add_agent(shop.server.workspace, name="secret")
    assert [model.id for model in client.models.list()] == ["helper"]
    assert client.models.retrieve("helper").id == "helper"
    assert refusal(client.models.retrieve, "secret").status_code == 404
    assert refusal(ask, client, model="secret").status_code == 404
    wrong = refusal(shop.client("wrong").models.list)
    assert (wrong.status_code, wrong.type) == (401, "authentication_error")


def test_what_cannot_be_honoured_is_named(shop, client):
    file = {"type": "input_file", "filename": "a", "file_data": "YQ=="}
    image = {"type": "input_image", "image_url": PNG}
    fields = {
        "tools": [{"type": "web_search"}],
        "tool_choice": "none",
        "instructions": "Rhyme.",
        "text": {"format": {"type": "json_object"}},
        "reasoning": {"effort": "high"},
        "max_tool_calls": 0,
        "something_new": True,
        "include": ["message.output_text.logprobs"],
        "stream": "yes",
        "model": None,
        "metadata": dict.fromkeys("abcdefghijklmnopq", ""),
    }
    inputs = [
        ("input", []),
        ("input", " "),
        ("input", 7),
        ("input", [{"role": "assistant", "content": "I"}]),
        ("input[0]", ["Hi."]),
        ("input[0].id", [{"type": "item_reference", "id": "msg_1"}]),
        ("input[0].type", [{"type": "function_call_output"}]),
        ("input[0].content[0].type", user({"type": "input_audio"})),
        ("input[0].content[0].image_url", user(image | {"image_url": "https://a.example/a.png"})),
        ("input[0].content[0].image_url", user(image | {"image_url": f"{PNG}é"})),
        ("input[0].content[0].file_id", user(file | {"file_id": "file-1"})),
        ("input[0].content[1].filename", user(file, file)),
        ("input[0].content[0].filename", user(file | {"filename": "../a"})),
    ]
    wrong = ((name, {name: value}) for name, value in fields.items())
    for param, body in itertools.chain(wrong, ((p, {"input": given}) for p, given in inputs)):
        refused = refusal(ask, client, extra_body=body)
        assert (refused.status_code, refused.param) == (400, param)
        assert refused.body["message"].startswith(param)
    assert shop.column("id", "threads") == []
    usual = {"temperature": 0.7, "tools": [], "tool_choice": "auto", "instructions": None}
    assert ask(client, store=False, **usual).status == "completed"
