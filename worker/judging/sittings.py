"""One sitting on a watch's waiting changes: at once, or through the provider's batches where a digest leaves time."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby

from sqlmodel import col, select

from shared.changes import Change
from shared.database import Database
from shared.logs import log
from shared.memory import recall
from shared.tables import ChangeRow, Watch
from shared.tables.digests import Digest
from shared.values import utcnow
from worker.drafting import item_id, offer
from worker.items import seen_items
from worker.judging.judge import Judge, groups
from worker.judging.settling import GROUP_SIZES, MOST_ROWS, settle
from worker.models import Models, Payer, Spent, Unavailable

BEFORE_DIGEST = timedelta(minutes=20)  # what has not come back by then is judged directly
WORTH_A_BATCH = timedelta(hours=1)
NO_MODEL = "no model is set up. The operator can set ANTHROPIC_API_KEY"
OUR_FAULT = "Watchgate had a fault, which the operator's log describes"


class Sittings:
    def __init__(
        self,
        db: Database,
        models: Models,
        recorded: Callable[[], None] = lambda: None,
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self._db, self._models, self._recorded, self._clock = db, models, recorded, clock
        self.held: set[tuple[int, str]] = set()

    def judge(self, id_: int, lease: str) -> None:
        self.held.add((id_, lease))
        try:
            self._sit(id_, lease)
        except Exception:  # noqa: BLE001 - the lease runs out, and the changes still wait
            log.exception("could not judge", watch=id_, lease=lease)
        finally:
            self.held.discard((id_, lease))
            self._recorded()

    def _sit(self, id_: int, lease: str) -> None:
        with self._db.read() as session:
            watch = session.exec(select(Watch).where(Watch.id == id_, Watch.judge_lease == lease)).first()
            if watch is None:
                return
            waiting = select(ChangeRow).where(ChangeRow.watch_id == id_, ChangeRow.fate == "waiting")
            rows = list(session.exec(waiting.order_by(col(ChangeRow.id)).limit(MOST_ROWS)))
            memory, digest = recall(session, id_), session.get(Digest, watch.channel)
        spec, now = watch.spec, self._clock()
        offered = offer(spec, partial(seen_items, self._db, id_))
        judge = Judge(self._db, self._models, spec, offered, memory, Payer(watch.owner, id_), now)
        deadline = digest.next_at - BEFORE_DIGEST if spec.digest and digest and digest.next_at else now
        hindrance = None
        try:
            if spec.judged:
                self._hear(judge, rows, deadline)
        except (Unavailable, Spent) as error:
            hindrance = error
        except Exception:  # noqa: BLE001 - counted as an attempt, or one change could stall its watch for good
            log.exception("could not judge", watch=id_, lease=lease)
            judge.faults = {item_id(row.change): OUR_FAULT for row in rows if not row.job} | judge.faults
        settle(self._db, watch, lease, rows, judge, hindrance, deadline, self._clock())

    def _hear(self, judge: Judge, rows: list[ChangeRow], deadline: datetime) -> None:
        direct = self._collect(judge, rows, deadline)
        unknown = {item_id(change) for change in judge.unknown([row.change for row in rows if not row.job])}
        rows = [row for row in rows if not row.job and item_id(row.change) in unknown]
        if rows and not self._models.first:
            raise Unavailable(NO_MODEL, 600)
        if self._models.can_batch and deadline - judge.now > WORTH_A_BATCH:
            # A fallback may still judge them, and a budget too small for all at once may cover them call by call.
            with suppress(Unavailable, Spent):
                self._submit(judge, [row for row in rows if not (row.attempts or row.id in direct)])
        judge.judge_groups(_grouped([row for row in rows if not row.job]))

    def _collect(self, judge: Judge, rows: list[ChangeRow], deadline: datetime) -> set[int | None]:
        """Takes what has come back. Returns the rows that their batch has failed, or will not serve in time."""
        direct: set[int | None] = set()
        for job in {row.job.partition(" ")[0] for row in rows if row.job}:
            results = None
            with suppress(Unavailable):
                results = self._models.collect(job)
            if results is None and judge.now < deadline:
                continue
            if results is None:
                self._models.cancel(job)
            for part in {row.job for row in rows if row.job and row.job.startswith(f"{job} ")}:
                group, result = [row for row in rows if row.job == part], (results or {}).get(part.partition(" ")[2])
                if result is None or isinstance(result, Unavailable):
                    direct |= {row.id for row in group}
                else:
                    judge.take([row.change for row in group], result)
                for row in group:
                    row.job = None
        return direct

    def _submit(self, judge: Judge, rows: list[ChangeRow]) -> None:
        parts = dict(enumerate(groups(list({item_id(row.change): row.change for row in rows}.values()))))
        if parts:
            job = self._models.submit({f"part{n}": judge.prompt(group) for n, group in parts.items()}, judge.payer)
            part_of = {item_id(change): number for number, group in parts.items() for change in group}
            for row in rows:
                row.job = f"{job} part{part_of[item_id(row.change)]}"


def _grouped(rows: list[ChangeRow]) -> list[list[Change]]:
    """The more often changes have failed, the later they go and the fewer together, so that one holds up no others."""
    planned: list[list[Change]] = []
    for attempts, alike in groupby(sorted(rows, key=lambda row: row.attempts), lambda row: row.attempts):
        changes = {item_id(row.change): row.change for row in alike}
        planned += groups(list(changes.values()), GROUP_SIZES[min(attempts, len(GROUP_SIZES) - 1)])
    return planned
