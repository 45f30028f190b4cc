"""A task's proposals, their outcomes, and finding their effects in the sources."""

import pytest

from evals.scripted_model import tool_call
from shared.integrations.notion.reader import NotionReader
from shared.protocol.proposals import ProposalState
from shared.watches import AllowedAction, AllowedSource, Criterion
from tests.support.gate import APPROVER, CHAT, POST
from tests.support.mail import (
    CUSTOMER,
    account,  # noqa: F401
    mail_servers,  # noqa: F401
    make_email,
)
from tests.support.notion.watcher import running_notion

ORDER = tool_call("propose", action="call", text='{"lamps": 1}')
FINISH = tool_call("finish")
GIVE_UP = tool_call("impossible")
CALLED = [Criterion(kind="effect", subject="call")]
PROXY = AllowedSource(source="github:acme/proxy", using="github")


def test_model_and_review_see_a_persons_edit_of_the_proposal(world):
    world.play(ORDER, ORDER, FINISH, criteria=CALLED)
    world.press("edit", '{"lamps": 2}')
    assert world.finish().state == "completed"
    assert [order.json["payload"] for order in world.shop.orders()] == [{"lamps": 2}]
    assert world.events("error") == ["The same was proposed before, and is done."]
    [proposal] = world.last_prompt.state["proposals"]
    assert proposal["content"] == '{\n  "lamps": 2\n}'
    assert proposal["edited_by_a_person"] is True
    assert "edited_by_a_person" in str(world.claude.requests[-1]["messages"])


def test_rejected_action_is_not_proposed_again_and_does_not_count_as_done(world):
    world.play(ORDER, ORDER, FINISH, criteria=CALLED)
    world.press("reject", "Too dear.")
    assert world.run().state == "blocked"
    assert len(world.cards()) == 1
    assert world.last_prompt.state["proposals"][0]["cause"] == "Too dear."
    assert "No call is done in the gate's record." in world.task.status.doing


def test_action_that_was_not_done_can_be_proposed_again(world):
    world.shop.serve("/orders", "", 409)
    world.play(ORDER, ORDER, FINISH, criteria=CALLED)
    world.press()
    world.shop.serve("/orders", "{}")
    assert world.finish().state == "completed"
    assert world.last_prompt.outcomes == ["not done", "done"]


def test_unknown_outcome_waits_for_a_person_and_no_similar_action_is_proposed(world):
    world.shop.serve("/orders", "", 500)
    reworded = tool_call("propose", action="call", text='{"lamps": 1, "try": 2}')
    world.play(ORDER, reworded, tool_call("write", name="note", text="It may be ordered."), FINISH)
    world.press()
    assert world.run().state == "waiting"
    assert len(world.notices("question")) == 1
    assert len(world.claude.requests) == 1
    world.steer("Nobody knows. Go on.")
    assert world.run().state == "completed"
    assert len(world.cards()) == 1
    assert len(world.shop.orders()) == 1
    assert world.outcome().summary.endswith("Outcome unknown: Call shop.")


def test_refused_draft_does_not_leave_the_task_waiting(world):
    world.connections["shop"]["schema"] = {"properties": {"lamps": {"maximum": 0}}}
    assert world.play(ORDER, GIVE_UP).state == "blocked"
    assert world.last_prompt.outcomes == ["refused"]
    assert "payload.lamps" in world.last_prompt.state["proposals"][0]["cause"]


def test_own_order_does_not_outdate_the_page_it_depended_on(world):
    stock = world.shop.serve("/stock", "<p>5 lamps are in stock.</p>")
    steps = (
        tool_call("plan", steps=["Look"]),
        tool_call("read", source=stock),
        tool_call("claim", step=1),
        ORDER,
        FINISH,
    )
    world.play(*steps, reads=[AllowedSource(source=world.shop.url("/"))])
    world.press()
    world.shop.serve("/stock", "<p>4 lamps are in stock.</p>")
    assert world.run().state == "completed"
    assert world.notices("invalidated") == []


