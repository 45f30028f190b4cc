import pytest
import sqlalchemy as sa

from gate.tables import ProposalRow
from shared.errors import Problem
from shared.grants import verify
from shared.mandates import Person
from tests.support.desk import APPROVER, BYSTANDER, OWNER, SECOND


def test_the_last_needed_vote_signs_the_whole_action(desk):
    desk.configure(quorum=2)
    card = desk.propose()
    half = desk.press(card, APPROVER)
    assert (half.state, half.needed, half.may_approve, desk.grant(card)) == ("pending", 1, [OWNER, SECOND], None)

    assert desk.press(card, SECOND).state == "granted"
    grant = verify(desk.grant(card), desk.gate.keys.public(), desk.now)
    assert grant.action == card.proposal.action
    assert (grant.destination, grant.effect) == ("POST https://shop.example/orders", "payment")
    assert (grant.approvers, grant.digest) == ([APPROVER, SECOND], card.proposal.digest)
    assert (grant.policy, grant.epoch) == (desk.config.version, 1)


def test_one_person_does_not_make_a_quorum_of_two(desk):
    desk.configure(quorum=2)
    card = desk.propose()
    desk.press(card, APPROVER)
    with pytest.raises(Problem, match="approved this already"):
        desk.press(card, APPROVER)
    assert desk.grant(card) is None


@pytest.mark.parametrize("verb", ["approve", "reject", "edit"])
def test_a_bystander_is_told_who_can_decide(plain_desk, verb):
    card = plain_desk.propose()
    with pytest.raises(Problem, match=f"<@{APPROVER}>"):
        plain_desk.press(card, BYSTANDER, verb, "{}")
    assert plain_desk.card(card) == card


@pytest.mark.parametrize(
    ("kind", "reason"), [("guest", "Guests"), ("external", "other organisations"), ("deactivated", "Deactivated")]
)
def test_only_full_members_vote_even_if_they_are_listed(plain_desk, kind, reason):
    card = plain_desk.propose()
    with pytest.raises(Problem, match=reason):
        plain_desk.press(card, Person(id=APPROVER, kind=kind))
    assert plain_desk.card(card) == card


def test_without_self_approve_neither_owner_nor_editor_counts(plain_desk):
    plain_desk.configure(self_approve=False)
    card = plain_desk.propose()
    with pytest.raises(Problem, match="your own"):
        plain_desk.press(card, OWNER)
    edited = plain_desk.press(card, APPROVER, "edit", '{"new": "1"}')
    with pytest.raises(Problem, match="your own"):
        plain_desk.press(edited, APPROVER)
    assert plain_desk.press(edited, SECOND).state == "granted"


def test_approvers_may_be_the_owner_alone(plain_desk):
    plain_desk.configure(approvers="owner")
    card = plain_desk.propose()
    with pytest.raises(Problem, match="cannot approve"):
        plain_desk.press(card, APPROVER)
    assert plain_desk.press(card, OWNER).state == "granted"


def test_a_press_with_another_digest_does_not_count(desk):
    card = desk.propose()
    with pytest.raises(Problem, match="does not show what the gate has"):
        desk.press(card, digest=card.proposal.digest[:-1] + "x")
    assert desk.grant(card) is None


def test_one_changed_byte_in_the_record_voids_its_votes(desk):
    desk.configure(quorum=2)
    card = desk.propose()
    desk.press(card, APPROVER)
    changed = card.proposal.model_copy(update={"action": card.proposal.action.edited('{"old": "120", "new": "96"}')})
    with desk.gate.db.write() as session:
        session.exec(sa.update(ProposalRow).values(record=changed))

    with pytest.raises(Problem, match="does not show"):
        desk.press(card, SECOND)
    assert desk.press(desk.card(card), SECOND).state == "pending"


def test_a_vote_of_a_former_approver_does_not_count(plain_desk):
    plain_desk.configure(quorum=2)
    card = plain_desk.propose()
    plain_desk.press(card, APPROVER)
    plain_desk.configure(quorum=2, approvers=[OWNER, SECOND])
    assert plain_desk.press(card, SECOND).state == "pending"


def test_a_card_whose_destination_was_changed_is_withdrawn_not_signed(plain_desk):
    card = plain_desk.propose()
    plain_desk.configure(url="https://elsewhere.example/orders")
    after = plain_desk.press(card)
    assert (after.state, plain_desk.grant(card)) == ("withdrawn", None)
    assert "was changed" in after.cause


def test_an_edit_is_a_new_proposal_with_no_votes(desk):
    desk.configure(quorum=2)
    card = desk.propose()
    desk.press(card, APPROVER)
    edited = desk.press(card, OWNER, "edit", "{“new”: “95”, “quantity”: 2}")

    assert edited.proposal.action.payload == {"new": "95", "quantity": 2}
    assert (edited.state, edited.approved_by, edited.proposal.author) == ("pending", [], OWNER)
    with pytest.raises(Problem, match="already replaced"):
        desk.press(card, SECOND)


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
def test_a_bad_edit_names_its_fault_and_leaves_the_card(plain_desk, text, cause):
    plain_desk.configure(schema={"properties": {"new": {"type": "string"}}})
    card = plain_desk.propose()
    with pytest.raises(Problem, match=cause):
        plain_desk.press(card, OWNER, "edit", text)
    assert plain_desk.card(card) == card


def test_saving_an_edit_unchanged_keeps_the_votes(plain_desk):
    plain_desk.configure(quorum=2)
    card = plain_desk.press(plain_desk.propose(), APPROVER)
    assert plain_desk.press(card, OWNER, "edit", card.proposal.action.to_edit()) == card


def test_what_was_rejected_is_not_proposed_again_and_people_are_told(desk):
    mandate = desk.watch()
    card = desk.propose(mandate, new="95", old="120")
    desk.press(card, APPROVER, "reject")
    assert desk.press(card, APPROVER, "explain", "We have enough").cause == "We have enough"

    assert desk.draft(mandate, new="95", old="110").outcome == "remembered"
    [notice] = desk.notices("remembered")
    assert (notice.people, notice.cause) == ([APPROVER], "We have enough")
    assert desk.draft(mandate, new="80").outcome == "proposed"


def test_giving_a_watch_away_does_not_make_its_author_an_approver(desk):
    desk.configure(self_approve=False)
    card = desk.propose(desk.watch(owner=APPROVER, by=OWNER, anew=desk.watch()))
    assert card.may_approve == [SECOND]
    with pytest.raises(Problem, match="cannot approve"):
        desk.press(card, OWNER)


def test_a_second_edit_does_not_make_the_first_editor_an_approver_again(desk):
    desk.configure(self_approve=False)
    first = desk.press(desk.propose(), APPROVER, "edit", '{"pieces": 9999}')
    assert desk.press(first, OWNER, "edit", '{"pieces": 9999, "note": ""}').may_approve == [SECOND]
