"""Store contract drafts until their Start button is pressed.

The button holds the draft's hash, so a row that was tampered with is never used.
"""

from datetime import datetime, timedelta

import sqlalchemy as sa
from sqlmodel import col

from bot.tasks.contract_parser import RejectedLine
from shared.database import Database, insert_new
from shared.errors import UserError
from shared.jobs.llm import ContractText
from shared.tables.tasks import ContractDraftRow
from shared.values import Value, hash_of
from shared.watches import AllowedAction, AllowedSource, Contract

DRAFT_RETENTION = timedelta(days=7)
DRAFT_GONE_MESSAGE = (
    "That draft was edited or cancelled, or is over a week old, so nothing was done. Send `/task …` again."
)


class ContractDraft(Value):
    key: str  # the request's key. Every edit of the draft shares it, so the gate issues only one mandate for them
    asker: str  # the user who made the request
    channel: str
    zone: str
    contract: Contract
    wording: ContractText
    suggested: list[AllowedSource | AllowedAction] = []  # added by the model, and not named in the request
    left_out: list[RejectedLine] = []
    needs_address: bool = False  # the request says "mail me"

    @property
    def content_hash(self) -> str:
        return hash_of(self.model_dump_json())


def save_draft(db: Database, draft: ContractDraft, now: datetime) -> None:
    with db.write() as session:
        session.exec(sa.delete(ContractDraftRow).where(col(ContractDraftRow.created_at) < now - DRAFT_RETENTION))
        insert_new(
            session, ContractDraftRow(digest=draft.content_hash, created_at=now, content=draft.model_dump_json())
        )


def load_draft(db: Database, content_hash: str, user: str) -> ContractDraft:
    with db.read() as session:
        row = session.get(ContractDraftRow, content_hash)
    if row is None or hash_of(row.content) != content_hash:
        raise UserError(DRAFT_GONE_MESSAGE)
    draft = ContractDraft.model_validate_json(row.content)
    if draft.asker != user:
        raise UserError(f"This draft is <@{draft.asker}>'s, and nobody else can start, edit or cancel it.")
    return draft


def delete_draft(db: Database, content_hash: str) -> None:
    with db.write() as session:
        session.exec(sa.delete(ContractDraftRow).where(col(ContractDraftRow.digest) == content_hash))
