"""`watchgate retry`: list dead letters (work that was given up on), and queue them again.

A dead letter is replayed under its original key, so that the gate and the bot recognise a duplicate.
"""

import re
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter, ValidationError
from sqlmodel import Session, col, select

from bot.web.admin import dead_letters
from bot.web.admin.dead_letters import DeadLetter
from shared.database import Database
from shared.errors import UserError
from shared.protocol.proposals import WorkerRequest
from shared.tables.queues import GateRequestRow, Outbox
from shared.tables.watches import ChangeRow, Watch
from shared.text import reveal_invisible, shorten
from worker.checks.propose import item_subject, outdated_subject

# Shorter than any retention period, so that everything newer is still stored and can be compared.
MAX_EVIDENCE_AGE = timedelta(days=7)
_STALE_REASON = f"it could lead to an action, and its evidence is more than {MAX_EVIDENCE_AGE.days} days old"
_SUPERSEDED_REASON = "a later proposal is about the same thing"

_REQUEST_ADAPTER: TypeAdapter[WorkerRequest] = TypeAdapter(WorkerRequest)


def retry_dead_letters(db: Database, ids: list[str], select_all: bool, now: datetime) -> int:
    """Replay the named dead letters, or all of them. With no selection, only list them. Return the exit status."""
    with db.read() as session:
        rows = session.connection().execute(dead_letters.dead_letters_query()).all()
        by_id = {
            dead_letter.id: dead_letter for dead_letter in (dead_letters.load_dead_letter(session, row) for row in rows)
        }
    requested = [id_ for argument in ids for id_ in re.findall(r"[^\s,;`]+", argument.lower())]
    if unknown := [id_ for id_ in requested if id_ not in by_id]:
        raise UserError(
            reveal_invisible(f"“{unknown[0]}” is not a dead letter, so nothing was replayed. See `watchgate retry`.")
        )
    if not by_id:
        print("There are no dead letters.")
    elif not (ids or select_all):
        print("\n".join(map(_format_dead_letter, by_id.values())))
        print("Replay them with `watchgate retry ID ...`, or `watchgate retry --all`.")
    refused = False
    for dead_letter in reversed([item for item in by_id.values() if select_all or item.id in requested]):
        try:
            with db.write() as session:
                _REPLAYS[dead_letter.kind](session, dead_letter.number, now)
            print(f"{dead_letter.id} is queued again.")
        except UserError as error:
            refused = True
            print(f"{dead_letter.id} is not replayed: {error}.")
    return int(refused)


def _replay_message(session: Session, number: int, now: datetime) -> None:
    _requeue(session.get_one(Outbox, number, with_for_update=True), now)


def _replay_draft(session: Session, number: int, now: datetime) -> None:
    row = session.get_one(GateRequestRow, number, with_for_update=True)
    if (subject := _request_subject(row.request)) is None:
        raise UserError("it is not a draft that this version can read")
    watch = session.get(Watch, row.mandate)
    if watch is None or watch.spec.contract:
        raise UserError("it belongs to a task, which may have changed its plan since")
    if watch.state == "ended":
        raise UserError("its watch has ended")
    if now - row.created_at > MAX_EVIDENCE_AGE:
        raise UserError(_STALE_REASON)
    later = select(GateRequestRow.request).where(GateRequestRow.mandate == row.mandate, col(GateRequestRow.id) > number)
    if subject in map(_request_subject, session.exec(later).all()):
        raise UserError(_SUPERSEDED_REASON)
    _requeue(row, now)


def _replay_change(session: Session, number: int, now: datetime) -> None:
    watch_id = select(ChangeRow.watch_id).where(ChangeRow.id == number).scalar_subquery()
    watch = session.exec(select(Watch).where(Watch.id == watch_id).with_for_update()).one()
    row = session.get_one(ChangeRow, number)
    if row.fate != "abandoned":
        return
    if watch.state == "ended":
        raise UserError("its watch has ended")
    if watch.spec.then:
        if now - row.at > MAX_EVIDENCE_AGE:
            raise UserError(_STALE_REASON)
        later = select(ChangeRow).where(
            ChangeRow.watch_id == watch.id, ChangeRow.fate == "proposed", ChangeRow.check_number > row.check_number
        )
        if any(
            item_subject(row.change) in (item_subject(later_row.change), outdated_subject(later_row.change))
            for later_row in session.exec(later).all()
        ):
            raise UserError(_SUPERSEDED_REASON)
    row.fate = "waiting"
    row.settled_at = None
    row.attempts = 0
    row.job = None
    if watch.judge_lease is None:  # a judging run in progress looks for more changes when it ends
        watch.judge_at = now if watch.state == "active" else watch.next_check_at


_REPLAYS = {"message": _replay_message, "draft": _replay_draft, "change": _replay_change}


def _requeue(row: Outbox | GateRequestRow, now: datetime) -> None:
    if row.due_at is None and row.error:  # unless someone else has just requeued it
        row.due_at = now
        row.error = ""
        row.failures = 0
        row.unsure = True  # an earlier attempt may have posted it, so the bot checks Slack first


def _request_subject(request: str) -> str | None:
    try:
        return _REQUEST_ADAPTER.validate_json(request).subject
    except ValidationError:
        return None


def _format_dead_letter(dead_letter: DeadLetter) -> str:
    error = shorten(" ".join(dead_letter.error.split()), 200)
    return reveal_invisible(
        f"{dead_letter.id:<14} {dead_letter.at.astimezone(UTC):%Y-%m-%d %H:%M} UTC  #{dead_letter.watch}  {error}"
    )
