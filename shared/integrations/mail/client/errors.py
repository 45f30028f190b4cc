"""Mail server errors, classified by what has to happen next.

A plain UserError means a failure that may be temporary.
"""

import re

from shared.errors import UserError
from shared.integrations.mail.fields import clean_line
from shared.text import shorten


class SignInError(UserError):
    """The credential is missing or was rejected, and someone has to fix it."""


class ServerBusyError(UserError):
    """The server is rate limiting us."""

    @property
    def retry_after(self) -> int:
        """The seconds to wait, at least 60. Only Exchange suggests a time."""
        backoff = re.search(r"Backoff Time: ([0-9]{1,8}) milliseconds", str(self))
        return max(int(backoff[1]) // 1000 + 1 if backoff else 0, 60)


class MailConfigError(UserError):
    """A setting or folder name is wrong, so retrying will not help."""


def quote_server_text(server_text: object, *secrets: str) -> str:
    """Return a server's message as one short, quoted line with the secrets removed."""
    text = server_text.decode(errors="replace") if isinstance(server_text, bytes) else str(server_text)
    for secret in filter(None, secrets):
        text = text.replace(secret, "…")
    return f"“{shorten(clean_line(text), 200)}”"
