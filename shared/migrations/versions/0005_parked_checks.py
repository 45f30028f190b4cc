"""Add `watch.parked`, which marks a leased check that is waiting for the worker and not for its host."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("watch", sa.Column("parked", sa.Boolean(), nullable=False, server_default=sa.false()))
