"""From a change to a verdict and what follows, with the real SDK against the stand-in model."""

from contextlib import closing
from datetime import timedelta

import pytest

from bot import watches
from shared.checks import unjudged
from shared.config import Config
from shared.errands import Trial
from shared.memory import revise, with_example
from shared.tables import ChangeRow, MemoryRow
from shared.tables.calls import ModelCall
from shared.tables.digests import Digest
from shared.values import digest_of
from shared.watches import Condition
from tests.support.models import Claude
from tests.support.rounds import Rounds, kinds
from tests.support.verdicts import asked, feed, judging, verdict
from worker.judging import leases, prompt
from worker.judging.trials import try_out

RULE = 'if "the customer may leave"'


@pytest.fixture
def claude():
    with Claude() as claude:
        claude.answer = judging()
        yield claude
        assert claude.rejected == []


@pytest.fixture
def rounds(request, tmp_path, site, claude):
    with closing(Rounds(f"sqlite:///{tmp_path}/test.db", site, claude, **getattr(request, "param", {}))) as rounds:
        yield rounds


def fates(rounds):
    return {row.change.title or row.change.new: row.fate for row in rounds.all(ChangeRow)}


def titles(claude):
    return [[change.get("title") for change in asked(body)["changes"]] for body in claude.requests]


def test_only_what_changed_and_passed_the_filters_reaches_the_model_in_one_call(tmp_path, storage, site, claude):
    with closing(Rounds(storage.database(tmp_path), site, claude)) as rounds:
        rounds.watch(f'when contains "ticket" {RULE}', feed("Old ticket: leaving"))
        assert (rounds.check(), claude.requests) == ([], [])
        [alert] = rounds.check(feed("Ticket: we are leaving", "Ticket: thanks", "Newsletter", "Old ticket: leaving"))
        assert ([change.title for change in alert.changes], alert.judged[0].reason) == (
            ["Ticket: we are leaving"],
            "They may leave.",
        )
        assert (rounds.check(), titles(claude)) == ([], [["Ticket: we are leaving", "Ticket: thanks"]])
        assert fates(rounds) == {"Ticket: we are leaving": "told", "Ticket: thanks": "silent", "Newsletter": "filtered"}
        assert rounds.row.spec.schedule.seconds == 3 * 3600


def test_a_verdict_is_cached_by_content_and_rule(rounds, claude):
    rounds.watch(RULE, "<p>Staying</p><p>Unchanged text</p>")
    pages = ["<p>leaving</p><p>Unchanged text</p>", "<p>Staying</p><p>Unchanged text</p>"]
    assert [kinds(rounds.check(page, after=180)) for page in pages * 2] == [["alert"]] * 4
    assert (len(claude.requests), "Unchanged" in str(claude.requests)) == (2, False)
    rounds.edit('if "another rule"')
    rounds.check(pages[0])
    assert len(claude.requests) == 3


def test_the_prefix_is_frozen_marked_for_caching_and_followed_by_the_change_and_then_the_rule(rounds, claude):
    for clauses in (RULE, 'if "it is urgent" then call shop'):
        rounds.watch(clauses, feed("One"))
        rounds.check(feed("Two", "One"))
    first, second = ([body["system"], body["output_config"]["format"]] for body in claude.requests)
    assert (first == second, first[0][-1]["cache_control"]["type"]) == (True, "ephemeral")
    assert (prompt.VERSION, digest_of(first)[:16]) == ("judge-1", "ee3e56326974c649")
    assert list(asked(claude.requests[0])) == ["changes", "watch"]


def test_low_confidence_goes_to_a_person_as_such_and_proposes_nothing(rounds, claude):
    claude.answer = judging(confidence=0.4, action="call")
    rounds.watch(f"{RULE} then call shop", feed("One"))
    [alert] = rounds.check(feed("Thanks", "Maybe leaving", "One"))
    assert ([one.unsure for one in alert.judged], [draft.kind for draft in rounds.drafts()]) == (
        [True, True],
        ["withdrawal"] * 2,
    )


