"""Write a small home in the current format: python -m tests.stored.make tests/stored/NAME

`first` was written by this script at commit f15dc81, with the first release's schema. It must never be regenerated: use
a new name to store a later release's home. The tests do not run this script.
"""

import json
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from shared.values import utcnow
from tests.support.gate import APPROVER
from tests.support.llm_answers import rss_feed, scripted_judge
from tests.support.llm_server import ClaudeServer
from tests.support.system import configured_system
from tests.support.waiting import eventually


def run_scenario(system):
    done = system.new_channel()
    waiting = system.new_channel()
    judged = system.new_channel()
    system.slack.press(APPROVER, done.watch_until_proposed(), "approve")
    done.card(saying="Done")
    system.slack.press(APPROVER, waiting.watch_until_proposed("call board"), "approve")
    waiting.card(saying="Needs 1 more")
    system.site.serve(judged.path, rss_feed("One"))
    number = judged.watch(f'{judged.url} if "the customer may leave" named "Tickets" every weekday at 9am')
    system.site.serve(judged.path, rss_feed("We are leaving", "Thanks", "One"))
    judged.command(f"check {number}")
    judged.press(judged.wait_for_post("alert"), "Useful")
    judged.command("digest weekdays at 9am")
    eventually(lambda: not system.sql("SELECT 1 FROM parcel WHERE due_at IS NOT NULL", gate=True))
    return system.cli("receipt", done.orders()[0].json["id"]).stdout


def make(target):
    with tempfile.TemporaryDirectory() as home, ClaudeServer() as claude, configured_system(Path(home)) as system:
        claude.answer = scripted_judge(points=["A customer may leave"])
        system.env |= {"ANTHROPIC_API_KEY": claude.key, "ANTHROPIC_BASE_URL": claude.url}
        system.start()
        receipt = run_scenario(system)
        system.stop()
        (target / "keys").mkdir(parents=True)
        for name in ("watchgate.toml", "keys/public.json"):
            shutil.copyfile(system.home / name, target / name)
        (target / "receipt.json").write_text(receipt)
        rows = {}
        for name in ("watchgate.db", "gate.db"):
            with closing(sqlite3.connect(system.home / name)) as db:
                db.execute("VACUUM INTO ?", (str(target / name),))
                tables = [table for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
                rows[name] = {
                    table: db.execute(f'SELECT count(*) FROM "{table}"').fetchone()[0] for table in sorted(tables)
                }
        (target / "about.json").write_text(json.dumps({"at": utcnow().isoformat(), "rows": rows}, indent=2) + "\n")


if __name__ == "__main__":
    make(Path(sys.argv[1]))
