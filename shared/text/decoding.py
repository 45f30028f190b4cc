"""Decode bytes to text."""

from w3lib.encoding import html_to_unicode

# For files and emails, which have no URL. Without a Western domain, "£20" in Windows-1252 is guessed to be "Ł20".
_WESTERN_URL = "https://example.uk/"


def decode_text(data: bytes, content_type: str | None = None, url: str = _WESTERN_URL) -> str:
    """Decode as a browser does: by the byte order mark, else the declared charset, else a guess.

    The guess favours the encodings of the URL's top-level domain. Invalid bytes become U+FFFD.
    """
    return html_to_unicode(content_type, data, url=url)[1]
