"""The whole way from a check to an order in this process: sweeps, relay, gate, cards, fresh check and executor."""

from contextlib import contextmanager
from datetime import timedelta

from sqlmodel import select

from gate import cards, claims, rechecks
from gate.tables import ProposalRow
from shared.config import Config
from shared.proposals import State
from shared.settings import Settings
from shared.tables import Heartbeat
from tests.support.desk import APPROVER, CHAT, OWNER, SECOND
from tests.support.office import of_kind, opened
from tests.support.rounds import InlineReaders
from tests.support.team import shown
from worker.executor.executing import Executor
from worker.rechecks import Rechecker
from worker.relay import relay


class Approvals:
    """`shop` takes payments, `pager` sends messages with a quorum of two, and `log` keeps records."""

    def __init__(self, office):
        self.office, self.desk, self.rounds, self.site = office, office.desk, office.rounds, office.rounds.site
        self.site.serve("/orders", "{}")
        office.slack.add_user(SECOND, "second")
        self.configure()

    def configure(self, **policy):
        endpoint = {"kind": "http", "url": self.site.url("/orders"), "users": "everyone", "approvers": [APPROVER]}
        connections = {
            "shop": endpoint | {"effect": "payment"},
            "pager": endpoint | {"effect": "message", "approvers": [APPROVER, SECOND], "quorum": 2},
            "log": endpoint | {"effect": "record"},
            "audit": endpoint | {"effect": "record", "standing": {"per_day": 10, "days": 7}},
            "chat": CHAT,
        }
        config = Config.model_validate({"connections": connections, "policy": policy})
        self.desk.config = self.desk.gate.config = self.office.services.config = config
        self.worker = self.desk.client("worker")
        self.rechecker = Rechecker(self.office.db, self.worker, self.rounds.fetcher, InlineReaders(), self.office.clock)
        self.executor = Executor(
            self.desk.client("executor"), config, self.desk.settings.public_keys, self.office.clock
        )

    def use_model(self, claude):
        self.rounds.settings = Settings(ANTHROPIC_API_KEY=claude.key, ANTHROPIC_BASE_URL=claude.url)
        self.rounds.restart()
        with self.office.db.write() as session:
            session.merge(Heartbeat(worker="with a model", at=self.office.now + timedelta(days=1), model="claude"))

    def price(self, price):
        self.site.price("/page", price)

    def watch_price(self, clauses, price=120):
        self.price(price)
        self.watch(f'select ".price" {clauses}')

    def watch(self, clauses, body=None, **headers):
        if body is not None:
            self.rounds.serve(body, **headers)
        self.office.ask(f"{self.rounds.url} {clauses}", user=OWNER)
        self.run()

    def check(self, body=None, *status, relayed=True, **headers):
        """The next scheduled check, of this body or price."""
        if isinstance(body, int):
            self.price(body)
        elif body is not None:
            self.rounds.serve(body, *status, **headers)
        self.office.wait(hours=4)
        return self.run() if relayed else self.rounds.run()

    def wait(self, **span):
        self.office.wait(**span)
        self.desk.wait()
        self.run()

    def run(self):
        """Do all that is due."""
        for _ in range(2):
            self.rounds.run()
            self.relay()
            self.desk.wait()
            self.execute()
            for asked in rechecks.take(self.desk.gate):
                self.worker.rechecked(self.rechecker.recheck(asked))
            self.execute()
        self.deliver()

    def relay(self):
        while relay(self.office.db, self.worker, self.office.now):
            pass

    def execute(self):
        for offer in claims.offers(self.desk.gate):
            self.executor.execute(offer)

    def deliver(self):
        while parcels := self.office.services.gate.parcels(0):
            for parcel in parcels:
                self.office.deliverer._deliver_parcel(parcel)
        self.office.deliver()

    def press(self, verb="approve", who=APPROVER, card=None, text="", run=True):
        """On the newest card, unless one is given."""
        self.office.wait(seconds=1)
        card = self.desk.press(card or self.cards()[-1], who, verb, text, recheck=None)
        if run:
            self.run()
        return self.desk.card(card)

    def cards(self):
        """Oldest first."""
        order = [entry["proposal"] for entry in self.desk.ledger() if entry["kind"] == "proposed"]
        with self.desk.gate.read() as tx:
            rows = {row.id: row for row in tx.session.exec(select(ProposalRow))}
            return [cards.card(tx, rows[id_]) for id_ in order]

    def states(self):
        return [card.state for card in self.cards()]

    def pending(self):
        return [card.proposal.evidence.new for card in self.cards() if card.state is State.PENDING]

    def posted(self):
        """The cards as they stand in Slack."""
        return [shown(message) for message in of_kind("card", self.office.slack.messages())]

    def notices(self):
        return "\n".join(shown(message) for message in of_kind("notice", self.office.slack.messages()))

    def orders(self):
        return [order.json["payload"]["new"] for order in self.site.orders()]


@contextmanager
def approving(*args):
    with opened(*args) as office:
        yield Approvals(office)
