"""`/watch list | show`."""

from sqlmodel import col, select

from bot import watches
from bot.commands.context import CommandContext
from bot.drawing.blocks import (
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
from bot.drawing.cards import OPEN_STATES, card_status
from bot.drawing.health import NO_WORKER_TEXT, watch_status
from bot.drawing.proposals import proposal_summary
from bot.drawing.watches import labelled_line, spec_lines, spec_summary, watch_title
from bot.revisions import visible_history_start
from bot.workspace import SlackUnavailable
from shared.checks import count_unjudged, is_worker_alive
from shared.errors import UserError
from shared.tables import CheckRow, Watch
from shared.text import shorten

PAGE_SIZE = 25


def handle_list(context: CommandContext) -> Rendered:
    mandates, db = context.visible_mandates(), context.services.db
    if not mandates:
        return render_text("You have no watches, and nor have your channels. Try `/watch example.com every 1h`.")
    pages, asked = -(-len(mandates) // PAGE_SIZE), context.arguments.lower().removeprefix("all").strip() or "1"
    if asked not in map(str, range(1, pages + 1)):
        raise UserError(f"`/watch list` takes only a page's number, from 1 to {pages}.")
    page = int(asked)
    shown = mandates[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    rows = watches.load_watches(db, [mandate.id for mandate in shown])
    waiting, held = count_unjudged(db, list(rows)), context.services.audiences.held_ids(shown)
    gone = {owner for owner in {one.owner for one in shown} - {context.command.user} if _has_left(context, owner)}
    lines = [
        line(
            *watch_title(mandate),
            " · ",
            *spec_summary(mandate),
            f" · {watch_status(rows.get(mandate.id), waiting.get(mandate.id, 0), context.profile.zone, mandate.id in held)}",
            *trusted_markup(
                f" · its owner has left: `/watch give {mandate.id} to me` adopts it" * (mandate.owner in gone)
            ),
        )
        for mandate in shown
    ]
    more = f" Page {page} of {pages}; `/watch list {page % pages + 1}` shows the next." if pages > 1 else ""
    return render(
        rich_text(None if is_worker_alive(db, context.now) else line(NO_WORKER_TEXT), *lines),
        footnote(f"`/watch show {shown[0].id}` tells more.{more}"),
    )


def handle_show(context: CommandContext) -> Rendered:
    mandate, db, zone = context.parse_watch(), context.services.db, context.profile.zone
    latest = select(CheckRow).where(CheckRow.watch_id == mandate.id).order_by(col(CheckRow.number).desc()).limit(5)
    if start := visible_history_start(context.services.gate, mandate):
        latest = latest.where(CheckRow.at >= start.since)
    with db.read() as session:
        watch = session.get(Watch, mandate.id)
        checks = session.exec(latest).all()
    held = mandate.id in context.services.audiences.held_ids([mandate])
    waiting = [card for card in context.visible_cards(mandate.id) if card.state in OPEN_STATES]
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
                line(f"{format_time(one.at, zone)} · {one.outcome}", one.detail and f" · {shorten(one.detail, 400)}")
                for one in checks
            ),
        ),
        rich_text(
            *(
                line(card.proposal.action.heading(), *proposal_summary(card, 60), "\n", *card_status(card))
                for card in waiting[:5]
            )
        ),
    )


def _has_left(context: CommandContext, user: str) -> bool:
    """The list does not wait for Slack to say so."""
    workspace = context.services.workspace
    try:
        return workspace.fetch_profile(user, client=workspace.quick_client).person.kind == "deactivated"
    except (SlackUnavailable, UserError):
        return False
