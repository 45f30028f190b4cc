"""Recognise what is laid over a page or added to it: consent dialogs, newsletter forms and other sites' widgets.

A cookie policy or a recipe has the same names as a consent dialog, so a name alone is never enough.
"""

import re

from selectolax.lexbor import LexborNode

from worker.sources.page import phrases

# What other sites' scripts add or replace, if they load in time.
WIDGET_SELECTOR = "a.twitter-timeline,div#goog-gt-tt"
WIDGET_NAME = re.compile(r"(?<!\S)(?:twitter-timeline|goog-gt-tt)(?!\S)")

# In characters.
_MAX_BOX_LENGTH = 800
_MAX_CONSENT_LENGTH = 20_000  # a consent dialog lists its vendors

_CONSENT = re.compile(r"cookie|consent|gdpr|onetrust", re.I)
_CONSENT_NAME = re.compile(r"(?<!\S)(?:\w{1,3}[-_])?(?:cookie|consent|gdpr)", re.I)
_CONSENT_BANNER = re.compile(r"banner|bar\b|notice|popup|modal|dialog|overlay|sdk", re.I)
_NEWSLETTER_FORM = re.compile(r"newsletter[-_]*(?:sign-?up|subscri|pop-?up|modal)", re.I)


def is_popup(node: LexborNode, names: str, *, is_dialog: bool, is_in_content: bool) -> bool:
    """Judge an element by its `names`, which are its id and classes, and by what it holds."""
    if is_dialog or "fixed" in names.split():
        if _CONSENT.search(node.text()) and _is_consent_banner(node, is_in_content=is_in_content):
            return True
    elif _CONSENT.search(names):
        return _is_named_consent_banner(node, names, is_in_content=is_in_content)
    if _NEWSLETTER_FORM.search(names):
        return not is_in_content and _is_sign_up_form(node)
    return bool(WIDGET_NAME.search(names))


def _is_consent_banner(node: LexborNode, *, is_in_content: bool) -> bool:
    has_control = node.css_first("button" if is_in_content else "a,button,input")
    return bool(has_control) and len(node.text(strip=True)) < _MAX_CONSENT_LENGTH


def _is_named_consent_banner(node: LexborNode, names: str, *, is_in_content: bool) -> bool:
    is_short = len(node.text(strip=True)) < _MAX_BOX_LENGTH
    if _CONSENT_BANNER.search(names):
        return _is_consent_banner(node, is_in_content=is_in_content) and (is_short or _has_consent_button(node))
    if is_in_content or not _CONSENT_NAME.search(names) or node.css_first("table"):
        return False
    return is_short and bool(node.css_first("button,a"))


def _has_consent_button(node: LexborNode) -> bool:
    return any(phrases.CONSENT_BUTTON.search(control.text()[:40]) for control in node.css("a,button")[:50])


def _is_sign_up_form(node: LexborNode) -> bool:
    has_field = node.css_first("input[type=email i],input[name*=mail i]")
    return bool(has_field) and len(node.css("a")) < 4 and len(node.text(strip=True)) < _MAX_BOX_LENGTH
