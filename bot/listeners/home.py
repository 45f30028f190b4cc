"""Collect the data for a user's Home tab, and publish it."""

import threading
import time
from datetime import datetime, timedelta

from sqlmodel import col, select

from bot import watches
from bot.commands.context import Services
from bot.slack.workspace import SlackUnavailable
from bot.tasks.views import render_task_line
from bot.views.blocks import Json, Rendered
from bot.views.home import HomeTab, ListedWatch, render_home, render_home_error
from shared.errors import INTERNAL_ERROR_MESSAGE, UserError
from shared.jobs.check_requests import count_unjudged, is_worker_alive
from shared.logs import log
from shared.protocol.client import GateUnavailable
from shared.protocol.mandates import Mandate, SearchScope
from shared.slack import SLACK_ERRORS, error_code
from shared.tables.spending import BUDGET_PERIODS, MICROS_PER_DOLLAR, budget_filters, format_dollars, total_spending
from shared.tables.tasks import Task
from shared.tables.watches import CheckRow, Watch
from shared.tasks import ENDED_STATES
from shared.values import utcnow

FIRST_CHECK_TIMEOUT = 90  # seconds
RETRY_DELAY = 10  # seconds
REFUSALS_SHOWN_FOR = timedelta(hours=1)


def publish_home_tab(services: Services, user: str, reply: Rendered | None = None, retries: int = 2) -> None:
    """Publish the tab, with the reply to the last button or form. If Slack rate-limits it, try again later."""
    wait = 0.0
    try:
        view, wait = _build_home_view(services, user, reply)
    except (GateUnavailable, SlackUnavailable, UserError) as error:
        view = render_home_error(f"I cannot show this now: {error}. Open the tab again in a moment.")
        wait = error.wait if isinstance(error, SlackUnavailable) else 0
    except Exception:  # noqa: BLE001 - the catch-all for the Home tab
        log.exception("could not render the Home tab")
        view = render_home_error(INTERNAL_ERROR_MESSAGE)
    try:
        services.workspace.publish_home(user, view)
    except SlackUnavailable as error:
        log.warning("could not publish the Home tab", user=user, error=str(error))
        wait = error.wait
    except SLACK_ERRORS as error:
        log.warning("could not publish the Home tab", user=user, error=error_code(error))
    if wait and retries:
        timer = threading.Timer(wait, publish_home_tab, (services, user, reply, retries - 1))
        timer.daemon = True
        timer.start()


def publish_after_form(services: Services, user: str, reply: Rendered | None, since: datetime) -> None:
    """Publish the tab now, and again once each watch that its form created has been checked."""
    is_new = Watch.owner == user, Watch.created_at >= since, Watch.state == "active", Watch.checks == 0
    unchecked = select(Watch.id).where(*is_new).limit(1)
    deadline = time.monotonic() + FIRST_CHECK_TIMEOUT
    waiting = services.db.has_rows(unchecked)
    publish_home_tab(services, user, reply)
    if not waiting:
        return
    while services.db.has_rows(unchecked) and is_worker_alive(services.db, utcnow()) and time.monotonic() < deadline:
        time.sleep(0.25)
    publish_home_tab(services, user, reply)


def _build_home_view(services: Services, user: str, reply: Rendered | None) -> tuple[Json, float]:
    """Return the view and, if a Slack failure left it incomplete, the seconds to wait before retrying."""
    db = services.db
    gate = services.gate
    workspace = services.workspace
    now = utcnow()
    profile = workspace.fetch_profile(user)
    try:
        profile.check_is_member()
    except UserError as error:
        return render_home_error(str(error)), 0
    watch_mandates = gate.search_mandates(SearchScope(owner=user, channels=[]))
    task_mandates = gate.search_mandates(SearchScope(owner=user, channels=[], tasks=True))
    mandates_by_id = {mandate.id: mandate for mandate in (*watch_mandates, *task_mandates)}
    rows = watches.load_watches(db, [mandate.id for mandate in watch_mandates])
    unjudged = count_unjudged(db, list(rows))
    failures = _load_failure_causes(services, user)
    refused = _load_refused_watches(services, user, failures, now)
    with db.read() as session:
        running = select(Task).where(col(Task.mandate).in_(mandates_by_id), col(Task.state).not_in(ENDED_STATES))
        tasks = session.exec(running.order_by(col(Task.id).desc())).all()
        day, month = (
            f"{format_dollars(total_spending(session, budget_filters(user, None)['user'], period, now).cost)} of "
            f"{format_dollars(round(services.config.budgets.limit('user', period) * MICROS_PER_DOLLAR))}"
            for period in BUDGET_PERIODS
        )
    try:
        channels = list(workspace.channels_of(user))
        wait = 0.0
    except SlackUnavailable as error:
        channels = []
        wait = error.wait or RETRY_DELAY
    pending_cards = gate.cards_awaiting_approval(SearchScope(owner=user, channels=channels))
    visible = services.visible_cards(user, [located.card for located in pending_cards])
    held = services.audiences.held_ids(watch_mandates)
    home = HomeTab(
        now=now,
        zone=profile.zone,
        slack_url=workspace.identity.get("url", "https://slack.com"),
        worker_alive=is_worker_alive(db, now),
        cards=[located for located in pending_cards if located.card in visible],
        has_all_cards=not wait,
        watches=[
            ListedWatch(
                mandate,
                rows.get(mandate.id),
                unjudged.get(mandate.id, 0),
                failures.get(mandate.id, ""),
                mandate.id in held,
            )
            for mandate in watch_mandates
            if mandate not in refused
        ],
        refused=[(mandate, failures[mandate.id]) for mandate in refused],
        tasks=[(task, render_task_line(mandates_by_id[task.mandate], task, profile.zone)) for task in tasks],
        spend=f"Your use of the model: {day} today, and {month} this month.",
    )
    return render_home(home, reply), wait


def _load_failure_causes(services: Services, user: str) -> dict[int, str]:
    """Return the error of the last check for each of the user's failing watches, by watch id."""
    is_last_check = (col(CheckRow.watch_id) == Watch.id) & (col(CheckRow.number) == Watch.checks)
    failing = (
        select(Watch.id, col(CheckRow.detail))
        .join(CheckRow, is_last_check)
        .where(Watch.owner == user, CheckRow.outcome == "failed")
    )
    with services.db.read() as session:
        return dict(session.exec(failing.where(col(Watch.failing_since).is_not(None))).all())


def _load_refused_watches(services: Services, user: str, failures: dict[int, str], now: datetime) -> list[Mandate]:
    """Return the user's recent watches that ended at their first check because of a permanent error."""
    recent = select(Watch.id).where(
        Watch.owner == user, Watch.state == "ended", Watch.checks == 1, Watch.created_at > now - REFUSALS_SHOWN_FOR
    )
    with services.db.read() as session:
        ids = [id_ for id_ in session.exec(recent.order_by(col(Watch.id).desc()).limit(20)) if id_ in failures]
    return [mandate for mandate in services.gate.mandates_by_id(ids) if mandate.owner == user] if ids else []
