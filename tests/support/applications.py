"""The real clients with which applications call agents."""

import asyncio
import os
import ssl
from contextlib import asynccontextmanager

MCP_VERSIONS = {"2025-11-25": "legacy", "2026-07-28": "2026-07-28"}  # and the client's mode


def trust():
    return ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"])


def headers_of(key, user=None):
    return {"authorization": f"Bearer {key}"} | ({"dago-user": user.encode()} if user else {})


@asynccontextmanager
async def mcp_client(endpoint, headers, version="2026-07-28", **options):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with httpx2.AsyncClient(headers=headers, verify=trust(), timeout=300) as http:
        transport = streamable_http_client(f"{endpoint}/mcp", http_client=http)
        async with Client(transport, mode=MCP_VERSIONS[version], **options) as client:
            yield client


def call_tool(endpoint, headers, name, arguments, version="2026-07-28", **options):
    async def call():
        async with mcp_client(endpoint, headers, version, **options) as client:
            return await client.call_tool(name, arguments)

    return asyncio.run(call())


def text_of(result):
    return "\n".join(block.text for block in result.content)


def person(action="accept", asked=None, **content):
    """A callback that answers every form of an MCP client alike, and notes it in `asked`."""
    from mcp.types import ElicitResult

    async def answer(context, form):
        if asked is not None:
            asked.append(form.message)
        return ElicitResult(action=action, content=content or None)

    return answer
