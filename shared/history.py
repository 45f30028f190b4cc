"""Parts of queries of the stored changes."""

import sqlalchemy as sa
from sqlmodel import Session, col, select

from shared.tables import ChangeRow


def was_ignored() -> sa.ColumnElement[bool]:
    """Whether an ignore rule hid the change. Quotes inside JSON strings are escaped, so no source can fake this."""
    names_a_rule = sa.type_coerce(col(ChangeRow.change), sa.Text).contains('"ignored_by":"', autoescape=True)
    return (col(ChangeRow.fate) == "filtered") & names_a_rule


def load_merged_changes(session: Session, *where: sa.ColumnElement[bool]) -> list[ChangeRow]:
    """The rows that stand for several changes each, because their check found too many to keep apart."""
    text = sa.type_coerce(col(ChangeRow.change), sa.Text)
    several = text.contains('"count":') & ~text.contains('"count":1,')
    return list(session.exec(select(ChangeRow).where(*where, several)))
