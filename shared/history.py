"""Conditions for queries of the stored changes."""

import sqlalchemy as sa
from sqlmodel import col

from shared.tables import ChangeRow


def was_ignored() -> sa.ColumnElement[bool]:
    """Whether an ignore rule hid the change. Quotes inside JSON strings are escaped, so no source can fake this."""
    names_a_rule = sa.type_coerce(col(ChangeRow.change), sa.Text).contains('"ignored_by":"', autoescape=True)
    return (col(ChangeRow.fate) == "filtered") & names_a_rule
