"""Decode bytes to text."""

from w3lib.encoding import html_to_unicode

# w3lib's guess favours the encodings of a URL's top-level domain. With .com or no URL, it reads "£20" in Windows-1252
# as "Ł20", which is not a price. With a Western European domain it still recognises other scripts.
_WESTERN_URL = "https://example.uk/"


def decode_text(data: bytes, content_type: str | None = None) -> str:
    """Decode as a browser does: by the byte order mark, else the declared charset, else a guess.

    Invalid bytes become U+FFFD.
    """
    return html_to_unicode(content_type, data, url=_WESTERN_URL)[1]
