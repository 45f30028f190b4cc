"""A recovery is told once, in the thread of the last card, whatever became of that card."""

from datetime import UTC, datetime

import pytest

from shared.protocol.proposals import ProposalBasis, ProposalState, Recovery, Withdrawal
from tests.support.bot import messages_of_kind
from tests.support.gate import APPROVER, OWNER
from tests.support.llm_answers import scripted_judge
from tests.support.system import visible_text

pytestmark = pytest.mark.slow


def recoveries(approvals, kind="card"):
    """Return, for each recovery, the index of the card or alert in whose thread it is, and its text."""
    messages = approvals.bot.slack.messages()
    parents = [message["ts"] for message in messages_of_kind(kind, messages)]
    return [
        (parents.index(message["thread_ts"]), visible_text(message))
        for message in messages
        if "no longer meets" in visible_text(message) and message.get("subtype") != "thread_broadcast"
    ]


@pytest.mark.parametrize(
    ("verb", "state"),
    [("approve", ProposalState.DONE), (None, ProposalState.WITHDRAWN), ("reject", ProposalState.REJECTED)],
)
def test_each_firing_has_a_card_with_its_own_recovery(approvals, verb, state):
    approvals.watch_price("when below 100 then call shop")
    for price in (95, 90):
        approvals.check(price)
        if verb:
            approvals.press(verb)
        approvals.check(130)
        approvals.check(140)
    assert approvals.states() == [state, state]
    [(first, text), (second, _)] = recoveries(approvals)
    assert (first, second) == (0, 1)
    assert "after 4 hours" in text
    assert "130" in text


def test_an_item_that_comes_and_goes_twice_has_a_reply_under_each_card(approvals):
    approvals.watch("when added then call shop", "[]")
    for _ in range(2):
        approvals.check('[{"id": 1, "name": "Disk full"}]')
        approvals.press()
        approvals.check("[]")
    messages = approvals.bot.slack.messages()
    replies = [message for message in messages if "gone after 4 hours" in visible_text(message)]
    assert len(replies) == 2
    assert [reply["thread_ts"] for reply in replies] == [card["ts"] for card in messages_of_kind("card", messages)]


def test_an_expired_card_gets_the_recovery(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95)
    approvals.wait(days=4)
    approvals.check(130)
    assert approvals.states() == [ProposalState.EXPIRED]
    assert [index for index, _ in recoveries(approvals)] == [0]


def test_a_replaced_card_leaves_the_recovery_to_the_last(approvals):
    approvals.watch_price("when below 100 then call shop")
    for price in (95, 90, 130):
        approvals.check(price)
    [(index, text)] = recoveries(approvals)
    assert index == 1
    assert "after 8 hours" in text


def test_an_edited_card_leaves_the_recovery_to_the_new_one(approvals):
    approvals.watch_price("when below 100 then post in <#C01>")
    approvals.check(95)
    approvals.press("edit", text="It is cheap now.")
    approvals.check(130)
    assert approvals.states() == [ProposalState.REPLACED, ProposalState.WITHDRAWN]
    assert [index for index, _ in recoveries(approvals)] == [1]


def test_a_card_under_a_standing_permission_gets_the_recovery(approvals):
    approvals.watch_price("when below 100 then call audit")
    approvals.press()
    approvals.check(95)
    approvals.check(130)
    assert approvals.cards()[-1].standing
    assert [index for index, _ in recoveries(approvals)] == [1]


def test_a_worker_gets_one_plain_notice_for_a_card_however_often_it_asks(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95)
    recovery = Recovery(reading="<!channel> *pay*", since=datetime(1, 1, 2, tzinfo=UTC))
    for check in (10, 11):
        basis = ProposalBasis(check=check, at=datetime(9999, 1, 1, tzinfo=UTC))
        approvals.gate.request(
            Withdrawal(key=f"k{check}", mandate=1, subject="state", reason="", basis=basis, recovery=recovery)
        )
    approvals.deliver()
    assert len(recoveries(approvals)) == 1
    reply = approvals.bot.slack.messages()[-1]
    assert "<!channel>" not in reply["text"]
    assert "'broadcast'" not in str(reply["blocks"])


def test_a_card_that_was_never_shown_has_no_recovery(approvals):
    approvals.configure(cards_per_day=1)
    approvals.watch_price("when below 100 then call shop")
    for price in (95, 130, 90, 140):
        approvals.check(price)
    assert len(approvals.cards()) == 2
    assert [index for index, _ in recoveries(approvals)] == [0]


def test_a_recovery_that_the_recheck_finds_is_told_once(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95)
    approvals.price(130)
    assert approvals.press().state is ProposalState.NOT_DONE
    approvals.check(130)
    assert [index for index, _ in recoveries(approvals)] == [0]


def test_the_old_channel_hears_no_recovery_after_a_move(approvals):
    approvals.watch_price("when below 100 then call shop")
    approvals.check(95)
    approvals.press()
    approvals.bot.slack.add_channel("C03", "other", members=[OWNER, APPROVER])
    approvals.bot.command("edit 1 in <#C03>")
    assert approvals.checker.watch_row.channel == "C03"
    approvals.check(130)
    assert recoveries(approvals) == []


def test_a_firing_that_the_model_silenced_has_no_recovery(approvals, approvals_claude):
    approvals.watch_price('when below 100 if "it is a bargain"')
    for price, tell in ((95, True), (90, False)):
        approvals_claude.answer = scripted_judge(tell=tell)
        approvals.check(price)
        approvals.check(130)
    assert [index for index, _ in recoveries(approvals, "alert")] == [0]


def test_a_recovery_that_comes_before_the_verdict_follows_the_alert(approvals, approvals_claude, monkeypatch):
    approvals.watch_price('when below 100 if "it is a bargain"')
    approvals_claude.answer = scripted_judge(tell=True)
    with monkeypatch.context() as outage:
        outage.setattr(approvals.checker.judge_worker.lease, "dispatch", lambda *_, **__: False)
        approvals.check(95)
        approvals.check(130)
    approvals.check(140)
    [(_, text)] = recoveries(approvals, "alert")
    assert "after 4 hours" in text
