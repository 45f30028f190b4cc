import pytest
import sqlalchemy as sa

from gate import claims, freeze, queries
from gate.tables import LedgerHead
from shared.errors import UserError
from shared.protocol.mandates import Person
from shared.protocol.proposals import FreezeRequest
from shared.protocol.queries import MandateQuery
from tests.support.gate import APPROVER, BYSTANDER, OWNER, SECOND_APPROVER


def test_a_claim_is_idempotent_per_attempt_and_never_issued_twice(gate):
    card = gate.press(gate.propose())
    assert gate.claim(card, "first") == gate.claim(card, "first")
    with pytest.raises(UserError, match="is claimed"):
        gate.claim(card, "second")
    assert not gate.report(card, attempt="second")
    assert gate.report(card)
    with pytest.raises(UserError, match="is done"):
        gate.claim(card, "first")


def test_nothing_is_offered_or_claimed_before_it_is_approved(gate):
    card = gate.propose()
    assert claims.take_offers(gate.store) == []
    with pytest.raises(UserError, match="did not sign"):
        gate.claim(card)


def test_a_grant_that_expires_unclaimed_is_not_done_and_people_are_notified(gate):
    card = gate.press(gate.propose())
    gate.wait(minutes=15)
    assert gate.card(card).state == "not done"
    assert gate.card(card).cause == "The grant expired: no executor claimed it."
    assert gate.notices("not done")[0].people == [OWNER, APPROVER]


def test_an_unreported_claim_is_unknown_until_a_late_report(gate):
    card = gate.press(gate.propose())
    gate.claim(card)
    gate.wait(seconds=60)
    assert gate.card(card).state == "unknown"
    assert gate.notices("unknown")[0].people == [OWNER, APPROVER]
    assert [offer.reconcile for offer in claims.take_offers(gate.store)] == [True]
    assert not gate.report(card, "not done", attempt=None), "a missing marker proves nothing"

    retry = gate.press(card, OWNER, "again")
    gate.report(card, "done")
    assert gate.card(card).state == "done"
    assert gate.card(retry).state == "withdrawn"


def test_an_unknown_outcome_can_be_proposed_again_once_or_confirmed_as_done(sqlite_gate):
    card = sqlite_gate.approve_and_execute(sqlite_gate.propose(), "unknown")
    retry = sqlite_gate.press(card, OWNER, "again")
    assert retry.state == "pending"
    assert retry.proposal.action == card.proposal.action
    assert retry.approved_by == []
    with pytest.raises(UserError, match="newer proposal"):
        sqlite_gate.press(card, OWNER, "again")
    happened = sqlite_gate.press(card, SECOND_APPROVER, "happened")
    assert happened.state == "done"
    assert happened.by == SECOND_APPROVER
    assert sqlite_gate.card(retry).state == "withdrawn"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"policy": {"forbidden": ["payment"]}}, "forbidden"),
        ({"url": "https://elsewhere.example/"}, "was changed"),
        ({"approvers": [SECOND_APPROVER]}, "no longer enough"),
        ({"quorum": 2}, "no longer enough"),
        ({"users": [APPROVER]}, "not available to"),
    ],
)
def test_a_claim_rechecks_the_policy(sqlite_gate, change, cause):
    card = sqlite_gate.press(sqlite_gate.propose())
    sqlite_gate.configure(**change)
    with pytest.raises(UserError, match=cause):
        sqlite_gate.claim(card)
    assert sqlite_gate.card(card).state == "not done"


def test_a_grant_of_an_earlier_epoch_cannot_be_claimed(sqlite_gate):
    card = sqlite_gate.press(sqlite_gate.propose())
    with sqlite_gate.store.db.write() as session:
        session.exec(sa.update(LedgerHead).values(epoch=2))
    with pytest.raises(UserError, match="no longer matches"):
        sqlite_gate.claim(card)


def test_freeze_stops_claims_lists_what_is_in_flight_and_thaw_resumes(gate):
    started = gate.press(gate.propose())
    waiting = gate.press(gate.propose())
    gate.claim(started)
    assert {card.proposal.id: card.state for card in gate.freeze()} == {
        started.proposal.id: "claimed",
        waiting.proposal.id: "granted",
    }
    gate.restart()
    assert claims.take_offers(gate.store) == []
    with pytest.raises(UserError, match="frozen"):
        gate.claim(waiting)
    assert gate.report(started)

    gate.freeze(False)
    assert claims.take_offers(gate.store) == []
    gate.recheck(waiting)
    assert [offer.proposal for offer in claims.take_offers(gate.store)] == [waiting.proposal.id]
    assert gate.claim(waiting)


def test_slack_admins_freeze_and_thaw_but_cannot_lift_the_operators_freeze(sqlite_gate):
    def set_frozen(person, frozen):
        with sqlite_gate.store.write() as tx:
            freeze.handle_freeze_request(tx, FreezeRequest(person=person, frozen=frozen))
            return tx.head.frozen_by

    sqlite_gate.configure(policy={"admins": [SECOND_APPROVER]})
    admin = Person(id=OWNER, admin=True)
    with pytest.raises(UserError, match="Only the workspace's admins"):
        set_frozen(Person(id=BYSTANDER), True)
    assert set_frozen(admin, True) == OWNER
    assert set_frozen(Person(id=SECOND_APPROVER), False) is None
    sqlite_gate.freeze()
    assert set_frozen(admin, True) == "operator"
    with pytest.raises(UserError, match="only `watchgate thaw`"):
        set_frozen(admin, False)


def test_a_once_watch_with_several_approved_cards_acts_once(gate):
    mandate = gate.watch(once=True)
    first, second = (gate.press(gate.propose(mandate, subject=subject)) for subject in ("one", "two"))
    gate.claim(first)
    with pytest.raises(UserError, match="may act only once"):
        gate.claim(second)
    gate.report(first)
    assert gate.card(second).state == "not done"


def test_a_late_report_that_contradicts_a_person_is_recorded_and_posted(gate):
    card = gate.approve_and_execute(gate.propose(), "unknown")
    gate.press(card, verb="happened")
    gate.report(card, "not done")
    assert gate.ledger()[-1]["kind"] == "contradicted"
    assert len(gate.notices("not done")) == 1


def test_the_worker_still_sees_an_unknown_outcome_after_its_retry_is_rejected(gate):
    mandate = gate.watch()
    card = gate.approve_and_execute(gate.propose(mandate, key="one"), "unknown")
    gate.press(gate.press(card, verb="again"), verb="reject")
    with gate.store.read() as tx:
        status = queries.mandate_status(tx, MandateQuery(mandate=mandate.id, keys=["one"]))
    assert status.fates["one"].state == "unknown"


def test_a_late_report_of_success_overrules_a_person_and_withdraws_the_retry(gate):
    card = gate.press(gate.propose())
    gate.claim(card)
    gate.wait(minutes=2)
    gate.press(card, verb="not_happened")
    retry = gate.press(card, verb="again")
    assert gate.report(card, "done")
    assert gate.card(card).state == "done"
    assert gate.card(retry).state == "withdrawn"
