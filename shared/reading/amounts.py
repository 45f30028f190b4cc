"""Parse prices and other numbers as people and shops write them.

`find_amounts` lists the amounts in a text, each with its currency and its unit (per month, per kilogram). `main_amount`
picks the one that the text is about. The patterns come first: units, numbers, and the labels that mark an
amount as a former price or a fee.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import islice, pairwise
from typing import Literal, NamedTuple

from shared.errors import UserError
from shared.reading.currencies import (
    CURRENCY,
    CURRENCY_CODE,
    LETTER,
    SUFFIX_ONLY_CURRENCY,
    currency_of,
    is_same_currency,
)
from shared.text import shorten
from shared.text.characters import INVISIBLE_IN_AMOUNTS
from shared.values import Value

MAX_AMOUNTS = 200
_MAX_CELL_LENGTH = 100  # characters of a text that may be a single value with its label
_CONTEXT_LENGTH = 60  # characters on each side of an amount that are searched for its label and unit


# Each unit, followed by its synonyms.
_UNIT_TABLE = """
    month months mo mth mon monat mois mes mese mês maand mnd mån md 月, year yr annum jahr an año anno ano jaar år 年,
    week wk woche semaine semana, day tag jour día, night nacht nuit noche, hour hr h stunde std heure,
    kg kilo kilogramm kilogram, g gramm, l liter litre ltr, ml, gal gallon, lb pound, oz ounce, m meter metre,
    m² m2 qm, kwh, piece pc pcs item unit ea each stück stk st pièce
"""
_UNITS = {word: row.split()[0] for row in _UNIT_TABLE.split(",") for word in row.split()}
_UNIT = "|".join(sorted(_UNITS, key=len, reverse=True))
_MONTHLY = r"monthly|monatlich|monatl\b\.?+|mtl\b\.?+|mensuel|mensual|p\.\ ?m\.|p/m\b|pcm\b"
_YEARLY = r"yearly|annually|jährlich|p\.\ ?a\."
_PER = r"(?:\ ?/\ ?|\ (?:per|pro|par|por|je|im|al|a|an|each|every)\ )"

_RATE_AFTER = re.compile(
    rf"""\*?(?:
        (?:{_PER}(?:user|seat|member|person|nutzer|benutzer))?
        {_PER}(?P<quantity>\d{{1,4}}\ ?)?(?P<unit>{_UNIT})(?!\w)
      | /(?P<other>[^\W\d]{{1,20}})\b(?!\ ?\d)
      | \ (?:(?P<month>{_MONTHLY})|(?P<year>{_YEARLY}))(?!:|\ (?:ab|from|nur|only)\b|\ ?[$£€]?\d)
    )""",
    re.I | re.X,
)
_RATE_BEFORE = re.compile(
    rf"""\b(?:
        (?P<month>{_MONTHLY}|monatsrate|monthly\ (?:payments?|price)|(?:per|pro)\ mon(?:th|at)|月額)
      | (?P<year>{_YEARLY})
      | (?P<quantity>\d{{1,4}}\ ?)(?P<unit>{_UNIT})\ ?=
      | (?P<instalment>
            \d\d?\ ?[x×]
            | (?:payments|instal?lments|raten|monatsraten|cuotas|mensualités)
              \ (?:of|from|starting\ at|à|a|zu|von|de|je)
        )
    )(?:[\ :]+(?:ab|from|nur|only|je|de))*[\ :]*\Z""",
    re.I | re.X,
)

_SPACES = re.compile(r"[^\S\n]+")
_ZERO_DIGITS = (0x660, 0x6F0, 0x966, 0x9E6, 0xE50)  # Arabic, Persian, Devanagari, Bengali and Thai
# Replaces one character with one, so that a match's offsets also apply to the original text.
_TO_ASCII = str.maketrans("٫٬’‘ʼ´−–—‑‒٪￥￡￦", ".'''''-----%¥£₩")
_TO_ASCII |= {zero + digit: ord("0") + digit for zero in _ZERO_DIGITS for digit in range(10)}
_TO_ASCII |= {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}

_SCALES = {"k": 3, "tsd": 3, "万": 4, "lakh": 5, "m": 6, "mio": 6, "million": 6, "crore": 7, "億": 8}
_SCALES |= {"b": 9, "bn": 9, "mrd": 9, "billion": 9}
_GERMAN_SCALES = ("tsd", "mio", "mrd")
_MONTH = r"""(?i:jan(?:uary?)?|feb(?:ruary?)?|mar(?:ch)?|märz|apr(?:il)?|ma[yi]|ju[nl][eiy]?|aug(?:ust)?
    |sept?(?:ember)?|o[ck]t(?:ober)?|nov(?:ember)?|de[cz](?:ember)?)\b\.?"""
_RATING = r"(?i:stars?\b|sterne|out\ of|von\ 5|/\ ?5\b|★)"
_DISCOUNT_OR_FEE = r"""
    savings?|discount|rebate|coupon|voucher|cashback|rabatt|ersparnis|gutschein|nachlass|réduction|remise|descuento
    |(?<!free\ )(?<!gratis\ )(?<!kostenloser\ )(?<!inkl\.\ )(?<!incl\.\ )
     (?:shipping|delivery|postage|s&[sh]|p&p|versand(?:kosten)?|livraison|envío)
    |deposit|pfand
