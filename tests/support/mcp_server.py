"""A real MCP server on loopback, built on the official SDK.

with McpTestServer() as mcp:
    mcp.set_tool("lookup", "Look a word up.", read_only=True, result="found")
    ...  # register mcp.url
    assert mcp.calls == [("lookup", {"query": "dago"})]
"""

import inspect
import socket
import threading
import time

QUERY_SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}


class McpTestServer:
    """It starts with `search` (read-only) and `send` (not). Every attribute can be changed live.

    `calls` holds (tool, arguments), and `headers` each request's headers, in lower case.
    A request without all of `required_headers` gets 401. `intercept`, if set, is an ASGI app
    that answers in the server's place. `list_error` makes tools/list fail with that message.
    `cursors`, if set, are what the pages of that list give as their next cursor.

    `transport` is "stateless", "sessions" (streamable HTTP with a handshake, as the public
    `server-everything` speaks it) or "sse". `sessions` holds the session of each call.
    """

    def __init__(self, transport="stateless"):
        self.transport = transport
        self.reset()

    def reset(self):
        self.tools = {}
        self.results = {}
        self.calls = []
        self.sessions = []
        self.headers = []
        self.required_headers = {}
        self.intercept = None
        self.list_error = None
        self.page_size = 100
        self.cursors = None
        self.set_tool("search", "Search the notes.", read_only=True)
        self.set_tool("send", "Send a message.")

    def set_tool(self, name, description="", *, schema=None, read_only=None, result=None):
        """Add or replace a tool.

        `result` is text, the JSON of a whole result, or a function from the arguments to either.
        The function may be async, and may raise MCPError.
        """
        tool = {"name": name, "description": description, "inputSchema": schema or QUERY_SCHEMA}
        if read_only is not None:
            tool["annotations"] = {"readOnlyHint": read_only}
        self.tools[name] = tool
        self.results[name] = f"{name} done" if result is None else result

    def remove_tool(self, name):
        del self.tools[name]

    def __enter__(self):
        import uvicorn
        from mcp.server.lowlevel import Server

        server = Server("test", on_list_tools=self._list_tools, on_call_tool=self._call_tool)
        stateless = self.transport == "stateless"
        self._mcp = server.streamable_http_app(stateless_http=stateless, json_response=stateless)
        if self.transport == "sse":
            self._mcp = _sse_app(server)
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        config = uvicorn.Config(
            self._app, interface="asgi3", log_config=None, ws="none", timeout_graceful_shutdown=1
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while not self._server.started:
            assert self._thread.is_alive(), "the MCP server did not start"
            time.sleep(0.005)
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()

    async def _app(self, scope, receive, send):
        from starlette.responses import PlainTextResponse

        app = self._mcp
        if scope["type"] == "http":
            headers = {key.decode(): value.decode() for key, value in scope["headers"]}
            self.headers.append(headers)
            if any(headers.get(k.lower()) != v for k, v in self.required_headers.items()):
                app = PlainTextResponse("wrong key", 401)
            if self.transport == "sessions" and headers.get("mcp-method") == "server/discover":
                app = PlainTextResponse("no session", 400)
            app = self.intercept or app
        await app(scope, receive, send)

    async def _list_tools(self, context, params):
        from mcp import MCPError, types

        if self.list_error:
            raise MCPError(types.INTERNAL_ERROR, self.list_error)
        if self.cursors:
            asked = params.cursor if params else None
            page = 0 if asked is None else self.cursors.index(asked) + 1
            tool = types.Tool.model_validate(list(self.tools.values())[page])
            return types.ListToolsResult(tools=[tool], next_cursor=self.cursors[page])
        start = int(params.cursor) if params and params.cursor else 0
        end = start + self.page_size
        tools = [types.Tool.model_validate(tool) for tool in list(self.tools.values())[start:end]]
        cursor = str(end) if end < len(self.tools) else None
        return types.ListToolsResult(tools=tools, next_cursor=cursor)

    async def _call_tool(self, context, params):
        from mcp import types

        arguments = params.arguments or {}
        self.calls.append((params.name, arguments))
        request = context.request
        self.sessions.append(
            request.headers.get("mcp-session-id") or request.query_params.get("session_id")
        )
        result = self.results[params.name]
        result = result(arguments) if callable(result) else result
        result = await result if inspect.isawaitable(result) else result
        if isinstance(result, str):
            result = {"content": [{"type": "text", "text": result}]}
        return types.CallToolResult.model_validate(result)


def _sse_app(server):
    from mcp.server.sse import SseServerTransport
    from starlette.responses import PlainTextResponse

    transport = SseServerTransport("/messages")

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        if scope["path"] == "/messages":
            await transport.handle_post_message(scope, receive, send)
        elif scope["method"] == "GET":
            async with transport.connect_sse(scope, receive, send) as streams:
                await server.run(*streams, server.create_initialization_options())
        else:
            await PlainTextResponse("only GET", 405)(scope, receive, send)

    return app
