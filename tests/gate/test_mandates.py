import re
from datetime import timedelta

import pytest

from gate import mandates, searching
from shared.actions import Allow, Call, Post, Unpost
from shared.contracts import Then
from shared.errors import Problem
from shared.mandates import Authorisation, Person, Scope
from shared.watches import Spec
from tests.support.desk import APPROVER, BYSTANDER, OWNER, POST, SECOND


@pytest.mark.parametrize(
    ("config", "watch", "cause"),
    [
        ({}, {"then": Then(action="call", connection="shpo")}, "no connection “shpo”. Did you mean “shop”?"),
        ({}, {"owner": BYSTANDER}, "“shop” is not open to U09"),
        ({}, {"by": BYSTANDER}, "“shop” is not open to U09"),
        ({"users": "everyone"}, {"owner": Person(id=OWNER, kind="guest")}, "“shop” is not open"),
        ({}, {"owner": Person(id=OWNER, kind="external")}, "other organisations cannot own"),
        ({"approvers": []}, {}, "“shop” names no approvers"),
        ({"effect": "trade"}, {}, "“shop” this has the effect “trade”, which is forbidden"),
        ({"effect": "transfer"}, {}, "“transfer”, which is forbidden"),
        ({"policy": {"forbidden": ["payment"]}}, {}, "“payment”, which is forbidden"),
        ({"quorum": 3, "self_approve": False}, {}, "“shop” needs 3 to approve"),
        ({"approvers": [APPROVER]}, {"channel": OWNER}, "“shop” cannot see your direct messages"),
        ({"schema": {"required": ["sku"]}}, {}, "“shop” could never be used"),
        ({}, {"then": Then(action="call", connection="chat")}, "“chat” is of kind slack"),
        ({"chat": {"only": ["C07"]}}, {"then": POST}, "“chat” is limited to C07"),
    ],
)
def test_a_watch_that_could_never_be_allowed_is_refused_at_once(plain_desk, config, watch, cause):
    plain_desk.configure(**config)
    with pytest.raises(Problem, match=re.escape(cause)):
        plain_desk.watch(**watch)
    assert plain_desk.watch(then=None).id == 1


def test_a_repeated_authorisation_gives_the_same_mandate(desk):
    owner = Person(id=OWNER)
    asked = Authorisation(key="once", by=owner, owner=owner, channel="C01", spec=Spec(source="https://a.example"))
    with desk.gate.write() as tx:
        assert mandates.authorise(tx, asked) == mandates.authorise(tx, asked)
    assert desk.watch().id == 2


def test_a_repeated_draft_gives_the_same_proposal(desk):
    draft = desk.drafted(desk.watch())
    assert desk.request(draft) == desk.request(draft)
    assert len(desk.deliver()) == 1


@pytest.mark.parametrize(
    "action",
    [
        Call(connection="shop", payload={}),
        Post(connection="chat", channel="C03", text="elsewhere"),
        Post(connection="chat", channel="C02", text="to outsiders", external=True),
        Unpost(connection="chat", channel="C02", text="x", ts="1.0"),
        Allow(connection="chat", per_day=100, until="2030-01-01T00:00:00Z"),
    ],
)
def test_an_attempt_outside_the_mandate_is_recorded_and_reported(plain_desk, action):
    answer = plain_desk.draft(plain_desk.watch(then=POST), action=action)
    [notice] = plain_desk.deliver()
    assert (answer.outcome, notice.kind) == ("refused", "refused")
    assert "outside this watch's mandate" in notice.cause
    assert plain_desk.ledger()[-1]["facts"]["cause"] == notice.cause


def test_a_watch_without_then_can_propose_nothing(plain_desk):
    assert plain_desk.draft(plain_desk.watch(then=None)).outcome == "refused"


@pytest.mark.parametrize("payload", [{"note": "x" * 24_000}, {"note": "\u200b" * 4000}])
def test_what_a_card_could_not_show_whole_is_refused(plain_desk, payload):
    answer = plain_desk.draft(plain_desk.watch(), action=Call(connection="shop", payload=payload))
    assert (answer.outcome, "limit of 24,000" in answer.cause) == ("refused", True)


def test_ending_a_watch_withdraws_its_cards_and_stops_its_grants(desk):
    mandate = desk.watch()
    waiting, approved = desk.propose(mandate, subject="a"), desk.press(desk.propose(mandate, subject="b"))
    desk.end(mandate)
    assert (desk.card(waiting).state, desk.card(approved).state) == ("withdrawn", "not done")
    assert desk.draft(mandate).outcome == "refused"


def test_a_mandate_ends_when_its_time_is_up_and_says_so(desk):
    card = desk.propose(desk.watch(until=desk.now + timedelta(hours=1)))
    desk.wait(hours=1)
    assert (desk.card(card).state, desk.card(card).mandate.active) == ("withdrawn", False)
    assert len(desk.notices("ended")) == 1


def test_once_ends_when_the_first_proposal_is_settled_not_when_it_is_withdrawn(desk):
    mandate = desk.watch(once=True)
    desk.propose(mandate)
    desk.withdraw(mandate)
    card, other = desk.propose(mandate), desk.propose(mandate, subject="other")
    assert card.mandate.active
    assert not desk.carry_out(card).mandate.active
    assert desk.card(other).state == "withdrawn"


def test_new_terms_void_the_votes_and_keep_the_proposal(desk):
    desk.configure(quorum=2)
    mandate = desk.watch(once=True)
    card = desk.press(desk.propose(mandate), SECOND)
    desk.watch(owner=APPROVER, anew=mandate, once=True)

    old, new = desk.deliver()
    assert (old.state, new.state, new.approved_by) == ("replaced", "pending", [])
    assert (new.proposal.action, new.mandate.owner, new.mandate.active) == (card.proposal.action, APPROVER, True)
    with pytest.raises(Problem, match="changed or ended a moment ago"):
        desk.watch(anew=mandate)


def test_people_find_only_their_own_watches_and_their_channels(desk):
    own, seen = desk.watch(channel="C05"), desk.watch(owner=APPROVER, channel="C01")
    hidden = desk.watch(owner=APPROVER, channel="C06")
    desk.propose(hidden)
    with desk.gate.read() as tx:
        assert searching.search(tx, Scope(owner=OWNER, channels=["C01"])) == [own, seen]
        assert searching.search(tx, Scope(owner=OWNER, channels=["C01"], id=hidden.id)) == []
        assert searching.search_cards(tx, Scope(owner=OWNER, channels=["C01"])) == []
