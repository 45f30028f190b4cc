"""Make a real database full, read-only or unreachable."""

from contextlib import contextmanager

import psycopg
import sqlalchemy as sa


@contextmanager
def _on_each_connection(db, statement):
    def run(connection, _):
        connection.execute(statement)

    sa.event.listen(db.engine, "connect", run)
    db.engine.dispose()
    try:
        yield
    finally:
        sa.event.remove(db.engine, "connect", run)
        db.engine.dispose()


@contextmanager
def disk_full(db):
    """Stop SQLite's file from growing. As on a full disk, small updates still work."""
    with db.engine.connect() as connection:
        connection.exec_driver_sql("VACUUM")
    with _on_each_connection(db, "PRAGMA max_page_count = 1"):  # SQLite raises this limit to the current size
        yield


@contextmanager
def read_only(db):
    if db.is_sqlite:
        with _on_each_connection(db, "PRAGMA query_only = ON"):
            yield
        return
    with _altered(db, "SET default_transaction_read_only = on", "RESET ALL"):
        yield


@contextmanager
def unreachable(db):
    """Make PostgreSQL refuse connections to this database."""
    with _altered(db, "ALLOW_CONNECTIONS false", "ALLOW_CONNECTIONS true"):
        yield


@contextmanager
def _altered(db, change, undo):
    url = db.engine.url
    with psycopg.connect(host=url.host, port=url.port, user=url.username, dbname="postgres", autocommit=True) as admin:

        def alter(clause):
            admin.execute(f"ALTER DATABASE {url.database} {clause}")
            admin.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = %s", [url.database]
            )

        alter(change)
        try:
            yield
        finally:
            alter(undo)
