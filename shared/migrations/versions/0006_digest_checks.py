"""Record when a digest requested checks of its watches."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    with op.batch_alter_table("digest", schema=None) as batch_op:
        batch_op.add_column(sa.Column("checks_asked_at", sa.DateTime(timezone=True), nullable=True))
