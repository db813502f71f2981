"""A reply that breaks off and is made again, which only the runs of a real server do."""

import pytest

from tests.support.applications import openai_client
from tests.support.cluster import Cluster
from tests.support.model_server import Chunks, Edited
from tests.support.running import add_agent

pytestmark = pytest.mark.slow

HI = [{"role": "user", "content": "Hi."}]
CUT = Edited(Chunks(["One ", "two ", "three."]), lambda events: events[:2], dropped=True)


def test_the_answer_holds_its_text_once(model, tmp_path, monkeypatch):
    import openai

    replies = iter([CUT, "One two three.", CUT, "Else."] * 2)
    model.script = lambda ask: next(replies)
    with Cluster(tmp_path, None) as cluster:
        add_agent(cluster.workspace)
        cluster.start()
        monkeypatch.setenv("SSL_CERT_FILE", cluster.certificate)
        client = openai_client(cluster.endpoint, cluster.key.value)

        def streamed():
            *events, last = client.responses.create(model="helper", input=HI, stream=True)
            done = [event.item for event in events if event.type == "response.output_item.done"]
            return [(item.status, item.content[0].text) for item in done], last.response.output_text

        def chatted():
            chunks = client.chat.completions.create(model="helper", messages=HI, stream=True)
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

        assert streamed() == ([("completed", "One two three.")], "One two three.")
        assert streamed() == ([("incomplete", "One "), ("completed", "Else.")], "Else.")
        assert chatted() == "One two three."
        with pytest.raises(openai.APIError, match="begin its answer again"):
            chatted()
