"""Databases for tests, made quickly enough that each test can have its own.

Each schema is migrated once and then copied, and all engines share their compiled SQL.
"""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import sqlalchemy as sa

from gate.tables import open_gate_database
from shared.tables import open_main_database


class Storage:
    """SQLite with the in-process broker, or PostgreSQL with Redis if those servers are given."""

    def __init__(self, postgres=None, redis=None):
        self.postgres = postgres
        self.redis = redis

    def main_database(self, home):
        return self._migrated_database(open_main_database, Path(home, "watchgate.db"))

    def gate_database(self, home):
        return self._migrated_database(open_gate_database, Path(home, "gate.db"))

    def empty_database(self, home):
        return self.postgres.new_database() if self.postgres else f"sqlite:///{home}/empty.db"

    def environment(self):
        """The variables that point Watchgate at new, empty databases."""
        if not self.postgres:
            return {}
        return {
            "WATCHGATE_DATABASE_URL": self.postgres.new_database(),
            "WATCHGATE_GATE_DATABASE_URL": self.postgres.new_database(),
            "WATCHGATE_REDIS_URL": self.redis.new_database(),
        }

    def _migrated_database(self, open_database, file):
        if self.postgres:
            return self.postgres.new_database(template=_postgres_template(self.postgres, open_database))
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            file.touch(mode=0o600)
            file.write_bytes(_sqlite_template(open_database))
        return f"sqlite:///{file}"


@cache
def _sqlite_template(open_database):
    with TemporaryDirectory() as folder:
        file = Path(folder, "template.db")
        open_database(f"sqlite:///{file}").engine.dispose()
        return file.read_bytes()


@cache
def _postgres_template(postgres, open_database):
    with open_database(postgres.new_database()) as db:
        return db.engine.url.database


class _SharedStatementCache(dict):
    """SQLAlchemy's cache keys begin with the engine's own dialect object. This cache uses the dialect's name."""

    def get(self, key):
        return super().get((key[0].name, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].name, *key[1:]), compiled)


def share_compiled_statements():
    """Without this, each test's new engine compiles every statement again, which takes a tenth of the suite's time."""
    cache = _SharedStatementCache()
    sa.event.listen(sa.Engine, "engine_connect", lambda connection: connection.execution_options(compiled_cache=cache))
