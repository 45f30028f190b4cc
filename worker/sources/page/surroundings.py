"""Tell a page's main content from its surroundings: menus, headers, footers, sidebars and banners.

A change in the content must never be missed. So markup such as <nav> is trusted, but a class name such as “menu” counts
only if the element also consists of links. What is in doubt stays content.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from selectolax.lexbor import LexborNode

from worker.sources.page.annotations import has_file_note
from worker.sources.page.nodes import ancestor_finder, select_once, self_and_ancestors
from worker.sources.page.popups import WIDGET_NAME, WIDGET_SELECTOR, is_popup
from worker.sources.page.visible_text import html_to_lines

_MAX_CANDIDATES = 300
# In characters.
_MAX_BANNER_LENGTH = 400
_MAX_LINKLESS_MENU_LENGTH = 100
_MAX_HEADER_LENGTH = 1_500

_LANDMARK_ROLES = {
    "navigation": "nav",
    "banner": "header",
    "contentinfo": "footer",
    "complementary": "aside",
    "main": "main",
    "dialog": "dialog",
    "alertdialog": "dialog",
}


def _selector_for(tags: str, names: str) -> str:
    """Select these tags, and the containers that are landmarks or have one of the names. Quick tests come first."""
    roles = ",".join(f"[role={role}]" for role in _LANDMARK_ROLES)
    classes, ids = (",".join(f"[{key}*={name} i]" for name in names.split()) for key in ("class", "id"))
    return f"{tags},:is(div,section,ul,ol,td):is([role]:is({roles}),[class]:is(.fixed,{classes}),[id]:is({ids}))"


# The elements that are examined in the main element, and elsewhere.
_INNER_NAMES = "sidebar breadcrumb related recommend similar sell share social cookie consent gdpr onetrust"
_INNER_NAMES += " advert promo"
_INNER_SELECTOR = _selector_for(f"nav,aside,dialog,{WIDGET_SELECTOR}", _INNER_NAMES)
_OUTER_SELECTOR = _selector_for(
    f"nav,aside,dialog,header,footer,{WIDGET_SELECTOR}",
    f"{_INNER_NAMES} nav menu header footer announcement widget-area newsletter",
)
_CONTAINER_TAGS = {"div", "section", "ul", "ol", "td", "p", "form", "center", "menu", "table"}
_CONTROL_SELECTOR = "a,button,select,[role=link],[role=button],[role=menuitem],[role=tab]"
_NAME_PREFIX = r"(?:(?:site|page|global|main|top|primary|l|c)[-_]{0,2})?"
_NAME_SUFFIX = r"(?:[-_]{0,2}(?:wrap|wrapper|container|area|bar))?"
_SITE_FOOTER = re.compile(rf"(?<!\S){_NAME_PREFIX}footer{_NAME_SUFFIX}(?!\S)", re.I)
_SITE_HEADER = re.compile(rf"(?<!\S){_NAME_PREFIX}(?:header|navbar){_NAME_SUFFIX}(?!\S)", re.I)
_PAGE_HEADER = re.compile(r"hero|entry|post|article|intro|jumbotron", re.I)
_ADVERT = re.compile(r"(?<!\S)advertisement(?!\S)|(?<![a-z])(?:promo[-_]?(?:bar|banner)|announcement[-_]?bar)", re.I)
_BANNER = re.compile(r"banner|promo|top[-_]?bar|newsletter|(?<![a-z])ads?(?![a-z])", re.I)
_MENU = re.compile(r"(?<![a-z])nav|nav(?![a-z])|navi|menu|footer|sidebar|widget-area", re.I)
_TEASERS = re.compile(r"(?<![a-z])(?:related|sidebar)", re.I)
_SUGGESTIONS = re.compile(r"(?<!un)related|recommend|similar|(?:up|cross)[-_]?sell", re.I)
_SHORTCUTS = re.compile(r"breadcrumb|(?<![a-z])(?:share|social)(?:[-_]*(?:links|icons|buttons|bar|media))?(?!\S)", re.I)
_SHARE_BUTTONS = re.compile(r"(?:share[-_]*(?:buttons?|btns?|icons|links|toolbox)|social[-_]*shar\w+)(?!\S)", re.I)
_MODIFIER = re.compile(r"(?<!\S)(?:has|with|no)[-_]\S*")  # “has-sidebar” is on the content
_WARNING_SELECTOR = "[role=alert],[role=status],[class*=alert],[class*=emergency],[class*=status]"
_WARNING_NAME = re.compile(r"(?<![a-z])(?:alerts?|emergency|status)(?![a-z])", re.I)
_WARNING_TEXT = re.compile(r"outage|operational|degraded|disruption|\bclosed\b|cancell?ed|störung|geschlossen", re.I)
_PRICE = re.compile(r"[$€£¥₹] ?\d|\d ?(?:[€₽]|EUR|USD|CHF|zł|kr\b)")


@dataclass(frozen=True)
class Section:
    """Consecutive lines of a page."""

    lines: list[str]
    is_content: bool


def split_page(root: LexborNode) -> list[Section]:
    """Return a page's lines in sections that are either content or surroundings. Call `strip_hidden` first."""
    html = root.html or ""
    layout = _Layout(root)
    sections = []
    position = 0
    for node in layout.find_surroundings():
        markup = node.html or ""
        if (start := html.find(markup, position)) < 0:
            break
        sections += [Section(html_to_lines(html[position:start]), True), Section(html_to_lines(markup), False)]
        position = start + len(markup)
    sections.append(Section(html_to_lines(html[position:]), True))
    sections = [section for section in sections if section.lines]
    # If only its title is left, the page is an index or a site map, and its links are its content.
    if sum(len(section.lines) for section in sections if section.is_content) <= bool(layout.title):
        return [Section([line for section in sections for line in section.lines], True)]
    return sections


