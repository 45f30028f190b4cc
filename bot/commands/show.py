"""`/watch list | show | why | tools`: the commands that report on watches, and on what they can use."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlmodel import col, func, select

from bot import watches
from bot.commands.context import CommandContext
from bot.delivery import quiet_hours
from bot.digests.coverage import unjudged_reason
from bot.grammar.tools import describe_all_tools
from bot.revisions import revision_at, visible_history_start
from bot.slack.workspace import SlackUnavailable
from bot.views.blocks import (
    Rendered,
    bold,
    footnote,
    format_time,
    line,
    quote,
    render,
    render_text,
    rich_text,
    trusted_markup,
    user_mention,
)
from bot.views.cards import UNFINISHED_STATES, card_status, proposal_summary
from bot.views.watches import NO_WORKER_TEXT, labelled_line, spec_lines, spec_summary, watch_status, watch_title
from bot.views.why import WhyReport, render_why
from shared.errors import UserError
from shared.jobs.check_requests import count_unjudged, is_worker_alive
from shared.protocol.mandates import Mandate
from shared.tables.digests import DigestMessage, DigestRow
from shared.tables.queues import GateRequestRow, Outbox
from shared.tables.watches import UNJUDGED_OUTCOMES, ChangeRow, CheckRow, Watch, load_merged_changes, was_ignored
from shared.text import shorten

PAGE_SIZE = 25
MAX_TOOLS_LENGTH = 6000  # characters; further connections are only named

MAX_RECENT_ROWS = 5
MAX_CHARTED_CHANGES = 12
MAX_SEARCHED_CHANGES = 500

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def handle_list(context: CommandContext) -> Rendered:
    mandates = context.visible_mandates()
    db = context.services.db
    if not mandates:
        return render_text("You and your channels have no watches. Try `/watch example.com every 1h`.")
    pages = math.ceil(len(mandates) / PAGE_SIZE)
    typed_page = context.arguments.lower().removeprefix("all").strip() or "1"
    if typed_page not in map(str, range(1, pages + 1)):
        raise UserError(f"`/watch list` takes only a page's number, from 1 to {pages}.")
    page = int(typed_page)
    shown = mandates[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    rows = watches.load_watches(db, [mandate.id for mandate in shown])
    unjudged = count_unjudged(db, list(rows))
    held = context.services.audiences.held_ids(shown)
    other_owners = {mandate.owner for mandate in shown} - {context.command.user}
    departed = {owner for owner in other_owners if _has_left(context, owner)}
    lines = []
    for mandate in shown:
        status = watch_status(
            rows.get(mandate.id), unjudged.get(mandate.id, 0), context.profile.zone, mandate.id in held
        )
        note = f" · its owner has left: `/watch give {mandate.id} to me` adopts it" if mandate.owner in departed else ""
        lines.append(line(*watch_title(mandate), " · ", *spec_summary(mandate), f" · {status}", *trusted_markup(note)))
    more = f" Page {page} of {pages}; `/watch list {page % pages + 1}` shows the next." if pages > 1 else ""
    return render(
        rich_text(None if is_worker_alive(db, context.now) else line(NO_WORKER_TEXT), *lines),
        footnote(f"`/watch show {shown[0].id}` shows the details.{more}"),
    )


def handle_tools(context: CommandContext) -> Rendered:
    connections = context.spec_context().tool_connections()
    if not connections:
        return render_text("No connection with tools is available to you. The operator lists tools in watchgate.toml.")
    lines = []
    space_left = MAX_TOOLS_LENGTH
    for name, connection in connections.items():
        tools = describe_all_tools(name, connection)
        space_left -= len(tools)
        lines.append(labelled_line(name, *trusted_markup(tools if space_left >= 0 else f"see `/watch tool:{name}`")))
    return render(rich_text(*lines))


def handle_show(context: CommandContext) -> Rendered:
    mandate = context.parse_watch()
    db = context.services.db
    zone = context.profile.zone
    latest = select(CheckRow).where(CheckRow.watch_id == mandate.id).order_by(col(CheckRow.number).desc()).limit(5)
    if start := visible_history_start(context.services.gate, mandate):
        latest = latest.where(CheckRow.at >= start.since)
    with db.read() as session:
        watch = session.get(Watch, mandate.id)
        checks = session.exec(latest).all()
    held = mandate.id in context.services.audiences.held_ids([mandate])
    open_cards = [card for card in context.visible_cards(mandate.id) if card.state in UNFINISHED_STATES]
    return render(
        rich_text(
            None if is_worker_alive(db, context.now) else line(NO_WORKER_TEXT),
            line(
                *watch_title(mandate),
                " of ",
                user_mention(mandate.owner),
                f" · {watch_status(watch, count_unjudged(db, [mandate.id]).get(mandate.id, 0), zone, held)}",
            ),
            *([line(bold("Last read:")), quote(shorten(watch.reading, 600))] if watch and watch.reading else []),
        ),
        rich_text(
            *spec_lines(mandate),
            labelled_line("Next check", format_time(watch.planned_at, zone)) if watch and watch.planned_at else None,
        ),
        rich_text(
            line(bold("Last checks:")) if checks else None,
            *(
                line(
                    f"{format_time(check.at, zone)} · {check.outcome}",
                    check.detail and f" · {shorten(check.detail, 400)}",
                )
                for check in checks
            ),
        ),
        rich_text(
            *(
                line(card.proposal.action.heading(), *proposal_summary(card, 60), "\n", *card_status(card))
                for card in open_cards[:5]
            )
        ),
    )


def _has_left(context: CommandContext, user: str) -> bool:
    """Return whether the user is deactivated. If Slack is slow, assume not, so that the list is not delayed."""
    workspace = context.services.workspace
    try:
        return workspace.fetch_profile(user, client=workspace.quick_client).person.kind == "deactivated"
    except (SlackUnavailable, UserError):
        return False


def handle_why(context: CommandContext) -> Rendered:
    """Report a watch's recent checks, the outcome of each change, and whether its messages arrived."""
    mandate = _find_live_or_ended_watch(context)
    db = context.services.db
    gate = context.services.gate
    id_ = mandate.id
    start = visible_history_start(gate, mandate)
    since = start.since if start else _EPOCH
    hours = quiet_hours.load_quiet_hours(db, mandate.channel)
    worker_alive = is_worker_alive(db, context.now)
    visible = (col(ChangeRow.watch_id) == id_) & (col(ChangeRow.at) >= since)
    checks = (
        select(CheckRow).where(CheckRow.watch_id == id_, CheckRow.at >= since).order_by(col(CheckRow.number).desc())
    )
    changes = select(ChangeRow).where(visible).order_by(col(ChangeRow.id).desc())
    if not context.services.audiences.may_see_filtered(context.command.user, mandate):
        changes = changes.where(ChangeRow.fate != "filtered")
    counts = select(col(ChangeRow.fate), func.count()).where(visible, ~was_ignored()).group_by(ChangeRow.fate)
    posted_nothing = col(Outbox.due_at).is_(None) & col(Outbox.ts).is_(None) & (col(Outbox.error) == "")
    messages = select(Outbox).where(Outbox.mandate == id_, Outbox.created_at >= since, ~posted_nothing)
    messages = messages.order_by(col(Outbox.due_at).is_(None), col(Outbox.id).desc())
    digest_errors = select(DigestMessage.error).where(
        DigestMessage.channel == mandate.channel, DigestMessage.failures > 0
    )
    relay_errors = select(GateRequestRow.error).where(
        GateRequestRow.mandate == id_, col(GateRequestRow.due_at).is_not(None), GateRequestRow.failures > 0
    )
    cards = context.visible_cards(id_)
    revisions = gate.get_revisions(id_)
    with db.read() as session:
        outcome_counts = dict(session.exec(counts).all())
        recent_messages = session.exec(messages.limit(MAX_RECENT_ROWS)).all()
        for row in load_merged_changes(session, visible, ~was_ignored()):
            outcome_counts[row.fate] = outcome_counts.get(row.fate, 0) + row.change.count - 1
        history = session.exec(changes.where(~was_ignored()).limit(MAX_CHARTED_CHANGES)).all()
        digest_channels = {
            row.id: revision_at(revisions, row.settled_at).mandate.channel
            for row in history[:MAX_RECENT_ROWS]
            if row.id and row.settled_at and row.fate == "kept"
        }
        report = WhyReport(
            mandate=mandate,
            watch=session.get(Watch, id_),
            now=context.now,
            zone=context.profile.zone,
            worker_alive=worker_alive,
            checks=session.exec(checks.limit(MAX_RECENT_ROWS)).all(),
            changes=history[:MAX_RECENT_ROWS],
            history=history[::-1],
            outcome_counts=outcome_counts,
            unjudged_cause=unjudged_reason(session, id_) if outcome_counts.keys() & set(UNJUDGED_OUTCOMES) else "",
            messages=recent_messages,
            held_keys={row.key for row in recent_messages if quiet_hours.was_held(row)},
            cards=cards[:MAX_RECENT_ROWS],
            relay_error=session.exec(relay_errors).first(),
            digest=session.get(DigestRow, mandate.channel),
            digest_error=session.exec(digest_errors).first(),
            quiet_hours=hours,
            digest_by_change={
                change_id: (channel, session.get(DigestRow, channel)) for change_id, channel in digest_channels.items()
            },
            ignored_changes=_pick_ignored_examples(
                session.exec(changes.where(was_ignored()).limit(MAX_SEARCHED_CHANGES)).all()
            ),
            moved_at=start.since if start else None,
        )
    return render_why(report, awaits_owner=id_ in context.services.audiences.held_ids([mandate]))


def _pick_ignored_examples(ignored: Sequence[ChangeRow]) -> list[ChangeRow]:
    """Pick the latest ignored changes, preferring one of each kind so that a counter does not crowd out the rest."""
    latest_by_kind: dict[tuple[str | None, str], ChangeRow] = {}
    for row in ignored:
        latest_by_kind.setdefault((row.change.ignored_by, re.sub(r"\d+", "", row.change.title + row.change.new)), row)
    chosen = list(dict.fromkeys(row.id for row in (*latest_by_kind.values(), *ignored)))[:MAX_RECENT_ROWS]
    return [row for row in ignored if row.id in chosen]


def _find_live_or_ended_watch(context: CommandContext) -> Mandate:
    try:
        return context.parse_watch()
    except UserError as not_found:
        number = re.fullmatch(r"#?([1-9][0-9]{0,8})[.?]?", context.arguments)
        try:
            ended = context.services.gate.get_mandate(int(number[1])) if number else None
        except UserError:
            ended = None
        user = context.command.user
        in_scope = ended is not None and (ended.owner == user or ended.channel in context.channels)
        if ended and in_scope and context.services.audiences.filter_visible(user, [ended]):
            return ended
        raise not_found from None
