"""The watchdog on a clock that the test moves, with the real gate and the Slack stand-in."""

import itertools
from contextlib import ExitStack, suppress
from datetime import timedelta

import httpx
import pytest
from sqlalchemy.exc import DBAPIError

from bot import watches
from bot.delivery.gate_messages import GateMessageDeliverer
from bot.delivery.outbox import OutboxDeliverer
from bot.digests import builder, schedules
from bot.digests.delivery import DigestOutbox
from bot.slack.manifest import SCOPES
from bot.slack.sender import RateLimiter, SlackSender
from bot.slack.workspace import Workspace
from bot.watchdog.health import HealthCheck
from bot.watchdog.monitor import Watchdog
from bot.watchdog.reports import Recipients, Reporter
from gate import claims, health
from playground.slack import FakeSlack
from shared.jobs.outbox import TextNotice
from shared.jobs.queue import HELD_FOR_AUDIENCE
from shared.protocol.client import GateClient
from shared.schedules import CalendarSchedule
from shared.tables import open_main_database
from shared.tables.digests import DigestMessage, DigestSchedule
from shared.tables.monitoring import Outage
from shared.tables.queues import Heartbeat
from shared.tasks import TaskState
from shared.values import utcnow
from tests.support import rows
from tests.support.gate import OWNER
from tests.support.servers import free_port
from tests.support.storage import Storage
from tests.support.storage_faults import disk_full, read_only, unreachable
from tests.support.system import visible_text
from worker.checks.dispatch import dispatch_batch
from worker.checks.enqueue import enqueue_outgoing
from worker.judging.runner import JudgeLease
from worker.tasks.engine import TaskLease

pytestmark = pytest.mark.slow_after_first_case


