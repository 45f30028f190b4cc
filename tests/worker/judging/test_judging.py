"""Judging a change and acting on the verdict, with the real SDK against the stand-in model."""

from contextlib import closing
from datetime import timedelta

import pytest

from bot import watches
from shared.config import Config
from shared.jobs.check_requests import count_unjudged
from shared.jobs.lease import LEASE_DURATION
from shared.jobs.llm import TrialRequest
from shared.tables.digests import DigestRow
from shared.tables.memory import update_memory, with_example
from shared.tables.spending import ModelCall
from shared.tables.watches import ChangeRow, MemoryRow
from shared.values import hash_of
from shared.watches import Condition
from tests.support.checker import CheckHarness, message_kinds
from tests.support.llm_answers import request_data, rss_feed, scripted_judge, verdict
from tests.support.llm_server import ClaudeServer
from tests.support.storage import Storage
from worker.judging import prompt
from worker.judging.runner import JudgeLease
from worker.judging.trials import run_trial

RULE = 'if "the customer may leave"'


@pytest.fixture
def claude():
    with ClaudeServer() as claude:
        claude.answer = scripted_judge()
        yield claude
        assert claude.rejected == []


@pytest.fixture
def checker(request, tmp_path, site, claude):
    with closing(
        CheckHarness(Storage().main_database(tmp_path), site, claude, **getattr(request, "param", {}))
    ) as checker:
        yield checker


def outcomes(checker):
    return {row.change.title or row.change.new: row.fate for row in checker.all_rows(ChangeRow)}


def titles(claude):
    return [[change.get("title") for change in request_data(body)["changes"]] for body in claude.requests]


def test_only_what_changed_and_passed_the_filters_reaches_the_model_in_one_call(tmp_path, storage, site, claude):
    with closing(CheckHarness(storage.main_database(tmp_path), site, claude)) as checker:
        checker.watch(f'when contains "ticket" {RULE}', rss_feed("Old ticket: leaving"))
        assert checker.check() == []
        assert claude.requests == []
        [alert] = checker.check(
            rss_feed("Ticket: we are leaving", "Ticket: thanks", "Newsletter", "Old ticket: leaving")
        )
        assert [change.title for change in alert.changes] == ["Ticket: we are leaving"]
        assert alert.judged[0].reason == "They may leave."
        assert checker.check() == []
        assert titles(claude) == [["Ticket: we are leaving", "Ticket: thanks"]]
        assert outcomes(checker) == {
            "Ticket: we are leaving": "told",
            "Ticket: thanks": "silent",
            "Newsletter": "filtered",
        }
        assert checker.watch_row.spec.schedule.seconds == 3 * 3600


def test_a_verdict_is_cached_by_content_and_rule(checker, claude):
    checker.watch(RULE, "<p>Staying</p><p>Unchanged text</p>")
    pages = ["<p>leaving</p><p>Unchanged text</p>", "<p>Staying</p><p>Unchanged text</p>"]
    assert [message_kinds(checker.check(page, after=180)) for page in pages * 2] == [["alert"]] * 4
    assert len(claude.requests) == 2
    assert "Unchanged" not in str(claude.requests)
    checker.edit('if "another rule"')
    checker.check(pages[0])
    assert len(claude.requests) == 3


def test_the_cached_prefix_is_fixed_and_is_followed_by_the_changes_and_then_the_rule(checker, claude):
    for clauses in (RULE, 'if "it is urgent" then call shop'):
        checker.watch(clauses, rss_feed("One"))
        checker.check(rss_feed("Two", "One"))
    first, second = ([body["system"], body["output_config"]["format"]] for body in claude.requests)
    assert first == second
    assert first[0][-1]["cache_control"]["type"] == "ephemeral"
    assert prompt.JUDGE_PROMPT_VERSION == "judge-1"
    assert hash_of(first)[:16] == "ee3e56326974c649"
    assert list(request_data(claude.requests[0])) == ["changes", "watch"]


