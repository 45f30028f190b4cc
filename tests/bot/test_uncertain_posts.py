"""Each kind of message is posted once, whatever Slack does to the answer. These go through the real queues."""

import pytest

from bot.drawing.blocks import reply
from bot.tasks import rows
from shared.changes import Change
from shared.outbox import Alert
from shared.watches import TASK
from tests.support import front_desk
from tests.support.desk import CALL, OWNER
from tests.support.task_room import CONTRACT
from tests.support.waiting import eventually
from worker.queueing import queue


@pytest.fixture
def front(office, monkeypatch):
    with front_desk.opened(office, monkeypatch) as front:
        yield front


def alert(front):
    watch, message = front.imported({}), Alert(changes=[Change(kind="appeared", new="news")])
    with front.office.db.write() as session:
        queue(session, watch.id, "found", [message], [], front.office.now)


def card(front):
    front.office.desk.propose(front.imported({}, then=CALL))


def task(front):
    mandate = front.office.desk.watch(channel="C02", source=TASK, then=None, contract=CONTRACT)
    rows.start(front.office.db, mandate, front.office.now)


def digest(front):
    with front.office.db.write() as session:
        front.office.pages.put(session, "C02", "today", [reply("Digest")], front.office.now)


def direct_message(front):
    with front.office.db.write() as session:
        front.office.services.answers.queue_direct(session, "paused", OWNER, reply("Paused"))


KINDS = [alert, card, task, digest, direct_message]


@pytest.mark.parametrize("arrived", [True, False])
@pytest.mark.parametrize("queue_one", KINDS)
def test_minutes_of_internal_errors_and_a_restart_neither_repeat_nor_lose_it(front, queue_one, arrived):
    queue_one(front)
    front.slack.fail("chat.postMessage", "internal_error", after_effect=arrived)
    front.settle()
    assert len(front.slack.messages()) == arrived

    front.slack.outage = "internal_error"
    for _ in range(8):
        front.settle(minutes=1)
    front.office.restart()
    front.slack.outage = None
    for _ in range(3):
        front.settle(minutes=1)
    assert len(front.slack.messages()) == 1


@pytest.mark.parametrize("queue_one", [alert, card, task, digest])
def test_a_post_that_appears_after_its_time_out_is_not_repeated(front, queue_one):
    queue_one(front)
    front.office.courier._poster.timeout = 0.2
    front.slack.delay("chat.postMessage", 2)
    front.settle()
    front.settle(seconds=15)
    eventually(front.slack.messages)
    for _ in range(2):
        front.settle(minutes=1)
    assert len(front.slack.messages()) == 1
