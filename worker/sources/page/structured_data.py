"""The offer that a page states for machines, for the product that the page is about.

What a page states for machines: JSON-LD, microdata and RDFa, all in the shape of JSON-LD.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from html import unescape
from itertools import islice
from typing import Any

from selectolax.lexbor import LexborNode

from shared.errors import UserError
from shared.reading.amounts import Amount, currency_of, parse_amount
from shared.reading.matching import fold_text
from worker.sources.page.price_tags import read_price_tags
from worker.sources.page.selectors import ancestor_finder
from worker.sources.page.visible_text import absolute_url

_Entity = dict[str, Any]

_COMMENT_WRAPPER = re.compile(r"^\s*(?:(?://|/\*)?\s*(?:<!--|<!\[CDATA\[)\s*(?:\*/)?)?\s*")
_TRAILING_COMMA = re.compile(r",(?=\s*[]}])")
_TEXT_PROPERTIES = {"name", "priceCurrency", "priceType", "unitText", "unitCode", "availability", "value"}


def _read_json_ld(root: LexborNode) -> list[Any]:
    """Numbers stay as they are written. A block that is broken beyond the usual slips is left out."""
    decoder = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
    blocks = []
    for script in root.css("script[type*='ld+json' i]"):
        with suppress(ValueError, RecursionError):
            blocks.append(
                decoder.raw_decode(_TRAILING_COMMA.sub("", _COMMENT_WRAPPER.sub("", script.text()[:2_000_000])))[0]
            )
    return blocks


def _read_microdata(root: LexborNode) -> list[_Entity]:
    """A price without a `content` is given as its element, since that is written for people."""
    page: _Entity = {"@type": "Offer"}  # takes the properties that are in no scope
    tops = []
    things = {}
    scope_of = ancestor_finder(
        lambda node: node.is_element_node and ("itemscope" in node.attrs or "typeof" in node.attrs)
    )
    crossed = ancestor_finder(lambda node: node.tag in ("del", "s", "strike"))
    for node in dict.fromkeys(root.css("[itemscope],[itemprop],[typeof],[property]")):
        attrs = node.attrs
        names = [
            _local_name(name)
            for name in (attrs.sget("itemprop") or attrs.sget("property") or attrs.sget("rel")).split()
        ]
        value: Any
        if "itemscope" in attrs or "typeof" in attrs:
            value = things[node.mem_id] = {"@type": (attrs.sget("itemtype") or attrs.sget("typeof")).split()}
        elif node.tag in ("del", "s", "strike") or crossed(node) or ":price:" in attrs.sget("property"):
            continue
        elif not (value := attrs.sget("content") or attrs.sget("href")):
            value = node.text()[:300] if _TEXT_PROPERTIES.intersection(names) else node
        scope = scope_of(node)
        if node.mem_id in things and (not names or scope is None):
            tops.append(value)
            continue
        for name in names:
            (things[scope.mem_id] if scope else page).setdefault(name.lstrip("@"), []).append(value)
    return [*tops, page] if "price" in page else tops


def _read_meta_tags(root: LexborNode) -> list[_Entity]:
    tags: dict[str, str] = {}
    for node in root.css("meta"):
        tags.setdefault(node.attrs.sget("property") or node.attrs.sget("name"), node.attrs.sget("content"))
    for name in ("product:sale_price", "product:price", "og:price"):
        if tags.get(f"{name}:amount"):
            currency = tags.get(f"{name}:currency") or tags.get("product:price:currency")
            return [{"@type": "Offer", "price": tags[f"{name}:amount"], "priceCurrency": currency}]
    return []


def _local_name(name: str) -> str:
    """`Offer`, from `https://schema.org/Offer` or `schema:Offer`."""
    return re.split("[/:#]", name)[-1]


_MAX_VALUES = 500  # things, or values of one property
_OFFER_TYPES = {"Offer", "AggregateOffer", "Offering"}
_FORMER_PRICE_TYPES = {"StrikethroughPrice", "ListPrice", "MSRP", "SRP", "RegularPrice"}
_PERIODS = {"mon": "month", "month": "month", "p1m": "month", "ann": "year", "year": "year", "p1y": "year"}


@dataclass(frozen=True)
class Offer:
    amount: Amount | None  # none where the product's price is left out, or is a placeholder 0
    former: Amount | None = None
    doubtful: bool = False  # its product's name has nothing to do with the page's

    def __bool__(self) -> bool:
        return self.amount is not None


def find_offer(root: LexborNode, url: str, title: str) -> Offer | None:
    heading = root.css_first("h1")
    names = [fold_text(heading.text()[:300]) if heading else "", fold_text(title)]
    priceless = None
    for read in (_read_json_ld, _read_microdata, _read_meta_tags):
        if offer := _EntityGraph(read(root), url, names).main_offer():
            return offer
        priceless = offer if priceless is None else priceless
    return priceless


def parse_machine_amount(written: str, currency: str = "") -> Amount | None:
    """The point is a decimal point, as the vocabularies demand. Shops that write for people anyway are understood."""
    written = written.strip()
    currency = currency.strip()
    code = currency_of(currency) or (currency.upper() if re.fullmatch("[A-Za-z]{3}", currency) else None)
    if re.fullmatch(r"-?\d{1,15}(?:\.\d{1,20})?", written):
        return Amount(number=Decimal(written), currency=code, written=f"{written} {code or ''}".strip())
    if (amount := parse_amount(written)) and code and not amount.currency:
        return amount.model_copy(update={"currency": code, "written": f"{written} {code}"})
    return amount


class _EntityGraph:
    def __init__(self, blocks: list[Any], url: str, names: list[str]) -> None:
        self.url = absolute_url("", url).partition("#")[0]
        self.page_names = names
        self.by_id: dict[str, _Entity] = {}
        self.entities = self.children({"": blocks}, "")
        for name in ("@graph", "mainEntity", "object"):
            self.entities += islice(
                (inner for thing in self.entities[:] for inner in self.children(thing, name)), _MAX_VALUES
            )
        self.by_id = {
            _first_string(thing, "@id"): thing for thing in self.entities if len(thing) > 1 and "@id" in thing
        }

    def children(self, thing: _Entity, name: str) -> list[_Entity]:
        found = (one for one in _property_values(thing, name) if isinstance(one, dict))
        return [self.by_id.get(_first_string(one, "@id"), {}) | one for one in found]

    def main_offer(self) -> Offer | None:
        products = [
            thing for thing in self.entities if "offers" in thing or _entity_types(thing) & {"Product", "ProductGroup"}
        ]
        products = [
            thing for thing in products if not _entity_types(thing) & {"Organization", "WebSite", "LocalBusiness"}
        ]
        products = products or [thing for thing in self.entities if _entity_types(thing) & _OFFER_TYPES]
        products = (
            [
                product
                for product in products
                if self._product_name(product) and self._product_name(product) == self.page_names[0]
            ]
            or [product for product in products if self._has_page_url(product)]
            or [
                product
                for product in products
                if (name := self._product_name(product)) and any(name in n for n in self.page_names)
            ]
            or products
        )
        offers = [self._best_offer(product) for product in products[:10]]
        if (
            len({self._product_name(product) for product in products}) == 1
        ):  # as when a review app describes it once more
            offers = [offer for offer in offers if offer] or offers
        if len({offer.amount and offer.amount.number for offer in offers}) != 1:
            return None
        ours, its = (
            set(re.findall(r"\w+", name)) for name in (" ".join(self.page_names), self._product_name(products[0]))
        )
        return replace(
            offers[0], doubtful=bool(ours and its and not ours & its) and not self._has_page_url(products[0])
        )

    def _product_name(self, product: _Entity) -> str:
        return fold_text(unescape(_first_string(product, "name")))

    def _has_page_url(self, thing: _Entity) -> bool:
        return bool(url := _first_string(thing, "url")) and absolute_url(url, self.url).partition("#")[0] == self.url

    def _best_offer(self, product: _Entity) -> Offer:
        """Of several variants or sellers: the one at this address, or else the cheapest that is new and in stock."""
        variants = self.children(product, "hasVariant")
        variants = list(filter(self._has_page_url, variants)) or variants
        offers = self._offers_of([product, *variants]) or [product]
        offers += self._offers_of(offers)  # inside an AggregateOffer
        offers = list(filter(self._has_page_url, offers)) or offers
        for name, unwanted in ("itemCondition", "Used|Refurbished|Damaged"), ("availability", "OutOfStock|SoldOut"):
            offers = [offer for offer in offers if not re.search(unwanted, _first_string(offer, name))] or offers
        priced = [(offer.amount, offer) for offer in map(self._read_offer, offers) if offer.amount]
        alike = [pair for pair in priced if pair[0].currency == priced[0][0].currency]
        return min(alike, key=lambda pair: (bool(pair[0].per), pair[0].number))[1] if alike else Offer(None)

    def _offers_of(self, things: list[_Entity]) -> list[_Entity]:
        return list(islice((offer for thing in things for offer in self.children(thing, "offers")), _MAX_VALUES))

    def _read_offer(self, offer: _Entity) -> Offer:
        found = Offer(None)
        for part in (
            offer,
            *self.children(offer, "priceSpecification")[:20],
            *self.children(offer, "hasPriceSpecification")[:20],
        ):
            amount = _read_amount(
                part, _first_string(part, "priceCurrency", "hasCurrency") or _first_string(offer, "priceCurrency")
            )
            if not amount or amount.number <= 0 or "validForMemberTier" in part:
                continue
            if _local_name(_first_string(part, "priceType")) in _FORMER_PRICE_TYPES:
                found = replace(found, former=amount)
            elif not found and "DeliveryChargeSpecification" not in _entity_types(part):
                found = replace(
                    found, amount=amount.model_copy(update={"per": amount.per or self._billing_period(part)})
                )
        return found

    def _billing_period(self, part: _Entity) -> str | None:
        if _local_name(_first_string(part, "priceComponentType")) == "Installment":
            return "instalment"
        quantities = (part, *self.children(part, "referenceQuantity"))
        units = (_first_string(one, "unitCode", "unitText", "billingDuration").lower() for one in quantities)
        return next((_PERIODS[unit] for unit in units if unit in _PERIODS), None)


def _read_amount(part: _Entity, currency: str) -> Amount | None:
    for value in (one for name in ("price", "lowPrice", "hasCurrencyValue") for one in _property_values(part, name)):
        if isinstance(value, LexborNode):
            with suppress(UserError):
                amount = read_price_tags([value], money=True).amount
                return amount if amount.currency else parse_machine_amount(f"{amount.number:f}", currency)
        elif isinstance(value, str) and (stated := parse_machine_amount(value, currency)):
            return stated
    return None


def _property_values(thing: _Entity, name: str) -> Iterator[Any]:
    """One value, or a list of them, or a list of lists."""
    value = thing.get(name)
    ones = value if isinstance(value, list) else [value]
    return islice((inner for one in ones for inner in (one if isinstance(one, list) else [one])), _MAX_VALUES)


def _first_string(thing: _Entity, *names: str) -> str:
    return next((one for name in names for one in _property_values(thing, name) if isinstance(one, str) and one), "")


def _entity_types(thing: _Entity) -> set[str]:
    return {_local_name(one) for one in _property_values(thing, "@type") if isinstance(one, str)}
