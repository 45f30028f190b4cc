"""The fields of a page, for `where`, `show` and `${item.PATH}`: each column by its name, and a few of its own."""

from pydantic import JsonValue

from shared.integrations.notion.client.models import Column, DataSource, NotionPage, normalize_name
from shared.integrations.notion.ids import notion_url
from shared.integrations.notion.names import NameResolver, column_names, match_name
from shared.item_lists import Fields
from shared.watches import Spec
from shared.where import FieldTest, Where

PAGE_FIELDS = ("title", "link", "id")  # a column of the same name takes precedence
_LIST_TYPES = ("multi_select", "people", "files")
_CHECKBOX_WORDS = dict.fromkeys(("yes", "checked", "ticked"), "true") | dict.fromkeys(
    ("no", "unchecked", "unticked"), "false"
)


def resolve_fields(source: DataSource, spec: Spec, resolver: NameResolver) -> dict[str, Column]:
    """Return the column for each field that the watch names, if this data source has one."""
    names = column_names(source.columns.values())
    columns = {
        path: resolver.resolve_column(source, f"field {path}", match_name(path, names)) for path in spec.field_paths
    }
    return {path: column for path, column in columns.items() if column}


def is_page_field(path: str) -> bool:
    return normalize_name(path) in PAGE_FIELDS


def with_current_options(where: Where, source: DataSource, columns: dict[str, Column], resolver: NameResolver) -> Where:
    """Spell the values of `is` as the board does now, so that “blocked” is “Blocked 🚧”, also after a rename."""

    def current_name(column: Column, word: str) -> str:
        if column.type == "checkbox":
            return _CHECKBOX_WORDS.get(normalize_name(word), word)
        option = resolver.resolve_option(source, column, word, needed="")
        return column.options[option] if option else word

    def respell(test: FieldTest) -> FieldTest:
        if test.operator != "is" or (column := columns.get(test.path)) is None:
            return test
        return test.model_copy(update={"values": tuple(current_name(column, word) for word in test.values)})

    return Where(groups=tuple(tuple(map(respell, group)) for group in where.groups))


def unknown_options(where: Where, columns: dict[str, Column]) -> list[str]:
    return [
        word
        for group in where.groups
        for test in group
        if test.operator == "is" and (column := columns.get(test.path)) and column.options
        for word in test.values
        if word not in column.options.values()
    ]


def page_fields(page: NotionPage, columns: dict[str, Column]) -> Fields:
    own = dict(zip(PAGE_FIELDS, (page.title, notion_url(page.id), page.id), strict=True))
    return {**own, **{path: _cell_value(page, column) for path, column in columns.items()}}


def _cell_value(page: NotionPage, column: Column) -> JsonValue:
    cell = page.cell(column.id)
    if column.type in _LIST_TYPES:
        return list(cell.names)
    if column.type == "checkbox":
        return cell.text == "Yes"
    if column.type == "number" and cell.text:
        return int(cell.text) if cell.text.lstrip("-").isdigit() else float(cell.text)
    return cell.text or None
