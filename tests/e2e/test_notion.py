"""A Notion watch through the real processes."""

import pytest

from tests.support.gate import APPROVER
from tests.support.llm_answers import scripted_judge
from tests.support.system import notion_system, visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_an_approved_update_raises_no_alert_and_a_persons_edit_beside_it_does(tmp_path):
    with notion_system(tmp_path) as (system, notion, claude):
        claude.answer = scripted_judge(tell=True, action="update", settings=[{"name": "Priority", "value": "High"}])
        board = notion.board()
        action_channel = system.new_channel()
        alert_channel = system.new_channel()
        row = board.add("Invoice export", Stage="Doing")
        action_watch = action_channel.watch(f'{board.link} if "a card is stuck" then update')
        row.edit(Stage="Blocked 🚧")
        alert_watch = alert_channel.watch(board.link)
        system.check_json(action_watch)
        system.slack.press(APPROVER, action_channel.card(saying='Priority: empty → "High"'), "approve")
        eventually(lambda: row["Priority"] == "High")

        assert [line["outcome"] for line in system.check_json(action_watch)[1]] == ["changed"]
        assert len(claude.requests) == 1
        assert len(action_channel.posted("card")) == 1
        assert action_channel.posted("alert") == []
        row.edit(Points=3)
        system.check_json(alert_watch)
        alert = visible_text(alert_channel.wait_for_post("alert"))
        assert "Points" in alert
        assert "Priority" not in alert
