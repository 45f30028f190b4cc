"""Run `/task` in this process, with the real Bolt app, gate and drafting job. The test acts as the task's worker."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial

from sqlmodel import select

from bot.commands.context import Services
from bot.commands.inbox import CommandInbox
from bot.delivery.gate_messages import GateMessageDeliverer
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
_COMMON_SETTINGS = {"users": [OWNER], "approvers": [APPROVER], "read_token_env": "READ", "write_token_env": "WRITE"}
CONNECTIONS = {
    "shop": SHOP,
    "chat": CHAT,
    "broker": SHOP | {"effect": "trade"},
    "payroll": SHOP | {"users": [APPROVER]},
    "github": _COMMON_SETTINGS | {"kind": "github", "only": ["acme/*"]},
    "notion": _COMMON_SETTINGS | {"kind": "notion"},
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
    """Return the action ids of a message's buttons, by label."""
    elements = [element for block in message["blocks"] if block["type"] == "actions" for element in block["elements"]]
    return {element["text"]["text"]: element["action_id"] for element in elements}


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
        self.sender._rate_limiter = RateLimiter(itertools.count().__next__)  # its clock advances a second per reading
        self.deliverer = OutboxDeliverer(self.db, self.services.gate, self.sender, lambda: utcnow() + self.clock_offset)
        self.gate_messages = GateMessageDeliverer(self.db, self.services.gate, self.sender)
        self.pool = ThreadPoolExecutor(2)
        self.clock_offset = utcnow().resolution
        self.announce_model("claude")

    def submit(self, *work):
        """Replace the bot's background pool, so that `settle` can wait for all its jobs."""
        self.background_jobs.append(self.pool.submit(*work))

    def announce_model(self, name):
        """Record the heartbeat of a worker with this model. It is dated ahead, so that it lasts for the whole test."""
        with self.db.write() as session:
            session.merge(Heartbeat(worker="one", at=utcnow() + timedelta(hours=1), model=name))

    def settle(self):
        """Run commands, LLM jobs and deliveries until nothing is left to do."""
        while self.inbox.drain():
            pass
        eventually(
            lambda: not run_next_job(self.db, self.llm.models) and all(job.done() for job in self.background_jobs)
        )
        while self.deliverer.drain_outbox() or self.services.replies.drain():
            pass

    def answer(self, user, act):
        """Run `act`, and return the text of the last ephemeral message that it posted or changed for the user."""
        before = self.slack.ephemerals(user)
        act()
        self.settle()
        self.last = next((message for message in reversed(self.slack.ephemerals(user)) if message not in before), None)
        return visible_text(self.last) if self.last else ""

    def command(self, text, user=OWNER, channel="C01", slash="/task"):
        return self.answer(user, lambda: self.slack.command(user, channel, f"{slash} {text}"))

    def press(self, message, label, user=OWNER, value=None):
        return self.answer(user, lambda: self.slack.press(user, message, buttons(message)[label], value))

    def submit_form(self, user=OWNER, **values):
        """Submit the open form, and return its field errors, if any."""
        responses = []
        self.answer(user, lambda: responses.append(self.slack.submit(user, values)))
        return responses[0].get("errors")

    def draft(self, request="compare acme.example and bolt.example", channel="C01", **wording):
        """Send a request, have the model reply with `wording`, and return the draft's message."""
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

    def simulate_step(self, state="executing", notice=None, run=0, row=None, **status):
        """Write the task row and queue the messages that a worker's step would."""
        now = utcnow()
        query = select(Task).where(Task.mandate == self.mandate.id, Task.run == run)
        with self.db.write() as session:
            new = Task(mandate=self.mandate.id, run=run, owner=OWNER, created_at=now, changed_at=now, due_at=None)
            task = session.exec(query).first() or new
            task.sqlmodel_update({"state": type(task.state)(state), "status": TaskStatus(**status), **(row or {})})
            session.add(task)
            messages = [TaskUpdate(run=run)]
            if notice:
                messages.append(TaskNotice(run=run, **notice))
            for message in messages:
                enqueue_task_message(session, task, f"step{next(self.keys)}", message, now)
        self.settle()

    def messages(self):
        return [
            message for message in self.slack.messages() if message.get("thread_ts", message["ts"]) == message["ts"]
        ]

    def thread(self):
        return [
            message for message in self.slack.messages() if message.get("thread_ts", message["ts"]) != message["ts"]
        ]

    @property
    def message(self):
        [message] = [message for message in self.messages() if message["metadata"]["event_type"] == "watchgate_task"]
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
    assert [refusal for refusal in slack.refusals if "invalid" in refusal[1] or "long" in refusal[1]] == []
    assert claude.rejected == []
