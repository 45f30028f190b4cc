"""Check at the executor's start that it has the gate's public keys."""

from contextlib import suppress

import httpx

from shared.errors import UserError
from shared.grants import load_public_keys
from shared.settings import Settings


def check_public_keys(settings: Settings) -> None:
    """Raise if a key that the gate publishes is missing here, since the executor would then refuse its grants.

    The check is skipped while the gate is unreachable.
    """
    url = settings.gate_address
    published = set()
    with suppress(httpx.HTTPError, ValueError, LookupError, TypeError):
        response = httpx.get(
            f"{url}/.well-known/jwks.json", trust_env=False, verify=url.startswith("https:"), timeout=3
        )
        published = {key["kid"] for key in response.json()["keys"]}
    if published and not published <= load_public_keys(settings.public_keys_path).keys():
        raise UserError(
            f"{settings.public_keys_path} lacks one of the gate's keys. Copy it again from the gate's home, "
            "where `watchgate keys` prints it."
        )
