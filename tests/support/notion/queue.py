"""A Notion queue with the real gate, executor and task engine, in one process and on a clock that the test moves."""

from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial

from sqlmodel import select

from bot import watches
from bot.grammar import specs
from bot.grammar.parser import parse_edit, parse_sentence
from gate import cards, claims, drafts, queries, rechecks
from gate.tables import ProposalRow
from shared.integrations.notion.reader import NotionReader
from shared.jobs.outbox import TextNotice
from shared.tables.notion_queue import QueueAssignment
from shared.tables.queues import Outbox
from shared.tables.tasks import Task
from shared.values import utcnow
from tests.support.checker import CheckHarness, InlineReaders
from tests.support.gate import APPROVER, GateHarness
from tests.support.llm_answers import request_data
from tests.support.llm_server import ClaudeServer
from tests.support.notion.watcher import running_notion
from tests.support.notion.workspace import select as choices
from tests.support.notion.workspace import status
from tests.support.site import Site
from worker.checks.recheck import Rechecker
from worker.executor.execute import Executor
from worker.notion_queue import leases
from worker.notion_queue.step import run_queue_step
from worker.relay import relay_requests
from worker.tasks.engine import TaskEngine
from worker.tasks.freshness import recheck_task_proposal
from worker.tasks.reader import TaskReader

QUEUE_COLUMNS = {
    "Status": status(["Backlog", "Todo"], ["InProgress"], ["Complete", "Failed"]),
    "Priority": choices("Low", "Medium", "High"),
    "Notes": "rich_text",
    **dict.fromkeys(("ClaimedBy", "RunId", "LastError"), "rich_text"),
    **dict.fromkeys(("ClaimedAt", "ClaimExpiresAt", "CompletedAt"), "date"),
    "RetryCount": "number",
}


def scripted_task_model(body):
    """A model that obeys the words in a row's text (comment, garble, refuse, wait, in that order), then finishes."""
    prompt = request_data(body)
    if "statements" in prompt:
        return {
            "findings": [
                {"number": statement["number"], "holds": True, "reason": "So."} for statement in prompt["statements"]
            ]
        }
    title, link, *_ = prompt["brief"].splitlines()
    state = prompt["state"]
    retry = "An earlier run" in prompt["brief"]
    if "comment" in prompt["brief"] and not state["proposals"] and (not retry or "forgetfully" in prompt["brief"]):
        if not prompt["pages"]:
            return {"tool": "read", "source": link}
        comment = {"action": "comment", "source": link, "item": link[-32:], "text": f"Looked at {state['now']}"}
        return {"tool": "propose", **comment}
    if "garble" in prompt["brief"] and not retry:
        return {"tool": "read", "page": "some"}
    if "refuse" in prompt["brief"]:
        return {"tool": "impossible", "text": "There is no such supplier."}
    if "wait" in prompt["brief"]:
        return {"tool": "wait", "minutes": 10**5}
    if not state["checkpoint"]["artifacts"]:
        return {"tool": "write", "name": "result", "text": f"All about {title}."}
    return {"tool": "finish", "text": "It is drafted."}


class DirectGateClient:
    """A gate client that calls the gate's functions directly. `around` runs before and after each call."""

    def __init__(self, gate):
        self.gate = gate
        self.around = lambda: None

    def mandate_status(self, query):
        return self._call(self.gate.store.read, queries.mandate_status, query)

    def submit_request(self, request):
        return self._call(self.gate.store.write, drafts.handle_request, request)

    def report_result(self, report):
        return self._call(self.gate.store.write, claims.record_report, report)

    def report_recheck(self, result):
        return self._call(self.gate.store.write, rechecks.record_recheck_result, result)

    def claim(self, claim):
        self.around()
        claimed = claims.claim_grant(self.gate.store, claim)
        self.around()
        return claimed

    def _call(self, transaction, route, body):
        self.around()
        with transaction() as tx:
            response = route(tx, body)
        self.around()
        return response


