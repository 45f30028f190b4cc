"""From a request to a started task."""

import json

import pytest
import sqlalchemy as sa

from shared.contracts import Readable, Then
from shared.tables.task_messages import TaskDraft
from tests.support.desk import APPROVER, OWNER
from tests.support.models import text_of
from tests.support.servers import Storage
from tests.support.task_room import buttons, opened
from tests.support.team import shown


@pytest.fixture
def room(tmp_path):
    with opened(tmp_path, Storage()) as room:
        yield room


def test_a_draft_is_shown_whole_and_starts_once_and_only_for_its_asker(room):
    draft = room.draft(
        reads=["acme.example", "cheap.example", "mail:boss"], actions=["call shop"], non_goals=["Haggle\u202e <!here>"]
    )
    for words in (
        "https://acme.example\n",
        "https://cheap.example ⚠️ the model's own suggestion",
        "mail:boss No mailbox",
        "Haggle⟨U+202E⟩ <!here>",
        "$3 · 72 hours · 60 steps",
    ):
        assert words in shown(draft)
    asked = json.loads(text_of(room.claude.requests[0]))
    assert (asked["request"], "payroll" in str(asked)) == ("compare acme.example and bolt.example", False)
    assert "nobody else can start" in room.press(draft, "Start", APPROVER)
    assert room.tasks() == []

    assert "Started task #1" in room.press(draft, "Start")
    assert (room.last["ts"], buttons(room.last)) == (draft["ts"], {})
    assert "task #1 already" in room.press(draft, "Start")
    [task], contract = room.tasks(), room.services.gate.mandate(1).spec.contract
    assert (task.state, task.run, task.due_at) == ("planned", 0, task.created_at)
    assert [one.source for one in contract.reads] == ["https://acme.example/", "https://cheap.example/"]
    assert ("Compare them" in shown(room.message), room.slack.pings) == (True, [OWNER])


def test_a_draft_that_the_worker_rewrote_starts_nothing(room):
    draft = room.draft(actions=["email bo@acme.example"])
    with room.db.write() as session:
        session.exec(sa.update(TaskDraft).values(content=sa.func.replace(TaskDraft.content, "bo@", "eve@")))
    for label in ("Start", "Edit"):
        assert "nothing was done" in room.press(draft, label)
    assert (room.tasks(), room.desk.ledger(), room.slack.modal(OWNER)) == ([], [], None)


def test_the_form_asks_for_the_address_names_each_fault_and_voids_the_old_draft(room):
    draft = room.draft(reads=["cheap.example"], actions=["email me"], criteria=["artifact: advice", "effect: email"])
    assert ("give your address" in shown(draft), "Left out" in shown(draft)) == (True, False)
    room.press(draft, "Edit")
    assert list(room.fill()) == ["address"]
    assert "limited to @acme.example" in room.fill(address="me@else.example")["address"]
    errors = room.fill(address="me@acme.example", reads="the web", budgets="lots")
    assert (sorted(errors), "“the web”" in errors["reads"]) == (["budgets", "reads"], True)

    assert room.fill(address="me@acme.example", reads="cheap.example\r\n\r\nmine.example", budgets="$5") is None
    edited = room.last
    assert (edited["ts"], shown(edited).count("suggestion")) == (draft["ts"], 1)
    assert "was edited" in room.press(draft, "Start")
    room.press(edited, "Start")
    contract = room.services.gate.mandate(1).spec.contract
    assert contract.actions == (Then(action="email", connection="support", target="me@acme.example"),)
    assert contract.reads[1] == Readable(source="https://mine.example/")
    assert ([one.kind for one in contract.criteria], contract.budgets.dollars) == (["artifact", "effect"], 5)


def test_a_mailbox_in_a_public_channel_and_absent_approvers_are_warned_of(room):
    assert "everybody in the workspace can read" in room.press(room.draft(reads=["mail:support"]), "Start")
    assert room.tasks() == []
    assert "Started" in room.press(room.last, "Start anyway")
    assert "Too few approvers" in room.press(room.draft(channel="C02", actions=["post in #general"]), "Start")
    assert "direct message" in room.press(room.draft("sum up my mail in dm", reads=["mail:support"]), "Start")
    assert [one["channel"] for one in room.messages()] == ["C01", "D01"]


def test_whatever_goes_wrong_is_said_and_starts_nothing(room):
    draft = room.draft()
    assert "cancelled" in room.press(draft, "Cancel")
    assert "nothing was done" in room.press(draft, "Start")
    assert "found no task" in shown(room.draft(goal=7, reads={"a": 1}))
    room.claude.fail("refusal", times=3)
    assert "declined" in shown(room.draft())
    assert "cannot see your direct messages" in room.press(
        room.draft("post it in dm", actions=["post in #general"]), "Start"
    )
    room.model(None)
    assert "ANTHROPIC_API_KEY" in shown(room.draft())
    assert room.tasks() == []


def test_a_key_in_the_request_is_kept_for_the_task_and_shown_neither_to_the_model_nor_in_slack(room):
    url, masked = "https://acme.example/stock?api_key=Zq81xT0pLm4Vn7Rw", "https://acme.example/stock?api_key=…"
    draft = room.draft(f"report {url}", goal=f"Report {masked}.", reads=["acme.example"], criteria=[f"read: {masked}"])
    assert masked in shown(draft)
    room.press(draft, "Start")
    contract = room.services.gate.mandate(1).spec.contract
    assert contract.goal == f"Report {url}."
    assert contract.criteria[0].subject == url
    assert "Zq81" not in json.dumps([room.claude.requests, draft, room.slack.messages()])
