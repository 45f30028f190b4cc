"""Choose a page's price without a selector, from its structured data and the amounts that it shows."""

from dataclasses import dataclass, replace
from decimal import ROUND_HALF_UP, Decimal
from itertools import islice

from shared.errors import UserError
from shared.reading.amounts import Amount, find_amounts, is_same_unit
from shared.reading.currencies import is_same_currency
from shared.reading.errors import SourceError
from shared.reading.separators import is_near, possible_readings
from worker.sources.page.product_layout import ProductLayout
from worker.sources.page.shown_prices import ShownPrice, find_shown_prices
from worker.sources.page.structured_data import Offer
from worker.sources.page.view import PageView

# In the points of `shown_prices`, where twice the distance from the heading costs about one.
_LOWEST_SCORE = -3.0  # for an amount to be the price at all, unless it is marked or by the buy button
_MIN_SCORE = -1.5  # for an amount to be the price although the page has others
_MIN_UNMARKED_SCORE = -0.75  # for an amount without a price class to overrule the structured data
_CLEAR_SCORE = 1.0  # for an amount to be the price although the stated one is displayed elsewhere
_PROMINENT_SCORE = 2.5  # for a new amount to be the price although it is not where the last one was
_MIN_LEAD = 0.75  # over any other amount
_DATA_BONUS = 2.0  # for agreeing with the structured data; twice as much for the first amount after the heading
_REPEAT_BONUS = 0.5  # for being shown again elsewhere
_NEARBY = 80  # characters between a price and the former price that belongs to it


@dataclass(frozen=True)
class Price:
    amount: Amount
    former: Amount | None = None  # the crossed-out price
    offer: Offer | None = None  # the structured data that agrees with it
    is_used: bool = False
    place: str = ""  # where the page shows it, if it was found there without a selector
    is_prominent: bool = False  # it would be believed in any place


def choose_price(offer: Offer | None, layout: ProductLayout, view: PageView) -> Price | None:
    """Return the price that a visitor is asked to pay, or None if the page has none. Raise UserError if in doubt."""
    stated = offer.amount if offer else None
    shown = find_shown_prices(layout, (lambda amount: bool(_as_stated(amount, stated))) if stated else None)
    if withheld := layout.price_on_request(shown[0].position if shown else None):
        raise SourceError(f"the page gives no price (“{withheld}”).", permanent=True)
    ranked = _rank(_payable(shown, layout), _offers_in(offer), layout)
    if price := _price_that_agrees(offer, ranked, shown, layout):
        return price
    if offer and offer.amount:
        displayed = as_displayed(offer.amount, view)
        is_dismissed = any(_as_stated(one.amount, offer.amount) for one in shown)  # as a former or net price
        if not _overrules_data(ranked, offer, layout, is_displayed=displayed is not offer.amount and not is_dismissed):
            if is_dismissed:
                raise UserError(f"“{displayed.written}” is not the price to pay, and there is no other")
            if displayed is offer.amount and (rival := _rival_of(offer.amount, ranked)):
                raise UserError(f"the page shows “{rival.written}”, but its data says {displayed.written}")
            return Price(_rounded(displayed), offer.former, offer, offer.is_used)
    if not ranked:
        return None
    best = ranked[0]
    if offer and offer.amount and not (offer.doubtful or best.is_marked or best.is_alone or best.role == "net"):
        raise UserError(f"the page shows “{best.amount.written}”, but its data says {offer.amount.written}")
    is_priceless = offer and not offer.amount and layout.buy_button is None
    if not best.is_marked and (is_priceless or (len(ranked) > 1 and not layout.heading)):
        return None
    _reject_if_in_doubt(ranked, layout)
    place = layout.place_of(best.position)
    return Price(
        best.amount, _former_price(best, shown, layout), None, best.is_used, place, _is_prominent(ranked, layout)
    )


