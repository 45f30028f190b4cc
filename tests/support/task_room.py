"""`/task` through the real Bolt app, gate and drafting errand in this process. The test plays the task's worker."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial

from sqlmodel import select

from bot.commands.context import Services
from bot.courier import Pace
from bot.delivery import Deliverer
from bot.handling import handle
from bot.inbox import Inbox
from bot.listeners import create_bolt
from bot.manifest import SCOPES
from bot.routing import RoutingCourier
from bot.tasks import rows
from bot.web import create_web
from bot.workspace import Workspace
from playground.slack import Slack
from shared.config import Config
from shared.contracts import Contract, Criterion
from shared.serving import listen, serving
from shared.tables import Heartbeat
from shared.tables.tasks import Task
from shared.tasks import Status, TaskNews, TaskUpdate
from shared.values import utcnow
from shared.watches import TASK
from tests.support.asking import Asker
from tests.support.desk import APPROVER, BYSTANDER, CALL, CHAT, OWNER, POST, SHOP, Desk
from tests.support.models import Claude
from tests.support.team import shown
from tests.support.waiting import eventually
from worker.errands import run_next

OUTSIDER = "U77"
_OPEN = {"users": [OWNER], "approvers": [APPROVER], "read_token_env": "READ", "write_token_env": "WRITE"}
CONNECTIONS = {
    "shop": SHOP,
    "chat": CHAT,
    "broker": SHOP | {"effect": "trade"},
    "payroll": SHOP | {"users": [APPROVER]},
    "github": _OPEN | {"kind": "github", "only": ["acme/*"]},
    "notion": _OPEN | {"kind": "notion"},
    "support": {
        "kind": "mail",
        "address": "support@acme.example",
        "imap": "mail.acme.example",
        "smtp": "mail.acme.example",
        "read_password_env": "READ",
        "write_password_env": "WRITE",
        "only": ["@acme.example"],
        "users": [OWNER],
        "approvers": [APPROVER],
    },
}
CONTRACT = Contract(
    goal="Compare the price lists", actions=(CALL, POST), criteria=(Criterion(kind="artifact", subject="advice"),)
)


def buttons(message):
    found = [one for block in message["blocks"] if block["type"] == "actions" for one in block["elements"]]
    return {one["text"]["text"]: one["action_id"] for one in found}


class TaskRoom:
    def __init__(self, desk, slack, asker):
        self.desk, self.slack, self.asker, self.claude, self.db = desk, slack, asker, asker.claude, asker.db
        self.keys, self.late = itertools.count(), []
        self.workspace = Workspace(slack.bot_token, slack.api_url, itertools.count(step=5).__next__)
        self.services = Services(self.db, desk.client("bot"), self.workspace, desk.config, self, "secret")
        self.inbox = Inbox(self.db, "secret", self.workspace, partial(handle, self.services))
        self.courier = RoutingCourier(self.services)
        self.courier._pace = Pace(itertools.count().__next__)  # a second passes whenever it looks
        self.deliverer = Deliverer(self.db, self.services.gate, self.courier, lambda: utcnow() + self.ahead)
        self.pool, self.ahead = ThreadPoolExecutor(2), utcnow().resolution
        self.model("claude")

    def submit(self, *work):
        """It stands in for the bot's background pool, to know when all is answered."""
        self.late.append(self.pool.submit(*work))

    def model(self, name):
        """Its worker stays alive, however long the test takes."""
        with self.db.write() as session:
            session.merge(Heartbeat(worker="one", at=utcnow() + timedelta(hours=1), model=name))

    def settle(self):
        while self.inbox.drain():
            pass
        eventually(lambda: not run_next(self.db, self.asker.models) and all(one.done() for one in self.late))
        while self.deliverer.drain_outbox() or self.services.answers.drain():
            pass

    def answer(self, user, act):
        """The last private message that this gave or changed."""
        before = self.slack.ephemerals(user)
        act()
        self.settle()
        self.last = next((one for one in reversed(self.slack.ephemerals(user)) if one not in before), None)
        return shown(self.last) if self.last else ""

    def ask(self, text, user=OWNER, channel="C01", slash="/task"):
        return self.answer(user, lambda: self.slack.command(user, channel, f"{slash} {text}"))

    def press(self, message, label, user=OWNER, value=None):
        return self.answer(user, lambda: self.slack.press(user, message, buttons(message)[label], value))

    def fill(self, user=OWNER, **values):
        """The errors on the form's fields, if any."""
        answers = []
        self.answer(user, lambda: answers.append(self.slack.submit(user, values)))
        return answers[0].get("errors")

    def draft(self, request="compare acme.example and bolt.example", channel="C01", **wording):
        self.claude.answer = lambda _: {"goal": "Compare them", "criteria": ["artifact: advice"]} | wording
        self.ask(request, channel=channel)
        return self.last

    def started(self, channel="C01", contract=CONTRACT):
        self.mandate = self.desk.watch(channel=channel, source=TASK, then=None, contract=contract)
        rows.start(self.db, self.mandate, utcnow())
        self.settle()
        return self.mandate

    def tasks(self):
        with self.db.read() as session:
            return session.exec(select(Task).order_by(Task.id)).all()

    def work(self, state="executing", news=None, run=0, row=None, **status):
        """What a step of the worker leaves behind."""
        now, which = utcnow(), select(Task).where(Task.mandate == self.mandate.id, Task.run == run)
        with self.db.write() as session:
            new = Task(mandate=self.mandate.id, run=run, owner=OWNER, created_at=now, changed_at=now, due_at=None)
            task = session.exec(which).first() or new
            task.sqlmodel_update({"state": type(task.state)(state), "status": Status(**status), **(row or {})})
            session.add(task)
            for message in (TaskUpdate(run=run), *([TaskNews(run=run, **news)] if news else [])):
                rows.tell(session, task, f"step{next(self.keys)}", message, now)
        self.settle()

    def messages(self):
        return [one for one in self.slack.messages() if one.get("thread_ts", one["ts"]) == one["ts"]]

    def thread(self):
        return [one for one in self.slack.messages() if one.get("thread_ts", one["ts"]) != one["ts"]]

    @property
    def message(self):
        [message] = [one for one in self.messages() if one["metadata"]["event_type"] == "watchgate_task"]
        return message


@contextmanager
def opened(folder, storage):
    slack = Slack(scopes=SCOPES)
    slack.rate_limit = False
    for id_, name in {OWNER: "owner", APPROVER: "approver", BYSTANDER: "bystander"}.items():
        slack.add_user(id_, name)
    slack.add_user(OUTSIDER, "outsider", team_id="T99")
    slack.add_channel("C01", "general", members=[OWNER, APPROVER, OUTSIDER])
    slack.add_channel("C02", "leads", members=[OWNER], private=True)
    slack.add_channel("C03", "lounge", members=[OWNER, BYSTANDER])
    sock = listen("127.0.0.1", 0, "")
    slack.request_url = f"http://127.0.0.1:{sock.getsockname()[1]}/slack/events"
    with (
        slack.serving(),
        Claude() as claude,
        Asker(storage.database(folder), claude) as asker,
        closing(Desk(folder, storage.database(folder / "gate"))) as desk,
    ):
        desk.config, desk.now = Config.model_validate({"connections": CONNECTIONS}), utcnow()
        desk.restart()
        with desk.served():
            room = TaskRoom(desk, slack, asker)
            bolt = create_bolt(room.services, room.inbox, slack.signing_secret)
            with serving(create_web(bolt, room.db, None, None), sock):
                yield room
    assert ([one for one in slack.refusals if "invalid" in one[1] or "long" in one[1]], claude.rejected) == ([], [])
