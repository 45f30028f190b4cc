"""Uncover text that visitors can read although the markup hides or encodes it.

That is the text of folded panels and tabs, of a page that stays hidden until it has loaded, of <noscript> and shadow
roots, of badges and charts drawn in SVG, and email addresses that Cloudflare masks.
"""

import re
from collections import defaultdict
from contextlib import suppress

from selectolax.lexbor import LexborHTMLParser, LexborNode

from shared.reading.html_nesting import flatten_html, needs_flattening
from shared.reading.matching import fold_text
from worker.sources.page.nodes import ancestor_finder, select_once, self_and_ancestors
from worker.sources.page.visible_text import is_hidden

_MIN_FALLBACK_LENGTH = 40  # characters; a shorter <noscript> is a hint or a tracking pixel
_MIN_PAGE_LENGTH = 1_000  # characters; a shorter hidden text is a message, such as “Thank you”
_MAX_WRAPPERS = 3  # elements between a panel and its hidden body

_TARGET_ATTRIBUTES = ("aria-controls", "data-target", "data-bs-target", "href")
_TOGGLE_SELECTOR = "[aria-controls],[aria-expanded],[data-toggle],[data-bs-toggle]"
_CONCEALED_SELECTOR = (
    "[hidden],[style*=none],[style*=hidden],noscript,template[shadowrootmode],iframe[srcdoc],[data-cfemail],text"
)
_PANEL_CLASS = re.compile(r"accordion|collaps|tab-?(?:pane|content)|tabs?[-_]+panel|faq|toggle-?content|spoiler", re.I)
_POPUP = re.compile(
    r"(?<![a-z])(?:menu|dialog|modal|listbox|tooltip|dropdown|popover|navbar|search|cart|drawer|offcanvas)|^nav ", re.I
)
_ASKS_FOR_SCRIPTS = re.compile(
    r"java ?script|\bscript|\bjs\b|browser|navigat|cookie|браузер|ブラウザ|浏览器|브라우저", re.I
)
_TAG = re.compile(r"<style.*?(?:</style>|\Z)|<[^<>]*>", re.I | re.S)


def uncover_text(root: LexborNode, title: str, *, runs_scripts: bool) -> None:
    """Change the page so that `strip_hidden` keeps the text that a visitor can get to."""
    hidden = []
    drawn = []
    for node in select_once(root, _CONCEALED_SELECTOR):
        attributes = node.attributes
        if node.tag == "noscript":
            if not runs_scripts:
                _insert_fallback(node)
        elif node.tag == "template":
            _insert_markup(node, (node.html or "").partition(">")[2].removesuffix("</template>"))
        elif is_hidden(node.tag, attributes):
            hidden.append(node)
        elif node.tag == "text":
            drawn.append(node)
        elif markup := attributes.get("srcdoc"):
            _insert_markup(node, markup)
        elif code := attributes.get("data-cfemail"):
            _unmask_address(node, code)
    for node in [*find_folded_panels(root, hidden), *_find_hidden_page(root, hidden, title)]:
        for name in {"hidden", "style"} & set(node.attributes):
            del node.attrs[name]
    _insert_drawn_texts(drawn, hidden)


def find_folded_panels(root: LexborNode, hidden: list[LexborNode]) -> list[LexborNode]:
    """Return those of the hidden elements that a visitor can unfold."""
    panel_ids = _find_panel_ids(root) if hidden else set()
    return [node for node in hidden if _is_folded_panel(node, panel_ids)]


def _find_hidden_page(root: LexborNode, hidden: list[LexborNode], title: str) -> list[LexborNode]:
    """If the page shows no <h1>, return the hidden elements around one that is in the title or beside the menus."""
    headings = root.css("h1")[:10] if hidden else []
    hidden_ids = {node.mem_id for node in hidden}
    covers = [[node for node in self_and_ancestors(heading) if node.mem_id in hidden_ids] for heading in headings]
    for heading, nodes in zip(headings, covers, strict=True) if all(covers) else ():
        text = fold_text(heading.text()[:300])
        is_own = (text and text in fold_text(title)) or nodes[-1].css_first("main,nav")
        if is_own and len(nodes[-1].text(strip=True)) > _MIN_PAGE_LENGTH:
            return [] if any(map(_is_menu_or_dialog, nodes)) else nodes
    return []


def _insert_fallback(noscript: LexborNode) -> None:
    """Insert what the page offers to visitors without JavaScript, unless it only asks them to turn that on."""
    markup = noscript.text()
    text = " ".join(_TAG.sub("", markup).split())
    if len(text) >= _MIN_FALLBACK_LENGTH and (len(text) > 1000 or not _ASKS_FOR_SCRIPTS.search(text)):
        _insert_markup(noscript, markup)


