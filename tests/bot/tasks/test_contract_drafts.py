"""Drafting, editing and starting a task's contract."""

import json

import pytest
import sqlalchemy as sa

from shared.tables.tasks import ContractDraftRow
from shared.watches import AllowedAction, AllowedSource
from tests.support.gate import APPROVER, OWNER
from tests.support.llm_server import user_text
from tests.support.storage import Storage
from tests.support.system import visible_text
from tests.support.tasks import buttons, task_harness


@pytest.fixture
def task_ui(tmp_path):
    with task_harness(tmp_path, Storage()) as task_ui:
        yield task_ui


def test_a_draft_is_shown_in_full_and_only_its_requester_can_start_it_once(task_ui):
    draft = task_ui.draft(
        reads=["acme.example", "cheap.example", "mail:boss"], actions=["call shop"], non_goals=["Haggle\u202e <!here>"]
    )
    for words in (
        "https://acme.example\n",
        "https://cheap.example ⚠️ the model's own suggestion",
        "mail:boss No mailbox",
        "Haggle⟨U+202E⟩ <!here>",
        "$3 · 72 hours · 60 steps",
    ):
        assert words in visible_text(draft)
    model_input = json.loads(user_text(task_ui.claude.requests[0]))
    assert model_input["request"] == "compare acme.example and bolt.example"
    assert "payroll" not in str(model_input)
    assert "nobody else can start" in task_ui.press(draft, "Start", APPROVER)
    assert task_ui.tasks() == []

    assert "Started task #1" in task_ui.press(draft, "Start")
    assert task_ui.last["ts"] == draft["ts"]
    assert buttons(task_ui.last) == {}
    assert "task #1 already" in task_ui.press(draft, "Start")
    [task] = task_ui.tasks()
    contract = task_ui.services.gate.get_mandate(1).spec.contract
    assert task.state == "planned"
    assert task.run == 0
    assert task.due_at == task.created_at
    assert [allowed.source for allowed in contract.reads] == ["https://acme.example/", "https://cheap.example/"]
    assert "Compare them" in visible_text(task_ui.message)
    assert task_ui.slack.pings == [OWNER]


def test_a_draft_that_the_worker_rewrote_starts_nothing(task_ui):
    draft = task_ui.draft(actions=["email bo@acme.example"])
    with task_ui.db.write() as session:
        session.exec(
            sa.update(ContractDraftRow).values(content=sa.func.replace(ContractDraftRow.content, "bo@", "eve@"))
        )
    for label in ("Start", "Edit"):
        assert "nothing was done" in task_ui.press(draft, label)
    assert task_ui.tasks() == []
    assert task_ui.gate.ledger() == []
    assert task_ui.slack.modal(OWNER) is None


def test_the_form_asks_for_the_address_reports_each_error_and_replaces_the_old_draft(task_ui):
    draft = task_ui.draft(reads=["cheap.example"], actions=["email me"], criteria=["artifact: advice", "effect: email"])
    assert "give your address" in visible_text(draft)
    assert "Left out" not in visible_text(draft)
    task_ui.press(draft, "Edit")
    assert list(task_ui.submit_form()) == ["address"]
    assert "limited to @acme.example" in task_ui.submit_form(address="me@else.example")["address"]
    errors = task_ui.submit_form(address="me@acme.example", reads="the web", budgets="lots")
    assert sorted(errors) == ["budgets", "reads"]
    assert "“the web”" in errors["reads"]

    assert (
        task_ui.submit_form(address="me@acme.example", reads="cheap.example\r\n\r\nmine.example", budgets="$5") is None
    )
    edited = task_ui.last
    assert edited["ts"] == draft["ts"]
    assert visible_text(edited).count("suggestion") == 1
    assert "was edited" in task_ui.press(draft, "Start")
    task_ui.press(edited, "Start")
    contract = task_ui.services.gate.get_mandate(1).spec.contract
    assert contract.actions == (AllowedAction(action="email", connection="support", target="me@acme.example"),)
    assert contract.reads[1] == AllowedSource(source="https://mine.example/")
    assert [criterion.kind for criterion in contract.criteria] == ["artifact", "effect"]
    assert contract.budgets.dollars == 5


def test_starting_warns_about_a_mailbox_in_a_public_channel_and_about_absent_approvers(task_ui):
    assert "everybody in the workspace can read" in task_ui.press(task_ui.draft(reads=["mail:support"]), "Start")
    assert task_ui.tasks() == []
    assert "Started" in task_ui.press(task_ui.last, "Start anyway")
    assert "Too few approvers" in task_ui.press(task_ui.draft(channel="C02", actions=["post in #general"]), "Start")
    assert "direct message" in task_ui.press(task_ui.draft("sum up my mail in dm", reads=["mail:support"]), "Start")
    assert [message["channel"] for message in task_ui.messages()] == ["C01", "D01"]


def test_every_failure_is_reported_and_starts_nothing(task_ui):
    draft = task_ui.draft()
    assert "cancelled" in task_ui.press(draft, "Cancel")
    assert "nothing was done" in task_ui.press(draft, "Start")
    assert "found no task" in visible_text(task_ui.draft(goal=7, reads={"a": 1}))
    task_ui.claude.fail("refusal", times=3)
    assert "declined" in visible_text(task_ui.draft())
    assert "cannot see your direct messages" in task_ui.press(
        task_ui.draft("post it in dm", actions=["post in #general"]), "Start"
    )
    task_ui.announce_model(None)
    assert "ANTHROPIC_API_KEY" in visible_text(task_ui.draft())
    assert task_ui.tasks() == []


def test_a_key_in_the_request_is_kept_for_the_task_and_shown_neither_to_the_model_nor_in_slack(task_ui):
    url = "https://acme.example/stock?api_key=Zq81xT0pLm4Vn7Rw"
    masked = "https://acme.example/stock?api_key=…"
    draft = task_ui.draft(
        f"report {url}", goal=f"Report {masked}.", reads=["acme.example"], criteria=[f"read: {masked}"]
    )
    assert masked in visible_text(draft)
    task_ui.press(draft, "Start")
    contract = task_ui.services.gate.get_mandate(1).spec.contract
    assert contract.goal == f"Report {url}."
    assert contract.criteria[0].subject == url
    assert "Zq81" not in json.dumps([task_ui.claude.requests, draft, task_ui.slack.messages()])