def _rounded(amount: Amount) -> Amount:
    """Round a stated price such as 212.376001 as the shop would show it. A small one may need its decimals."""
    if amount.number < 10 or amount.number == round(amount.number, 3):
        return amount
    number = amount.number.quantize(Decimal("0.01"), ROUND_HALF_UP)
    return amount.model_copy(update={"number": number, "written": f"{number} {amount.currency or ''}".strip()})


def _reject_if_in_doubt(ranked: list[ShownPrice], layout: ProductLayout) -> None:
    best, *others = ranked
    lead = _MIN_LEAD if best.is_marked else 2 * _MIN_LEAD
    if others and (best.score < _MIN_SCORE or best.score - others[0].score < lead):
        raise UserError(f"there are several amounts, such as “{best.amount.written}” and “{others[0].amount.written}”")
    is_stray = best.score < _LOWEST_SCORE and not best.is_marked and not layout.is_near_buy_button(best.position)
    if best.is_doubtful or is_stray:
        raise UserError(f"“{best.amount.written}” may be the price of something else")


def _is_prominent(ranked: list[ShownPrice], layout: ProductLayout) -> bool:
    best, *others = ranked
    if best.role == "net" or layout.is_sold_out or not best.amount.currency:
        return False
    if layout.is_set_apart(best.position) and not layout.is_near_buy_button(best.position):
        return False
    is_next_to_heading = not others and layout.distance(layout.start, best.position) < 50 and best.score > -1
    return is_next_to_heading or best.score >= _PROMINENT_SCORE


def _offers_in(offer: Offer | None) -> list[Offer]:
    return [offer, *offer.variants] if offer and offer.amount else []


def _price_that_agrees(
    offer: Offer | None, ranked: list[ShownPrice], shown: list[ShownPrice], layout: ProductLayout
) -> Price | None:
    """Return the likeliest shown price if the data states it too. Of variants shown alike, take the data's first."""
    leading = [price for price in ranked if ranked[0].score - price.score < _MIN_LEAD]
    for stated in _offers_in(offer):
        for price in leading:
            if stated.amount and (amount := _as_stated(price.amount, stated.amount)):
                former = _former_price(price, shown, layout) or stated.former
                is_prominent = stated is offer and price.score >= _PROMINENT_SCORE
                return Price(amount, former, stated, stated.is_used, layout.place_of(price.position), is_prominent)
    return None


def _overrules_data(ranked: list[ShownPrice], offer: Offer, layout: ProductLayout, *, is_displayed: bool) -> bool:
    """Return whether the page shows a price, and not just stray amounts around one that a script fills in."""
    if not ranked or offer.doubtful:
        return bool(ranked)
    best = ranked[0]
    if layout.heading and best.position < layout.start and not layout.is_near_buy_button(best.position):
        return False
    if is_displayed and offer.amount:
        return best.score >= _CLEAR_SCORE and is_near(best.amount.number, offer.amount.number, 10)
    return not best.is_doubtful and best.score >= (_MIN_SCORE if best.is_marked else _MIN_UNMARKED_SCORE)


def _rival_of(stated: Amount, ranked: list[ShownPrice]) -> Amount | None:
    """Return a shown amount that may be the price, although the evidence is too weak to overrule the data."""
    tags = (price for price in ranked if price.is_marked or price.is_alone)
    likely = (price.amount for price in tags if price.score > _LOWEST_SCORE and not price.is_doubtful)
    rival = next((amount for amount in likely if is_near(amount.number, stated.number, 2)), None)
    return None if rival and rival.number == stated.number else rival


