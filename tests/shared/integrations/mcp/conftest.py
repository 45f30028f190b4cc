from contextlib import ExitStack

import pytest

from tests.support.mcp_server import McpServer


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("WATCHGATE_HOME", str(tmp_path))
    server = McpServer(tmp_path / "server")
    server.tool("tickets", answer=[{"key": "OPS-1"}])
    server.tool("page", {"text": "string"}, answer={"id": 7})
    return server


@pytest.fixture
def address(request, server):
    """The setting that leads to the server: its url, or its command if the test's parameter is "local"."""
    with ExitStack() as stack:
        is_local = getattr(request, "param", None) == "local"
        yield {"command": server.command} if is_local else {"url": stack.enter_context(server.serving())}
