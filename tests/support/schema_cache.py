"""Alembic makes each kind of empty database once. For the next, the statements that it sent are sent again."""

import sqlalchemy as sa

from shared.database import _upgrade, stored_revision

_recorded_statements = {}


def upgrade(connection, migrations, version_table):
    kind, sent = (connection.dialect.name, migrations), []

    def note(_connection, _cursor, statement, parameters, *_):
        if not statement.startswith(("SELECT", "PRAGMA")):
            sent.append((statement, parameters))

    if stored_revision(connection, version_table):
        _upgrade(connection, migrations, version_table)
    elif kind in _recorded_statements:
        for statement in _recorded_statements[kind]:
            connection.exec_driver_sql(*statement)
    else:
        sa.event.listen(connection, "before_cursor_execute", note)
        _upgrade(connection, migrations, version_table)
        sa.event.remove(connection, "before_cursor_execute", note)
        _recorded_statements[kind] = sent