def _payable(shown: list[ShownPrice], layout: ProductLayout) -> list[ShownPrice]:
    """Leave out former prices and fees, and the kinds of price that count only if no better kind is near."""
    prices = [price for price in shown if price.role not in ("former", "aside")]
    if prices and all(price.role == "net" for price in prices):  # then the price with tax is only named like an old one
        prices += [one for one in shown if one.role == "former" and any(_is_with_tax(one, net) for net in prices)]

    def is_outranked(price: ShownPrice, other: ShownPrice) -> bool:
        if other.score < price.score - 3 or other.amount.number == price.amount.number:
            return False
        if price.amount.per:
            return not (other.amount.per or other.is_used)
        if price.is_used:
            return not (other.amount.per or other.is_used) and other.score > price.score - 1.5
        if other.amount.per or other.is_used or layout.distance(price.position, other.position) > _NEARBY:
            return False
        if price.role == "net":
            return _is_with_tax(other, price)
        is_adjacent = layout.distance(price.position, other.position) <= 3
        lowest = 0 if is_adjacent and other.score > price.score + 0.5 else price.amount.number / 10
        is_reduced = lowest < other.amount.number < price.amount.number
        is_variant = other.role == "regular" and abs(other.position - price.position) > 1  # with a label of its own
        return price.role == "regular" and other.role != "net" and not is_variant and is_reduced

    return [price for price in prices if not any(is_outranked(price, other) for other in prices)]


def _is_with_tax(price: ShownPrice, net: ShownPrice) -> bool:
    return 1 < price.amount.number / net.amount.number < Decimal("1.3")


def _rank(prices: list[ShownPrice], offers: list[Offer], layout: ProductLayout) -> list[ShownPrice]:
    """Return each number once, the most likely first, with its score raised by the evidence that agrees with it."""
    by_number: dict[Decimal, list[ShownPrice]] = {}
    for price in sorted(prices, key=lambda price: -price.score):
        by_number.setdefault(price.amount.number, []).append(price)
    first = min((price.position for price in prices if price.position >= layout.start), default=None)
    ranked = []
    for best, *repeats in by_number.values():
        bonus = _DATA_BONUS if any(offer.amount and _as_stated(best.amount, offer.amount) for offer in offers) else 0
        if any(price.position == first for price in (best, *repeats)):
            bonus *= 2
        if any(abs(repeat.position - best.position) > 4 for repeat in repeats):
            bonus += _REPEAT_BONUS
        ranked.append(replace(best, score=best.score + bonus))
    return sorted(ranked, key=lambda price: -price.score)


def _as_stated(shown: Amount, stated: Amount) -> Amount | None:
    """If a shown amount is the stated one, return it with the data's currency and its place for the decimals."""
    readings = possible_readings(shown)
    possible = (readings.small, readings.large) if readings else (shown.number,)
    number = next((number for meant in _numbers_meant_by(stated) for number in possible if number == meant), None)
    if number is None or not is_same_currency(shown.currency, stated.currency):
        return None
    per = stated.per or (shown.per if shown.per in ("month", "year") else None)
    return shown.model_copy(update={"number": number, "currency": stated.currency or shown.currency, "per": per})


def _numbers_meant_by(stated: Amount) -> list[Decimal]:
    """Against the standard, shops state prices unrounded, in cents, or with a point between the thousands."""
    numbers = [stated.number, stated.number.quantize(Decimal("0.01"), ROUND_HALF_UP)]
    if stated.written.split()[0].isdigit():
        numbers.append(stated.number / 100)
    if readings := possible_readings(stated):
        numbers.append(readings.large)
    return numbers


def as_displayed(stated: Amount, view: PageView) -> Amount:
    """Return a stated price as the page displays it anywhere, which is the form that the user knows."""
    digits = f"{int(stated.number)}"[-3:]
    lines = islice((line for line in view.lines if digits in line), 200)
    displayed = (amount for line in lines for amount in find_amounts(line[:1_000]) if amount.currency)
    return next(
        (found for amount in displayed if amount.number >= stated.number / 2 and (found := _as_stated(amount, stated))),
        stated,
    )


def _former_price(price: ShownPrice, shown: list[ShownPrice], layout: ProductLayout) -> Amount | None:
    for other in shown:
        if (
            other.role in ("former", "regular")
            and other.amount.number > price.amount.number
            and is_same_unit(other.amount, price.amount)
            and layout.distance(price.position, other.position) <= _NEARBY
        ):
            return other.amount
    return None
