"""`watchgate doctor` for a Slack connection."""

from shared.integrations.slack.config import SlackConnection
from shared.interfaces.connection import Access
from shared.settings import read_secret
from shared.slack import check_token

# The scopes for posting in public channels, and those for private ones. Either set is enough.
_SCOPE_SETS = [("chat:write", f"{kind}:read", f"{kind}:history") for kind in ("channels", "groups")]


def probe(connection: SlackConnection, access: Access, timeout: int) -> str:
    variable = connection.write_token_env
    return check_token(read_secret(variable), connection.api_url, variable, _SCOPE_SETS, timeout)
