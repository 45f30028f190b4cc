"""Detect pages that are served instead of the requested one: bot checks, sign-in, consent, error and blank pages.

A phrase alone is never enough, because an article may quote it. It must be the title or heading of a page that has
little other content.
"""

import re
from urllib.parse import urlsplit

from shared.reading.errors import SourceAuthError, SourceError, SourceMissingError
from shared.text import shorten
from shared.watches import Spec
from worker.sources.base import BotCheckError, ErrorPageError, NotFoundPageError
from worker.sources.page import phrases
from worker.sources.page.view import PageView
from worker.sources.page.visible_text import absolute_url, element_lines

# In characters of visible text.
_MAX_BLOCK_PAGE_LENGTH = 10_000
_SHORT_PAGE_LENGTH = 1_200
_TINY_PAGE_LENGTH = 500

_META_REFRESH = re.compile(r"""<meta[^<>]{1,200}?content=["']?\d+\s*;\s*url=['"]?([^"'>\s]+)""", re.I)
_APP_ROOT_SELECTOR = "main,#root,#app,#__next,#__nuxt,#___gatsby,app-root,[ng-view],[ng-app]"
_HOME_PATH = re.compile(r"/*(?:(?:index|default|home|start)(?:\.\w+)?|[a-z]{2}(?:[-_][a-z]{2})?)?/*", re.I)


def reject_block_page(view: PageView) -> None:
    """Raise the matching SourceError if the page is not the one that was requested."""
    if (
        view.response.headers.get("cf-mitigated")
        or view.response.headers.get("x-amzn-waf-action")
        or _is_bot_check(view)
    ):
        raise bot_check_error()
    if _is_sign_in_page(view):
        raise sign_in_error(view.spec)
    if _is_consent_page(view):
        raise SourceError(
            "the site asks for consent to cookies instead of showing the page. "
            "Ask the operator for a connection with the consent cookie, then add `using CONNECTION`."
        )
    if (
        view.text_length < _MAX_BLOCK_PAGE_LENGTH
        and (heading := view.find_heading(phrases.NOT_FOUND_HEADING))
        and _is_shorter_than(view, _SHORT_PAGE_LENGTH)
    ):
        # Tasks hash the text of a SourceMissingError, so rewording these two would look like a change in the source.
        raise NotFoundPageError(f"the page says “{heading}”. Check its address.")
    if _was_redirected_home(view):
        raise SourceMissingError("it redirects to the site's home page. Check its address.")
    if view.text_length < _MAX_BLOCK_PAGE_LENGTH and (heading := _find_error_heading(view)):
        raise ErrorPageError(f"the site shows an error or maintenance page (“{heading}”).")


def reject_blank_page(view: PageView, frame: str | None) -> None:
    """Raise SourceError if the page is empty, only forwards, is made of frames or needs JavaScript."""
    if (
        view.text_length < 200
        and (refresh := _META_REFRESH.search(view.html))
        and not view.root.css_first("h1,table,ul")
    ):
        target = absolute_url(refresh[1], view.response.url)
        if target != absolute_url("", view.response.url) and "<noscript" not in view.html.lower():
            raise SourceError(f"the page only forwards to {shorten(target, 300)}. Watch that instead.", permanent=True)
    if view.text_length < _TINY_PAGE_LENGTH and view.root.css_first("frameset"):
        frames = (absolute_url(node.attrs.sget("src"), view.response.url) for node in view.root.css("frame[src]")[:3])
        names = shorten(" or ".join(frames), 300) or "one frame"
        raise SourceError(f"the page is made of frames. Watch {names} instead.", permanent=True)
    if not _is_blank(view):
        return
    if frame:
        raise SourceError(f"its content is in a frame. Watch {shorten(frame, 300)} instead.", permanent=True)
    if not view.spec.browser and (view.lines or re.search("<script", view.html, re.I)):
        raise SourceError("the page needs JavaScript to show its content. Add `in browser`.", permanent=True)
    raise SourceError("the page is empty." if view.html.strip() else "the response is empty.")


def bot_check_error() -> BotCheckError:
    return BotCheckError("the site shows a bot check instead of the page. Look for a feed or an API that it offers.")


def sign_in_error(spec: Spec) -> SourceAuthError:
    fix = (
        f"The login of the connection “{spec.using}” may have expired; ask the operator to renew it."
        if spec.using
        else "Ask the operator for a connection with a login, then add `using CONNECTION`."
    )
    return SourceAuthError(f"this is a sign-in page. {fix}", permanent=True)


