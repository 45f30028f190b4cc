"""Decide which form signs in, what the site answered to it, and whether a page asks to sign in. No I/O."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from shared.interfaces.connection import url_origin
from shared.reading.errors import SourceError
from shared.text import join_words, shorten
from worker.web.client import describe_status
from worker.web.sign_in.forms import Form, FormPage

USE_A_COOKIE = "The operator can copy the cookie from a browser into `read_headers_env` instead."

_SIGN_IN = re.compile(r"log.?[io]n|sign.?in|session|auth|anmeld", re.IGNORECASE)
_OTHER_PURPOSE = re.compile(r"regist|sign.?up|newsletter|subscri|search|forgot|reset|change", re.IGNORECASE)
_SECOND_FACTOR = re.compile(
    r"(?<![a-z])(?:t?otp|2fa|mfa)(?![a-z])|two.?(?:factor|step)|one.?time.?(?:code|pass)|webauthn|authenticator"
    r"|(?:verification|security|sms|digit).?code",
    re.IGNORECASE,
)
_WRONG = r"(?:invalid|incorrect|wrong|bad|failed|locked|falsch|ungültig|fehlgeschlagen)"
_CREDENTIAL = r"(?:passwor[dt]|credentials|log.?in|sign.?in|account|kennwort|anmeldung)"
_REFUSAL = re.compile(rf"{_WRONG}\W+(?:\w+\W+){{0,3}}{_CREDENTIAL}|{_CREDENTIAL}\W+(?:\w+\W+){{0,2}}{_WRONG}", re.I)
_SHORT_PAGE_LENGTH = 300  # characters; such a page may be only a notice
_SIGNED_OUT_STATUSES = (401, 419, 440)  # the last two are Laravel's and Microsoft's for an expired session


def choose_form(page: FormPage, names: set[str]) -> Form:
    """Return the form for these fields, or the first step of one that asks for the password later.

    Raise SourceError if there is none that can be submitted.
    """
    with_password = [form for form in page.forms if any(field.name for field in form.password_fields)]
    candidates = [form for form in page.forms if names <= form.names] or [
        form for form in page.forms if not page.has_password_field and _is_first_step(form, names)
    ]
    if not candidates and with_password:
        raise _unknown_field_error(max(with_password, key=lambda form: _rank(form, names)), names)
    form = max(candidates, key=lambda form: _rank(form, names), default=None)
    if form is None or _needs_javascript(form):
        raise SourceError(
            f"the sign-in page has no form that works without JavaScript. Check `login.url`. {USE_A_COOKIE}",
            permanent=True,
        )
    if form.has_captcha:
        raise SourceError(f"the sign-in form has a captcha, which I do not solve. {USE_A_COOKIE}", permanent=True)
    return form


def _is_first_step(form: Form, names: set[str]) -> bool:
    return any(field.name in names for field in form.text_fields) and (
        bool(_SIGN_IN.search(form.description)) or not _OTHER_PURPOSE.search(form.description)
    )


def _rank(form: Form, names: set[str]) -> tuple[int, ...]:
    """A form for registering may have the same fields, but it has more of them, or says what it is for."""
    return (
        len(names & form.names),
        len(form.password_fields) == 1,
        bool(_SIGN_IN.search(form.description)) - bool(_OTHER_PURPOSE.search(form.description)),
        -sum(field.name not in names for field in form.text_fields),
        all(field.autocomplete != "new-password" for field in form.password_fields),
    )


def _needs_javascript(form: Form) -> bool:
    """Without a method and an action, a browser would put the password into the page's own address."""
    return form.action.lower().startswith("javascript:") or (not form.method and form.action in ("", "#"))


def _unknown_field_error(form: Form, names: set[str]) -> SourceError:
    missing = join_words([f"“{name}”" for name in sorted(names - form.names)], "or")
    visible = dict.fromkeys(field.name for field in form.fields if field.name and field.type != "hidden")
    fields = shorten(join_words([f"“{name}”" for name in visible], "and"), 200)
    return SourceError(
        f"the sign-in form has no field {missing}. Its fields are {fields}. The operator sets them in `login.fields`.",
        permanent=True,
    )


