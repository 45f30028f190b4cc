"""Contracts that wait for their Start button. Slack keeps the digest, so a row that was changed is never used."""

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
    key: str  # of the request. All its edits share it, so the gate gives them one mandate between them
    asker: str
    channel: str
    zone: str
    contract: Contract
    wording: ContractText
    suggested: list[AllowedSource | AllowedAction] = []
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


def load_draft(db: Database, digest: str, user: str) -> ContractDraft:
    with db.read() as session:
        row = session.get(ContractDraftRow, digest)
    if row is None or hash_of(row.content) != digest:
        raise UserError(DRAFT_GONE_MESSAGE)
    draft = ContractDraft.model_validate_json(row.content)
    if draft.asker != user:
        raise UserError(f"This draft is <@{draft.asker}>'s, and nobody else can start, edit or cancel it.")
    return draft


def delete_draft(db: Database, digest: str) -> None:
    with db.write() as session:
        session.exec(sa.delete(ContractDraftRow).where(col(ContractDraftRow.digest) == digest))