def is_loading_placeholder(line: str) -> bool:
    return len(line) < 60 and bool(phrases.LOADING_PLACEHOLDER.fullmatch(line))


def browser_hint(spec: Spec) -> str:
    return "" if spec.browser else " If JavaScript fills it in, add `in browser`."


def _is_shorter_than(view: PageView, limit: int) -> bool:
    return view.text_length < limit or (view.text_length < _MAX_BLOCK_PAGE_LENGTH and view.main_length < limit)


def _was_redirected_to(view: PageView, pattern: re.Pattern[str]) -> bool:
    requested, final = (re.split("[?#]", url)[0] for url in (view.spec.source, view.response.url))
    return view.text_length < _MAX_BLOCK_PAGE_LENGTH and bool(pattern.search(final)) and not pattern.search(requested)


def _is_bot_check(view: PageView) -> bool:
    if view.text_length >= 3 * _SHORT_PAGE_LENGTH:
        return False
    if (
        not view.lines
        and phrases.BOT_SCRIPTS.search(view.html[:20_000])
        and not view.root.css_first(_APP_ROOT_SELECTOR)
    ):
        return True
    has_bot_heading = view.find_heading(phrases.BOT_HEADING) or any(map(phrases.BOT_LINE.match, view.headings))
    security_heading = view.find_heading(phrases.SECURITY_CHECK_HEADING)
    if security_heading and (view.main_lines == [security_heading] or any(map(phrases.BOT_TOPIC.search, view.lines))):
        has_bot_heading = True
    has_challenge = any(map(phrases.BOT_LINE.match, view.lines)) or (
        view.text_length < _TINY_PAGE_LENGTH and _has_bare_captcha(view)
    )
    if (
        has_bot_heading or security_heading or has_challenge or view.text_length < _TINY_PAGE_LENGTH
    ) and phrases.BOT_MARKUP.search(view.html):
        return True
    if view.root.css_first("textarea,input[type=email]"):  # a form with a captcha
        return False
    if has_bot_heading:
        return view.text_length < _SHORT_PAGE_LENGTH
    return has_challenge and view.text_length < _TINY_PAGE_LENGTH


def _has_bare_captcha(view: PageView) -> bool:
    """Return whether the page has a captcha but no form fields. Such a captcha guards the page, in any language."""
    fields = "select,input:not([type=hidden],[type=submit],[type=checkbox],[name*=captcha i])"
    return bool(view.main_content.css_first(phrases.CAPTCHA_SELECTOR)) and not view.main_content.css_first(fields)


def _is_sign_in_page(view: PageView) -> bool:
    if _was_redirected_to(view, phrases.SIGN_IN_URL):
        return True
    if view.text_length >= _MAX_BLOCK_PAGE_LENGTH:
        return False
    password = "input[type=password i]"
    if heading := view.find_heading(phrases.SIGN_IN_HEADING):
        if view.root.css_first(password) and view.main_content.css_first(password):
            max_extra_length = _SHORT_PAGE_LENGTH // 2
            return view.main_length < 2 * _SHORT_PAGE_LENGTH and not _has_content_beside_form(view, max_extra_length)
        if not phrases.REGISTRATION_HEADING.fullmatch(heading):
            min_length = 60 if view.main_content.css_first("form,input,button") else 1
            return view.main_length < _TINY_PAGE_LENGTH and not _has_content_beside_form(view, min_length)
    if view.root.css_first(password) and view.main_content.css_first(password):
        return not _has_content_beside_form(view, 20)
    return (
        view.text_length < _SHORT_PAGE_LENGTH
        and any(map(phrases.SIGN_IN_LINE.match, view.lines))
        and view.main_length < 200
    )


def _has_content_beside_form(view: PageView, min_length: int) -> bool:
    """Return whether the page has content other than its sign-in form.

    A sign-in page has its heading above the form. On an ordinary page with a login box, the heading follows the box.
    """
    content = view.main_content.clone()
    nodes = content.css("h1,input[type=password i]")
    if nodes and nodes[0].tag == "input" and nodes[-1].tag == "h1":
        return not phrases.SIGN_IN_HEADING.fullmatch(nodes[-1].text().strip())
    for node in content.css("form,label,button,a,h1,h2"):
        if node.tag != "form" or not node.css_first("h1,table"):  # ASP.NET wraps the whole page in a form
            node.decompose(recursive=False)
    text = " ".join(line for line in element_lines(content) if len(line) > 200 or not phrases.SIGN_IN_FORM.search(line))
    return len(text) >= min_length or (min_length <= 60 and bool(re.search(r"\d", text)))


