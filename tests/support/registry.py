"""Arranging and reading the MCP registry of a test workspace."""

import dataclasses
import json

from dago_cli.core.secret import Secret


def register(served, name, url, headers=None):
    secrets = {key: Secret(value) for key, value in (headers or {}).items()}
    lenient = dataclasses.replace(served.workspace.registry.store, unique=False)
    return lenient.create(name, url, secrets, "headers")


def stored(served):
    """Each server as (name, url, headers)."""
    return [
        (server.name, server.url, {key: secret.value for key, secret in server.headers.items()})
        for server in served.workspace.registry.list()
    ]


def tools_json(url, *names):
    return json.dumps({"tools": [{"name": name, "mcp_server_url": url} for name in names]})


def without_invoke_permission(request, forward):
    """Middleware: the workspace withholds headers, as from a key that may not invoke."""

    def withheld(server):
        return {key: v for key, v in server.items() if key != "headers"} | {"can_invoke": False}

    response = forward(request)
    if not request.route.startswith("/mcp-servers") or response.status not in (200, 201):
        return response
    body = response.body
    body = [withheld(server) for server in body] if isinstance(body, list) else withheld(body)
    return dataclasses.replace(response, body=body)
