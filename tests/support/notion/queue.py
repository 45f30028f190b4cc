"""A board's queue with the real gate, executor and task engine, in this process and on a clock that the test moves."""

import itertools
from contextlib import closing, contextmanager
from datetime import timedelta

from sqlmodel import select

from bot import terms, watches
from bot.sentences.parser import parse, parse_edit
from gate import cards, claims, drafts, inquiries, rechecks
from gate.tables import ProposalRow
from shared.outbox import Remark
from shared.tables import Outbox
from shared.tables.boards import CardClaim
from shared.tables.tasks import Task
from shared.values import utcnow
from tests.support.desk import APPROVER, Desk
from tests.support.models import Claude
from tests.support.notion import select as choices
from tests.support.notion import status
from tests.support.notion.watching import workspace
from tests.support.rounds import InlineReaders, Rounds
from tests.support.site import Site
from tests.support.verdicts import asked
from worker.boards import leases
from worker.boards.tending import tend
from worker.executor.executing import Executor
from worker.rechecks import Rechecker
from worker.relay import relay
from worker.services.notion import Notion
from worker.tasks import leases as task_leases
from worker.tasks.engine import Engine
from worker.tasks.reading import Reader

MIRRORED = {
    "Status": status(["Backlog", "Todo"], ["InProgress"], ["Complete", "Failed"]),
    "Priority": choices("Low", "Medium", "High"),
    "Notes": "rich_text",
    **dict.fromkeys(("ClaimedBy", "RunId", "LastError"), "rich_text"),
    **dict.fromkeys(("ClaimedAt", "ClaimExpiresAt", "CompletedAt"), "date"),
    "RetryCount": "number",
}


def working(body):
    """A model that does what a card's text says: comment, garble, refuse or wait, in that order, and then finishes."""
    seen = asked(body)
    if "statements" in seen:
        return {"findings": [{"number": one["number"], "holds": True, "reason": "So."} for one in seen["statements"]]}
    (title, link, *_), state = seen["brief"].splitlines(), seen["state"]
    retry = "An earlier run" in seen["brief"]
    if "comment" in seen["brief"] and not state["proposals"] and (not retry or "forgetfully" in seen["brief"]):
        if not seen["pages"]:
            return {"tool": "read", "source": link}
        comment = {"action": "comment", "source": link, "item": link[-32:], "text": f"Looked at {state['now']}"}
        return {"tool": "propose", **comment}
    if "garble" in seen["brief"] and not retry:
        return {"tool": "read", "page": "some"}
    if "refuse" in seen["brief"]:
        return {"tool": "impossible", "text": "There is no such supplier."}
    if "wait" in seen["brief"]:
        return {"tool": "wait", "minutes": 10**5}
    if not state["checkpoint"]["artifacts"]:
        return {"tool": "write", "name": "result", "text": f"All about {title}."}
    return {"tool": "finish", "text": "It is drafted."}


class Direct:
    """The worker's and the executor's calls, made on the gate itself. `around` runs before and after each."""

    def __init__(self, desk):
        self.desk, self.around = desk, lambda: None

    def inquire(self, inquiry):
        return self._call(self.desk.gate.read, inquiries.answer, inquiry)

    def request(self, request):
        return self._call(self.desk.gate.write, drafts.request, request)

    def report(self, report):
        return self._call(self.desk.gate.write, claims.report, report)

    def rechecked(self, result):
        return self._call(self.desk.gate.write, rechecks.settle, result)

    def claim(self, claim):
        self.around()
        claimed = claims.claim(self.desk.gate, claim)
        self.around()
        return claimed

    def _call(self, transaction, route, body):
        self.around()
        with transaction() as tx:
            answer = route(tx, body)
        self.around()
        return answer


