"""The cookies that are set while one check follows its redirects, and those of a sign-in."""

import re
from collections import defaultdict
from collections.abc import Hashable
from email.message import Message
from http.cookiejar import CookieJar, DefaultCookiePolicy
from io import BytesIO
from urllib.request import Request
from urllib.response import addinfourl

from yarl import URL

from shared.interfaces.connection import url_origin

MAX_SESSION_COOKIES = 150  # for one origin; a site that keeps inventing names would make the header too large

_LOCALHOST_DOMAIN = re.compile(r"; *domain=\.?localhost *(?=;|$)", re.I)
_POLICY = DefaultCookiePolicy(strict_domain=True, strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)


class RedirectCookies:
    """Follows a browser's rules, except that a server on an unusual port does not share its host's cookies.

    aiohttp's jar is not used, because it adds or removes the quotation marks around a value.
    """

    def __init__(self, credentials: dict[str, str]) -> None:
        """`credentials` are a connection's headers. Its cookies stay with its origin, even after a renewal."""
        self._connection_cookies = _cookies_in(credentials).keys()
        self._jars = defaultdict[Hashable, CookieJar](lambda: CookieJar(_POLICY))

    def store(self, url: URL, set_cookie_headers: list[str]) -> None:
        headers = Message()
        for header in filter(str.isprintable, set_cookie_headers):
            # The library would never send such a cookie back, because it calls this host localhost.local.
            headers["Set-Cookie"] = _LOCALHOST_DOMAIN.sub("", header) if url.host == "localhost" else header
        if headers:
            response = addinfourl(BytesIO(), headers, str(url))
            self._jar_for(url).extract_cookies(response, Request(str(url)))  # type: ignore[arg-type]

    def add_to(self, headers: dict[str, str], url: URL) -> dict[str, str]:
        """Return the headers with the cookies for this URL. They replace a connection's cookies of the same name."""
        if not self._jars:
            return headers
        request = Request(str(url))
        self._jar_for(url).add_cookie_header(request)
        own = _cookies_in(headers)
        withheld = self._connection_cookies - own.keys()
        received = [
            cookie for cookie in _split_cookies(request.get_header("Cookie", "")) if _name_of(cookie) not in withheld
        ]
        if not received:
            return headers
        for cookie in received:
            own.pop(_name_of(cookie), None)
        return headers | {_cookie_header(headers): "; ".join([*own.values(), *received])}

    def _jar_for(self, url: URL) -> CookieJar:
        return self._jars[None if url.is_default_port() else url.port]


class SessionCookies(RedirectCookies):
    """The cookies of a sign-in. The origins that the operator has named share them, and no other origin gets them."""

    def __init__(self, origins: frozenset[Hashable]) -> None:
        super().__init__({})
        self.origins = origins

    def store(self, url: URL, set_cookie_headers: list[str]) -> None:
        if len(self._jar_for(url)) < MAX_SESSION_COOKIES:
            super().store(url, set_cookie_headers)

    @property
    def is_empty(self) -> bool:
        return not self._jars[None]

    def values_for(self, url: URL) -> dict[str, str]:
        return {name: cookie.partition("=")[2] for name, cookie in _cookies_in(self.add_to({}, url)).items()}

    def copy(self) -> "SessionCookies":
        copied = SessionCookies(self.origins)
        for cookie in self._jars[None]:
            copied._jars[None].set_cookie(cookie)
        return copied

    def _jar_for(self, url: URL) -> CookieJar:
        origin = url_origin(str(url))
        return self._jars[None if origin in self.origins else origin]


def _cookie_header(headers: dict[str, str]) -> str:
    return next((name for name in headers if name.lower() == "cookie"), "Cookie")


def _cookies_in(headers: dict[str, str]) -> dict[str, str]:
    return {_name_of(cookie): cookie for cookie in _split_cookies(headers.get(_cookie_header(headers), ""))}


def _name_of(cookie: str) -> str:
    return cookie.partition("=")[0]


def _split_cookies(header: str) -> list[str]:
    return [cookie.strip() for cookie in header.split(";") if cookie.strip()]
