"""The shop's orders as an MCP server. It keeps them in memory, so a restart undoes each refund.

It prints its URL once it listens. Callers send ORDERS_KEY in the header X-Api-Key.
"""

import os
import secrets
import socket
import sys
from dataclasses import dataclass

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

KEY = os.environ.get("ORDERS_KEY") or sys.exit("Set ORDERS_KEY to a secret that dago will send.")
REFUND_DAYS = 30


@dataclass
class Order:
    customer: str
    item: str
    dollars: int
    days_since_delivery: int
    refunded: bool = False


ORDERS = {
    7: Order("customer-1", "kettle", dollars=40, days_since_delivery=3),
    8: Order("customer-1", "toaster", dollars=55, days_since_delivery=200),
    9: Order("customer-2", "lamp", dollars=25, days_since_delivery=10),
}

server = MCPServer("orders", log_level="WARNING")


def callers_order(number: int, context: Context) -> Order:
    """The order, if the caller may see it.

    The caller's name comes from dago's headers and never from an argument, because a customer can
    talk a model into passing any argument.
    """
    headers = context.headers or {}
    if not secrets.compare_digest(headers.get("x-api-key", "").encode(), KEY.encode()):
        raise ToolError("The header X-Api-Key is wrong.")
    if "dago-thread" not in headers:
        raise ToolError("Nobody is named as the caller. Register this server with --forward-user.")
    # A thread with neither an application nor a user was started by the shop's own staff.
    is_staff = "dago-app" not in headers and "dago-user" not in headers
    order = ORDERS.get(number)
    if order is None or not (is_staff or order.customer == headers.get("dago-user")):
        raise ToolError(f"You have no order {number}.")
    return order


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def lookup(order: int, context: Context) -> Order:
    """Look up one of the customer's orders by its number."""
    return callers_order(order, context)


@server.tool()
async def refund(order: int, context: Context) -> str:
    """Pay back the whole price of one of the customer's orders."""
    found = callers_order(order, context)
    if found.refunded:
        raise ToolError(f"Order {order} has already been refunded.")
    if found.days_since_delivery > REFUND_DAYS:
        raise ToolError(f"Order {order} was delivered more than {REFUND_DAYS} days ago.")
    found.refunded = True
    return f"Refunded ${found.dollars}. It arrives within 5 days."


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", int(os.environ.get("ORDERS_PORT", 8700))))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", flush=True)
    app = server.streamable_http_app(stateless_http=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
