"""The real dispatcher and sweeps in this process, on a real database and a clock that the test moves."""

import itertools
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

from pydantic import TypeAdapter
from sqlmodel import select

from bot import terms, watches
from bot.sentences.parser import parse, parse_edit
from shared.checks import request_checks
from shared.config import Config
from shared.mandates import Mandate
from shared.outbox import Message
from shared.proposals import Request
from shared.settings import Settings
from shared.tables import Check, Outbox, Relay, Watch, open_main_database
from tests.support.waiting import eventually
from worker.dispatch import dispatch
from worker.fetching import Fetcher
from worker.judging import leases
from worker.judging.sittings import Sittings
from worker.models import Models
from worker.sweeps import Sweeper
from worker.web.guard import Guard


class InlineReaders:
    """Reads in the caller's thread and without limits, so that a sweep is complete when it returns."""

    def submit(self, prepare, *_):
        future = Future()
        future.set_result(prepare()())
        return future


class Rounds:
    def __init__(self, database, site, claude=None, readers=None, **config):
        self.db, self.site, self.now = open_main_database(database), site, datetime(2027, 3, 22, 9, tzinfo=UTC)
        self.url, self.ids, self.read = site.url("/page"), itertools.count(1), {Outbox: 0, Relay: 0}
        portal = {"kind": "http", "url": site.url(), "users": "everyone", "read_headers_env": {"Cookie": "PORTAL"}}
        self.config = Config.model_validate({"connections": {"portal": portal}} | config)
        self.asker = terms.Asker("U01", self.config, lambda channel: (channel, False))
        self.fetcher = Fetcher(self.db, Guard((ip_network("127.0.0.1/32"),)), self.config)
        self.sweeper = Sweeper(self.db, self.fetcher, clock=lambda: self.now, readers=readers or InlineReaders())
        model = (
            {"ANTHROPIC_API_KEY": claude.key, "ANTHROPIC_BASE_URL": claude.url}
            if claude
            else {"ANTHROPIC_API_KEY": None}
        )
        self.settings = Settings(**model)
        self.restart()

    def restart(self):
        self.models = Models(self.db, self.settings, self.config, lambda: self.now)
        self.sittings = Sittings(self.db, self.models, clock=lambda: self.now)

    def close(self):
        self.fetcher.close()
        self.db.engine.dispose()

    def add(self, clauses="", url=None, confirm=True):
        sentence = parse(f"{url or self.url} {clauses}", self.now, "UTC", escaped=False)
        spec = terms.new_spec(sentence, sentence.sources[0], "UTC", self.asker)
        self.mandate = Mandate(id=next(self.ids), version=1, active=True, owner="U01", channel="C01", spec=spec)
        watches.start(self.db, self.mandate, self.now, confirm)
        return self.mandate.id

    def watch(self, clauses, *answer, **options):
        """Returns what is told after the first check."""
        self.add(clauses)
        return self.check(*answer, **options)

    def edit(self, clauses):
        old = self.mandate
        spec = terms.edited_spec(parse_edit(clauses, self.now, "UTC", escaped=False), old.spec, self.asker)
        self.mandate = old.model_copy(update={"spec": spec, "version": old.version + 1})
        watches.edit(self.db, self.mandate, self.now)

    def serve(self, body, status=200, **headers):
        kind = "application/json" if body.startswith(("{", "[")) else "text/html"
        self.site.serve("/page", body, status, {"Content-Type": kind} | headers)

    def check(self, *answer, after=0, **headers):
        """Serve this, let some minutes pass, and check the last watch. Returns what is told."""
        if answer:
            self.serve(*answer, **headers)
        self.now += timedelta(minutes=after)
        request_checks(self.db, [self.mandate.id], self.now)
        return self.run()

    def lease(self):
        batches = []
        while dispatch(self.db, lambda *batch: batches.append(batch), self.now):
            pass
        return batches

    def run(self):
        while batches := self.lease():
            for batch in batches:
                self.sweeper.sweep(*batch)
            eventually(lambda: not any(watch.lease for watch in self.all(Watch)))
        while leases.dispatch(self.db, self.sittings.judge, self.now, room=4):
            pass
        return self._new(Outbox, "message", Message)

    def drafts(self):
        return self._new(Relay, "request", Request)

    def all(self, table):
        with self.db.read() as session:
            return session.exec(select(table).order_by(*table.__table__.primary_key)).all()

    @property
    def row(self):
        return self.all(Watch)[-1]

    @property
    def outcomes(self):
        return [check.outcome for check in self.all(Check)]

    def _new(self, table, column, kind):
        rows = self.all(table)[self.read[table] :]
        self.read[table] += len(rows)
        return [TypeAdapter(kind).validate_json(getattr(row, column)) for row in rows]


def kinds(messages):
    return [message.kind for message in messages]
