"""`/watch why ID`: a watch's account of itself, also after it has ended."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlmodel import col, func, select

from bot.commands.context import CommandContext
from bot.digests import quiet
from bot.digests.coverage import unjudged_reason
from bot.drawing.accounts import WhyReport
from bot.drawing.blocks import Rendered
from bot.drawing.why import render_why
from bot.revisions import revision_at, visible_history_start
from shared.checks import is_worker_alive
from shared.errors import UserError
from shared.history import load_merged_changes, was_ignored
from shared.mandates import Mandate
from shared.tables import UNJUDGED_OUTCOMES, ChangeRow, CheckRow, GateRequestRow, Outbox, Watch
from shared.tables.digests import DigestMessage, DigestRow

MAX_RECENT_ROWS, MAX_CHARTED_CHANGES, MAX_SEARCHED_CHANGES = 5, 12, 500

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def handle_why(context: CommandContext) -> Rendered:
    mandate, db, gate = _find_live_or_ended_watch(context), context.services.db, context.services.gate
    id_, start = mandate.id, visible_history_start(gate, mandate)
    since = start.since if start else _EPOCH
    hours, worker = quiet.load_quiet_hours(db, mandate.channel), is_worker_alive(db, context.now)
    visible = (col(ChangeRow.watch_id) == id_) & (col(ChangeRow.at) >= since)
    checks = (
        select(CheckRow).where(CheckRow.watch_id == id_, CheckRow.at >= since).order_by(col(CheckRow.number).desc())
    )
    changes = select(ChangeRow).where(visible).order_by(col(ChangeRow.id).desc())
    if not context.services.audiences.may_see_filtered(context.command.user, mandate):
        changes = changes.where(ChangeRow.fate != "filtered")
    counts = select(col(ChangeRow.fate), func.count()).where(visible, ~was_ignored()).group_by(ChangeRow.fate)
    messages = select(Outbox).where(Outbox.mandate == id_, Outbox.created_at >= since)
    messages = messages.order_by(col(Outbox.due_at).is_(None), col(Outbox.id).desc())
    stuck = select(DigestMessage.error).where(DigestMessage.channel == mandate.channel, DigestMessage.failures > 0)
    unsent = select(GateRequestRow.error).where(
        GateRequestRow.mandate == id_, col(GateRequestRow.due_at).is_not(None), GateRequestRow.failures > 0
    )
    cards, revisions = context.visible_cards(id_), gate.get_revisions(id_)
    with db.read() as session:
        fates, sent = dict(session.exec(counts).all()), session.exec(messages.limit(MAX_RECENT_ROWS)).all()
        for row in load_merged_changes(session, visible, ~was_ignored()):
            fates[row.fate] = fates.get(row.fate, 0) + row.change.count - 1
        history = session.exec(changes.where(~was_ignored()).limit(MAX_CHARTED_CHANGES)).all()
        kept_in = {
            row.id: revision_at(revisions, row.settled_at).mandate.channel
            for row in history[:MAX_RECENT_ROWS]
            if row.id and row.settled_at and row.fate == "kept"
        }
        account = WhyReport(
            mandate=mandate,
            watch=session.get(Watch, id_),
            now=context.now,
            zone=context.profile.zone,
            worker_alive=worker,
            checks=session.exec(checks.limit(MAX_RECENT_ROWS)).all(),
            changes=history[:MAX_RECENT_ROWS],
            history=history[::-1],
            outcome_counts=fates,
            unjudged_cause=unjudged_reason(session, id_) if fates.keys() & set(UNJUDGED_OUTCOMES) else "",
            messages=sent,
            held_keys={row.key for row in sent if quiet.was_held(row)},
            cards=cards[:MAX_RECENT_ROWS],
            relay_error=session.exec(unsent).first(),
            digest=session.get(DigestRow, mandate.channel),
            digest_error=session.exec(stuck).first(),
            quiet_hours=hours,
            digest_by_change={
                change: (channel, session.get(DigestRow, channel)) for change, channel in kept_in.items()
            },
            ignored_changes=_pick_ignored_examples(
                session.exec(changes.where(was_ignored()).limit(MAX_SEARCHED_CHANGES)).all()
            ),
            moved_at=start.since if start else None,
        )
    return render_why(account, awaits_owner=id_ in context.services.audiences.held_ids([mandate]))


def _pick_ignored_examples(hidden: Sequence[ChangeRow]) -> list[ChangeRow]:
    """The latest that rules hid, and before repeats the latest of each kind, so that a counter crowds nothing out."""
    kinds: dict[tuple[str | None, str], ChangeRow] = {}
    for row in hidden:
        kinds.setdefault((row.change.ignored_by, re.sub(r"\d+", "", row.change.title + row.change.new)), row)
    chosen = list(dict.fromkeys(row.id for row in (*kinds.values(), *hidden)))[:MAX_RECENT_ROWS]
    return [row for row in hidden if row.id in chosen]


def _find_live_or_ended_watch(context: CommandContext) -> Mandate:
    try:
        return context.parse_watch()
    except UserError as unknown:
        number = re.fullmatch(r"#?([1-9][0-9]{0,8})[.?]?", context.arguments)
        try:
            ended = context.services.gate.get_mandate(int(number[1])) if number else None
        except UserError:
            ended = None
        user = context.command.user
        in_reach = ended is not None and (ended.owner == user or ended.channel in context.channels)
        if ended and in_reach and context.services.audiences.filter_visible(user, [ended]):
            return ended
        raise unknown from None