class QueueHarness:
    def __init__(self, gate, checker, notion, claude):
        self.gate = gate
        self.checker = checker
        self.notion = notion
        self.claude = claude
        self.db = checker.db
        self.gate_client = DirectGateClient(gate)
        self.config = checker.config
        self.auto_approved = {"allow", "notion_comment"}
        self.engine = TaskEngine(
            self.db, self.gate_client, checker.models, TaskReader(checker.fetcher), self.config, clock=self.now
        )
        self.executor = Executor(self.gate_client, self.config, gate.settings.public_keys_path, self.now)
        recheck_task = partial(recheck_task_proposal, self.db, TaskReader(checker.fetcher))
        self.rechecker = Rechecker(self.db, self.gate_client, checker.fetcher, InlineReaders(), recheck_task, self.now)
        self.steps = [self.step_queue, self.relay, self.recheck, self.execute, self.step_tasks, self.approve]

    def now(self):
        return self.gate.now

    def watch(self, board, clauses=""):
        """Create a watch on the board, and return the messages of its first check."""
        sentence = parse_sentence(f"{board.link} then run {clauses}", self.now(), "UTC", escaped=False)
        self.mandate = self.gate.watch(
            **dict(specs.new_spec(sentence, sentence.sources[0], "UTC", self.checker.requester))
        )
        watches.create_watch(self.db, self.mandate, self.now())
        return self.check()

    def edit(self, clauses):
        sentence = parse_edit(clauses, self.now(), "UTC", escaped=False)
        spec = specs.edited_spec(sentence, self.mandate.spec, self.checker.requester)
        self.mandate = self.gate.watch(replaces=self.mandate, **dict(spec))
        watches.update_watch(self.db, self.mandate, self.now())
        return self.check()

    def delete(self):
        watches.end_watch(self.db, self.mandate.id)
        self.gate.end(self.mandate)

    def check(self):
        self.checker.mandate = self.mandate
        return self.checker.check()

    def wait(self, **duration):
        self.checker.now = self.gate.now + timedelta(**duration)
        self.gate.wait(**duration)

    def run(self, until=None, **after):
        """Let the given time pass, then work until `until()` is true or, without it, until nothing more happens."""
        self.wait(**after)
        quiet = 0
        for _ in range(500):
            busy = [part for part in self.steps if part() and part != self.step_queue]
            quiet = 0 if busy else quiet + 1
            finished = until() if until else quiet > 6
            if finished:
                return
            self.wait(seconds=1)
        raise AssertionError("the queue did not finish within 500 rounds")

    def step_queue(self):
        if queue := leases.lease_due_queue(self.db, self.now()):
            run_queue_step(self.db, self.gate_client, self.config, queue, self.now())
        return queue

    def relay(self):
        return relay_requests(self.db, self.gate_client, self.now())

    def recheck(self):
        return [
            self.gate_client.report_recheck(self.rechecker.recheck(recheck))
            for recheck in rechecks.take_rechecks(self.gate.store)
        ]

    def execute(self):
        offers = claims.take_offers(self.gate.store)
        for offer in offers:
            self.executor.execute(offer)
        return offers

    def step_tasks(self):
        before = len(self.claude.requests)
        self.engine.lease.dispatch(self.engine.run_step, self.now(), limit=4)
        return len(self.claude.requests) > before

    def approve(self):
        wanted = [card for card in self.pending if card.proposal.action.type in self.auto_approved]
        return [self.gate.press(card, recheck=None) for card in wanted]

    @property
    def pending(self):
        return self.cards("PENDING")

    def cards(self, state):
        with self.gate.store.read() as tx:
            return [cards.build_card(tx, row) for row in tx.session.exec(select(ProposalRow).filter_by(state=state))]

    @property
    def assignments(self):
        return self.checker.all_rows(QueueAssignment)

    @property
    def tasks(self):
        return self.checker.all_rows(Task)

    @property
    def remarks(self):
        rows = [row.message for row in self.checker.all_rows(Outbox) if row.message.startswith('{"kind":"remark"')]
        return [TextNotice.model_validate_json(row).text for row in rows]


@contextmanager
def queue_harness(home, storage, monkeypatch, **settings):
    monkeypatch.setattr(NotionReader, "request_interval", 0)
    with (
        closing(GateHarness(home, storage.gate_database(home))) as gate,
        running_notion(monkeypatch, lambda: gate.now) as notion,
        ClaudeServer() as claude,
        Site() as site,
    ):
        config = {"connections": {"notion": notion.connection(approvers=[APPROVER], **settings)}}
        with closing(
            CheckHarness(storage.main_database(home), site, claude, policy={"cards_per_day": 1000}, **config)
        ) as checker:
            # A check wakes its queue by the real clock, which must not be ahead of this one.
            gate.now = checker.now = utcnow().replace(hour=9, minute=0, second=0, microsecond=0) + timedelta(days=2)
            gate.config = checker.config
            claude.answer = scripted_task_model
            gate.restart()
            yield QueueHarness(gate, checker, notion, claude)
            assert claude.rejected == []