def _insert_markup(place: LexborNode, markup: str) -> None:
    if needs_flattening(markup):
        markup = flatten_html(markup)
    if body := LexborHTMLParser(f"<body><div>{markup}", scripting=True).body:
        for child in body.iter(include_text=True):
            place.insert_before(child)


def _insert_drawn_texts(texts: list[LexborNode], hidden: list[LexborNode]) -> None:
    """Repeat the <text> elements of each drawing after it, once each: a badge draws its words twice."""
    hidden_ids = {node.mem_id for node in hidden}
    hidden_around = ancestor_finder(lambda node: node.mem_id in hidden_ids or _is_undrawn_or_decorative(node))
    drawing_around = ancestor_finder(lambda node: node.tag == "svg")
    drawings = {}
    words = defaultdict(list)
    for text in texts:
        if not hidden_around(text) and (drawing := drawing_around(text)):
            drawing = drawing_around(drawing) or drawing
            drawings[drawing.mem_id] = drawing
            text.strip_tags(["title"])  # a tooltip
            words[drawing.mem_id].append(text.text(separator=" " if text.css_first("tspan[x]") else ""))
    for id_, drawing in drawings.items():
        drawing.insert_after(f" {' '.join(dict.fromkeys(words[id_]))} ")


def _is_undrawn_or_decorative(node: LexborNode) -> bool:
    """A drawing in a form counts too, because it may be a captcha."""
    is_decorative = node.tag == "svg" and node.attrs.sget("aria-hidden") == "true"
    return is_decorative or (node.tag or "").lower() in ("defs", "symbol", "mask", "pattern", "clippath", "form")


def _unmask_address(node: LexborNode, code: str) -> None:
    """Decode Cloudflare's masking, in which the first byte is the key for the others."""
    with suppress(ValueError):
        key, *masked = bytes.fromhex(code)
        address = bytes(byte ^ key for byte in masked).decode()
        for child in list(node.iter(include_text=True)):
            child.decompose(recursive=False)
        node.insert_child(address)


def _find_panel_ids(root: LexborNode) -> set[str]:
    """Return the ids of the elements that a button or tab unfolds."""
    ids: set[str] = set()
    for toggle in root.css(_TOGGLE_SELECTOR):
        attributes = toggle.attrs
        if not _opens_popup(toggle):
            ids.update(name.lstrip("#") for key in _TARGET_ATTRIBUTES for name in attributes.sget(key).split())
    return ids - {""}


def _opens_popup(toggle: LexborNode) -> bool:
    attributes = toggle.attrs
    kind = attributes.sget("data-toggle") or attributes.sget("data-bs-toggle")
    return attributes.sget("aria-haspopup") not in ("", "false") or bool(_POPUP.search(kind))


def _is_menu_or_dialog(node: LexborNode) -> bool:
    return bool(_POPUP.search(" ".join([node.tag or "", *map(node.attrs.sget, ("role", "id", "class"))])))


def _is_folded_panel(node: LexborNode, panel_ids: set[str]) -> bool:
    """Return whether a hidden element is a panel or all of one. A hidden notice within a panel stays hidden."""
    for _ in range(_MAX_WRAPPERS + 1):
        attributes = node.attrs
        if _is_menu_or_dialog(node):
            return False
        if (
            attributes.sget("id") in panel_ids
            or attributes.sget("role") == "tabpanel"
            or _PANEL_CLASS.search(attributes.sget("class"))
            or _follows_toggle(node)
        ):
            return True
        parent = node.parent
        if parent is None or not parent.is_element_node or _sibling(node, "prev") or _sibling(node, "next"):
            return False
        node = parent
    return False


def _follows_toggle(node: LexborNode) -> bool:
    """Return whether the element comes right after a button, or a heading with one, that unfolds it."""
    before = _sibling(node, "prev")
    return before is not None and any(map(_is_toggle, (before, *before.iter())))


def _is_toggle(node: LexborNode) -> bool:
    if not node.is_element_node or _opens_popup(node):
        return False
    if "aria-expanded" in node.attrs:
        return True
    is_question = node.tag == "button" and node.text().rstrip().endswith("?")
    flips_a_flag = any("click" in name and "!" in (value or "") for name, value in node.attributes.items())
    return is_question or flips_a_flag or (node.tag == "button" and bool(_PANEL_CLASS.search(node.attrs.sget("class"))))


def _sibling(node: LexborNode, direction: str) -> LexborNode | None:
    """Return the nearest element or text on one side of an element, skipping white space and comments."""
    sibling: LexborNode | None = getattr(node, direction)
    while sibling is not None and (sibling.is_empty_text_node or sibling.is_comment_node):
        sibling = getattr(sibling, direction)
    return sibling