class _Layout:
    """Where a page's title and its main element are, and what that says about its other elements."""

    def __init__(self, root: LexborNode) -> None:
        self._root = root
        self._found: set[int] = set()
        landmarks = select_once(root, "h1,main,[role=main]")
        mains = [node for node in landmarks if node.tag != "h1"]
        self._main = mains[0] if len(mains) == 1 and mains[0].text().strip() else None
        self._content_around = ancestor_finder(
            lambda node: node.tag == "article" or (node.is_element_node and _kind_of(node) == "main")
        )
        self._section_around = ancestor_finder(lambda node: node.tag in ("section", "li", "blockquote", "figure"))
        headings = [node for node in landmarks if node.tag == "h1"][:10]
        headings = [heading for heading in headings if _may_be_title(heading)]
        self.title = next(filter(self._content_around, headings), headings[0] if headings else None)
        self._holds_content = {node.mem_id for start in (self.title, *mains[:10]) for node in self_and_ancestors(start)}

    def find_surroundings(self) -> Iterator[LexborNode]:
        """Yield the outermost elements that are not content, in the order of the page."""
        found_around = ancestor_finder(lambda node: node.mem_id in self._found)
        candidates = (node for node in self._candidates() if _may_be_surroundings(node) and not found_around(node))
        for node in islice(candidates, _MAX_CANDIDATES):
            if node.mem_id not in self._holds_content and self._is_surroundings(node):
                self._found.add(node.mem_id)
                yield node

    @cached_property
    def _top_level_parts(self) -> dict[int, LexborNode]:
        """The main element, and the siblings of it and of its ancestors, by id and in the order of the page."""
        parts = [self._main] if self._main else []
        for node in list(self_and_ancestors(self._main))[:-2]:  # up to the children of <body>
            siblings = [sibling for sibling in node.parent.iter() if sibling.is_element_node] if node.parent else []
            index = [sibling.mem_id for sibling in siblings].index(node.mem_id)
            parts = [*siblings[:index], *parts, *siblings[index + 1 :]]
        return {part.mem_id: part for part in parts}

    @cached_property
    def _is_prose(self) -> bool:
        """Whether the page is an article, and not a list of links."""
        return bool(self.title) and _link_share(self._main or self._root) < 0.5

    @cached_property
    def _text(self) -> str:
        return (self._main or self._root).text(strip=True)

    def _candidates(self) -> Iterator[LexborNode]:
        for part in self._top_level_parts.values() or [self._root]:
            yield part
            if part.mem_id not in self._found and part.first_child is not None:
                inner = select_once(part, _INNER_SELECTOR if part is self._main else _OUTER_SELECTOR)
                yield from (node for node in inner if node.mem_id != part.mem_id)

    def _is_surroundings(self, node: LexborNode) -> bool:
        kind = _kind_of(node)
        names = _names_of(node)
        is_in_content = bool(self._content_around(node))
        if is_popup(node, names, is_dialog=kind == "dialog", is_in_content=is_in_content):
            return True
        if _SHARE_BUTTONS.search(names) and len(node.text(strip=True)) < _MAX_BANNER_LENGTH:
            return True  # with their counters
        if _SUGGESTIONS.search(names) and self._shows_other_products(node):
            return True
        if is_in_content:
            return self._is_beside_text(node, kind, names)
        if kind == "nav":  # some dashboards mark their lists of figures as one
            return bool(node.css_first(_CONTROL_SELECTOR)) or len(node.text(strip=True)) < _MAX_LINKLESS_MENU_LENGTH
        return self._is_part_of_site(node, kind, names) and not _has_warning(node)

    def _shows_other_products(self, node: LexborNode) -> bool:
        """Return whether an element has several linked pictures with prices, and follows the page's own price."""
        if self.title is None or len(node.css("a img")) < 2 or len(_PRICE.findall(text := node.text(strip=True))) < 2:
            return False
        own_price = _PRICE.search(self._text, max(self._text.find(self.title.text(strip=True)), 0))
        return own_price is not None and self._text.find(text[:200]) > own_price.start()

    def _is_beside_text(self, node: LexborNode, kind: str | None, names: str) -> bool:
        """Return whether an element within the content is an advert, or links that only lead away from it."""
        if _ADVERT.search(names):
            return True
        is_teasers = kind == "aside" or _TEASERS.search(names)
        if not (kind == "nav" or is_teasers or _SHORTCUTS.search(names)) or not _is_link_list(node):
            return False
        length = len(node.text(strip=True))
        if is_teasers:
            return self._is_prose or (kind == "aside" and length < _MAX_BANNER_LENGTH)
        return (
            "list-group" not in names
            and length < len(self._text) / 2
            and (kind == "nav" or length < _MAX_BANNER_LENGTH)
        )

    def _is_part_of_site(self, node: LexborNode, kind: str | None, names: str) -> bool:
        """Return whether an element outside the content is the site's header, footer, sidebar, menu or banner."""
        has_landmarks = bool(self.title or self._main)
        if kind == "footer" or _SITE_FOOTER.search(names):
            return (
                self._is_top_level(node) or "©" in node.text() or (len(node.css("a")) > 2 and _link_share(node) > 0.3)
            )
        if kind == "header" or _SITE_HEADER.search(names):
            if self._section_around(node) or _PAGE_HEADER.search(names):
                return False
            is_short = len(node.text(strip=True)) < _MAX_HEADER_LENGTH
            is_site_header = kind == "header" and has_landmarks and is_short and self._is_top_level(node)
            return is_site_header or (_link_share(node) > 0.5 and len(node.css("a")) > 1)
        if kind == "dialog":  # with a form it asks for an address, and without one it may announce something
            return bool(node.css_first("input"))
        if kind == "aside":
            return not _is_offer(node) and not has_file_note(node.text())
        if node.mem_id in self._top_level_parts:
            is_banner = _BANNER.search(names) and len(node.text(strip=True)) < _MAX_BANNER_LENGTH
            is_teasers = self._is_prose and node.css_first("article") and _link_share(node) > 0.3
            is_menu = len(node.css("a")) > 1 and _is_link_list(node)
            return bool((is_banner and not _is_offer(node)) or is_teasers or is_menu)
        if not _MENU.search(names):
            return self._is_beside_text(node, kind, names)
        # Without landmarks, a name such as “left-menu” may be that of the whole layout. A restaurant has a menu too.
        is_minor = has_landmarks or len(node.text(strip=True)) < len(self._text) / 2
        return is_minor and _is_link_list(node) and len(_PRICE.findall(node.text())) < 3

    def _is_top_level(self, node: LexborNode) -> bool:
        """Return whether an element stands beside the content, and not in a card or section of it."""
        length = len(node.text(strip=True))
        for ancestor in self_and_ancestors(node.parent):
            if ancestor.tag == "body" or ancestor.mem_id in self._holds_content:
                return True
            ancestor_length = len(ancestor.text(strip=True))
            if ancestor_length > length:  # without landmarks, it may still wrap the whole page
                return not self._holds_content and ancestor_length > 0.8 * len(self._text)
        return True


