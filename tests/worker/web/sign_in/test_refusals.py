"""A refused password is tried once. Then the connection is paused, so that the account is not locked."""

from contextlib import ExitStack, closing
from datetime import timedelta
from functools import partial

import pytest
import sqlalchemy as sa

from bot.views.notices import render_confirmation
from cli.doctor.probes import run_probes
from cli.doctor.tools import tool_probes
from shared.jobs.sign_in_attempts import SignInAttempts, allow_sign_in, forget_removed_sign_ins
from shared.reading.errors import SignInRefusedError, SourceError, SourceRateLimitError
from shared.settings import Settings
from shared.tables.queues import Outbox
from shared.tables.watches import CheckRow, SignInRow, Watch
from shared.values import utcnow
from tests.support.checker import message_kinds
from tests.support.portal import HTML, INVOICES, PASSWORD, login_connection, sign_in_harness
from worker.checks.throttle import retry_refused_connections

pytestmark = pytest.mark.slow_after_first_case

REFUSALS = {
    "form again": lambda portal: portal.show_form,
    "form with 422": lambda portal: partial(portal.show_form, status=422),
    "redirect": lambda portal: portal.redirect("/login?error"),
    "401": lambda portal: portal.reply("", 401),
    "403": lambda portal: portal.reply("", 403),
    "words": lambda portal: portal.reply("<p>Wrong user name or password.</p>"),
    "json": lambda portal: portal.reply('{"ok": false}', headers={"Content-Type": "application/json"}),
    "silence": lambda portal: portal.redirect(portal.serve("/", "<h1>Acme</h1>")),
}


def connection_notices(messages):
    return [message.cause for message in messages if message.kind == "connection"]


@pytest.mark.parametrize("kind", REFUSALS)
def test_a_refusal_is_recognised_however_the_site_shows_it(worker, portal, kind):
    portal.password = "changed"
    portal.when_refused = REFUSALS[kind](portal)
    assert {type(future.exception()) for future in worker.read_at_once(8)} == {SignInRefusedError}
    with pytest.raises(SignInRefusedError):
        worker.read()
    assert portal.attempts == 1


@pytest.mark.parametrize(
    "page",
    [
        '<form method="post"><input name="otp_token"></form>',
        '<form method="post"><input name="n" autocomplete="one-time-code"></form><a href="/logout">Cancel</a>',
        '<p>Open your authenticator app.</p><form method="post"><input name="code"></form>',
    ],
)
def test_a_second_factor_is_named_and_not_asked_for_again(worker, portal, page):
    portal.when_accepted = lambda handler, cookie: handler.answer(200, HTML | cookie, page.encode())
    for _ in range(2):
        with pytest.raises(SignInRefusedError, match="second factor"):
            worker.read()
    assert portal.attempts == 1


@pytest.mark.parametrize(
    "page",
    [
        '<p>Redeem a voucher.</p><form method="post"><input name="code"></form>',
        '<a href="/sign_out">Leave</a><p>One failed login since your last visit.</p>',
    ],
)
def test_a_welcome_page_is_no_refusal(worker, portal, page):
    portal.protect("/home", page)
    assert worker.read() == INVOICES


@pytest.mark.parametrize("path", ["/login", "/session"])
@pytest.mark.parametrize("status", [500, 503, 429, None])
def test_an_outage_is_no_refusal(worker, portal, path, status):
    working = portal.routes[path]
    portal.route(path, partial(portal.show_form, status=status) if status else lambda handler: None)
    errors = [future.exception() for future in worker.read_at_once(5)]
    assert all(isinstance(error, SourceRateLimitError if status == 429 else SourceError) for error in errors)
    assert not any(isinstance(error, SignInRefusedError) for error in errors)
    portal.route(path, working)
    assert worker.read() == INVOICES


