"""Run the judging of a watch's waiting changes: directly, or as a provider batch if its digest leaves enough time."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby

from sqlmodel import col, select

from shared.database import Database
from shared.jobs.lease import Lease
from shared.logs import log
from shared.reading.changes import Change
from shared.tables.digests import DigestRow
from shared.tables.memory import load_memory
from shared.tables.watches import ChangeRow, Watch
from shared.values import utcnow
from worker.checks.propose import action_instructions, change_id
from worker.checks.state import load_items
from worker.judging.judge import Judge, split_into_groups
from worker.judging.record import GROUP_SIZES, MAX_CHANGES_PER_RUN, record_judging_run
from worker.llm.client import LlmClient
from worker.llm.types import BudgetExceeded, ModelUnavailable, Payer

# Changes whose batch is unfinished this long before the digest are judged directly.
DIGEST_MARGIN = timedelta(minutes=20)
MIN_TIME_FOR_BATCH = timedelta(hours=1)
NO_MODEL = "no model is set up. The operator can set ANTHROPIC_API_KEY"
INTERNAL_ERROR = "Watchgate had an internal error; the operator's log has the details"


class JudgeLease(Lease[Watch]):
    """The lease on a watch whose changes wait for the model."""

    def __init__(self, db: Database) -> None:
        super().__init__(db, Watch, due_at=Watch.judge_at, token=Watch.judge_lease)


class JudgeWorker:
    def __init__(
        self,
        db: Database,
        llm: LlmClient,
        on_recorded: Callable[[], None] = lambda: None,
        clock: Callable[[], datetime] = utcnow,
    ) -> None:
        self._db = db
        self._llm = llm
        self._on_recorded = on_recorded
        self._clock = clock
        self.lease = JudgeLease(db)

    def judge(self, id_: int, lease: str) -> None:
        try:
            with self.lease.hold(id_, lease, self._clock()) as watch:
                if watch and watch.judge_lease:
                    self._run(watch, watch.judge_lease)
        except Exception:  # noqa: BLE001 - the lease will expire, and the changes will be retried
            log.exception("could not judge", watch=id_, lease=lease)
        finally:
            self._on_recorded()

    def _run(self, watch: Watch, lease: str) -> None:
        id_ = watch.id
        with self._db.read() as session:
            waiting = select(ChangeRow).where(ChangeRow.watch_id == id_, ChangeRow.fate == "waiting")
            rows = list(session.exec(waiting.order_by(col(ChangeRow.id)).limit(MAX_CHANGES_PER_RUN)))
            memory = load_memory(session, id_)
            digest = session.get(DigestRow, watch.channel)
        spec = watch.spec
        now = self._clock()
        instructions = action_instructions(spec, self._llm.config, partial(load_items, self._db, id_))
        judge = Judge(self._db, self._llm, spec, instructions, memory, Payer(watch.owner, id_), now)
        deadline = digest.next_at - DIGEST_MARGIN if spec.digest and digest and digest.next_at else now
        failure = None
        try:
            if spec.needs_model:
                self._get_verdicts(judge, rows, deadline)
        except (ModelUnavailable, BudgetExceeded) as error:
            failure = error
        except Exception:  # noqa: BLE001 - count it as an attempt, or one change could stall its watch forever
            log.exception("could not judge", watch=id_, lease=lease)
            judge.errors = {change_id(row.change): INTERNAL_ERROR for row in rows if not row.job} | judge.errors
        record_judging_run(self._db, watch, lease, rows, judge, failure, deadline, self._clock())

    def _get_verdicts(self, judge: Judge, rows: list[ChangeRow], deadline: datetime) -> None:
        direct = self._collect_batches(judge, rows, deadline)
        unjudged = {change_id(change) for change in judge.filter_unjudged([row.change for row in rows if not row.job])}
        rows = [row for row in rows if not row.job and change_id(row.change) in unjudged]
        if rows and not self._llm.primary_model:
            raise ModelUnavailable(NO_MODEL, 600)
        if self._llm.can_batch and deadline - judge.now > MIN_TIME_FOR_BATCH:
            # A fallback may still judge them, and a budget too small for all at once may cover them call by call.
            with suppress(ModelUnavailable, BudgetExceeded):
                self._submit_batch(judge, [row for row in rows if not (row.attempts or row.id in direct)])
        judge.judge_groups(_group_by_attempts([row for row in rows if not row.job]))

    def _collect_batches(self, judge: Judge, rows: list[ChangeRow], deadline: datetime) -> set[int | None]:
        """Apply the results of finished batches. Return the ids of the rows whose batch failed or is too late."""
        direct: set[int | None] = set()
        for job in {row.job.partition(" ")[0] for row in rows if row.job}:
            results = None
            with suppress(ModelUnavailable):
                results = self._llm.collect_batch(job)
            if results is None and judge.now < deadline:
                continue
            if results is None:
                self._llm.cancel_batch(job)
            for part in {row.job for row in rows if row.job and row.job.startswith(f"{job} ")}:
                group = [row for row in rows if row.job == part]
                result = (results or {}).get(part.partition(" ")[2])
                if result is None or isinstance(result, ModelUnavailable):
                    direct |= {row.id for row in group}
                else:
                    judge.apply_reply([row.change for row in group], result)
                for row in group:
                    row.job = None
        return direct

    def _submit_batch(self, judge: Judge, rows: list[ChangeRow]) -> None:
        parts = dict(enumerate(split_into_groups(list({change_id(row.change): row.change for row in rows}.values()))))
        if parts:
            job = self._llm.submit_batch(
                {f"part{number}": judge.build_prompt(group) for number, group in parts.items()}, judge.payer
            )
            part_of = {change_id(change): number for number, group in parts.items() for change in group}
            for row in rows:
                row.job = f"{job} part{part_of[change_id(row.change)]}"


def _group_by_attempts(rows: list[ChangeRow]) -> list[list[Change]]:
    """Group the changes. Those that failed more often go later and in smaller groups, so that they block no others."""
    groups: list[list[Change]] = []
    for attempts, same_attempts in groupby(sorted(rows, key=lambda row: row.attempts), lambda row: row.attempts):
        changes = {change_id(row.change): row.change for row in same_attempts}
        groups += split_into_groups(list(changes.values()), GROUP_SIZES[min(attempts, len(GROUP_SIZES) - 1)])
    return groups
