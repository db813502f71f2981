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


def openai_client(endpoint, key, user=None, *, timeout=300, **options):
    """It raises for a reply that is not exactly as OpenAI describes it."""
    import openai

    return openai.OpenAI(
        base_url=f"{endpoint}/v1",
        api_key=key,
        default_headers={"Dago-User": user} if user else None,
        http_client=openai.DefaultHttpxClient(verify=trust(), trust_env=False),
        timeout=timeout,
        _strict_response_validation=True,
        **options,
    )


def approving(response):
    """The fields of the request that approves all that waits in a response."""
    answers = [
        {"type": "mcp_approval_response", "approval_request_id": item.id, "approve": True}
        for item in response.output
        if item.type == "mcp_approval_request"
    ]
    return {"model": response.model, "previous_response_id": response.id, "input": answers}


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
