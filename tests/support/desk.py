"""The real gate in this process, on a real database and a clock that the test moves."""

import itertools
import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from sqlmodel import select

from gate import cards, claims, drafts, freezing, mandates, parcels, presses, rechecks, states, timers
from gate.api import create_app
from gate.store import Gate
from gate.tables import Entry
from shared.actions import Call
from shared.claims import Claim, Report, Result
from shared.config import Config
from shared.contracts import Then
from shared.gate_client import GateClient
from shared.mandates import Authorisation, Person
from shared.parcels import Delivery, DeliveryReport, GateNotice, Place
from shared.proposals import Draft, Evidence, Press, Withdrawal
from shared.rechecks import RecheckResult
from shared.serving import listen, serving
from shared.settings import Settings
from shared.watches import Spec

OWNER, APPROVER, SECOND, BYSTANDER = "U01", "U02", "U03", "U09"
SHOP = {
    "kind": "http",
    "url": "https://shop.example/orders",
    "effect": "payment",
    "users": [OWNER, APPROVER],
    "approvers": [OWNER, APPROVER, SECOND],
}
CHAT = {"kind": "slack", "write_token_env": "CHAT_TOKEN", "users": "everyone", "approvers": [APPROVER]}
CALL = Then(action="call", connection="shop")
POST = Then(action="post", connection="chat", target="C02")


def person(who):
    return Person(id=who) if isinstance(who, str) else who


class Desk:
    def __init__(self, home, database=None):
        self.settings = Settings(home=home, gate_database_url=database)
        self.now = datetime(2027, 3, 22, 9, tzinfo=UTC)
        self.keys = (f"key{number}" for number in itertools.count())
        self.gate = None
        self.configure()

    def configure(self, policy=None, chat=None, **shop):
        """Restart with this policy."""
        connections = {"shop": SHOP | shop, "chat": CHAT | (chat or {})}
        self.config = Config.model_validate({"connections": connections, "policy": policy or {}})
        self.restart()

    def restart(self):
        self.close()
        self.gate = Gate(self.settings, self.config, lambda: self.now)

    def close(self):
        if self.gate:
            self.gate.db.engine.dispose()

    def wait(self, **span):
        self.now += timedelta(**span)
        while timers.tick(self.gate):
            pass

    def watch(self, owner=OWNER, channel="C01", by=None, anew=None, **spec):
        asked = Authorisation(
            key=next(self.keys),
            by=person(by or owner),
            owner=person(owner),
            channel=channel,
            spec=Spec(**{"source": "https://shop.example/item", "then": CALL} | spec),
            version=anew and anew.version,
        )
        with self.gate.write() as tx:
            return mandates.authorise(tx, asked, anew and anew.id)

    def end(self, mandate):
        with self.gate.write() as tx:
            states.end(tx, tx.mandate(mandate.id), "it was deleted", OWNER)

    def drafted(self, mandate, new="95", old="120", **draft):
        values = {
            "key": next(self.keys),
            "mandate": mandate.id,
            "subject": "state",
            "action": Call(connection="shop", payload={"old": old, "new": new}),
            "reason": "It fell.",
            "evidence": Evidence(old=old, new=new, link="https://shop.example/item"),
        }
        return Draft(**values | draft)

    def request(self, request):
        with self.gate.write() as tx:
            return drafts.request(tx, request)

    def draft(self, mandate, *args, **draft):
        return self.request(self.drafted(mandate, *args, **draft))

    def propose(self, mandate=None, *args, **draft):
        answer = self.draft(mandate or self.watch(), *args, **draft)
        assert answer.outcome == "proposed", answer
        return self.card(answer.proposal)

    def withdraw(self, mandate, subject="state"):
        return self.request(Withdrawal(key=next(self.keys), mandate=mandate.id, subject=subject, reason="it is 130"))

    def card(self, card):
        with self.gate.read() as tx:
            return cards.card(tx, tx.proposal(card if isinstance(card, str) else card.proposal.id))

    def pressed(self, card, who=APPROVER, verb="approve", text="", digest=None):
        proposal = card.proposal
        return Press(proposal=proposal.id, digest=digest or proposal.digest, person=person(who), verb=verb, text=text)

    def press(self, *args, recheck="same", **options):
        """Unless `recheck` is None, a worker at once gives that answer to the fresh check."""
        card = presses.press(self.gate, self.pressed(*args, **options))
        if recheck and card.rechecking:
            self.recheck(card, recheck)
            return self.card(card)
        return card

    def recheck(self, card, outcome="same", reading="95", **more):
        with self.gate.write() as tx:
            result = RecheckResult(proposal=card.proposal.id, outcome=outcome, reading=reading, **more)
            return rechecks.settle(tx, result)

    def grant(self, card):
        with self.gate.read() as tx:
            return tx.proposal(card.proposal.id).grant

    def claim(self, card, attempt="first"):
        return claims.claim(self.gate, Claim(proposal=card.proposal.id, token=self.grant(card) or "", attempt=attempt))

    def report(self, card, outcome="done", attempt="first", reference=None):
        result = Result(outcome=outcome, reference=reference)
        with self.gate.write() as tx:
            return claims.report(tx, Report(proposal=card.proposal.id, attempt=attempt, result=result))

    def carry_out(self, card, outcome="done", reference=None):
        self.press(card)
        self.claim(card)
        self.report(card, outcome, reference=reference)
        return self.card(card)

    def freeze(self, frozen=True):
        with self.gate.write() as tx:
            return freezing.set_frozen(tx, frozen, freezing.OPERATOR)

    def ledger(self):
        with self.gate.db.read() as session:
            return [json.loads(body) for body in session.exec(select(Entry.body).order_by(Entry.seq))]

    def deliver(self):
        """All that the gate has to say, as a bot would take it."""
        said = []
        while taken := parcels.take(self.gate):
            for parcel in taken:
                delivery = Delivery(place=Place(channel=parcel.mandate.channel, ts=f"{parcel.id}.0"))
                with self.gate.write() as tx:
                    report = DeliveryReport(lease=parcel.lease, revision=parcel.revision, delivery=delivery)
                    parcels.delivered(tx, parcel.id, report)
                said.append(parcel.content)
        return said

    def notices(self, kind):
        return [said for said in self.deliver() if isinstance(said, GateNotice) and said.kind == kind]

    @contextmanager
    def served(self):
        sock = listen("127.0.0.1", 0, "")
        self.url = f"http://127.0.0.1:{sock.getsockname()[1]}"
        with serving(create_app(self.gate), sock):
            yield self

    def client(self, role):
        return GateClient(self.url, self.gate.keys.tokens()[role])
