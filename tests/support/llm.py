"""A harness for the real `LlmClient`, with the stand-in server, a real database and a clock that the test controls."""

from datetime import UTC, datetime, timedelta
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from sqlmodel import select

from shared.config import Config
from shared.settings import Settings
from shared.tables import open_main_database
from shared.tables.spending import ModelCall
from worker.llm.client import LlmClient
from worker.llm.types import Payer, Prompt

OPUS = "claude-opus-5-5"
SONNET = "claude-sonnet-5-6"
HAIKU = "claude-haiku-5-5"
START = datetime(2027, 3, 22, 9, tzinfo=UTC)
PAYER = Payer("U01", 7)


class Step(BaseModel):
    action: Literal["none", "reply"] = "none"


class Answer(BaseModel):
    tell: bool
    reason: str = Field("", max_length=200)
    confidence: float = Field(1, ge=0, le=1)
    steps: list[Step] | None = None


def prompt(*parts, system="Judge the change. " * 200, **options):
    return Prompt("judge", "v1", system, parts or ("The price fell.", "Tell of prices."), Answer, **options)


class LlmHarness:
    def __init__(self, url, claude):
        self.url = url
        self.db = open_main_database(url)
        self.claude = claude
        self.now = START
        claude.clock = lambda: self.now.timestamp()
        self.local_servers = {"local": {"url": f"{claude.url}/v1", "model": "small"}}
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.db.engine.dispose()

    def configure(self, budgets=None, key=None, url=None, **models):
        """Restart with these settings."""
        key = self.claude.key if key is None else key
        self.settings = Settings(ANTHROPIC_API_KEY=key, ANTHROPIC_BASE_URL=url or self.claude.url)
        self.config = Config.model_validate({"models": models, "budgets": budgets or {}})
        self.models = LlmClient(self.db, self.settings, self.config, lambda: self.now)

    def wait(self, **duration):
        self.now += timedelta(**duration)

    def ask(self, request=None, payer=PAYER, **options):
        return self.models.ask(request or prompt(), payer, **options)

    def ask_expecting(self, error_type, *args, **options):
        with pytest.raises(error_type) as raised:
            self.ask(*args, **options)
        return raised.value

    def calls(self):
        with self.db.read() as session:
            return session.exec(select(ModelCall).order_by(ModelCall.id)).all()

    def record_spending(self, cost, payer=PAYER, **row):
        defaults = {"at": self.now, "purpose": "judge", "model": OPUS, "prompt_version": "v1", "outcome": "answered"}
        with self.db.write() as session:
            session.add(ModelCall(owner=payer.owner, watch_id=payer.watch, cost=cost, **defaults | row))
