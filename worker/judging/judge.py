"""Getting verdicts on changes: from the cache, and for the rest from the model, several a call."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from sqlmodel import col, select

from shared.changes import SURE, Change, Memory, Verdict
from shared.database import Database, insert_new
from shared.memory import with_points
from shared.tables import CachedVerdict
from shared.values import digest_of
from shared.watches import Spec
from worker.drafting import item_id
from worker.judging.answers import read_answer, with_note
from worker.judging.condensing import LARGE, compact, is_cut, is_to_be_condensed, size
from worker.judging.prompt import VERSION, prompt
from worker.models import BadAnswer, Inconclusive, Models, Payer, Prompt, Reply, Spent

MOST_ITEMS, MOST_CHARACTERS = 20, 16_000  # in one call
ON_A_PART = "(The text is too long, so the model read only a part.)"
ON_A_SUMMARY = "(The model read a summary of this long text.)"


@dataclass
class Judge:
    """One sitting, for one watch's rule. What it has found so far stands even if a later call fails."""

    db: Database
    models: Models
    spec: Spec
    offer: str
    memory: Memory
    payer: Payer
    now: datetime
    verdicts: dict[str, Verdict] = field(default_factory=dict)  # by item id, as are the following
    faults: dict[str, str] = field(default_factory=dict)
    costs: dict[str, int] = field(default_factory=dict)  # when it was judged, now or earlier
    hopeless: set[str] = field(default_factory=set)  # asked alone, with a fault that would only come again
    suspects: set[str] = field(default_factory=set)  # in the call whose failure was inconclusive
    _sent_in_full: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.recalled = self.memory.points

    def unknown(self, changes: list[Change]) -> list[Change]:
        """Those that neither this sitting nor the cache has an answer for, each once."""
        by_id = {item_id(change): change for change in changes}
        answered = self.verdicts.keys() | self.faults.keys()
        keys = {self._key(change): change for id_, change in by_id.items() if id_ not in answered}
        with self.db.read() as session:
            for cached in session.exec(select(CachedVerdict).where(col(CachedVerdict.key).in_(keys))):
                id_ = item_id(keys.pop(cached.key))
                self.verdicts[id_], self.costs[id_] = cached.verdict, cached.cost
        return list(keys.values())

    def judge(self, changes: list[Change]) -> None:
        self.judge_groups(list(groups(self.unknown(changes))))

    def judge_groups(self, planned: list[list[Change]]) -> None:
        """Raises Unavailable and Spent. A group too costly for the budget is halved, so that what fits is judged."""
        pending, spent, too_costly = deque(planned), None, math.inf
        while pending:
            group = self.unknown([change for change in pending.popleft() if size(change) < too_costly])
            try:
                if group:
                    self.ask(group)
            except Spent as error:
                if len(group) > 1:
                    pending.extendleft([group[len(group) // 2 :], group[: len(group) // 2]])
                elif error.exceeds_limit and size(group[0]) > LARGE:  # it would wait for ever
                    self.take(group, BadAnswer(f"the text is too long to be judged within {error.budget}.", final=True))
                else:
                    spent, too_costly = error, size(group[0])
        if spent:
            raise spent

    def ask(self, group: list[Change]) -> None:
        """One call. Raises Unavailable and Spent."""
        try:
            self.take(group, self.models.ask(self.prompt(group), self.payer))
        except BadAnswer as fault:
            self.take(group, fault)
        except Inconclusive:
            self.suspects = set(map(item_id, group))
            raise

    def prompt(self, group: list[Change]) -> Prompt:
        entries = []
        for change in group:
            entry, self.costs[item_id(change)] = compact(self.models, change, self.spec, self.payer)
            entries.append(entry)
            if "condensed" not in entry:
                self._sent_in_full.add(item_id(change))
        return prompt(entries, self.spec, self.offer, self.memory)

    def take(self, group: list[Change], reply: Reply | BadAnswer) -> None:
        asked = {item_id(change): change for change in group}
        if isinstance(reply, BadAnswer):
            self.faults |= dict.fromkeys(asked, str(reply))
            if reply.final and len(asked) == 1:
                self.hopeless |= asked.keys()
            return
        reading = read_answer(reply.data, asked, self.spec, self.memory.points)
        if reading.discarded:
            self.models.note_discarded(reply.call, reading.discarded)
        if reading.points is not None:
            self.memory = with_points(self.memory, reading.points)
        self.faults |= dict.fromkeys(asked.keys() - reading.verdicts, "the model's answer had no valid verdict on it")
        rows = []
        for id_, verdict in reading.verdicts.items():
            verdict = self._qualified(verdict, asked[id_])
            self.verdicts[id_], self.costs[id_] = verdict, self.costs.get(id_, 0) + reply.cost // len(asked)
            rows.append(CachedVerdict(key=self._key(asked[id_]), at=self.now, verdict=verdict, cost=self.costs[id_]))
        with self.db.write() as session:
            insert_new(session, *rows)

    def _qualified(self, verdict: Verdict, change: Change) -> Verdict:
        """A verdict on less than the whole change says so."""
        if is_cut(change):
            if not verdict.tell:  # what matters may be in the part that it did not see
                verdict = verdict.model_copy(update={"confidence": min(verdict.confidence, SURE / 2)})
            return with_note(verdict, ON_A_PART)
        if is_to_be_condensed(self.models, change) and item_id(change) not in self._sent_in_full:
            return with_note(verdict, ON_A_SUMMARY)
        return verdict

    def _key(self, change: Change) -> str:
        """With the source, so that a verdict reaches only those who can read what it was made from."""
        spec, examples = self.spec, [example.model_dump() for example in self.memory.examples]
        content = change.kind, change.title, change.old, change.new, change.link, change.robot
        return digest_of([VERSION, content, spec.rule, self.offer, examples, spec.source, spec.using])


def groups(changes: list[Change], at_once: int = MOST_ITEMS) -> Iterator[list[Change]]:
    group: list[Change] = []
    for change in changes:
        if group and (len(group) >= at_once or sum(map(size, [*group, change])) > MOST_CHARACTERS):
            yield group
            group = []
        group.append(change)
    if group:
        yield group