@dataclass(frozen=True)
class SignInPage:
    """What the site's sign-in page looked like when it was last loaded."""

    urls: tuple[str, ...]  # as configured, and after redirects
    action: str
    names: frozenset[str]  # the fields that are typed into its form
    password_count: int
    has_sign_out: bool  # some sites show that link to everyone

    def is_at(self, url: str) -> bool:
        return any(_is_same_page(url, own) for own in self.urls)

    def is_shown_by(self, page: FormPage, requested: str) -> bool:
        """Return whether the site answered a request with its sign-in page, or with a redirect that ends there."""
        if page.status in _SIGNED_OUT_STATUSES or self.has_form_in(page):
            return True
        if page.forwards_to and self.is_at(page.resolve(page.forwards_to)):
            return True
        # The form may be on the home page, which someone who is signed in sees without it.
        may_be_home = page.status == 200 and page.is_html and not page.has_password_field
        return self.is_at(page.url) and not self.is_at(requested) and not may_be_home

    def has_form_in(self, page: FormPage) -> bool:
        """A form that changes or confirms the password does not count."""
        if self.shows_signed_in(page):
            return False
        return any(
            self.names <= form.names
            and len(form.password_fields) == self.password_count
            and (self._posts_here(page, form) or self.is_at(page.url))
            for form in page.forms
        )

    def shows_signed_in(self, page: FormPage) -> bool:
        return page.has_sign_out and not self.has_sign_out

    def may_be_for_visitors(self, page: FormPage, requested: str) -> bool:
        """Return whether the response could be what the site shows to someone who is not signed in.

        Many sites hide a page behind a 404, lead to their home page, or show less of it.
        """
        if self.shows_signed_in(page):
            return False
        return (
            page.status in (403, 404, 410)
            or not _is_same_page(page.url, requested)
            or page.has_password_field
            or (page.status == 200 and page.is_html and len(page.text) < _SHORT_PAGE_LENGTH)
            or any(self.is_at(page.resolve(link)) for link in page.links if _SIGN_IN.search(link))
        )

    def _posts_here(self, page: FormPage, form: Form) -> bool:
        action = page.resolve(form.action)
        return (not form.action and self.password_count > 0) or self.is_at(action) or _is_same_path(action, self.action)

    def find_refusal(self, page: FormPage, was_redirected: bool) -> str | None:
        """Return why the page that followed the form shows that the sign-in failed, or None."""
        if _asks_for_second_factor(page):
            return f"the site asks for a second factor after the password, which I cannot give. {USE_A_COOKIE}"
        if self.has_form_in(page):
            if any(form.has_captcha for form in page.forms if self.names <= form.names):
                return "the site refused the sign-in, and now shows a captcha."
            return "the site refused the user name or password."
        if page.status == 401 or (page.status >= 400 and not was_redirected):
            return f"the site refused the sign-in: {describe_status(page.status)}."
        if len(page.text) < _SHORT_PAGE_LENGTH and _REFUSAL.search(page.text) and not self.shows_signed_in(page):
            return "the site refused the user name or password."
        return None


def _asks_for_second_factor(page: FormPage) -> bool:
    if _SECOND_FACTOR.search(urlsplit(page.url).path):
        return True
    only_fields = [form.text_fields[0] for form in page.forms if len(form.text_fields) == 1]
    return any(
        _SECOND_FACTOR.search(f"{field.name} {field.autocomplete}")
        or (field.name.lower() in ("code", "token", "passcode") and _SECOND_FACTOR.search(page.text[:2000]))
        for field in only_fields
    )


def _is_same_path(url: str, other: str) -> bool:
    try:
        # Java's servers append the session id to a path, after a semicolon.
        path, other_path = (urlsplit(each).path.partition(";")[0].rstrip("/") for each in (url, other))
        return path == other_path and url_origin(url) == url_origin(other)
    except ValueError:
        return False


def _is_same_page(url: str, other: str) -> bool:
    """Return whether `url` is `other`, perhaps with more parameters, such as where to go next."""
    return _is_same_path(url, other) and set(parse_qsl(urlsplit(other).query)) <= set(parse_qsl(urlsplit(url).query))
