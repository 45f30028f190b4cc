import pytest
import sqlalchemy as sa

from gate.tables import ProposalRow
from shared.errors import UserError
from shared.grants import verify_grant
from shared.protocol.mandates import Person
from tests.support.gate import APPROVER, BYSTANDER, OWNER, SECOND_APPROVER


def test_the_last_needed_vote_signs_the_whole_action(gate):
    gate.configure(quorum=2)
    card = gate.propose()
    after_one_vote = gate.press(card, APPROVER)
    assert after_one_vote.state == "pending"
    assert after_one_vote.needed == 1
    assert after_one_vote.may_approve == [OWNER, SECOND_APPROVER]
    assert gate.grant(card) is None

    assert gate.press(card, SECOND_APPROVER).state == "granted"
    grant = verify_grant(gate.grant(card), gate.store.keys.public_keys(), gate.now)
    assert grant.action == card.proposal.action
    assert grant.destination == "POST https://shop.example/orders"
    assert grant.effect == "payment"
    assert grant.approvers == [APPROVER, SECOND_APPROVER]
    assert grant.digest == card.proposal.digest
    assert grant.policy == gate.config.version
    assert grant.epoch == 1


def test_one_person_does_not_make_a_quorum_of_two(gate):
    gate.configure(quorum=2)
    card = gate.propose()
    gate.press(card, APPROVER)
    with pytest.raises(UserError, match="approved this already"):
        gate.press(card, APPROVER)
    assert gate.grant(card) is None


@pytest.mark.parametrize("verb", ["approve", "reject", "edit"])
def test_a_bystander_is_told_who_can_decide(sqlite_gate, verb):
    card = sqlite_gate.propose()
    with pytest.raises(UserError, match=f"<@{APPROVER}>"):
        sqlite_gate.press(card, BYSTANDER, verb, "{}")
    assert sqlite_gate.card(card) == card


@pytest.mark.parametrize(
    ("kind", "reason"), [("guest", "Guests"), ("external", "other organisations"), ("deactivated", "Deactivated")]
)
def test_only_full_members_vote_even_if_they_are_listed(sqlite_gate, kind, reason):
    card = sqlite_gate.propose()
    with pytest.raises(UserError, match=reason):
        sqlite_gate.press(card, Person(id=APPROVER, kind=kind))
    assert sqlite_gate.card(card) == card


def test_without_self_approve_neither_owner_nor_editor_counts(sqlite_gate):
    sqlite_gate.configure(self_approve=False)
    card = sqlite_gate.propose()
    with pytest.raises(UserError, match="your own"):
        sqlite_gate.press(card, OWNER)
    edited = sqlite_gate.press(card, APPROVER, "edit", '{"new": "1"}')
    with pytest.raises(UserError, match="your own"):
        sqlite_gate.press(edited, APPROVER)
    assert sqlite_gate.press(edited, SECOND_APPROVER).state == "granted"


def test_approvers_may_be_the_owner_alone(sqlite_gate):
    sqlite_gate.configure(approvers="owner")
    card = sqlite_gate.propose()
    with pytest.raises(UserError, match="cannot approve"):
        sqlite_gate.press(card, APPROVER)
    assert sqlite_gate.press(card, OWNER).state == "granted"


def test_a_press_with_another_hash_does_not_count(gate):
    card = gate.propose()
    with pytest.raises(UserError, match="does not show what the gate has"):
        gate.press(card, digest=card.proposal.digest[:-1] + "x")
    assert gate.grant(card) is None


def test_one_changed_byte_in_the_record_voids_its_votes(gate):
    gate.configure(quorum=2)
    card = gate.propose()
    gate.press(card, APPROVER)
    changed = card.proposal.model_copy(
        update={"action": card.proposal.action.with_edited_text('{"old": "120", "new": "96"}')}
    )
    with gate.store.db.write() as session:
        session.exec(sa.update(ProposalRow).values(record=changed))

    with pytest.raises(UserError, match="does not show"):
        gate.press(card, SECOND_APPROVER)
    assert gate.press(gate.card(card), SECOND_APPROVER).state == "pending"