def _is_consent_page(view: PageView) -> bool:
    if _was_redirected_to(view, phrases.CONSENT_URL):
        return True
    if view.text_length >= 3 * _SHORT_PAGE_LENGTH or not any(
        len(line) < 80 and phrases.CONSENT_BUTTON.search(line) for line in view.lines
    ):
        return False
    if not any(map(phrases.CONSENT_TOPIC.search, view.lines)):
        return False
    patterns = (phrases.CONSENT_TOPIC, phrases.CONSENT_BUTTON, phrases.CONSENT_CHOICE, phrases.CONSENT_HEADING)
    other_lines = [line for line in view.main_lines if not any(pattern.search(line) for pattern in patterns)]
    has_consent_heading = view.find_heading(phrases.CONSENT_HEADING) and not any(
        line in view.headings for line in other_lines[:-1]
    )
    has_only_site_name = not other_lines or (
        len(other_lines) == 1 and other_lines[0] in view.headings and not re.search(r"\d", other_lines[0])
    )
    return has_only_site_name or bool(has_consent_heading and view.root.css_first("h1"))


def _was_redirected_home(view: PageView) -> bool:
    requested = urlsplit(view.spec.source)
    final = urlsplit(view.response.url)
    same_site = (requested.hostname or "").removeprefix("www.") == (final.hostname or "").removeprefix("www.")
    return (
        same_site
        and not final.query
        and bool(_HOME_PATH.fullmatch(final.path))
        and not _HOME_PATH.fullmatch(requested.path)
    )


def _find_error_heading(view: PageView) -> str | None:
    heading = view.find_heading(phrases.ERROR_HEADING)
    if heading and re.fullmatch(r"\d+", heading) and heading == "".join(view.lines) != view.title:
        return None  # the page is just a number, such as a count
    if not heading and not is_status_page(view):
        heading = view.find_heading(phrases.SITE_DOWN_HEADING) or _find_error_sentence(view)
        if not heading and (maintenance_heading := view.find_heading(phrases.MAINTENANCE_HEADING)):
            heading = maintenance_heading if any(map(phrases.TRY_AGAIN_LATER.search, view.lines)) else None
    return heading if heading and _is_shorter_than(view, _TINY_PAGE_LENGTH + 200) else None


def is_status_page(view: PageView) -> bool:
    """Return whether this is a status page, on which an outage is the content and not an error."""
    return "status" in f"{view.title} {view.response.url} {view.lines[:1]}".lower() or bool(
        phrases.STATUS_PAGE_TOPIC.search(urlsplit(view.spec.source).path)
    )


def _find_error_sentence(view: PageView) -> str | None:
    """Return the error message that a short page opens with.

    A message below the page's own heading may be content, so it counts only if the page also says to try again later.
    """
    if not _is_shorter_than(view, _TINY_PAGE_LENGTH):
        return None
    lines = [line.replace("’", "'") for line in view.main_lines]
    lines = [line for line in lines if not phrases.APOLOGY_HEADING.fullmatch(line)]
    opening = lines[: 2 if any(map(phrases.TRY_AGAIN_LATER.search, lines)) else 1]
    return next((shorten(line, 150) for line in opening if phrases.ERROR_SENTENCE.search(line)), None)


def _is_blank(view: PageView) -> bool:
    if view.text_length >= _MAX_BLOCK_PAGE_LENGTH:
        return False
    app_root = view.root.css_first(_APP_ROOT_SELECTOR)
    if (
        app_root is not None
        and len(app_root.text()) < 2_000
        and all(map(_is_loading_or_js_notice, element_lines(app_root)))
    ):
        return all(_is_loading_or_js_notice(line) or line in view.headings for line in element_lines(view.main_content))
    other_lines = [line for line in view.lines[:20] if not _is_loading_or_js_notice(line)]
    return not other_lines or (len(view.lines) > len(other_lines) == 1 and other_lines[0] in view.headings)


def _is_loading_or_js_notice(line: str) -> bool:
    return is_loading_placeholder(line) or (len(line) < 300 and bool(phrases.JAVASCRIPT_REQUIRED.search(line)))
