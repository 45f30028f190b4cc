"""`/task` through the real Bolt app, gate and drafting errand in this process. The test plays the task's worker."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial

from sqlmodel import select

from bot.commands.context import Services
from bot.commands.inbox import CommandInbox
from bot.delivery.outbox import OutboxDeliverer
from bot.delivery.routing import RoutingSender
from bot.listeners.app import create_bolt_app
from bot.listeners.dispatch import dispatch_command
from bot.slack.manifest import SCOPES
from bot.slack.sender import RateLimiter
from bot.slack.workspace import Workspace
from bot.tasks.state import enqueue_task_message, insert_task
from bot.web.app import create_web_app
from playground.slack import FakeSlack
from shared.config import Config
from shared.http_server import listen, serve_in_thread
from shared.tables.queues import Heartbeat
from shared.tables.tasks import Task
from shared.tasks import TaskNotice, TaskStatus, TaskUpdate
from shared.values import utcnow
from shared.watches import TASK_SOURCE, Contract, Criterion
from tests.support.gate import APPROVER, BYSTANDER, CALL, CHAT, OWNER, POST, SHOP, GateHarness
from tests.support.llm import LlmHarness
from tests.support.llm_server import ClaudeServer
from tests.support.system import visible_text
from tests.support.waiting import eventually
from worker.llm_jobs import run_next_job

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


class TaskHarness:
    def __init__(self, gate, slack, llm):
        self.gate = gate
        self.slack = slack
        self.llm = llm
        self.claude = llm.claude
        self.db = llm.db
        self.keys = itertools.count()
        self.background_jobs = []
        self.workspace = Workspace(slack.bot_token, slack.api_url, itertools.count(step=5).__next__)
        self.services = Services(self.db, gate.client("bot"), self.workspace, gate.config, self, "secret")
        self.inbox = CommandInbox(self.db, "secret", self.workspace, partial(dispatch_command, self.services))
        services = self.services
        self.sender = RoutingSender(services.db, services.gate, services.workspace, services.audiences, services.secret)
        self.sender._rate_limiter = RateLimiter(itertools.count().__next__)  # a second passes whenever it looks
        self.deliverer = OutboxDeliverer(self.db, self.services.gate, self.sender, lambda: utcnow() + self.clock_offset)
        self.pool = ThreadPoolExecutor(2)
        self.clock_offset = utcnow().resolution
        self.announce_model("claude")

    def submit(self, *work):
        """It stands in for the bot's background pool, to know when all is answered."""
        self.background_jobs.append(self.pool.submit(*work))

    def announce_model(self, name):
        """Its worker stays alive, however long the test takes."""
        with self.db.write() as session:
            session.merge(Heartbeat(worker="one", at=utcnow() + timedelta(hours=1), model=name))

    def settle(self):
        while self.inbox.drain():
            pass
        eventually(
            lambda: not run_next_job(self.db, self.llm.models) and all(one.done() for one in self.background_jobs)
        )
        while self.deliverer.drain_outbox() or self.services.replies.drain():
            pass

    def answer(self, user, act):
        """The last private message that this gave or changed."""
        before = self.slack.ephemerals(user)
        act()
        self.settle()
        self.last = next((one for one in reversed(self.slack.ephemerals(user)) if one not in before), None)
        return visible_text(self.last) if self.last else ""

    def command(self, text, user=OWNER, channel="C01", slash="/task"):
        return self.answer(user, lambda: self.slack.command(user, channel, f"{slash} {text}"))

    def press(self, message, label, user=OWNER, value=None):
        return self.answer(user, lambda: self.slack.press(user, message, buttons(message)[label], value))

    def submit_form(self, user=OWNER, **values):
        """The errors on the form's fields, if any."""
        answers = []
        self.answer(user, lambda: answers.append(self.slack.submit(user, values)))
        return answers[0].get("errors")

    def draft(self, request="compare acme.example and bolt.example", channel="C01", **wording):
        self.claude.answer = lambda _: {"goal": "Compare them", "criteria": ["artifact: advice"]} | wording
        self.command(request, channel=channel)
        return self.last

    def start_task(self, channel="C01", contract=CONTRACT):
        self.mandate = self.gate.watch(channel=channel, source=TASK_SOURCE, then=None, contract=contract)
        insert_task(self.db, self.mandate, utcnow())
        self.settle()
        return self.mandate

    def tasks(self):
        with self.db.read() as session:
            return session.exec(select(Task).order_by(Task.id)).all()

    def simulate_step(self, state="executing", news=None, run=0, row=None, **status):
        """What a step of the worker leaves behind."""
        now = utcnow()
        which = select(Task).where(Task.mandate == self.mandate.id, Task.run == run)
        with self.db.write() as session:
            new = Task(mandate=self.mandate.id, run=run, owner=OWNER, created_at=now, changed_at=now, due_at=None)
            task = session.exec(which).first() or new
            task.sqlmodel_update({"state": type(task.state)(state), "status": TaskStatus(**status), **(row or {})})
            session.add(task)
            for message in (TaskUpdate(run=run), *([TaskNotice(run=run, **news)] if news else [])):
                enqueue_task_message(session, task, f"step{next(self.keys)}", message, now)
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
def task_harness(folder, storage):
    slack = FakeSlack(scopes=SCOPES)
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
        ClaudeServer() as claude,
        LlmHarness(storage.main_database(folder), claude) as llm,
        closing(GateHarness(folder, storage.gate_database(folder))) as gate,
    ):
        gate.config = Config.model_validate({"connections": CONNECTIONS})
        gate.now = utcnow()
        gate.restart()
        with gate.serving():
            task_ui = TaskHarness(gate, slack, llm)
            bolt = create_bolt_app(task_ui.services, task_ui.inbox, slack.signing_secret)
            with serve_in_thread(create_web_app(bolt, task_ui.db, None, None), sock):
                yield task_ui
    assert [one for one in slack.refusals if "invalid" in one[1] or "long" in one[1]] == []
    assert claude.rejected == []
