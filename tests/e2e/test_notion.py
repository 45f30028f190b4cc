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
        acting = system.new_channel()
        telling = system.new_channel()
        card = board.add("Invoice export", Stage="Doing")
        actor = acting.watch(f'{board.link} if "a card is stuck" then update')
        card.edit(Stage="Blocked 🚧")
        teller = telling.watch(board.link)
        system.check_json(actor)
        system.slack.press(APPROVER, acting.card(saying='Priority: empty → "High"'), "approve")
        eventually(lambda: card["Priority"] == "High")

        assert [line["outcome"] for line in system.check_json(actor)[1]] == ["changed"]
        assert len(claude.requests) == 1
        assert len(acting.posted("card")) == 1
        assert acting.posted("alert") == []
        card.edit(Points=3)
        system.check_json(teller)
        alert = visible_text(telling.wait_for_post("alert"))
        assert "Points" in alert
        assert "Priority" not in alert
