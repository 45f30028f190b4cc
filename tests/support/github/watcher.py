"""Runs a GitHub reader without the worker, and stores the result of each poll as a check would."""

from shared.integrations.github.config import GitHubConnection
from shared.integrations.github.reader import GitHubReader
from shared.watches import Spec


class GitHubWatcher:
    def __init__(
        self, github_server, source="github:acme/proxy", connection=None, list_own_writes=lambda _: (), **spec
    ):
        self.server = github_server
        self.spec = Spec(source=source, using="github", **spec)
        self.position = None
        self.items = []
        self.throttle_calls = 0
        self.reader = GitHubReader(
            GitHubConnection(**github_server.connection(**connection or {})), self._throttle, list_own_writes
        )
        self.reader.connection.check_can_read("github", self.spec)
        self.baseline = self.poll()

    def poll(self):
        before = len(self.server.requests)
        poll = self.reader.poll(self.spec, self.position, lambda: self.items[::-1], self.server.now)
        self.position = poll.position
        if poll.items_to_store is not None:
            self.items = poll.items_to_store
        self.statuses = [request.status for request in self.server.requests[before:]]
        return poll

    def poll_changes(self):
        return [(change.title, change.new) for change in self.poll().changes]

    def _throttle(self):
        self.throttle_calls += 1
