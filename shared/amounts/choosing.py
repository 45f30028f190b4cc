"""Which of the amounts in a text is the one that it is about."""

import re
from collections.abc import Callable
from itertools import islice

from shared.amounts.currencies import is_same_currency
from shared.amounts.finding import Amount, _AmountInContext, _scan_amounts, is_same_unit
from shared.errors import UserError
from shared.text import shorten

MAX_AMOUNTS = 200


def _label_pattern(words: str) -> re.Pattern[str]:
    filler = r"price|preis|prix|precio|of|von|de|up\ to|bis\ zu|from|ab|over|above|über|at|only|nur|sie|du|an\ extra"
    return re.compile(rf"(?<!\w)(?:{words})(?:[\s:.*(]+(?:{filler}))*[\s:.*(]*\Z", re.I | re.X)


_FORMER_PRICE = _label_pattern(r"""
    was|before|previous(?:ly)?|formerly|originally|old|instead\ of|down\ from|reduced\ from|rrp|msrp|m\.?r\.?p|compare
    |(?:an)?statt|uvp|vorher|bisher|zuvor|ehemals|alter|war|streichpreis|au\ lieu|avant|ancien|antes|pvp|prima|anziché
    |conseillé|barré|adviesprijs|van|lowest|niedrigster|30\ (?:days|tagen?)\)?|bestpreis
""")
# Many shops call the only price “regular”, so these count as former only beside another.
_REGULAR_PRICE = _label_pattern(r"reg|regular|regulär(?:er)?|list|listenpreis|original|normal(?:preis)?|retail|typical")
_CURRENT_PRICE = _label_pattern(
    r"now|sale|current|today|our|deal|jetzt|aktueller|angebot(?:spreis)?|maintenant|ahora|nu|voor|por"
)
_DISCOUNT_OR_FEE = r"""
    savings?|discount|rebate|coupon|voucher|cashback|rabatt|ersparnis|gutschein|nachlass|réduction|remise|descuento
    |(?<!free\ )(?<!gratis\ )(?<!kostenloser\ )(?<!inkl\.\ )(?<!incl\.\ )
     (?:shipping|delivery|postage|versand(?:kosten)?|livraison|envío)
    |deposit|pfand
"""
_SIDE_AMOUNT_BEFORE = _label_pattern(rf"""
    {_DISCOUNT_OR_FEE}|saved?|spar(?:e|en|st|t)|économisez|ahorra|risparmi|bespaar|zzgl|zuzüglich|\+|grundpreis|unit\ price
    |(?:shipping|delivery|orders?|versand|lieferung|\w*kostenfrei|bestellwert)\ (?:over|above|from|ab)
    |cart|basket|warenkorb
""")
_SIDE_AMOUNT_AFTER = re.compile(
    rf"""\ (?:off\b|(?:sparen|gespart|günstiger|(?:de\ )?(?:{_DISCOUNT_OR_FEE}))\b
    (?!:|\ ?[-$£€]?\d|\ (?:free|kostenlos|gratis|incl|inkl|in\ |from|ab\ |calculated|gratuit)))""",
    re.I | re.X,
)
_NET_PRICE = re.compile(
    r"[ (*]*(?:netto|net|ht|ex\.? vat|(?:excl?|exkl|zzgl|ohne)\.? (?:\d+ ?% )?(?:vat|tax|mwst))\b", re.I
)
_RANGE = re.compile(r" ?(?:-|~|to|bis) ?")
_NO_PRICE = re.compile(
    r"anfrage|(?:on|upon) (?:request|application)|\bcall\b|sur demande|sold out|out of stock|unavailable|ausverkauft"
    r"|nicht (?:mehr )?(?:verfügbar|lieferbar)|not available|coming soon",
    re.I,
)
_PRICE_LABEL = re.compile(r"price|preis|prix|precio|prezzo|prijs|from|only|now|jetzt|nur|ab|\W", re.I)


def main_amount(text: str, *, money: bool = False) -> Amount:
    """The amount that a text is about: not the former price, a saving, the postage or the price per kilogram.

    Where the text is known to be about `money`, a number without a currency counts only if it stands alone.
    Raises Problem with the reason, in words that can follow a colon.
    """
    found = list(islice(_scan_amounts(text), MAX_AMOUNTS + 1))
    if len(found) > MAX_AMOUNTS:
        raise UserError(f"there are more than {MAX_AMOUNTS} numbers")
    left = [
        one
        for one in _candidate_amounts(found, text, money)
        if not _is_side_amount(one) and not _FORMER_PRICE.search(one.before)
    ]
    if not left:
        shown = shorten(" ".join(text[:1000].split()), 100)
        raise UserError(f"there is no {'current price' if money or found else 'number'} in “{shown}”")
    preferences: list[Callable[[_AmountInContext], object]] = [
        lambda one: not one.amount.per,
        lambda one: one.amount.number >= 0 or not one.amount.currency,
        lambda one: not _REGULAR_PRICE.search(one.before),
        lambda one: _CURRENT_PRICE.search(one.before),
        lambda one: not _NET_PRICE.match(one.after),
    ]
    for preferred in preferences:
        left = list(filter(preferred, left)) or left
    first = left[0].amount
    for one in left:
        if one.amount.number != first.number or not is_same_unit(one.amount, first):
            raise UserError(f"there are several amounts, such as “{first.written}” and “{one.amount.written}”")
    if left[0] is not found[0] and _RANGE.fullmatch(left[0].before):
        start = found[found.index(left[0]) - 1].amount
        if not start.currency and not start.per and left[0].before != " - " and start.number < first.number:
            raise UserError(f"there is a range, from “{start.written}” to “{first.written}”")
    if first.currency or _is_alone(left[0]) or _has_cents(left[0]):
        return first
    return first.model_copy(update={"among_words": True})


def former_amount(text: str, current: Amount) -> Amount | None:
    """The higher price that the text says was asked before: “was $30”, “statt 30 €”."""
    for amount, before, _ in islice(_scan_amounts(text), MAX_AMOUNTS):
        comparable = amount.per == current.per and is_same_currency(amount.currency, current.currency)
        if (
            comparable
            and amount.number > current.number
            and (_FORMER_PRICE.search(before) or _REGULAR_PRICE.search(before))
        ):
            return amount
    return None


def _candidate_amounts(found: list[_AmountInContext], text: str, money: bool) -> list[_AmountInContext]:
    if priced := [one for one in found if one.amount.currency]:
        return priced
    if _NO_PRICE.search(text):
        return []
    numbers = [one for one in found if one.amount.per != "cent"]
    if money:
        return list(filter(_is_alone, numbers)) or list(filter(_has_cents, numbers))
    return numbers or [one for one in found if one.amount.number >= 0]  # “Disk: 93%”, but not “-20%”


def _is_alone(one: _AmountInContext) -> bool:
    return not _PRICE_LABEL.sub("", one.before + one.after)


def _has_cents(one: _AmountInContext) -> bool:
    return bool(re.search(r"[.,](?:\d\d|-)$", one.amount.written))


def _is_side_amount(one: _AmountInContext) -> bool:
    return bool(_SIDE_AMOUNT_BEFORE.search(one.before) or _SIDE_AMOUNT_AFTER.match(one.after))