def test_a_post_goes_only_where_the_contract_says_and_has_no_invented_link(world):
    world.connections["chat"] = CHAT
    posts = [
        {"target": "C09", "text": "Hello"},
        {"text": "See https://other.example/?p=120"},
        {"text": "x" * 10_001},
        {"text": "Hi"},
    ]
    task = world.play(*(tool_call("propose", action="post", **post) for post in posts), actions=[POST])
    [action] = [card.proposal.action for card in world.cards()]
    assert action.channel == "C02"
    assert action.text == "Hi"
    assert task.status.used.refused == 1
    assert task.status.used.writes == 1


def test_a_mail_that_was_read_is_answered_and_another_is_sent(world, account):  # noqa: F811
    world.connections["support"] = account.settings(approvers=[APPROVER])
    account.deliver(make_email("Where is my lamp?"))
    actions = [
        AllowedAction(action=verb, connection="support", target=to)
        for verb, to in (("reply", "INBOX"), ("email", "ann@example.com"))
    ]

    def script(prompt):
        if (page := prompt.page("mail:support")) is None:
            return tool_call("read", source="mail:support")
        reply = tool_call(
            "propose", action="reply", source="mail:support", item=page.split("[")[1].split("]")[0], text="Soon."
        )
        return [reply, tool_call("propose", action="email", name="Lamp", text="Answered."), FINISH][
            len(prompt.outcomes)
        ]

    world.start(world.contract([AllowedSource(source="mail:support", using="support")], actions), script)
    assert world.finish().state == "completed"
    assert [(sent.rcpt_tos, sent.mail["Subject"]) for sent in account.submitted] == [
        ([CUSTOMER], "Re: My order"),
        (["ann@example.com"], "Lamp"),
    ]


@pytest.mark.parametrize("label_stays", [True, False])
def test_an_update_on_github_is_read_back(world, label_stays):
    issue = world.github.repository("acme/proxy", labels=["bug"]).open("It crashes")
    label = tool_call("propose", action="update", source=PROXY.source, settings=[{"name": "add label", "value": "bug"}])
    steps = label | {"item": "issue:1"}, tool_call("read", source=PROXY.source), label | {"item": "issue:1"}, FINISH
    world.play(
        *steps, reads=[PROXY], actions=[AllowedAction(action="update", connection="github", target="acme/proxy")]
    )
    assert world.events("refused") == ["No item “issue:1” was read in github:acme/proxy."]
    assert '["bug"]' in world.last_prompt.documents["pages"][0]["actions"]
    world.press()
    if not label_stays:
        issue.unlabel("bug")
    task = world.run()
    assert task.state == ("completed" if label_stays else "blocked")
    assert world.notices("invalidated") == []
    assert ("done, and read back" if label_stays else "reported as done, but does not show") in task.status.doing


def test_own_notion_update_and_own_row_are_not_changes_but_another_row_is(world, monkeypatch):
    monkeypatch.setattr(NotionReader, "request_interval", 0)
    with running_notion(monkeypatch, lambda: world.now) as notion:
        world.connections["notion"] = notion.connection(approvers=[APPROVER])
        board = notion.board()
        own_row, target, other = (board.add(title, Stage="Doing") for title in ("This task", "Invoice", "Export"))
        target.write("Sent in March.")
        ship = tool_call(
            "propose",
            action="update",
            source=board.link,
            item=target.hex,
            settings=[{"name": "Stage", "value": "Shipped"}],
        )
        steps = (
            tool_call("read", source=board.link),
            tool_call("read", source=target.link),
            ship,
            tool_call("ask", text="More?"),
            FINISH,
        )
        contract_options = {
            "reads": [AllowedSource(source=board.link, using="notion")],
            "actions": [AllowedAction(action="update", connection="notion", target=board.hex)],
        }
        world.start_queued(*steps, link=own_row.link, **contract_options)
        world.run()
        assert "Sent in March." in world.last_prompt.documents["pages"][1]["text"]
        own_row.edit(Notes="Claimed until noon")
        world.wait(minutes=6)
        world.run()
        assert len(world.cards(ProposalState.PENDING)) == 1
        world.press()
        world.run()
        assert target["Stage"] == "Shipped"
        assert world.last_prompt.state["proposals"][0]["read_back"] == "found"
        assert set(world.last_prompt.state["sources"].values()) == {"read"}
        other.edit(Stage="Shipped")
        world.steer("No.")
        assert "has changed since you read it" in world.run().status.doing
