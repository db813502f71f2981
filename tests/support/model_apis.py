"""The wire formats of OpenAI's two APIs, Anthropic's and Google's, for `ModelServer`.

Each reads a request into the form of chat completions, and writes an `Answer` as events.
"""

import itertools
import json
from dataclasses import dataclass, field

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10  # of every reply

_numbers = itertools.count(1)


@dataclass
class Answer:
    """`texts` and a call's arguments are lists of pieces. A call is (name, arguments).

    `ending` is "stop", "length", "refusal", "filter" or the API's own word.
    """

    model: str
    ending: str = "stop"
    signature: str | None = None  # of a block of thinking, on Anthropic
    texts: list = field(default_factory=list)
    calls: list = field(default_factory=list)


def new_id(prefix):
    return f"{prefix}_{next(_numbers)}"


def event(data, name=None):
    head = f"event: {name}\n" if name else ""
    return f"{head}data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


def _typed(kind, **fields):
    return event({"type": kind, **fields}, kind)


def _text_of(content):
    if isinstance(content, list):
        return "".join(block.get("text", "") for block in content)
    return content or ""


class Chat:
    model_id = "openai:main"
    _USAGE = {  # noqa: RUF012
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }

    def messages(self, body):
        return [(m["role"], _text_of(m.get("content"))) for m in body["messages"]]

    def schemas(self, body):
        functions = [tool["function"] for tool in body.get("tools", [])]
        return {function["name"]: function.get("parameters") for function in functions}

    def events(self, answer):
        deltas = [{"role": "assistant", "content": ""}]
        said = "refusal" if answer.ending == "refusal" else "content"
        deltas += [{said: text} for text in answer.texts]
        for index, (name, pieces) in enumerate(answer.calls):
            opening = self._call(name, pieces[0])
            rest = [{"function": {"arguments": piece}} for piece in pieces[1:]]
            deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in (opening, *rest)]
        choices = [{"delta": delta} for delta in deltas]
        choices.append({"delta": {}, "finish_reason": self._reason(answer)})
        head = self._head(answer, "chat.completion.chunk")
        chunks = [{**head, "choices": [{"index": 0, **choice}]} for choice in choices]
        chunks.append({**head, "choices": [], "usage": self._USAGE})
        return [*map(event, chunks), event("[DONE]")]

    def whole(self, answer):
        calls = [self._call(name, "".join(pieces)) for name, pieces in answer.calls] or None
        message = {"role": "assistant", "content": "".join(answer.texts), "tool_calls": calls}
        choice = {"index": 0, "message": message, "finish_reason": self._reason(answer)}
        return {**self._head(answer, "chat.completion"), "choices": [choice], "usage": self._USAGE}

    def error(self, failure):
        return {"error": {"message": failure.message, "code": failure.code}}

    def error_event(self, failure):
        return event(self.error(failure))

    def _head(self, answer, kind):
        return {"id": new_id("chat"), "object": kind, "created": 0, "model": answer.model}

    def _call(self, name, arguments):
        function = {"name": name, "arguments": arguments}
        return {"id": new_id("call"), "type": "function", "function": function}

    def _reason(self, answer):
        done = "tool_calls" if answer.calls else "stop"
        words = {"stop": done, "refusal": "stop", "filter": "content_filter"}
        return words.get(answer.ending, answer.ending)


