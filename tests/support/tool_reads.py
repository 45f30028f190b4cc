"""Watches of read tools and of paged lists, checked by the real check worker."""

import json
from contextlib import closing, contextmanager

from bot import watches
from shared.protocol.mandates import Mandate
from shared.tables.watches import CheckRow
from shared.watches import Spec
from tests.support.checker import CheckHarness, InlineReaders
from tests.support.storage import Storage

TOKEN = "read-token-0123456789"


class ToolHarness(CheckHarness):
    """Has a connection called `api` to the site, with the tools that a test gives it."""

    def define(self, connection=None, **tools):
        settings = {"kind": "http", "url": self.site.url(), "users": "everyone", "read_token_env": "API_READ"}
        settings["tools"] = {name: {"effect": "read", "path": f"/{name}"} | tool for name, tool in tools.items()}
        changed = self.config.model_validate({"connections": {"api": settings | (connection or {})}})
        self.config.connections.update(changed.connections)

    def answer(self, path, value, status=200, **headers):
        body = value if isinstance(value, str | bytes) else json.dumps(value)
        return self.site.serve(path, body, status, {"Content-Type": "application/json"} | headers)

    def fetch(self, source="tool:api/list", **fields):
        return self.fetcher.fetch(1, _spec(source, **fields), None, {}).result(20)

    def fetch_json(self, source="tool:api/list", **fields):
        return json.loads(self.fetch(source, **fields).body)

    def add_spec(self, source="tool:api/list", **fields):
        spec = _spec(source, **fields)
        self.mandate = Mandate(id=next(self.ids), version=1, active=True, owner="U01", channel="C01", spec=spec)
        watches.create_watch(self.db, self.mandate, self.now, True)

    @property
    def last_cause(self):
        return max(self.all_rows(CheckRow), key=lambda check: (check.watch_id, check.number)).detail

    @property
    def paths(self):
        return [request.path for request in self.site.requests]


def _spec(source, **fields):
    return Spec.model_validate({"source": source, "using": "api" if source.startswith("tool:") else None} | fields)


@contextmanager
def tool_harness(tmp_path, site, monkeypatch):
    monkeypatch.setattr("worker.checks.paging.shared_parser_pool", InlineReaders)
    monkeypatch.setenv("API_READ", TOKEN)
    with closing(ToolHarness(Storage().main_database(tmp_path), site)) as harness:
        harness.define(list={})
        yield harness
