"""Record when each watch was last checked, and how many of its leases have expired since."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("watch", sa.Column("checked_at", sa.DateTime(timezone=True), nullable=True))
    op.add_column("watch", sa.Column("expired_leases", sa.Integer(), nullable=False, server_default="0"))
    op.execute(
        "UPDATE watch SET checked_at ="
        " (SELECT at FROM watch_check WHERE watch_check.watch_id = watch.id AND watch_check.number = watch.checks)"
    )