class Responses:
    model_id = "openai:main"

    def messages(self, body):
        found = [("system", body["instructions"])] if body.get("instructions") else []
        for item in body["input"]:
            if item.get("type") == "function_call_output":
                found.append(("tool", _text_of(item["output"])))
            elif item.get("role", "assistant") != "assistant":
                found.append((item["role"], _text_of(item["content"])))
            elif found[-1][0] != "assistant":  # one reply is several items
                found.append(("assistant", _text_of(item.get("content"))))
        return found

    def schemas(self, body):
        return {tool["name"]: tool.get("parameters") for tool in body.get("tools", [])}

    def events(self, answer):
        response = self.whole(answer)
        begun = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        events = [_typed("response.created", response=response | begun)]
        streams = [answer.texts] if answer.texts else []
        streams += [pieces for _, pieces in answer.calls]
        for index, (item, pieces) in enumerate(zip(response["output"], streams, strict=True)):
            at = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "function_call":
                kind, key, empty = "function_call_arguments", "arguments", {"arguments": ""}
            else:
                kind, empty = item["content"][0]["type"], {"content": []}
                key = "refusal" if kind == "refusal" else "text"
                at["content_index"] = 0
            events += [
                _typed("response.output_item.added", output_index=index, item=item | empty),
                *(_typed(f"response.{kind}.delta", **at, delta=piece) for piece in pieces),
                _typed(f"response.{kind}.done", **at, **{key: "".join(pieces)}),
                _typed("response.output_item.done", output_index=index, item=item),
            ]
        return [*events, _typed(f"response.{response['status']}", response=response)]

    def whole(self, answer):
        text, output = "".join(answer.texts), []
        if answer.texts:
            part = {"type": "output_text", "text": text, "annotations": []}
            if answer.ending == "refusal":
                part = {"type": "refusal", "refusal": text}
            message = {"type": "message", "id": new_id("msg"), "role": "assistant"}
            output.append({**message, "status": "completed", "content": [part]})
        for name, pieces in answer.calls:
            ids = {"id": new_id("fc"), "call_id": new_id("call")}
            call = {"type": "function_call", "name": name, "arguments": "".join(pieces)}
            output.append(ids | call)
        words = {"stop": None, "refusal": None, "length": "max_output_tokens"}
        reason = (words | {"filter": "content_filter"}).get(answer.ending, answer.ending)
        return {
            "id": new_id("resp"),
            "object": "response",
            "created_at": 0,
            "model": answer.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": {
                "input_tokens": INPUT_TOKENS,
                "output_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    error = Chat.error

    def error_event(self, failure):
        return _typed("error", code=failure.code, message=failure.message)


class Anthropic:
    model_id = "anthropic:claude-haiku-5-5"

    def messages(self, body):
        found = [("system", _text_of(body.get("system")))]
        for message in body["messages"]:
            content = message["content"]
            blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
            if message["role"] == "assistant":
                found.append(("assistant", _text_of(blocks)))
                continue
            for block in blocks:
                if block["type"] == "tool_result":
                    found.append(("tool", _text_of(block["content"])))
                else:
                    found.append((message["role"], block.get("text", "")))
        return found

    def schemas(self, body):
        return {tool["name"]: tool.get("input_schema") for tool in body.get("tools", [])}

    def events(self, answer):
        message = self._message(answer)
        events = [_typed("message_start", message=message | {"stop_reason": None})]
        for index, (block, deltas) in enumerate(self._blocks(answer)):
            events += [
                _typed("content_block_start", index=index, content_block=block),
                *(_typed("content_block_delta", index=index, delta=delta) for delta in deltas),
                _typed("content_block_stop", index=index),
            ]
        end = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        events.append(_typed("message_delta", delta=end, usage=message["usage"]))
        return [*events, _typed("message_stop")]

    def whole(self, answer):
        content = [{"type": "text", "text": "".join(answer.texts)}] if answer.texts else []
        for name, pieces in answer.calls:
            content.append(self._call(name, json.loads("".join(pieces))))
        return self._message(answer) | {"content": content}

    def error(self, failure):
        kind = failure.code or "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": failure.message}}

    def error_event(self, failure):
        return event(self.error(failure), "error")

    def _blocks(self, answer):
        if answer.signature:
            thought = {"type": "thinking_delta", "thinking": "Let me see."}
            signed = {"type": "signature_delta", "signature": answer.signature}
            yield {"type": "thinking", "thinking": "", "signature": ""}, [thought, signed]
        if answer.texts:
            deltas = [{"type": "text_delta", "text": text} for text in answer.texts]
            yield {"type": "text", "text": ""}, deltas
        for name, pieces in answer.calls:
            # A call without arguments has only the empty `input` that it starts with.
            pieces = [""] if "".join(pieces) == "{}" else pieces
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            yield self._call(name, {}), deltas

    def _call(self, name, arguments):
        return {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": arguments}

    def _message(self, answer):
        done = "tool_use" if answer.calls else "end_turn"
        words = {"stop": done, "length": "max_tokens", "filter": "refusal"}
        return {
            "id": new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": answer.model,
            "content": [],
            "stop_reason": words.get(answer.ending, answer.ending),
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
        }


class Google:
    """A call comes whole or not at all. One whose arguments are no JSON object is malformed."""

    model_id = "google_genai:gemini-3-flash"

    def messages(self, body):
        found = [("system", _text_of(body.get("systemInstruction", {}).get("parts")))]
        for content in body["contents"]:
            results = [part.get("functionResponse") for part in content["parts"]]
            if content["role"] == "model":
                found.append(("assistant", _text_of(content["parts"])))
            elif not any(results):
                found.append(("user", _text_of(content["parts"])))
            for result in filter(None, results):
                said = result["response"]
                found.append(("tool", said.get("output") or said.get("error") or json.dumps(said)))
        return found

    def schemas(self, body):
        functions = [f for tool in body.get("tools", []) for f in tool["functionDeclarations"]]
        return {function["name"]: function.get("parameters") for function in functions}

    def events(self, answer):
        parts, reason = self._parts(answer)
        early = [self._chunk(answer, [part], None) for part in parts]
        return [*map(event, early), event(self._chunk(answer, [{"text": ""}], reason))]

    def whole(self, answer):
        return self._chunk(answer, *self._parts(answer))

    def error(self, failure):
        return {
            "error": {"code": failure.status, "message": failure.message, "status": failure.code}
        }

    def error_event(self, failure):
        return event(self.error(failure))

    def _parts(self, answer):
        parts = [{"text": text} for text in answer.texts]
        words = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY", "filter": "SPII"}
        reason = words.get(answer.ending, answer.ending)
        for name, pieces in answer.calls:
            try:
                parts.append(
                    {"functionCall": {"name": name, "args": {**json.loads("".join(pieces))}}}
                )
            except (ValueError, TypeError):
                reason = "MALFORMED_FUNCTION_CALL" if reason == "STOP" else reason
        return parts, reason

    def _chunk(self, answer, parts, reason):
        candidate = {"content": {"role": "model", "parts": parts}}
        chunk = {"candidates": [candidate], "modelVersion": answer.model}
        if reason:
            candidate["finishReason"] = reason
            chunk["usageMetadata"] = {
                "promptTokenCount": INPUT_TOKENS,
                "candidatesTokenCount": OUTPUT_TOKENS,
                "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
            }
        return chunk


APIS = {"chat": Chat(), "responses": Responses(), "anthropic": Anthropic(), "google": Google()}
