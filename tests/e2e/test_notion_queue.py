"""A Notion task queue, through the real processes."""

import pytest

from tests.support.gate import APPROVER
from tests.support.notion.queue import scripted_task_model
from tests.support.system import notion_system, visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_a_row_is_claimed_run_as_a_task_and_given_its_result(tmp_path):
    with notion_system(tmp_path) as (system, notion, claude):
        claude.answer = scripted_task_model
        board = notion.board()
        slack_channel = system.new_channel()
        row = board.add("Supplier note", Tags=["bot"])
        untagged_row = board.add("By hand")
        row.write("Draft it, and comment")
        slack_channel.watch(f"{board.link} then run every 10m tagged bot reading example.com")
        for words in ("“Not started” → “Doing” → “Shipped”", "read the board, example.com", "It cannot: search"):
            assert words in slack_channel.confirmation
        system.slack.press(APPROVER, slack_channel.card(saying="claim rows without asking"), "approve")
        eventually(lambda: claude.requests, 90)
        comment = slack_channel.card(2, saying="Comment in Notion")
        assert row["Stage"] == "Doing"
        assert row.comments == []
        assert "Add columns" in visible_text(slack_channel.card(1))
        system.slack.press(APPROVER, comment, "approve")
        eventually(lambda: row["Stage"] == "Shipped", 60)

        assert len(row.comments) == 1
        assert row.body[1][:34] == "Watchgate, run 1.1: It is drafted."
        assert untagged_row["Stage"] == "Not started"
        assert len(board.columns) == 9
        assert system.check_json(1)[0] == 0
        assert slack_channel.posted("alert") == []
        assert len(slack_channel.posted("card")) == 3
        assert "Supplier note" in visible_text(slack_channel.wait_for_post("task"))
