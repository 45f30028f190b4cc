"""A GitHub watch without the sweep round it: it stores what each poll gives, as a check would."""

from shared.integrations.github.config import GitHubConnection
from shared.integrations.github.reader import GitHubReader
from shared.watches import Spec


class GitHubWatcher:
    def __init__(self, github_server, source="github:acme/proxy", connection=None, written=lambda _: (), **spec):
        self.hub = github_server
        self.spec = Spec(source=source, using="github", **spec)
        self.position = None
        self.items = []
        self.throttle_calls = 0
        self.reader = GitHubReader(
            GitHubConnection(**github_server.connection(**connection or {})), self._throttle, written
        )
        self.reader.connection.check_can_read("github", self.spec)
        self.baseline = self.poll()

    def poll(self):
        before = len(self.hub.requests)
        poll = self.reader.poll(self.spec, self.position, lambda: self.items[::-1], self.hub.now)
        self.position, self.items = poll.position, self.items if poll.items_to_store is None else poll.items_to_store
        self.statuses = [seen.status for seen in self.hub.requests[before:]]
        return poll

    def poll_changes(self):
        return [(change.title, change.new) for change in self.poll().changes]

    def _throttle(self):
        self.throttle_calls += 1
