"""The watchdog on a clock that the test moves, with the real gate and the Slack stand-in."""

import itertools
from contextlib import ExitStack, suppress
from datetime import timedelta

import httpx
import pytest
from sqlalchemy.exc import DBAPIError

from bot import watches
from bot.courier import Courier, Pace
from bot.delivery import Deliverer
from bot.digests import making, timetables
from bot.digests.pages import Pages
from bot.manifest import SCOPES
from bot.watchdog.health import Health
from bot.watchdog.noticing import Watchdog
from bot.watchdog.recipients import Recipients
from bot.watchdog.reporting import Reporter
from bot.workspace import Workspace
from gate import claims, pulse
from playground.slack import Slack
from shared.gate_client import GateClient
from shared.outbox import Remark
from shared.queues import HELD
from shared.schedules import Calendar
from shared.tables import Heartbeat, open_main_database
from shared.tables.digests import DigestPage, Timetable
from shared.tables.troubles import Outage
from shared.tasks import TaskState
from shared.values import utcnow
from tests.support import rows
from tests.support.desk import OWNER
from tests.support.servers import free_port
from tests.support.storage_faults import away, full, read_only
from tests.support.team import shown
from worker.dispatch import dispatch
from worker.judging import leases
from worker.queueing import queue
from worker.tasks import leases as task_leases


class Night:
    def __init__(self, desk, db, slack):
        self.desk, self.db, self.slack, self.gate, self.read = desk, db, slack, desk.client("bot"), 0
        self.workspace = Workspace(slack.bot_token, slack.api_url)
        self.alive = {"worker", "executor", "gate"}
        self.meanwhile = lambda: None
        self.restart()

    def restart(self, operators="C09"):
        self.watchdog, self.recipients = Watchdog(self.db, self, self.desk.now), Recipients(self.workspace, operators)
        self.reporter = Reporter(self.db, self.gate, self.courier(), self.recipients)

    def pulse(self):
        return (self.gate if "gate" in self.alive else GateClient(f"http://127.0.0.1:{free_port()}", "token")).pulse()

    def mandate(self, id_):
        return self.gate.mandate(id_)

    def courier(self):
        courier = Courier(self.workspace.client, self.workspace.identity["bot_id"])
        courier._pace = Pace(itertools.count().__next__)  # a second passes whenever it looks
        return courier

    def passes(self, minutes):
        """What is said meanwhile, and where."""
        for _ in range(2 * minutes):
            self.desk.now += timedelta(seconds=30)
            if self.alive >= {"executor", "gate"}:
                pulse.note_executor(self.desk.gate)
            with suppress(DBAPIError):
                self.recipients.refresh(self.db)
                if "worker" in self.alive:
                    with self.db.write() as session:
                        session.merge(Heartbeat(worker="one", at=self.desk.now))
            self.meanwhile()
            self.reporter.deliver_unstored(self.watchdog.look(self.desk.now), self.desk.now)
            with suppress(DBAPIError):
                self.reporter.drain(self.desk.now)
        said = self.slack.messages()[self.read :]
        self.read += len(said)
        return [(message["channel"], shown(message)) for message in said]


@pytest.fixture
def night(plain_desk, tmp_path):
    slack = Slack(scopes=SCOPES)
    slack.add_user(OWNER, "owner")
    slack.rate_limit, numbers = False, itertools.count()
    slack.next_ts = lambda: f"{plain_desk.now.timestamp():.0f}.{next(numbers):06}"
    for channel in ("C01", "C09"):
        slack.add_channel(channel, channel.lower(), members=[OWNER])
    with ExitStack() as stack:
        stack.enter_context(slack.serving())
        stack.enter_context(plain_desk.served())
        yield Night(plain_desk, open_main_database(f"sqlite:///{tmp_path}/main.db"), slack)


@pytest.mark.parametrize("process", ["worker", "gate", "executor"])
def test_a_silent_process_is_reported_within_three_minutes_once_and_again_on_recovery(night, process):
    assert night.passes(2) == []
    night.alive.remove(process)
    [(channel, report)] = night.passes(3)
    assert (channel, process in report.partition("since")[0]) == ("C09", True)
    night.restart()
    assert night.passes(3) == []
    night.alive.add(process)
    [(_, recovery)] = night.passes(3)
    assert f"{process} is back" in recovery


def test_overdue_checks_and_grants_are_reported(night):
    watches.start(night.db, night.desk.watch(), night.desk.now)
    card = night.desk.press(night.desk.propose())
    night.meanwhile = night.desk.deliver
    assert night.passes(5) == []
    assert sorted(text.split()[1] for _, text in night.passes(1)) == ["An", "Checks"]
    watches.pause(night.db, 1)
    claims.offers(night.desk.gate)  # which asks for the source to be read again
    night.desk.recheck(card)
    night.desk.claim(card)
    assert [text[0] for _, text in night.passes(1)] == ["✅", "✅"]