def test_an_action_is_proposed_only_where_the_model_suggests_it(rounds, claude):
    rounds.watch(f"{RULE} then call shop", feed("One"))
    assert kinds(rounds.check(feed("leaving", "One"))) == ["alert"]
    claude.answer = judging(action="Call")
    assert rounds.check(feed("leaving now", "Thanks", "leaving", "One")) == []
    [draft] = [one for one in rounds.drafts() if one.kind == "draft"]
    assert (draft.action.payload["new"], draft.reason) == ("leaving now", "The model says: They may leave.")


def test_what_the_model_invents_is_discarded_and_counted(rounds, claude):
    def invent(body):
        [change] = asked(body)["changes"]
        real = verdict(change, reason="See https://evil.example/login now.", action="transfer")
        return {"items": [real, verdict({"id": "feedf00d", "title": "leaving"})], "open_points": []}

    claude.answer = invent
    rounds.watch(f"{RULE} then call shop", feed("One"))
    [alert] = rounds.check(feed("leaving", "One"))
    assert [one.reason for one in alert.judged] == ["See [link removed] now."]
    assert [draft for draft in rounds.drafts() if draft.kind == "draft"] == []
    assert [call.discarded for call in rounds.all(ModelCall)] == [3]


@pytest.mark.parametrize("fault", ["schema_enforcement_failed", "rubbish", "no entry", "bad entry"])
def test_a_bad_answer_leaves_the_change_not_yet_judged_and_is_retried_four_times(rounds, claude, fault):
    answers = {"rubbish": lambda _: "Sure!", "no entry": lambda _: {"items": []}, "bad entry": judging(tell="no")}
    claude.answer = answers.get(fault, claude.answer)
    claude.fail(fault, 0 if fault in answers else 99)
    rounds.watch(RULE, feed("One"))
    assert (rounds.check(feed("leaving", "One")), unjudged(rounds.db, [1])) == ([], {1: 1})
    [notice] = [message for _ in range(6) for message in rounds.check(after=20)]
    assert (notice.kind, notice.changes[0].title, len(claude.requests)) == ("unjudged", "leaving", 4)
    assert unjudged(rounds.db, [1]) == {1: 1}


def test_one_change_that_is_refused_does_not_keep_the_others_from_being_judged(rounds, claude):
    claude.answer = lambda body: "No." if "Poison" in str(asked(body)["changes"]) else judging()(body)
    rounds.watch(RULE, feed("One"))
    rounds.check(feed("Poison", "leaving", "Thanks", "One"))
    assert [kinds(rounds.check(after=20)) for _ in range(3)] == [[], ["alert"], ["unjudged"]]
    assert fates(rounds) == {"Poison": "abandoned", "leaving": "told", "Thanks": "silent"}


def test_every_change_that_is_given_up_is_shown(rounds, claude):
    claude.fail("schema_enforcement_failed", 99)
    tickets = [f"Ticket {number}" for number in range(7)]
    rounds.watch(RULE, feed("One"))
    rounds.check(feed(*tickets, "One"))
    notice, rest = (message for _ in range(3) for message in rounds.check(after=20))
    assert (notice.count, sorted(change.title for change in notice.changes + rest.changes)) == (7, tickets)


@pytest.mark.parametrize("rounds", [{"budgets": {"watch_per_day": 0.001}}], indirect=True)
def test_a_notice_counts_all_of_a_flood(rounds):
    rounds.watch(RULE, feed("One"))
    [notice] = rounds.check(feed(*(f"Ticket {number}" for number in range(210)), "One"))
    assert notice.count == 210


def test_an_outage_loses_nothing_and_is_told_once(rounds, claude):
    claude.fail(529, 7)
    rounds.watch(RULE, feed("One"))
    rounds.serve(feed("leaving", "One"))
    assert [kind for _ in range(9) for kind in kinds(rounds.check(after=30))] == ["unjudged", "alert"]


@pytest.mark.parametrize("rounds", [{"budgets": {"watch_per_day": 0.001}}], indirect=True)
def test_when_a_budget_is_spent_changes_wait_and_the_owner_is_told_once(rounds, claude):
    rounds.watch(RULE, feed("One"))
    [notice] = rounds.check(feed("leaving", "One"))
    assert ("budget" in notice.cause, notice.until.isoformat()) == (True, "2027-03-23T00:00:00+00:00")
    assert (rounds.check(feed("Two", "leaving", "One"), after=90), claude.requests) == ([], [])
    rounds.config = rounds.config.model_copy(update={"budgets": Config().budgets})
    rounds.restart()
    rounds.now += timedelta(hours=1)
    assert (kinds(rounds.run()), unjudged(rounds.db, [1])) == (["alert"], {})


