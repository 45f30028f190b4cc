"""Find the offer for a page's main product in its structured data.

JSON-LD, microdata, RDFa and meta tags are all converted to the shape of JSON-LD, and then searched the same way.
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
from shared.reading.amounts import Amount, parse_amount
from shared.reading.currencies import currency_of
from shared.reading.matching import fold_text
from worker.sources.page.nodes import ancestor_finder, select_once
from worker.sources.page.price_tags import read_price_tags
from worker.sources.page.visible_text import absolute_url

_Entity = dict[str, Any]

_COMMENT_WRAPPER = re.compile(r"^\s*(?:(?://|/\*)?\s*(?:<!--|<!\[CDATA\[)\s*(?:\*/)?)?\s*")
_TRAILING_COMMA = re.compile(r",(?=\s*[]}])")
_TEXT_PROPERTIES = {
    "name",
    "sku",
    "itemCondition",
    "priceCurrency",
    "priceType",
    "unitText",
    "unitCode",
    "availability",
    "value",
}

_MAX_VALUES = 500  # entities, or values of one property
_MAX_VARIANTS = 50
_USED = re.compile("used|refurbished|damaged", re.I)
_UNAVAILABLE = re.compile("out.?of.?stock|sold.?out|discontinued|^oos$", re.I)
_OFFER_TYPES = {"Offer", "AggregateOffer", "Offering"}
_FORMER_PRICE_TYPES = {"StrikethroughPrice", "ListPrice", "MSRP", "SRP", "RegularPrice"}
_PERIODS = {"mon": "month", "month": "month", "p1m": "month", "ann": "year", "year": "year", "p1y": "year"}


@dataclass(frozen=True)
class Offer:
    amount: Amount | None  # None if the product's price is missing or a placeholder 0
    former: Amount | None = None
    is_used: bool = False  # or refurbished
    is_available: bool = True
    name: str = ""
    sku: str = ""
    variants: tuple["Offer", ...] = ()  # the product's other offers in the same condition
    doubtful: bool = False  # the product's name shares no word with the page's title or heading
    data_format: str = ""  # that it was found in


def find_offer(root: LexborNode, url: str, title: str) -> Offer | None:
    heading = root.css_first("h1")
    names = [fold_text(heading.text()[:300]) if heading else "", fold_text(title)]
    priceless = None
    for data_format, read in (("JSON-LD", _read_json_ld), ("microdata", _read_microdata), ("meta", _read_meta_tags)):
        blocks = read(root)
        offer = _EntityGraph(blocks, url, names).main_offer() if blocks else None
        if offer and offer.amount:
            return replace(offer, data_format=data_format)
        priceless = priceless or offer
    return priceless


def parse_machine_amount(written: str, currency: str = "") -> Amount | None:
    """Parse a price from structured data, where a point is a decimal point. Display formats are accepted too."""
    written = written.strip()
    currency = currency.strip()
    code = currency_of(currency) or (currency.upper() if re.fullmatch("[A-Za-z]{3}", currency) else None)
    if re.fullmatch(r"-?\d{1,15}(?:\.\d{1,20})?", written):
        return Amount(number=Decimal(written), currency=code, written=f"{written} {code or ''}".strip())
    amount = parse_amount(written)
    if amount is None or abs(amount.number) >= 10**15:
        return None
    if code and not amount.currency:
        return amount.model_copy(update={"currency": code, "written": f"{written} {code}"})
    return amount


class _EntityGraph:
    """A page's structured data, with references by `@id` resolved."""

    def __init__(self, blocks: list[Any], url: str, names: list[str]) -> None:
        self.url = absolute_url("", url).partition("#")[0]
        self.page_names = names
        self.by_id: dict[str, _Entity] = {}
        self.entities = self.children({"": blocks}, "")
        for name in ("@graph", "mainEntity", "object"):
            self.entities += islice(
                (inner for entity in self.entities[:] for inner in self.children(entity, name)), _MAX_VALUES
            )
        self.by_id = {
            _first_string(entity, "@id"): entity for entity in self.entities if len(entity) > 1 and "@id" in entity
        }

    def children(self, entity: _Entity, name: str) -> list[_Entity]:
        values = (child for child in _property_values(entity, name) if isinstance(child, dict))
        return [self.by_id.get(_first_string(child, "@id"), {}) | child for child in values]

    def main_offer(self) -> Offer | None:
        products = [
            entity
            for entity in self.entities
            if "offers" in entity or _entity_types(entity) & {"Product", "ProductGroup"}
        ]
        products = [
            entity for entity in products if not _entity_types(entity) & {"Organization", "WebSite", "LocalBusiness"}
        ]
        products = products or [entity for entity in self.entities if _entity_types(entity) & _OFFER_TYPES]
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
                if (name := self._product_name(product)) and any(name in page_name for page_name in self.page_names)
            ]
            or products
        )
        offers = [self._best_offer(product) for product in products[:10]]
        # A review plugin often describes the same product a second time, without a price.
        if len({self._product_name(product) for product in products}) == 1:
            offers = [offer for offer in offers if offer.amount] or offers
        if len({offer.amount and offer.amount.number for offer in offers}) != 1:
            return None
        page_words, product_words = (
            set(re.findall(r"\w+", name)) for name in (" ".join(self.page_names), self._product_name(products[0]))
        )
        return replace(
            offers[0],
            name=" ".join(unescape(_first_string(products[0], "name")).split()).encode(errors="replace").decode(),
            sku=_first_string(products[0], "sku", "gtin13", "gtin", "mpn").strip().encode(errors="replace").decode(),
            doubtful=bool(page_words and product_words and not page_words & product_words)
            and not self._has_page_url(products[0]),
        )

    def _product_name(self, product: _Entity) -> str:
        return fold_text(unescape(_first_string(product, "name")))

    def _has_page_url(self, entity: _Entity) -> bool:
        return bool(url := _first_string(entity, "url")) and absolute_url(url, self.url).partition("#")[0] == self.url

    def _best_offer(self, product: _Entity) -> Offer:
        """Among variants or sellers, pick the offer at this URL, or else the cheapest that is new and in stock."""
        offers = []
        for variant in (product, *self.children(product, "hasVariant")[:_MAX_VARIANTS]):
            entities = self._offers_of([variant])
            # An AggregateOffer's own lowest price may be that of a used one, so the offers inside it come first.
            inner = [entity for entity in self._offers_of(entities) if "price" in entity]
            for entity in inner or entities or [variant]:
                offer = self._read_offer(entity, product)
                is_here = self._has_page_url(entity) or (variant is not product and self._has_page_url(variant))
                if offer.amount:
                    rank = (not is_here, offer.is_used, not offer.is_available, bool(offer.amount.per))
                    offers.append((rank, offer.amount, offer))
        if not offers:
            return Offer(None)
        currency = min(offers, key=lambda entry: entry[0])[1].currency
        offers.sort(key=lambda entry: (entry[0], entry[1].currency != currency, entry[1].number))
        best, *others = (offer for _, _, offer in offers[:_MAX_VARIANTS])
        return replace(best, variants=tuple(offer for offer in others if offer.is_used == best.is_used))

    def _offers_of(self, entities: list[_Entity]) -> list[_Entity]:
        return list(islice((offer for entity in entities for offer in self.children(entity, "offers")), _MAX_VALUES))

    def _read_offer(self, offer: _Entity, product: _Entity) -> Offer:
        condition = _first_string(offer, "itemCondition") or _first_string(product, "itemCondition")
        result = Offer(
            None,
            is_used=bool(_USED.search(condition)),
            is_available=not _UNAVAILABLE.search(_first_string(offer, "availability")),
        )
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
                result = replace(result, former=amount)
            elif not result.amount and "DeliveryChargeSpecification" not in _entity_types(part):
                result = replace(
                    result, amount=amount.model_copy(update={"per": amount.per or self._billing_period(part)})
                )
        return result

    def _billing_period(self, part: _Entity) -> str | None:
        if _local_name(_first_string(part, "priceComponentType")) == "Installment":
            return "instalment"
        quantities = (part, *self.children(part, "referenceQuantity"))
        units = (_first_string(quantity, "unitCode", "unitText", "billingDuration").lower() for quantity in quantities)
        return next((_PERIODS[unit] for unit in units if unit in _PERIODS), None)