"""
_SIDE_AMOUNT_AFTER = re.compile(
    rf"""\ (?:off\b|(?:sparen|gespart|günstiger|(?:de\ )?(?:{_DISCOUNT_OR_FEE}))\b
    (?!:|\ ?[-$£€]?\d|\ (?:free|kostenlos|gratis|incl|inkl|in\ |from|ab\ |calculated|gratuit)))""",
    re.I | re.X,
)
_WITHOUT_TAX = r"""
    nett[oó](?:preis)?|net|税抜き?|税別|alv\ 0|ht|htva|(?:без|br?ez?)\ (?:ндс|пдв|ддс|dph|vat|pdv|ddv|pvm|pvn)
    |iva\ (?:esclusa|excluido|no\ incluido)|kdv\ hariç
    |(?:ex|excl?|excluding|exkl|ekskl|zzgl|ohne|without|before|sin|sem|senza|hors|fără|fara
       |zonder|uden|ut[ae]n|\+)\.?\ ?(?:\d+\ ?%\ )?
     (?:vat|tax(?:es)?|gst|mwst|ust|btw|iva|tva|moms|mva|kdv)
"""
_NET_PRICE_AFTER = re.compile(rf"[\ (*]*(?:{_WITHOUT_TAX})\b(?!\.?:)", re.I | re.X)
_RANGE = re.compile(r" ?(?:-|~|to|bis) ?")
_NO_PRICE = re.compile(
    r"anfrage|(?:on|upon) (?:request|application)|\bcall\b|sur demande|sold out|out of stock|unavailable|ausverkauft"
    r"|nicht (?:mehr )?(?:verfügbar|lieferbar)|not available|coming soon",
    re.I,
)
_PRICE_WORD = "price|preis|prix|precio|prezzo|preço|prijs|pris|cena|цена|ціна|fiyatı?|from|only|now|jetzt|nur|ab"
_PRICE_LABEL = re.compile(rf"{_PRICE_WORD}|\W", re.I)
# A price in a currency that the table lacks, such as “990 lekë”. Counts, as in “3 left”, are mostly smaller.
_UNKNOWN_CURRENCY = re.compile(
    rf"(?:\d{{3,9}}|\d{{1,3}}(?:[\s.,]\d{{3}}){{1,3}})\s?(?!(?:{_UNIT}|left|sold|reviews|points)\b)[^\W\d]{{2,8}}\.?",
    re.I,
)
_SPREADSHEET_ERROR = re.compile(r"(?<!\S)(?:#[¡¿]?[^\W\d][\w/.]*[!?]|#N/?[AVD]\b|#[^\W\d]+/0|(?:Err|Fehler):5\d\d\b)")


def _label_pattern(words: str) -> re.Pattern[str]:
    """Compile a pattern for one of `words` at the end of a text, optionally followed by filler such as “price:”."""
    filler = r"price|preis|prix|precio|of|von|de|up\ to|bis\ zu|from|ab|over|above|über|at|only|nur|sie|du|an\ extra"
    filler += "|costs?|fee"
    return re.compile(rf"(?<!\w)(?:{words})(?:[\s:.*(]+(?:{filler}))*[\s:.*(]*\Z", re.I | re.X)


_NUMBER = re.compile(r"\d(?:[\d.,']|(?<=\d) (?=\d))*")
_CURRENCY_BEFORE = re.compile(rf"{CURRENCY} ?[-.]?\d")
_CURRENCY_AFTER = re.compile(rf"[-.,: ]*{CURRENCY}")
_NOT_MONEY = rf"(?![.,]?\d|\ ?{CURRENCY}(?!\ ?\d))"
_NOT_AN_AMOUNT = rf"""
      \d{{1,4}}(?P<dash>[-/])\d\d?(?P=dash)\d{{2,4}}(?!\d) | \d\d?(?::\d\d){{1,2}} | [0-3]\d\.[01]\d\.(?![\d-])
    | (?:[0-3]?\d(?:\.|st|nd|rd|th)?\ {_MONTH} | \b{_MONTH}\ [0-3]?\d(?:st|nd|rd|th)?{_NOT_MONEY})
      (?:,?\ (?:19|20)\d\d{_NOT_MONEY})?
    | \b{_MONTH}\ (?:19|20)\d\d{_NOT_MONEY} | Fr\.,?\ [0-3]?\d\.\ ?(?:{_MONTH}|[01]\d\.)  # a Friday, and not francs
    | (?:360|480|576|720|1080|1440|2160|4320)p\b(?:[\ /]\d\d\d?p\b)? | (?:[468]K|U?HD)[\ /]\d\d\d?p\b  # video