def test_a_low_confidence_verdict_is_shown_as_unsure_and_proposes_nothing(checker, claude):
    claude.answer = scripted_judge(confidence=0.4, action="call")
    checker.watch(f"{RULE} then call shop", rss_feed("One"))
    [alert] = checker.check(rss_feed("Thanks", "Maybe leaving", "One"))
    assert [judged.unsure for judged in alert.judged] == [True, True]
    assert [draft.kind for draft in checker.drafts()] == ["withdrawal"] * 2


def test_an_action_is_proposed_only_where_the_model_suggests_it(checker, claude):
    checker.watch(f"{RULE} then call shop", rss_feed("One"))
    assert message_kinds(checker.check(rss_feed("leaving", "One"))) == ["alert"]
    claude.answer = scripted_judge(action="Call")
    assert checker.check(rss_feed("leaving now", "Thanks", "leaving", "One")) == []
    [draft] = [request for request in checker.drafts() if request.kind == "draft"]
    assert draft.action.payload["new"] == "leaving now"
    assert draft.reason == "The model says: They may leave."


def test_what_the_model_invents_is_discarded_and_counted(checker, claude):
    def invent(body):
        [change] = request_data(body)["changes"]
        real = verdict(change, reason="See https://evil.example/login now.", action="transfer")
        return {"items": [real, verdict({"id": "feedf00d", "title": "leaving"})], "open_points": []}

    claude.answer = invent
    checker.watch(f"{RULE} then call shop", rss_feed("One"))
    [alert] = checker.check(rss_feed("leaving", "One"))
    assert [judged.reason for judged in alert.judged] == ["See [link removed] now."]
    assert [draft for draft in checker.drafts() if draft.kind == "draft"] == []
    assert [call.discarded for call in checker.all_rows(ModelCall)] == [3]


@pytest.mark.parametrize("fault", ["schema_enforcement_failed", "rubbish", "no entry", "bad entry"])
def test_a_bad_answer_leaves_the_change_unjudged_and_is_tried_four_times(checker, claude, fault):
    answers = {
        "rubbish": lambda _: "Sure!",
        "no entry": lambda _: {"items": []},
        "bad entry": scripted_judge(tell="no"),
    }
    claude.answer = answers.get(fault, claude.answer)
    claude.fail(fault, 0 if fault in answers else 99)
    checker.watch(RULE, rss_feed("One"))
    assert checker.check(rss_feed("leaving", "One")) == []
    assert count_unjudged(checker.db, [1]) == {1: 1}
    [notice] = [message for _ in range(6) for message in checker.check(after=20)]
    assert notice.kind == "unjudged"
    assert notice.changes[0].title == "leaving"
    assert len(claude.requests) == 4
    assert count_unjudged(checker.db, [1]) == {1: 1}


def test_one_change_that_is_refused_does_not_keep_the_others_from_being_judged(checker, claude):
    claude.answer = lambda body: "No." if "Poison" in str(request_data(body)["changes"]) else scripted_judge()(body)
    checker.watch(RULE, rss_feed("One"))
    checker.check(rss_feed("Poison", "leaving", "Thanks", "One"))
    assert [message_kinds(checker.check(after=20)) for _ in range(3)] == [[], ["alert"], ["unjudged"]]
    assert outcomes(checker) == {"Poison": "abandoned", "leaving": "told", "Thanks": "silent"}


def test_every_abandoned_change_is_shown(checker, claude):
    claude.fail("schema_enforcement_failed", 99)
    tickets = [f"Ticket {number}" for number in range(7)]
    checker.watch(RULE, rss_feed("One"))
    checker.check(rss_feed(*tickets, "One"))
    notice, rest = (message for _ in range(3) for message in checker.check(after=20))
    assert notice.count == 7
    assert sorted(change.title for change in notice.changes + rest.changes) == tickets