def _read_json_ld(root: LexborNode) -> list[Any]:
    """Parse the JSON-LD blocks, keeping numbers as strings.

    Common mistakes are repaired; other bad blocks are skipped.
    """
    decoder = json.JSONDecoder(strict=False, parse_float=str, parse_int=str)
    blocks = []
    for script in root.css("script[type*='ld+json' i]"):
        with suppress(ValueError, RecursionError):
            blocks.append(
                decoder.raw_decode(_TRAILING_COMMA.sub("", _COMMENT_WRAPPER.sub("", script.text()[:2_000_000])))[0]
            )
    return blocks


def _read_microdata(root: LexborNode) -> list[_Entity]:
    """Read microdata and RDFa. A price without `content` is kept as its element, to be read like a price tag."""
    page: _Entity = {"@type": "Offer"}  # collects the properties that are outside any scope
    top_level = []
    entities = {}
    scope_of = ancestor_finder(
        lambda node: node.is_element_node and ("itemscope" in node.attrs or "typeof" in node.attrs)
    )
    crossed_out_ancestor = ancestor_finder(lambda node: node.tag in ("del", "s", "strike"))
    for node in select_once(root, "[itemscope],[itemprop],[typeof],[property]"):
        attrs = node.attrs
        names = [
            _local_name(name)
            for name in (attrs.sget("itemprop") or attrs.sget("property") or attrs.sget("rel")).split()
        ]
        value: Any
        if "itemscope" in attrs or "typeof" in attrs:
            value = entities[node.mem_id] = {"@type": (attrs.sget("itemtype") or attrs.sget("typeof")).split()}
        elif node.tag in ("del", "s", "strike") or crossed_out_ancestor(node) or ":price:" in attrs.sget("property"):
            continue
        elif not (value := attrs.sget("content") or attrs.sget("href")):
            value = node.text()[:300] if _TEXT_PROPERTIES.intersection(names) else node
        scope = scope_of(node)
        if node.mem_id in entities and (not names or scope is None):
            top_level.append(value)
            continue
        for name in names:
            (entities[scope.mem_id] if scope else page).setdefault(name.lstrip("@"), []).append(value)
    return [*top_level, page] if "price" in page else top_level


