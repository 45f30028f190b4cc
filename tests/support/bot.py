"""The bot's commands, digests and delivery in this process, with a real gate and real checks, on one clock."""

import itertools
from contextlib import closing, contextmanager
from datetime import timedelta

from sqlmodel import select

from bot.commands import router
from bot.commands.context import Services
from bot.commands.inbox import Command
from bot.delivery.audiences import AudienceGuard
from bot.delivery.gate_messages import GateMessageDeliverer
from bot.delivery.outbox import OutboxDeliverer
from bot.delivery.replies import ReplyQueue
from bot.delivery.routing import RoutingSender
from bot.digests.builder import DigestBuilder
from bot.digests.delivery import DigestOutbox
from bot.slack.manifest import SCOPES
from bot.slack.sender import RateLimiter
from bot.slack.workspace import Workspace
from playground.slack import FakeSlack
from shared.reading.changes import Change
from shared.tables.digests import Uptime
from shared.tables.queues import Heartbeat
from shared.tables.watches import ChangeRow
from tests.support.checker import CheckHarness
from tests.support.gate import APPROVER, OWNER, GateHarness
from tests.support.system import visible_text


class BotHarness:
    """The clock starts on Monday 22 March 2027 at 10:00 in Berlin, where the clocks change on Sunday."""

    def __init__(self, gate, checker, slack, monkeypatch):
        self.gate = gate
        self.checker = checker
        self.slack = slack
        self.db = checker.db
        self.keys = itertools.count()
        self.seen_ts = set()
        monkeypatch.setattr(router, "utcnow", self.clock)
        slack.next_ts = lambda: f"{self.now.timestamp():.0f}.{next(self.keys):06}"
        slack.rate_limit = False
        self.workspace = Workspace(slack.bot_token, slack.api_url, lambda: self.now.timestamp())
        self.services = Services(self.db, gate.client("bot"), self.workspace, gate.config)
        self.restart()

    @property
    def now(self):
        return self.gate.now

    def clock(self):
        return self.now

    def restart(self):
        identity = self.workspace.identity
        gate = self.services.gate
        services = self.services
        services.replies = ReplyQueue(self.db, services.secret, self.workspace, self.clock)
        services.audiences = AudienceGuard(self.db, gate, self.workspace, services.config, services.secret, self.clock)
        self.sender = RoutingSender(self.db, gate, self.workspace, services.audiences, services.secret)
        self.sender._rate_limiter = RateLimiter(itertools.count().__next__)  # a second passes at each reading
        self.pages = DigestOutbox(self.db, "secret", self.sender, self.clock)
        self.digester = DigestBuilder(
            self.db, gate, self.pages, identity["url"], self.clock, audiences=services.audiences
        )
        self.deliverer = OutboxDeliverer(self.db, gate, self.sender, self.clock)
        self.gate_messages = GateMessageDeliverer(self.db, gate, self.sender)
        self.wait()

    def wait(self, offline=False, **span):
        """Move the clock forward without running any check."""
        self.gate.now = self.checker.now = self.now + timedelta(**span)
        with self.db.write() as session:
            session.merge(Heartbeat(worker="one", at=self.now))
            if not offline and (last := session.exec(select(Uptime).order_by(Uptime.since.desc())).first()):
                last.until = self.now
        self.digester.record_uptime()

    def command(self, text, channel="C01", user=OWNER):
        answer = router.handle_watch_command(
            self.services, Command(key=f"k{next(self.keys)}", user=user, channel=channel, text=text)
        )
        return visible_text(answer.blocks) if answer else ""

    def watch(self, clauses="", channel="C01", path="/item", price=120):
        """Create a price watch and deliver its confirmation. Return the private reply."""
        self.checker.site.price(path, price)
        answer = self.command(f'{self.checker.site.url(path)} select ".price" {clauses}', channel)
        self.run()
        return answer

    def change_price(self, price, path="/item", hours=2):
        self.checker.site.price(path, price)
        self.wait(hours=hours)
        return self.run()

    def store_changes(self, watch, *changes, outcome="kept", ago=timedelta(0), **more):
        """Store each change as if a check had found it. A string stands for a new article."""
        at = self.now - ago
        with self.db.write() as session:
            for change in changes:
                if isinstance(change, str):
                    change = Change(kind="appeared", title=change, item=change, link=f"https://a.example/{change[-4:]}")
                when = {"at": at, "settled_at": None if outcome == "waiting" else at, "check_number": next(self.keys)}
                session.add(ChangeRow(watch_id=watch, change=change, fate=outcome, **when, **more))

    def run(self):
        """Run all the work that is due. Return the messages that are new in Slack."""
        for _ in range(2):  # a digest first asks for its checks
            self.checker.run()
            self.digester.build_due()
        return self.deliver()

    def deliver(self):
        while self.deliverer.drain_outbox() or self.pages.drain() or self.services.replies.drain():
            pass
        new = [message for message in self.slack.messages() if message["ts"] not in self.seen_ts]
        self.seen_ts |= {message["ts"] for message in new}
        return new

    def digest(self, channel="C01", **span):
        """Let this time pass, and return the text of the channel's new digests with their threads."""
        self.wait(**span)
        return "".join(
            visible_text(message) for message in messages_of_kind("digest", self.run()) if message["channel"] == channel
        )


def messages_of_kind(kind, messages):
    return [message for message in messages if message["metadata"]["event_type"] == f"watchgate_{kind}"]


@contextmanager
def bot_harness(folder, storage, site, monkeypatch):
    slack = FakeSlack(scopes=SCOPES)
    slack.add_user(OWNER, "owner", tz="Europe/Berlin")
    slack.add_user(APPROVER, "approver", tz="America/Chicago")
    slack.add_channel("C01", "general", members=[OWNER, APPROVER])
    slack.add_channel("C02", "leads", members=[OWNER], private=True)
    with (
        slack.serving(),
        closing(GateHarness(folder, storage.gate_database(folder))) as gate,
        gate.serving(),
        closing(CheckHarness(storage.main_database(folder), site)) as checker,
    ):
        yield BotHarness(gate, checker, slack, monkeypatch)
    assert [refusal for refusal in slack.refusals if "invalid" in refusal[1]] == []
