"""Connections for tests of MCP."""

import psutil

from shared.config import Config

TOOLS = {"tickets": {"effect": "read"}, "page": {"effect": "message"}}


def mcp_settings(**settings):
    return {"kind": "mcp", "users": "everyone", "approvers": ["U02"], "tools": TOOLS} | settings


def mcp_connection(**settings):
    return Config.model_validate({"connections": {"desk": mcp_settings(**settings)}}).connections["desk"]


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
