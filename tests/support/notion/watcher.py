"""A Notion watch with nothing around it: its position and copy are kept as a sweep would keep them."""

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
    def __init__(self, notion, thing, settings=None, written=lambda _: (), **spec):
        self.notion = notion
        self.position = None
        self.items = []
        self.loads = 0
        self.throttle_calls = []
        self.spec = Spec(source=thing.link, using="notion", **spec)
        connection = NotionConnection(**notion.connection(**settings or {}))
        self.reader = NotionReader(connection, lambda: self.throttle_calls.append(1), written)
        self.baseline = self.poll()

    def load_items(self):
        self.loads += 1
        return sorted(self.items, key=lambda item: item.id)

    def poll(self):
        self.last = self.reader.poll(self.spec, self.position, self.load_items, self.notion.now)
        self.position, self.items = (
            self.last.position,
            self.items if self.last.items_to_store is None else self.last.items_to_store,
        )
        return self.last

    def poll_changes(self):
        return [f"{one.title}: {' → '.join(filter(None, (one.old, one.new)))}" for one in self.poll().changes]
