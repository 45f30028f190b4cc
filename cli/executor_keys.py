"""Check at the executor's start that it has the gate's public keys."""

from contextlib import suppress

from shared.errors import UserError
from shared.grants import load_public_keys
from shared.http import DeadlineClient, NoResponseError
from shared.settings import Settings

REQUEST_TIMEOUT = 3  # seconds


def check_public_keys(settings: Settings) -> None:
    """Raise if a key that the gate publishes is missing here, since the executor would then refuse its grants.

    The check is skipped while the gate is unreachable.
    """
    url = settings.gate_address
    published = set()
    with suppress(NoResponseError, ValueError, LookupError, TypeError):
        client = DeadlineClient("The gate", REQUEST_TIMEOUT, verify=url.startswith("https:"))
        response = client.request_once("GET", f"{url}/.well-known/jwks.json")
        published = {key["kid"] for key in response.json()["keys"]}
    if published and not published <= load_public_keys(settings.public_keys_path).keys():
        raise UserError(
            f"{settings.public_keys_path} lacks one of the gate's keys. Copy it again from the gate's home, "
            "where `watchgate keys` prints it."
        )
