"""Read the price, or other number, that a page or its selected part is about, and the product that it belongs to."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache

from selectolax.lexbor import LexborNode

from shared.errors import UserError
from shared.reading.amounts import Amount, EmptyTextError, TooManyAmountsError, main_amount
from shared.reading.errors import SourceError
from shared.reading.separators import possible_readings
from shared.text import shorten
from shared.text.url_secrets import mask_url
from worker.sources.base import History, ReadResult
from worker.sources.lines import result_from_lines
from worker.sources.page.block_pages import browser_hint
from worker.sources.page.page_price import Price, choose_price
from worker.sources.page.price_tags import PRICE_CLASS, class_and_id_words, read_price_tags
from worker.sources.page.product_layout import ProductLayout, find_heading
from worker.sources.page.selectors import SelectedPart, SelectedText
from worker.sources.page.structured_data import Offer, parse_machine_amount
from worker.sources.page.upgrade import misread_price
from worker.sources.page.view import PageView
from worker.sources.plain_text import settle
from worker.sources.products import Product, address_of, find_difference

_MAX_PRICE_TAGS = 200
_MAX_NAME_LENGTH = 150
_MAX_PLAIN_PAGE_LENGTH = 100  # characters of a page on which a number without a currency may be the value
# The factors by which a price may fall if neither a crossed-out price nor the page's data confirms it.
_MAX_FALL_IN_SAME_PLACE = 20
_MAX_FALL_IN_NEW_PLACE = 3


def read_price(view: PageView, parts: list[SelectedPart], offer: Offer | None, history: History) -> ReadResult:
    @cache
    def layout() -> ProductLayout:  # a selected number that is no price does not need it
        return ProductLayout(view, find_heading(view.root, [view.title, offer.name if offer else ""]))

    if view.spec.select:
        price = _read_selected_price(parts, view, history)
    else:
        price = _find_page_price(offer, layout(), view, history)
    amount = price.amount
    product = None
    if offer or amount.currency or history.product:
        product = _describe_product(price, offer, layout(), view)
        _reject_other_product(product, price, history)
        _reject_stray_amount(product, price, history)
    summary = f"{amount.written} (the crossed-out price is {price.former.written})" if price.former else amount.written
    stored = history.amount if history.reader_version < 2 and not view.spec.select else None
    misread = stored and misread_price(price, offer, view, stored)
    return result_from_lines([amount.written], summary=summary, amount=amount, product=product, misread_amount=misread)


def _describe_product(price: Price, offer: Offer | None, layout: ProductLayout, view: PageView) -> Product:
    stated = price.offer or offer
    name = " ".join(layout.heading.text(separator=" ").split()) if layout.heading else ""
    select = view.spec.select
    if offer and offer.name and (not name or (price.offer and not price.place)):
        name = offer.name  # a price that only the data gives belongs to the product that the data names
    elif select and not (offer or PRICE_CLASS.search(select) or layout.buy_button is not None):
        name = ""  # the heading of a page with a balance or a rate may say anything
    return Product(
        address=address_of(mask_url(view.response.url)),
        name=shorten(name, _MAX_NAME_LENGTH),
        sku=shorten(offer.sku, _MAX_NAME_LENGTH) if offer else "",
        place=price.place,
        data_format=offer.data_format if offer and price.offer is offer else "",
        is_used=price.is_used or bool(stated and stated.is_used),
        is_available=not (layout.is_sold_out or (stated and not stated.is_available)),
    )


def _continues(price: Price, last: Amount) -> bool:
    """Return whether a price is the last one, or is shown as reduced from it."""
    return last.number in (price.amount.number, price.former and price.former.number)


def _reject_other_product(product: Product, price: Price, history: History) -> None:
    if not (history.product and history.amount):
        return
    if difference := find_difference(history.product, product, same_price=_continues(price, history.amount)):
        raise SourceError(
            f"{difference}, so {price.amount.written} may be the price of another product. "
            "If that is the one you want, create the watch again.",
            permanent=True,
        )


def _reject_stray_amount(product: Product, price: Price, history: History) -> None:
    """When a page loses its price, a fee or an accessory's price is often the best amount that is left."""
    known = history.product
    last = history.amount
    if not (known and (known.place or known.data_format) and last) or _continues(price, last):
        return
    in_same_place = bool(price.place) and price.place == known.place
    if product.data_format:
        if product.data_format == known.data_format or in_same_place or price.is_prominent:
            return
    elif in_same_place or price.is_prominent:
        max_fall = _MAX_FALL_IN_SAME_PLACE if in_same_place else _MAX_FALL_IN_NEW_PLACE
        if price.amount.number * max_fall >= last.number:
            return
    problem = f"the price was {last.written}" if in_same_place else "the price is no longer where it was"
    raise SourceError(
        f"{problem}, and {price.amount.written} may be that of something else. "
        'If it is right, add `select "…"` to say where it is, or create the watch again.',
        permanent=True,
    )


