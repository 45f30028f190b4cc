"""Which watches a command means: by number, by name, or all of one's own. No I/O."""

import re
from collections.abc import Callable

from bot.drawing.watches import watch_name
from bot.sentences.markup import as_typed
from bot.sentences.quotations import QUOTE_MARKS
from shared.errors import UserError
from shared.mandates import Mandate
from shared.text import did_you_mean, shorten

_NUMBER = r"#?[0-9]{1,9}"
_ONLY_NUMBERS = re.compile(rf"(?:watch(?:es)? )?({_NUMBER}(?:(?: ?, ?|,? and | +){_NUMBER})*)$", re.I)
# Where more words may follow, a space alone does not join numbers: the next one may be a time or a limit.
_LEADING_NUMBERS = re.compile(
    rf"(?:watch(?:es)? )?({_NUMBER}(?:(?: ?, ?|,? and ?| (?=#)){_NUMBER}(?!:[0-9]))*)(?=[ :,]|$)", re.I
)
_ALL = re.compile(r"(?:all(?: (?:of )?(?:mine|my watches))?|mine|everything)(?= |$)", re.I)
_ARTICLE = re.compile(r"^(?:the|my) (\S+(?:(?: \S+){1,3}?(?= (?:one|watch)\b))?)(?: (?:one|watch)\b)?", re.I)
_WORD = re.compile(rf"[{QUOTE_MARKS}]([^{QUOTE_MARKS}]*)[{QUOTE_MARKS}]|<[^>]*>|\S+")

WatchFinder = Callable[
    [int | None], list[Mandate]
]  # the watch of this number, or all, among those that the sender may see


def find_named_watches(
    words: str, user: str, find: WatchFinder, exactly: bool = False, alone: bool = False
) -> tuple[list[Mandate], str]:
    """The watches, and the words that follow. Unless `exactly`, a part of a name or an address will do.

    `alone` is for commands that take nothing but watches.
    """
    words = words.strip().removesuffix(".") if re.fullmatch(r"[#\d\s,]+\.", words) else words.strip()
    if not words:
        raise UserError("Which watch? Add its number or its name; `/watch list` has them.")
    if numbers := (alone and _ONLY_NUMBERS.match(words[:600])) or _LEADING_NUMBERS.match(words[:600]):
        ids = dict.fromkeys(int(number) for number in re.findall("[0-9]+", numbers[1]))
        return [_find_by_number(id_, find) for id_ in ids], _text_after(words, numbers.end())
    mandates = find(None)
    if every := _ALL.match(words):
        if own := [mandate for mandate in mandates if mandate.owner == user]:
            return own, _text_after(words, every.end())
        raise UserError("You have no watches of your own. `/watch list` shows your channels'.")
    if not any(words.casefold().startswith(watch_name(one.spec).casefold()) for one in mandates):
        words = _ARTICLE.sub(r"\1", words)
    return _find_by_name(words, mandates, exactly)


def find_by_source_word(word: str, mandates: list[Mandate]) -> list[Mandate]:
    """Those that have this word in their name, if they all read the same source."""
    found = [one for one in mandates if word.casefold() in re.findall(r"\w+", watch_name(one.spec).casefold())]
    return found if len({one.spec.source for one in found}) == 1 else []


def _find_by_number(id_: int, find: WatchFinder) -> Mandate:
    """One that the sender may not see is answered for as if there were none."""
    for mandate in find(id_) if id_ else ():
        return mandate
    raise UserError(f"There is no watch #{id_} among yours or your channels'. See `/watch list`.")


def _find_by_name(words: str, mandates: list[Mandate], exactly: bool) -> tuple[list[Mandate], str]:
    pieces = list(_WORD.finditer(words))[:12]
    for length in range(len(pieces), 0, -1):
        name = " ".join(as_typed(piece[1] or piece[0]) for piece in pieces[:length]).casefold().rstrip(".,:/")
        found = [one for one in mandates if name in _accepted_names(one)]
        if not found and length == 1 and not exactly and name:
            found = [one for one in mandates if name in watch_name(one.spec).casefold()]
        if len(found) == 1:
            return found, _text_after(words, pieces[length - 1].end())
        if found:
            raise UserError(f"That could be {' or '.join(f'#{one.id}' for one in found[:10])}. Use the number.")
    hint = did_you_mean(name, [one.spec.name.lower() for one in mandates if one.spec.name])
    advice = hint or ' `/watch list` has their numbers, and `/watch edit 7 named "…"` gives one a name.'
    raise UserError(f"No watch of yours or your channels' is called “{shorten(name, 100)}”.{advice}")


def _accepted_names(mandate: Mandate) -> tuple[str, ...]:
    name = watch_name(mandate.spec).casefold()
    return name, name.removesuffix(" in notion"), mandate.spec.masked_source.casefold().rstrip("/")


def _text_after(words: str, end: int) -> str:
    return words[end:].lstrip(":, ").strip()
