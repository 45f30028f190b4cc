"""Pages that stand in the place of the one that was asked for.

No phrase is enough alone: an article may quote it. It has to be what the page calls itself, on a page with little else.
"""

import re
from urllib.parse import urlsplit

from shared.text import shorten
from shared.watches import Spec
from worker.failures import Missing, Refusal, Unreadable
from worker.sources.base import BotCheck, ErrorPage, NotFoundPage
from worker.sources.page import phrases
from worker.sources.page.layout import absolute, lines_of
from worker.sources.page.view import View

# In characters of visible text.
_WITH_SURROUNDINGS = 10_000
_SHORT = 1_200
_BRIEF = 500

_REFRESH = re.compile(r"""<meta[^<>]{1,200}?content=["']?\d+\s*;\s*url=['"]?([^"'>\s]+)""", re.I)
_MOUNTS = "main,#root,#app,#__next,#__nuxt,#___gatsby,app-root,[ng-view],[ng-app]"
_HOME = re.compile(r"/*(?:(?:index|default|home|start)(?:\.\w+)?|[a-z]{2}(?:[-_][a-z]{2})?)?/*", re.I)


def refuse_walls(view: View) -> None:
    if view.answer.headers.get("cf-mitigated") or view.answer.headers.get("x-amzn-waf-action") or _is_bot_check(view):
        raise BotCheck("the site shows a bot check instead of the page. Look for a feed or an API that it offers.")
    if _is_sign_in(view):
        fix = (
            f"The login of the connection “{view.spec.using}” may have expired; ask the operator to renew it."
            if view.spec.using
            else "Ask the operator for a connection with a login, then add `using CONNECTION`."
        )
        raise Refusal(f"this is a sign-in page. {fix}", hopeless=True)
    if _is_consent(view):
        raise Unreadable(
            "the site asks for consent to cookies instead of showing the page. "
            "Ask the operator for a connection with the consent cookie, then add `using CONNECTION`."
        )
    if view.size < _WITH_SURROUNDINGS and (heading := view.says(phrases.NOT_FOUND)) and _is_within(view, _SHORT):
        raise NotFoundPage(f"the page says “{heading}”. Check its address.")
    if _leads_home(view):
        raise Missing("it redirects to the site's home page. Check its address.")
    if view.size < _WITH_SURROUNDINGS and (heading := _error_heading(view)):
        raise ErrorPage(f"the site shows an error or maintenance page (“{heading}”).")


def refuse_blank(view: View) -> None:
    """A page with nothing on it yet."""
    if view.size < 200 and (refresh := _REFRESH.search(view.html)) and not view.root.css_first("h1,table,ul"):
        target = absolute(refresh[1], view.answer.url)
        if target != absolute("", view.answer.url) and "<noscript" not in view.html.lower():
            raise Unreadable(f"the page only forwards to {shorten(target, 300)}. Watch that instead.", hopeless=True)
    if view.root.css_first("frameset"):
        raise Unreadable("the page is made of frames. Watch the address of one frame instead.", hopeless=True)
    if not _is_blank(view):
        return
    if not view.spec.browser and (view.lines or re.search("<script", view.html, re.I)):
        raise Unreadable("the page needs JavaScript to show its content. Add `in browser`.", hopeless=True)
    raise Unreadable("the page is empty." if view.html.strip() else "the server's answer was empty.")


def is_placeholder(line: str) -> bool:
    return len(line) < 60 and bool(phrases.PLACEHOLDER.fullmatch(line))


def needs_browser(spec: Spec) -> str:
    return "" if spec.browser else " If JavaScript fills it in, add `in browser`."


def _is_within(view: View, limit: int) -> bool:
    return view.size < limit or (view.size < _WITH_SURROUNDINGS and view.core_size < limit)


def _was_sent_to(view: View, address: re.Pattern[str]) -> bool:
    asked, reached = (re.split("[?#]", url)[0] for url in (view.spec.source, view.answer.url))
    return view.size < _WITH_SURROUNDINGS and bool(address.search(reached)) and not address.search(asked)


def _is_bot_check(view: View) -> bool:
    if view.size >= 3 * _SHORT:
        return False
    if not view.lines and phrases.BOT_SCRIPTS.search(view.html[:20_000]) and not view.root.css_first(_MOUNTS):
        return True
    named = view.says(phrases.BOT_HEADING) or any(map(phrases.BOT_LINE.match, view.headings))
    doubtful = view.says(phrases.CHECK_HEADING)
    if doubtful and (view.core_lines == [doubtful] or any(map(phrases.BOT_TOPIC.search, view.lines))):
        named = True
    asks = any(map(phrases.BOT_LINE.match, view.lines)) or (view.size < _BRIEF and _has_bare_captcha(view))
    if (named or doubtful or asks or view.size < _BRIEF) and phrases.BOT_MARKUP.search(view.html):
        return True
    if view.root.css_first("textarea,input[type=email]"):  # a form with a captcha
        return False
    return bool(view.size < _SHORT if named else asks and view.size < _BRIEF)


def _has_bare_captcha(view: View) -> bool:
    """One that guards no form of the page's own guards the page, in whatever language."""
    fields = "select,input:not([type=hidden],[type=submit],[type=checkbox],[name*=captcha i])"
    return bool(view.core.css_first(phrases.CAPTCHA)) and not view.core.css_first(fields)


