"""From a request to a started task."""

import json

import pytest
import sqlalchemy as sa

from shared.tables.tasks import ContractDraftRow
from shared.watches import AllowedAction, AllowedSource
from tests.support.gate import APPROVER, OWNER
from tests.support.llm_server import user_text
from tests.support.servers import Storage
from tests.support.system import visible_text
from tests.support.tasks import buttons, task_harness


@pytest.fixture
def slack_channel(tmp_path):
    with task_harness(tmp_path, Storage()) as slack_channel:
        yield slack_channel


def test_a_draft_is_shown_whole_and_starts_once_and_only_for_its_asker(slack_channel):
    draft = slack_channel.draft(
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
    asked = json.loads(user_text(slack_channel.claude.requests[0]))
    assert (asked["request"], "payroll" in str(asked)) == ("compare acme.example and bolt.example", False)
    assert "nobody else can start" in slack_channel.press(draft, "Start", APPROVER)
    assert slack_channel.tasks() == []

    assert "Started task #1" in slack_channel.press(draft, "Start")
    assert (slack_channel.last["ts"], buttons(slack_channel.last)) == (draft["ts"], {})
    assert "task #1 already" in slack_channel.press(draft, "Start")
    [task], contract = slack_channel.tasks(), slack_channel.services.gate.get_mandate(1).spec.contract
    assert (task.state, task.run, task.due_at) == ("planned", 0, task.created_at)
    assert [one.source for one in contract.reads] == ["https://acme.example/", "https://cheap.example/"]
    assert ("Compare them" in visible_text(slack_channel.message), slack_channel.slack.pings) == (True, [OWNER])


def test_a_draft_that_the_worker_rewrote_starts_nothing(slack_channel):
    draft = slack_channel.draft(actions=["email bo@acme.example"])
    with slack_channel.db.write() as session:
        session.exec(
            sa.update(ContractDraftRow).values(content=sa.func.replace(ContractDraftRow.content, "bo@", "eve@"))
        )
    for label in ("Start", "Edit"):
        assert "nothing was done" in slack_channel.press(draft, label)
    assert (slack_channel.tasks(), slack_channel.gate.ledger(), slack_channel.slack.modal(OWNER)) == ([], [], None)


def test_the_form_asks_for_the_address_names_each_fault_and_voids_the_old_draft(slack_channel):
    draft = slack_channel.draft(
        reads=["cheap.example"], actions=["email me"], criteria=["artifact: advice", "effect: email"]
    )
    assert ("give your address" in visible_text(draft), "Left out" in visible_text(draft)) == (True, False)
    slack_channel.press(draft, "Edit")
    assert list(slack_channel.submit_form()) == ["address"]
    assert "limited to @acme.example" in slack_channel.submit_form(address="me@else.example")["address"]
    errors = slack_channel.submit_form(address="me@acme.example", reads="the web", budgets="lots")
    assert (sorted(errors), "“the web”" in errors["reads"]) == (["budgets", "reads"], True)

    assert (
        slack_channel.submit_form(address="me@acme.example", reads="cheap.example\r\n\r\nmine.example", budgets="$5")
        is None
    )
    edited = slack_channel.last
    assert (edited["ts"], visible_text(edited).count("suggestion")) == (draft["ts"], 1)
    assert "was edited" in slack_channel.press(draft, "Start")
    slack_channel.press(edited, "Start")
    contract = slack_channel.services.gate.get_mandate(1).spec.contract
    assert contract.actions == (AllowedAction(action="email", connection="support", target="me@acme.example"),)
    assert contract.reads[1] == AllowedSource(source="https://mine.example/")
    assert ([one.kind for one in contract.criteria], contract.budgets.dollars) == (["artifact", "effect"], 5)


def test_a_mailbox_in_a_public_channel_and_absent_approvers_are_warned_of(slack_channel):
    assert "everybody in the workspace can read" in slack_channel.press(
        slack_channel.draft(reads=["mail:support"]), "Start"
    )
    assert slack_channel.tasks() == []
    assert "Started" in slack_channel.press(slack_channel.last, "Start anyway")
    assert "Too few approvers" in slack_channel.press(
        slack_channel.draft(channel="C02", actions=["post in #general"]), "Start"
    )
    assert "direct message" in slack_channel.press(
        slack_channel.draft("sum up my mail in dm", reads=["mail:support"]), "Start"
    )
    assert [one["channel"] for one in slack_channel.messages()] == ["C01", "D01"]


def test_whatever_goes_wrong_is_said_and_starts_nothing(slack_channel):
    draft = slack_channel.draft()
    assert "cancelled" in slack_channel.press(draft, "Cancel")
    assert "nothing was done" in slack_channel.press(draft, "Start")
    assert "found no task" in visible_text(slack_channel.draft(goal=7, reads={"a": 1}))
    slack_channel.claude.fail("refusal", times=3)
    assert "declined" in visible_text(slack_channel.draft())
    assert "cannot see your direct messages" in slack_channel.press(
        slack_channel.draft("post it in dm", actions=["post in #general"]), "Start"
    )
    slack_channel.announce_model(None)
    assert "ANTHROPIC_API_KEY" in visible_text(slack_channel.draft())
    assert slack_channel.tasks() == []


def test_a_key_in_the_request_is_kept_for_the_task_and_shown_neither_to_the_model_nor_in_slack(slack_channel):
    url, masked = "https://acme.example/stock?api_key=Zq81xT0pLm4Vn7Rw", "https://acme.example/stock?api_key=…"
    draft = slack_channel.draft(
        f"report {url}", goal=f"Report {masked}.", reads=["acme.example"], criteria=[f"read: {masked}"]
    )
    assert masked in visible_text(draft)
    slack_channel.press(draft, "Start")
    contract = slack_channel.services.gate.get_mandate(1).spec.contract
    assert contract.goal == f"Report {url}."
    assert contract.criteria[0].subject == url
    assert "Zq81" not in json.dumps([slack_channel.claude.requests, draft, slack_channel.slack.messages()])
