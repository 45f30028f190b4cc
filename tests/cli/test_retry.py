from datetime import timedelta

import pytest

from bot import watches
from cli.retry import retry_dead_letters
from shared.errors import UserError
from shared.jobs import queue
from shared.tables.queues import GateRequestRow, Outbox
from shared.tables.watches import ChangeRow
from tests.support import rows
from tests.support.bot import bot_harness
from tests.support.llm_answers import rss_feed, scripted_judge
from tests.support.storage import Storage
from worker.relay import relay_requests


def replay(checker, *ids):
    return retry_dead_letters(checker.db, list(ids), not ids, checker.now)


def make_dead_letter(checker, row):
    with checker.db.write() as session:
        queue.finish_row(session, row, error="It was not understood.")


def test_an_abandoned_change_is_listed_judged_again_and_posted_once(any_db_checker, claude, capsys):
    checker = any_db_checker
    claude.answer = lambda body: {"items": [], "open_points": []}
    checker.watch('if "they may leave"', rss_feed("a"))
    for _ in range(4):
        checker.check(rss_feed("a", "We are leaving"))
    capsys.readouterr()
    assert retry_dead_letters(checker.db, [], False, checker.now) == 0
    listed = capsys.readouterr().out.splitlines()[0]
    assert listed == "change-1       2027-03-22 09:00 UTC  #1  the model's answer had no valid verdict on it"

    claude.answer = scripted_judge()
    assert replay(checker, "Change-1,") == 0
    assert [alert.changes[0].title for alert in checker.run()] == ["We are leaving"]
    with pytest.raises(UserError, match="“change-1” is not a dead letter"):
        replay(checker, "change-1")
    assert replay(checker) == 0
    assert checker.run() == []


def test_a_dead_message_is_posted_unless_it_is_already_in_slack(tmp_path, site, monkeypatch):
    with bot_harness(tmp_path, Storage(), site, monkeypatch) as bot:
        checker = bot.checker
        mandate = bot.gate.watch()
        rows.store(checker.db, rows.message(mandate.id, bot.now, message='{"kind": "remark", "text": "Hello."}'))
        for _ in range(2):
            make_dead_letter(checker, checker.all_rows(Outbox)[0])
            assert replay(checker, "message-1") == 0
            assert bot.deliverer.drain_outbox()
            assert len(bot.slack.messages("C01")) == 1
            assert checker.all_rows(Outbox)[0].due_at is None


def test_replaying_an_executed_draft_has_no_effect(checker, sqlite_gate, gate_client):
    gate = sqlite_gate
    mandate = sqlite_gate.watch()
    request = gate.build_draft(mandate).model_dump_json()
    rows.store(checker.db, rows.watch(mandate.id, checker.now), rows.draft(mandate.id, checker.now, request=request))

    def fail_and_replay():
        make_dead_letter(checker, checker.all_rows(GateRequestRow)[0])
        assert replay(checker) == 0
        assert relay_requests(checker.db, gate.client("worker"), checker.now)

    fail_and_replay()
    [card] = gate.deliver()
    gate.approve_and_execute(card)
    before = gate.ledger()
    fail_and_replay()
    assert gate.ledger() == before


@pytest.mark.parametrize("cause", ["a later proposal", "7 days old", "watch has ended", "to a task", "can read"])
def test_a_draft_is_not_replayed_where_it_could_repeat_or_undo_something(checker, sqlite_gate, capsys, cause):
    mandate = sqlite_gate.watch()
    now = checker.now
    request = "{}" if cause == "can read" else sqlite_gate.build_draft(mandate).model_dump_json()
    rows.store(checker.db, rows.draft(1, now, request=request, error="Too large."))
    if cause != "to a task":
        rows.store(checker.db, rows.watch(1, now, state="ended" if cause == "watch has ended" else "active"))
    later = sqlite_gate.build_draft(mandate, subject="state" if cause == "a later proposal" else "another")
    rows.store(checker.db, rows.draft(1, now, request=later.model_dump_json()))
    checker.now += timedelta(days=8 if cause == "7 days old" else 1)
    assert replay(checker) == 1
    assert checker.all_rows(GateRequestRow)[0].due_at is None
    assert cause in capsys.readouterr().out


def test_a_change_is_not_replayed_after_a_later_proposal_and_not_judged_while_paused(checker, sqlite_gate, capsys):
    now = checker.now
    rows.store(
        checker.db,
        rows.watch(1, now, spec=sqlite_gate.watch().spec),
        rows.change(1, now, "abandoned", "one"),
        rows.change(1, now, "abandoned", "other"),
        rows.change(1, now, "proposed", "one", check_number=2),
    )
    watches.pause_watch(checker.db, 1)
    assert replay(checker) == 1
    assert "change-1 is not replayed: a later proposal" in capsys.readouterr().out
    assert [row.fate for row in checker.all_rows(ChangeRow)] == ["abandoned", "waiting", "proposed"]
    assert checker.watch_row.judge_at is None
