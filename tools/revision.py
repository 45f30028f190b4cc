"""Write a migration for the changes to a database's tables. Usage: python tools/revision.py main|gate NAME"""

import sys
import tempfile
from pathlib import Path

from alembic.autogenerate import produce_migrations, render_python_code
from alembic.migration import MigrationContext
from sqlmodel.sql.sqltypes import AutoString, UTCDateTime

import gate.tables
import shared.tables.base
from shared.database import Database, JsonColumn

# A migration must not depend on our own column types, because they may change later.
PLAIN_TYPES = {JsonColumn: "sa.Text()", AutoString: "sa.String()", UTCDateTime: "sa.DateTime(timezone=True)"}

database, name = sys.argv[1:]
tables = {"main": shared.tables.base, "gate": gate.tables}[database]
migrations = Path(__file__).parents[1] / tables.__name__.partition(".")[0] / "migrations"
last_revision = max((file.name[:4] for file in migrations.glob("versions/[0-9]*.py")), default=None)
with tempfile.TemporaryDirectory() as folder:
    db = Database(f"sqlite:///{folder}/old.db")
    if last_revision:
        db.migrate(migrations, "version")
    with db.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "version"})
        operations = produce_migrations(context, tables.metadata).upgrade_ops
code = render_python_code(
    operations,
    render_as_batch=bool(last_revision),
    render_item=lambda _kind, item, _: PLAIN_TYPES.get(type(item), False),
)
body = "\n".join(line for line in code.splitlines() if "###" not in line)
revision = f"{int(last_revision or 0) + 1:04}"
path = migrations / "versions" / f"{revision}_{name}.py"
path.write_text(
    f'"""{name.replace("_", " ").capitalize()}."""\n\nimport sqlalchemy as sa\nfrom alembic import op\n\n'
    f'revision = "{revision}"\ndown_revision = {last_revision!r}\n\n\ndef upgrade() -> None:\n{body}\n'
)
print(path)
