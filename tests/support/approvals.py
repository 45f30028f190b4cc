"""The whole path from a check to an order, in this process: checks, relay, gate, cards, recheck and executor."""

from contextlib import contextmanager
from datetime import timedelta
from functools import partial

from sqlmodel import select

from gate import cards, claims, rechecks
from gate.tables import ProposalRow
from shared.config import Config
from shared.protocol.proposals import ProposalState
from shared.settings import Settings
from shared.tables.queues import Heartbeat
from tests.support.bot import bot_harness, messages_of_kind
from tests.support.checker import InlineReaders
from tests.support.gate import APPROVER, CHAT, OWNER, SECOND_APPROVER
from tests.support.system import visible_text
from worker.checks.recheck import Rechecker
from worker.executor.execute import Executor
from worker.relay import relay_requests
from worker.tasks.freshness import recheck_task_proposal
from worker.tasks.reader import TaskReader


class ApprovalHarness:
    """`shop` takes payments, `pager` sends messages with a quorum of two, and `log` keeps records."""

    def __init__(self, bot):
        self.bot = bot
        self.gate = bot.gate
        self.checker = bot.checker
        self.site = bot.checker.site
        self.site.serve("/orders", "{}")
        bot.slack.add_user(SECOND_APPROVER, "second")
        self.configure()

    def add_connection(self, name, **settings):
        connections = Config.model_validate({"connections": {name: settings}}).connections
        for config in (self.gate.config, self.checker.config):
            config.connections.update(connections)
        self._start_executor()

    def configure(self, **policy):
        endpoint = {"kind": "http", "url": self.site.url("/orders"), "users": "everyone", "approvers": [APPROVER]}
        connections = {
            "shop": endpoint | {"effect": "payment"},
            "pager": endpoint | {"effect": "message", "approvers": [APPROVER, SECOND_APPROVER], "quorum": 2},
            "log": endpoint | {"effect": "record"},
            "audit": endpoint | {"effect": "record", "standing": {"per_day": 10, "days": 7}},
            "chat": CHAT,
        }
        config = Config.model_validate({"connections": connections, "policy": policy})
        self.gate.config = self.gate.store.config = self.bot.services.config = config
        self.worker_client = self.gate.client("worker")
        recheck_task = partial(recheck_task_proposal, self.bot.db, TaskReader(self.checker.fetcher))
        self.rechecker = Rechecker(
            self.bot.db, self.worker_client, self.checker.fetcher, InlineReaders(), recheck_task, self.bot.clock
        )
        self._start_executor()

    def _start_executor(self):
        gate = self.gate
        self.executor = Executor(gate.client("executor"), gate.config, gate.settings.public_keys_path, self.bot.clock)

    def use_model(self, claude):
        self.checker.settings = Settings(ANTHROPIC_API_KEY=claude.key, ANTHROPIC_BASE_URL=claude.url)
        self.checker.restart()
        with self.bot.db.write() as session:
            session.merge(Heartbeat(worker="with a model", at=self.bot.now + timedelta(days=1), model="claude"))

    def price(self, price):
        self.site.price("/page", price)

    def watch_price(self, clauses, price=120):
        self.price(price)
        self.watch(f'select ".price" {clauses}')

    def watch(self, clauses, body=None, **headers):
        if body is not None:
            self.checker.serve(body, **headers)
        self.bot.command(f"{self.checker.url} {clauses}", user=OWNER)
        self.run()

    def check(self, body=None, *status, relayed=True, **headers):
        """Serve this body or price, and run the next scheduled check."""
        if isinstance(body, int):
            self.price(body)
        elif body is not None:
            self.checker.serve(body, *status, **headers)
        self.bot.wait(hours=4)
        return self.run() if relayed else self.checker.run()

    def wait(self, **span):
        self.bot.wait(**span)
        self.gate.wait()
        self.run()

    def run(self):
        """Run all the work that is due."""
        for _ in range(2):
            self.checker.run()
            self.relay()
            self.gate.wait()
            self.execute()
            for recheck in rechecks.take_rechecks(self.gate.store):
                self.worker_client.report_recheck(self.rechecker.recheck(recheck))
            self.execute()
        self.deliver()

    def relay(self):
        while relay_requests(self.bot.db, self.worker_client, self.bot.now):
            pass

    def execute(self):
        for offer in claims.take_offers(self.gate.store):
            self.executor.execute(offer)

    def deliver(self):
        while messages := self.bot.services.gate.take_messages(0):
            for message in messages:
                self.bot.gate_messages._deliver(message)
        self.bot.deliver()

    def press(self, verb="approve", who=APPROVER, card=None, text="", run=True, arguments=None):
        """Press a button on the given card, or else on the newest."""
        self.bot.wait(seconds=1)
        card = self.gate.press(card or self.cards()[-1], who, verb, text, arguments=arguments, recheck=None)
        if run:
            self.run()
        return self.gate.card(card)

    def cards(self):
        """Return the gate's cards, oldest first."""
        order = [entry["proposal"] for entry in self.gate.ledger() if entry["kind"] == "proposed"]
        with self.gate.store.read() as tx:
            rows = {row.id: row for row in tx.session.exec(select(ProposalRow))}
            return [cards.build_card(tx, rows[id_]) for id_ in order]

    def states(self):
        return [card.state for card in self.cards()]

    def pending_evidence(self):
        return [card.proposal.evidence.new for card in self.cards() if card.state is ProposalState.PENDING]

    def posted_cards(self):
        """Return the text of each card as Slack shows it now."""
        return [visible_text(message) for message in messages_of_kind("card", self.bot.slack.messages())]

    def notices(self):
        return "\n".join(visible_text(message) for message in messages_of_kind("notice", self.bot.slack.messages()))

    def orders(self):
        return [order.json["payload"]["new"] for order in self.site.orders()]


@contextmanager
def approval_harness(*args):
    with bot_harness(*args) as bot:
        yield ApprovalHarness(bot)
