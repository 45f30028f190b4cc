"""A page's items as the records of a list: its selected elements, the rows of a table, or its lines."""

import re
from collections import Counter

from pydantic import JsonValue
from selectolax.lexbor import LexborNode

from shared.reading.errors import SourceError, SourceMissingError
from shared.watches import Spec
from worker.sources.base import History
from worker.sources.page.annotations import followable_links
from worker.sources.page.block_pages import browser_hint, is_loading_placeholder
from worker.sources.page.nodes import ancestor_finder, has_text
from worker.sources.page.reading import open_page
from worker.sources.page.replaced_pages import outline_of, reject_replaced_part
from worker.sources.page.selectors import SelectedPart, SelectedText, has_list_name, is_loading, lines_by_part
from worker.sources.page.surroundings import split_page
from worker.sources.page.visible_text import absolute_url, element_lines
from worker.sources.records import LINK_FIELD, TEXT_FIELD, Listing, ListPlace, count_fields, named_fields
from worker.web.client import Document

_Record = dict[str, JsonValue]

FIELD_ALIASES = {"title": TEXT_FIELD, "url": LINK_FIELD, "href": LINK_FIELD}

_TABLES = ("table", "tbody")
_LISTS = ("ul", "ol", "select")
_MAX_COLUMN_SPAN = 50
# Marks where a link is in a line. Visible text has no use for these two characters.
_LINK_START, _LINK_END = "\ue0f0", "\ue0f1"
_LINK_MARK = re.compile(rf" ?{_LINK_START}(\d+){_LINK_END}")
_SELECTED = ListPlace(shape="selected elements")
_CHILDREN = ListPlace(shape="children of the selected element")
_ROWS = ListPlace(shape="table rows")
_LINES = ListPlace(shape="lines")
_ENDS_IN_ID = re.compile(r"#[\w-]+\s*$|\[@id=[^\]]*\]\s*$")


def read_page_records(document: Document, spec: Spec, history: History) -> Listing:
    page = open_page(document, spec, history, as_list=True)
    parts = page.parts
    elements = [part for part in parts if isinstance(part, LexborNode)]
    if spec.select and not parts and history.outline is None:  # a selector that has never matched may be mistyped
        raise SourceMissingError(f"the selector “{spec.select}” matches nothing on the page.")
    reject_replaced_part(page.view, elements, history)
    outline = outline_of(page.view, [], history.outline)
    reader = _RecordReader(page.head.base)
    if spec.select:
        _reject_loading(parts, spec, page.head.base)
        records, place = reader.read_selection(parts, spec.select, history.list_place)
    else:
        records, place = reader.read_whole_page(page.view.root, spec, named_fields(spec, document), history.list_place)
    first_column = next((name for record in records[:1] for name in record if name not in (TEXT_FIELD, LINK_FIELD)), "")
    return Listing(
        list(records),
        place,
        likely_ids=((LINK_FIELD,), (first_column or LINK_FIELD,)),
        outline=outline,
        doubt=f"“{spec.select}” matches nothing on the page now." if spec.select and not parts else None,
    )


def _reject_loading(parts: list[SelectedPart], spec: Spec, base: str) -> None:
    lines = [line for part in lines_by_part(parts[:5], base) for line in part]
    has_spinner = any(isinstance(part, LexborNode) and is_loading(part) for part in parts[:5])
    if all(map(is_loading_placeholder, lines)) if lines else has_spinner:
        raise SourceError(
            f"the part that “{spec.select}” selects is still loading.{browser_hint(spec)}", permanent=True
        )


