"""Detect a wall, a queue or an error in any language, by comparing the page with what is known of it.

The sign is that most of the known content is gone at once. Under another heading, a new password field or captcha makes
that certain. Otherwise it may also be the real page, so the check fails only until it has stayed for some hours.
"""

import re
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from shared.reading.changes import Change
from shared.reading.errors import DoubtfulPageError
from shared.reading.matching import fold_text, has_any_phrase
from shared.text import shorten
from shared.watches import Spec
from worker.sources.base import History
from worker.sources.outline import PageOutline, line_checksums, sample_checksums
from worker.sources.page import phrases
from worker.sources.page.block_pages import bot_check_error, is_loading_placeholder, is_status_page, sign_in_error
from worker.sources.page.nodes import ancestor_finder
from worker.sources.page.selectors import is_loading
from worker.sources.page.view import PageView
from worker.sources.page.visible_text import element_lines

_MAX_SHARE_LEFT = 1 / 3  # of the known lines, for most of them to count as gone
_SHRINK_FACTOR = 4
# In characters of content that is not in links.
_SMALL_LENGTH = 1_500
_SMALL_INNER_LENGTH = 600  # within the known menus and footer
_MAX_WALL_LENGTH = 5_000
_MAX_NOTICE_LENGTH = 200

_FIELD_SELECTOR = (
    "select,textarea,input:not([type=hidden],[type=submit],[type=checkbox],[type=search],[name*=captcha i])"
)
_WALL_HEADINGS = (
    phrases.BOT_HEADING,
    phrases.SIGN_IN_HEADING,
    phrases.CONSENT_HEADING,
    phrases.NOT_FOUND_HEADING,
    phrases.ERROR_HEADING,
    phrases.SITE_DOWN_HEADING,
)
_EMPTIED_LIST = re.compile(
    r"\W*(?:no(?! (?:se|es|está|ha|hemos|podemos|puede)\b)|0|keine?|aucune?|geen|nessun\w?|ningun\w?|inga|brak|нет)\b",
    re.I,
)
# These search text in lower case, which is several times faster than ignoring case.
_ERROR_SENTENCE = re.compile(phrases.ERROR_SENTENCE.pattern)
_PART_FAILED = re.compile(phrases.PART_FAILED.pattern)


class _Kept(NamedTuple):
    """What a page that lost most of its content still has of the known one."""

    heading: bool
    title: bool
    surroundings: bool


def outline_of(view: PageView, awaited: list[str], known: PageOutline | None) -> PageOutline:
    """Summarise a page for the next check. `awaited` has the lines of the part that `when gone` waits on."""
    checksums = tuple(line_checksums(awaited[:10]))
    details = {
        "title": view.title[:150],
        "has_password_field": view.has_password_field,
        "has_captcha": view.has_captcha,
        "awaited": checksums,
        "lookalikes": len(_lookalikes(view.lines, checksums)) - len(_lookalikes(awaited, checksums)),
    }
    # Finding the main content takes time, so a full sample is kept while all its lines are there.
    if known and known.is_full and known.heading in ("", *view.headings) and view.share_left(known.content) == 1:
        return known.model_copy(update=details)
    selected = set(awaited)
    rest = [line for line in view.main_lines if line not in selected] if selected else []
    samples = sample_checksums(rest or view.main_lines, view.surrounding_lines)
    return PageOutline(heading=view.main_heading[:150], length=view.main_length, **samples).model_copy(update=details)


