"""A GitHub watch without the sweep round it: it stores what each poll gives, as a check would."""

from shared.connections.github import GithubConnection
from shared.watches import Spec
from worker.services.github import Github


class Watching:
    def __init__(self, hub, source="github:acme/proxy", connection=None, written=lambda _: (), **spec):
        self.hub, self.spec, self.position, self.items = hub, Spec(source=source, using="github", **spec), None, []
        self.turns = 0
        self.service = Github(GithubConnection(**hub.connection(**connection or {})), self._turn, written)
        self.service.connection.check_reads("github", self.spec)
        self.baseline = self.poll()

    def poll(self):
        before = len(self.hub.requests)
        poll = self.service.poll(self.spec, self.position, lambda: self.items[::-1], self.hub.now)
        self.position, self.items = poll.position, self.items if poll.keep is None else poll.keep
        self.statuses = [seen.status for seen in self.hub.requests[before:]]
        return poll

    def news(self):
        return [(change.title, change.new) for change in self.poll().changes]

    def _turn(self):
        self.turns += 1