def _kind_of(node: LexborNode) -> str | None:
    """Return the landmark that an element is, "block" for another container, and None for anything else."""
    tag = node.tag or ""
    if tag in ("main", "nav", "header", "footer", "aside", "dialog"):
        return tag
    return _LANDMARK_ROLES.get(node.attrs.sget("role"), "block") if tag in _CONTAINER_TAGS or "-" in tag else None


def _may_be_surroundings(node: LexborNode) -> bool:
    return bool(_kind_of(node) or WIDGET_NAME.search(_names_of(node)))


def _names_of(node: LexborNode) -> str:
    return _MODIFIER.sub("", f"{node.attrs.sget('id')} {node.attrs.sget('class')}"[:500])


def _may_be_title(heading: LexborNode) -> bool:
    """Return False for a heading of a menu or pop-up, and for the site's name, which links to the home page."""
    if any(node.tag == "nav" or WIDGET_NAME.search(node.attrs.sget("id")) for node in self_and_ancestors(heading)):
        return False
    link = heading.css_first("a[href]") or heading.parent
    href = link.attrs.sget("href") if link is not None and link.tag == "a" else None
    return href is None or not re.fullmatch(r"(?:https?://[^/]+)?/?", href)


def _link_share(node: LexborNode, without: int = 0) -> float:
    """Return the share of an element's text that is in links and buttons, not counting `without` characters."""
    link_length = sum(len(link.text(strip=True)) for link in node.css("a,button,select"))
    return link_length / max(len(node.text(strip=True)) - without, 1)


def _is_link_list(node: LexborNode) -> bool:
    """Return whether an element consists of links and a heading. Links to documents are content wherever they are."""
    heading = node.css_first("h2,h3,h4")
    heading_length = len(heading.text(strip=True)) if heading and not heading.css_first("a") else 0
    return _link_share(node, without=heading_length) > 0.6 and not has_file_note(node.text())


def _has_warning(node: LexborNode) -> bool:
    """Return whether an element holds a notice for all visitors, such as “Closed today because of snow”."""
    text = node.text(strip=True)
    if len(text) < _MAX_BANNER_LENGTH and _kind_of(node) != "footer" and _WARNING_TEXT.search(text):
        return True
    return any(
        notice.tag not in ("a", "li")
        and _WARNING_NAME.search(f"{notice.attrs.sget('role')} {_names_of(notice)}")
        and len(notice.text(strip=True)) > 10
        for notice in node.css(_WARNING_SELECTOR)[:20]
    )


def _is_offer(node: LexborNode) -> bool:
    """Return whether a sidebar is the box with the price and the buy button."""
    return bool(_PRICE.search(node.text())) and _link_share(node) < 0.5
