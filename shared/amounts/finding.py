"""Finding the amounts in a text."""

import re
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from shared.amounts.currencies import _CURRENCY, _CURRENCY_CODE, _LETTER, currency_of, is_same_currency
from shared.amounts.rates import _rate_after, _rate_before
from shared.values import Value


class Amount(Value):
    number: Decimal
    currency: str | None = None  # an ISO code, or a sign that several currencies share
    per: str | None = None  # "month" in “49 €/Monat”
    written: str
    among_words: bool = False  # and not written like money, as in “Only 3 left”


class _AmountInContext(NamedTuple):
    """An amount, and the words between it and its neighbours."""

    amount: Amount
    before: str
    after: str


_CONTEXT_LENGTH = 60
_INVISIBLE = re.compile("[\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_SPACES = re.compile(r"[^\S\n]+")
_ZERO_DIGITS = (0x660, 0x6F0, 0x966, 0x9E6, 0xE50)  # Arabic, Persian, Devanagari, Bengali and Thai
# One character for one, so that a match also marks its place in the text as it was written.
_TO_ASCII = str.maketrans("٫٬’‘ʼ´−–—‑‒٪￥￡￦", ".'''''-----%¥£₩")
_TO_ASCII |= {zero + digit: ord("0") + digit for zero in _ZERO_DIGITS for digit in range(10)}
_TO_ASCII |= {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}

_SCALES = {"k": 3, "tsd": 3, "万": 4, "lakh": 5, "m": 6, "mio": 6, "million": 6, "crore": 7, "億": 8}
_SCALES |= {"b": 9, "bn": 9, "mrd": 9, "billion": 9}
_MONTH = r"""(?i:jan(?:uary?)?|feb(?:ruary?)?|mar(?:ch)?|märz|apr(?:il)?|ma[yi]|ju[nl][eiy]?|aug(?:ust)?
    |sept?(?:ember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?)\b\.?"""
_RATING = r"(?i:stars?\b|sterne|out\ of|von\ 5|/\ ?5\b|★)"
_NOT_MONEY = rf"(?![.,]?\d|\ ?{_CURRENCY}(?!\ ?\d))"
_NOT_AN_AMOUNT = rf"""
      \d{{1,4}}(?P<dash>[-/])\d\d?(?P=dash)\d{{2,4}}(?!\d) | \d\d?(?::\d\d){{1,2}} | [0-3]\d\.[01]\d\.(?![\d-])
    | (?:[0-3]?\d(?:\.|st|nd|rd|th)?\ {_MONTH} | \b{_MONTH}\ [0-3]?\d(?:st|nd|rd|th)?{_NOT_MONEY})
      (?:,?\ (?:19|20)\d\d{_NOT_MONEY})?
    | \b{_MONTH}\ (?:19|20)\d\d{_NOT_MONEY}
    | (?:360|480|576|720|1080|1440|2160|4320)p\b(?:[\ /]\d\d\d?p\b)? | (?:[468]K|U?HD)[\ /]\d\d\d?p\b  # video
"""
_AMOUNT = re.compile(
    rf"""
    (?<!\d)(?<!\d[.,])(?:{_NOT_AN_AMOUNT})
    | (?P<minus>(?<![\w.,%-])-)?
      (?: (?P<prefix>{_CURRENCY})\ ?(?P<inner_minus>-)? | (?<!\d)(?<!\d[.,'])(?<!{_LETTER})(?<!{_LETTER}-)(?<![#_]) )
      (?P<whole>
          [1-9]\d{{0,2}}(?P<group>[.,'\ ])\d{{3}}(?:(?P=group)\d{{3}}){{0,5}}
        | [1-9]\d?(?:,\d\d){{1,6}},\d{{3}}
        | \d{{1,20}}
        | (?:(?<=[$£€\ -])|^)(?=\.\d)
      )
      (?: (?!(?P=group))[.,](?P<fraction>\d{{1,18}}) | [.,:]\ ?--?(?!\d) | (?P<raised>[⁰¹²³⁴-⁹]{{2}}) )?
      (?![.,']?\d)
      (?P<scale>(?:[kKM]|(?(prefix)[mbB]|(?!))|\ ?(?i:bn|(?:mio|mrd|tsd)\.?|[mb]illion|lakh|crore))(?!{_LETTER})|[万億])?
      (?:(?<=万)(?P<rest>\d,?\d{{3}}|\d{{1,3}})(?!\d))?
      (?(prefix)
          (?:\ ?(?P<code>{_CURRENCY_CODE})\b(?!\ ?\d))?
        | (?: (?(fraction)(?!)|(?P<between>[€$£])(?P<cents>\d\d|[⁰¹²³⁴-⁹]{{2}})(?![.,]?\d|\ ?[%€$£]))
            # In “Model 3 €249” and “Size 42 € 24,90” the sign belongs to the second number.
            | \ ?(?P<suffix>{_CURRENCY})(?!\d[\d.,]*+(?!\ ?(?:%|{_CURRENCY})))
              (?(fraction)|(?!\ \d[\d.,]*[.,]\d\d(?![\d.]|\ ?(?:%|{_CURRENCY}|{_RATING}))))
              (?:(?<=\$)\ (?P<country>{_CURRENCY_CODE})\b)?
            | (?P<pence>p\b(?!\.m\b|/m\b|\.a\b)|\ (?i:pence)\b)
            | (?P<small_change>\ (?i:cents?)\b)
            | (?P<percent>\ ?(?:%|(?i:percent|prozent)))
          )?
      )
    """,
    re.X,
)


def find_amounts(text: str) -> list[Amount]:
    """Percentages, dates, times and numbers that are part of a name are left out."""
    return [mention.amount for mention in _scan_amounts(text) if mention.amount.per != "cent"]


def parse_amount(text: str) -> Amount | None:
    """The amount that the whole text is, as when a person types a limit."""
    text = _normalise_spaces(text).strip().removeprefix("+")
    found = find_amounts(text) if len(text) <= 100 else []
    return found[0] if found and found[0].written == text else None


def is_same_unit(a: Amount, b: Amount) -> bool:
    """Whether their numbers can be compared."""
    if (a.currency and b.among_words) or (b.currency and a.among_words):
        return False
    return a.per == b.per and is_same_currency(a.currency, b.currency)


def _scan_amounts(text: str) -> Iterator[_AmountInContext]:
    """A percentage is among them, as an amount per "cent"."""
    text = _normalise_spaces(text)
    plain = text.translate(_TO_ASCII)
    position = 0
    while match := _AMOUNT.search(plain, position):
        before, position = plain[max(position, match.start() - _CONTEXT_LENGTH) : match.start()], match.end()
        if match["whole"] is None:
            continue
        sign = match["code"] or match["country"] or match["prefix"] or match["between"] or match["suffix"]
        hundredths = sign == "¢" or match["pence"] or match["small_change"]
        sign = "£" if match["pence"] else sign
        per, length = ("cent", 0) if match["percent"] else _rate_after(plain[position : position + _CONTEXT_LENGTH])
        position += length
        amount = Amount(
            number=_matched_number(match).scaleb(-2) if hundredths else _matched_number(match),
            currency=sign and currency_of(sign),
            per=per
            or (_rate_before(plain[max(0, match.start() - _CONTEXT_LENGTH) : match.start()], before) if sign else None),
            written=text[match.start() : position],
        )
        yield _AmountInContext(amount, before, plain[position : position + _CONTEXT_LENGTH])


def _normalise_spaces(text: str) -> str:
    return _SPACES.sub(" ", _INVISIBLE.sub("", text))


def _matched_number(match: re.Match[str]) -> Decimal:
    fraction = unicodedata.normalize("NFKC", match["fraction"] or match["cents"] or match["raised"] or "")
    sign = "-" if match["minus"] or match["inner_minus"] else ""
    number = Decimal(sign + re.sub(r"\D", "", match["whole"]) + "." + fraction)
    if match["scale"]:
        number *= 10 ** _SCALES[match["scale"].strip(" .").lower()]
    return number + int(match["rest"].replace(",", "")) if match["rest"] else number
