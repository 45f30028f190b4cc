"""`watchgate doctor` for a GitHub connection."""

from shared.errors import UserError
from shared.integrations.github.client import GitHubClient, GitHubError
from shared.integrations.github.config import GitHubConnection
from shared.interfaces.connection import Access
from shared.settings import read_secret


def probe(connection: GitHubConnection, access: Access, timeout: int) -> str:
    variables = connection.credential_variables(access)
    token = read_secret(variables[0]) if variables else None
    try:
        with GitHubClient(connection.api_url, token, timeout) as client:
            if not variables:
                client.get("/meta")
                return "GitHub is reachable; with no token, only public repositories can be read"
            if not (login := client.get_login()):
                client.get("/installation/repositories?per_page=1")
    except GitHubError as error:
        cause = str(error)[0].upper() + str(error)[1:]
        raise UserError(f"{cause} Check {' and '.join([*variables, 'api_url'])}.") from None
    return f"{variables[0]} is accepted, as {login or 'an app'}"
