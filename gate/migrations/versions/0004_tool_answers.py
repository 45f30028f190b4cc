"""Add the columns for a tool's answer and its `follow`."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("proposal", sa.Column("excerpt", sa.Text(), nullable=True))
    op.add_column("proposal", sa.Column("follow", sa.Text(), nullable=True))
