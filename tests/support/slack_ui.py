"""A BotHarness whose commands, button presses and events arrive through Slack, the real Bolt app and the inbox."""

from contextlib import contextmanager
from functools import partial

from bot import watches
from bot.commands import inbox
from bot.listeners import channels
from bot.listeners.app import create_bolt_app
from bot.listeners.dispatch import dispatch_command
from bot.web.app import create_web_app
from shared.config import Config
from shared.http_server import listen, serve_in_thread
from shared.jobs.outbox import Alert
from shared.reading.changes import Change
from tests.support.gate import BYSTANDER, OWNER
from tests.support.system import visible_text
from tests.support.tasks import CONNECTIONS, buttons
from worker.checks.enqueue import enqueue_outgoing

MAIL_SPEC = {"source": "mail:support", "using": "support"}
SIGNED_IN_SPEC = {"source": "https://shop.example/account", "using": "shop"}
GITHUB_SPEC = {"source": "github:acme/app", "using": "github"}
NOTION_SPEC = {"source": f"https://www.notion.so/{'a' * 32}", "using": "notion"}
PUBLIC_GITHUB_SPEC = {"source": "github:acme/app", "using": "anonymous"}


class SlackUiHarness:
    def __init__(self, bot):
        self.bot = bot
        self.slack = bot.slack
        self.inbox = inbox.CommandInbox(
            bot.db, bot.services.secret, bot.workspace, partial(dispatch_command, bot.services)
        )
        self.inbox._replies = bot.services.replies

    def import_watch(self, source_spec, channel="C02", owner=OWNER, **spec):
        """Create a watch without the privacy warning that a command would show. No worker checks it."""
        mandate = self.bot.gate.watch(owner, channel, by=owner, **{"then": None} | source_spec | spec)
        watches.create_watch(self.bot.db, mandate, self.bot.now, confirm=False)
        return mandate

    def send_alert(self, watch, text):
        with self.bot.db.write() as session:
            alert = Alert(changes=[Change(kind="appeared", new=text)])
            enqueue_outgoing(session, watch, f"found{next(self.bot.keys)}", [alert], [], self.bot.now)
        return self.settle()

    def settle(self, **span):
        """Let this time pass and run all the work that is due. Return the messages that are new in Slack."""
        self.bot.wait(**span)
        while self.inbox.drain():
            pass
        for _ in range(3):
            self.bot.gate_messages.drain_gate_messages(wait=0)
        return self.bot.deliver()

    def command(self, text, user=OWNER, channel="C02"):
        self.slack.command(user, channel, f"/watch {text}")
        while self.inbox.drain():
            pass
        return visible_text(self.slack.ephemerals(user)[-1])

    def press(self, message, label, user=OWNER):
        [action_id] = [action_id for text, action_id in buttons(message).items() if text.startswith(label)]
        self.slack.press(user, message, action_id)
        return self.settle() + self.settle(seconds=31)

    def text_in(self, channel):
        return "".join(visible_text(message) for message in self.slack.messages(channel))


@contextmanager
def slack_ui_harness(bot, monkeypatch):
    for module in (inbox, channels):
        monkeypatch.setattr(module, "utcnow", bot.clock)
    monkeypatch.setattr(inbox.CommandInbox, "_is_overdue", lambda *_: False)  # seals carry the real time
    anonymous = {"kind": "github", "users": "everyone"}
    config = Config.model_validate({"connections": CONNECTIONS | {"anonymous": anonymous}})
    bot.services.config = bot.gate.store.config = config
    bot.restart()
    bot.slack.add_user(BYSTANDER, "bystander")
    sock = listen("127.0.0.1", 0, "")
    bot.slack.request_url = f"http://127.0.0.1:{sock.getsockname()[1]}/slack/events"
    slack_ui = SlackUiHarness(bot)
    bolt = create_bolt_app(bot.services, slack_ui.inbox, bot.slack.signing_secret)
    with serve_in_thread(create_web_app(bolt, bot.db, None, None), sock):
        yield slack_ui
