import pytest
import sqlalchemy as sa

from gate import claims, freezing, inquiries
from gate.tables import Head
from shared.errors import Problem
from shared.inquiries import Inquiry
from shared.mandates import Person
from shared.proposals import Switch
from tests.support.desk import APPROVER, BYSTANDER, OWNER, SECOND


def test_a_claim_is_idempotent_per_attempt_and_never_issued_twice(desk):
    card = desk.press(desk.propose())
    assert desk.claim(card, "first") == desk.claim(card, "first")
    with pytest.raises(Problem, match="is claimed"):
        desk.claim(card, "second")
    assert not desk.report(card, attempt="second")
    assert desk.report(card)
    with pytest.raises(Problem, match="is done"):
        desk.claim(card, "first")


def test_nothing_is_offered_or_claimed_before_it_is_approved(desk):
    card = desk.propose()
    assert claims.offers(desk.gate) == []
    with pytest.raises(Problem, match="did not sign"):
        desk.claim(card)


def test_a_grant_that_expires_unclaimed_is_not_done_and_people_are_told(desk):
    card = desk.press(desk.propose())
    desk.wait(minutes=15)
    assert (desk.card(card).state, desk.card(card).cause) == ("not done", "The grant expired: no executor took it.")
    assert desk.notices("not done")[0].people == [OWNER, APPROVER]


def test_a_silent_claim_is_unknown_until_a_late_report(desk):
    card = desk.press(desk.propose())
    desk.claim(card)
    desk.wait(seconds=60)
    assert desk.card(card).state == "unknown"
    assert desk.notices("unknown")[0].people == [OWNER, APPROVER]
    assert [offer.reconcile for offer in claims.offers(desk.gate)] == [True]
    assert not desk.report(card, "not done", attempt=None), "a missing marker proves nothing"

    again = desk.press(card, OWNER, "again")
    desk.report(card, "done")
    assert (desk.card(card).state, desk.card(again).state) == ("done", "withdrawn")


def test_unknown_offers_it_happened_and_one_new_proposal(plain_desk):
    card = plain_desk.carry_out(plain_desk.propose(), "unknown")
    again = plain_desk.press(card, OWNER, "again")
    assert (again.state, again.proposal.action, again.approved_by) == ("pending", card.proposal.action, [])
    with pytest.raises(Problem, match="newer proposal"):
        plain_desk.press(card, OWNER, "again")
    happened = plain_desk.press(card, SECOND, "happened")
    assert (happened.state, happened.by, plain_desk.card(again).state) == ("done", SECOND, "withdrawn")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"policy": {"forbidden": ["payment"]}}, "forbidden"),
        ({"url": "https://elsewhere.example/"}, "was changed"),
        ({"approvers": [SECOND]}, "no longer enough"),
        ({"quorum": 2}, "no longer enough"),
        ({"users": [APPROVER]}, "not open to"),
    ],
)
def test_a_claim_rechecks_the_policy(plain_desk, change, cause):
    card = plain_desk.press(plain_desk.propose())
    plain_desk.configure(**change)
    with pytest.raises(Problem, match=cause):
        plain_desk.claim(card)
    assert plain_desk.card(card).state == "not done"


def test_a_grant_of_an_earlier_epoch_cannot_be_claimed(plain_desk):
    card = plain_desk.press(plain_desk.propose())
    with plain_desk.gate.db.write() as session:
        session.exec(sa.update(Head).values(epoch=2))
    with pytest.raises(Problem, match="no longer matches"):
        plain_desk.claim(card)


def test_freeze_stops_claims_lists_what_is_in_flight_and_thaw_resumes(desk):
    started, waiting = desk.press(desk.propose()), desk.press(desk.propose())
    desk.claim(started)
    assert {card.proposal.id: card.state for card in desk.freeze()} == {
        started.proposal.id: "claimed",
        waiting.proposal.id: "granted",
    }
    desk.restart()
    assert claims.offers(desk.gate) == []
    with pytest.raises(Problem, match="frozen"):
        desk.claim(waiting)
    assert desk.report(started)

    desk.freeze(False)
    assert claims.offers(desk.gate) == []
    desk.recheck(waiting)
    assert [offer.proposal for offer in claims.offers(desk.gate)] == [waiting.proposal.id]
    assert desk.claim(waiting)


def test_slack_admins_freeze_and_thaw_but_cannot_lift_the_operators_freeze(plain_desk):
    def switch(person, frozen):
        with plain_desk.gate.write() as tx:
            freezing.switch(tx, Switch(person=person, frozen=frozen))
            return tx.head.frozen_by

    plain_desk.configure(policy={"admins": [SECOND]})
    admin = Person(id=OWNER, admin=True)
    with pytest.raises(Problem, match="Only the workspace's admins"):
        switch(Person(id=BYSTANDER), True)
    assert (switch(admin, True), switch(Person(id=SECOND), False)) == (OWNER, None)
    plain_desk.freeze()
    assert switch(admin, True) == "operator"
    with pytest.raises(Problem, match="only `watchgate thaw`"):
        switch(admin, False)


def test_a_once_with_several_approved_cards_acts_once(desk):
    mandate = desk.watch(once=True)
    first, second = (desk.press(desk.propose(mandate, subject=subject)) for subject in ("one", "two"))
    desk.claim(first)
    with pytest.raises(Problem, match="to act once"):
        desk.claim(second)
    desk.report(first)
    assert desk.card(second).state == "not done"


def test_a_late_report_that_contradicts_a_person_is_recorded_and_told(desk):
    card = desk.carry_out(desk.propose(), "unknown")
    desk.press(card, verb="happened")
    desk.report(card, "not done")
    assert (desk.ledger()[-1]["kind"], len(desk.notices("not done"))) == ("contradicted", 1)


def test_an_unknown_outcome_stays_unknown_to_the_worker_when_a_second_try_is_rejected(desk):
    mandate = desk.watch()
    card = desk.carry_out(desk.propose(mandate, key="one"), "unknown")
    desk.press(desk.press(card, verb="again"), verb="reject")
    with desk.gate.read() as tx:
        assert inquiries.answer(tx, Inquiry(mandate=mandate.id, keys=["one"])).fates["one"].state == "unknown"


def test_a_late_report_of_success_overrules_a_person_and_withdraws_the_second_try(desk):
    card = desk.press(desk.propose())
    desk.claim(card)
    desk.wait(minutes=2)
    desk.press(card, verb="not_happened")
    again = desk.press(card, verb="again")
    assert desk.report(card, "done")
    assert (desk.card(card).state, desk.card(again).state) == ("done", "withdrawn")
