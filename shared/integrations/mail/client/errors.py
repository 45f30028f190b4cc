"""Why a mail server could not be used, sorted by what happens next. A plain Problem may pass by itself."""

import re

from shared.errors import UserError
from shared.integrations.mail.fields import clean_line
from shared.text import shorten


class SignInError(UserError):
    """Somebody has to mend the credential."""


class ServerBusyError(UserError):
    """The server asks for fewer requests."""

    @property
    def retry_after(self) -> int:
        """Seconds. Only Exchange says how many."""
        asked = re.search(r"Backoff Time: ([0-9]{1,8}) milliseconds", str(self))
        return max(int(asked[1]) // 1000 + 1 if asked else 0, 60)


class MailConfigError(UserError):
    """A setting or a folder's name is wrong, which waiting will not mend."""


def quote_server_text(words: object, *secrets: str) -> str:
    """A server's own words, fit to be shown."""
    text = words.decode(errors="replace") if isinstance(words, bytes) else str(words)
    for secret in filter(None, secrets):
        text = text.replace(secret, "…")
    return f"“{shorten(clean_line(text), 200)}”"
