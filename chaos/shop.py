"""The three ways to place an order: a plain call, an HTTP tool and an MCP tool. One loopback site serves them all."""

import json
from dataclasses import dataclass
from typing import Any

from tests.support.site import RecordedRequest, Site

_ARGUMENTS = '(source="${source}", new="${new}")'
ORDER_CLAUSES = {
    "call": "then call shop",
    "HTTP tool": f"then call store/order{_ARGUMENTS}",
    "MCP tool": f"then call market/order{_ARGUMENTS}",
}

_POLICY = 'users = "everyone"\napprovers = ["U02"]'
_PARAMS = 'params = { source = { type = "string" }, new = { type = "string" } }'
_ORDER_SCHEMA = {"type": "object", "properties": {"source": {"type": "string"}, "new": {"type": "string"}}}
_JSON = {"Content-Type": "application/json"}


@dataclass(frozen=True)
class Order:
    """An order that the shop received, and when it arrived. Only a plain call carries an id and a grant."""

    payload: dict[str, Any]
    at: float
    id: str | None = None
    grant: str | None = None


def shop_connections(url: str) -> str:
    """Return the connections for watchgate.toml."""
    return f"""
[connections.shop]
kind = "http"
url = "{url}/orders"
effect = "payment"
{_POLICY}

[connections.store]
kind = "http"
url = "{url}"
{_POLICY}
tools.shipment = {{ effect = "read", path = "/shipment" }}

[connections.store.tools.order]
effect = "payment"
path = "/tool-orders"
{_PARAMS}
body = {{ source = "${{source}}", new = "${{new}}" }}
follow = {{ tool = "shipment", done = 'state is "shipped"' }}

[connections.market]
kind = "mcp"
url = "{url}/mcp"
{_POLICY}
tools.order = {{ effect = "payment", {_PARAMS} }}
"""


def serve_shop(site: Site) -> None:
    site.serve("/orders", "{}", headers=_JSON)
    site.serve("/tool-orders", "{}", headers=_JSON)
    site.serve("/shipment", '{"state": "shipped"}', headers=_JSON)
    site.route("/mcp", _answer_mcp)


def received_orders(requests: list[RecordedRequest]) -> list[Order]:
    """Return the orders among the requests, except those whose connection was cut before the whole body arrived."""
    orders = []
    for request in filter(_is_complete_post, requests):
        body = request.json
        if request.path == "/orders":
            orders.append(Order(body["payload"], request.at, body["id"], body["grant"]))
        elif request.path == "/tool-orders":
            orders.append(Order(body, request.at))
        elif body.get("method") == "tools/call":
            orders.append(Order(body["params"]["arguments"], request.at))
    return orders


def _is_complete_post(request: RecordedRequest) -> bool:
    return request.method == "POST" and len(request.body) == int(request.headers["Content-Length"])


def _answer_mcp(handler: Any) -> None:
    """Speak just enough of MCP's streamable HTTP, version 2025-11-25, to list one tool and accept its calls."""
    if not _is_complete_post(handler.recorded):
        return handler.answer(405, {}, b"")
    message = handler.recorded.json
    if "id" not in message:
        return handler.answer(202, {}, b"")
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "shop", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "order", "inputSchema": _ORDER_SCHEMA}]},
        "tools/call": {"content": [{"type": "text", "text": "Ordered."}]},
    }
    result = results.get(message["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
    return handler.answer(200, _JSON, json.dumps({"jsonrpc": "2.0", "id": message["id"]} | answer).encode())
