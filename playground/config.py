"""The playground's users, channels, example commands, ports, secrets and generated watchgate.toml.

`watchgate up` chooses the ports and secrets and saves them, and the playground's process reads them back.
"""

import socket
from pathlib import Path
from secrets import token_hex
from typing import Any

from pydantic import BaseModel, Field

from playground import files
from shared.config import Config
from shared.errors import UserError
from shared.interfaces.connection import BaseConnection
from shared.logs import log
from shared.settings import Port
from shared.text.toml import to_toml

HOST = "127.0.0.1"
ENDPOINTS_FILE = "playground.json"
SHOP_TOKEN_VARIABLE = "PLAYGROUND_SHOP_TOKEN"
POSTER_TOKEN_VARIABLE = "PLAYGROUND_SLACK_TOKEN"
TRACKER_READ_VARIABLE = "PLAYGROUND_TRACKER_READ_TOKEN"
TRACKER_WRITE_VARIABLE = "PLAYGROUND_TRACKER_WRITE_TOKEN"
TRACKER = "sample-tracker"  # the connection; "tracker" is left for a real one
TRACKER_PATH = "/tracker"  # on the shop's port
_TRACKER_TOOLS = Path(__file__).with_name("templates") / "tracker_tools.toml"
_CONFIG_HEADER = "# `watchgate up` overwrites this file at each start. Put your own settings in ../watchgate.toml.\n"

# Real Slack ids have no underscore, so these cannot belong to anyone in a real workspace.
APPROVER = "U_APPROVER"
TEAMMATE = "U_TEAMMATE"
USERS = {APPROVER: "approver", TEAMMATE: "teammate"}
CHANNELS = {"C_PURCHASING": "purchasing", "C_GENERAL": "general"}

# Pairs of a description and a command. The page's tour begins with the first, and the next two use the tracker.
EXAMPLES = [
    (
        "Order when the price falls",
        '/watch {shop}/item select ".price" when below 100 every 1m then call shop',
    ),
    (
        "Open a ticket when the price rises",
        '/watch {shop}/item select ".price" when above 150 every 1m '
        f'then call {TRACKER}/create_ticket(title="The price rose to ${{new}}")',
    ),
    ("Alert me to urgent tickets", f'/watch tool:{TRACKER}/tickets where priority is "High" when added every 1m'),
    ("Alert me to any change", "/watch {shop}/item every 1m"),
    ("Follow a feed", "/watch {shop}/feed.xml every 1m"),
    ("Read one field of JSON", '/watch {shop}/item.json select "price" when above 150 every 1m'),
    ("Announce it, once approved", '/watch {shop}/item select ".price" every 1m then post in #general'),
    ("List the watches", "/watch list"),
    ("See all commands", "/watch help"),
]


def example_commands(shop_url: str) -> list[dict[str, str]]:
    return [{"meaning": meaning, "command": command.replace("{shop}", shop_url)} for meaning, command in EXAMPLES]


class Endpoints(BaseModel):
    """The playground's ports and secrets."""

    page_port: Port = 8422
    shop_port: Port = 8423
    slack_port: Port = 8424
    bot_token: str = Field(default_factory=lambda: f"xoxb-{token_hex(16)}")
    poster_token: str = Field(default_factory=lambda: f"xoxb-{token_hex(16)}")
    signing_secret: str = Field(default_factory=lambda: token_hex(16))
    shop_token: str = Field(default_factory=lambda: token_hex(16))
    tracker_read_token: str = Field(default_factory=lambda: token_hex(16))
    tracker_write_token: str = Field(default_factory=lambda: token_hex(16))

    @property
    def page_url(self) -> str:
        return f"http://{HOST}:{self.page_port}"

    @property
    def shop_url(self) -> str:
        return f"http://{HOST}:{self.shop_port}"

    @property
    def tracker_url(self) -> str:
        return self.shop_url + TRACKER_PATH

    @property
    def api_url(self) -> str:
        return f"http://{HOST}:{self.slack_port}/api/"