class _RecordReader:
    def __init__(self, base: str) -> None:
        self._base = base
        self._find_table = ancestor_finder(lambda node: node.tag == "table")
        self._find_link = ancestor_finder(lambda node: node.tag == "a" and "href" in node.attrs)
        self._headers: dict[int, tuple[int | None, list[str]]] = {}  # by table: its header row, and the column names

    def read_selection(
        self, parts: list[SelectedPart], select: str, place: ListPlace | None
    ) -> tuple[list[_Record], ListPlace | None]:
        """A selected table or list stands for its rows or entries, and so does any one element that holds a list."""
        if place is None and parts:
            only = parts[0] if len(parts) == 1 and isinstance(parts[0], LexborNode) else None
            place = _CHILDREN if only and _holds_list(only, is_unique=bool(_ENDS_IN_ID.search(select))) else _SELECTED
        records: list[_Record] = []
        for part in parts:
            if isinstance(part, SelectedText):
                text = "\n".join(lines_by_part([part], self._base)[0])
                records.append({TEXT_FIELD: text, LINK_FIELD: text if part.is_url else ""})
            else:
                is_container = place == _CHILDREN or part.tag in (*_TABLES, *_LISTS)
                records += filter(None, map(self._read_element, self._items_in(part) if is_container else [part]))
        return [record for record in records if record[TEXT_FIELD] or record[LINK_FIELD]], place

    def read_whole_page(
        self, root: LexborNode, spec: Spec, wanted: list[str], place: ListPlace | None
    ) -> tuple[list[_Record], ListPlace]:
        """Return the rows of the tables that have a named column, or else the page's lines."""
        columns = [name for name in wanted if name.lower() not in (TEXT_FIELD, LINK_FIELD)]
        tables = [table for table in root.css("table") if self._header_of(table)[1]]
        matching = [table for table in tables if count_fields([dict.fromkeys(self._header_of(table)[1])], columns)]
        if place == _ROWS and not tables:
            raise SourceError("the page no longer has its table.")
        if not matching and (place == _ROWS or {name.lower() for name in columns} - FIELD_ALIASES.keys()):
            matching = tables  # the caller names the nearest column
        if matching and place in (None, _ROWS):
            rows = (row for table in matching for row in self._items_in(table))
            return list(filter(None, map(self._read_element, rows))), _ROWS
        return self._read_lines(root, spec), _LINES

    def _read_lines(self, root: LexborNode, spec: Spec) -> list[_Record]:
        links: list[str] = []
        for node, link in followable_links(root, self._base):
            (node.css_first("h1,h2,h3,h4,h5,h6") or node).insert_child(f"{_LINK_START}{len(links)}{_LINK_END}")
            links.append(link)
        records: list[_Record] = []
        for section in split_page(root):
            for line in section.lines if section.is_content or spec.whole_page else ():
                found = [links[index] for index in map(int, _LINK_MARK.findall(line)) if index < len(links)]
                text = _LINK_MARK.sub("", line).strip()
                if not text and records and not records[-1][LINK_FIELD]:  # the link is around the lines before
                    records[-1][LINK_FIELD] = _one_or_all(found)
                elif text:
                    records.append({TEXT_FIELD: text, LINK_FIELD: _one_or_all(found)})
        return records

    def _items_in(self, container: LexborNode) -> list[LexborNode]:
        while len(children := _child_elements(container)) == 1 and _holds_list(children[0]):
            container = children[0]
        if container.tag in _TABLES:
            table = container if container.tag == "table" else self._find_table(container)
            rows = ((row, self._find_table(row)) for row in container.css("tr"))
            return [row for row, own in rows if own and table and own.mem_id == table.mem_id]
        lists = [child for child in children if child.tag in (*_TABLES, *_LISTS)]
        return [item for child in lists for item in self._items_in(child)] if lists else children

    def _read_element(self, element: LexborNode) -> _Record | None:
        """Return the element's record, or None if it is the header of a table."""
        links = [link for _, link in followable_links(element, self._base)]
        if not links and (around := self._find_link(element)):
            links = [absolute_url(around.attrs.sget("href"), self._base)]
        record: _Record = {}
        if element.tag == "tr" and (table := self._find_table(element)):
            header_id, names = self._header_of(table)
            if element.mem_id == header_id or (element.parent and element.parent.tag in ("thead", "tfoot")):
                return None
            record = {name: text for name, text in zip(names, _cell_texts(element), strict=False) if name}
        own = {TEXT_FIELD: "\n".join(element_lines(element)), LINK_FIELD: _one_or_all(links)}
        return {name: value for name, value in record.items() if name not in own} | own

    def _header_of(self, table: LexborNode) -> tuple[int | None, list[str]]:
        if table.mem_id not in self._headers:
            rows = table.css("thead > tr")[-1:] or [row for row in table.css("tr")[:3] if not row.css_first("td")][-1:]
            self._headers[table.mem_id] = (rows[0].mem_id, _cell_texts(rows[0])) if rows else (None, [])
        return self._headers[table.mem_id]


def _holds_list(element: LexborNode, *, is_unique: bool = False) -> bool:
    """Return whether an element is empty, or has a list or several alike blocks in it and no text of its own.

    One that `is_unique`, because it is selected by its id, cannot be one item among several.
    """
    children = _child_elements(element)
    if element.tag in (*_TABLES, *_LISTS):
        return True
    if element.tag in ("li", "tr", "a", "article") or any(map(has_text, element.iter(include_text=True))):
        return False
    if is_unique or has_list_name(element):
        return True
    if len(children) == 1:
        return _holds_list(children[0])
    kinds = Counter((child.tag, child.attrs.sget("class").partition(" ")[0]) for child in children)
    is_repeated = any(count > 1 and (name or tag in ("article", "a", "div")) for (tag, name), count in kinds.items())
    return not children or is_repeated


def _child_elements(element: LexborNode) -> list[LexborNode]:
    return [child for child in element.iter() if child.is_element_node]


def _cell_texts(row: LexborNode) -> list[str]:
    """Return the text of each column. A cell that spans several leaves the others empty."""
    texts = []
    for cell in _child_elements(row):
        span = cell.attrs.sget("colspan")
        extra = min(int(span), _MAX_COLUMN_SPAN) - 1 if span.isdecimal() and len(span) < 5 else 0
        texts += [" ".join(element_lines(cell)), *[""] * extra]
    return texts


def _one_or_all(links: list[str]) -> JsonValue:
    distinct: list[JsonValue] = list(dict.fromkeys(links))
    return distinct if len(distinct) > 1 else next(iter(distinct), "")