def reject_replaced_page(view: PageView, history: History) -> None:
    """Raise SourceError if something else has taken the place of the known page."""
    known = history.outline
    if known is None or not known.content:
        return
    if view.share_left(known.content) > _MAX_SHARE_LEFT or view.prose_length > _MAX_WALL_LENGTH:
        return
    kept = _Kept(
        heading=bool(known.heading) and _without_digits(known.heading) == _without_digits(view.main_heading),
        title=_share_a_word(known.title, view.title),
        surroundings=view.share_left(known.surroundings) > _MAX_SHARE_LEFT,
    )
    # A page whose content changes every day may have a sign-in box, or a form with a captcha, for good.
    is_same_site = kept.surroundings or kept.heading or (kept.title and not known.surroundings)
    asks_for_password = view.has_password_field and not (known.has_password_field and is_same_site)
    if asks_for_password and kept.heading:  # a booking form may ask to choose one
        asks_for_password = _has_sign_in_form(view.root)
    has_challenge = view.has_captcha and not known.has_captcha and _has_bare_captcha(view.root)
    if view.prose_length < _SMALL_LENGTH and not kept.heading:
        if asks_for_password:
            raise sign_in_error(view.spec)
        if has_challenge:
            raise bot_check_error()
    if not history.accepts_replacement and (asks_for_password or has_challenge or _looks_like_wall(view, known, kept)):
        raise _doubt("most of the page is gone", view.prose_lines or view.lines)


def reject_replaced_part(view: PageView, parts: list[LexborNode], history: History) -> None:
    """Raise DoubtfulPageError if the selected part has gained a sign-in form or a captcha that guards it."""
    known = history.outline
    if known is None or history.accepts_replacement:
        return
    if (view.has_password_field and not known.has_password_field and any(map(_has_sign_in_form, parts))) or (
        view.has_captcha and not known.has_captcha and any(map(_has_bare_captcha, parts))
    ):
        raise _doubt("the selected part is gone", [line for part in parts[:5] for line in element_lines(part)])


def reject_passing_error(changes: list[Change], spec: Spec, history: History) -> None:
    """Raise DoubtfulPageError if an error message or “Loading…” has taken the place of some content.

    This happens when one box of a page fails. For `when gone` it would look like the awaited event.
    """
    if history.accepts_replacement or spec.test not in (None, "gone") or spec.new_only:
        return
    added = [change.new for change in changes[:50] if change.new]
    # A line that still starts as before was edited, and not replaced.
    errors = [
        change.new for change in changes[:50] if change.new[:8] != change.old[:8] and _is_error_notice(change.new)
    ]
    if not errors or not any(change.old and not _is_error_notice(change.old) for change in changes[:50]):
        return
    is_all_that_came = len(errors) == len(added) or (spec.select and len("".join(added)) < _MAX_NOTICE_LENGTH)
    if spec.condition:  # an error in another box must not delay the awaited event
        is_doubtful = any(has_any_phrase(change.old, spec.condition.words) for change in changes[:50])
    else:
        is_doubtful = bool(is_all_that_came) and not phrases.STATUS_PAGE_TOPIC.search(spec.source)
    if is_doubtful:
        raise _doubt("a part of the page is gone", errors)


def confirm_element_gone(view: PageView, history: History) -> None:
    """Raise DoubtfulPageError unless the known page is still there, with only the awaited element missing."""
    known = history.outline
    if history.accepts_replacement or known is None or not known.awaited:
        return
    if len(lookalikes := _lookalikes(view.lines, known.awaited)) > known.lookalikes:
        raise _doubt(f"“{view.spec.select}” is gone", lookalikes)
    has_heading = known.heading and known.heading == view.main_heading[:150]
    if not has_heading and view.share_left(known.content) < 0.5:
        raise _doubt("most of the page is gone", view.prose_lines or view.lines)


