"""Messages go out in batches, in which no row holds up another."""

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
    """Three alerts are queued. Gives the failures so far of each that is not finished."""
    for number in range(3):
        any_db_bot.watch(path=f"/{number}")
    with any_db_bot.db.write() as session:
        for watch in (1, 2, 3):
            enqueue_outgoing(
                session, watch, f"news{watch}", [Alert(changes=[Change(kind="appeared", new="It")])], [], any_db_bot.now
            )
    return lambda: {row.mandate: row.failures for row in any_db_bot.checker.all_rows(Outbox) if row.due_at}


def for_the_first(monkeypatch, module, name, fault):
    real = getattr(module, name)

    def faulty(*arguments, **options):
        if any(isinstance(one, Outbox) and one.mandate == 1 for one in arguments):
            fault()
        return real(*arguments, **options)

    monkeypatch.setattr(module, name, faulty)


def test_an_unexpected_error_counts_against_its_own_row_which_is_tried_again(any_db_bot, pending_failures, monkeypatch):
    with monkeypatch.context() as patch:
        for_the_first(patch, outbox, "_compose_message", lambda: 1 / 0)
        assert len(any_db_bot.deliver()) == 2
        assert pending_failures() == {1: 1}
    any_db_bot.wait(seconds=5)
    assert len(any_db_bot.deliver()) == 1
    assert pending_failures() == {}


def test_a_delivery_that_cannot_be_stored_undoes_no_other_and_is_not_repeated(
    any_db_bot, pending_failures, monkeypatch
):
    def refuse():
        raise DBAPIError(None, None, ValueError())

    with monkeypatch.context() as patch:
        for_the_first(patch, queue, "finish_row", refuse)
        assert len(any_db_bot.deliver()) == 3
        assert pending_failures() == {1: 0}
    any_db_bot.wait(seconds=31)
    assert any_db_bot.deliver() == []
    assert pending_failures() == {}


def test_a_slow_post_holds_up_no_other(any_db_bot, pending_failures, monkeypatch):
    answered = threading.Event()
    for_the_first(monkeypatch, outbox, "_compose_message", lambda: answered.wait(60))
    eventually(lambda: any_db_bot.deliverer.drain_outbox() and pending_failures() == {1: 0})
    answered.set()
    assert len(any_db_bot.deliver()) == 3
    assert pending_failures() == {}


def test_a_cards_place_is_reported_again_if_the_gate_did_not_hear_it(bot, monkeypatch):
    bot.gate.propose()
    gate = bot.services.gate
    real = bot.services.gate.report_delivery
    monkeypatch.setattr(gate, "report_delivery", Mock(wraps=real, side_effect=[GateUnavailable(), DEFAULT]))
    bot.deliverer.drain_gate_messages(wait=0)
    bot.wait(seconds=31)
    assert len(bot.slack.messages()) == 1
    assert bot.gate.deliver() == []
