"""`/watch why ID`: a watch's account of itself, also after it has ended."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlmodel import col, func, select

from bot.commands.context import Context
from bot.digests import quiet
from bot.digests.coverage import why_unjudged
from bot.drawing.accounts import Account
from bot.drawing.blocks import Drawn
from bot.drawing.why import draw_why
from bot.revisions import history_start, revision_at
from shared.checks import worker_alive
from shared.errors import Problem
from shared.history import merged_rows, was_ignored
from shared.mandates import Mandate
from shared.tables import UNJUDGED, ChangeRow, Check, Outbox, Relay, Watch
from shared.tables.digests import Digest, DigestPage

MOST, MOST_CHARTED, MOST_SEARCHED = 5, 12, 500

_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC)


def why(context: Context) -> Drawn:
    mandate, db, gate = _watch(context), context.services.db, context.services.gate
    id_, start = mandate.id, history_start(gate, mandate)
    since = start.since if start else _ALWAYS
    hours, worker = quiet.of(db, mandate.channel), worker_alive(db, context.now)
    visible = (col(ChangeRow.watch_id) == id_) & (col(ChangeRow.at) >= since)
    checks = select(Check).where(Check.watch_id == id_, Check.at >= since).order_by(col(Check.number).desc())
    changes = select(ChangeRow).where(visible).order_by(col(ChangeRow.id).desc())
    if not context.services.audiences.may_see_filtered(context.command.user, mandate):
        changes = changes.where(ChangeRow.fate != "filtered")
    counts = select(col(ChangeRow.fate), func.count()).where(visible, ~was_ignored()).group_by(ChangeRow.fate)
    messages = select(Outbox).where(Outbox.mandate == id_, Outbox.created_at >= since)
    messages = messages.order_by(col(Outbox.due_at).is_(None), col(Outbox.id).desc())
    stuck = select(DigestPage.error).where(DigestPage.channel == mandate.channel, DigestPage.failures > 0)
    unsent = select(Relay.error).where(Relay.mandate == id_, col(Relay.due_at).is_not(None), Relay.failures > 0)
    cards, revisions = context.cards(id_), gate.revisions(id_)
    with db.read() as session:
        fates, sent = dict(session.exec(counts).all()), session.exec(messages.limit(MOST)).all()
        for row in merged_rows(session, visible, ~was_ignored()):
            fates[row.fate] = fates.get(row.fate, 0) + row.change.count - 1
        history = session.exec(changes.where(~was_ignored()).limit(MOST_CHARTED)).all()
        kept_in = {
            row.id: revision_at(revisions, row.settled_at).mandate.channel
            for row in history[:MOST]
            if row.id and row.settled_at and row.fate == "kept"
        }
        account = Account(
            mandate=mandate,
            watch=session.get(Watch, id_),
            now=context.now,
            zone=context.profile.zone,
            worker=worker,
            checks=session.exec(checks.limit(MOST)).all(),
            changes=history[:MOST],
            history=history[::-1],
            fates=fates,
            unjudged=why_unjudged(session, id_) if fates.keys() & set(UNJUDGED) else "",
            messages=sent,
            held={row.key for row in sent if quiet.was_held(row)},
            cards=cards[:MOST],
            relay_error=session.exec(unsent).first(),
            digest=session.get(Digest, mandate.channel),
            digest_error=session.exec(stuck).first(),
            hours=hours,
            kept_for={change: (channel, session.get(Digest, channel)) for change, channel in kept_in.items()},
            hidden=_examples(session.exec(changes.where(was_ignored()).limit(MOST_SEARCHED)).all()),
            moved_at=start.since if start else None,
        )
    return draw_why(account, awaits_owner=id_ in context.services.audiences.held([mandate]))


def _examples(hidden: Sequence[ChangeRow]) -> list[ChangeRow]:
    """The latest that rules hid, and before repeats the latest of each kind, so that a counter crowds nothing out."""
    kinds: dict[tuple[str | None, str], ChangeRow] = {}
    for row in hidden:
        kinds.setdefault((row.change.ignored_by, re.sub(r"\d+", "", row.change.title + row.change.new)), row)
    chosen = list(dict.fromkeys(row.id for row in (*kinds.values(), *hidden)))[:MOST]
    return [row for row in hidden if row.id in chosen]


def _watch(context: Context) -> Mandate:
    try:
        return context.watch()
    except Problem as unknown:
        number = re.fullmatch(r"#?([1-9][0-9]{0,8})[.?]?", context.words)
        try:
            ended = context.services.gate.mandate(int(number[1])) if number else None
        except Problem:
            ended = None
        user = context.command.user
        in_reach = ended is not None and (ended.owner == user or ended.channel in context.channels)
        if ended and in_reach and context.services.audiences.visible(user, [ended]):
            return ended
        raise unknown from None