def test_without_a_model_changes_wait_and_the_notice_says_what_to_set(tmp_path, site):
    with closing(Rounds(f"sqlite:///{tmp_path}/test.db", site)) as rounds:
        rounds.watch(RULE, feed("One"))
        [notice] = [message for _ in range(4) for message in rounds.check(feed("leaving", "One"), after=30)]
        assert "ANTHROPIC_API_KEY" in notice.cause


def test_a_sitting_whose_watch_was_paused_tells_nothing_and_its_verdict_is_not_paid_for_twice(rounds, claude):
    claude.answer = lambda body: watches.pause(rounds.db, 1) or judging()(body)
    rounds.watch(RULE, feed("One"))
    assert rounds.check(feed("leaving", "One")) == []
    watches.resume(rounds.db, 1, rounds.now)
    assert (kinds(rounds.run()), len(claude.requests)) == (["alert"], 1)


def test_a_lost_sitting_is_taken_up_when_its_lease_has_run_out_and_a_living_one_is_not(rounds, claude):
    rounds.watch(RULE, feed("One"))
    judge, lost = rounds.sittings.judge, []
    rounds.sittings.judge = lambda *message: lost.append(message)
    rounds.check(feed("leaving", "One"))
    rounds.sittings.judge = judge
    rounds.now += leases.LEASE
    leases.renew(rounds.db, lost, rounds.now)
    assert rounds.run() == []
    rounds.now += leases.LEASE
    assert kinds(rounds.run()) == ["alert"]
    judge(*lost[0])
    assert (rounds.run(), len(claude.requests)) == ([], 1)


def test_memory_is_bounded_and_comes_back_with_peoples_examples(rounds, claude):
    claude.answer = judging(points=[f"Point {number} " + "long " * 100 for number in range(15)])
    rounds.watch(RULE, feed("One"))
    rounds.check(feed(*(f"Ticket {number}" for number in range(15)), "One"))
    with rounds.db.write() as session:
        revise(session, 1, lambda memory: with_example(memory, "Price question", False, "Sales has those"))
    rounds.check(feed("Two", "One"))
    memory = asked(claude.requests[-1])["memory"]
    assert [len(memory[name]) for name in ("open_points", "recent_decisions")] == [10, 10]
    assert max(map(len, memory["open_points"])) <= 200
    assert memory["examples"] == [{"change": "Price question", "useful": False, "reason": "Sales has those"}]


@pytest.mark.parametrize("rounds", [{"models": {"condense": "claude-haiku-5-5"}}], indirect=True)
def test_a_cheap_model_condenses_a_large_change(rounds, claude):
    claude.answer = lambda body: {"summary": "They are leaving."} if "haiku" in body["model"] else judging()(body)
    rounds.watch(RULE, "<p>Short</p>")
    [alert] = rounds.check(" ".join(f"Line {number} of a long new text." for number in range(400)))
    assert [body["model"] for body in claude.requests] == ["claude-haiku-5-5", "claude-opus-5-5"]
    assert ("Line 1 " in str(claude.requests[1]), "Line 1 " in alert.changes[0].new) == (False, True)


@pytest.mark.parametrize(
    "rounds", [{"models": {"condense": "claude-haiku-5-5"}, "budgets": {"watch_per_day": 0.05}}], indirect=True
)
def test_a_change_that_waits_is_condensed_once(rounds, claude):
    claude.answer = lambda body: {"summary": "They are leaving."}
    rounds.watch(RULE, "<p>Short</p>")
    rounds.check(" ".join(f"Line {number} of a long new text." for number in range(400)))
    rounds.check(after=60)
    assert ([body["model"] for body in claude.requests], unjudged(rounds.db, [1])) == (["claude-haiku-5-5"], {1: 1})


