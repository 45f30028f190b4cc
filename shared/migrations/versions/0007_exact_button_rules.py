"""Mark the ignore rules that were added with a button as exact matches.

The first release stored them like typed rules. They can be recognised because each stored change names the rule that
its alert offered. An active rule hides its changes, so a rule that appears there must have been added after the offer.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

LONGEST_OFFERED = 200


def upgrade() -> None:
    connection = op.get_bind()
    watches = connection.execute(sa.text("SELECT id, spec, earlier FROM watch WHERE state != 'ended'")).all()
    for id_, spec, earlier in watches:
        if not json.loads(spec).get("ignore"):
            continue
        told = sa.text("SELECT change FROM change WHERE watch_id = :id AND fate = 'told'")
        rules = {json.loads(change).get("noise", "") for change in connection.scalars(told, {"id": id_})}
        offered = {rule for rule in rules if len(rule) <= LONGEST_OFFERED}
        connection.execute(
            sa.text("UPDATE watch SET spec = :spec, earlier = :earlier WHERE id = :id"),
            {"id": id_, "spec": _marked(spec, offered), "earlier": earlier and _marked(earlier, offered)},
        )


def _marked(stored: str, offered: set[str]) -> str:
    spec = json.loads(stored)
    rules = [f"^{rule}$" if rule in offered else rule for rule in spec.get("ignore", [])]
    return json.dumps(spec | {"ignore": rules}, separators=(",", ":"))
