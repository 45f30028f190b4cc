"""The price, or other number, that a page or a part of it is about."""

import re
from contextlib import suppress
from itertools import islice

from selectolax.lexbor import LexborNode

from shared.errors import UserError
from shared.reading.amounts import (
    Amount,
    EmptyTextError,
    TooManyAmountsError,
    find_amounts,
    is_same_currency,
    main_amount,
)
from shared.reading.errors import SourceError
from worker.sources.page.block_pages import browser_hint
from worker.sources.page.phrases import PRICE_ON_REQUEST, PRODUCT_UNAVAILABLE
from worker.sources.page.price_tags import Price, class_and_id_words, read_price_tags
from worker.sources.page.selectors import SelectedPart, SelectedText, ancestor_finder
from worker.sources.page.structured_data import Offer, parse_machine_amount
from worker.sources.page.visible_text import PageView

_MAX_PRICE_TAGS = 200
_PRICE_WORDS = ("price", "preis", "prix", "precio", "prezzo", "prijs")
_PRICE_WORD = re.compile("|".join(_PRICE_WORDS), re.I)
_PRICE_SELECTOR = ",".join(f"[{attribute}*={name} i]" for name in _PRICE_WORDS for attribute in ("class", "id"))
_UNRELATED_SECTION = re.compile(
    r"\b(?:related|recommend\w*|similar|(?:up|cross) ?sells?|accessor\w+|zubehoer|carousel|also|recently|mini ?cart"
    r"|basket|warenkorb|sidebar|footer)\b"
)


def read_selected_price(parts: list[SelectedPart], view: PageView) -> Price:
    select = view.spec.select or ""
    nodes = [part for part in parts if isinstance(part, LexborNode)]
    texts = [part for part in parts if isinstance(part, SelectedText)]
    money = _expects_currency(view) or any(
        _PRICE_WORD.search(name) for name in (select, *map(class_and_id_words, nodes[:5]))
    )
    try:
        if len(parts) > _MAX_PRICE_TAGS:
            raise TooManyAmountsError(f"it matches more than {_MAX_PRICE_TAGS} elements")
        if nodes:
            price = read_price_tags(nodes, money=money, selector=select)
        elif len(set(texts)) == 1 and texts[0].is_machine_readable and (amount := parse_machine_amount(texts[0].value)):
            price = Price(amount)
        else:
            price = Price(main_amount("\n".join(text.value for text in texts)[:100_000], money=money))
        return _reject_zero_price(price, money)
    except UserError as problem:
        advice = {TooManyAmountsError: " Select less.", EmptyTextError: browser_hint(view.spec)}.get(type(problem), "")
        raise SourceError(f"the value in “{select}” cannot be read: {problem}.{advice}", permanent=True) from None


def find_page_price(offer: Offer | None, view: PageView) -> Price:
    """From the page's own data, else from the elements named as a price, else from its only amount."""
    tags = _find_price_tags(view)
    withheld = PRICE_ON_REQUEST.search("\n".join(tag.text() for tag in tags))
    tagged = None
    cause = "none is marked as the price"
    try:
        tagged = _reject_zero_price(read_price_tags(tags, money=True), True) if tags and not withheld else None
    except UserError as problem:
        cause = str(problem)
    withheld = withheld or next(filter(None, map(PRICE_ON_REQUEST.match, view.main_lines)), None)
    if offer and offer.amount and not (offer.doubtful and (tagged or withheld)):
        if price := _price_as_displayed(offer.amount, offer.former, tagged, view):
            return price
        if not withheld:
            return Price(offer.amount, offer.former)
    if withheld:
        raise SourceError(f"the page gives no price (“{withheld[0]}”).", permanent=True)
    if tagged:
        return tagged
    if offer is not None:
        cause = "the page's own data gives none, or 0"
    elif not tags:
        with suppress(UserError):
            return _read_only_amount(view)
    raise SourceError(f'no price was found: {cause}. Add `select "…"` to say where it is.', permanent=True)


def _expects_currency(view: PageView) -> bool:
    return bool(view.spec.condition and view.spec.condition.currency)


def _reject_zero_price(price: Price, money: bool) -> Price:
    if not price.amount.number and (money or price.amount.currency):
        raise UserError(f"“{price.amount.written}” stands for a missing price")
    return price


def _find_price_tags(view: PageView) -> list[LexborNode]:
    """The outermost small elements that are named as a price, leaving out other products and the basket."""
    elsewhere = ancestor_finder(_is_unrelated_section)
    named = islice(dict.fromkeys(view.main_content.css(_PRICE_SELECTOR)), 10 * _MAX_PRICE_TAGS)
    tags = [tag for tag in named if not _is_unrelated_section(tag) and not elsewhere(tag) and not tag.css_first("h1")]
    small = [tag for tag in tags if 0 < len(tag.text(strip=True)) < 500]
    chosen = {tag.mem_id for tag in small}
    outer = ancestor_finder(lambda node: node.mem_id in chosen)
    return [tag for tag in small if not outer(tag)][:_MAX_PRICE_TAGS]


def _is_unrelated_section(node: LexborNode) -> bool:
    return (
        node.is_element_node and bool(_UNRELATED_SECTION.search(class_and_id_words(node))) and not node.css_first("h1")
    )


def _price_as_displayed(stated: Amount, former: Amount | None, tagged: Price | None, view: PageView) -> Price | None:
    """The stated price in the page's own spelling, which is the one that its owner knows."""
    if tagged and tagged.former and tagged.former.number == stated.number:
        return tagged  # the shop's data lags behind its sale
    amount = _find_displayed_amount(stated, [tagged.amount] if tagged else [], view)
    if amount is None:
        return None
    if tagged and tagged.amount.number == amount.number and tagged.former:
        return Price(amount, tagged.former)
    return Price(
        amount,
        (_find_displayed_amount(former, [], view) or former) if former and former.number > amount.number else None,
    )


def _find_displayed_amount(stated: Amount, first: list[Amount], view: PageView) -> Amount | None:
    # Against the rules, some shops state “1.299” for what they show as “1.299 €”.
    literal = stated.written.split()[0]
    numbers = [stated.number, *([stated.number * 1000] if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", literal) else [])]
    digits = f"{int(stated.number)}"[-3:]
    lines = islice((line for line in view.lines if digits in line), _MAX_PRICE_TAGS)
    seen = first + [amount for line in lines for amount in find_amounts(line[:1_000])]
    for number in numbers:
        for amount in seen:
            if amount.number == number and amount.currency and is_same_currency(amount.currency, stated.currency):
                per = stated.per or (amount.per if amount.per in ("month", "year") else None)
                return amount.model_copy(update={"currency": stated.currency or amount.currency, "per": per})
    return None


def _read_only_amount(view: PageView) -> Price:
    if view.main_length > 20_000 or any(
        PRICE_ON_REQUEST.search(line) or PRODUCT_UNAVAILABLE.search(line) for line in view.main_lines
    ):
        raise UserError("any amount here may be that of something else")
    core = view.main_content.clone()
    for node in core.css("[class],[id]"):
        if node.tag not in ("html", "body") and _is_unrelated_section(node):
            node.decompose(recursive=False)
    price = read_price_tags([core], money=_expects_currency(view))
    labelled = re.compile(rf"(?:.*: )?{re.escape(price.amount.written)}(?: ?\S{{1,3}})?")  # “Level: 3.5 m”
    if not price.amount.currency and (view.main_length > 100 or not any(map(labelled.fullmatch, view.main_lines))):
        raise UserError("among words, a bare number could be anything")
    return _reject_zero_price(price, False)
