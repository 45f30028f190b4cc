"""Several gate processes on one database, all pressing and claiming the same cards at the same moment."""

import multiprocessing
from collections import Counter
from contextlib import closing, suppress

import pytest

from gate import ledger
from shared.errors import UserError
from tests.support.gate import APPROVER, OWNER, SECOND_APPROVER, GateHarness

pytestmark = pytest.mark.slow

RACERS = [(OWNER, "approve"), (APPROVER, "approve"), (APPROVER, "approve"), (SECOND_APPROVER, "reject")]


def race(home, database, ids, number, barrier, claimed_ids):
    with closing(GateHarness(home, database)) as gate:
        gate.configure(quorum=2)
        for id_ in ids:
            card = gate.card(id_)
            barrier.wait(60)
            with suppress(UserError):
                gate.press(card, *RACERS[number])
            barrier.wait(60)
            with suppress(UserError):
                gate.claim(card, f"attempt{number}")
                claimed_ids.put(id_)


def test_racing_votes_and_claims_give_one_outcome_and_one_claim(gate):
    gate.configure({"cards_per_day": 100}, quorum=2)
    cards = [gate.propose() for _ in range(20)]
    for card in cards[::2]:
        gate.press(card, SECOND_APPROVER)  # the next approval completes the quorum, and so races the rejection
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "tests.support.gate"])
    barrier = context.Barrier(len(RACERS))
    claimed_ids = context.SimpleQueue()
    common_args = gate.settings.home, gate.settings.gate_database, [card.proposal.id for card in cards]
    racers = [
        context.Process(target=race, args=(*common_args, number, barrier, claimed_ids)) for number in range(len(RACERS))
    ]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert [racer.exitcode for racer in racers] == [0] * len(RACERS)

    claims = Counter(iter(lambda: None if claimed_ids.empty() else claimed_ids.get(), None))
    entries = Counter((entry["proposal"], entry["kind"]) for entry in gate.ledger())
    for card in map(gate.card, cards):
        id_ = card.proposal.id
        signed = int(card.state == "claimed")
        assert card.state in ("claimed", "rejected")
        assert entries[id_, "granted"] == signed
        assert entries[id_, "claimed"] == signed
        assert claims[id_] == signed
        assert entries[id_, "rejected"] == 1 - signed
        assert (len(set(card.approved_by)) == 2) == signed
    assert claims
    with gate.store.read() as tx:
        assert ledger.verify_ledger(tx) == entries.total()