def _is_sign_in(view: View) -> bool:
    if _was_sent_to(view, phrases.SIGN_IN_ADDRESS):
        return True
    if view.size >= _WITH_SURROUNDINGS:
        return False
    password = "input[type=password i]"
    if heading := view.says(phrases.SIGN_IN_HEADING):
        if view.root.css_first(password) and view.core.css_first(password):
            return view.core_size < 2 * _SHORT and not _has_content_beside_form(view, _SHORT // 2)
        if not phrases.REGISTRATION.fullmatch(heading):
            least = 60 if view.core.css_first("form,input,button") else 1
            return view.core_size < _BRIEF and not _has_content_beside_form(view, least)
    if view.root.css_first(password) and view.core.css_first(password):
        return not _has_content_beside_form(view, 20)
    return view.size < _SHORT and any(map(phrases.SIGN_IN_LINE.match, view.lines)) and view.core_size < 200


def _has_content_beside_form(view: View, least: int) -> bool:
    """A wall has its heading above the form. A login box is followed by the heading of the page that it is on."""
    rest = view.core.clone()
    order = rest.css("h1,input[type=password i]")
    if order and order[0].tag == "input" and order[-1].tag == "h1":
        return not phrases.SIGN_IN_HEADING.fullmatch(order[-1].text().strip())
    for node in rest.css("form,label,button,a,h1,h2"):
        if node.tag != "form" or not node.css_first("h1,table"):  # ASP.NET wraps the whole page in a form
            node.decompose(recursive=False)
    text = " ".join(line for line in lines_of(rest) if len(line) > 200 or not phrases.SIGN_IN_FORM.search(line))
    return len(text) >= least or (least <= 60 and bool(re.search(r"\d", text)))


def _is_consent(view: View) -> bool:
    if _was_sent_to(view, phrases.CONSENT_ADDRESS):
        return True
    if view.size >= 3 * _SHORT or not any(
        len(line) < 80 and phrases.CONSENT_BUTTON.search(line) for line in view.lines
    ):
        return False
    if not any(map(phrases.CONSENT_TOPIC.search, view.lines)):
        return False
    kinds = (phrases.CONSENT_TOPIC, phrases.CONSENT_BUTTON, phrases.CONSENT_CHOICE, phrases.CONSENT_HEADING)
    others = [line for line in view.core_lines if not any(kind.search(line) for kind in kinds)]
    named = view.says(phrases.CONSENT_HEADING) and not any(line in view.headings for line in others[:-1])
    only_a_name = not others or (len(others) == 1 and others[0] in view.headings and not re.search(r"\d", others[0]))
    return only_a_name or bool(named and view.root.css_first("h1"))


def _leads_home(view: View) -> bool:
    asked, reached = urlsplit(view.spec.source), urlsplit(view.answer.url)
    same_site = (asked.hostname or "").removeprefix("www.") == (reached.hostname or "").removeprefix("www.")
    return same_site and not reached.query and bool(_HOME.fullmatch(reached.path)) and not _HOME.fullmatch(asked.path)


def _error_heading(view: View) -> str | None:
    heading = view.says(phrases.ERROR)
    if heading and re.fullmatch(r"\d+", heading) and heading == "".join(view.lines) != view.title:
        return None  # a page that is only a count
    if not heading and not _reports_trouble(view):
        heading = view.says(phrases.CLOSED) or _excuse(view)
        if not heading and (named := view.says(phrases.MAINTENANCE)):
            heading = named if any(map(phrases.COME_BACK.search, view.lines)) else None
    return heading if heading and _is_within(view, _BRIEF + 200) else None


def _reports_trouble(view: View) -> bool:
    """On a page that is there to tell of outages, one is the news."""
    return "status" in f"{view.title} {view.answer.url} {view.lines[:1]}".lower() or bool(
        phrases.TROUBLE.search(urlsplit(view.spec.source).path)
    )


def _excuse(view: View) -> str | None:
    """Below a heading of the page's own, it may be the news unless it also asks the visitor to come back."""
    if not _is_within(view, _BRIEF):
        return None
    lines = [line.replace("’", "'") for line in view.core_lines]
    lines = [line for line in lines if not phrases.ALAS.fullmatch(line)]
    opening = lines[: 2 if any(map(phrases.COME_BACK.search, lines)) else 1]
    return next((shorten(line, 150) for line in opening if phrases.EXCUSE.search(line)), None)


def _is_blank(view: View) -> bool:
    if view.size >= _WITH_SURROUNDINGS:
        return False
    mount = view.root.css_first(_MOUNTS)
    unfilled = mount is not None and all(map(_is_stand_in, lines_of(mount) if len(mount.text()) < 2_000 else ["full"]))
    if unfilled:
        return all(_is_stand_in(line) or line in view.headings for line in view.core_lines)
    others = [line for line in view.lines[:20] if not _is_stand_in(line)]
    return not others or (len(view.lines) > len(others) == 1 and others[0] in view.headings)


def _is_stand_in(line: str) -> bool:
    return is_placeholder(line) or (len(line) < 300 and bool(phrases.NO_SCRIPT.search(line)))
