"""The stand-in services that the `second` stored home was written against, with the same content.

Stored watches and proposals contain the services' URLs, so the stand-ins listen on fixed ports. Watchgate's processes
run on a clock that starts at a given time, whatever today's date is.
"""

import hashlib
import itertools
import json
import shutil
import socket
import socketserver
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from unittest import mock

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bot.slack.manifest import SCOPES
from playground.slack import FakeSlack
from tests.support import mail_servers
from tests.support.github import GitHubServer
from tests.support.llm_answers import request_data, scripted_judge
from tests.support.llm_server import ClaudeServer
from tests.support.mail import ENVIRONMENT, MailServers, make_email
from tests.support.notion import NotionServer, queue, workspace
from tests.support.site import Site
from tests.support.storage import Storage
from tests.support.system import EVERYONE, WATCHGATE, SlackChannel, System
from tests.support.waiting import eventually

START = datetime(2026, 12, 21, 21, 30, tzinfo=UTC)  # a Monday, 22:30 in Berlin
LOCK_PORT, SLACK_PORT, SITE_PORT, GITHUB_PORT, NOTION_PORT, FIRST_MAIL_PORT = range(31790, 31796)
UIDVALIDITY = 1_700_000_000
HOOK_SECRET = "hook-secret"
CHANNEL_NAMES = """operators voted granted rejected drafted carded undelivered page json typed snoozed quiet digest
    judged github mail notion queue running asking proposing unstarted unanswered""".split()

# Python imports this at the start of each of Watchgate's processes.
SITECUSTOMIZE = """
from datetime import UTC, datetime, timedelta
from pathlib import Path

import shared.values

OFFSET = Path(__file__).with_name("offset")
shared.values.utcnow = lambda: datetime.now(UTC) + timedelta(seconds=float(OFFSET.read_text()))
"""


class Clock:
    """A clock that the test can set, shared with Watchgate's processes through a file."""

    def __init__(self, folder, start):
        self.folder = folder
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)
        self.set(start)

    def __call__(self):
        return datetime.now(UTC) + self.offset

    def set(self, time):
        self.offset = time - datetime.now(UTC)
        (self.folder / "next").write_text(str(self.offset.total_seconds()))
        (self.folder / "next").replace(self.folder / "offset")


