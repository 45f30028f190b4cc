"""The playground's watchgate.toml: its own two connections, and what it takes from the operator's file."""

import json
from typing import Any

from playground.scene import APPROVER, USERS
from playground.wiring import Endpoints
from shared.config import Config
from shared.connections import BaseConnection

SHOP_TOKEN_VARIABLE, POSTER_TOKEN_VARIABLE = "PLAYGROUND_SHOP_TOKEN", "PLAYGROUND_SLACK_TOKEN"
_CONFIG_HEADER = "# `watchgate up` writes this anew each time. Put your own settings in ../watchgate.toml.\n"


def render_config(wiring: Endpoints, real: Config) -> str:
    people = {"users": "everyone", "approvers": [APPROVER]}
    connections = {
        "shop": {
            "kind": "http",
            "url": f"{wiring.shop_url}/orders",
            "effect": "payment",
            "write_token_env": SHOP_TOKEN_VARIABLE,
        }
        | people,
        "slack": {"kind": "slack", "api_url": wiring.api_url, "write_token_env": POSTER_TOKEN_VARIABLE} | people,
    }
    for name, connection in real.connections.items():
        if connection.kind != "slack":  # the playground's channels do not exist in a real workspace
            while name in connections:  # an example that says `call shop` must never reach a real shop
                name = f"real-{name}"
            connections[name] = _restrict_connection(connection)
    tables = {f"connections.{to_toml(name)}": table for name, table in connections.items()}
    tables["policy"] = real.policy.model_dump(exclude_defaults=True)
    tables["models"] = real.models.model_dump(exclude_defaults=True)
    tables["budgets"] = real.budgets.model_dump(exclude_defaults=True)
    return _CONFIG_HEADER + "".join(
        f"\n[{title}]\n" + "".join(f"{key} = {to_toml(value)}\n" for key, value in table.items())
        for title, table in tables.items()
    )


def _restrict_connection(connection: BaseConnection) -> dict[str, Any]:
    """Anyone at the page can be either of its people, so they never stand in for real approvers.

    A real connection can write only if it names enough of them itself. Otherwise it loses its means to write.
    """
    table = connection.model_dump(by_alias=True, exclude_defaults=True) | {"users": "everyone"}
    approvers = [person for person in USERS if connection.approvers != "owner" and person in connection.approvers]
    if len(approvers) >= connection.quorum:
        return table | {"approvers": approvers}
    return {key: value for key, value in table.items() if not key.startswith(("write_", "approvers", "standing"))}


def to_toml(value: Any) -> str:
    match value:
        case dict():
            return "{" + ", ".join(f"{to_toml(key)} = {to_toml(one)}" for key, one in value.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(to_toml, value)) + "]"
        case str() | bool():
            return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)
