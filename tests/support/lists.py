"""A watch of a list that is evaluated in memory, and sample documents for it."""

import json
from datetime import UTC, datetime, timedelta

from bot.grammar import specs
from bot.grammar.parser import parse_edit, parse_sentence
from shared.config import Config
from shared.watches import AllowedAction
from worker.checks.evaluate import cursor_after_edit, evaluate_check
from worker.checks.state import Cursor
from worker.checks.triggers import evaluate_trigger
from worker.web.client import Document

URL = "https://api.example/list"
CONTEXT = specs.SpecContext("U01", Config(), lambda channel: (channel, False))


class ListWatch:
    def __init__(self, clauses, first=None, *, media_type=None, layout=None, url=URL, arguments=None):
        self.now = datetime(2027, 3, 22, 9, tzinfo=UTC)
        sentence = parse_sentence(f"{url} {clauses}", self.now, "UTC", escaped=False)
        self.spec = specs.new_spec(sentence, sentence.sources[0], "UTC", CONTEXT)
        self.url = url
        if layout:
            self.spec = self.spec.model_copy(update={"source": "tool:api/list", "using": "api"})
        if arguments:
            then = AllowedAction(action="call", connection="api", tool="act", arguments=arguments)
            self.spec = self.spec.model_copy(update={"then": then})
        self.media_type = media_type or "application/json"
        self.layout = layout
        self.cursor = None
        self.items = []
        self.check(first)

    def check(self, body, minutes=5):
        """Read this body, which is text or a JSON value. Return the changes that are reported."""
        self.now += timedelta(minutes=minutes)
        data = body if isinstance(body, bytes) else (body if isinstance(body, str) else json.dumps(body)).encode()
        document = Document(self.url, 200, {"content-type": self.media_type}, data, layout=self.layout)
        self.result = evaluate_check(self.spec, self.cursor, document, lambda: self.items[::-1], self.now)
        trigger = evaluate_trigger(self.spec, self.cursor, self.result, self.result.reading or "", self.now)
        self.cursor = Cursor.model_validate_json(trigger.cursor.replace(checked_at=self.now).model_dump_json())
        if self.result.items_to_store is not None:
            self.items = self.result.items_to_store
        return trigger.changes or []

    def told(self, body, **options):
        """Return what is reported in short: `+` for an item that came, `-` for one that went, `~` for an edit."""
        signs = {"appeared": "+", "gone": "-", "edited": "~"}
        return [
            signs[change.kind] + (change.title or change.old or change.new) for change in self.check(body, **options)
        ]

    def edit(self, clauses):
        earlier = self.spec
        self.spec = specs.edited_spec(parse_edit(clauses, self.now, "UTC", escaped=False), earlier, CONTEXT)
        assert self.spec.read_key == earlier.read_key
        self.cursor = cursor_after_edit(self.cursor, earlier, self.spec, lambda: self.items)


def alert(name, instance="a:9100", state="firing", value="1e+00", **labels):
    return {
        "labels": {"alertname": name, "instance": instance, "severity": "critical", **labels},
        "annotations": {"summary": f"{name} on {instance}"},
        "state": state,
        "activeAt": "2027-03-22T08:59:00.123456789Z",
        "value": value,
    }


def alerts(*listed):
    return {"status": "success", "data": {"alerts": list(listed)}}


def ticket(number, level="High", **fields):
    return {"key": f"OPS-{number}", "title": f"Ticket {number}", "level": level, **fields}
