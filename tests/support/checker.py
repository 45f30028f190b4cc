"""The real dispatcher and check worker in this process, on a real database and a clock that the test moves."""

import itertools
import json
from concurrent.futures import Future
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

from pydantic import TypeAdapter
from sqlmodel import select

from bot import watches
from bot.grammar import specs
from bot.grammar.parser import parse_edit, parse_sentence
from shared.config import Config
from shared.jobs.check_requests import request_checks
from shared.jobs.outbox import OutboxMessage
from shared.protocol.mandates import Mandate
from shared.protocol.proposals import WorkerRequest
from shared.settings import Settings
from shared.tables import open_main_database
from shared.tables.queues import GateRequestRow, Outbox
from shared.tables.watches import CheckRow, Watch
from tests.support.waiting import eventually
from worker.checks.batch import CheckWorker
from worker.checks.dispatch import dispatch_batch
from worker.checks.fetch import Fetcher
from worker.judging.runner import JudgeWorker
from worker.llm.client import LlmClient
from worker.web.guard import AddressGuard


class InlineReaders:
    """A parser pool that works in the caller's thread and without limits, so that a batch is done when it returns."""

    def submit(self, prepare, *_):
        future = Future()
        future.set_result(prepare()())
        return future


class CheckHarness:
    def __init__(self, database, site, claude=None, readers=None, **config):
        self.db = open_main_database(database)
        self.site = site
        self.now = datetime(2027, 3, 22, 9, tzinfo=UTC)
        self.url = site.url("/page")
        self.ids = itertools.count(1)
        self.rows_seen = {Outbox: 0, GateRequestRow: 0}
        portal = {"kind": "http", "url": site.url(), "users": "everyone", "read_headers_env": {"Cookie": "PORTAL"}}
        self.config = Config.model_validate({"connections": {"portal": portal}} | config)
        self.requester = specs.SpecContext("U01", self.config, lambda channel: (channel, False))
        self.fetcher = Fetcher(self.db, AddressGuard((ip_network("127.0.0.1/32"),)), self.config)
        self.check_worker = CheckWorker(
            self.db, self.fetcher, clock=lambda: self.now, parser_pool=readers or InlineReaders()
        )
        model = (
            {"ANTHROPIC_API_KEY": claude.key, "ANTHROPIC_BASE_URL": claude.url}
            if claude
            else {"ANTHROPIC_API_KEY": None}
        )
        self.settings = Settings(**model)
        self.restart()

    def restart(self):
        self.models = LlmClient(self.db, self.settings, self.config, lambda: self.now)
        self.judge_worker = JudgeWorker(self.db, self.models, clock=lambda: self.now)

    def close(self):
        self.fetcher.close()
        self.db.engine.dispose()

    def add(self, clauses="", url=None, confirm=True):
        sentence = parse_sentence(f"{url or self.url} {clauses}", self.now, "UTC", escaped=False)
        spec = specs.new_spec(sentence, sentence.sources[0], "UTC", self.requester)
        self.mandate = Mandate(id=next(self.ids), version=1, active=True, owner="U01", channel="C01", spec=spec)
        watches.create_watch(self.db, self.mandate, self.now, confirm)
        return self.mandate.id

    def watch(self, clauses, *response, **options):
        """Add a watch and check it once. Return the messages queued for Slack."""
        self.add(clauses)
        return self.check(*response, **options)

    def edit(self, clauses):
        old = self.mandate
        spec = specs.edited_spec(parse_edit(clauses, self.now, "UTC", escaped=False), old.spec, self.requester)
        self.mandate = old.model_copy(update={"spec": spec, "version": old.version + 1})
        watches.update_watch(self.db, self.mandate, self.now)

    def forget_reader_version(self):
        """Make the last watch's cursor look like one from before cursors had a version."""
        with self.db.write() as session:
            watch = session.get_one(Watch, self.watch_row.id)
            cursor = json.loads(watch.cursor)
            del cursor["reader_version"]
            watch.cursor = json.dumps(cursor)

    def serve(self, body, status=200, **headers):
        kind = "application/json" if body.startswith(("{", "[")) else "text/html"
        self.site.serve("/page", body, status, {"Content-Type": kind} | headers)

    def check(self, *response, after=0, **headers):
        """Serve this response, let `after` minutes pass, and check the last watch. Return the new messages."""
        if response:
            self.serve(*response, **headers)
        self.now += timedelta(minutes=after)
        request_checks(self.db, [self.mandate.id], self.now)
        return self.run()

    def lease_batches(self):
        batches = []
        while dispatch_batch(self.db, lambda *batch: batches.append(batch), self.now):
            pass
        return batches

    def run(self):
        while batches := self.lease_batches():
            for batch in batches:
                self.check_worker.check_batch(*batch)
            eventually(lambda: not any(watch.lease for watch in self.all_rows(Watch)))
        while self.judge_worker.lease.dispatch(self.judge_worker.judge, self.now, limit=4):
            pass
        return self._new_rows(Outbox, "message", OutboxMessage)

    def drafts(self):
        return self._new_rows(GateRequestRow, "request", WorkerRequest)

    def all_rows(self, table):
        with self.db.read() as session:
            return session.exec(select(table).order_by(*table.__table__.primary_key)).all()

    @property
    def watch_row(self):
        return self.all_rows(Watch)[-1]

    @property
    def outcomes(self):
        return [check.outcome for check in self.all_rows(CheckRow)]

    def _new_rows(self, table, column, kind):
        rows = self.all_rows(table)[self.rows_seen[table] :]
        self.rows_seen[table] += len(rows)
        return [TypeAdapter(kind).validate_json(getattr(row, column)) for row in rows]


def message_kinds(messages):
    return [message.kind for message in messages]
