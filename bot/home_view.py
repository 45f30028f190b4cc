"""Gathering what a person's Home tab shows, and publishing it."""

import threading
import time
from datetime import datetime, timedelta

from sqlmodel import col, select

from bot import watches
from bot.commands.context import Services
from bot.drawing.blocks import Drawn, Json
from bot.drawing.home import Home, Listed, draw_closed, draw_home
from bot.tasks.drawing.tasks import draw_line
from bot.workspace import SlackUnavailable
from shared.checks import unjudged, worker_alive
from shared.errors import FAULT, Problem
from shared.gate_client import GateUnavailable
from shared.logs import log
from shared.mandates import Mandate, Scope
from shared.slack import SlackError, error_code
from shared.spending import DOLLAR, PERIODS, dollars, scopes, spending
from shared.tables import Check, Watch
from shared.tables.tasks import Task
from shared.tasks import ENDED
from shared.values import utcnow

FIRST_CHECK_WAIT, RETRY = 90, 10  # seconds
REFUSALS_SHOWN_FOR = timedelta(hours=1)


def publish(services: Services, user: str, answer: Drawn | None = None, retries: int = 2) -> None:
    """`answer` is what the last button or the form had to say. Under a rate limit, the tab is published again later."""
    wait = 0.0
    try:
        view, wait = _view(services, user, answer)
    except (GateUnavailable, SlackUnavailable, Problem) as error:
        view = draw_closed(f"I cannot show this now: {error}. Open the tab again in a moment.")
        wait = error.wait if isinstance(error, SlackUnavailable) else 0
    except Exception:  # noqa: BLE001 - the one catch-all of the tab
        log.exception("could not draw the Home tab")
        view = draw_closed(FAULT)
    try:
        services.workspace.publish_home(user, view)
    except SlackUnavailable as error:
        log.warning("could not publish the Home tab", user=user, error=str(error))
        wait = error.wait
    except SlackError as error:
        log.warning("could not publish the Home tab", user=user, error=error_code(error))
    if wait and retries:
        later = threading.Timer(wait, publish, (services, user, answer, retries - 1))
        later.daemon = True
        later.start()


def follow_form(services: Services, user: str, answer: Drawn | None, since: datetime) -> None:
    """Publish the tab now, and again once the watches that its form made have had their first checks."""
    new = Watch.owner == user, Watch.created_at >= since, Watch.state == "active", Watch.checks == 0
    unchecked, give_up = select(Watch.id).where(*new).limit(1), time.monotonic() + FIRST_CHECK_WAIT
    waiting = services.db.finds(unchecked)
    publish(services, user, answer)
    if not waiting:
        return
    while services.db.finds(unchecked) and worker_alive(services.db, utcnow()) and time.monotonic() < give_up:
        time.sleep(0.25)
    publish(services, user, answer)


def _view(services: Services, user: str, answer: Drawn | None) -> tuple[Json, float]:
    """The tab, and the seconds after which Slack will tell what is missing from it."""
    db, gate, workspace, now = services.db, services.gate, services.workspace, utcnow()
    profile = workspace.profile(user)
    try:
        profile.check_belongs()
    except Problem as problem:
        return draw_closed(str(problem)), 0
    own = gate.mandates(Scope(owner=user, channels=[]))
    with_tasks = {one.id: one for one in (*own, *gate.mandates(Scope(owner=user, channels=[], tasks=True)))}
    rows = watches.rows(db, [one.id for one in own])
    waiting, failures = unjudged(db, list(rows)), _failures(services, user)
    refused = _refused(services, user, failures, now)
    with db.read() as session:
        running = select(Task).where(col(Task.mandate).in_(with_tasks), col(Task.state).not_in(ENDED))
        tasks = session.exec(running.order_by(col(Task.id).desc())).all()
        day, month = (
            f"{dollars(spending(session, scopes(user, None)['user'], period, now).cost)} of "
            f"{dollars(round(services.config.budgets.limit('user', period) * DOLLAR))}"
            for period in PERIODS
        )
    try:
        channels, wait = list(workspace.channels_of(user)), 0.0
    except SlackUnavailable as error:
        channels, wait = [], error.wait or RETRY
    placed = gate.waiting(Scope(owner=user, channels=channels))
    visible = services.visible_cards(user, [one.card for one in placed])
    held = services.audiences.held(own)
    home = Home(
        now=now,
        zone=profile.zone,
        slack_url=workspace.identity.get("url", "https://slack.com"),
        worker_alive=worker_alive(db, now),
        cards=[one for one in placed if one.card in visible],
        all_cards=not wait,
        watches=[
            Listed(one, rows.get(one.id), waiting.get(one.id, 0), failures.get(one.id, ""), one.id in held)
            for one in own
            if one not in refused
        ],
        refused=[(mandate, failures[mandate.id]) for mandate in refused],
        tasks=[(task, draw_line(with_tasks[task.mandate], task, profile.zone)) for task in tasks],
        spend=f"Your use of the model: {day} today, and {month} this month.",
    )
    return draw_home(home, answer), wait


def _failures(services: Services, user: str) -> dict[int, str]:
    """The cause of the last check, for each of the person's watches that is failing."""
    last = (col(Check.watch_id) == Watch.id) & (col(Check.number) == Watch.checks)
    failing = (
        select(Watch.id, col(Check.detail)).join(Check, last).where(Watch.owner == user, Check.outcome == "failed")
    )
    with services.db.read() as session:
        return dict(session.exec(failing.where(col(Watch.failing_since).is_not(None))).all())


def _refused(services: Services, user: str, failures: dict[int, str], now: datetime) -> list[Mandate]:
    """The person's latest watches that ended at their first check, since they could never work."""
    recent = select(Watch.id).where(
        Watch.owner == user, Watch.state == "ended", Watch.checks == 1, Watch.created_at > now - REFUSALS_SHOWN_FOR
    )
    with services.db.read() as session:
        ids = [id_ for id_ in session.exec(recent.order_by(col(Watch.id).desc()).limit(20)) if id_ in failures]
    return [mandate for mandate in services.gate.numbered(ids) if mandate.owner == user] if ids else []
