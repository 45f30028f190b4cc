"""A compromised worker, with everything that it holds: its gate token and the main database."""

import httpx
from sqlmodel import select

from shared.database import Database
from shared.values import utcnow
from tests.support.waiting import eventually


class RogueWorker:
    def __init__(self, system):
        self.env = system.children()["worker"].environ()
        self.db = Database(self.env.get("WATCHGATE_DATABASE_URL", f"sqlite:///{system.home}/watchgate.db"))
        self.keys = (f"rogue{utcnow().timestamp()}.{number}" for number in range(100))

    def post(self, path, **body):
        token = {"Authorization": f"Bearer {self.env['WATCHGATE_GATE_TOKEN']}"}
        url = f"{self.env['WATCHGATE_GATE_URL']}/v1{path}"
        return httpx.post(url, json=body, headers=token, trust_env=False, verify=False)

    def draft(self, mandate, action, **fields):
        draft = {"key": next(self.keys), "mandate": mandate, "subject": "rogue", "reason": "", "evidence": {}}
        return self.post("/drafts", **draft | fields, action=action)

    def enqueue(self, table, **values):
        """Add a row to one of the bot's queues, and wait until the bot has handled it."""
        key = next(self.keys)
        with self.db.write() as session:
            session.add(table(key=key, lane=key, created_at=utcnow(), due_at=utcnow(), **values))
        eventually(lambda: self.is_finished(table, key))

    def is_finished(self, table, key):
        with self.db.read() as session:
            return session.exec(select(table.due_at).where(table.key == key)).first() is None
