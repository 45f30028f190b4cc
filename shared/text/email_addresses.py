"""Recognise email addresses."""

import re

EMAIL_ADDRESS = r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)+"  # as people type one in a sentence

# Excludes % and !, which old servers use to relay to another domain, and ?, which is part of an encoded word.
_ATOM = r"[A-Za-z0-9#$&'*+=^_`{}~-]+"
_DOMAIN_LABEL = r"[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@{_DOMAIN_LABEL}(?:\.{_DOMAIN_LABEL})+")


def is_email_address(text: str) -> bool:
    """Return whether the text is one plain ASCII address that is safe to send to."""
    return len(text) <= 254 and bool(_ADDRESS.fullmatch(text))
