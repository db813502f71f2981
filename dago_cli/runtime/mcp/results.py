"""From an MCP result to the content that a thread keeps, whichever model reads it later."""

from __future__ import annotations

import json
from base64 import b64decode
from typing import Any

from mcp import types

from dago_cli.runtime.blocks import Block, joined, text_block
from dago_cli.runtime.hooks import ToolResult


def read_result(result: types.CallToolResult) -> ToolResult:
    blocks = [_block(content) for content in result.content]
    data = result.structured_content
    if data is not None and not any(_says(block.get("text", ""), data) for block in blocks):
        blocks.append(text_block(json.dumps(data, ensure_ascii=False)))
    # Some providers refuse an empty result.
    empty = "The tool failed and gave no reason." if result.is_error else "The tool gave no output."
    return ToolResult(joined(blocks) or empty, result.is_error)


def _says(text: str, data: Any) -> bool:
    """Servers mostly repeat structured content as text, and the model need not read it twice."""
    # The Python SDK wraps a value that is no object.
    forms = [data, data["result"]] if isinstance(data, dict) and [*data] == ["result"] else [data]
    try:
        return text in forms or json.loads(text) in forms
    except (ValueError, RecursionError):
        return False


def _block(content: types.ContentBlock) -> Block:
    if isinstance(content, types.TextContent):
        return text_block(content.text)
    if isinstance(content, types.ResourceLink):
        # As a file, it would have the provider fetch a URI that only the MCP server knows.
        about = (content.title or content.name, content.mime_type, content.description)
        return text_block(f"Resource link: {content.uri} ({'; '.join(filter(None, about))})")
    if not isinstance(content, types.EmbeddedResource):
        return _binary(content.data, content.mime_type)
    resource = content.resource
    if isinstance(resource, types.TextResourceContents):
        return text_block(f"Resource {resource.uri}:\n{resource.text}")
    return _binary(resource.blob, resource.mime_type)


def _binary(data: str, mime_type: str | None) -> Block:
    mime_type = (mime_type or "application/octet-stream").partition(";")[0].strip().lower()
    if mime_type.startswith("text/") or mime_type.endswith(("json", "xml", "yaml")):
        try:
            return text_block(b64decode(data).decode(errors="replace"))
        except ValueError:
            return text_block(f"[The tool gave {mime_type} content that is not valid base64.]")
    kind = "image" if mime_type.startswith("image/") else "file"
    return {"type": kind, "base64": data, "mime_type": mime_type}
