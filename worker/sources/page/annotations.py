"""Add notes to a page's text for what a visitor sees but cannot read as text.

These are the label of an icon, a disabled button, a ticked box, and the file behind a link to a document.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

from selectolax.lexbor import LexborNode

from worker.sources.page.nodes import select_once
from worker.sources.page.visible_text import absolute_url, is_hidden

_MAX_LABEL_LENGTH = 60  # a longer text describes a picture, and does not stand for a word

_FILE_LINK_SELECTOR = ",".join(f"a[href*='.{ending}' i]" for ending in ("pdf", "xls", "csv", "doc"))
# The file name, with the year and month of its folder. The rest of a URL may hold a key that changes on each visit.
_FILE_NAME = re.compile(r"(?:^|/)((?:20\d\d/(?:\d\d?/){0,2})?[^/]+\.(?:pdf|xlsx?|csv|docx?))$", re.I)
_UUID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_HASH = r"(?<![a-z])(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{8,}(?![a-z])"
_GENERATED_ID = re.compile(rf"{_UUID}|{_HASH}|\d{{8}}[T_-]?\d{{4,}}|\d{{10,}}", re.I)

_STATE_SELECTOR = (
    "img,svg,[role=img],:is(i,span,td):is([title],[aria-label]),td>:is(i,span):empty:only-child,"
    "[disabled],[aria-disabled=true],:is(a,button)[class*=disabled],input[type=checkbox][checked]"
)
_DISABLED_CLASS = re.compile(r"(?<!\S)(?:(?:is|btn|button)[-_]+)?disabled(?!\S)")
_ICON_FILE = re.compile(r"(?:^|/)([a-z_-]{2,20})\.(?:png|gif|svg)(?:$|\?)", re.I)
_CLOSE_ICON = re.compile(r"close(?: (?:button|icon|image|menu|dialog))?", re.I)  # it comes and goes with a pop-up
_PICTURE_FILE = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|avif)\b|^https?:", re.I)

_FILE_NOTE = re.compile(r" ?\[file: [^\]\n]*]")
_CONTROL_NOTE = re.compile(r" ?\[(?:disabled|checked)]")
_IMAGE_NOTE = re.compile(r" ?\[image: ([^\]\n]*)]")


def insert_state_notes(root: LexborNode) -> None:
    """Note the icons and the state of controls. Call this before `strip_hidden`, which removes SVG images."""
    for node in select_once(root, _STATE_SELECTOR):
        attributes = node.attributes
        if "hidden" in attributes or "none" in (attributes.get("style") or ""):
            continue
        if note := _control_state(node, attributes) or _icon_note(node, attributes):
            if node.tag in ("img", "svg", "input"):
                node.insert_after(f" {note} ")
            else:
                _last_block(node).insert_child(f" {note} ")


def insert_file_names(root: LexborNode) -> None:
    """Note the file behind each link to a document, so that a new edition is a change."""
    for link in root.css(_FILE_LINK_SELECTOR):
        match = _FILE_NAME.search(link.attrs.sget("href").partition("#")[0].partition("?")[0][-300:])
        if match and (text := link.text().strip()) and (name := unquote(match[1])) not in text:
            link.insert_child(f" [file: {_GENERATED_ID.sub('…', name).replace(']', ')')}]")


def insert_link_urls(root: LexborNode, base: str) -> None:
    for link, url in followable_links(root, base):
        link.insert_child(f" ({url}) ")


def followable_links(root: LexborNode, base: str) -> Iterator[tuple[LexborNode, str]]:
    """Yield each link that leads to another address, with that address."""
    for link in root.css("a[href]"):
        target = link.attrs.sget("href").strip()
        # Cloudflare encodes email addresses with a new key on each visit.
        if not target.lower().startswith(("#", "javascript:", "data:")) and "/email-protection#" not in target:
            yield link, absolute_url(target, base)


def has_file_note(text: str) -> bool:
    return "[file: " in text


def text_for_phrases(text: str) -> str:
    """Return the text that `contains` and `gone` search: what is written, and the labels of icons."""
    return _IMAGE_NOTE.sub(r" \1", _CONTROL_NOTE.sub("", _FILE_NOTE.sub("", text)))


def written_text(text: str) -> str:
    """Return the text without any note."""
    return text_for_phrases(_IMAGE_NOTE.sub("", text)).strip()


def text_for_equality(text: str) -> str:
    """Return the text that `is` and `not` compare: what is written or, if nothing is, the labels of icons."""
    return written_text(text) or text_for_phrases(text).strip()


def _last_block(node: LexborNode) -> LexborNode:
    """Return the innermost <div> that an element ends with, or else itself. After it, a note would start a new line."""
    for _ in range(5):
        last = node.last_child
        if last is None or last.tag != "div" or is_hidden("div", last.attributes):
            break
        node = last
    return node


def _control_state(node: LexborNode, attributes: dict[str, str | None]) -> str:
    if "checked" in attributes and attributes.get("type") == "checkbox":
        return "[checked]"
    is_disabled = (
        attributes.get("disabled", "false") != "false"  # custom elements spell out that they are not
        or attributes.get("aria-disabled") == "true"
        or (node.tag in ("a", "button") and bool(_DISABLED_CLASS.search(attributes.get("class") or "")))
    )
    return "[disabled]" if is_disabled and attributes.get("type") != "hidden" else ""


def _icon_note(node: LexborNode, attributes: dict[str, str | None]) -> str:
    if attributes.get("aria-hidden") == "true":
        return ""
    label = attributes.get("alt") or attributes.get("aria-label") or attributes.get("title") or ""
    if node.tag == "svg":
        label = label or next((child.text() for child in node.iter() if child.tag == "title"), "")
    elif node.first_child is not None and (node.css_first("img,svg") or node.text(strip=True)):
        return ""
    label = " ".join(label.split()) or _name_of_lone_icon(node, attributes)
    if not label or len(label) > _MAX_LABEL_LENGTH or _PICTURE_FILE.search(label):
        return ""
    if _CLOSE_ICON.fullmatch(label) and not (node.parent and node.parent.tag == "td"):
        return ""
    # The bars of a chart have tooltips with dates and numbers, which move on every day.
    if node.tag != "img" and any(map(str.isdigit, label)):
        return ""
    return f"[image: {label.replace(']', ')')}]"


def _name_of_lone_icon(node: LexborNode, attributes: dict[str, str | None]) -> str:
    """Return the file or class name of an icon that is all that a table cell holds, such as “green” or “fa-check”."""
    cell = node.parent
    if cell is None or cell.tag != "td" or node.tag == "svg" or cell.text(strip=True):
        return ""
    if node.tag != "img":
        return " ".join((attributes.get("class") or "").split())
    file = _ICON_FILE.search((attributes.get("src") or "")[-100:])
    return file[1] if file and not re.search("spacer|pixel|blank|clear|trans", file[1], re.I) else ""