def test_with_no_operators_channel_the_oldest_watchs_channel_hears_that_the_bot_was_offline(night):
    watches.start(night.db, night.desk.watch(), night.desk.now)
    night.passes(1)
    night.desk.now += timedelta(hours=6)
    night.restart(operators=None)
    [(channel, report)] = night.passes(2)
    assert (channel, "offline from Mon 22 Mar 09:01 UTC to Mon 22 Mar 15:01 UTC" in report) == ("C01", True)


@pytest.mark.parametrize("kind", ["card", "notice"])
@pytest.mark.parametrize(("owner_left", "told"), [(False, "D01"), (True, "C09")])
def test_an_undeliverable_message_is_kept_and_reported_to_its_owner_or_else_the_operators(
    night, kind, owner_left, told
):
    for mandate in (night.desk.watch(), night.desk.watch()):
        if kind == "card":
            night.desk.propose(mandate)
        else:
            with night.db.write() as session:
                queue(session, mandate.id, f"key{mandate.id}", [Remark(text="Hello")], [], utcnow())
    night.slack.channels["C01"].archived = True
    deliverer = Deliverer(night.db, night.gate, night.courier())
    deliverer.drain_parcels(wait=0) if kind == "card" else deliverer.drain_outbox()
    night.slack.fail("chat.postMessage", "channel_not_found", times=int(owner_left))
    [(channel, report)] = night.passes(3)
    assert (channel, "to #C01: the channel is archived. They are kept." in report) == (told, True)


def test_a_dead_token_or_socket_shows_in_health_and_stops_the_pings(night, site):
    health = Health(night.db, night.gate, night.workspace, site.serve("/ping"))
    night.desk.now = utcnow() - timedelta(minutes=1)
    night.passes(1)
    health.try_slack_and_ping()
    assert (all(health.parts().values()), len(site.requests)) == (True, 1)

    health.connected = lambda: False
    health.try_slack_and_ping()
    assert health.parts()["slack"] is False
    health.connected = lambda: True
    night.slack.fail("auth.test", "account_inactive")
    health.try_slack_and_ping()
    assert (health.parts()["slack"], len(site.requests)) == (False, 1)


def test_a_digest_that_cannot_be_delivered_is_reported_too(night):
    watches.start(night.db, night.desk.watch(), now := night.desk.now)
    with night.db.write() as session:
        session.add(
            DigestPage(key="k", lane="C01", created_at=now, due_at=now, channel="C01", sealed="", error="is_archived")
        )
    [(channel, report)] = night.passes(1)
    assert (channel, "the channel is archived" in report) == ("D01", True)


def lose(*_):
    """In place of a queue that loses every message."""


def test_checks_that_are_leased_again_and_again_are_late(night):
    watches.start(night.db, night.desk.watch(), night.desk.now)
    night.meanwhile = lambda: dispatch(night.db, lose, night.desk.now)
    [(_, report)] = night.passes(7)
    assert "Checks that were due Mon 22 Mar 09:00 UTC are not done yet" in report


def test_a_judgement_that_is_leased_again_and_again_is_late(night):
    now = night.desk.now
    rows.store(night.db, rows.watch(1, now, judge_at=now), rows.change(1, now, "waiting"))
    night.meanwhile = lambda: leases.dispatch(night.db, lose, night.desk.now, room=4)
    [(_, report)] = night.passes(7)
    assert "to be judged Mon 22 Mar 09:00 UTC still wait" in report


def test_a_task_step_that_is_leased_again_and_again_is_late_from_when_it_was_due(night):
    now = night.desk.now
    rows.store(night.db, rows.task(1, now, TaskState.WAITING, due_at=now + timedelta(minutes=10)))
    night.meanwhile = lambda: task_leases.dispatch(night.db, lose, night.desk.now, room=4)
    assert night.passes(15) == []
    [(_, report)] = night.passes(2)
    assert "step that was due Mon 22 Mar 09:10 UTC" in report


@pytest.mark.parametrize(
    ("row", "words"), [(rows.draft, "have not reached the gate"), (rows.message, "not been delivered")]
)
def test_a_draft_or_message_that_is_tried_again_and_again_is_late(night, row, words):
    now = night.desk.now
    rows.store(night.db, row(1, now, due_at=now + timedelta(hours=1), error="no_answer"))
    [(_, report)] = night.passes(7)
    assert words in report


def test_work_that_waits_on_purpose_is_not_late(night):
    now, later = night.desk.now, night.desk.now + timedelta(hours=1)
    rows.store(
        night.db,
        rows.watch(1, now, due_at=later, judge_at=later),  # its host asked for a pause
        rows.change(1, now, "waiting", error="the budget is spent"),
        rows.message(1, now, due_at=later, lane="quiet:C01:1"),
        rows.message(1, now, due_at=later, error=HELD),
        rows.message(1, now, due_at=now),  # behind that one
    )
    assert night.passes(10) == []


