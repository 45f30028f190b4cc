"""Tasks, through the real processes and a scripted model."""

import json

from tests.support.gate import APPROVER, OWNER
from tests.support.llm_server import user_text
from tests.support.system import visible_text
from tests.support.tasks import buttons
from tests.support.waiting import eventually


def scripted_model(contract, steps):
    """Return a model that drafts this contract, takes these steps, and passes every review."""

    def answer(body):
        request = {name: part for line in user_text(body).splitlines() for name, part in json.loads(line).items()}
        if "statements" in request:
            return {
                "findings": [
                    {"number": statement["number"], "reason": "", "holds": True} for statement in request["statements"]
                ]
            }
        return steps[request["state"]["used"]["steps"]] if "state" in request else contract

    return answer


def wait_for_draft(slack_channel, saying="Start this task?"):
    return eventually(
        lambda: [message for message in slack_channel.ephemerals(OWNER) if saying in visible_text(message)]
    )[-1]


def wait_for_task_message(slack_channel, words):
    return eventually(lambda: [message for message in slack_channel.posted("task") if words in visible_text(message)])[
        -1
    ]


def press(slack_channel, message, label, user=OWNER):
    slack_channel.slack.press(user, message, buttons(message)[label])


def order_step(slack_channel):
    return {"tool": "propose", "action": "call", "text": json.dumps({"source": slack_channel.url, "count": 2})}


def test_from_a_request_to_a_completed_task(llm_system, system_claude):
    slack_channel = llm_system.new_channel()
    slack_channel.price(95)
    steps = [
        {"tool": "read", "source": slack_channel.url},
        {"tool": "ask", "text": "How many do you need?"},
        {"tool": "write", "name": "advice", "text": "Buy two at 95."},
        order_step(slack_channel),
        {"tool": "finish", "text": "Two are ordered."},
    ]
    contract = {
        "goal": f"Buy what {slack_channel.url} sells",
        "reads": [slack_channel.url],
        "criteria": ["artifact: advice"],
    }
    system_claude.answer = scripted_model(contract, steps)
    slack_channel.slack.command(OWNER, slack_channel.id, f"/task buy what {slack_channel.url} sells")
    press(slack_channel, wait_for_draft(slack_channel), "Edit")
    slack_channel.slack.submit(OWNER, {"actions": "call shop", "criteria": "artifact: advice\neffect: call"})
    press(slack_channel, wait_for_draft(slack_channel, "call shop"), "Start")

    press(slack_channel, wait_for_task_message(slack_channel, "asks:"), "Answer")
    slack_channel.slack.submit(OWNER, {"text": "Two, please"})
    card = slack_channel.card()
    assert "Two, please" in user_text(system_claude.requests[-1])
    assert slack_channel.orders() == []
    wait_for_task_message(slack_channel, "Awaiting approval")
    slack_channel.slack.press(APPROVER, card, "approve")

    wait_for_task_message(slack_channel, "is completed")
    message, *thread = slack_channel.posted("task")
    assert "Completed\nTwo are ordered." in visible_text(message)
    assert "5 of 60 steps" in visible_text(message)
    assert {reply["thread_ts"] for reply in thread} == {message["ts"]}
    assert "Buy two at 95." in visible_text(thread)
    assert len(slack_channel.orders()) == 1
    assert slack_channel.posted("notice") == []
    assert buttons(message) == {}


def test_stopping_withdraws_the_card_and_nothing_is_ordered(llm_system, system_claude):
    slack_channel = llm_system.new_channel()
    system_claude.answer = scripted_model(
        {"goal": f"Order {slack_channel.url}", "actions": ["call shop"]}, [order_step(slack_channel)]
    )
    slack_channel.slack.command(OWNER, slack_channel.id, "/task order two from the shop")
    press(slack_channel, wait_for_draft(slack_channel), "Start")
    card = slack_channel.card()
    assert "none was carried out" in slack_channel.press(
        wait_for_task_message(slack_channel, "Awaiting approval"), "Stop", APPROVER
    )
    slack_channel.card(saying="Withdrawn")
    wait_for_task_message(slack_channel, "was stopped")
    slack_channel.ephemeral_after(APPROVER, lambda: slack_channel.slack.press(APPROVER, card, "approve"))
    assert len(slack_channel.posted("task")) == 2
    assert "Stopped by approver" in visible_text(slack_channel.posted("task")[0])
    assert slack_channel.orders() == []