@pytest.mark.parametrize("checker", [{"budgets": {"watch_per_day": 0.001}}], indirect=True)
def test_the_notice_counts_all_waiting_changes_even_beyond_one_run(checker):
    checker.watch(RULE, rss_feed("One"))
    [notice] = checker.check(rss_feed(*(f"Ticket {number}" for number in range(210)), "One"))
    assert notice.count == 210


def test_an_outage_loses_nothing_and_is_reported_once(checker, claude):
    claude.fail(529, 7)
    checker.watch(RULE, rss_feed("One"))
    checker.serve(rss_feed("leaving", "One"))
    assert [kind for _ in range(9) for kind in message_kinds(checker.check(after=30))] == ["unjudged", "alert"]


@pytest.mark.parametrize("checker", [{"budgets": {"watch_per_day": 0.001}}], indirect=True)
def test_when_a_budget_is_spent_changes_wait_and_the_owner_is_notified_once(checker, claude):
    checker.watch(RULE, rss_feed("One"))
    [notice] = checker.check(rss_feed("leaving", "One"))
    assert "budget" in notice.cause
    assert notice.until.isoformat() == "2027-03-23T00:00:00+00:00"
    assert checker.check(rss_feed("Two", "leaving", "One"), after=90) == []
    assert claude.requests == []
    checker.config = checker.config.model_copy(update={"budgets": Config().budgets})
    checker.restart()
    checker.now += timedelta(hours=1)
    assert message_kinds(checker.run()) == ["alert"]
    assert count_unjudged(checker.db, [1]) == {}


def test_without_a_model_changes_wait_and_the_notice_says_what_to_set(tmp_path, site):
    with closing(CheckHarness(Storage().main_database(tmp_path), site)) as checker:
        checker.watch(RULE, rss_feed("One"))
        [notice] = [message for _ in range(4) for message in checker.check(rss_feed("leaving", "One"), after=30)]
        assert "ANTHROPIC_API_KEY" in notice.cause


def test_pausing_during_a_judging_run_suppresses_the_alert_and_the_verdict_is_not_paid_for_twice(checker, claude):
    def pause_and_answer(body):
        watches.pause_watch(checker.db, 1)
        return scripted_judge()(body)

    claude.answer = pause_and_answer
    checker.watch(RULE, rss_feed("One"))
    assert checker.check(rss_feed("leaving", "One")) == []
    watches.resume_watch(checker.db, 1, checker.now)
    assert message_kinds(checker.run()) == ["alert"]
    assert len(claude.requests) == 1


def dispatch_without_delivery(checker):
    """Make a change wait for the model. Return the message that would start its judging run."""
    checker.watch(RULE, rss_feed("One"))
    judge = checker.judge_worker.judge
    sent = []
    checker.judge_worker.judge = lambda *message: sent.append(message)
    checker.check(rss_feed("leaving", "One"))
    checker.judge_worker.judge = judge
    [message] = sent
    return message


def another_worker_takes_over(checker):
    return JudgeLease(checker.db).dispatch(lambda *_: None, checker.now, limit=4)


def test_a_lost_judging_run_is_repeated_once_its_lease_has_expired(checker, claude):
    lost = dispatch_without_delivery(checker)
    checker.now += LEASE_DURATION - timedelta(seconds=1)
    assert checker.run() == []
    checker.now += timedelta(seconds=1)
    assert message_kinds(checker.run()) == ["alert"]
    checker.judge_worker.judge(*lost)
    assert checker.run() == []
    assert len(claude.requests) == 1


@pytest.mark.parametrize(
    ("seconds_in_queue", "while_judging", "seconds_later", "taken_over"),
    [
        pytest.param(29, None, 29, False, id="renewed on receipt"),
        pytest.param(29, None, 30, True, id="expires without a heartbeat"),
        pytest.param(0, "renew", 29, False, id="renewed by the heartbeat"),
        pytest.param(0, "release", 0, True, id="released at shutdown"),
    ],
)
def test_the_lease_of_a_judging_run(checker, claude, seconds_in_queue, while_judging, seconds_later, taken_over):
    message = dispatch_without_delivery(checker)
    takeovers = []

    def answer_slowly(body):
        if while_judging:
            checker.now += timedelta(seconds=20)
            getattr(checker.judge_worker.lease, while_judging)(checker.now)
        checker.now += timedelta(seconds=seconds_later)
        takeovers.append(another_worker_takes_over(checker))
        return scripted_judge()(body)

    claude.answer = answer_slowly
    checker.now += timedelta(seconds=seconds_in_queue)
    checker.judge_worker.judge(*message)
    assert takeovers == [taken_over]
    assert count_unjudged(checker.db, [1]) == ({1: 1} if taken_over else {})


