"""Making planned watches: each once, however often the import is run, and wherever an earlier run broke off."""

from collections import defaultdict
from dataclasses import dataclass

from bot import watches
from cli.moving.planning import PlannedWatch
from cli.moving.records import DatabasePair, SingleTransaction
from gate.mandates import authorise
from gate.store import Gate, Transaction
from shared.errors import UserError
from shared.mandates import Mandate, MandateRequest, MandateSettings, Person


@dataclass(frozen=True)
class _CreateResult:
    mandate: Mandate
    new: bool


class _WatchCreator:
    def __init__(self, gate: Gate, records: DatabasePair) -> None:
        self._gate, self._main, self._states = gate, records.main, records.watch_states()
        self._active_by_terms: defaultdict[MandateSettings, list[Mandate]] = defaultdict(list)
        for mandate in filter(self._is_active, records.active_mandates()):
            self._active_by_terms[
                MandateSettings(owner=mandate.owner, channel=mandate.channel, spec=mandate.spec)
            ].append(mandate)

    def create(self, plans: list[PlannedWatch]) -> list[_CreateResult | UserError]:
        """The rows come after the mandates are committed, since the number of one that is not would be given again."""
        with self._gate.write() as tx:
            results = [self._find_or_create_mandate(tx, plan) for plan in plans]
        with self._main.write() as session:
            for plan, made in zip(plans, results, strict=True):
                if isinstance(made, _CreateResult) and made.mandate.id not in self._states:
                    until = plan.imported.snoozed_until
                    paused = plan.imported.paused and (until is None or until > tx.now)
                    watches.create_watch(
                        SingleTransaction(session),
                        made.mandate,
                        tx.now,
                        confirm=False,
                        paused=paused,
                        snoozed_until=until,
                    )
        return results

    def _find_or_create_mandate(self, tx: Transaction, plan: PlannedWatch) -> _CreateResult | UserError:
        same, terms = self._active_by_terms[plan.terms], plan.terms
        if len(same) > plan.duplicate_index:
            return _CreateResult(same[plan.duplicate_index], new=False)
        before, after = tx.head.seq, 0
        while True:  # a key stays answered for ever, so the successor of an ended watch needs another
            key = f"import:{plan.key}:{after}"
            asked = MandateRequest(
                key=key, by="operator", owner=Person(id=terms.owner), channel=terms.channel, spec=terms.spec
            )
            try:
                mandate = authorise(tx, asked)
            except UserError as problem:
                if tx.head.seq != before:  # half of it is written, so none of this batch may be kept
                    raise UserError(f"{plan.location}: {problem}") from None
                return problem
            if self._is_active(mandate) and mandate.id not in (twin.id for twin in same):
                same.append(mandate)
                return _CreateResult(mandate, new=tx.head.seq != before)
            after = mandate.id

    def _is_active(self, mandate: Mandate) -> bool:
        return mandate.active and self._states.get(mandate.id) != "ended"