class WatchdogHarness:
    """Runs the watchdog, and stands in for its gate client. `alive` holds the processes that are running."""

    def __init__(self, gate, db, slack):
        self.gate = gate
        self.db = db
        self.slack = slack
        self.gate_client = gate.client("bot")
        self.messages_seen = 0
        self.workspace = Workspace(slack.bot_token, slack.api_url)
        self.alive = {"worker", "executor", "gate"}
        self.on_tick = lambda: None
        self.restart()

    def restart(self, operators="C09"):
        self.watchdog = Watchdog(self.db, self, self.gate.now)
        self.recipients = Recipients(self.workspace, operators)
        self.reporter = Reporter(self.db, self.gate_client, self.new_sender(), self.recipients)

    def health(self):
        if "gate" in self.alive:
            return self.gate_client.health()
        return GateClient(f"http://127.0.0.1:{free_port()}", "token").health()

    def get_mandate(self, id_):
        return self.gate_client.get_mandate(id_)

    def new_sender(self):
        sender = SlackSender(self.workspace.client, self.workspace.identity["bot_id"])
        sender._rate_limiter = RateLimiter(itertools.count().__next__)  # each clock reading adds a second
        return sender

    def run_minutes(self, minutes, tick_seconds=30):
        """Advance the clock, and return the channel and text of each message posted meanwhile."""
        for _ in range(minutes * 60 // tick_seconds):
            self.gate.now += timedelta(seconds=tick_seconds)
            if self.alive >= {"executor", "gate"}:
                health.record_executor_seen(self.gate.store)
            with suppress(DBAPIError):
                self.recipients.refresh(self.db)
                if "worker" in self.alive:
                    with self.db.write() as session:
                        session.merge(Heartbeat(worker="one", at=self.gate.now))
            self.on_tick()
            self.reporter.deliver_unstored(self.watchdog.check(self.gate.now), self.gate.now)
            with suppress(DBAPIError):
                self.reporter.drain(self.gate.now)
        new_messages = self.slack.messages()[self.messages_seen :]
        self.messages_seen += len(new_messages)
        return [(message["channel"], visible_text(message)) for message in new_messages]


@pytest.fixture
def monitoring(sqlite_gate, tmp_path):
    slack = FakeSlack(scopes=SCOPES)
    slack.add_user(OWNER, "owner")
    slack.rate_limit = False
    numbers = itertools.count()
    slack.next_ts = lambda: f"{sqlite_gate.now.timestamp():.0f}.{next(numbers):06}"
    for channel in ("C01", "C09"):
        slack.add_channel(channel, channel.lower(), members=[OWNER])
    with ExitStack() as stack:
        stack.enter_context(slack.serving())
        stack.enter_context(sqlite_gate.serving())
        yield WatchdogHarness(sqlite_gate, open_main_database(Storage().main_database(tmp_path)), slack)


@pytest.mark.parametrize("process", ["worker", "gate", "executor"])
def test_a_silent_process_is_reported_within_three_minutes_once_and_again_on_recovery(monitoring, process):
    assert monitoring.run_minutes(2) == []
    monitoring.alive.remove(process)
    [(channel, report)] = monitoring.run_minutes(3)
    assert channel == "C09"
    assert process in report.partition("since")[0]
    monitoring.restart()
    assert monitoring.run_minutes(3) == []
    monitoring.alive.add(process)
    [(_, recovery)] = monitoring.run_minutes(3)
    assert f"{process} is back" in recovery


def test_overdue_checks_and_grants_are_reported(monitoring):
    watches.create_watch(monitoring.db, monitoring.gate.watch(), monitoring.gate.now)
    card = monitoring.gate.press(monitoring.gate.propose())
    monitoring.on_tick = monitoring.gate.deliver
    assert monitoring.run_minutes(5) == []
    assert sorted(text.split()[1] for _, text in monitoring.run_minutes(1)) == ["An", "Checks"]
    watches.pause_watch(monitoring.db, 1)
    claims.take_offers(monitoring.gate.store)  # this requests the recheck
    monitoring.gate.recheck(card)
    monitoring.gate.claim(card)
    assert [text[0] for _, text in monitoring.run_minutes(1)] == ["✅", "✅"]


def test_without_an_operators_channel_downtime_is_reported_in_the_oldest_watchs_channel(monitoring):
    watches.create_watch(monitoring.db, monitoring.gate.watch(), monitoring.gate.now)
    monitoring.run_minutes(1)
    monitoring.gate.now += timedelta(hours=6)
    monitoring.restart(operators=None)
    [(channel, report)] = monitoring.run_minutes(2)
    assert channel == "C01"
    assert "offline from Mon 22 Mar 09:01 UTC to Mon 22 Mar 15:01 UTC" in report


@pytest.mark.parametrize("kind", ["card", "notice"])
@pytest.mark.parametrize(("owner_left", "recipient"), [(False, "D01"), (True, "C09")])
def test_an_undeliverable_message_is_kept_and_reported_to_its_owner_or_else_the_operators(
    monitoring, kind, owner_left, recipient
):
    for mandate in (monitoring.gate.watch(), monitoring.gate.watch()):
        if kind == "card":
            monitoring.gate.propose(mandate)
        else:
            with monitoring.db.write() as session:
                enqueue_outgoing(session, mandate.id, f"key{mandate.id}", [TextNotice(text="Hello")], [], utcnow())
    monitoring.slack.channels["C01"].archived = True
    sender = monitoring.new_sender()
    if kind == "card":
        GateMessageDeliverer(monitoring.db, monitoring.gate_client, sender).drain_gate_messages(wait=0)
    else:
        OutboxDeliverer(monitoring.db, monitoring.gate_client, sender).drain_outbox()
    monitoring.slack.fail("chat.postMessage", "channel_not_found", times=int(owner_left))
    [(channel, report)] = monitoring.run_minutes(3)
    assert channel == recipient
    assert "to #C01: the channel is archived. They are kept." in report


def test_a_dead_token_or_socket_shows_in_health_and_stops_the_pings(monitoring, site):
    health = HealthCheck(monitoring.db, monitoring.gate_client, monitoring.workspace, site.serve("/ping"))
    monitoring.gate.now = utcnow() - timedelta(minutes=1)
    monitoring.run_minutes(1)
    health.check_slack_and_ping()
    assert all(health.check_parts().values())
    assert len(site.requests) == 1

    health.is_connected = lambda: False
    health.check_slack_and_ping()
    assert health.check_parts()["slack"] is False
    health.is_connected = lambda: True
    monitoring.slack.fail("auth.test", "account_inactive")
    health.check_slack_and_ping()
    assert health.check_parts()["slack"] is False
    assert len(site.requests) == 1


def test_a_digest_that_cannot_be_delivered_is_reported_too(monitoring):
    now = monitoring.gate.now
    watches.create_watch(monitoring.db, monitoring.gate.watch(), now)
    with monitoring.db.write() as session:
        session.add(
            DigestMessage(
                key="k", lane="C01", created_at=now, due_at=now, channel="C01", sealed="", error="is_archived"
            )
        )
    [(channel, report)] = monitoring.run_minutes(1)
    assert channel == "D01"
    assert "the channel is archived" in report


def drop_message(*_):
    """Stand in for a queue that loses every message."""


def test_checks_that_are_leased_again_and_again_are_late(monitoring):
    watches.create_watch(monitoring.db, monitoring.gate.watch(), monitoring.gate.now)
    monitoring.on_tick = lambda: dispatch_batch(monitoring.db, drop_message, monitoring.gate.now)
    [(_, report)] = monitoring.run_minutes(7)
    assert "Checks that were due Mon 22 Mar 09:00 UTC are not done yet" in report


def test_a_judgement_that_is_leased_again_and_again_is_late(monitoring):
    now = monitoring.gate.now
    rows.store(monitoring.db, rows.watch(1, now, judge_at=now), rows.change(1, now, "waiting"))
    monitoring.on_tick = lambda: JudgeLease(monitoring.db).dispatch(drop_message, monitoring.gate.now, limit=4)
    [(_, report)] = monitoring.run_minutes(7)
    assert "to be judged Mon 22 Mar 09:00 UTC are still waiting" in report


def test_a_task_step_that_is_leased_again_and_again_is_late_from_when_it_was_due(monitoring):
    now = monitoring.gate.now
    rows.store(monitoring.db, rows.task(1, now, TaskState.WAITING, due_at=now + timedelta(minutes=10)))
    monitoring.on_tick = lambda: TaskLease(monitoring.db).dispatch(drop_message, monitoring.gate.now, limit=4)
    assert monitoring.run_minutes(15) == []
    [(_, report)] = monitoring.run_minutes(2)
    assert "step that was due Mon 22 Mar 09:10 UTC" in report


@pytest.mark.parametrize(
    ("row", "expected"), [(rows.draft, "have not reached the gate"), (rows.message, "not been delivered")]
)
def test_a_draft_or_message_that_is_tried_again_and_again_is_late(monitoring, row, expected):
    now = monitoring.gate.now
    rows.store(monitoring.db, row(1, now, due_at=now + timedelta(hours=1), error="no_answer"))
    [(_, report)] = monitoring.run_minutes(7)
    assert expected in report


def test_work_that_waits_on_purpose_is_not_late(monitoring):
    now = monitoring.gate.now
    later = monitoring.gate.now + timedelta(hours=1)
    rows.store(
        monitoring.db,
        rows.watch(1, now, due_at=later, judge_at=later),  # its host asked for a pause
        rows.change(1, now, "waiting", error="the budget is spent"),
        rows.message(1, now, due_at=later, lane="quiet:C01:1"),
        rows.message(1, now, due_at=later, error=HELD_FOR_AUDIENCE),
        rows.message(1, now, due_at=now),  # queued behind the held message
    )
    assert monitoring.run_minutes(10) == []


def test_a_redis_outage_is_reported_once(monitoring):
    def note_outage():
        with monitoring.db.write() as session:
            session.merge(Outage(service="redis", seen_at=monitoring.gate.now))

    monitoring.on_tick = note_outage
    [(_, report)] = monitoring.run_minutes(3)
    assert "Redis has not worked" in report
    monitoring.on_tick = lambda: None
    [(_, recovery)] = monitoring.run_minutes(1)
    assert "Redis is back" in recovery


@pytest.mark.parametrize("operators", ["C09", None])
def test_a_full_disk_is_reported_once_even_across_a_restart(monitoring, operators):
    rows.store(monitoring.db, rows.watch(1, monitoring.gate.now))
    monitoring.restart(operators)
    monitoring.run_minutes(1)
    with disk_full(monitoring.db):
        monitoring.alive.remove("worker")  # a worker that cannot store a check stops its heartbeat
        [(channel, report)] = monitoring.run_minutes(3)
        assert channel == (operators or "C01")
        assert "its disk is full" in report
        health_check = HealthCheck(monitoring.db, monitoring.gate_client, monitoring.workspace, None)
        assert health_check.check_parts()["database"] is False
        monitoring.restart(operators)
        assert monitoring.run_minutes(12) == []
    monitoring.alive.add("worker")
    [(_, recovery)] = monitoring.run_minutes(2)
    assert "The main database works again" in recovery


@pytest.mark.parametrize(("fault", "expected"), [(unreachable, "is unreachable"), (read_only, "is read-only")])
def test_a_postgresql_fault_is_reported_once(monitoring, postgres, fault, expected):
    with open_main_database(postgres.new_database()) as monitoring.db:
        rows.store(monitoring.db, rows.watch(1, monitoring.gate.now))
        monitoring.restart(operators=None)
        monitoring.run_minutes(1)
        with fault(monitoring.db):
            [(channel, report)] = monitoring.run_minutes(3)
        assert channel == "C01"
        assert f"The main database {expected}" in report
        [(_, recovery)] = monitoring.run_minutes(1)
        assert "works again" in recovery


def test_a_database_that_hangs_is_reported(monitoring, monkeypatch):
    monkeypatch.setattr("bot.watchdog.monitor.QUERY_TIMEOUT", 0.05)
    monitoring.restart()
    with monitoring.db.write():  # this blocks every other writer
        findings = []
        for _ in range(2):
            monitoring.gate.now += timedelta(seconds=30)
            findings += monitoring.watchdog.check(monitoring.gate.now)
    assert [(finding.kind, finding.error) for finding in findings] == [("database", "away")]


def test_a_gate_that_cannot_write_says_so(monitoring):
    gate = monitoring.gate.store
    monitoring.alive.remove("executor")  # its requests for work fail too
    with read_only(gate.db):
        with pytest.raises(DBAPIError):
            health.record_executor_seen(gate)
        [(_, report)] = monitoring.run_minutes(4)
        assert "The gate's database is read-only" in report
        health_check = HealthCheck(monitoring.db, monitoring.gate_client, monitoring.workspace, None)
        assert health_check.check_parts()["gate"] is False
        assert httpx.get(f"{monitoring.gate.url}/healthz", trust_env=False).status_code == 503


def test_a_heartbeat_without_checks_fails_health_and_stops_the_pings(monitoring, site):
    health = HealthCheck(monitoring.db, monitoring.gate_client, monitoring.workspace, site.serve("/ping"))
    watches.create_watch(monitoring.db, monitoring.gate.watch(), utcnow() - timedelta(minutes=3))
    monitoring.gate.now = utcnow() - timedelta(minutes=1)
    monitoring.run_minutes(1)
    dispatch_batch(monitoring.db, drop_message, utcnow())
    health.check_slack_and_ping()
    assert [part for part, healthy in health.check_parts().items() if not healthy] == ["worker"]
    assert site.requests == []


def test_a_heartbeat_from_a_clock_that_was_ahead_hides_nothing(monitoring):
    rows.store(monitoring.db, Heartbeat(worker="early", at=monitoring.gate.now + timedelta(days=1)))
    monitoring.alive.remove("worker")
    [(_, report)] = monitoring.run_minutes(3)
    assert "No worker" in report


@pytest.mark.parametrize(("shared", "recipient"), [(["C09"], "C01"), (["C09", "C01"], "D01")])
def test_no_report_goes_to_a_channel_that_is_shared_with_another_organisation(monitoring, shared, recipient):
    rows.store(monitoring.db, rows.watch(1, monitoring.gate.now))
    for channel in shared:
        monitoring.slack.channels[channel].ext_shared = True
    monitoring.alive.remove("worker")
    assert [channel for channel, _ in monitoring.run_minutes(3)] == [recipient]


def test_a_digest_that_fails_at_each_try_is_reported(monitoring, monkeypatch):
    def clock():
        return monitoring.gate.now

    monitoring.gate.watch()
    schedules.enable_digest(
        monitoring.db, "C01", DigestSchedule(schedule=CalendarSchedule.at([(9, 1)]), zone="UTC"), clock()
    )
    outbox = DigestOutbox(monitoring.db, "secret", monitoring.new_sender(), clock)
    monitoring.on_tick = builder.DigestBuilder(
        monitoring.db, monitoring.gate_client, outbox, "https://slack.example", clock
    ).build_due
    with monkeypatch.context() as broken:
        broken.setattr(builder, "build_report", lambda *_: 1 / 0)
        assert monitoring.run_minutes(10, tick_seconds=60) == []
        [incident] = monitoring.run_minutes(5, tick_seconds=60)
    assert "A digest that was due Mon 22 Mar 09:01 UTC could not be built" in str(incident)
    [recovery] = monitoring.run_minutes(4, tick_seconds=60)
    assert "Digests are on time again" in str(recovery)