def test_each_channel_is_told_once_and_nothing_retries_until_the_password_changes(
    storage, tmp_path, portal, monkeypatch
):
    with sign_in_harness(tmp_path, portal, monkeypatch, storage) as worker:
        public = portal.serve("/public", INVOICES)
        ids = [worker.add("using portal every 10m") for _ in range(3)]
        unrelated = worker.add("every 10m", url=public)
        with worker.db.write() as session:
            session.get_one(Watch, ids[-1]).channel = "C02"
        worker.run()
        portal.sessions.clear()
        portal.password = "changed-at-the-portal"
        messages = []
        for _ in range(3):
            worker.now += timedelta(hours=1)
            messages += worker.run()
            worker.restart_worker()
            retry_refused_connections(worker.db, worker.now)
            messages += worker.run()
        assert message_kinds(messages) == ["connection", "connection"]
        assert "refused the user name or password" in messages[0].cause
        assert "/watch check" in messages[0].cause
        assert portal.attempts == 2
        assert worker.watch_row.id == unrelated
        assert worker.watch_row.failing_since is None
        assert PASSWORD[:6] not in str([worker.all_rows(table) for table in (SignInRow, CheckRow, Outbox)])

        monkeypatch.setenv("PORTAL_PASSWORD", portal.password)
        worker.restart_worker()
        retry_refused_connections(worker.db, worker.now)
        assert connection_notices(worker.run()) == ["", ""]
        assert [watch.failing_since for watch in worker.all_rows(Watch)] == [None] * 4
        assert portal.attempts == 3


def test_two_workers_make_one_failed_attempt_between_them(worker, portal):
    portal.password = "changed"
    with closing(worker.new_fetcher()) as second:
        futures = worker.read_at_once(3, [worker.fetcher, second])
        assert {type(future.exception()) for future in futures} == {SignInRefusedError}
    assert portal.attempts == 1


def test_a_session_from_before_the_refusal_does_not_end_the_pause(worker, portal):
    worker.watch("using portal")
    signed_in = worker.check_worker
    portal.password = "changed"
    with closing(worker.fetcher):
        worker.fetcher = worker.new_fetcher()
        worker.restart_worker()
        assert len(connection_notices(worker.check())) == 1
        worker.check_worker = signed_in
        assert worker.check() == []


def test_a_person_can_ask_for_another_try_but_not_lock_the_account(worker, portal):
    portal.password = "changed"
    confirmation, _ = worker.watch("using portal")
    assert "keep trying" not in str(render_confirmation(worker.mandate, confirmation))
    for _ in range(4):
        allow_sign_in(worker.db, ["portal"], utcnow())
        assert worker.check() == []
    assert portal.attempts == 2
    portal.password = PASSWORD
    allow_sign_in(worker.db, ["portal"], utcnow() + timedelta(minutes=16))
    assert connection_notices(worker.check()) == [""]


def test_the_pause_ends_when_the_connection_no_longer_signs_in(worker, portal):
    portal.password = "changed"
    worker.watch("using portal")
    worker.connect({"kind": "http", "url": portal.url(), "users": "everyone"})
    forget_removed_sign_ins(worker.db, worker.config.connections)
    assert connection_notices(worker.check(INVOICES)) == [""]


def test_a_worker_that_keeps_crashing_while_it_signs_in_stops_trying(worker):
    def start_and_crash():
        assert SignInAttempts(worker.db, "portal", "secret").begin()
        assert not SignInAttempts(worker.db, "portal", "secret").begin()
        with worker.db.write() as session:
            session.exec(sa.update(SignInRow).values(started_at=utcnow() - timedelta(minutes=2)))

    start_and_crash()
    start_and_crash()
    with pytest.raises(SignInRefusedError, match="stopped again and again"):
        start_and_crash()


@pytest.mark.parametrize(("password", "verdict"), [(PASSWORD, "signed in"), ("changed", "refused the user name")])
def test_the_doctor_signs_in_once_for_the_connection_and_its_tools(worker, portal, tmp_path, password, verdict):
    (tmp_path / "watchgate.toml").touch()
    portal.password = password
    tools = {name: {"effect": "read", "path": "/page"} for name in ("one", "two")}
    worker.connect(login_connection(portal.url(), portal.url("/login")) | {"tools": tools})
    with ExitStack() as resources:
        results = list(run_probes(tool_probes(Settings(), worker.config, resources)))
    assert results[0].name == "portal (login)"
    assert verdict in results[0].text
    assert {result.status for result in results} == {"ok" if password == PASSWORD else "FAIL"}
    assert portal.attempts == 1
