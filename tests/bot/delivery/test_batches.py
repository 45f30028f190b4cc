"""Messages are delivered in batches, and no row in a batch delays another."""

import threading
from unittest.mock import DEFAULT, Mock

import pytest
from sqlalchemy.exc import DBAPIError

from bot.delivery import outbox
from shared.jobs import queue
from shared.jobs.outbox import Alert
from shared.protocol.client import GateUnavailable
from shared.reading.changes import Change
from shared.tables.queues import Outbox
from tests.support.waiting import eventually
from worker.checks.enqueue import enqueue_outgoing


@pytest.fixture
def pending_failures(any_db_bot):
    """Queue three alerts. Return a function that gives the failure count of each unfinished row, by watch."""
    for number in range(3):
        any_db_bot.watch(path=f"/{number}")
    with any_db_bot.db.write() as session:
        for watch in (1, 2, 3):
            enqueue_outgoing(
                session, watch, f"news{watch}", [Alert(changes=[Change(kind="appeared", new="It")])], [], any_db_bot.now
            )
    return lambda: {row.mandate: row.failures for row in any_db_bot.checker.all_rows(Outbox) if row.due_at}


def inject_fault_in_first_row(monkeypatch, module, name, fault):
    real = getattr(module, name)

    def faulty(*arguments, **options):
        if any(isinstance(argument, Outbox) and argument.mandate == 1 for argument in arguments):
            fault()
        return real(*arguments, **options)

    monkeypatch.setattr(module, name, faulty)


def test_an_unexpected_error_counts_against_its_own_row_which_is_tried_again(any_db_bot, pending_failures, monkeypatch):
    with monkeypatch.context() as patch:
        inject_fault_in_first_row(patch, outbox, "_compose_message", lambda: 1 / 0)
        assert len(any_db_bot.deliver()) == 2
        assert pending_failures() == {1: 1}
    any_db_bot.wait(seconds=5)
    assert len(any_db_bot.deliver()) == 1
    assert pending_failures() == {}


def test_a_result_that_cannot_be_stored_affects_no_other_row_and_is_not_posted_twice(
    any_db_bot, pending_failures, monkeypatch
):
    def refuse():
        raise DBAPIError(None, None, ValueError())

    with monkeypatch.context() as patch:
        inject_fault_in_first_row(patch, queue, "finish_row", refuse)
        assert len(any_db_bot.deliver()) == 3
        assert pending_failures() == {1: 0}
    any_db_bot.wait(seconds=31)
    assert any_db_bot.deliver() == []
    assert pending_failures() == {}


def test_a_slow_post_delays_no_other(any_db_bot, pending_failures, monkeypatch):
    released = threading.Event()
    inject_fault_in_first_row(monkeypatch, outbox, "_compose_message", lambda: released.wait(60))
    eventually(lambda: any_db_bot.deliverer.drain_outbox() and pending_failures() == {1: 0})
    released.set()
    assert len(any_db_bot.deliver()) == 3
    assert pending_failures() == {}


def test_a_cards_location_is_reported_again_if_the_gate_was_unreachable(bot, monkeypatch):
    bot.gate.propose()
    gate = bot.services.gate
    report_delivery = Mock(wraps=gate.report_delivery, side_effect=[GateUnavailable(), DEFAULT])
    monkeypatch.setattr(gate, "report_delivery", report_delivery)
    bot.gate_messages.drain_gate_messages(wait=0)
    bot.wait(seconds=31)
    assert len(bot.slack.messages()) == 1
    assert bot.gate.deliver() == []
