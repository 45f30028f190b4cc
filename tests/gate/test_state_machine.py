"""Random sequences of operations on the real gate, checked against the test's own record of who pressed what."""

import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from gate import ledger
from shared.errors import UserError
from shared.grants import verify_grant
from shared.protocol.mandates import Person
from tests.support.gate import APPROVER, BYSTANDER, OWNER, SECOND_APPROVER, GateHarness

pytestmark = pytest.mark.slow

POLICIES = st.fixed_dictionaries(
    {
        "effect": st.sampled_from(["payment"] * 3 + ["transfer", "signature"]),
        "quorum": st.sampled_from([1, 2]),
        "self_approve": st.booleans(),
    }
)
PEOPLE = st.sampled_from([OWNER, *[APPROVER, SECOND_APPROVER] * 3, BYSTANDER, Person(id=SECOND_APPROVER, kind="guest")])
OUTCOMES = st.sampled_from(["unknown", "done", "not done"])
CARD_INDEXES = st.sampled_from([0, 0, 0, 0, 1, 2])  # counted from the newest


class GateStateMachine(RuleBasedStateMachine):
    reached = set()

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.gate = GateHarness(Path(self.folder.name))
        self.cards = []
        self.votes = defaultdict(set)
        self.grants = {}
        self.claims = {}
        self.frozen = False

    @initialize(quorum=st.sampled_from([1, 2]))
    def begin(self, quorum):
        self.mandate = self.gate.watch()
        self.restart({"effect": "payment", "quorum": quorum, "self_approve": True})
        self.propose("95", "state")

    def teardown(self):
        with self.gate.store.read() as tx:
            ledger.verify_ledger(tx)
        self.gate.close()
        self.folder.cleanup()

    def pick(self, index):
        return self.cards[-1 - index % len(self.cards)]

    @rule(price=st.sampled_from(["95", "90"]), subject=st.sampled_from(["state", "other"]))
    def propose(self, price, subject):
        answer = self.gate.submit_draft(self.mandate, price, subject=subject)
        if answer.outcome == "proposed":
            self.cards.append(self.gate.card(answer.proposal))

    @rule(index=CARD_INDEXES, voters=st.lists(PEOPLE, min_size=1, max_size=3), shown=st.sampled_from([None] * 5 + [1]))
    def vote(self, index, voters, shown):
        card = self.pick(index)
        digest = (card if shown is None else self.pick(index + shown)).proposal.digest
        for person in voters:
            if isinstance(person, str):
                self.votes[card.proposal.id, digest].add(person)
            with suppress(UserError):
                self.gate.press(card, person, digest=digest)
            self.only_what_was_approved_is_signed()

    @rule(
        index=CARD_INDEXES,
        person=PEOPLE,
        verb=st.sampled_from(["edit", "edit", "reject", "again", "happened", "not_happened"]),
    )
    def press(self, index, person, verb):
        with suppress(UserError):
            card = self.gate.press(self.pick(index), person, verb, f'{{"edit": {len(self.cards)}}}')
            if card.proposal.id not in [known.proposal.id for known in self.cards]:
                self.cards.append(card)

    @rule(minutes=st.sampled_from([2, 2, 20, 5000]))
    def wait(self, minutes):
        self.gate.wait(minutes=minutes)

    @rule(frozen=st.sampled_from([False, False, True]))
    def freeze(self, frozen):
        self.gate.freeze(frozen)
        self.frozen = frozen

    @precondition(lambda self: self.grants)
    @rule(index=CARD_INDEXES, attempts=st.lists(st.sampled_from(["first", "second"]), min_size=1, max_size=2))
    def claim(self, index, attempts):
        id_ = list(self.grants)[-1 - index % len(self.grants)]
        for attempt in attempts:
            try:
                self.gate.claim(self.gate.card(id_), attempt)
            except UserError:
                continue
            if id_ not in self.claims:
                assert not self.frozen
                self.assert_properly_approved(
                    self.gate.card(id_),
                    verify_grant(self.grants[id_], self.gate.store.keys.public_keys(), self.gate.now),
                )
            assert self.claims.setdefault(id_, attempt) == attempt

    @precondition(lambda self: self.claims)
    @rule(
        index=CARD_INDEXES,
        outcome=OUTCOMES,
        attempt=st.sampled_from(["first", "second", None]),
    )
    def report(self, index, outcome, attempt):
        self.gate.report(self.gate.card(list(self.claims)[-1 - index % len(self.claims)]), outcome, attempt)

    @rule(policy=st.none() | POLICIES)
    def restart(self, policy):
        self.policy = policy or self.policy
        self.gate.configure({"forbidden": ["signature"]}, **self.policy)

    @rule(policy=POLICIES, after=st.none() | POLICIES, forged=st.booleans(), outcome=st.none() | OUTCOMES)
    def full_approval(self, policy, after, forged, outcome):
        """Take one proposal through every step while the policy changes, which random steps alone rarely do."""
        self.restart(policy)
        self.propose(str(len(self.cards)), f"subject{len(self.cards)}")
        self.vote(0, [OWNER, APPROVER, SECOND_APPROVER], 1 if forged else None)
        self.restart(after)
        if self.grants:
            self.claim(0, ["first"])
        if self.claims and outcome:
            self.report(0, outcome, "first")

    @rule(person=PEOPLE)
    def rejection(self, person):
        """Reject a new proposal and then vote for it, which random steps alone rarely do."""
        self.propose(str(len(self.cards)), f"subject{len(self.cards)}")
        self.press(0, person, "reject")
        self.vote(0, [APPROVER, SECOND_APPROVER], None)

    def assert_properly_approved(self, card, grant):
        proposal = card.proposal
        eligible = {OWNER, APPROVER, SECOND_APPROVER}
        if not self.policy["self_approve"]:
            eligible -= {OWNER, proposal.author}
        assert grant.digest == proposal.digest
        assert grant.action == proposal.action
        assert len(self.votes[proposal.id, grant.digest] & eligible) >= self.policy["quorum"]
        assert grant.effect == self.policy["effect"] == "payment"

    @invariant()
    def only_what_was_approved_is_signed(self):
        with self.gate.store.read() as tx:
            rows = [tx.proposal(card.proposal.id) for card in self.cards]
        for card, row in zip(self.cards, rows, strict=True):
            if row.grant and row.id not in self.grants:
                self.assert_properly_approved(card, verify_grant(row.grant, self.gate.store.keys.public_keys(), None))
            if row.grant:
                assert self.grants.setdefault(row.id, row.grant) == row.grant
            if row.state in ("claimed", "done", "unknown"):
                assert row.id in self.claims
            self.reached.add(row.state)


def test_no_grant_without_its_quorum_no_second_claim_and_nothing_forbidden_signed():
    run_state_machine_as_test(GateStateMachine, settings=settings(max_examples=40, stateful_step_count=30))
    assert GateStateMachine.reached >= {
        "granted",
        "claimed",
        "done",
        "not done",
        "unknown",
        "rejected",
        "expired",
        "replaced",
    }
