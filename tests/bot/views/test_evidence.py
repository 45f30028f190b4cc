"""What a card shows of the change behind it."""

from dataclasses import replace

import pytest

from bot.views.cards import render_card
from shared.config import Config
from shared.protocol.proposals import Evidence
from tests.support.system import visible_text


@pytest.mark.parametrize(
    ("old", "new", "rows"),
    [
        ("120", "125", [("", "120", "125")]),
        ("Lamp: 120", "Lamp: 125", [("Lamp", "120", "125")]),
        ("Export: Stage: Doing", "Export: Stage: Done", [("Export: Stage", "Doing", "Done")]),
        ("Job: Owner: Ann; Due: 1", "Job: Owner: Bo; Due: 2", [("Job", "Owner: Ann; Due: 1", "Owner: Bo; Due: 2")]),
        ("a: 1\nb: 2", "a: 3\nb: 4", [("a", "1", "3"), ("b", "2", "4")]),
        ("API: Down", "API: Up\nWe are sorry", [("API", "Down", "Up\nWe are sorry")]),
        ("a: 1", "a: 3\nb: 4", [("", "a: 1", "a: 3\nb: 4")]),
        ("Lamp: 120", "Desk: 120", [("", "Lamp: 120", "Desk: 120")]),
        ("", "Lamp: 120", [("", "", "Lamp: 120")]),
        (": 1", ": 2", [("", ": 1", ": 2")]),
    ],
)
def test_a_title_that_both_sides_share_is_shown_once(old, new, rows):
    assert Evidence(old=old, new=new).rows() == rows


def test_a_card_names_each_item_once_and_reveals_invisible_characters_in_its_title(sqlite_gate):
    card = sqlite_gate.propose(None, "La\u200bmp: 95\nDesk: 200", "La\u200bmp: 120\nDesk: 250")
    assert "La⟨U+200B⟩mp: 120 → 95\nDesk: 250 → 200\n" in visible_text(render_card(card).blocks)


def test_a_proposed_post_names_each_item_once_and_the_evidence_keeps_both_titles(checker):
    chat = {"kind": "slack", "write_token_env": "CHAT", "users": "everyone", "approvers": ["U02"]}
    checker.requester = replace(checker.requester, config=Config.model_validate({"connections": {"chat": chat}}))
    checker.watch("then post in <#C02>", '{"lamp": 120, "desk": 250}')
    checker.check('{"lamp": 95, "desk": 200}')
    [draft] = checker.drafts()
    assert sorted(draft.action.text.splitlines()[1:3]) == ["desk: 250 → 200", "lamp: 120 → 95"]
    assert sorted(draft.evidence.old.splitlines()) == ["desk: 250", "lamp: 120"]
