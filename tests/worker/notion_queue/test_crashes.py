"""Four workers and two watches on one board, with steps that crash or stall at any point."""

import random
import threading
from collections import Counter

import pytest
import sqlalchemy as sa

from shared.tasks import ENDED_STATES
from tests.support.notion import queue
from tests.support.storage import Storage
from worker.notion_queue import leases

# Each row takes most of a second. Each part of the system must crash at least MIN_CRASHES times.
ROWS = 50
MIN_CRASHES = 3
TEXTS = ["comment", "comment", "comment, then garble", "comment forgetfully, then garble", "refuse"]


class Crash(BaseException):
    """Simulates a kill. It is not an Exception, so nothing catches it."""


class Chaos:
    """Runs the parts of the system in random order, and crashes some at a random query, commit or gate call."""

    def __init__(self, harness, seed):
        self.harness = harness
        self.random = random.Random(seed)
        self.counts = Counter()
        self.working = 0
        self.countdown = None
        harness.gate_client.around = self.at_the_gate
        for event in ("before_cursor_execute", "commit"):
            sa.event.listen(harness.db.engine, event, lambda *_: self.maybe_crash())

    def maybe_crash(self):
        if self.countdown is not None and threading.current_thread() is threading.main_thread():
            self.countdown -= 1
            if self.countdown < 0:
                self.countdown = None
                raise Crash

    def at_the_gate(self):
        """Sometimes stall this worker past its lease, while up to three others continue."""
        self.maybe_crash()
        if self.working < 4 and self.random.random() < (0.01 if self.working == 1 else 0.05):
            countdown = self.countdown
            self.countdown = None
            self.counts["stalls"] += 1
            self.harness.wait(seconds=leases.LEASE_DURATION.total_seconds() + 1)
            self.run_round()
            self.run_round()
            self.countdown = countdown

    def run_round(self):
        self.working += 1
        for part in self.random.sample(self.harness.steps, len(self.harness.steps)):
            points = 4 if part == self.harness.execute else 16  # before and after its claim and its report
            self.countdown = self.random.randrange(points) if self.random.random() < 0.15 else None
            try:
                part()
            except Crash:
                self.counts[part.__name__] += 1
            self.countdown = None
        self.working -= 1


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_no_action_happens_twice_with_four_workers_and_crashes(tmp_path, monkeypatch):
    with queue.queue_harness(tmp_path, Storage(), monkeypatch, queue={"retries": 5}) as harness:
        board = harness.notion.board(columns=queue.QUEUE_COLUMNS)
        notion = harness.notion
        for number in range(ROWS):
            board.add(f"Row {number}", Status="Todo").write(TEXTS[number % 5] if number < 20 else "draft")
        for skip in (3, 11, 17):
            notion.drop("PATCH /v1/pages", skip=skip)
            notion.drop("PATCH /v1/blocks", skip=skip)
        notion.drop("POST /v1/comments", skip=2)
        harness.watch(board)
        harness.watch(board)
        chaos = Chaos(harness, seed=7)
        pause = 0
        before = None
        for _ in range(5000):
            chaos.run_round()
            progress = len(notion.writes), len(harness.claude.requests)
            pause = min(pause * 1.5, 3600) if progress == before else 4
            before = progress
            harness.wait(seconds=pause)
            if pause > 60 and {row["Status"] for row in board.pages} <= {"Complete", "Failed"}:
                break
        harness.gate_client.around = lambda: None
        harness.run(minutes=2)

        for part in ("step_queue", "relay", "execute", "step_tasks", "stalls"):
            assert chaos.counts[part] >= MIN_CRASHES, chaos.counts
        assert {assignment.stage for assignment in harness.assignments} == {"ended"}
        assert {task.state for task in harness.tasks} == set(ENDED_STATES)
        assert {assignment.watch for assignment in harness.assignments} == {1, 2}
        unknown = [card.proposal.action for card in harness.cards("UNKNOWN")]
        for row in board.pages:
            # An executor that died before it wrote leaves an unknown outcome, which is not tried again.
            lost = any((action.type, action.page) == ("notion_comment", row.hex) for action in unknown)
            expected = 1 if "comment" in row.body[0] else 0
            assert len(row.comments) in ({expected, 0} if lost else {expected})
            runs = [
                assignment.ending
                for assignment in harness.assignments
                if assignment.page == row.hex and assignment.ending in ("complete", "failed")
            ]
            assert runs == [row["Status"].lower()]
            assert len(row.body) <= 2
            assert row["ClaimExpiresAt"] is None
            assert (row["Status"] == "Failed") == ("refuse" in row.body or "forgetfully" in row.body[0])
        # A result is missing only if the executor died while writing it, and then people are notified.
        assert sum(len(row.body) == 1 for row in board.pages) <= len(harness.gate.notices("unknown"))
