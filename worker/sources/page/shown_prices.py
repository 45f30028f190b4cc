"""Find the amounts that a page shows for its own product, and score how likely each is to be the price to pay."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import inf, log2

from selectolax.lexbor import LexborNode

from shared.reading.amounts import Amount, Role, count_currencies, labelled_amounts, starts_with_net_label
from worker.sources.page.price_tags import PRICE_CLASS, class_and_id_words, texts_by_role
from worker.sources.page.product_layout import ProductLayout

_MAX_TAGS = 16  # elements with an amount that are read, nearest to the heading first
_MAX_TAG_LENGTH = 40  # characters of an amount with its label
_MAX_SENTENCE_LENGTH = 300

_DIGIT = re.compile(r"\d")
_NUMBER_OTHER_THAN_DAYS = re.compile(r"(?<!\d)(?!(?<=\w )30 [^\W\d]{3})\d")  # “Lowest price in 30 days:”
_BARE_PRICE = re.compile(r"\d[\d.,' ]*(?:[.,:][-–]+)?\*?")
_PERCENT = re.compile(r"(?<![\d.,])(\d\d?) ?%(?! ?(?:vat|tax|mwst|ust|iva|tva|btw))", re.I)
_LABEL = re.compile(r"(?::| of| at| from| as|price|bid|estimate)$", re.I)
_LESSER_LABEL = re.compile(
    r"(?:starting|opening) (?:price|bid)|startpreis|estimate|as low as|\b(?:total|members?|club)\b"
    r"|[=(] ?\D{0,3}\d",
    re.I,
)
_EXTRA_CLASS = re.compile(
    r"\b(?:fee|total|member|club|addons?|warrant\w+|insurance|services?|other ?prices?|options? (?:price|item))\b"
)
_SUBSCRIPTION = re.compile(r"subscribe (?:and|&) save|spar-?abo|auto-?ship")  # beside the price of one purchase
_THRESHOLD = re.compile(r"\b(?:over|above|über|acima de|plus de|más de|oltre|boven de) \Z", re.I)  # of an order
_USED = re.compile(r"\b(?:used|pre-owned|refurbished|open.box|gebraucht|b-ware|b-stock|d'occasion|usado|usato)\b", re.I)
_USED_LABEL = re.compile(rf"(?:\w+: )?{_USED.pattern}")
_USED_CONDITION = re.compile(rf"\w+: {_USED.pattern}", re.I)  # “Condition: used”
_CURRENT_PRICE_CLASS = re.compile(r"\b(?:sales?|special|final|current|now|our|new|actual|offer|main|deal)\b|ourprice")


@dataclass(frozen=True)
class ShownPrice:
    amount: Amount
    role: Role
    position: int
    score: float
    is_marked: bool  # a class or id says “price”
    is_alone: bool  # its line has at most a word beside it
    is_used: bool  # or refurbished
    is_doubtful: bool  # it is not the price unless the structured data says so


def find_shown_prices(layout: ProductLayout, is_stated: Callable[[Amount], bool] | None) -> list[ShownPrice]:
    """Return the amounts around the heading, nearest first. `is_stated` tests one against the data, if there is any.

    The search ends a little beyond the first amount that the data states or, without data, that is marked as a price.
    """
    shown = []
    tags: set[int] = set()
    reach = inf
    numbered = (position for position, text in enumerate(layout.texts) if _DIGIT.search(text))
    for distance, position in sorted((_distance_from_heading(layout, position), position) for position in numbered):
        if distance > reach or len(tags) == _MAX_TAGS:
            break
        if not _looks_like_money(layout, position) or layout.is_about_other_product(position):
            continue
        tag = _tag_around(layout, position)
        if tag.mem_id in tags:
            continue
        tags.add(tag.mem_id)
        for price in _score_tag(layout, position, tag):
            shown.append(price)
            if price.role not in ("plain", "current"):
                continue
            if is_stated and is_stated(price.amount):
                reach = min(reach, distance + 150)
            elif not is_stated and price.is_marked and price.score > 0:
                reach = min(reach, 4 * distance + 600)
    return _with_discounts_checked(shown, layout)


def _score_tag(layout: ProductLayout, position: int, tag: LexborNode) -> Iterator[ShownPrice]:
    classes = " ".join(class_and_id_words(node) for node in layout.parents(position))
    is_marked = bool(PRICE_CLASS.search(classes))
    earlier_texts = [text.lower() for text in layout.texts[max(position - 2, 0) : position]]
    follows_used = any(map(_USED_LABEL.fullmatch, earlier_texts)) and "new" not in earlier_texts  # unlike two tabs
    is_used = follows_used or any(map(_USED_CONDITION.match, layout.texts[position + 1 : position + 2]))
    is_subscription = any(map(_SUBSCRIPTION.search, earlier_texts[-1:]))
    is_alternative = is_subscription or any(map(_is_other_variant, layout.parents(position)))
    for amount, role, line in _read_tag(layout, position, tag):
        if amount.number > 0 and (amount.currency or is_marked):
            ends_range = bool(re.search(rf"\d(?:[-–]| – | to | bis ){re.escape(amount.written)}", line))
            is_threshold = bool(_THRESHOLD.search(line.partition(amount.written)[0]))
            yield ShownPrice(
                amount,
                "aside" if is_threshold or is_alternative else role,
                position,
                score=_score_position(layout, position) + _score_form(amount, role, line, classes),
                is_marked=is_marked,
                is_alone=len(line) <= len(amount.written) + 8,
                is_used=is_used or bool(_USED.search(line)),
                is_doubtful=ends_range or _is_doubtful(layout, position, is_marked),
            )


def _with_discounts_checked(shown: list[ShownPrice], layout: ProductLayout) -> list[ShownPrice]:
    """Recognise a former price that only a style sheet crosses out, by a discount next to it that works out."""

    def is_reduced_to(former: ShownPrice, price: ShownPrice) -> bool:
        if abs(former.position - price.position) > 4 or former.amount.number <= price.amount.number:
            return False
        saving = former.amount.number - price.amount.number
        first, last = sorted((former.position, price.position))
        nearby = " ".join(layout.texts[max(first - 2, 0) : last + 4])
        return any(
            abs(int(percent) - 100 * saving / former.amount.number) < 1 for percent in _PERCENT.findall(nearby)
        ) or any(other.role == "aside" and other.amount.number == saving for other in shown)

    prices = [price for price in shown if price.role in ("plain", "current")]
    return [
        replace(one, role="former")
        if one.role == "plain" and any(is_reduced_to(one, price) for price in prices)
        else one
        for one in shown
    ]


def _looks_like_money(layout: ProductLayout, position: int) -> bool:
    text = layout.texts[position]
    if len(text) > _MAX_SENTENCE_LENGTH:
        return False
    if _BARE_PRICE.fullmatch(text):  # its currency may be in an element of its own
        nearby = layout.texts[max(position - 1, 0) : position + 4]
        if count_currencies(" ".join(one for one in nearby if len(one) <= 5 or one is text)):
            return True
    elif count_currencies(text):
        return True
    return 2 < len(text) <= 20 and any(
        PRICE_CLASS.search(class_and_id_words(node)) for node in layout.parents(position)[:2]
    )


def _tag_around(layout: ProductLayout, position: int) -> LexborNode:
    """Return the largest element that holds only this amount and its label, or else the text node itself."""
    tag = layout.nodes[position]
    is_split = any(re.search(r"\d[.,]$", text) for text in layout.texts[max(position - 1, 0) : position + 1])  # “149,”
    while (parent := tag.parent) and not layout.contains_heading(parent):
        text = " ".join(parent.text().split())
        is_incomplete = tag.is_text_node or (is_split and tag.text().strip() == layout.texts[position])
        if len(text) > (_MAX_SENTENCE_LENGTH if is_incomplete else _MAX_TAG_LENGTH):
            break
        if count_currencies(text) > 1 and not is_incomplete:
            break
        tag = parent
    return tag


def _read_tag(layout: ProductLayout, position: int, tag: LexborNode) -> Iterator[tuple[Amount, Role, str]]:
    """Yield each amount in a tag, with its role and its line."""
    texts: dict[Role, str] = {"plain": layout.texts[position]} if tag.is_text_node else texts_by_role(tag)
    previous = layout.texts[position - 1] if position else ""
    label = previous if _LABEL.search(previous) and not _NUMBER_OTHER_THAN_DAYS.search(previous) else ""
    after = tag.next
    if "plain" in texts and after is not None and starts_with_net_label(after.text_content or ""):
        texts["net"] = texts.pop("plain")
    for class_role, text in texts.items():
        text = text.replace(" | ", " ")
        text = text if label in text else f"{label} {text}"
        for amount, role in labelled_amounts(text):
            line = next((line for line in text.splitlines() if amount.written in line), text)
            yield amount, role if class_role == "plain" or role in ("former", "aside", "net") else class_role, line


def _distance_from_heading(layout: ProductLayout, position: int) -> int:
    """Return a distance in characters. Few shops put the price above the heading, so that counts as further."""
    distance = layout.distance(layout.start, position)
    return distance if position >= layout.start else 100 + 4 * distance


def _score_position(layout: ProductLayout, position: int) -> float:
    """Take a point for each doubling of the distance from the heading, and give up to two near the buy button."""
    score = -log2(1 + _distance_from_heading(layout, position) / 150)
    if layout.buy_button is not None:
        distance = layout.distance(position, layout.buy_button)
        score += max(0, (2 if position < layout.buy_button else 1) - log2(1 + distance / 150) / 2)
    if layout.is_in_tile(position):
        score -= 2
    if any(node.tag == "label" and node.css_first("[type=checkbox]") for node in layout.parents(position)):
        score -= 2  # an extra, such as a warranty
    return score - min(layout.sections_before(position), 2) / 2


def _is_other_variant(node: LexborNode) -> bool:
    """Return whether this is an option beside the one that is chosen, and priced, when the page opens."""
    if node.tag != "option" or "selected" in node.attrs or node.parent is None:
        return False
    chosen = node.parent.css_first("option[selected]") or node.parent.css_first("option")
    return chosen is not None and chosen.mem_id != node.mem_id and count_currencies(chosen.text()[:200]) > 0


def _is_doubtful(layout: ProductLayout, position: int, is_marked: bool) -> bool:
    """Return whether an amount may belong to a suggestion, as it often does when the product's own price is gone."""
    has_button = layout.is_near_buy_button(position)
    if not layout.is_in_later_section(position):
        return layout.is_in_tile(position) and not has_button and (layout.is_sold_out or not is_marked)
    if layout.is_sold_out or layout.is_in_tile(position):
        return True
    return not has_button and not is_marked and layout.distance(layout.start, position) > 1_000


def _score_form(amount: Amount, role: Role, line: str, classes: str) -> float:
    score = 2.0 if PRICE_CLASS.search(classes) else 0.0
    if role == "current" or (role == "plain" and score and _CURRENT_PRICE_CLASS.search(classes)):
        score += 1
    if len(line) > len(amount.written) + 25:  # part of a sentence
        score -= 2
    if _LESSER_LABEL.search(line):
        score -= 3
    if _EXTRA_CLASS.search(classes):
        score -= 2
    if not amount.currency:
        score -= 1.5
    return score
