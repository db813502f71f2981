"""What a request's earlier messages, files and limits come to."""

import json
import time

import pytest

from tests.support.model_server import call

pytestmark = pytest.mark.slow

IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,iVBORw0KGgo="}


def user(*parts):
    return {"role": "user", "content": list(parts)}


def file(name):
    return {"type": "input_file", "filename": name, "file_data": "YQ=="}


def test_an_earlier_message_keeps_its_images_and_is_not_the_agents_reply(shop, client, model):
    model.play("A dog.")
    earlier = [user(IMAGE, IMAGE), {"role": "assistant", "content": "Cats."}]
    response = client.responses.create(model="helper", input=[*earlier, user(IMAGE)])
    entries = shop.server.workspace.threads.transcript(response.conversation.id).entries
    prompt, reply = entries
    assert (prompt.kind, prompt.by, reply.text) == ("prompt", "shop", "A dog.")
    assert json.loads(prompt.text.splitlines()[1]) == [
        {"role": "user", "content": "", "attached_images": [1, 2]},
        {"role": "assistant", "content": "Cats."},
    ]


@pytest.mark.parametrize(
    "fields", [{"max_output_tokens": 16}, {"input": [user(*(file(str(n)) for n in range(101)))]}]
)
def test_a_limit_on_tokens_and_too_many_files_are_refused(client, fields):
    import openai

    with pytest.raises(openai.BadRequestError) as caught:
        client.responses.create(**{"model": "helper", "input": "Hi."} | fields)
    assert [caught.value.param] == list(fields)


def test_a_file_says_when_it_was_written_and_by_whom(client, model):
    made = ["/note.txt", "/workspace/out.txt"]
    model.play([call("write_file", file_path=path, content="b") for path in made], "Done.")
    start = int(time.time())
    thread = client.responses.create(model="helper", input=[user(file("in.txt"))]).conversation.id
    listed = client.containers.files.list(thread).data
    sources = {"/workspace/in.txt": "user"} | dict.fromkeys(made, "assistant")
    assert {each.path: each.source for each in listed} == sources
    assert all(start <= each.created_at <= time.time() for each in listed)
    one = client.containers.files.retrieve(listed[0].id, container_id=thread)
    assert one.to_dict() == listed[0].to_dict()