def _read_selected_price(parts: list[SelectedPart], view: PageView, history: History) -> Price:
    select = view.spec.select or ""
    nodes = [part for part in parts if isinstance(part, LexborNode)]
    texts = [part for part in parts if isinstance(part, SelectedText)]
    is_price = any(PRICE_CLASS.search(name) for name in (select, *map(class_and_id_words, nodes[:5])))
    money = is_price or _expects_currency(view)
    try:
        if len(parts) > _MAX_PRICE_TAGS:
            raise TooManyAmountsError(f"it matches more than {_MAX_PRICE_TAGS} elements")
        if nodes:
            price = Price(*read_price_tags(nodes, money=money, accounting=not is_price, selector=select))
        elif len(set(texts)) == 1 and texts[0].is_machine_readable and (amount := parse_machine_amount(texts[0].value)):
            return _reject_zero_price(Price(amount), money)
        else:
            price = Price(main_amount("\n".join(text.value for text in texts)[:100_000], money=money))
        return _reject_zero_price(_settle(price, view, history), money)
    except UserError as error:
        advice = {TooManyAmountsError: " Select less.", EmptyTextError: browser_hint(view.spec)}.get(type(error), "")
        raise SourceError(f"the value in “{select}” cannot be read: {error}.{advice}", permanent=True) from None


def _find_page_price(offer: Offer | None, layout: ProductLayout, view: PageView, history: History) -> Price:
    try:
        price = choose_price(offer, layout, view)
        if price and price.offer and (stated := price.offer.amount):
            # The data says where the decimals start, unless it copies the displayed “1.299”.
            is_open = possible_readings(stated) and price.amount is not stated
            return _settle(price, view, history, decimal_mark=".") if is_open else price
        if price := price or (None if offer else _read_only_number(view)):
            return _settle(price, view, history)
        cause = "the page's own data gives none, or 0" if offer else "none is marked as the price"
    except UserError as error:
        cause = str(error)
    problem = "the product is out of stock, and no price was found" if layout.is_sold_out else "no price was found"
    raise SourceError(f'{problem}: {cause}. Add `select "…"` to say where it is.', permanent=True)


def _settle(price: Price, view: PageView, history: History, decimal_mark: str | None = None) -> Price:
    if not possible_readings(price.amount):
        return price
    context = "\n".join(line for line in view.lines if re.search(r"\d[.,]\d", line))
    return replace(price, amount=settle(price.amount, view.spec, history, context, decimal_mark))


def _expects_currency(view: PageView) -> bool:
    return bool(view.spec.condition and view.spec.condition.currency)


def _reject_zero_price(price: Price, money: bool) -> Price:
    if not price.amount.number and (money or price.amount.currency):
        raise UserError(f"“{price.amount.written}” is a placeholder for a missing price")
    return price


def _read_only_number(view: PageView) -> Price | None:
    """Read a page that holds little more than one number, such as “Level: 3.5 m”."""
    if view.main_length > _MAX_PLAIN_PAGE_LENGTH:
        return None
    with suppress(UserError):
        price = Price(*read_price_tags([view.main_content], money=_expects_currency(view), accounting=True))
        labelled = re.compile(rf"(?:.*: )?{re.escape(price.amount.written)}(?: ?\S{{1,3}})?")
        if any(map(labelled.fullmatch, view.main_lines)) and not (price.amount.currency and price.amount.number >= 0):
            return price
    return None
