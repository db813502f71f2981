"""Putting a request in the form that its model's provider takes.

The thread keeps real names and whole results, and only the request differs. So gates, checks and
people never meet an alias, and a thread goes on whatever it holds and whichever model comes next.
"""

from __future__ import annotations

import json
import re
from base64 import b64decode
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from itertools import chain, count
from typing import Any, TypeVar

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, ToolMessage
from langchain_core.tools import BaseTool

from dago_cli.runtime.blocks import Block, joined, text_block
from dago_cli.runtime.blueprint import FILE_TOOLS, HARNESS_TOOLS, Role
from dago_cli.runtime.hooks import MAY_HAVE_RUN
from dago_cli.runtime.models.tool_schemas import for_google
from dago_cli.runtime.run_context import this_run

_Message = TypeVar("_Message", bound=BaseMessage)

# How the harness ends its answer to a call that a stopped run left open.
_UNANSWERED = "It may have been cancelled or interrupted."
_MAX_NAME = 64
_MAX_BASE64 = 5 * 1024 * 1024  # Anthropic's limit for an image, the lowest of the three
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/webp": rb"(?s)RIFF....WEBP",
    "image/gif": rb"GIF8",
    "application/pdf": rb"%PDF",
}


class ProviderFormat(AgentMiddleware):
    def __init__(self, role: Role) -> None:
        self._aliases = aliases_for([*HARNESS_TOOLS, *(grant.alias for grant in role.grants)])
        self._real_names = {alias: name for name, alias in self._aliases.items()}

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        tools = [self._offered(tool) for tool in request.tools]
        messages = list(self._sent(request.messages, _media_of(request.model)))
        if _package_of(request.model) == "langchain_google_genai":
            tools = [_for_google(tool) for tool in tools]
            messages = [_quoted(message) for message in messages]
        response = await handler(request.override(tools=tools, messages=messages))
        response.result = [_renamed(message, self._real_name) for message in response.result]
        return response

    def _offered(self, tool: BaseTool | dict[str, Any]) -> BaseTool | dict[str, Any]:
        if isinstance(tool, dict) or tool.name not in self._aliases:
            return tool
        # Instructions call the tool by its real name.
        description = f"Also known as `{tool.name}`. {tool.description}"
        return tool.model_copy(update={"name": self._alias(tool.name), "description": description})

    def _sent(self, messages: Iterable[AnyMessage], media: frozenset[str]) -> Iterator[AnyMessage]:
        """Every step sends the whole thread. Holding a message keeps its id from reuse."""
        known = this_run().translated
        for message in messages:
            if (key := (id(self), id(message), media)) not in known:
                known[key] = message, self._translated(message, media)
            yield known[key][1]

    def _translated(self, message: AnyMessage, media: frozenset[str]) -> AnyMessage:
        if not isinstance(message, ToolMessage):
            return _renamed(message, self._alias)
        content: Any = message.content
        if message.status == "error" and message.text.endswith(_UNANSWERED):
            content = f"{message.text} {MAY_HAVE_RUN}"
        # The harness fits what its file tools read to the model, which may be audio or video.
        if isinstance(content, list) and not (message.name in FILE_TOOLS and media):
            # Anthropic takes only text in a failed result.
            media = media if message.status == "success" else frozenset()
            content = joined(_taken(block, media) for block in message.content_blocks)
        name = message.name and self._alias(message.name)
        return message.model_copy(update={"name": name, "content": content or "No output."})

    def _alias(self, name: str) -> str:
        return self._aliases.get(name) or _legal(name)

    def _real_name(self, alias: str) -> str:
        return self._real_names.get(alias, alias)


def _for_google(tool: BaseTool | dict[str, Any]) -> BaseTool | dict[str, Any]:
    if isinstance(tool, dict) or not isinstance(tool.args_schema, dict):
        return tool  # one of the harness's own
    return tool.model_copy(update={"args_schema": for_google(tool.args_schema)})


def _quoted(message: AnyMessage) -> AnyMessage:
    """Google's client parses a result as JSON, which would make the version 1.10 a number."""
    if isinstance(message, ToolMessage) and isinstance(message.content, str):
        return message.model_copy(update={"content": json.dumps(message.content)})
    return message


def _renamed(message: _Message, rename: Callable[[str], str]) -> _Message:
    """A copy, because the stream may have passed the message on already."""
    if not (isinstance(message, AIMessage) and (message.tool_calls or message.invalid_tool_calls)):
        return message
    calls = {
        kind: [
            call | {"name": call["name"] and rename(call["name"])}
            for call in getattr(message, kind)
        ]
        for kind in ("tool_calls", "invalid_tool_calls")
    }
    return message.model_copy(update=calls)


def aliases_for(names: Iterable[str]) -> dict[str, str]:
    """A name of its own for each of these that OpenAI, Anthropic or Google would refuse."""
    taken = set(names)
    aliases = {}
    for name in sorted(taken):
        if (plain := _legal(name)) != name:
            numbered = (f"{plain[: _MAX_NAME - 6]}__{number}" for number in count(2))
            aliases[name] = next(a for a in chain([plain], numbered) if a not in taken)
            taken.add(aliases[name])
    return aliases


def _legal(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (plain if re.match(r"[A-Za-z_]", plain) else f"_{plain}")[:_MAX_NAME]


def _package_of(model: BaseChatModel) -> str:
    return type(model).__module__.partition(".")[0]


def _media_of(model: BaseChatModel) -> frozenset[str]:
    """What a tool's result may hold besides text. In chat completions that is nothing."""
    package = _package_of(model)
    if package == "langchain_google_genai":
        return frozenset(_SIGNATURES) - {"image/gif"}
    if package == "langchain_anthropic" or getattr(model, "use_responses_api", False):
        return frozenset(_SIGNATURES)
    return frozenset()


def _taken(block: Mapping[str, Any], media: frozenset[str]) -> Block:
    """The block if the provider takes it, or else a line that says what it was."""
    if block["type"] == "text":
        return text_block(block["text"])
    if url := block.get("url"):
        return text_block(f"Resource link: {url}")
    data = block.get("base64") or ""
    mime_type = _real_type(data) if len(data) <= _MAX_BASE64 else None
    if mime_type not in media:
        label = str(block.get("mime_type") or "data")
        what = f"{len(data.rstrip('=')) * 3 // 4:,} bytes of {label}"
        remedy = " Text can be read once it is saved as UTF-8." if label.startswith("text/") else ""
        return text_block(f"[The tool gave {what}, which cannot be shown to this model.{remedy}]")
    if mime_type == "application/pdf":
        return {"type": "file", "base64": data, "mime_type": mime_type, "filename": "result.pdf"}
    return {"type": "image", "base64": data, "mime_type": mime_type}


def _real_type(data: str) -> str | None:
    """Providers refuse the whole request over content that is not what its label says."""
    try:
        content = b64decode(data, validate=True)
    except ValueError:
        return None
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, content)), None)
