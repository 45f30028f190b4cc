"""Connections for tests of MCP."""

import psutil

from shared.config import Config
from shared.text.toml import to_toml

TOOLS = {"tickets": {"effect": "read"}, "page": {"effect": "message"}}


def mcp_settings(**settings):
    return {"kind": "mcp", "users": "everyone", "approvers": ["U02"], "tools": TOOLS} | settings


def mcp_connection(**settings):
    return Config.model_validate({"connections": {"desk": mcp_settings(**settings)}}).connections["desk"]


def write_config(home, **settings):
    lines = [f"{name} = {to_toml(value)}" for name, value in mcp_settings(**settings).items() if value]
    (home / "watchgate.toml").write_text("\n".join(["[connections.desk]", *lines, ""]))


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
