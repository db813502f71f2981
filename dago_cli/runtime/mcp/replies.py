"""Mending an MCP server's replies before the SDK reads them, so that a flaw costs only itself.

The SDK refuses a whole list of tools, or a whole result, over any one part of it.
"""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

import httpx2
from mcp import types
from mcp.client import ClientSession, MCPMessage, SendNext
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from dago_cli.core.documents import Json, objects, section

MAX_REPLY_BYTES = 16 * 1024 * 1024
TOO_LARGE = f"its reply is over {MAX_REPLY_BYTES // 2**20} MiB"

# Whole characters and escaped backslashes are matched too, so that they are passed over.
_HALF_CHARACTER = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)
_FIRST_ID = re.compile(rb'[^{]*\{[^{]*?"id": ?(\d+)')
_LAST_ID = re.compile(rb'"id": ?(\d+)[^}]*\}\s*$')

_Fits = Callable[[Json], bool]


class _TooLargeError(httpx2.SSEError, httpx2.StreamError):
    """Of both kinds that make the SDK fail one request, and keep the session."""


async def limit_and_mend(response: httpx2.Response) -> None:
    """A response hook. It works on the bytes as they are read, after any decompression."""
    read = response.aiter_bytes
    events = response.headers.get("content-type", "").lower().startswith("text/event-stream")

    async def mended(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        pending, dropped = bytearray(), False
        async with aclosing(read()) as chunks:
            async for chunk in chunks:
                # A stream of events may last for ever, so there the limit is for each line.
                for piece in chunk.splitlines(keepends=True) if events else [chunk]:
                    pending += piece
                    if len(pending) > MAX_REPLY_BYTES:
                        if not (events and response.request.method == "GET"):
                            raise _TooLargeError(TOO_LARGE)
                        # Other replies share this stream, so it is read on. The id is at one end.
                        del pending[100:-100]
                        dropped = True
                    if events and piece.endswith((b"\n", b"\r")):
                        yield _event_for(pending) if dropped else whole_characters(pending)
                        pending, dropped = bytearray(), False
        yield whole_characters(pending)

    response.aiter_bytes = mended  # type: ignore[method-assign, assignment]


def _event_for(line: bytearray) -> bytes:
    return b"data: " + error_for(line)


def error_for(line: bytearray) -> bytes:
    """A line to take the place of a reply that is too large."""
    found = _FIRST_ID.match(line[:100]) or _LAST_ID.search(line[-100:])
    error = {"code": types.INTERNAL_ERROR, "message": TOO_LARGE}
    reply = {"jsonrpc": "2.0", "id": int(found[1]) if found else None, "error": error}
    return f"{json.dumps(reply)}\n".encode()


def whole_characters(content: bytearray) -> bytes:
    """JavaScript cuts text between the halves of an emoji, and writes the half as an escape."""
    text = content.decode(errors="replace")
    return _HALF_CHARACTER.sub(lambda found: "\ufffd" if found[1] else found[0], text).encode()


async def mend_result(message: MCPMessage[ClientSession], send: SendNext) -> dict[str, Any]:
    """A client's middleware. What the SDK would take is left exactly as it is."""
    result = await send(message)
    listing = message.method == "tools/list"
    if not (listing or message.method == "tools/call"):
        return result

    def fits(candidate: Json) -> bool:
        try:
            validate_server_result(message.method, str(message.context.protocol_version), candidate)
            (types.ListToolsResult if listing else types.CallToolResult).model_validate(candidate)
        except ValidationError:
            return False
        return True

    if result.get("resultType", "complete") != "complete" or fits(result):
        return result
    return _mended_list(result, fits) if listing else _mended_call(result, fits)


def _mended_list(page: dict[str, Any], fits: _Fits) -> dict[str, Any]:
    if not isinstance(page.get("tools"), list):
        return page
    tools = [
        tool if fits(page | {"tools": [tool]}) else _mended_tool(tool)
        for tool in objects(page["tools"])
        if isinstance(tool.get("name"), str)
    ]
    return page | {"tools": tools}


def _mended_tool(tool: Json) -> Json:
    """The parts of an entry that dago uses, as far as they are well formed."""
    schema = {key: value for key, value in section(tool, "inputSchema").items() if key != "$schema"}
    properties, required = section(schema, "properties"), schema.get("required")
    names = required if isinstance(required, list) else []
    description, hints = tool.get("description"), section(tool, "annotations")
    return {
        "name": tool["name"],
        "description": description if isinstance(description, str) else "",
        "inputSchema": {
            **schema,
            "type": "object",
            "properties": {
                n: section(properties, n) for n in properties if properties[n] is not False
            },
            "required": [name for name in names if isinstance(name, str)],
        },
        "annotations": {
            k: v for k, v in hints.items() if k.endswith("Hint") and isinstance(v, bool)
        },
    }


def _mended_call(result: dict[str, Any], fits: _Fits) -> dict[str, Any]:
    mended = {"resultType": "complete", "isError": str(result.get("isError")).lower() == "true"}
    content, data = result.get("content"), result.get("structuredContent")
    blocks = content if isinstance(content, list) else [content] if content else []
    if isinstance(data, dict):
        mended["structuredContent"] = data
    elif data is not None:
        blocks = [*blocks, json.dumps(data, ensure_ascii=False)]

    def mended_block(block: Any) -> Json:
        if not isinstance(block, dict):
            return _as_text(block)
        plain = {key: value for key, value in block.items() if key not in ("annotations", "_meta")}
        return plain if fits(mended | {"content": [plain]}) else _as_text(plain)

    return mended | {"content": [mended_block(block) for block in blocks]}


def _as_text(value: Any) -> Json:
    if isinstance(value, dict) and value.get("type") in ("image", "audio"):
        value = f"[The tool gave {value['type']} content that cannot be read.]"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return {"type": "text", "text": text}
