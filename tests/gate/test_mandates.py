import re
from datetime import timedelta

import pytest

from gate import mandates, queries
from shared.actions import StandingPermission
from shared.errors import UserError
from shared.integrations.http.actions import HttpCall
from shared.integrations.slack.actions import DeletePost, SlackPost
from shared.protocol.mandates import MandateRequest, Person, SearchScope
from shared.watches import AllowedAction, Spec
from tests.support.gate import APPROVER, BYSTANDER, OWNER, POST, SECOND_APPROVER


@pytest.mark.parametrize(
    ("config", "watch", "cause"),
    [
        ({}, {"then": AllowedAction(action="call", connection="shpo")}, "no connection “shpo”. Did you mean “shop”?"),
        ({}, {"owner": BYSTANDER}, "“shop” is not available to U09"),
        ({}, {"by": BYSTANDER}, "“shop” is not available to U09"),
        ({"users": "everyone"}, {"owner": Person(id=OWNER, kind="guest")}, "“shop” is not available"),
        ({}, {"owner": Person(id=OWNER, kind="external")}, "other organisations cannot own"),
        ({"approvers": []}, {}, "“shop” names no approvers"),
        ({"effect": "trade"}, {}, "“shop” this has the effect “trade”, which is forbidden"),
        ({"effect": "transfer"}, {}, "“transfer”, which is forbidden"),
        ({"policy": {"forbidden": ["payment"]}}, {}, "“payment”, which is forbidden"),
        ({"quorum": 3, "self_approve": False}, {}, "“shop” needs 3 to approve"),
        ({"approvers": [APPROVER]}, {"channel": OWNER}, "“shop” cannot see your direct messages"),
        ({"schema": {"required": ["sku"]}}, {}, "“shop” could never be used"),
        ({}, {"then": AllowedAction(action="call", connection="chat")}, "“chat” is of kind slack"),
        ({"chat": {"only": ["C07"]}}, {"then": POST}, "“chat” is limited to C07"),
    ],
)
def test_a_watch_that_could_never_be_allowed_is_refused_at_once(sqlite_gate, config, watch, cause):
    sqlite_gate.configure(**config)
    with pytest.raises(UserError, match=re.escape(cause)):
        sqlite_gate.watch(**watch)
    assert sqlite_gate.watch(then=None).id == 1


def test_a_repeated_authorisation_gives_the_same_mandate(gate):
    owner = Person(id=OWNER)
    request = MandateRequest(key="once", by=owner, owner=owner, channel="C01", spec=Spec(source="https://a.example"))
    with gate.store.write() as tx:
        assert mandates.authorise(tx, request) == mandates.authorise(tx, request)
    assert gate.watch().id == 2


def test_a_repeated_draft_gives_the_same_proposal(gate):
    draft = gate.build_draft(gate.watch())
    assert gate.request(draft) == gate.request(draft)
    assert len(gate.deliver()) == 1


@pytest.mark.parametrize(
    "action",
    [
        HttpCall(connection="shop", payload={}),
        SlackPost(connection="chat", channel="C03", text="elsewhere"),
        SlackPost(connection="chat", channel="C02", text="to outsiders", external=True),
        DeletePost(connection="chat", channel="C02", text="x", ts="1.0"),
        StandingPermission(connection="chat", per_day=100, until="2030-01-01T00:00:00Z"),
    ],
)
def test_an_attempt_outside_the_mandate_is_recorded_and_reported(sqlite_gate, action):
    answer = sqlite_gate.submit_draft(sqlite_gate.watch(then=POST), action=action)
    [notice] = sqlite_gate.deliver()
    assert answer.outcome == "refused"
    assert notice.kind == "refused"
    assert "outside this watch's mandate" in notice.cause
    assert sqlite_gate.ledger()[-1]["facts"]["cause"] == notice.cause


def test_a_watch_without_then_can_propose_nothing(sqlite_gate):
    assert sqlite_gate.submit_draft(sqlite_gate.watch(then=None)).outcome == "refused"


@pytest.mark.parametrize("payload", [{"note": "x" * 24_000}, {"note": "\u200b" * 4000}])
def test_what_a_card_could_not_show_whole_is_refused(sqlite_gate, payload):
    answer = sqlite_gate.submit_draft(sqlite_gate.watch(), action=HttpCall(connection="shop", payload=payload))
    assert answer.outcome == "refused"
    assert "limit of 24,000" in answer.cause


def test_ending_a_watch_withdraws_its_cards_and_stops_its_grants(gate):
    mandate = gate.watch()
    waiting = gate.propose(mandate, subject="a")
    approved = gate.press(gate.propose(mandate, subject="b"))
    gate.end(mandate)
    assert gate.card(waiting).state == "withdrawn"
    assert gate.card(approved).state == "not done"
    assert gate.submit_draft(mandate).outcome == "refused"


def test_an_expired_mandate_ends_with_a_notice(gate):
    card = gate.propose(gate.watch(until=gate.now + timedelta(hours=1)))
    gate.wait(hours=1)
    assert gate.card(card).state == "withdrawn"
    assert gate.card(card).mandate.active is False
    assert len(gate.notices("ended")) == 1


def test_a_once_watch_ends_when_its_first_proposal_is_settled_but_not_when_it_is_withdrawn(gate):
    mandate = gate.watch(once=True)
    gate.propose(mandate)
    gate.withdraw(mandate)
    card = gate.propose(mandate)
    other = gate.propose(mandate, subject="other")
    assert card.mandate.active
    assert not gate.approve_and_execute(card).mandate.active
    assert gate.card(other).state == "withdrawn"


def test_editing_a_watch_voids_the_votes_and_keeps_the_proposal(gate):
    gate.configure(quorum=2)
    mandate = gate.watch(once=True)
    card = gate.press(gate.propose(mandate), SECOND_APPROVER)
    gate.watch(owner=APPROVER, replaces=mandate, once=True)

    old, new = gate.deliver()
    assert old.state == "replaced"
    assert new.state == "pending"
    assert new.approved_by == []
    assert new.proposal.action == card.proposal.action
    assert new.mandate.owner == APPROVER
    assert new.mandate.active is True
    with pytest.raises(UserError, match="changed or ended a moment ago"):
        gate.watch(replaces=mandate)


def test_people_find_only_their_own_watches_and_their_channels(gate):
    owned = gate.watch(channel="C05")
    in_my_channel = gate.watch(owner=APPROVER, channel="C01")
    hidden = gate.watch(owner=APPROVER, channel="C06")
    gate.propose(hidden)
    with gate.store.read() as tx:
        assert queries.search_mandates(tx, SearchScope(owner=OWNER, channels=["C01"])) == [owned, in_my_channel]
        assert queries.search_mandates(tx, SearchScope(owner=OWNER, channels=["C01"], id=hidden.id)) == []
        assert queries.search_cards(tx, SearchScope(owner=OWNER, channels=["C01"])) == []