def load_endpoints(home: Path) -> Endpoints:
    return files.load_model(home / ENDPOINTS_FILE, Endpoints)


def allocate_endpoints(home: Path, reserved: set[int]) -> Endpoints:
    """Choose and save the ports. They are reused, since watches and cards contain them, unless one is now taken."""
    endpoints = load_endpoints(home)
    remembered = (home / ENDPOINTS_FILE).exists()
    ports = {name: getattr(endpoints, name) for name in ("shop_port", "slack_port", "page_port")}
    for name, preferred in ports.items():
        ports[name] = _find_free_port(preferred, reserved | {port for other, port in ports.items() if other != name})
    if remembered and ports["shop_port"] != endpoints.shop_port:
        log.warning(
            "the sample shop's port is taken, so it has moved; delete its watches and set them up again",
            old=endpoints.shop_port,
            new=ports["shop_port"],
        )
    endpoints = endpoints.model_copy(update=ports)
    files.save_model(home / ENDPOINTS_FILE, endpoints)
    return endpoints


def _find_free_port(first: int, reserved: set[int]) -> int:
    for port in range(first, min(first + 100, 2**16)):
        if port not in reserved:
            try:
                socket.create_server((HOST, port)).close()
            except OSError:
                continue
            return port
    raise UserError(f"The playground found no free port on {HOST} from {first} on.")


def render_config(endpoints: Endpoints, real_config: Config, real_tables: dict[str, Any]) -> str:
    """Return the playground's watchgate.toml: its own connections, and what it takes from the real config.

    `real_tables` has the real connections as they were written, since parsed tools cannot be written back.
    """
    access = {"users": "everyone", "approvers": [APPROVER]}
    connections = {
        "shop": {
            "kind": "http",
            "url": f"{endpoints.shop_url}/orders",
            "effect": "payment",
            "write_token_env": SHOP_TOKEN_VARIABLE,
        }
        | access,
        "slack": {"kind": "slack", "api_url": endpoints.api_url, "write_token_env": POSTER_TOKEN_VARIABLE} | access,
        TRACKER: {
            "kind": "http",
            "url": f"{endpoints.tracker_url}/api",
            "read_token_env": TRACKER_READ_VARIABLE,
            "write_token_env": TRACKER_WRITE_VARIABLE,
        }
        | access,
    }
    written = {name.strip().lower(): table for name, table in real_tables.items()}
    for name, connection in real_config.connections.items():
        table = written[name]
        if connection.kind != "slack":  # the playground's channels do not exist in a real workspace
            while name in connections:  # an example that says `call shop` must never reach a real shop
                name = f"real-{name}"
            connections[name] = _restrict_connection(connection, table)
    tables = {f"connections.{to_toml(name)}": table for name, table in connections.items()}
    tables["policy"] = real_config.policy.model_dump(exclude_defaults=True)
    tables["models"] = real_config.models.model_dump(exclude_defaults=True)
    tables["budgets"] = real_config.budgets.model_dump(exclude_defaults=True)
    settings = "".join(
        f"\n[{title}]\n" + "".join(f"{key} = {to_toml(value)}\n" for key, value in table.items())
        for title, table in tables.items()
    )
    return f"{_CONFIG_HEADER}{settings}\n{_TRACKER_TOOLS.read_text('utf-8')}"


def _restrict_connection(connection: BaseConnection, table: dict[str, Any]) -> dict[str, Any]:
    """Return a real connection's settings for the playground, without write access unless it opts in.

    Anyone at the page can act as either playground user, so they never replace real approvers. A connection can write
    only if it lists enough playground users as approvers itself.
    """
    table = table | {"users": "everyone"}
    approvers = [person for person in USERS if connection.approvers != "owner" and person in connection.approvers]
    if len(approvers) >= connection.quorum:
        return table | {"approvers": approvers}
    return {key: value for key, value in table.items() if not key.startswith(("write_", "approvers", "standing"))}