"""
_AMOUNT = re.compile(
    rf"""
    (?<!\d)(?<!\d[.,])(?:{_NOT_AN_AMOUNT})
    | (?P<minus>(?<![\w.,%-])-)?
      (?: (?!{SUFFIX_ONLY_CURRENCY})(?P<prefix>{CURRENCY})\ ?(?P<inner_minus>-)?
        | (?<!\d)(?<!\d[.,'])(?<!{LETTER})(?<!{LETTER}-)(?<![#_]) )
      (?P<whole>
          [1-9]\d{{0,2}}(?P<group>[.,'\ ])\d{{3}}(?:(?P=group)\d{{3}}){{0,5}}
        | [1-9]\d?(?:,\d\d){{1,6}},\d{{3}}
        | \d{{1,20}}
        | (?:(?<=[$£€\ -])|^)(?=\.\d)
      )
      (?: (?!(?P=group))[.,](?P<fraction>\d{{1,18}}) | [.,:]\ ?--?(?!\d) | (?P<raised>[⁰¹²³⁴-⁹]{{2}}) )?
      (?P<raised_nine>(?<=[.,]\d\d)⁹)?  # the tenths of a cent in the price of fuel
      (?![.,']?\d)
      (?:[eE](?P<exponent>(?(fraction)[+-]?|[+-])\d\d?)(?!\w))?
      (?P<scale>(?:[kKM]|(?(prefix)[mbB]|(?!))|\ ?(?i:bn|(?:mio|mrd|tsd)\.?|[mb]illion|lakh|crore))(?!{LETTER})
        |[万億])?
      (?:(?<=万)(?P<rest>\d,?\d{{3}}|\d{{1,3}})(?!\d))?
      (?(prefix)
          (?:\ ?(?P<code>{CURRENCY_CODE})\b(?!\ ?\d))?
        | (?: (?(fraction)(?!)|(?P<between>[€$£])(?P<cents>\d\d|[⁰¹²³⁴-⁹]{{2}})(?![.,]?\d|\ ?[%€$£]))
            # In “Model 3 €249” and “Size 42 € 24,90” the sign belongs to the second number.
            | \ ?(?P<suffix>{CURRENCY})(?!\d[\d.,]*+(?!\ ?(?:%|{CURRENCY})))
              (?(fraction)|(?!\ \d[\d.,]*[.,]\d\d(?![\d.]|\ ?(?:%|{CURRENCY}|{_RATING}))))
              (?:(?<=\$)\ (?P<country>{CURRENCY_CODE})\b)?
            | (?P<pence>p\b(?!\.m\b|/m\b|\.a\b)|\ (?i:pence)\b)
            | (?P<small_change>\ (?i:cents?)\b)
            | (?P<percent>\ ?(?:%|(?i:percent|prozent)))
          )?
      )
    """,
    re.X,
)

# “164, 90 TL”, but not “Model 3, 49 €” or “38, 40, 42 €”.
_SPACED_DECIMALS = re.compile(
    rf"""(?P<start>(?:^|[:|(]|\b(?i:{_PRICE_WORD})|(?P<prefix>{CURRENCY}))\ ?\d[\d.,']{{0,20}}?)
    (?:\ ?(?P<mark>[.,])\ |\ (?P<late_mark>[.,]))(?=\d\d(?:\ ?{CURRENCY}(?!\ ?\d)|(?(prefix)|(?!))\ ?$))""",
    re.M | re.X,
)
_SPACE_AT_DECIMAL_MARK = re.compile(r"\d(?: ?[.,] | [.,])\d\d(?!\d)")
# An accountant's negative number is all that its cell, or the rest of its line after a label, holds.
_ACCOUNTING_NEGATIVE = re.compile(
    rf"""(?:(?!(?i:{_PRICE_WORD})\b)[^\n]*[:|=]\ ?|[^\d\n]*\ (?=[^(]*\Z))??
    (?P<written>(?:{CURRENCY}\ ?)?
        (?:\((?!\ ?\+)[^()\n]+\)(?:\ ?%)? | \d[\d.,'\ ]*(?<=\d)(?:\ ?{CURRENCY})?[-−])
    (?:\ ?{CURRENCY})?)""",
    re.X,
)

# In the EU, a reduced price comes with the lowest price of the last 30 days.
_LOWEST_OF_30_DAYS = r"""
    (?:lowest|niedrigst|günstigst|najni[żž]|nejnižší|plus\ bas|más\ bajo|più\ basso|mais\ baixo|laagste|lägsta|laveste
    |\balin|legalacsonyabb|cel\ mai\ mic)[^\d\n]{0,40}30[^\d\n]{2,40}
"""
_ENDS_WITH_LOWEST_OF_30_DAYS = re.compile(rf"{_LOWEST_OF_30_DAYS}\Z", re.I | re.X)
_FORMER_PRICE = _label_pattern(rf"""
    was|before|previous(?:ly)?|formerly|originally|old|instead\ of|down\ from|reduced\ from|rrp|msrp|m\.?r\.?p|compare
    |(?:an)?statt|uvp|vorher|bisher|zuvor|ehemals|alter|war|streichpreis|au\ lieu|avant|ancien|antes|pvp|prima|anziché
    |conseillé|barré|adviesprijs|van|lowest|niedrigster|{_LOWEST_OF_30_DAYS}|bestpreis
    |preisempfehlung(?:\ des\ herstellers)?|старая\ цена|原價|原价|定価|建議售價
""")
# Many shops call their only price “regular”, so these labels mark a former price only next to another price.
_REGULAR_PRICE = _label_pattern(r"reg|regular|regulär(?:er)?|list|listenpreis|original|normal(?:preis)?|retail|typical")
_CURRENT_PRICE = _label_pattern(
    r"now|sale|current|today|our|deal|jetzt|aktueller|angebot(?:spreis)?|maintenant|ahora|nu|voor|por|pay|特價|特价"
)
_NET_PRICE_BEFORE = _label_pattern(rf"(?:{_WITHOUT_TAX})\.?\ ?:")
_SIDE_AMOUNT_BEFORE = _label_pattern(rf"""
    {_DISCOUNT_OR_FEE}|saved?|spar(?:e|en|st|t)|économisez|ahorra|risparmi|bespaar|zzgl|zuzüglich|\+
    |taniej\ o|экономия|скидка|現省|grundpreis|unit\ price
    |(?:shipping|delivery|orders?|versand|lieferung|\w*kostenfrei|bestellwert)\ (?:over|above|from|ab)
    |(?<!to\ )(?:cart|basket)|(?<!den\ )warenkorb|spend
""")


# What an amount is, by its label or markup. An "aside" is a discount, a fee or the like.
Role = Literal["plain", "current", "regular", "former", "net", "aside"]


class TooManyAmountsError(UserError):
    """The text has several amounts, and nothing says which one is meant."""


class EmptyTextError(UserError):
    """There is no text to read an amount from."""


class Amount(Value):
    number: Decimal
    currency: str | None = None  # an ISO code, or a sign that several currencies share
    per: str | None = None  # "month" in “49 €/Monat”
    written: str  # as it appears in the source
    among_words: bool = False  # a bare number within a sentence, as in “Only 3 left”


class _AmountInContext(NamedTuple):
    """An amount with the text before and after it."""

    amount: Amount
    before: str
    after: str


def find_amounts(text: str) -> list[Amount]:
    """Return the amounts in a text, except percentages, dates, times and numbers that are part of a name."""
    return [mention.amount for mention in _scan_amounts(text) if mention.amount.per != "cent"]


def labelled_amounts(text: str) -> list[tuple[Amount, Role]]:
    """Return the amounts that may be money, each with the role that its label gives it."""
    mentions = list(islice(_scan_amounts(text), MAX_AMOUNTS))
    return [(mention.amount, _role(mention)) for mention in _candidate_amounts(mentions, text, money=True)]


def starts_with_net_label(text: str) -> bool:
    """Return whether a text says that the amount before it is without tax."""
    return bool(_NET_PRICE_AFTER.match(to_ascii(text)))


def count_currencies(text: str) -> int:
    """Return how many numbers in a text have a currency. This is much faster than `find_amounts`."""
    around = _NUMBER.split(to_ascii(text))
    return sum(_has_currency_at_edge(before[-10:], after[:10]) for before, after in pairwise(around))


@lru_cache(maxsize=4096)
def _has_currency_at_edge(before: str, after: str) -> bool:
    return bool(_CURRENCY_BEFORE.search(f"{before}1.00") or _CURRENCY_AFTER.match(after))


def without_money_and_dates(text: str) -> str:
    """Remove from a heading what changes while its subject stays the same."""
    return _AMOUNT.sub(lambda match: " " if match["whole"] is None or count_currencies(match[0]) else match[0], text)


def parse_amount(text: str) -> Amount | None:
    """Parse a text that is exactly one amount, such as a limit that a user typed. Return None for any other text."""
    text = _normalise_spaces(text).strip().removeprefix("+")
    amounts = find_amounts(text) if len(text) <= _MAX_CELL_LENGTH else []
    return amounts[0] if amounts and amounts[0].written == text else None


def main_amount(text: str, *, money: bool = False, accounting: bool = True) -> Amount:
    """Return the amount that a text is about, skipping former prices, discounts, shipping and unit prices.

    With `money`, a number without a currency counts only if it is the whole text or has cents. With `accounting`,
    `(250.00)` and `250,00-` are negative. Raise UserError if there is no single such amount. Its message is a clause
    that can follow a colon.
    """
    if len(text) <= _MAX_CELL_LENGTH:
        if error := _SPREADSHEET_ERROR.search(text):
            raise UserError(f"there is the spreadsheet error “{error[0]}” in place of a number")
        if accounting and (negative := _accounting_negative(text)):
            return negative
    mentions = list(islice(_scan_amounts(text), MAX_AMOUNTS + 1))
    if len(mentions) > MAX_AMOUNTS:
        raise TooManyAmountsError(f"there are more than {MAX_AMOUNTS} numbers")
    if len(mentions) == 1 and not (money or mentions[0].amount.currency):  # “+3.5 °C” has a sign, and is no surcharge
        mentions = [mentions[0]._replace(before=mentions[0].before.removesuffix("+"))]
    candidates = [
        mention
        for mention in _candidate_amounts(mentions, text, money)
        if not _is_side_amount(mention) and not _FORMER_PRICE.search(mention.before)
    ]
    if not candidates:
        excerpt = shorten(" ".join(text[:1000].split()), 100)
        cause = f"there is no {'current price' if money or mentions else 'number'}"
        raise UserError(f"{cause} in “{excerpt}”") if excerpt else EmptyTextError(cause)
    preferences: list[Callable[[_AmountInContext], object]] = [
        lambda mention: not mention.amount.per,
        lambda mention: mention.amount.number >= 0 or not mention.amount.currency,
        lambda mention: not _REGULAR_PRICE.search(mention.before),
        lambda mention: not _NET_PRICE_BEFORE.search(mention.before),
        lambda mention: _CURRENT_PRICE.search(mention.before),
        lambda mention: not _NET_PRICE_AFTER.match(mention.after),
    ]
    for preferred in preferences:
        candidates = list(filter(preferred, candidates)) or candidates
    first = candidates[0].amount
    for mention in candidates:
        if mention.amount.number != first.number or not is_same_unit(mention.amount, first):
            raise TooManyAmountsError(
                f"there are several amounts, such as “{first.written}” and “{mention.amount.written}”"
            )
    if candidates[0] is not mentions[0] and _RANGE.fullmatch(candidates[0].before):
        start = mentions[mentions.index(candidates[0]) - 1].amount
        if not start.currency and not start.per and candidates[0].before != " - " and start.number < first.number:
            raise UserError(f"there is a range, from “{start.written}” to “{first.written}”")
    if first.currency or _is_alone(candidates[0]) or _has_cents(candidates[0]):
        return first
    return first.model_copy(update={"among_words": True})


def former_amount(text: str, current: Amount) -> Amount | None:
    """Return the higher, earlier price that the text names, as in “was $30” or “statt 30 €”."""
    for amount, before, _ in islice(_scan_amounts(text), MAX_AMOUNTS):
        comparable = amount.per == current.per and is_same_currency(amount.currency, current.currency)
        if (
            comparable
            and amount.number > current.number
            and (_FORMER_PRICE.search(before) or _REGULAR_PRICE.search(before))
        ):
            return amount
    return None


def is_same_unit(a: Amount, b: Amount) -> bool:
    """Return whether two amounts can be compared: their currencies and units agree."""
    if (a.currency and b.among_words) or (b.currency and a.among_words):
        return False
    return a.per == b.per and is_same_currency(a.currency, b.currency)


def _scan_amounts(text: str) -> Iterator[_AmountInContext]:
    """Yield each amount in a text. Percentages are included, with `per` set to "cent"."""
    text = _normalise_spaces(text)
    if _SPACE_AT_DECIMAL_MARK.search(text):  # a quick test, which most texts fail
        text = _SPACED_DECIMALS.sub(r"\g<start>\g<mark>\g<late_mark>", text)
    plain = to_ascii(text)
    position = 0
    while match := _AMOUNT.search(plain, position):
        before = plain[max(position, match.start() - _CONTEXT_LENGTH) : match.start()]
        if plain.endswith("30", 0, position):  # that number may be part of this one's label
            label = _ENDS_WITH_LOWEST_OF_30_DAYS.search(plain, max(position - _CONTEXT_LENGTH, 0), match.start())
            before = label[0] if label else before
        position = match.end()
        if match["whole"] is None:
            continue
        sign = match["code"] or match["country"] or match["prefix"] or match["between"] or match["suffix"]
        hundredths = sign == "¢" or match["pence"] or match["small_change"]
        sign = "£" if match["pence"] else sign
        per, length = ("cent", 0) if match["percent"] else _rate_after(plain[position : position + _CONTEXT_LENGTH])
        position += length
        if not per and sign:
            per = _rate_before(plain[max(0, match.start() - _CONTEXT_LENGTH) : match.start()], before)
        amount = Amount(
            number=_matched_number(match).scaleb(-2) if hundredths else _matched_number(match),
            currency=sign and currency_of(sign),
            per=per,
            written=text[match.start() : position],
        )
        yield _AmountInContext(amount, before, plain[position : position + _CONTEXT_LENGTH])


def _accounting_negative(text: str) -> Amount | None:
    match = _ACCOUNTING_NEGATIVE.fullmatch(_normalise_spaces(text).strip())
    if not match:
        return None
    unsigned = re.sub(r"[()]|[-−](?=\D*$)", "", match["written"])
    amount = next((mention.amount for mention in _scan_amounts(unsigned)), None)
    if not amount or amount.written != unsigned.strip() or amount.per not in (None, "cent"):
        return None
    return amount.model_copy(update={"number": -abs(amount.number), "written": match["written"]})


def to_ascii(text: str) -> str:
    """Replace other scripts' digits and separators, keeping the length of the text."""
    return text.translate(_TO_ASCII)


def _normalise_spaces(text: str) -> str:
    return _SPACES.sub(" ", INVISIBLE_IN_AMOUNTS.sub("", text))


def _matched_number(match: re.Match[str]) -> Decimal:
    fraction = unicodedata.normalize("NFKC", match["fraction"] or match["cents"] or match["raised"] or "")
    fraction += "9" if match["raised_nine"] else ""
    sign = "-" if match["minus"] or match["inner_minus"] else ""
    scale = (match["scale"] or "").strip(" .").lower()
    whole = match["whole"]
    # “1.085E+03”, “$1.085 billion” and “1,085 Mio.” have three decimals.
    decimal_marks = ".," if match["exponent"] else "," if scale in _GERMAN_SCALES else "."
    if (scale or match["exponent"]) and not fraction and re.fullmatch(rf"\d+[{decimal_marks}]\d+", whole):
        whole, fraction = whole.split(match["group"])
    number = Decimal(sign + re.sub(r"\D", "", whole) + "." + fraction)
    if match["exponent"]:
        number = Decimal(f"{number.scaleb(int(match['exponent'])):f}")
    if scale:
        number *= 10 ** _SCALES[scale]
    return number + int(match["rest"].replace(",", "")) if match["rest"] else number


def _rate_after(text: str) -> tuple[str | None, int]:
    """Return the unit at the start of the text that follows an amount, and the length of the match."""
    match = _RATE_AFTER.match(text)
    return (_matched_unit(match), match.end()) if match else (None, 0)


def _rate_before(text: str, unconsumed: str) -> str | None:
    """Return the unit at the end of the text that precedes an amount.

    `unconsumed` is the end of that text that the previous amount did not match. A unit that starts earlier belongs to
    the previous amount, unless it starts with a number, as “1 kg =” does.
    """
    match = _RATE_BEFORE.search(text)
    return _matched_unit(match) if match and (match[0][0].isdigit() or len(match[0]) <= len(unconsumed)) else None


def _matched_unit(match: re.Match[str]) -> str | None:
    if match.lastgroup == "other":
        return match["other"].lower()
    if match.lastgroup != "unit":
        return match.lastgroup
    unit = _UNITS.get(match["unit"].lower(), match["unit"])
    quantity = int(match["quantity"] or 1)
    if quantity != 1:
        return f"{quantity} {unit}"
    return None if unit == "piece" else unit


def _candidate_amounts(mentions: list[_AmountInContext], text: str, money: bool) -> list[_AmountInContext]:
    if priced := [mention for mention in mentions if mention.amount.currency]:
        return priced
    if _NO_PRICE.search(text):
        return []
    numbers = [mention for mention in mentions if mention.amount.per != "cent"]
    if money:
        if priced := list(filter(_is_alone, numbers)) or list(filter(_has_cents, numbers)):
            return priced
        return numbers if _UNKNOWN_CURRENCY.fullmatch(text.strip()) else []
    return numbers or [mention for mention in mentions if mention.amount.number >= 0]  # “Disk: 93%”, but not “-20%”


def _is_alone(mention: _AmountInContext) -> bool:
    """Return whether the text around an amount has only punctuation and labels such as “price”."""
    return not _PRICE_LABEL.sub("", mention.before + mention.after)


def _has_cents(mention: _AmountInContext) -> bool:
    return bool(re.search(r"[.,](?:\d\d⁹?|-)$", mention.amount.written))


def _role(mention: _AmountInContext) -> Role:
    if _is_side_amount(mention):
        return "aside"
    if _FORMER_PRICE.search(mention.before):
        return "former"
    if _NET_PRICE_BEFORE.search(mention.before) or _NET_PRICE_AFTER.match(mention.after):
        return "net"
    if _REGULAR_PRICE.search(mention.before):
        return "regular"
    return "current" if _CURRENT_PRICE.search(mention.before) else "plain"


def _is_side_amount(mention: _AmountInContext) -> bool:
    """Return whether an amount is labelled as a discount, fee, unit price or basket total."""
    return bool(_SIDE_AMOUNT_BEFORE.search(mention.before) or _SIDE_AMOUNT_AFTER.match(mention.after))
