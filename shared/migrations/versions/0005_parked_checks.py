"""Whether a leased check waits for the worker, and no longer for its host."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("watch", sa.Column("parked", sa.Boolean(), nullable=False, server_default=sa.false()))
