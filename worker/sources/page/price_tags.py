"""Read a price from the HTML elements in which a shop displays it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, takewhile

from selectolax.lexbor import LexborNode

from shared.errors import UserError
from shared.reading.amounts import (
    Amount,
    Role,
    TooManyAmountsError,
    find_amounts,
    former_amount,
    is_same_unit,
    main_amount,
)
from worker.sources.page.nodes import self_and_ancestors
from worker.sources.page.shop_phrases import PRICE_ON_REQUEST
from worker.sources.page.visible_text import html_to_lines, strip_hidden

# In characters of markup.
_MAX_MARKUP_LENGTH = 100_000
_MAX_TAG_LENGTH = 3_000

PRICE_CLASS = re.compile("price|preis|prix|precio|prezzo|preco|prijs|\\bpris\\b|\\bcena\\b|fiyat", re.I)
_FORMER_PRICE_CLASS = re.compile(
    r"\b(?:old|was|former|previous|before|strike\w*|struck|crossed|compare|rrp|msrp|uvp|statt|streich\w*|del"
    r"|line through|(?:old|was)price|price(?:old|was)|a text price)\b"
)
# These mark a former price only next to another price.
_REGULAR_PRICE_CLASS = re.compile(r"\b(?:regular|list|original|normal|retail|standard)\b")
_OTHER_AMOUNT_CLASS = re.compile(
    r"\b(?:unit|ppu|per measure|grundpreis|(?<!price and )savings?|saved?|shipping|instal+ments?|financing|bnpl)\b"
)
_NET_PRICE_CLASS = re.compile(r"\b(?:netto|(?:excl?|excluding|without) (?:tax|vat)|price (?:net|ht)|net price)\b")
_MODIFIER_CLASS = re.compile(r"\b(?:has|with|no|not|show|hide|free)[-_]|:")  # “has-old-price”, or Tailwind's “before:…”
_SCREEN_READER_CLASS = re.compile(r"sr only|offscreen|visually ?hidden|screen reader")
_HIDDEN_CLASS = re.compile(r"\bhid(?:e|den)\b")
_CENTS_CLASS = re.compile(r"\b(?:cents?|fraction|decimals?|pence|sup|super\w*|minor)\b")
_TWO_DIGITS = re.compile(r"[.,]?\d\d\*?(?:\s?[^\w\s%]|\s?[A-Z]{3})?")

_NAMING_ATTRIBUTES = ("class", "id", "itemprop", "data-price-type", "data-testid", "data-test")

_EDGE_MARK, _CENTS_MARK = "\ufdd0\ufdd1"  # Unicode noncharacters that mark an element's edge and superscript cents
_GAP = rf"[\s{_EDGE_MARK}]{{0,20}}"
_SPLIT_DECIMALS = re.compile(
    rf"(?<=\d){_GAP}(?:{_EDGE_MARK}{_GAP}([.,])|([.,])[\n{_EDGE_MARK}]){_GAP}(?=\d\d(?!\d)|[-–])"
)
_SPLIT_CENTS = re.compile(rf"(?<![\d.,])(\d[\d.,']{{0,20}}){_GAP}([€$£]?){_GAP}{_CENTS_MARK}{_GAP}[.,]?(\d\d)")
_LONE_CURRENCY_SIGN = re.compile(
    rf"(?m)^([{_EDGE_MARK} ]*[€$£¥][{_EDGE_MARK} ]*)\n(?={_GAP}\d)|\n(?=[{_EDGE_MARK} ]*[€$£][{_EDGE_MARK} ]*\Z)"
)
# Adjacent elements that only CSS separates: a complete amount and the next number, or a word and a number.
_EDGE_BETWEEN_AMOUNTS = re.compile(
    rf"(?:(?<=[.,]\d\d)|(?<=\d[€$£])(?!{_EDGE_MARK}+\d\d{_EDGE_MARK}*\Z)|(?<=\d [€$£])){_EDGE_MARK}++(?=\d)"
    rf"|(?<=\d){_EDGE_MARK}++(?=-?\d+ ?%|[€$£]\d)"
)
_NUMBER_AFTER_PRICE = re.compile(rf"([$£][{_EDGE_MARK} ]*\d[\d,]*\d){_EDGE_MARK}++(?=\d)")  # “$200” and “2 bids”
_EDGE_BETWEEN_WORDS = re.compile(rf"(?<=[^\W\d]){_EDGE_MARK}++(?=\w)|(?<=\d){_EDGE_MARK}++(?=[^\W\d])")


def read_price_tags(
    nodes: list[LexborNode], *, money: bool, accounting: bool = False, selector: str = ""
) -> tuple[Amount, Amount | None]:
    """Return the current price in these elements, and the crossed-out one if there is one.

    Raise UserError if there is no single price. Former prices and fees are skipped unless `selector` asks for them, as
    `.old-price` does.
    """
    if sum(len(node.html or "") for node in nodes) > _MAX_MARKUP_LENGTH:
        raise TooManyAmountsError("that part of the page is too large to be one price")
    is_explicit = (
        any(pattern.search(_split_class_names(selector)) for pattern in (_FORMER_PRICE_CLASS, _OTHER_AMOUNT_CLASS))
        or "s" in selector.split()
    )
    texts = [texts_by_role(node, is_explicit=is_explicit) for node in nodes]
    current, regular, net, former = (
        "\n".join(text[role] for text in texts if role in text) for role in ("plain", "regular", "net", "former")
    )
    if regular and not _has_price(current, money) and not PRICE_ON_REQUEST.search(current.lower()):
        current = f"{regular}\n{current}"
        regular = ""
    if net and not _has_price(current, money):
        current = f"{net}\n{current}"
    if former and not find_amounts(current):
        raise UserError("there is only a crossed-out price")
    is_aside = re.fullmatch(r"\s*\((?:\d+|[^()]*%)\)\s*", current)  # as in “Reviews (12)” or “Yes (45.2%)”
    amount = main_amount(current, money=money, accounting=accounting and not is_aside)
    higher = (other for other in find_amounts(f"{former}\n{regular}") if other.number > amount.number)
    return amount, next((other for other in higher if is_same_unit(other, amount)), former_amount(current, amount))


def texts_by_role(node: LexborNode, *, is_explicit: bool = False) -> dict[Role, str]:
    """Split an element's text by the roles that markup gives to its parts. `is_explicit` ignores the element's own."""
    texts: dict[Role, list[str]] = {}
    role: Role = "plain" if is_explicit else next(filter(None, map(_price_role, _nearest_elements(node))), "plain")
    copy = node.clone()
    if copy.tag != "html":
        strip_hidden(copy)
    for button in copy.css("button"):
        if button.text(strip=True) == "+":  # it raises the quantity, and marks no surcharge
            button.decompose(recursive=False)
    for inner_role, inner in list(_descendants_with_role(copy)):
        texts.setdefault(inner_role if role in ("plain", "regular") else role, []).append(_price_text(inner))
        inner.replace_with(" ")
    texts.setdefault(role, []).append(_price_text(copy))
    return {role: "\n".join(parts) for role, parts in texts.items()}


def _has_price(text: str, money: bool) -> bool:
    try:
        return not main_amount(text, money=money).per
    except UserError:
        # Several prices; the caller reports the ambiguity.
        return len({amount.number for amount in find_amounts(text) if amount.currency}) > 1


def class_and_id_words(node: LexborNode) -> str:
    """Return the words in an element's class, id and price type."""
    attributes = node.attributes
    return _class_words(" ".join([value[:500] for name in _NAMING_ATTRIBUTES if (value := attributes.get(name))]))