def test_a_judging_message_that_is_delivered_twice_starts_one_run(checker):
    message = dispatch_without_delivery(checker)
    lease = checker.judge_worker.lease
    with lease.hold(*message, checker.now) as first, lease.hold(*message, checker.now) as second:
        assert first.id == 1
        assert second is None


def test_memory_is_limited_in_size_and_is_sent_with_the_feedback_examples(checker, claude):
    claude.answer = scripted_judge(points=[f"Point {number} " + "long " * 100 for number in range(15)])
    checker.watch(RULE, rss_feed("One"))
    checker.check(rss_feed(*(f"Ticket {number}" for number in range(15)), "One"))
    with checker.db.write() as session:
        update_memory(session, 1, lambda memory: with_example(memory, "Price question", False, "Sales has those"))
    checker.check(rss_feed("Two", "One"))
    memory = request_data(claude.requests[-1])["memory"]
    assert len(memory["open_points"]) == 10
    assert len(memory["recent_decisions"]) == 10
    assert max(map(len, memory["open_points"])) <= 200
    assert memory["examples"] == [{"change": "Price question", "useful": False, "reason": "Sales has those"}]


@pytest.mark.parametrize("checker", [{"models": {"condense": "claude-haiku-5-5"}}], indirect=True)
def test_a_cheap_model_condenses_a_large_change(checker, claude):
    claude.answer = lambda body: (
        {"summary": "They are leaving."} if "haiku" in body["model"] else scripted_judge()(body)
    )
    checker.watch(RULE, "<p>Short</p>")
    [alert] = checker.check(" ".join(f"Line {number} of a long new text." for number in range(400)))
    assert [body["model"] for body in claude.requests] == ["claude-haiku-5-5", "claude-opus-5-5"]
    assert "Line 1 " not in str(claude.requests[1])
    assert "Line 1 " in alert.changes[0].new


@pytest.mark.parametrize(
    "checker", [{"models": {"condense": "claude-haiku-5-5"}, "budgets": {"watch_per_day": 0.05}}], indirect=True
)
def test_a_change_that_waits_is_condensed_once(checker, claude):
    claude.answer = lambda body: {"summary": "They are leaving."}
    checker.watch(RULE, "<p>Short</p>")
    checker.check(" ".join(f"Line {number} of a long new text." for number in range(400)))
    checker.check(after=60)
    assert [body["model"] for body in claude.requests] == ["claude-haiku-5-5"]
    assert count_unjudged(checker.db, [1]) == {1: 1}


@pytest.mark.parametrize("checker", [{"budgets": {"watch_per_day": 0.25}}], indirect=True)
def test_changes_too_expensive_to_reserve_as_one_batch_are_judged_call_by_call(checker, claude):
    with checker.db.write() as session:
        session.merge(DigestRow(channel="C01", next_at=checker.now + timedelta(hours=8)))
    checker.watch(f"{RULE} in digest", rss_feed("One"))
    assert checker.check(rss_feed(*(f"Ticket {number}" for number in range(80)), "One")) == []
    assert len(claude.batches) == 0
    assert len(claude.requests) == 4
    assert count_unjudged(checker.db, [1]) == {}


@pytest.fixture
def in_digest(checker):
    with checker.db.write() as session:
        session.merge(DigestRow(channel="C01", next_at=checker.now + timedelta(hours=8)))
    checker.watch(f"{RULE} in digest", rss_feed("One"))
    checker.check(rss_feed(*(f"Ticket {number}" for number in range(24)), "leaving", "One"))
    return checker