def _read_meta_tags(root: LexborNode) -> list[_Entity]:
    tags: dict[str, str] = {}
    for node in root.css("meta"):
        tags.setdefault(node.attrs.sget("property") or node.attrs.sget("name"), node.attrs.sget("content"))
    for name in ("product:sale_price", "product:price", "og:price"):
        if tags.get(f"{name}:amount"):
            currency = tags.get(f"{name}:currency") or tags.get("product:price:currency")
            offer = {"@type": "Offer", "price": tags[f"{name}:amount"], "priceCurrency": currency}
            availability = tags.get("product:availability") or tags.get("og:availability")
            return [offer | {"availability": availability, "itemCondition": tags.get("product:condition")}]
    return []


def _local_name(name: str) -> str:
    """Return `Offer` for `https://schema.org/Offer` or `schema:Offer`."""
    return re.split("[/:#]", name)[-1]


def _read_amount(part: _Entity, currency: str) -> Amount | None:
    for value in (
        value for name in ("price", "lowPrice", "hasCurrencyValue") for value in _property_values(part, name)
    ):
        if isinstance(value, LexborNode):
            with suppress(UserError):
                amount, _ = read_price_tags([value], money=True)
                return amount if amount.currency else parse_machine_amount(f"{amount.number:f}", currency)
        elif isinstance(value, str) and (stated := parse_machine_amount(value, currency)):
            return stated
    return None


def _property_values(entity: _Entity, name: str) -> Iterator[Any]:
    """Iterate over a property's values, whether it is one value, a list or a list of lists."""
    value = entity.get(name)
    elements = value if isinstance(value, list) else [value]
    return islice(
        (inner for element in elements for inner in (element if isinstance(element, list) else [element])), _MAX_VALUES
    )


def _first_string(entity: _Entity, *names: str) -> str:
    return next(
        (value for name in names for value in _property_values(entity, name) if isinstance(value, str) and value), ""
    )


def _entity_types(entity: _Entity) -> set[str]:
    return {_local_name(value) for value in _property_values(entity, "@type") if isinstance(value, str)}
