"""One column's old and new value, as a card shows them and as Notion is sent them."""

from collections.abc import Sequence

from shared.errors import UserError
from shared.notion.cells import Cell, Json, to_property_value
from shared.text import shorten, visible_json
from shared.values import Value


class PropertyEdit(Value):
    column: str  # its id
    name: str
    type: str
    old: Cell = Cell()
    new: Cell

    def display_text(self, with_old: bool = True) -> str:
        cells = (self.old, self.new) if with_old else (self.new,)
        values = " → ".join(", ".join(map(quote_value, cell.names)) or "empty" for cell in cells)
        return f"{quote_value(self.name)[1:-1]}: {values}"


def quote_value(text: str) -> str:
    """On one line, so that no value can pass for another column."""
    return visible_json(text)


def to_properties(edits: Sequence[PropertyEdit]) -> Json:
    properties: Json = {}
    for edit in edits:
        if edit.column in properties:
            raise UserError(f"The column “{shorten(edit.name, 100)}” is set twice.")
        try:
            properties[edit.column] = {edit.type: to_property_value(edit.type, edit.new)}
        except ValueError:
            value = shorten(edit.new.text, 100)
            raise UserError(f"The column “{shorten(edit.name, 100)}” cannot be set to “{value}”.") from None
    return properties
