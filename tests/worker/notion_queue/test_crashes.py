"""Four workers and two watches on one board, with steps cut off or held up at any point."""

import random
import threading
from collections import Counter

import pytest
import sqlalchemy as sa

from shared.tasks import ENDED_STATES
from tests.support.notion import queue
from tests.support.storage import Storage
from worker.notion_queue import leases

# A card takes most of a second. Each part of the work is to be cut off at least so often.
CARDS = 50
MIN_CRASHES = 3
TEXTS = ["comment", "comment", "comment, then garble", "comment forgetfully, then garble", "refuse"]


class Crash(BaseException):
    """As a kill, nothing catches it."""


class Chaos:
    def __init__(self, shop, seed):
        self.shop = shop
        self.random = random.Random(seed)
        self.counts = Counter()
        self.working = 0
        self.fuse = None
        shop.gate_client.around = self.at_the_gate
        for event in ("before_cursor_execute", "commit"):
            sa.event.listen(shop.db.engine, event, lambda *_: self.burn())

    def burn(self):
        if self.fuse is not None and threading.current_thread() is threading.main_thread():
            self.fuse -= 1
            if self.fuse < 0:
                self.fuse = None
                raise Crash

    def at_the_gate(self):
        """A worker stalls past its lease, while up to three others go on."""
        self.burn()
        if self.working < 4 and self.random.random() < (0.01 if self.working == 1 else 0.05):
            fuse = self.fuse
            self.fuse = None
            self.counts["stalls"] += 1
            self.shop.wait(seconds=leases.LEASE_DURATION.total_seconds() + 1)
            self.turn(), self.turn()
            self.fuse = fuse

    def turn(self):
        self.working += 1
        for part in self.random.sample(self.shop.steps, len(self.shop.steps)):
            points = 4 if part == self.shop.execute else 16  # before and after its claim and its report
            self.fuse = self.random.randrange(points) if self.random.random() < 0.15 else None
            try:
                part()
            except Crash:
                self.counts[part.__name__] += 1
            self.fuse = None
        self.working -= 1


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_with_four_workers_and_crashes_no_cards_action_happens_twice(tmp_path, monkeypatch):
    with queue.queue_harness(tmp_path, Storage(), monkeypatch, queue={"retries": 5}) as shop:
        board = shop.notion.board(columns=queue.QUEUE_COLUMNS)
        notion = shop.notion
        for number in range(CARDS):
            board.add(f"Card {number}", Status="Todo").write(TEXTS[number % 5] if number < 20 else "draft")
        for skip in (3, 11, 17)[: CARDS // 6]:
            notion.drop("PATCH /v1/pages", skip=skip), notion.drop("PATCH /v1/blocks", skip=skip)
        notion.drop("POST /v1/comments", skip=2)
        shop.watch(board), shop.watch(board)
        chaos = Chaos(shop, seed=7)
        pause = 0
        before = None
        for _ in range(5000):
            chaos.turn()
            progress = len(notion.writes), len(shop.claude.requests)
            pause = min(pause * 1.5, 3600) if progress == before else 4
            before = progress
            shop.wait(seconds=pause)
            if pause > 60 and {card["Status"] for card in board.pages} <= {"Complete", "Failed"}:
                break
        shop.gate_client.around = lambda: None
        shop.run(minutes=2)

        assert min(chaos.counts[part] for part in ("step_queue", "relay", "execute", "step_tasks", "stalls")) >= MIN_CRASHES, chaos.counts
        assert {one.stage for one in shop.assignments} == {"ended"}
        assert {one.state for one in shop.tasks} == set(ENDED_STATES)
        assert {one.watch for one in shop.assignments} == {1, 2}
        unknown = [one.proposal.action for one in shop.cards("UNKNOWN")]
        for card in board.pages:
            # An executor that died before it wrote leaves an unknown outcome, which is not tried again.
            lost = any((one.type, one.page) == ("notion_comment", card.hex) for one in unknown)
            assert len(card.comments) in {int("comment" in card.body[0]), *[0] * lost}
            runs = [
                one.ending for one in shop.assignments if one.page == card.hex and one.ending in ("complete", "failed")
            ]
            assert runs == [card["Status"].lower()]
            assert len(card.body) <= 2
            assert card["ClaimExpiresAt"] is None
            assert (card["Status"] == "Failed") == ("refuse" in card.body or "forgetfully" in card.body[0])
        # A paragraph is missing only where the executor died with it, and then people are told.
        assert sum(len(card.body) == 1 for card in board.pages) <= len(shop.gate.notices("unknown"))