def test_changes_for_a_digest_are_judged_in_a_batch_that_survives_a_restart(in_digest, claude):
    in_digest.restart()
    in_digest.check(after=60)
    assert [len(batch.requests) for batch in claude.batches] == [2]
    assert count_unjudged(in_digest.db, [1]) == {1: 25}
    claude.end_batches()
    in_digest.now += timedelta(minutes=5)
    assert in_digest.run() == []
    assert outcomes(in_digest)["leaving"] == "kept"
    assert count_unjudged(in_digest.db, [1]) == {}
    assert [path for path, _ in claude.seen if path == "/v1/messages"] == []


@pytest.mark.parametrize("outcome", [None, "expired", ["succeeded", "errored"]])
def test_changes_whose_batch_fails_or_is_late_are_judged_directly(in_digest, claude, outcome):
    if outcome:
        claude.end_batches(outcome)
    in_digest.now += timedelta(minutes=5 if outcome else 460)
    in_digest.run()
    assert outcomes(in_digest)["leaving"] == "kept"
    assert count_unjudged(in_digest.db, [1]) == {}
    assert len(claude.batches) == 1


def try_spec(checker, **clauses):
    trial = TrialRequest(user="U01", watch=1, spec=checker.mandate.spec.model_copy(update=clauses))
    return run_trial(checker.db, checker.models, trial, checker.now)


def test_a_trial_shows_what_would_differ_and_its_cost_and_changes_nothing(checker, claude):
    checker.watch("then call shop", rss_feed("One"))
    checker.check(rss_feed("leaving", "One"), after=5 * 24 * 60)
    checker.check(rss_feed("Thanks", "leaving", "One"), after=5 * 24 * 60)
    watch_before = checker.watch_row
    outcomes_before = outcomes(checker)
    assert len(checker.drafts()) == 2
    result = try_spec(checker, rule="the customer may leave")
    assert [(difference.change.title, difference.tell, difference.reason) for difference in result.differences] == [
        ("Thanks", False, "Routine.")
    ]
    assert result.tried == 2
    assert result.would_tell == 1
    assert round(result.checks_a_month) == 6
    assert result.check_cost == sum(call.cost for call in checker.all_rows(ModelCall)) // 2 > 0
    assert try_spec(checker, rule="the customer may leave") == result
    assert len(claude.requests) == 2
    assert checker.watch_row == watch_before
    assert outcomes(checker) == outcomes_before
    assert checker.drafts() == []
    assert checker.all_rows(MemoryRow) == []


def test_a_trial_with_no_history_uses_the_current_items(checker):
    checker.watch("", rss_feed("leaving", "Thanks", "One"))
    result = try_spec(checker, rule="the customer may leave")
    assert result.tried == 3
    assert result.would_tell == 1
    assert result.from_history is False


def test_a_condition_is_tried_without_the_model(checker, claude):
    checker.watch("when below 100", "<p>120 €</p>")
    for price in (105, 95):
        checker.check(f"<p>{price} €</p>")
    result = try_spec(checker, condition=Condition(test="below", number=110))
    assert [(difference.change.new, difference.tell) for difference in result.differences] == [
        ("95 €", False),
        ("105 €", True),
    ]
    assert claude.requests == []


def test_editing_a_snoozed_watch_does_not_leave_a_change_unjudged(checker, claude):
    claude.fail(529)
    checker.watch(RULE, rss_feed("One"))
    checker.check(rss_feed("leaving", "One"))
    watches.pause_watch(checker.db, 1, checker.now + timedelta(hours=1))
    checker.edit('named "x"')
    assert "alert" in message_kinds(checker.check(after=60))


def test_renaming_a_watch_does_not_submit_its_batch_again(in_digest, claude):
    in_digest.edit('named "x"')
    in_digest.run()
    assert len(claude.batches) == 1
