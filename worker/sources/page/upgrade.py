"""What releases before reader version 2 would take for a page's price. It tells a real change from their misreading."""

from contextlib import suppress

from shared.errors import UserError
from shared.reading.amounts import Amount
from worker.sources.page.page_price import Price, as_displayed
from worker.sources.page.price_tags import read_price_tags
from worker.sources.page.structured_data import Offer
from worker.sources.page.view import PageView

_PRICE_SELECTOR = ",".join(
    f"[{attribute}*={name} i]"
    for name in ("price", "preis", "prix", "precio", "prezzo", "prijs")
    for attribute in ("class", "id")
)
_MAX_PRICE_TAGS = 200


def misread_price(price: Price, offer: Offer | None, view: PageView, stored: Amount) -> Amount | None:
    """Return the amount that they probably would have taken in place of `price`, if there is one."""
    former = price.former and price.former.number
    if stored.number not in (price.amount.number, former) and as_displayed(stored, view) is not stored:
        return stored  # it is still there, as a net price or that of another seller
    if not (offer and offer.amount) or offer.doubtful or (former == offer.amount.number and _tags_show_sale(view)):
        return None
    return as_displayed(offer.amount, view)


def _tags_show_sale(view: PageView) -> bool:
    """They believed the page's data unless all price tags together gave one price and a crossed-out one."""
    with suppress(UserError):
        return bool(read_price_tags(view.main_content.css(_PRICE_SELECTOR)[:_MAX_PRICE_TAGS], money=True)[1])
    return False