class World:
    """The stand-in services, and a Watchgate system configured to use them."""

    def __init__(self, stack, home, start):
        stack.enter_context(eventually(_lock_ports, 300))
        self.clock = Clock(home / "clock", start)
        self.slack = stack.enter_context(FakeSlack(scopes=SCOPES).serving(SLACK_PORT))
        self.slack.next_ts = lambda: f"{self.clock().timestamp():.6f}"
        self.claude = stack.enter_context(ClaudeServer())
        self.claude.answer = self.answer
        with _listening_on(SITE_PORT):
            self.site = stack.enter_context(Site())
        self._open_github(stack)
        self._open_notion(stack)
        self._open_mailbox(stack)

        self.system = System(home, self.slack, self.site, Storage(), False, WATCHGATE)
        self.channels = {
            name: SlackChannel(self.system, f"C{number}") for number, name in enumerate(CHANNEL_NAMES, 100)
        }
        for name, slack_channel in self.channels.items():
            self.slack.add_channel(slack_channel.id, name, members=EVERYONE, private=True)
        self.system.env |= self.github.environment | self.notion.environment | ENVIRONMENT
        self.system.env |= {
            "ANTHROPIC_API_KEY": self.claude.key,
            "ANTHROPIC_BASE_URL": self.claude.url,
            "HUB_HOOK": HOOK_SECRET,
            "WATCHGATE_OPERATORS_CHANNEL": self.channels["operators"].id,
            "PYTHONPATH": str(self.clock.folder),
        }
        shutil.copyfile(self.account.servers.ca_file, home / "ca.pem")
        write_secrets(home)

    def _open_github(self, stack):
        with _listening_on(GITHUB_PORT):
            self.github = stack.enter_context(GitHubServer())
        self.github.now = START - timedelta(days=1)
        self.repository = self.github.repository("acme/proxy")
        self.repository.open("Old issue", "From before the watch.")
        self.github.now = START

    def _open_notion(self, stack):
        with _listening_on(NOTION_PORT), mock.patch.object(workspace, "_numbers", itertools.count(10**9)):
            self.notion = stack.enter_context(NotionServer(lambda: START - timedelta(days=1)))
            self.board, self.todo = self.notion.board(), self.notion.board("Queue", columns=queue.QUEUE_COLUMNS)
            self.invoices = self.board.add("Invoice export", Stage="Doing")
            self.search = self.board.add("Faster search", Stage="Not started")
            self.first_job = self.todo.add("Supplier note", Status="Todo", Priority="High")
            self.first_job.write("Draft it, and comment")
            self.second_job = self.todo.add("Price list", Status="Todo", Priority="Low")
        self.notion.clock = self.clock

    def _open_mailbox(self, stack):
        with mock.patch.object(mail_servers, "free_port", itertools.count(FIRST_MAIL_PORT).__next__):
            self.account = stack.enter_context(MailServers()).account()
        self.account.unread_count()  # creates the folder
        for index in self.account.maildir.glob("dovecot*index*"):
            index.unlink()
        (self.account.maildir / "dovecot-uidlist").write_text(f"3 V{UIDVALIDITY} N1\n")
        self.deliver("Old mail", "From before the watch.", START - timedelta(days=1))

    def deliver(self, subject, text, at):
        name = subject.lower().replace(" ", "-")
        self.account.deliver(make_email(text, subject, date=at, message_id=f"<{name}@customer.example>"), at=at)

    def change_services(self, at):
        """Replay the changes that the stored watches have already reported."""
        self.github.now = at
        self.repository.open("Told issue", "It crashes.")
        self.deliver("Told mail", "We are leaving.", at)
        with mock.patch.object(self.notion, "clock", return_value=at):
            self.invoices.edit(Stage="Blocked 🚧")

    def answer(self, body):
        """Answer as the model: judge changes, draft contracts, and run the steps of tasks."""
        request = request_data(body)
        if "changes" in request:
            return scripted_judge(["A customer may leave"], action="reply", text="We are sorry.")(body)
        if "statements" in request or "notion.so" in request.get("brief", ""):
            return queue.scripted_task_model(body)
        name = next(
            (name for name, slack_channel in self.channels.items() if slack_channel.url in json.dumps(request)), None
        )
        if name is None:
            return {}
        url = self.channels[name].url
        if "state" not in request:
            actions = ["call shop"] if name == "proposing" else []
            return {"goal": f"Advise on {url}", "reads": [url], "actions": actions, "criteria": ["artifact: advice"]}
        third_step = {
            "asking": {"tool": "ask", "text": "How many do you need?"},
            "proposing": {"tool": "propose", "action": "call", "text": json.dumps({"source": url, "count": 2})},
        }
        steps = [
            {"tool": "read", "source": url},
            {"tool": "write", "name": "advice", "text": "Buy at 95."},
            third_step.get(name, {"tool": "write", "name": "advice", "text": "Buy two at 95."}),
        ]
        steps_used = request["state"]["used"]["steps"]
        return steps[steps_used] if steps_used < len(steps) else {"tool": "finish", "text": "The advice is written."}

    def show_lines(self, name, *lines):
        paragraphs = "".join(f"<p>{line}</p>" for line in lines)
        self.site.serve(self.channels[name].path, f"<html><body><h1>Desk lamp</h1>{paragraphs}</body></html>")

    def show_json(self, name, document):
        self.site.serve(self.channels[name].path, json.dumps(document), headers={"Content-Type": "application/json"})


def write_secrets(home):
    """Write the private key and tokens, which are not committed. They are derived, so every run gets the same."""
    keys = home / "keys"
    keys.mkdir(exist_ok=True, mode=0o700)
    key = Ed25519PrivateKey.from_private_bytes(hashlib.sha256(b"for tests only").digest())
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (keys / "signing.pem").write_bytes(pem)
    for role in ("bot", "worker", "executor"):
        (keys / f"{role}.token").write_text(hashlib.sha256(f"{role}, for tests only".encode()).hexdigest())


@contextmanager
def running_world(home, start):
    with ExitStack() as stack:
        yield World(stack, home, start)


def _lock_ports():
    """Bind the lock port, or return None while another test run is using the fixed ports."""
    with suppress(OSError):
        return socket.create_server(("127.0.0.1", LOCK_PORT))
    return None


def _listening_on(port):
    bind = socketserver.TCPServer.server_bind

    def bind_to_port(server):
        server.server_address = ("127.0.0.1", port)
        bind(server)

    return mock.patch.object(socketserver.TCPServer, "server_bind", bind_to_port)