class Shop:
    def __init__(self, desk, rounds, notion, claude):
        self.desk, self.rounds, self.notion, self.claude, self.db = desk, rounds, notion, claude, rounds.db
        self.gate, self.config, self.approving = Direct(desk), rounds.config, {"allow", "notion_comment"}
        self.engine = Engine(self.db, self.gate, rounds.models, Reader(rounds.fetcher), self.config, clock=self.now)
        self.executor = Executor(self.gate, self.config, desk.settings.public_keys, self.now)
        self.rechecker = Rechecker(self.db, self.gate, rounds.fetcher, InlineReaders(), self.now)
        self.parts = [self.tend, self.relay, self.recheck, self.execute, self.work, self.approve]

    def now(self):
        return self.desk.now

    def watch(self, board, clauses=""):
        """Returns what is told after the first check."""
        sentence = parse(f"{board.link} then run {clauses}", self.now(), "UTC", escaped=False)
        self.mandate = self.desk.watch(**dict(terms.new_spec(sentence, sentence.sources[0], "UTC", self.rounds.asker)))
        watches.start(self.db, self.mandate, self.now())
        return self.check()

    def edit(self, clauses):
        sentence = parse_edit(clauses, self.now(), "UTC", escaped=False)
        spec = terms.edited_spec(sentence, self.mandate.spec, self.rounds.asker)
        self.mandate = self.desk.watch(anew=self.mandate, **dict(spec))
        watches.edit(self.db, self.mandate, self.now())
        return self.check()

    def delete(self):
        watches.end(self.db, self.mandate.id)
        self.desk.end(self.mandate)

    def check(self):
        self.rounds.mandate = self.mandate
        return self.rounds.check()

    def wait(self, **span):
        self.rounds.now = self.desk.now + timedelta(**span)
        self.desk.wait(**span)

    def run(self, until=None, **after):
        """Lets that much time pass, and then works until it holds, or until nothing more happens within seconds."""
        self.wait(**after)
        quiet = 0
        for _ in range(500):
            quiet = 0 if [part for part in self.parts if part() and part != self.tend] else quiet + 1
            if until() if until else quiet > 6:
                return
            self.wait(seconds=1)
        raise AssertionError("it never came to rest")

    def tend(self):
        if queue := leases.take(self.db, self.now()):
            tend(self.db, self.gate, self.config, queue, self.now())
        return queue

    def relay(self):
        return relay(self.db, self.gate, self.now())

    def recheck(self):
        return [self.gate.rechecked(self.rechecker.recheck(one)) for one in rechecks.take(self.desk.gate)]

    def execute(self):
        offers = claims.offers(self.desk.gate)
        for offer in offers:
            self.executor.execute(offer)
        return offers

    def work(self):
        before = len(self.claude.requests)
        task_leases.dispatch(self.db, self.engine.step, self.now(), room=4)
        return len(self.claude.requests) > before

    def approve(self):
        wanted = [card for card in self.pending if card.proposal.action.type in self.approving]
        return [self.desk.press(card, recheck=None) for card in wanted]

    @property
    def pending(self):
        return self.cards("PENDING")

    def cards(self, state):
        with self.desk.gate.read() as tx:
            return [cards.card(tx, row) for row in tx.session.exec(select(ProposalRow).filter_by(state=state))]

    @property
    def claims(self):
        return self.rounds.all(CardClaim)

    @property
    def tasks(self):
        return self.rounds.all(Task)

    @property
    def remarks(self):
        rows = [row.message for row in self.rounds.all(Outbox) if row.message.startswith('{"kind":"remark"')]
        return [Remark.model_validate_json(row).text for row in rows]


@contextmanager
def shop(home, storage, monkeypatch, **settings):
    monkeypatch.setattr(Notion, "spacing", 0)
    databases = (storage.database(home / str(number)) for number in itertools.count())
    with (
        closing(Desk(home, next(databases))) as desk,
        workspace(monkeypatch, lambda: desk.now) as notion,
        Claude() as claude,
        Site() as site,
    ):
        config = {"connections": {"notion": notion.connection(approvers=[APPROVER], **settings)}}
        with closing(Rounds(next(databases), site, claude, policy={"cards_per_day": 1000}, **config)) as rounds:
            # A check wakes its queue by the real clock, which must not be ahead of this one.
            desk.now = rounds.now = utcnow().replace(hour=9, minute=0, second=0, microsecond=0) + timedelta(days=2)
            desk.config, claude.answer = rounds.config, working
            desk.restart()
            yield Shop(desk, rounds, notion, claude)
            assert claude.rejected == []
