"""A Notion watch without a worker or database. It keeps its position and items in memory between polls."""

from contextlib import contextmanager

from shared.integrations.notion.config import NotionConnection
from shared.integrations.notion.reader import NotionReader
from shared.watches import Condition, Spec
from tests.support.notion import NotionServer


@contextmanager
def running_notion(monkeypatch, clock):
    with NotionServer(clock) as notion:
        for name, token in notion.environment.items():
            monkeypatch.setenv(name, token)
        yield notion


def moves_condition(*to, origin=None):
    return Condition(test="moves", words=to, origin=origin)


class NotionWatcher:
    def __init__(self, notion, target, settings=None, written=lambda _: (), **spec):
        self.notion = notion
        self.position = None
        self.items = []
        self.loads = 0
        self.throttle_calls = []
        self.spec = Spec(source=target.link, using="notion", **spec)
        connection = NotionConnection(**notion.connection(**settings or {}))
        self.reader = NotionReader(connection, lambda: self.throttle_calls.append(1), written)
        self.baseline = self.poll()

    def load_items(self):
        self.loads += 1
        return sorted(self.items, key=lambda item: item.id)

    def poll(self):
        self.last = self.reader.poll(self.spec, self.position, self.load_items, self.notion.now)
        self.position = self.last.position
        if self.last.items_to_store is not None:
            self.items = self.last.items_to_store
        return self.last

    def poll_changes(self):
        return [
            f"{change.title}: {' → '.join(filter(None, (change.old, change.new)))}" for change in self.poll().changes
        ]