def test_a_vote_of_a_former_approver_does_not_count(sqlite_gate):
    sqlite_gate.configure(quorum=2)
    card = sqlite_gate.propose()
    sqlite_gate.press(card, APPROVER)
    sqlite_gate.configure(quorum=2, approvers=[OWNER, SECOND_APPROVER])
    assert sqlite_gate.press(card, SECOND_APPROVER).state == "pending"


def test_a_card_whose_destination_was_changed_is_withdrawn_not_signed(sqlite_gate):
    card = sqlite_gate.propose()
    sqlite_gate.configure(url="https://elsewhere.example/orders")
    after = sqlite_gate.press(card)
    assert after.state == "withdrawn"
    assert sqlite_gate.grant(card) is None
    assert "was changed" in after.cause


def test_an_edit_is_a_new_proposal_with_no_votes(gate):
    gate.configure(quorum=2)
    card = gate.propose()
    gate.press(card, APPROVER)
    edited = gate.press(card, OWNER, "edit", "{“new”: “95”, “quantity”: 2}")

    assert edited.proposal.action.payload == {"new": "95", "quantity": 2}
    assert edited.state == "pending"
    assert edited.approved_by == []
    assert edited.proposal.author == OWNER
    with pytest.raises(UserError, match="already replaced"):
        gate.press(card, SECOND_APPROVER)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"new": }', "line 1, column 9"),
        ("[1]", "must be a JSON object"),
        ('{"new": NaN}', "cannot carry"),
        ('{"new": "\\ud800"}', "cannot carry"),
        ('{"new": 5}', "payload.new: 5 is not of type 'string'"),
        ('{"list": ' + "[" * 150 + "]" * 150 + "}", "limit of 24,000"),
    ],
)
def test_an_invalid_edit_is_refused_with_its_cause_and_leaves_the_card_unchanged(sqlite_gate, text, cause):
    sqlite_gate.configure(schema={"properties": {"new": {"type": "string"}}})
    card = sqlite_gate.propose()
    with pytest.raises(UserError, match=cause):
        sqlite_gate.press(card, OWNER, "edit", text)
    assert sqlite_gate.card(card) == card


def test_saving_an_edit_unchanged_keeps_the_votes(sqlite_gate):
    sqlite_gate.configure(quorum=2)
    card = sqlite_gate.press(sqlite_gate.propose(), APPROVER)
    assert sqlite_gate.press(card, OWNER, "edit", card.proposal.action.editable_text()) == card


def test_a_rejected_action_is_not_proposed_again_and_people_are_notified(gate):
    mandate = gate.watch()
    card = gate.propose(mandate, new="95", old="120")
    gate.press(card, APPROVER, "reject")
    assert gate.press(card, APPROVER, "explain", "We have enough").cause == "We have enough"

    assert gate.submit_draft(mandate, new="95", old="110").outcome == "remembered"
    [notice] = gate.notices("remembered")
    assert notice.people == [APPROVER]
    assert notice.cause == "We have enough"
    assert gate.submit_draft(mandate, new="80").outcome == "proposed"


def test_giving_a_watch_away_does_not_make_its_author_an_approver(gate):
    gate.configure(self_approve=False)
    card = gate.propose(gate.watch(owner=APPROVER, by=OWNER, replaces=gate.watch()))
    assert card.may_approve == [SECOND_APPROVER]
    with pytest.raises(UserError, match="cannot approve"):
        gate.press(card, OWNER)


def test_a_second_edit_does_not_make_the_first_editor_an_approver_again(gate):
    gate.configure(self_approve=False)
    first = gate.press(gate.propose(), APPROVER, "edit", '{"pieces": 9999}')
    assert gate.press(first, OWNER, "edit", '{"pieces": 9999, "note": ""}').may_approve == [SECOND_APPROVER]
