"""What each process has loaded. `lint-imports` cannot see the parts of integrations that are imported by name."""

import re
import subprocess
import sys
from pkgutil import resolve_name

import pytest

from shared.registry import INTEGRATIONS
from shared.tools.connection import ToolConnection

pytestmark = pytest.mark.slow

CONFIG = """
from shared.config import Config

everyone = {"users": "everyone", "write_token_env": "WRITE"}
config = Config(connections={
    "http": {"kind": "http", "url": "https://shop.example", **everyone},
    "slack": {"kind": "slack", **everyone},
    "github": {"kind": "github", **everyone},
    "notion": {"kind": "notion", **everyone},
    "mcp": {"kind": "mcp", "url": "https://mcp.example/mcp", **everyone},
    "mail": {"kind": "mail", "address": "a@mail.example", "smtp": "mail.example", "users": "everyone",
             "write_password_env": "WRITE"},
})
"""

# Each script loads all that its process can come to load.
PROCESSES = {
    "gate": "import gate.main",
    "bot": """
import bot.main
from shared import registry
for kind in registry.INTEGRATIONS:
    registry.load_webhook_verifier(kind)
""",
    "worker": """
import worker.main, worker.notion_queue.step
from pkgutil import resolve_name
from shared import registry
for integration in registry.INTEGRATIONS.values():
    for reader in filter(None, (integration.reader, integration.tool_reader)):
        resolve_name(reader)
registry.renew_tokens(config.connections, "read")
""",
    "executor": """
import worker.executor.main
from shared import registry
worker.executor.main.Executor(None, config, None)
registry.renew_tokens(config.connections, "write")
""",
}


def part(*names):
    return rf"shared\.integrations\.\w+\.({'|'.join(names)})"


SDK = r"mcp|mcp_types|shared\.integrations\.mcp\.(?!config)\w+"
FORBIDDEN = {
    "gate": [part("client", "reader", "writer", "webhook", "probe"), "bot", "worker", r"shared\.tables", SDK],
    "bot": [part("client", "reader", "writer", "probe"), "gate", "worker", SDK],
    "worker": [part("writer", "webhook", "probe"), "bot", "gate", r"worker\.executor"],
    "executor": [
        part("reader", "suggestions", "webhook", "probe"),
        r"worker\.(?!(executor|brokers)\b)\w+",
        r"bot|gate|shared\.tables",
        "pypdf|lxml|selectolax|playwright|anthropic",
    ],
}
REQUIRED = {"bot": "webhook", "worker": "reader", "executor": "writer"}


@pytest.mark.parametrize("process", PROCESSES)
def test_a_process_loads_only_its_own_parts(process):
    script = f"{CONFIG}\n{PROCESSES[process]}\nimport sys\nprint(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    forbidden = re.compile(rf"({'|'.join(FORBIDDEN[process])})(\.|$)")
    assert [module for module in loaded if forbidden.match(module)] == []
    if process in REQUIRED:
        assert f"shared.integrations.github.{REQUIRED[process]}" in loaded


def test_nothing_loads_mcp_without_such_a_connection():
    script = f"""{CONFIG}
del config.connections["mcp"]
import cli.main, cli.up, cli.playground, cli.redaction, gate.main, bot.main, worker.main
{PROCESSES["executor"]}
registry.renew_tokens(config.connections, "read")
import sys
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "shared.integrations.http.writer" in loaded
    assert [module for module in loaded if re.match(rf"({SDK})(\.|$)", module)] == []


@pytest.mark.parametrize("kind", INTEGRATIONS)
def test_each_action_has_a_handler(kind):
    integration = INTEGRATIONS[kind]
    types = {action.model_fields["type"].default for action in integration.action_types}
    if issubclass(integration.connection_type, ToolConnection):
        types.add("tool")
    assert set(resolve_name(integration.writer) if integration.writer else ()) == types
