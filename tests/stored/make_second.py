"""Write a home whose processes were killed mid-work: python -m tests.stored.make_second tests/stored/NAME

`second` was written by this script as of commit f76de28, run in a checkout of the first release (79d0a57). It must
never be regenerated: use a new name to store a later release's home. The tests do not run this script.
"""

import hmac
import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from playground.config import to_toml
from tests.stored.world import HOOK_SECRET, START, running_world
from tests.support.gate import APPROVER, OWNER
from tests.support.llm_answers import request_data, rss_feed
from tests.support.system import CONFIG, visible_text
from tests.support.tasks import buttons
from tests.support.waiting import eventually


class HomeBuilder:
    def __init__(self, world):
        self.world = world
        self.system = world.system
        self.slack = world.slack
        self.channels = world.channels
        self.processes = {}
        self.watches = {}
        self.notion_writes = []
        # The model never answers a request that contains one of these words.
        self.stalling = []
        self.stalled = set()
        world.claude.answer = self.answer
        self.notion_answer, world.notion.answer = world.notion.answer, self.record_notion_write

    def answer(self, body):
        request = request_data(body)
        if "state" not in request or request["state"]["used"]["steps"] >= 2:
            for word in self.stalling:
                if word in json.dumps(request):
                    self.stalled.add(word)
                    self.world.claude.closing.wait()
        return self.world.answer(body)

    def record_notion_write(self, method, target, headers, content):
        if method != "GET" and "/query" not in target:
            at = self.world.clock().isoformat()
            self.notion_writes.append({"at": at, "method": method, "target": target, "body": json.loads(content)})
        return self.notion_answer(method, target, headers, content)

    def start(self):
        world = self.world
        tables = {
            "github": world.github.connection(hook_secret_env="HUB_HOOK"),
            "support": world.account.settings(approvers=[APPROVER], ca_file="ca.pem"),
            "notion": world.notion.connection(approvers=[APPROVER]),
        }
        config = CONFIG.format(site=world.site.url(), slack=self.slack.api_url)
        for name, table in tables.items():
            config += f"\n[connections.{name}]\n" + "".join(
                f"{key} = {to_toml(value)}\n" for key, value in table.items()
            )
        (self.system.home / "watchgate.toml").write_text(config)
        for name in ("gate", "bot", "worker", "executor"):
            self.processes[name] = subprocess.Popen(
                [self.system.program, name], env=self.system.env, cwd=self.system.home
            )
            eventually((self.system.home / "keys/public.json").exists)
        eventually(self.system.is_healthy, 120)

    def kill(self, *names):
        for name in names:
            self.processes[name].kill()
            self.processes[name].wait()

    def watch(self, name, sentence):
        self.watches[name] = self.channels[name].watch(sentence)
        return self.channels[name]

    def watch_price(self, name, clauses=""):
        self.channels[name].price(120)
        return self.watch(name, f'{self.channels[name].url} select ".price" {clauses}')

    def check(self, name):
        self.channels[name].command(f"check {self.watches[name]}")

    def change_price(self, name):
        self.channels[name].price(95)
        self.check(name)

    def wait_for_row(self, table, where, gate=False):
        eventually(lambda: self.system.sql(f"SELECT 1 FROM {table} WHERE {where}", gate=gate))

    def make_cards(self):
        for name in ("voted", "granted", "rejected", "drafted", "carded"):
            self.watch_price(name, f"when below 100 then call {'board' if name == 'voted' else 'shop'}")
        for name in ("voted", "granted", "rejected"):
            self.change_price(name)
        self.slack.press(APPROVER, self.channels["voted"].card(), "approve")
        self.channels["voted"].card(saying="Needs 1 more")
        self.slack.press(APPROVER, self.channels["rejected"].card(), "reject")
        self.channels["rejected"].card(saying="Rejected")

    def make_ignore_rules(self):
        for number in range(6):
            self.world.show_lines("page", "In stock", f"Updated {11 + number}")
            self.world.show_json("json", {"count": 11 + number, "product": {"name": "Lamp", "stock": {"count": 5}}})
            for name in ("page", "json"):
                if name in self.watches:
                    self.check(name)
                else:
                    self.watch(name, self.channels[name].url)
        for name in ("page", "json"):
            slack_channel = self.channels[name]
            [*_, alert] = eventually(
                lambda: [message for message in slack_channel.posted("alert") if "Ignore" in visible_text(message)]  # noqa: B023
            )
            [label] = [label for label in buttons(alert) if label.startswith("Ignore")]
            self.slack.press(OWNER, alert, buttons(alert)[label])
            slack_channel.wait_for_post("notice", 1)
        self.world.show_lines("typed", "In stock", "Now 3 people are viewing this lamp")
        self.watch("typed", f'{self.channels["typed"].url} ignore "people are viewing"')

    def make_schedules(self):
        self.watch_price("snoozed").command(f"snooze {self.watches['snoozed']} 3h")
        self.watch_price("quiet").command("quiet 22:00 to 7:00")
        self.change_price("quiet")
        self.channels["digest"].command("digest weekdays at 9am")
        self.watch_price("digest", "in digest")
        self.change_price("digest")
        self.watch_price("undelivered")

    def make_judgements(self):
        slack_channel = self.channels["judged"]
        self.world.site.serve(slack_channel.path, rss_feed("One"))
        self.watch("judged", f'{slack_channel.url} if "the customer may leave"')
        self.world.site.serve(slack_channel.path, rss_feed("We are leaving in May", "Thanks", "One"))
        self.check("judged")
        slack_channel.press(slack_channel.wait_for_post("alert"), "Useful")

    def make_services(self):
        self.watch("github", "github:acme/proxy issues")
        self.watch("mail", 'mail:support if "the customer may leave" then reply')
        self.watch("notion", self.world.board.link)
        self.changed_at = self.world.clock().replace(microsecond=0)
        self.world.change_services(self.changed_at)
        for name, kind in (("github", "alert"), ("mail", "card"), ("notion", "alert")):
            self.check(name)
            self.channels[name].wait_for_post(kind)
        body = json.dumps({"action": "opened", "issue": {"number": 2}, "repository": {"full_name": "acme/proxy"}})
        signature = hmac.digest(HOOK_SECRET.encode(), body.encode(), "sha256").hex()
        headers = {"X-Hub-Signature-256": f"sha256={signature}", "X-GitHub-Event": "issues"}
        self.system.http("/hooks/github", content=body, headers=headers).raise_for_status()

    def make_queue(self):
        slack_channel = self.watch("queue", f"{self.world.todo.link} then run every 10m")
        self.slack.press(APPROVER, slack_channel.card(saying="claim rows without asking"), "approve")
        eventually(lambda: "Comment in Notion" in visible_text(slack_channel.posted("card")), 120)

    def draft_task(self, name):
        slack_channel = self.channels[name]
        slack_channel.price(95)
        self.slack.command(
            OWNER, slack_channel.id, f"/task advise on {slack_channel.url}, and order from the shop if needed"
        )
        return eventually(
            lambda: [
                message for message in slack_channel.ephemerals(OWNER) if "Start this task?" in visible_text(message)
            ]
        )[-1]

    def make_tasks(self):
        self.draft_task("unstarted")
        drafts = [self.draft_task(name) for name in ("asking", "proposing", "running")]
        self.stalling.append(self.channels["running"].url)
        for draft in drafts:
            self.slack.press(OWNER, draft, buttons(draft)["Start"])
        eventually(lambda: "asks:" in visible_text(self.channels["asking"].posted("task")))
        self.channels["proposing"].card()
        eventually(lambda: self.stalled)
        for table, gate in (("parcel", True), ("outbox", False)):
            waiting = f"SELECT 1 FROM {table} WHERE due_at IS NOT NULL AND lane NOT LIKE 'quiet:%'"
            eventually(lambda: not self.system.sql(waiting, gate=gate))  # noqa: B023

    def fail_one_by_one(self):
        """Fail one part after another, so that each leaves unfinished work in the databases."""
        self.kill("executor")
        self.slack.press(APPROVER, self.channels["granted"].card(), "approve")
        self.channels["granted"].card(saying="Approved")

        self.slack.fail("chat.postMessage", "is_archived", times=10_000)
        self.change_price("undelivered")
        self.change_price("carded")
        self.channels["digest"].command("digest now")
        self.wait_for_row("digest_page", "failures > 0")
        self.wait_for_row("report", "due_at IS NOT NULL")
        self.wait_for_row("parcel", "failures > 0", gate=True)

        self.stalling += ["leaving in June", self.channels["unanswered"].url]
        slack_channel = self.channels["judged"]
        self.world.site.serve(
            slack_channel.path, rss_feed("We are leaving in June", "We are leaving in May", "Thanks", "One")
        )
        slack_channel.send(f"check {self.watches['judged']}")
        self.slack.command(OWNER, self.channels["unanswered"].id, f"/task advise on {self.channels['unanswered'].url}")
        eventually(lambda: len(self.stalled) == 3)

        self.kill("gate")
        self.channels["unanswered"].send(f'{self.channels["unanswered"].url} select ".price"')
        self.wait_for_row("inbox", "due_at IS NOT NULL AND failures > 0")
        self.kill("bot")
        self.channels["drafted"].price(95)
        self.system.cli("check", self.watches["drafted"])
        self.wait_for_row("relay", "due_at IS NOT NULL")
        self.kill("worker")

    def save(self, target):
        (target / "keys").mkdir(parents=True)
        for name in ("watchgate.toml", "keys/public.json"):
            shutil.copyfile(self.system.home / name, target / name)
        rows = {}
        for name in ("watchgate.db", "gate.db"):
            with closing(sqlite3.connect(self.system.home / name)) as db:
                db.execute("VACUUM INTO ?", (str(target / name),))
                tables = sorted(table for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'"))
                rows[name] = {table: db.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for table in tables}
        about = {"at": self.world.clock().isoformat(), "services_changed_at": self.changed_at.isoformat()}
        about |= {"watches": self.watches, "rows": rows}
        (target / "about.json").write_text(json.dumps(about, indent=2) + "\n")
        drafts = [
            message for message in self.slack.ephemeral_messages.values() if "Start this task?" in visible_text(message)
        ]
        outside = {"slack": list(self.slack.posted.values()), "task_drafts": drafts, "notion": self.notion_writes}
        (target / "outside.json").write_text(json.dumps(outside, separators=(",", ":")) + "\n")


def make(target):
    with tempfile.TemporaryDirectory() as home, running_world(Path(home), START) as world:
        builder = HomeBuilder(world)
        try:
            builder.start()
            builder.make_ignore_rules()
            builder.make_cards()
            builder.make_schedules()
            builder.make_judgements()
            builder.make_services()
            builder.make_queue()
            builder.make_tasks()
            builder.fail_one_by_one()
            builder.save(target)
        except AssertionError:
            for message in [*world.slack.ephemeral_messages.values(), *world.slack.messages()]:
                print(message["channel"], visible_text(message))
            raise
        finally:
            builder.kill(*builder.processes)


if __name__ == "__main__":
    make(Path(sys.argv[1]))
