"""Add `relay.mandate`. The lane no longer identifies the mandate, since a watch now has two lanes."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("relay", sa.Column("mandate", sa.Integer(), nullable=True))
    op.execute("UPDATE relay SET mandate = CAST(lane AS INTEGER)")
    with op.batch_alter_table("relay") as batch_op:
        batch_op.alter_column("mandate", nullable=False)
