"""`/watch list | show`."""

from sqlmodel import col, select

from bot import watches
from bot.commands.context import Context
from bot.drawing.blocks import Drawn, body, bold, drawn, footnote, line, moment, prose, quote, reply, user
from bot.drawing.cards import OPEN, status
from bot.drawing.health import NO_WORKER, health
from bot.drawing.proposals import proposal_summary
from bot.drawing.watches import fact, in_short, terms, title
from bot.revisions import history_start
from bot.workspace import SlackUnavailable
from shared.checks import unjudged, worker_alive
from shared.errors import Problem
from shared.tables import Check, Watch
from shared.text import shorten

PAGE = 25


def list_(context: Context) -> Drawn:
    mandates, db = context.mandates(), context.services.db
    if not mandates:
        return reply("You have no watches, and nor have your channels. Try `/watch example.com every 1h`.")
    pages, asked = -(-len(mandates) // PAGE), context.words.lower().removeprefix("all").strip() or "1"
    if asked not in map(str, range(1, pages + 1)):
        raise Problem(f"`/watch list` takes only a page's number, from 1 to {pages}.")
    page = int(asked)
    shown = mandates[(page - 1) * PAGE : page * PAGE]
    rows = watches.rows(db, [mandate.id for mandate in shown])
    waiting, held = unjudged(db, list(rows)), context.services.audiences.held(shown)
    gone = {owner for owner in {one.owner for one in shown} - {context.command.user} if _has_left(context, owner)}
    lines = [
        line(
            *title(mandate),
            " · ",
            *in_short(mandate),
            f" · {health(rows.get(mandate.id), waiting.get(mandate.id, 0), context.profile.zone, mandate.id in held)}",
            *prose(f" · its owner has left: `/watch give {mandate.id} to me` adopts it" * (mandate.owner in gone)),
        )
        for mandate in shown
    ]
    more = f" Page {page} of {pages}; `/watch list {page % pages + 1}` shows the next." if pages > 1 else ""
    return drawn(
        body(None if worker_alive(db, context.now) else line(NO_WORKER), *lines),
        footnote(f"`/watch show {shown[0].id}` tells more.{more}"),
    )


def show(context: Context) -> Drawn:
    mandate, db, zone = context.watch(), context.services.db, context.profile.zone
    latest = select(Check).where(Check.watch_id == mandate.id).order_by(col(Check.number).desc()).limit(5)
    if start := history_start(context.services.gate, mandate):
        latest = latest.where(Check.at >= start.since)
    with db.read() as session:
        watch = session.get(Watch, mandate.id)
        checks = session.exec(latest).all()
    held = mandate.id in context.services.audiences.held([mandate])
    waiting = [card for card in context.cards(mandate.id) if card.state in OPEN]
    return drawn(
        body(
            None if worker_alive(db, context.now) else line(NO_WORKER),
            line(
                *title(mandate),
                " of ",
                user(mandate.owner),
                f" · {health(watch, unjudged(db, [mandate.id]).get(mandate.id, 0), zone, held)}",
            ),
            *([line(bold("Last read:")), quote(shorten(watch.reading, 600))] if watch and watch.reading else []),
        ),
        body(
            *terms(mandate),
            fact("Next check", moment(watch.planned_at, zone)) if watch and watch.planned_at else None,
        ),
        body(
            line(bold("Last checks:")) if checks else None,
            *(
                line(f"{moment(one.at, zone)} · {one.outcome}", one.detail and f" · {shorten(one.detail, 400)}")
                for one in checks
            ),
        ),
        body(
            *(
                line(card.proposal.action.intent(), *proposal_summary(card, 60), "\n", *status(card))
                for card in waiting[:5]
            )
        ),
    )


def _has_left(context: Context, user: str) -> bool:
    """The list does not wait for Slack to say so."""
    workspace = context.services.workspace
    try:
        return workspace.profile(user, client=workspace.quick).person.kind == "deactivated"
    except (SlackUnavailable, Problem):
        return False
