"""An MCP server, local or remote, whose tools the operator has listed.

Only this module and `config` are imported by every process. The others load the SDK.
"""

from shared.integrations.mcp.config import McpConnection
from shared.interfaces.integration import Integration


class Mcp(Integration):
    kind = "mcp"
    title = "MCP"
    connection_type = McpConnection

    tool_reader = "shared.integrations.mcp.reader:McpReader"
    writer = "shared.integrations.mcp.writer:HANDLERS"
    webhook = "shared.interfaces.webhook:StandardWebhookVerifier"
    probe = "shared.integrations.mcp.probe:probe"
    tool_lister = "shared.integrations.mcp.listing:list_tools"
    login = "shared.integrations.mcp.login:login"
    token_renewal = "shared.integrations.mcp.client.logins:renew_login"
