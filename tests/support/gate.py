"""The real gate in this process, on a real database and a clock that the test moves."""

import itertools
import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from sqlmodel import select

from gate import cards, claims, drafts, freeze, mandates, messages, presses, rechecks, states, timers
from gate.api import create_app
from gate.store import Gate
from gate.tables import LedgerEntry
from shared.config import Config
from shared.http_server import listen, serve_in_thread
from shared.integrations.http.actions import HttpCall
from shared.protocol.claims import ActionReport, ActionResult, ClaimRequest
from shared.protocol.client import GateClient
from shared.protocol.mandates import MandateRequest, Person
from shared.protocol.messages import DeliveryReport, DeliveryResult, GateNotice, MessageLocation
from shared.protocol.proposals import ButtonPress, Draft, Evidence, RecheckResult, Withdrawal
from shared.settings import Settings
from shared.watches import AllowedAction, Spec
from tests.support.storage import Storage

OWNER = "U01"
APPROVER = "U02"
SECOND_APPROVER = "U03"
BYSTANDER = "U09"
SHOP = {
    "kind": "http",
    "url": "https://shop.example/orders",
    "effect": "payment",
    "users": [OWNER, APPROVER],
    "approvers": [OWNER, APPROVER, SECOND_APPROVER],
}
CHAT = {"kind": "slack", "write_token_env": "CHAT_TOKEN", "users": "everyone", "approvers": [APPROVER]}
CALL = AllowedAction(action="call", connection="shop")
POST = AllowedAction(action="post", connection="chat", target="C02")


def as_person(who):
    return Person(id=who) if isinstance(who, str) else who


class GateHarness:
    def __init__(self, home, database=None):
        self.settings = Settings(home=home, gate_database_url=database or Storage().gate_database(home))
        self.now = datetime(2027, 3, 22, 9, tzinfo=UTC)
        self.keys = (f"key{number}" for number in itertools.count())
        self.store = None
        self.configure()

    def configure(self, policy=None, chat=None, **shop):
        """Restart with this policy."""
        connections = {"shop": SHOP | shop, "chat": CHAT | (chat or {})}
        self.config = Config.model_validate({"connections": connections, "policy": policy or {}})
        self.restart()

    def restart(self):
        self.close()
        self.store = Gate(self.settings, self.config, lambda: self.now)

    def close(self):
        if self.store:
            self.store.db.engine.dispose()

    def wait(self, **span):
        self.now += timedelta(**span)
        while timers.run_due_timers(self.store):
            pass

    def watch(self, owner=OWNER, channel="C01", by=None, replaces=None, **spec):
        request = MandateRequest(
            key=next(self.keys),
            by=as_person(by or owner),
            owner=as_person(owner),
            channel=channel,
            spec=Spec(**{"source": "https://shop.example/item", "then": CALL} | spec),
            version=replaces and replaces.version,
        )
        with self.store.write() as tx:
            return mandates.authorise(tx, request, replaces and replaces.id)

    def end(self, mandate):
        with self.store.write() as tx:
            states.end_mandate(tx, tx.mandate(mandate.id), "it was deleted", OWNER)

    def build_draft(self, mandate, new="95", old="120", **draft):
        values = {
            "key": next(self.keys),
            "mandate": mandate.id,
            "subject": "state",
            "action": HttpCall(connection="shop", payload={"old": old, "new": new}),
            "reason": "It fell.",
            "evidence": Evidence(old=old, new=new, link="https://shop.example/item"),
        }
        return Draft(**values | draft)

    def request(self, request):
        with self.store.write() as tx:
            return drafts.handle_request(tx, request)

    def submit_draft(self, mandate, *args, **draft):
        return self.request(self.build_draft(mandate, *args, **draft))

    def propose(self, mandate=None, *args, **draft):
        answer = self.submit_draft(mandate or self.watch(), *args, **draft)
        assert answer.outcome == "proposed", answer
        return self.card(answer.proposal)

    def withdraw(self, mandate, subject="state"):
        return self.request(Withdrawal(key=next(self.keys), mandate=mandate.id, subject=subject, reason="it is 130"))

    def card(self, card):
        with self.store.read() as tx:
            return cards.build_card(tx, tx.proposal(card if isinstance(card, str) else card.proposal.id))

    def build_press(self, card, who=APPROVER, verb="approve", text="", digest=None, arguments=None):
        proposal = card.proposal
        return ButtonPress(
            proposal=proposal.id,
            digest=digest or proposal.digest,
            person=as_person(who),
            verb=verb,
            text=text,
            arguments=arguments or {},
        )

    def press(self, *args, recheck="same", **options):
        """Press a button. Unless `recheck` is None, also report that outcome for the recheck, as a worker would."""
        card = presses.handle_press(self.store, self.build_press(*args, **options))
        if recheck and card.rechecking:
            self.recheck(card, recheck)
            return self.card(card)
        return card

    def recheck(self, card, outcome="same", reading="95", **more):
        with self.store.write() as tx:
            result = RecheckResult(proposal=card.proposal.id, outcome=outcome, reading=reading, **more)
            return rechecks.record_recheck_result(tx, result)

    def grant(self, card):
        with self.store.read() as tx:
            return tx.proposal(card.proposal.id).grant

    def claim(self, card, attempt="first"):
        return claims.claim_grant(
            self.store, ClaimRequest(proposal=card.proposal.id, token=self.grant(card) or "", attempt=attempt)
        )

    def report(self, card, outcome="done", attempt="first", reference=None):
        result = ActionResult(outcome=outcome, reference=reference)
        with self.store.write() as tx:
            return claims.record_report(tx, ActionReport(proposal=card.proposal.id, attempt=attempt, result=result))

    def approve_and_execute(self, card, outcome="done", reference=None):
        self.press(card)
        self.claim(card)
        self.report(card, outcome, reference=reference)
        return self.card(card)

    def freeze(self, frozen=True):
        with self.store.write() as tx:
            return freeze.set_frozen(tx, frozen, freeze.OPERATOR)

    def ledger(self):
        with self.store.db.read() as session:
            return [json.loads(body) for body in session.exec(select(LedgerEntry.body).order_by(LedgerEntry.seq))]

    def deliver(self):
        """Take all of the gate's pending messages, as the bot would, and return their contents."""
        contents = []
        while batch := messages.take_messages(self.store):
            for message in batch:
                delivery = DeliveryResult(place=MessageLocation(channel=message.mandate.channel, ts=f"{message.id}.0"))
                with self.store.write() as tx:
                    report = DeliveryReport(lease=message.lease, revision=message.revision, delivery=delivery)
                    messages.record_delivery(tx, message.id, report)
                contents.append(message.content)
        return contents

    def notices(self, kind):
        return [content for content in self.deliver() if isinstance(content, GateNotice) and content.kind == kind]

    @contextmanager
    def serving(self):
        sock = listen("127.0.0.1", 0, "")
        self.url = f"http://127.0.0.1:{sock.getsockname()[1]}"
        with serve_in_thread(create_app(self.store), sock):
            yield self

    def client(self, role):
        return GateClient(self.url, self.store.keys.tokens()[role])
