"""An office whose commands, presses and events come through Slack, the real Bolt app and the inbox."""

from contextlib import contextmanager
from functools import partial

from bot import channel_changes, inbox, watches
from bot.handling import handle
from bot.listeners import create_bolt
from bot.web import create_web
from shared.changes import Change
from shared.config import Config
from shared.outbox import Alert
from shared.serving import listen, serving
from tests.support.desk import BYSTANDER, OWNER
from tests.support.task_room import CONNECTIONS, buttons
from tests.support.team import shown
from worker.queueing import queue

MAIL = {"source": "mail:support", "using": "support"}
SIGNED_IN = {"source": "https://shop.example/account", "using": "shop"}
GITHUB = {"source": "github:acme/app", "using": "github"}
NOTION = {"source": f"https://www.notion.so/{'a' * 32}", "using": "notion"}
OPEN_GITHUB = {"source": "github:acme/app", "using": "anonymous"}


class FrontDesk:
    def __init__(self, office):
        self.office, self.slack = office, office.slack
        self.inbox = inbox.Inbox(office.db, office.services.secret, office.workspace, partial(handle, office.services))
        self.inbox._answers = office.services.answers

    def imported(self, terms, channel="C02", owner=OWNER, **spec):
        """A watch that nobody was warned of. No worker checks it."""
        mandate = self.office.desk.watch(owner, channel, by=owner, **{"then": None} | terms | spec)
        watches.start(self.office.db, mandate, self.office.now, confirm=False)
        return mandate

    def finds(self, watch, text):
        with self.office.db.write() as session:
            alert = Alert(changes=[Change(kind="appeared", new=text)])
            queue(session, watch, f"found{next(self.office.keys)}", [alert], [], self.office.now)
        return self.settle()

    def settle(self, **span):
        """The messages that are new in Slack once this time has passed and all that is due is done."""
        self.office.wait(**span)
        while self.inbox.drain():
            pass
        for _ in range(3):
            self.office.deliverer.drain_parcels(wait=0)
        return self.office.deliver()

    def ask(self, text, user=OWNER, channel="C02"):
        self.slack.command(user, channel, f"/watch {text}")
        while self.inbox.drain():
            pass
        return shown(self.slack.ephemerals(user)[-1])

    def press(self, message, label, user=OWNER):
        [action_id] = [action_id for text, action_id in buttons(message).items() if text.startswith(label)]
        self.slack.press(user, message, action_id)
        return self.settle() + self.settle(seconds=31)

    def text_in(self, channel):
        return "".join(shown(message) for message in self.slack.messages(channel))


@contextmanager
def opened(office, monkeypatch):
    for module in (inbox, channel_changes):
        monkeypatch.setattr(module, "utcnow", office.clock)
    monkeypatch.setattr(inbox.Inbox, "_is_overdue", lambda *_: False)  # a seal has the real time
    anonymous = {"kind": "github", "users": "everyone"}
    config = Config.model_validate({"connections": CONNECTIONS | {"anonymous": anonymous}})
    office.services.config = office.desk.gate.config = config
    office.restart()
    office.slack.add_user(BYSTANDER, "bystander")
    sock = listen("127.0.0.1", 0, "")
    office.slack.request_url = f"http://127.0.0.1:{sock.getsockname()[1]}/slack/events"
    front = FrontDesk(office)
    bolt = create_bolt(office.services, front.inbox, office.slack.signing_secret)
    with serving(create_web(bolt, office.db, None, None), sock):
        yield front