def test_redis_being_away_is_reported_once(night):
    def note_outage():
        with night.db.write() as session:
            session.merge(Outage(service="redis", seen_at=night.desk.now))

    night.meanwhile = note_outage
    [(_, report)] = night.passes(3)
    assert "Redis has not worked" in report
    night.meanwhile = lambda: None
    [(_, recovery)] = night.passes(1)
    assert "Redis is back" in recovery


@pytest.mark.parametrize("operators", ["C09", None])
def test_a_full_database_is_reported_without_storing_once_and_also_across_a_restart(night, operators):
    rows.store(night.db, rows.watch(1, night.desk.now))
    night.restart(operators)
    night.passes(1)
    with full(night.db):
        night.alive.remove("worker")  # a worker that cannot store a check stops its heartbeat
        [(channel, report)] = night.passes(3)
        assert channel == (operators or "C01")
        assert "its disk is full" in report
        assert Health(night.db, night.gate, night.workspace, None).parts()["database"] is False
        night.restart(operators)
        assert night.passes(12) == []
    night.alive.add("worker")
    [(_, recovery)] = night.passes(2)
    assert "The main database works again" in recovery


@pytest.mark.parametrize(("fault", "words"), [(away, "does not answer"), (read_only, "is read-only")])
def test_trouble_with_postgresql_is_reported_once(night, postgres, fault, words):
    with open_main_database(postgres.new_database()) as night.db:
        rows.store(night.db, rows.watch(1, night.desk.now))
        night.restart(operators=None)
        night.passes(1)
        with fault(night.db):
            [(channel, report)] = night.passes(3)
        assert channel == "C01"
        assert f"The main database {words}" in report
        [(_, recovery)] = night.passes(1)
        assert "works again" in recovery


def test_a_database_that_hangs_is_reported(night, monkeypatch):
    monkeypatch.setattr("bot.watchdog.noticing.PATIENCE", 0.05)
    night.restart()
    with night.db.write():  # which keeps every other writer waiting
        findings = []
        for _ in range(2):
            night.desk.now += timedelta(seconds=30)
            findings += night.watchdog.look(night.desk.now)
    assert [(finding.kind, finding.error) for finding in findings] == [("database", "away")]


def test_a_gate_that_cannot_write_says_so(night):
    gate = night.desk.gate
    night.alive.remove("executor")  # its requests for work fail too
    with read_only(gate.db):
        with pytest.raises(DBAPIError):
            pulse.note_executor(gate)
        [(_, report)] = night.passes(4)
        assert "The gate's database is read-only" in report
        assert Health(night.db, night.gate, night.workspace, None).parts()["gate"] is False
        assert httpx.get(f"{night.desk.url}/healthz", trust_env=False).status_code == 503


def test_a_heartbeat_without_checks_fails_health_and_stops_the_pings(night, site):
    health = Health(night.db, night.gate, night.workspace, site.serve("/ping"))
    watches.start(night.db, night.desk.watch(), utcnow() - timedelta(minutes=3))
    night.desk.now = utcnow() - timedelta(minutes=1)
    night.passes(1)
    dispatch(night.db, lose, utcnow())
    health.try_slack_and_ping()
    assert [part for part, healthy in health.parts().items() if not healthy] == ["worker"]
    assert site.requests == []


def test_a_heartbeat_from_a_clock_that_was_ahead_hides_nothing(night):
    rows.store(night.db, Heartbeat(worker="early", at=night.desk.now + timedelta(days=1)))
    night.alive.remove("worker")
    [(_, report)] = night.passes(3)
    assert "No worker" in report


@pytest.mark.parametrize(("shared", "told"), [(["C09"], "C01"), (["C09", "C01"], "D01")])
def test_no_report_goes_to_a_channel_that_is_shared_with_another_organisation(night, shared, told):
    rows.store(night.db, rows.watch(1, night.desk.now))
    for channel in shared:
        night.slack.channels[channel].ext_shared = True
    night.alive.remove("worker")
    assert [channel for channel, _ in night.passes(3)] == [told]


def test_a_digest_that_fails_at_each_try_is_reported(night, monkeypatch):
    def clock():
        return night.desk.now

    night.desk.watch()
    timetables.turn_on(night.db, "C01", Timetable(schedule=Calendar.at([(9, 1)]), zone="UTC"), clock())
    pages = Pages(night.db, "secret", night.courier(), clock)
    night.meanwhile = making.Digester(night.db, night.gate, pages, "https://slack.example", clock).make_due
    with monkeypatch.context() as broken:
        broken.setattr(making, "gather", lambda *_: 1 / 0)
        assert night.passes(10) == []
        [trouble] = night.passes(20)
    assert "A digest that was due Mon 22 Mar 09:01 UTC could not be made" in str(trouble)
    [recovery] = night.passes(4)
    assert "Digests are on time again" in str(recovery)
