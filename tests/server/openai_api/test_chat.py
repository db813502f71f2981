"""Chat Completions, as OpenAI's own client and chat front ends use it."""

import pytest

from dago_cli.core.threads import ThreadQuery
from tests.support.model_server import Chunks, Failure, call

pytestmark = pytest.mark.slow

HI = {"model": "helper", "messages": [{"role": "user", "content": "Hi."}]}


def test_a_front_ends_request_is_answered_alike_streamed_or_not(client, model):
    model.play(["Let me look.", call("search", query="7")], Chunks(["In ", "Oslo."]))
    said = [("system", "Be brief."), ("user", "Hi."), ("assistant", "Hello."), ("user", "Where?")]
    request = {
        "model": "helper",
        "messages": [{"role": role, "content": text} for role, text in said],
        **{"temperature": 0.7, "top_p": 1, "max_tokens": 4096, "n": 1, "stop": None, "user": "7"},
    }
    whole = client.chat.completions.create(**request)
    assert whole.choices[0].message.content == "Let me look.\n\nIn Oslo."
    assert all(text in model.asks[0].prompt for _, text in said)
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as s:
        streamed = s.get_final_completion()
    assert streamed.choices[0].message.content == whole.choices[0].message.content
    assert streamed.usage == whole.usage


def test_a_list_of_threads_shows_the_question_and_not_the_history(shop, client, model):
    model.play("In Oslo.")
    said = [("system", "Be brief.\n\nThe user says:\nno" * 20), ("user", "Where\nis it?")]
    messages = [{"role": role, "content": text} for role, text in said]
    client.chat.completions.create(model="helper", messages=messages)
    client.responses.create(model="helper", input=messages)
    listed = shop.server.workspace.threads.list(ThreadQuery()).threads
    assert [thread.prompt for thread in listed] == ["Where\nis it?"] * 2


def test_what_cannot_be_honoured_is_named(client):
    import openai

    tool = {"type": "function", "function": {"name": "f"}}
    fields = {"n": 2, "stop": ["."], "tools": [tool], "response_format": {"type": "json_object"}}
    for name, value in fields.items():
        with pytest.raises(openai.BadRequestError) as caught:
            client.chat.completions.create(**HI, **{name: value})
        assert caught.value.param == name
    asks_nothing = {"reasoning": {"effort": None}, "response_format": {"type": "text", "x": None}}
    assert client.chat.completions.create(**HI, extra_body=asks_nothing).choices


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("reply", "code"), [(call("send"), "approval_needed"), (Failure("Secret."), "run_failed")]
)
def test_a_run_without_an_answer_is_an_error(shop, client, model, reply, code, stream):
    import openai

    model.play(reply)
    with pytest.raises(openai.APIError) as caught:
        list(client.chat.completions.create(**HI, stream=stream))
    assert (caught.value.code, [caught.value.body["run_id"]]) == (code, shop.column("id"))
    assert "Secret" not in str(caught.value.body)
