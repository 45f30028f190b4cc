"""Record the sign-ins of connections that have `login` or `oauth`."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "sign_in",
        sa.Column("connection", sa.String(), primary_key=True),
        sa.Column("credential", sa.String(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("is_running", sa.Boolean(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("refusal", sa.String(), nullable=True),
    )
    op.add_column(
        "connectionstate", sa.Column("sign_in_refused", sa.Boolean(), nullable=False, server_default=sa.false())
    )
