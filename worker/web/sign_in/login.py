"""Sign in through a site's form, and find out later whether the site still knows the session."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import unquote, unquote_plus, urlsplit

from yarl import URL

from shared.interfaces.connection import url_origin
from shared.interfaces.sign_in import LoginSettings
from shared.reading.errors import Deferred, SignInRefusedError, SourceError, SourceRateLimitError
from shared.settings import read_variable
from worker.web.client import (
    MAX_REDIRECTS,
    REDIRECT_STATUSES,
    Document,
    FetchRequest,
    Send,
    SourceUnreachableError,
    describe_status,
)
from worker.web.cookies import SessionCookies
from worker.web.sign_in.forms import Form, FormPage, read_form_page
from worker.web.sign_in.pages import USE_A_COOKIE, SignInPage, choose_form
from worker.web.urls import request_url

MAX_UNTESTED_AGE = 3600  # seconds for which a session is trusted, on a site where nothing shows that it has expired

_CSRF_COOKIES = {"XSRF-TOKEN": "X-XSRF-TOKEN", "csrftoken": "X-CSRFToken"}  # each with the header that repeats it


@dataclass(frozen=True)
class _Appearance:
    """The traits of a response that depend on being signed in."""

    status: int
    path: str
    is_sign_in_page: bool
    has_sign_out: bool


@dataclass(frozen=True)
class _SessionTest:
    """A request whose response tells a valid session from an expired one."""

    request: FetchRequest
    signed_out: _Appearance


@dataclass(frozen=True, eq=False)
class LoginSession:
    cookies: SessionCookies
    sign_in_page: SignInPage
    started_at: float = field(default_factory=time.monotonic)


class FormLogin:
    def __init__(self, settings: LoginSettings, site_url: str, headers: dict[str, str], send: Send) -> None:
        """`headers` are the connection's own, which go to the origin of `site_url`."""
        self._url = settings.url
        self._typed = settings.field_values()
        self._passwords = [read_variable(variable) for variable in settings.password_variables]
        self._site_origin = url_origin(site_url)
        self._origins = frozenset((self._site_origin, url_origin(settings.url)))
        self._headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}
        self._send = send
        self._session_test: _SessionTest | None = None
        self._has_tested_sign_in_page = False
        self.credential = repr((settings.url, site_url, self._typed, headers))

    async def sign_in(self, request: FetchRequest) -> LoginSession:
        """Sign in for the sake of `request`. Raise SignInRefusedError if another try could lock the account."""
        cookies = SessionCookies(self._origins)
        page = await self._load(self._page_request(self._url), cookies)
        _raise_if_unavailable(page)
        if page.status >= 400 and not page.has_password_field:
            raise SourceError(f"at the sign-in page, {describe_status(page.status)}. Check `login.url`.")
        form = choose_form(page, set(self._typed))
        names = frozenset(form.names & self._typed.keys())
        sign_in_page = SignInPage(
            (self._url, page.url), page.resolve(form.action), names, len(form.password_fields), page.has_sign_out
        )
        session = LoginSession(cookies, sign_in_page)
        page, was_redirected = await self._submit(page, form, session)
        if (later := self._typed.keys() - names) and (page.has_password_field or not sign_in_page.has_form_in(page)):
            page, was_redirected = await self._submit(page, choose_form(page, later), session)
            if page.has_password_field and not sign_in_page.shows_signed_in(page):
                raise SignInRefusedError("the site refused the user name or password.")
        if refusal := sign_in_page.find_refusal(page, was_redirected):
            raise SignInRefusedError(refusal)
        if cookies.is_empty:
            raise SignInRefusedError(f"the site set no cookie after the sign-in. {USE_A_COOKIE}")
        await self._verify(session, request, page, was_redirected)
        return session

    def is_current(self, session: LoginSession) -> bool:
        return True

    def authorize(self, session: LoginSession, request: FetchRequest) -> FetchRequest:
        """Add the cookies. A tool that posts also needs the CSRF token that the site's own scripts would send."""
        headers = _csrf_headers(session.cookies, request.url) if request.method != "GET" else {}
        return replace(request, session=session.cookies, credentials=(*headers.items(), *request.credentials))

    async def has_expired(self, session: LoginSession, request: FetchRequest, document: Document) -> bool:
        page = await _read(document)
        if session.sign_in_page.is_shown_by(page, request.url):
            return True
        if not session.sign_in_page.may_be_for_visitors(page, request.url):
            return False
        if test := self._session_test:
            return await self._look(session, test.request, session.cookies) == test.signed_out
        return time.monotonic() - session.started_at > MAX_UNTESTED_AGE

    async def check_response(self, session: LoginSession, request: FetchRequest, document: Document) -> None:
        if session.sign_in_page.is_shown_by(await _read(document), request.url):
            raise SourceError("it asks to sign in, although I have just done so. The account may not be allowed there.")

    async def _submit(self, page: FormPage, form: Form, session: LoginSession) -> tuple[FormPage, bool]:
        """Return the page that follows, and whether the site redirected to it."""
        action = page.resolve(form.action)
        self._check_origin(page.url, "the sign-in page leads to")
        self._check_origin(action, "the sign-in form posts to")
        content_type, body = form.encode({name: self._typed[name] for name in form.names & self._typed.keys()})
        headers = {"Referer": str(request_url(page.url).with_fragment(None)), "Origin": str(URL(page.url).origin())}
        if form.method == "POST":
            headers |= {"Content-Type": content_type} | _csrf_headers(session.cookies, action, page.meta)
            request = replace(self._page_request(action, headers), method="POST", body=body)
        else:
            request = self._page_request(urlsplit(action)._replace(query=body.decode()).geturl(), headers)
        for _ in range(MAX_REDIRECTS):
            response = await self._send(replace(request, session=session.cookies, hosts=()))
            if response.status not in (307, 308) or request.body is None:
                break
            self._check_origin(response.url, "the sign-in form is redirected to")
            request = replace(self._page_request(response.url, headers), method="POST", body=body)
        if response.status in REDIRECT_STATUSES:
            result = FormPage(response.url, response.status)
            with suppress(SourceError, Deferred):  # the sign-in may have worked, although its welcome page does not
                result = await self._load(self._page_request(response.url), session.cookies)
            if session.sign_in_page.is_at(result.url):
                _raise_if_unavailable(result)
            return result, True
        result = await _read(response)
        _raise_if_unavailable(result)
        if result.status in (404, 405) and not result.has_password_field:
            raise SourceError(f"when the sign-in form was sent, {describe_status(result.status)}. {USE_A_COOKIE}")
        return result, False

    async def _verify(self, session: LoginSession, request: FetchRequest, welcome: FormPage, redirected: bool) -> None:
        """Find a page that differs with the session. Raise SignInRefusedError if the session seems not to work."""
        wanted = replace(request, etag=None, last_modified=None, wait_for=None)
        candidates = [self._session_test.request] if self._session_test else []
        if redirected and url_origin(welcome.url) in self._origins and not session.sign_in_page.is_at(welcome.url):
            candidates.append(self._page_request(welcome.url))
        self._session_test = None
        is_locked_out = False
        for candidate in dict.fromkeys([*candidates, wanted]):
            appearance = await self._try_as_test(session, candidate, session.cookies)
            if self._session_test:
                return
            if candidate == wanted and appearance and not session.sign_in_page.is_at(request.url):
                is_locked_out = appearance.is_sign_in_page and not session.sign_in_page.shows_signed_in(welcome)
        if is_locked_out or not self._has_tested_sign_in_page:
            # This comes last and only once, since loading the sign-in page ends the session on some sites.
            await self._try_as_test(session, self._page_request(self._url), session.cookies.copy())
            self._has_tested_sign_in_page = not (is_locked_out or self._session_test)
        if is_locked_out and not self._session_test:
            raise SignInRefusedError("the site still asks to sign in afterwards, so it probably refused the password.")

    async def _try_as_test(
        self, session: LoginSession, request: FetchRequest, cookies: SessionCookies
    ) -> _Appearance | None:
        """Keep the request as the session's test if it can serve as one. Return how it appears with the cookies."""
        signed_in = None
        with suppress(SourceError, Deferred):
            signed_in = await self._look(session, request, cookies)
            if not signed_in.is_sign_in_page:
                signed_out = await self._look(session, request, SessionCookies(self._origins))
                if signed_out != signed_in:
                    self._session_test = _SessionTest(request, signed_out)
        return signed_in

    async def _look(self, session: LoginSession, request: FetchRequest, cookies: SessionCookies) -> _Appearance:
        page = await _read(await self._send(self.authorize(replace(session, cookies=cookies), request)))
        _raise_if_unavailable(page)
        is_sign_in_page = session.sign_in_page.is_shown_by(page, request.url)
        path = "" if is_sign_in_page else urlsplit(page.url).path.partition(";")[0]
        return _Appearance(page.status, path, is_sign_in_page, page.has_sign_out)

    async def _load(self, request: FetchRequest, cookies: SessionCookies) -> FormPage:
        """Follow redirects one by one, since each origin gets its own headers."""
        for _ in range(MAX_REDIRECTS + 1):
            if any(password in unquote_plus(request.url) for password in self._passwords if len(password) > 5):
                self._check_origin(request.url, "the sign-in form is redirected to")
            response = await self._send(replace(request, session=cookies, hosts=()))
            if response.status not in REDIRECT_STATUSES:
                return await _read(response)
            request = self._page_request(response.url)
        raise SourceError(f"the sign-in redirects more than {MAX_REDIRECTS} times.")

    def _page_request(self, url: str, headers: dict[str, str] | None = None) -> FetchRequest:
        origin = url_origin(url)
        own = self._headers if origin == self._site_origin else {}
        own = {name: value for name, value in own.items() if name.lower() != "accept"}
        all_headers = own | {"Accept": "text/html,*/*;q=0.8"} | (headers or {})
        # The operator named these origins, so they may be private, as a tool's may.
        return FetchRequest(
            str(request_url(url)), credentials=tuple(all_headers.items()), for_tool=origin in self._origins
        )

    def _check_origin(self, url: str, subject: str) -> None:
        with suppress(ValueError):
            if url_origin(url) in self._origins:
                return
        site = "://".join(urlsplit(url)[:2])
        raise SourceError(
            f"{subject} {site}, which is not the connection's url or `login.url`, so it does not get the password.",
            permanent=True,
        )


async def _read(document: Document) -> FormPage:
    return await asyncio.to_thread(read_form_page, document)


def _raise_if_unavailable(page: FormPage) -> None:
    cause = f"while I was signing in, {describe_status(page.status)}."
    if page.status == 429:
        raise SourceRateLimitError(cause, wait=page.retry_after)
    if page.status >= 500 or page.status == 408:
        raise SourceUnreachableError(cause, wait=page.retry_after)


def _csrf_headers(cookies: SessionCookies, url: str, meta: dict[str, str] | None = None) -> dict[str, str]:
    """Return the headers in which the site's scripts would repeat a token from a cookie or a meta tag."""
    values = cookies.values_for(request_url(url))
    headers = {header: unquote(values[name]) for name, header in _CSRF_COOKIES.items() if name in values}
    if token := (meta or {}).get("csrf-token") or (meta or {}).get("_csrf"):
        headers["X-CSRF-Token"] = token
    return {name: value for name, value in headers.items() if value.isascii() and value.isprintable()}