@lru_cache(maxsize=1024)
def _class_words(names: str) -> str:
    return _split_class_names(" ".join(name for name in names.split() if not _MODIFIER_CLASS.search(name)))


def _split_class_names(names: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", names).lower()


def _nearest_elements(node: LexborNode) -> Iterator[LexborNode]:
    """Yield an element and the three around it, up to <body>."""
    return takewhile(lambda one: one.is_element_node and one.tag != "body", islice(self_and_ancestors(node), 4))


def _descendants_with_role(root: LexborNode) -> Iterator[tuple[Role, LexborNode]]:
    stack = [root]
    while stack:
        for node in stack.pop().iter():
            if node.is_element_node and (role := _price_role(node)):
                yield role, node
            else:
                stack.append(node)


def _price_role(node: LexborNode) -> Role | None:
    """Classify an element by its tag and classes. Return None if they say nothing about its price."""
    if node.tag in ("del", "s", "strike") or "line-through" in node.attrs.sget("style"):
        return "former"
    if not (names := class_and_id_words(node)):
        return None
    patterns: dict[Role, re.Pattern[str]] = {
        "former": _FORMER_PRICE_CLASS,
        "aside": _OTHER_AMOUNT_CLASS,
        "net": _NET_PRICE_CLASS,
        "regular": _REGULAR_PRICE_CLASS,
    }
    if _SCREEN_READER_CLASS.search(names) and re.search(r"\d (?:cents?|pence)\b", node.text()):
        return "aside"  # “19 dollars and 99 cents”, which repeats the visible price
    if not (role := next((role for role, pattern in patterns.items() if pattern.search(names)), None)):
        return None
    if len(node.html or "") > _MAX_TAG_LENGTH or not re.search(r"\d", node.text()):
        return None
    # A class such as “compare” or “list” may also be on the container around both prices.
    amounts = find_amounts(_price_text(node.clone()))
    if len({amount.number for amount in amounts if amount.currency}) > 1 or node.css_first("h1,h2,h3"):
        return None
    is_only_price = role == "aside" and "unit" in names and not any(amount.per for amount in amounts)
    return "regular" if is_only_price else role


def _price_text(root: LexborNode) -> str:
    """Return an element's text with the pieces of each amount joined. This modifies the element, so pass a copy."""
    for node in root.css("sup,small,span,div")[:2_000]:
        if node.mem_id == root.mem_id or len(text := node.text().strip()) > 8:
            continue
        if text in ("9", "9/10") and _is_tenths_of_cent(node):
            node.replace_with("⁹")
        elif (
            node.tag == "sup"
            and re.fullmatch(r"\d\)?|\*+", text)
            and not (node.prev and node.prev.text().endswith("m"))
        ):
            node.replace_with(" ")  # a footnote
        elif _TWO_DIGITS.fullmatch(text) and _is_cents(node):
            node.insert_before(_CENTS_MARK)
    marked = re.sub(r"<(?=/?(?:span|sup|small|ins|bdi|label|strong|em|[abi])\b)", f"{_EDGE_MARK}<", root.html or "")
    text = _SPLIT_DECIMALS.sub(r"\1\2", "\n".join(html_to_lines(marked)))
    text = _LONE_CURRENCY_SIGN.sub(r"\1", _SPLIT_CENTS.sub(_join_cents, text)).replace(_CENTS_MARK, "")
    text = _NUMBER_AFTER_PRICE.sub(r"\1\n", text.replace(f"{_EDGE_MARK}⁹", "⁹"))
    text = _EDGE_BETWEEN_AMOUNTS.sub("\n", text).replace(f"m{_EDGE_MARK}2", "m2")
    return _EDGE_BETWEEN_WORDS.sub(" ", text).replace(_EDGE_MARK, "")


def _is_tenths_of_cent(node: LexborNode) -> bool:
    """Return whether a raised nine follows a price of the size of that of fuel. After others, it is a footnote."""
    is_raised = node.tag == "sup" or _CENTS_CLASS.search(class_and_id_words(node))
    return bool(is_raised and node.prev and re.search(r"(?<![\d.,])\d[.,]\d\d\Z", node.prev.text()[-10:]))


def _is_cents(node: LexborNode) -> bool:
    before = node.prev
    if before is not None and before.is_empty_text_node:
        before = before.prev
    if before is None or _HIDDEN_CLASS.search(node.attrs.sget("class")):
        follows_whole = False
    elif before.is_element_node:
        follows_whole = before.text().strip()[-1:].isdigit()
    else:
        follows_whole = bool(re.search(r"[$£€] ?\d[\d,]*\d\Z", before.text()))
    is_last = node.next is None or not re.match(r"\s*[\w%]{4}|\s*%", node.next.text())  # unlike “12 reviews”
    return node.tag == "sup" or bool(_CENTS_CLASS.search(class_and_id_words(node))) or (follows_whole and is_last)


def _join_cents(match: re.Match[str]) -> str:
    whole = match[1].rstrip(".,")
    sign = match[2]
    cents = match[3]
    if re.search(r"[.,]\d\d?$", whole):
        return f"{whole}{sign}\n"
    point = "," if "." in whole or ("," not in whole and "€" in match.string) else "."
    suffix = f" {sign}" if sign else ""
    return f"{whole}{point}{cents}{suffix}"
