"""What releases before reader version 2 would take for a page's price. It tells a real change from their misreading."""

import re

from shared.errors import UserError
from shared.reading.amounts import Amount
from worker.sources.page.nodes import ancestor_finder
from worker.sources.page.page_price import Price, as_displayed
from worker.sources.page.price_tags import class_and_id_words, read_price_tags
from worker.sources.page.structured_data import Offer
from worker.sources.page.view import PageView

_PRICE_SELECTOR = ",".join(
    f"[{attribute}*={name} i]"
    for name in ("price", "preis", "prix", "precio", "prezzo", "prijs")
    for attribute in ("class", "id")
)
_UNRELATED = re.compile(r"\b(?:related|recommend|similar|(?:up|cross) ?sell|accessor|carousel|also|recently|basket)")
_MAX_PRICE_TAGS = 200


def misread_price(price: Price, offer: Offer | None, view: PageView, stored: Amount) -> Amount | None:
    """Return the amount that an earlier release would probably take in place of `price`, if there is one.

    It believed the page's data, unless all price tags together gave one price with the data's crossed out beside it.
    """
    tagged, former = _read_all_price_tags(view)
    if offer and offer.amount and not offer.doubtful:
        return None if former and former.number == offer.amount.number else as_displayed(offer.amount, view)
    return stored if tagged and tagged.number == stored.number != price.amount.number else None


def _read_all_price_tags(view: PageView) -> tuple[Amount | None, Amount | None]:
    is_unrelated = ancestor_finder(lambda node: node.is_element_node and _UNRELATED.search(class_and_id_words(node)))
    tags = [tag for tag in view.main_content.css(_PRICE_SELECTOR)[:_MAX_PRICE_TAGS] if not is_unrelated(tag)]
    try:
        return read_price_tags(tags, money=True)
    except UserError:
        return None, None
