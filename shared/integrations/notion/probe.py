"""The `watchgate doctor` check for a Notion connection."""

from shared.errors import UserError
from shared.integrations.notion.client.api import NotionClient, NotionError
from shared.integrations.notion.config import NotionConnection
from shared.interfaces.connection import Access
from shared.settings import read_secret


def probe(connection: NotionConnection, access: Access, timeout: int) -> str:
    variables = connection.credential_variables(access)
    if not variables:
        raise UserError(f"It has no token. Add {access}_token_env.")
    try:
        with NotionClient(connection.api_url, read_secret(variables[0]), timeout) as client:
            name = client.get("users/me").get("name")
    except NotionError as error:
        raise UserError(f"{error} Check {variables[0]} and api_url.") from None
    return f"{variables[0]} is accepted, as {name or 'an integration'}"