def _looks_like_wall(view: PageView, known: PageOutline, kept: _Kept) -> bool:
    has_shrunk = view.main_length * _SHRINK_FACTOR < known.length and known.length > _MAX_NOTICE_LENGTH
    is_emptied_list = view.title[:150] == known.title and any(map(_EMPTIED_LIST.match, view.main_lines[:3]))
    if kept.heading:  # it is the same page, but a restock or the like does not leave it nearly empty
        is_bare = view.main_lines == [view.main_heading] and is_loading(view.root)
        return is_bare or (view.spec.test == "gone" and has_shrunk and not is_emptied_list)
    if _is_awaited(view, known):
        return False
    if is_emptied_list or (view.spec.test != "gone" and is_status_page(view) and (kept.surroundings or kept.title)):
        return False
    if any(map(view.find_heading, _WALL_HEADINGS)) and view.title[:150] != known.title:
        return True
    if view.prose_length > (_SMALL_INNER_LENGTH if kept.surroundings else _SMALL_LENGTH) and not _has_lone_button(view):
        return False
    if view.main_length > 2 * known.length and len(view.root.css("a[href]")) >= 3:
        return False  # a placeholder has become the real site
    lost_surroundings = len(known.surroundings) >= 3 and not kept.surroundings
    lost_heading = bool(known.heading) and not view.main_heading
    lost_title = bool(known.title) and not kept.title and not kept.surroundings
    # A page of one line is a sign, such as “Coming soon”, and is meant to be replaced.
    return has_shrunk or lost_surroundings or (len(known.content) > 1 and (lost_heading or lost_title))


def _is_awaited(view: PageView, known: PageOutline) -> bool:
    """Return whether the watch waits for this: the end of a page titled “Coming soon”, or words that it now has."""
    condition = view.spec.condition
    if condition is None or condition.test not in ("gone", "contains"):
        return False
    text = f"{known.title}\n{known.heading}" if condition.test == "gone" else "\n".join(view.main_lines)
    return has_any_phrase(text, condition.words)


def _has_sign_in_form(node: LexborNode) -> bool:
    """Return whether an element has a form that asks for a password and little else."""
    password = node.css_first("input[type=password i]:not([autocomplete=new-password])")
    return password is not None and len(_form_around(password, node).css(_FIELD_SELECTOR)) <= 2


def _has_bare_captcha(node: LexborNode) -> bool:
    """Return whether an element has a captcha that does not belong to a form with fields."""
    captcha = node.css_first(phrases.CAPTCHA_SELECTOR)
    return captcha is not None and not _form_around(captcha, node).css_first(_FIELD_SELECTOR)


def _form_around(node: LexborNode, default: LexborNode) -> LexborNode:
    return ancestor_finder(lambda ancestor: ancestor.tag == "form")(node) or default


def _has_lone_button(view: PageView) -> bool:
    return 0 < len(view.root.css("button,input[type=submit]")) <= 3 and len(view.root.css("a[href]")) < 15


def _is_error_notice(text: str) -> bool:
    if not 0 < len(text) <= _MAX_NOTICE_LENGTH:
        return False
    text = text.replace("’", "'").lower()
    if error := _ERROR_SENTENCE.search(text):
        # “The lift is shut because of a technical problem” is news about the lift.
        return not error[0].startswith("techni") or bool(phrases.TRY_AGAIN_LATER.search(text))
    is_unfinished = len(text) < 40 and text.endswith(("…", "...")) and not text.startswith("…")  # “Caricamento…”
    return (
        is_unfinished
        or is_loading_placeholder(text)
        or bool(_PART_FAILED.search(text) or phrases.BOT_LINE.match(text) or phrases.SIGN_IN_LINE.match(text))
    )


def _lookalikes(lines: list[str], awaited: tuple[int, ...]) -> list[str]:
    """Return the lines that may stand in the place of the awaited element: its own text, or an error."""
    if not awaited:
        return []
    pairs = zip(lines, line_checksums(lines), strict=True)
    return [line for line, checksum in pairs if checksum in awaited or _is_error_notice(line)]


def _without_digits(text: str) -> str:
    return re.sub(r"\d", "", text[:150])


def _share_a_word(first: str, second: str) -> bool:
    words = [set(re.findall(r"[^\W\d]{4,}", fold_text(title[:150]))) for title in (first, second)]
    return first == second[:150] or bool(words[0] & words[1])


def _doubt(what: str, lines: list[str]) -> DoubtfulPageError:
    quote = shorten(" · ".join(lines[:5]), 150).rstrip(".")
    return DoubtfulPageError(
        f"{what}, and in its place it says “{quote}”. That may be an error or a queue. "
        f"If it stays for {DoubtfulPageError.HOURS} hours, it will count as the real page."
    )