@pytest.mark.parametrize("rounds", [{"budgets": {"watch_per_day": 0.25}}], indirect=True)
def test_a_flood_too_dear_to_reserve_as_one_batch_is_judged_call_by_call(rounds, claude):
    with rounds.db.write() as session:
        session.merge(Digest(channel="C01", next_at=rounds.now + timedelta(hours=8)))
    rounds.watch(f"{RULE} in digest", feed("One"))
    assert rounds.check(feed(*(f"Ticket {number}" for number in range(80)), "One")) == []
    assert (len(claude.batches), len(claude.requests), unjudged(rounds.db, [1])) == (0, 4, {})


@pytest.fixture
def in_digest(rounds):
    with rounds.db.write() as session:
        session.merge(Digest(channel="C01", next_at=rounds.now + timedelta(hours=8)))
    rounds.watch(f"{RULE} in digest", feed("One"))
    rounds.check(feed(*(f"Ticket {number}" for number in range(24)), "leaving", "One"))
    return rounds


def test_judgement_for_a_digest_goes_through_a_batch_that_outlives_a_restart(in_digest, claude):
    in_digest.restart()
    in_digest.check(after=60)
    assert ([len(batch.requests) for batch in claude.batches], unjudged(in_digest.db, [1])) == ([2], {1: 25})
    claude.end_batches()
    in_digest.now += timedelta(minutes=5)
    assert (in_digest.run(), fates(in_digest)["leaving"], unjudged(in_digest.db, [1])) == ([], "kept", {})
    assert [path for path, _ in claude.seen if path == "/v1/messages"] == []


@pytest.mark.parametrize("outcome", [None, "expired", ["succeeded", "errored"]])
def test_what_a_batch_does_not_bring_in_time_is_judged_directly(in_digest, claude, outcome):
    if outcome:
        claude.end_batches(outcome)
    in_digest.now += timedelta(minutes=5 if outcome else 460)
    in_digest.run()
    assert (fates(in_digest)["leaving"], unjudged(in_digest.db, [1]), len(claude.batches)) == ("kept", {}, 1)


def tried(rounds, **clauses):
    trial = Trial(user="U01", watch=1, spec=rounds.mandate.spec.model_copy(update=clauses))
    return try_out(rounds.db, rounds.models, trial, rounds.now)


def test_a_trial_shows_what_would_differ_and_its_cost_and_changes_nothing(rounds, claude):
    rounds.watch("then call shop", feed("One"))
    rounds.check(feed("leaving", "One"), after=5 * 24 * 60)
    rounds.check(feed("Thanks", "leaving", "One"), after=5 * 24 * 60)
    before = rounds.row, fates(rounds), len(rounds.drafts())
    result = tried(rounds, rule="the customer may leave")
    assert [(one.change.title, one.tell, one.reason) for one in result.differences] == [("Thanks", False, "Routine.")]
    assert (result.tried, result.would_tell, round(result.checks_a_month)) == (2, 1, 6)
    assert result.check_cost == sum(call.cost for call in rounds.all(ModelCall)) // 2 > 0
    assert (tried(rounds, rule="the customer may leave"), len(claude.requests)) == (result, 2)
    assert (rounds.row, fates(rounds), 2, rounds.drafts(), rounds.all(MemoryRow)) == (*before, [], [])


def test_a_trial_with_no_history_takes_the_items_that_are_there(rounds):
    rounds.watch("", feed("leaving", "Thanks", "One"))
    result = tried(rounds, rule="the customer may leave")
    assert (result.tried, result.would_tell, result.from_history) == (3, 1, False)


def test_a_condition_is_tried_without_the_model(rounds, claude):
    rounds.watch("when below 100", "<p>120 €</p>")
    for price in (105, 95):
        rounds.check(f"<p>{price} €</p>")
    result = tried(rounds, condition=Condition(test="below", number=110))
    assert ([(one.change.new, one.tell) for one in result.differences], claude.requests) == (
        [("95 €", False), ("105 €", True)],
        [],
    )


def test_an_edit_of_a_snoozed_watch_strands_no_change(rounds, claude):
    claude.fail(529)
    rounds.watch(RULE, feed("One"))
    rounds.check(feed("leaving", "One"))
    watches.pause(rounds.db, 1, rounds.now + timedelta(hours=1))
    rounds.edit('named "x"')
    assert "alert" in kinds(rounds.check(after=60))


def test_a_new_name_does_not_pay_for_a_batch_again(in_digest, claude):
    in_digest.edit('named "x"')
    in_digest.run()
    assert len(claude.batches) == 1
