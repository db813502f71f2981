"""MCP servers and tools as JSON, which both APIs spell alike."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dago_cli.core.documents import objects, read_time, section
from dago_cli.core.mcp import HEADERS, Headers, McpServer, McpTool, header_value
from dago_cli.core.oauth import Login
from dago_cli.wire.values import load


def read_server(wire: Mapping[str, Any]) -> McpServer:
    can_invoke = wire.get("can_invoke") is not False
    headers = wire.get("headers")
    # A null is an empty list. Only a missing key, or a missing permission, hides headers.
    known = isinstance(headers, list) or ("headers" in wire and can_invoke)
    return McpServer(
        id=str(wire.get("id") or ""),
        name=str(wire.get("name") or ""),
        url=str(wire.get("url") or ""),
        auth_type=str(wire.get("auth_type") or HEADERS),
        headers=read_headers(headers) if known else None,
        can_invoke=can_invoke,
        takes_public_url="public_url" in wire,  # only `dago serve` sends it
        oauth_provider_id=str(wire.get("oauth_provider_id") or "") or None,
        forward_user=wire.get("forward_user") is True,
        login=load(Login, section(wire, "login") or None),
        created_at=read_time(wire.get("created_at")),
        updated_at=read_time(wire.get("updated_at")),
    )


def write_server(server: McpServer) -> dict[str, Any]:
    return {
        "id": server.id,
        "name": server.name,
        "url": server.url,
        "auth_type": server.auth_type,
        "headers": write_headers(server.headers or {}),
        "created_at": server.created_at and server.created_at.isoformat(),
        "updated_at": server.updated_at and server.updated_at.isoformat(),
    }


def read_headers(wire: object) -> Headers:
    pairs = [(str(item.get("key") or ""), str(item.get("value") or "")) for item in objects(wire)]
    return {key: header_value(key, value) for key, value in pairs}


def write_headers(headers: Headers) -> list[dict[str, str]]:
    return [{"key": key, "value": secret.value} for key, secret in headers.items()]


def read_tools(wire: list[Any]) -> tuple[McpTool, ...]:
    return tuple(
        McpTool(
            name=str(tool["name"]),
            description=str(tool.get("description") or ""),
            input_schema=section(tool, "inputSchema"),
            annotations=section(tool, "annotations"),
        )
        for tool in objects(wire)
        if tool.get("name")
    )


def write_tool(tool: McpTool) -> dict[str, Any]:
    return {
        "name": tool.name,
        "description": tool.description,
        "inputSchema": tool.input_schema,
        "annotations": tool.annotations,
    }
