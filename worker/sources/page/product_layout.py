"""The layout of a product page: its heading, its buy button, and the parts that are about other products."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, islice

from selectolax.lexbor import LexborNode

from worker.sources.page.nodes import ancestor_finder, has_text, self_and_ancestors
from worker.sources.page.price_tags import PRICE_CLASS, class_and_id_words
from worker.sources.page.shop_phrases import BUY_BUTTON, PRICE_ON_REQUEST, PRODUCT_UNAVAILABLE
from worker.sources.page.view import PageView

_MAX_NOTICE_LENGTH = 60  # characters of a notice or on a button
_MAX_TILE_LENGTH = 400  # characters of text in the tile of another product
# In text nodes, counted from the heading.
_MAX_TEXTS = 400
_MAX_TEXTS_BEFORE = 100
_MAX_SECTION_TEXTS = 40  # within which a notice is about the product itself

_UNRELATED_SECTION = re.compile(
    r"\b(?:related|recommend\w*|similar|suggest\w+|alternatives|(?:up|cross) ?sell\w*|accessories|zubehoer"
    r"|also|together|recently|mini ?(?:cart|basket))\b"
)
_NAME_SELECTOR = "h4,[class*=name i],[class*=title i],[id*=name i],[id*=title i]"
_REVIEW_LINK = re.compile(r"^\W*\d|review|rating|bewertung|avis", re.I)
_CHOICE_TAGS = ("select", "label", "li")


def find_heading(root: LexborNode, names: list[str]) -> LexborNode | None:
    """Return the heading that names the product. `names` are the page's title and the name in its structured data.

    Many shops use <h1> for their logo, and something else for the product.
    """
    known = [words for name in names if (words := _words(name))]

    def likeness(node: LexborNode) -> float:
        words = _words(node.text(separator=" ")[:300])
        shared = max((2 * len(words & name) / (len(words) + len(name)) for name in known), default=0)
        if not words or (node.tag != "h1" and shared < 0.5):
            return 0
        return shared + (0.4 if node.tag == "h1" else 0)

    found = root.css("h1,h2,h3,[itemprop=name]")
    headings = [node for node in found if node.tag == "h1"][:10] + [node for node in found if node.tag != "h1"][:40]
    best = max(headings, key=likeness, default=None)
    if not (best and likeness(best) > 0.4):
        best = max([*headings[:1], *root.css(_NAME_SELECTOR)[:100]], key=likeness, default=None)
    return best if best and likeness(best) else None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


class ProductLayout:
    """The text around a product's heading. A position is an index into `nodes` and `texts`."""

    def __init__(self, view: PageView, heading: LexborNode | None) -> None:
        self.heading = heading
        self._heading_words = _words(heading.text(separator=" ")[:300]) if heading else set()
        self._root = view.root
        self._url = view.response.url.partition("#")[0]
        self._around_heading = {node.mem_id for node in self_and_ancestors(heading or view.root)}
        before = list(islice(_texts_before(heading), _MAX_TEXTS_BEFORE)) if heading and not view.spec.select else []
        self.start = len(before)  # the heading's position
        max_texts = _MAX_SECTION_TEXTS if view.spec.select else _MAX_TEXTS if heading else 8 * _MAX_TEXTS
        self.nodes = [*reversed(before), *islice(_texts_from(heading or view.root), max_texts)]
        self.texts = [" ".join((node.text_content or "").split()) for node in self.nodes]
        self.offsets = [0, *accumulate(map(len, self.texts))]
        self._unrelated_ancestor = ancestor_finder(self._is_unrelated)
        self._tile_ancestor = ancestor_finder(self._is_tile)

    def distance(self, a: int, b: int) -> int:
        """Return the number of characters between two positions."""
        return max(self.offsets[max(a, b)] - self.offsets[min(a, b) + 1], 0)

    def contains_heading(self, node: LexborNode) -> bool:
        return node.mem_id in self._around_heading

    def is_about_other_product(self, position: int) -> bool:
        """Return whether a text is in a menu, among suggestions, in a link to another page or in a row of tiles."""
        return self._unrelated_ancestor(self.nodes[position]) is not None

    def is_in_tile(self, position: int) -> bool:
        """Return whether a text is in a small box with a link to what may be another product."""
        return self._tile_ancestor(self.nodes[position]) is not None

    def is_in_later_section(self, position: int) -> bool:
        """Return whether a text comes after another heading, or stands beside the main content."""
        return self.sections_before(position) > 0 or any(node.tag == "aside" for node in self.parents(position))

    def is_near_buy_button(self, position: int) -> bool:
        return self.buy_button is not None and self.distance(position, self.buy_button) < 200

    def sections_before(self, position: int) -> int:
        """Return the number of lesser headings between the product's heading and a position."""
        return bisect_left(self._section_starts, position)

    @cached_property
    def buy_button(self) -> int | None:
        """The position of the first buy button after the heading."""
        for position in self._find(BUY_BUTTON, len(self.texts)):
            link = next((node for node in self.parents(position) if node.tag == "a"), None)  # may lead to the basket
            if not self._unrelated_ancestor(link or self.nodes[position]):
                return position
        return None

    @cached_property
    def is_sold_out(self) -> bool:
        """Whether the product's own section says so, other than of one size, and has no buy button that works."""
        notice = self._find_notice(PRODUCT_UNAVAILABLE)
        if notice is None or any(node.tag in _CHOICE_TAGS for node in self.parents(notice)):
            return False
        button = self.buy_button
        return (
            button is None
            or self.sections_before(button) > 0
            or any("disabled" in node.attrs for node in self.parents(button))
        )

    def price_on_request(self, first_price: int | None) -> str | None:
        """Return a notice such as “Price on request”, if it comes before any price."""
        notice = self._find_notice(PRICE_ON_REQUEST)
        if notice is None or not (match := PRICE_ON_REQUEST.search(self.texts[notice].lower())):
            return None
        is_marked = any(PRICE_CLASS.search(class_and_id_words(node)) for node in self.parents(notice))
        is_first = first_price is None or notice < first_price
        return self.texts[notice] if is_first and (is_marked or match.start() == 0) else None

    def parents(self, position: int) -> list[LexborNode]:
        """Return the few elements around a text whose tags and classes may describe it."""
        nodes = islice(self_and_ancestors(self.nodes[position].parent), 4)
        return [node for node in nodes if not self.contains_heading(node)]

    def place_of(self, position: int) -> str:
        """Return the tags and classes around a text, by which its place is recognised at the next check."""
        nodes = islice(self_and_ancestors(self.nodes[position].parent), 2)
        place = " < ".join(f"{node.tag} {class_and_id_words(node)[:100]}".strip() for node in nodes)
        return f"{place} (set apart)" if self.is_set_apart(position) else place

    def is_set_apart(self, position: int) -> bool:
        """Return whether a text is where suggestions often are, although some shops put their own price there."""
        return self.is_in_tile(position) or self.is_in_later_section(position)

    def _find(self, phrase: re.Pattern[str], max_texts: int) -> Iterator[int]:
        """Yield the positions of the short texts after the heading that contain a phrase."""
        texts = self.texts[self.start : self.start + max_texts]
        joined = "".join([f"{text}\n" if len(text) <= _MAX_NOTICE_LENGTH else "\n" for text in texts]).lower()
        return (self.start + joined.count("\n", 0, match.start()) for match in phrase.finditer(joined))

    def _find_notice(self, phrase: re.Pattern[str]) -> int | None:
        positions = self._find(phrase, _MAX_SECTION_TEXTS)
        position = next((one for one in positions if not self.is_about_other_product(one)), None)
        return None if position is None or self.sections_before(position) else position

    @cached_property
    def _section_starts(self) -> list[int]:
        """The positions of the later headings. One with a digit is more often a price or a model than a section."""
        first_texts = (next(_text_nodes(node), None) for node in self._root.css("h1,h2,h3,h4")[:100])
        ids = {node.mem_id for node in first_texts if node is not None}
        return [
            position
            for position, (node, text) in enumerate(zip(self.nodes, self.texts, strict=True))
            if node.mem_id in ids and position > self.start and len(text) > 3 and not re.search(r"\d", text)
        ]

    def _is_unrelated(self, node: LexborNode) -> bool:
        if not node.is_element_node or self.contains_heading(node) or node.tag == "body":
            return False
        is_closed_dialog = node.attrs.sget("role") == "dialog" and node.attrs.sget("aria-hidden") == "true"
        if node.tag in ("nav", "footer") or is_closed_dialog or self._links_elsewhere(node):
            return True
        return bool(_UNRELATED_SECTION.search(class_and_id_words(node))) or self._is_repeated_tile(node)

    def _is_repeated_tile(self, node: LexborNode) -> bool:
        if node.parent is None or not self._is_tile(node):
            return False
        first_class = node.attrs.sget("class").split()[:1]
        return any(
            sibling.tag == node.tag
            and sibling.mem_id != node.mem_id
            and sibling.attrs.sget("class").split()[:1] == first_class
            and self._is_tile(sibling)
            for sibling in islice(node.parent.iter(), 5)
        )

    def _is_tile(self, node: LexborNode) -> bool:
        if not node.is_element_node or self.contains_heading(node) or node.tag == "body":
            return False
        link = node.css_first("a[href]")
        if link is None or not self._links_elsewhere(link):
            return False
        text = node.text(strip=True)
        if len(text) > _MAX_TILE_LENGTH or not re.search(r"\d", text):
            return False
        name = link.text(strip=True)
        is_similar = len(_words(name) & self._heading_words) > 1
        if len(name) > 3 and (text.startswith(name) or is_similar) and not _REVIEW_LINK.search(name):
            return True
        first = next((one for one in node.traverse(include_text=True) if one.tag == "img" or has_text(one)), None)
        return first is not None and first.tag == "img" and link.css_first("img") is not None

    def _links_elsewhere(self, node: LexborNode) -> bool:
        target = node.attrs.sget("href").strip() if node.tag == "a" else ""
        if not target or target.lower().startswith(("#", "javascript:")):
            return False
        return not self._url.endswith(target.partition("#")[0])


def _text_nodes(node: LexborNode) -> Iterator[LexborNode]:
    nodes = node.traverse(include_text=True, skip_empty=True) if node.is_element_node else [node]
    return filter(has_text, nodes)


def _texts_from(start: LexborNode) -> Iterator[LexborNode]:
    """Yield the text nodes in an element and after it."""
    yield from _text_nodes(start)
    for node in self_and_ancestors(start):
        sibling = node.next
        while sibling is not None:
            yield from _text_nodes(sibling)
            sibling = sibling.next


def _texts_before(start: LexborNode) -> Iterator[LexborNode]:
    """Yield the text nodes before an element, backwards."""
    node: LexborNode | None = start
    while node is not None:
        if (previous := node.prev) is None:
            node = node.parent
            continue
        while (last := previous.last_child) is not None:
            previous = last
        node = previous
        if has_text(node):
            yield node
