"""Making planned watches: each once, however often the import is run, and wherever an earlier run broke off."""

from collections import defaultdict
from dataclasses import dataclass

from bot import watches
from cli.moving.planning import Plan
from cli.moving.records import Batch, Records
from gate.mandates import authorise
from gate.store import Gate, Tx
from shared.errors import Problem
from shared.mandates import Authorisation, Mandate, Person, Terms


@dataclass(frozen=True)
class Made:
    mandate: Mandate
    new: bool


class Maker:
    def __init__(self, gate: Gate, records: Records) -> None:
        self._gate, self._main, self._states = gate, records.main, records.states()
        self._living: defaultdict[Terms, list[Mandate]] = defaultdict(list)
        for mandate in filter(self._lives, records.mandates()):
            self._living[Terms(owner=mandate.owner, channel=mandate.channel, spec=mandate.spec)].append(mandate)

    def make(self, plans: list[Plan]) -> list[Made | Problem]:
        """The rows come after the mandates are committed, since the number of one that is not would be given again."""
        with self._gate.write() as tx:
            results = [self._mandate(tx, plan) for plan in plans]
        with self._main.write() as session:
            for plan, made in zip(plans, results, strict=True):
                if isinstance(made, Made) and made.mandate.id not in self._states:
                    until = plan.wanted.snoozed_until
                    paused = plan.wanted.paused and (until is None or until > tx.now)
                    watches.start(
                        Batch(session), made.mandate, tx.now, confirm=False, paused=paused, snoozed_until=until
                    )
        return results

    def _mandate(self, tx: Tx, plan: Plan) -> Made | Problem:
        same, terms = self._living[plan.terms], plan.terms
        if len(same) > plan.twins:
            return Made(same[plan.twins], new=False)
        before, after = tx.head.seq, 0
        while True:  # a key stays answered for ever, so the successor of an ended watch needs another
            key = f"import:{plan.key}:{after}"
            asked = Authorisation(
                key=key, by="operator", owner=Person(id=terms.owner), channel=terms.channel, spec=terms.spec
            )
            try:
                mandate = authorise(tx, asked)
            except Problem as problem:
                if tx.head.seq != before:  # half of it is written, so none of this batch may be kept
                    raise Problem(f"{plan.place}: {problem}") from None
                return problem
            if self._lives(mandate) and mandate.id not in (twin.id for twin in same):
                same.append(mandate)
                return Made(mandate, new=tx.head.seq != before)
            after = mandate.id

    def _lives(self, mandate: Mandate) -> bool:
        return mandate.active and self._states.get(mandate.id) != "ended"
