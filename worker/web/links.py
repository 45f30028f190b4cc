"""Find the address of a list's next page. No I/O."""

import re

from shared.interfaces.connection import url_origin
from shared.reading.errors import SourceError
from worker.web.urls import request_url

MAX_LINK_HEADER_LENGTH = 20_000

_LINK = re.compile(r'<([^<>]*)>((?:"(?:[^"\\]|\\.){0,1000}"|[^"<])*)')
_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;,]*))')


def next_link_in(headers: dict[str, str]) -> str | None:
    """Return the target of `Link: <…>; rel="next"` (RFC 8288), as it is written."""
    if len(header := headers.get("link", "")) > MAX_LINK_HEADER_LENGTH:
        raise SourceError(f"its Link header is longer than the limit of {MAX_LINK_HEADER_LENGTH:,} characters.")
    for target, rest in _LINK.findall(header):
        parameters = {name: quoted or bare for name, quoted, bare in reversed(_PARAMETER.findall(rest.lower()))}
        # Sentry always names a next page, and says in `results` whether there is anything on it.
        if "next" in parameters.get("rel", "").replace("'", " ").split() and parameters.get("results") != "false":
            return str(target).strip() or None
    return None


def resolve_next_url(link: str, page_url: str, home: str | None) -> str:
    """Return the URL to request for a page's link to the next. With `home`, it is always on the origin of that URL.

    A server behind a proxy writes its links with its public name, and perhaps a prefix, whatever name it was asked by.
    """
    try:
        page = request_url(page_url)
        target = request_url(link, page).with_fragment(None)
        if target.scheme not in ("http", "https") or not target.host:
            raise ValueError
        path = target.raw_path
        if url_origin(str(target)) != url_origin(page_url):
            shorter, longer = sorted((path, page.raw_path), key=len)
            if shorter == longer or (shorter != "/" and longer.endswith(shorter)):
                path = page.raw_path
            elif home is None:
                return str(target)
        origin = request_url(home or page_url).origin()
        return f"{origin}{path}?{target.raw_query_string}".removesuffix("?")
    except ValueError:
        raise SourceError("its link to the next page is not a valid web address.") from None
