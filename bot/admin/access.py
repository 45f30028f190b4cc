"""The admin token."""

import hmac
import os
import secrets
from base64 import b64decode
from contextlib import suppress

from shared.logs import log
from shared.settings import Settings


def load_admin_token(settings: Settings) -> str:
    """Empty where none is set and none can be made. Then nobody gets in."""
    if settings.admin_token:
        return settings.admin_token.get_secret_value()
    file = settings.admin_token_file
    try:
        with (
            suppress(FileExistsError),
            os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as new,
        ):
            new.write(secrets.token_urlsafe(32))
        return file.read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:
        log.exposure_warning("/admin is closed; set WATCHGATE_ADMIN_TOKEN", file=str(file), error=type(error).__name__)
        return ""


def is_authorised(token: str, authorization: str) -> bool:
    """As a bearer token, or as the password of any user."""
    scheme, _, credential = authorization.partition(" ")
    given = credential.strip().encode("latin-1")
    if scheme.lower() == "basic":
        try:
            given = b64decode(given).partition(b":")[2].strip()
        except ValueError:
            return False
    return bool(token) and scheme.lower() in ("basic", "bearer") and hmac.compare_digest(given, token.encode())
