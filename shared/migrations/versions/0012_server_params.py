"""Keep the server's schemas for the arguments of a tool that is listed without params."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("watch", sa.Column("server_params", sa.Text(), nullable=True))
