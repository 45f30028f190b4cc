"""A task's message and thread, and what people can do to it."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from bot import tasks
from bot.commands.inbox import Command
from bot.listeners.dispatch import dispatch_command
from bot.slack.sender import RateLimiter
from shared.integrations.notion.ids import extract_notion_id
from shared.integrations.slack.actions import SlackPost
from shared.tables.queues import Outbox
from shared.tables.tasks import TaskMessage
from shared.tasks import BudgetUsage, PlanStep, TaskControls
from shared.values import utcnow
from shared.watches import AllowedAction
from tests.support.gate import APPROVER, BYSTANDER, OWNER
from tests.support.servers import Storage
from tests.support.system import visible_text
from tests.support.tasks import CONTRACT, OUTSIDER, buttons, task_harness

BOARD = "https://www.notion.so/0123456789abcdef0123456789abcdef"
LOUD = "<!channel> @here <@U09> \u202e"


@pytest.fixture
def slack_channel(tmp_path):
    with task_harness(tmp_path, Storage()) as slack_channel:
        slack_channel.start_task()
        yield slack_channel


def test_one_message_follows_the_task_to_its_end(tmp_path, storage):
    with task_harness(tmp_path, storage) as slack_channel:
        slack_channel.start_task()
        plan = [PlanStep(id=1, title="Read", state="verified"), PlanStep(id=2, title="Write", state="doing")]
        slack_channel.simulate_step(
            plan=plan, doing="Read Bolt", used=BudgetUsage(cost=420_000, steps=7), news={"about": "milestone"}
        )
        for words in ("✓ Read\n▶ Write", "Executing\nRead Bolt", "$0.42 of $3 · 0 of 72 hours · 7 of 60 steps"):
            assert words in visible_text(slack_channel.message)
        assert "Paused" in slack_channel.press(slack_channel.message, "Pause", APPROVER)
        assert "#1 Compare the price lists · #C01 · ⏸️ Paused · 1 of 2 verified · $0.42" in slack_channel.ask("list")

        slack_channel.simulate_step("completed", news={"about": "completed", "text": "Bolt is cheaper"})
        slack_channel.deliverer.drain_gate_messages(wait=0)
        assert (
            "Completed" in visible_text(slack_channel.message),
            buttons(slack_channel.message),
            len(slack_channel.messages()),
        ) == (True, {}, 1)
        assert [one.get("subtype") for one in slack_channel.thread()] == [None, "thread_broadcast", "thread_broadcast"]
        assert not slack_channel.services.gate.get_mandate(1).active
        assert (
            "Completed" in slack_channel.command("list", APPROVER),
            "advice is written" in slack_channel.command("show 1"),
        ) == (
            True,
            True,
        )
        assert "has ended" in slack_channel.command("resume 1")


def test_the_workers_text_pings_nobody_and_fits_however_long_it_is(slack_channel):
    plan = [PlanStep(id=n, title=LOUD * 500, state="verified" if n < 100 else "todo") for n in range(200)]
    news = {"about": "blocked", "title": LOUD * 500, "text": LOUD * 5000}
    slack_channel.simulate_step(
        "blocked", news, plan=plan, doing=LOUD * 5000, spent=LOUD, used=BudgetUsage(steps=10**400, cost=-(10**400))
    )
    text = visible_text(slack_channel.message)
    assert ("97 earlier steps" in text, "88 more steps" in text, "\u202e" in text) == (True, True, False)
    assert (len(text) < 5000, len(slack_channel.thread()), set(slack_channel.slack.pings)) == (True, 1, {OWNER})


def test_a_rogue_worker_cannot_have_a_card_overwritten(slack_channel):
    slack_channel.gate.propose(slack_channel.mandate)
    slack_channel.deliverer.drain_gate_messages(wait=0)
    card = slack_channel.messages()[1]
    with slack_channel.db.write() as session:
        for table in (TaskMessage, Outbox):
            session.exec(sa.update(table).values(ts=card["ts"]))
        session.exec(sa.update(Outbox).values(thread=card["ts"]))
    slack_channel.simulate_step(doing="Approved", news={"about": "milestone"})
    assert (slack_channel.messages()[1], "Approved" in visible_text(slack_channel.messages()[2])) == (card, True)


def test_an_uncertain_post_is_not_repeated_and_a_deleted_message_comes_back(slack_channel):
    slack_channel.slack.delete("C01", slack_channel.message["ts"])
    with slack_channel.db.write() as session:
        session.exec(sa.delete(TaskMessage))
    slack_channel.slack.fail("chat.postMessage", "drop", after_effect=True)
    slack_channel.simulate_step(doing="First")
    slack_channel.simulate_step(doing="Second")
    slack_channel.clock_offset = timedelta(minutes=1)
    slack_channel.settle()
    assert "Second" in visible_text(slack_channel.message)
    slack_channel.slack.delete("C01", slack_channel.message["ts"])
    slack_channel.simulate_step(doing="Third")
    assert "Third" in visible_text(slack_channel.message)


def test_a_long_artifact_comes_whole_and_in_order_across_waits(slack_channel):
    slack_channel.sender._rate_limiter = RateLimiter(lambda: slack_channel.clock_offset.total_seconds())
    text = "".join(f"Line {number} of the advice\n" for number in range(1000))
    slack_channel.simulate_step(news={"about": "artifact", "title": "advice", "text": text})
    slack_channel.simulate_step(news={"about": "milestone", "text": "After it"})
    assert len(slack_channel.thread()) == 3
    for _ in range(3):
        slack_channel.clock_offset += timedelta(seconds=10)
        slack_channel.settle()
    *parts, last = slack_channel.thread()
    assert "".join(one["blocks"][0]["elements"][1]["elements"][0]["text"] for one in parts) == text
    assert ("part 7 of 7" in visible_text(parts[-1]), "After it" in visible_text(last)) == (True, True)


def test_a_question_is_answered_once_and_only_as_it_was_asked(slack_channel):
    slack_channel.simulate_step(
        "waiting", {"about": "question", "text": "Net or gross?"}, question="Net or gross?", row={"lease": "x"}
    )
    [question] = slack_channel.thread()
    assert f"@{OWNER}, task #1 asks" in visible_text(question)
    assert "Only the members" in slack_channel.press(question, "Answer", OUTSIDER)
    slack_channel.press(question, "Answer")
    slack_channel.simulate_step("waiting", question="Shall I order?")
    assert "something else" in slack_channel.submit_form(text="Yes")["text"]

    slack_channel.press(slack_channel.message, "Answer")
    assert slack_channel.submit_form(text="No <b> & <@U09>\nnot yet") is None
    [task] = slack_channel.tasks()
    assert (task.steering.answers, task.lease, task.due_at) == (["No <b> & <@U09>\nnot yet"], None, task.changed_at)
    assert ("no question" in slack_channel.command("answer 1 yes"), "Answer" in buttons(slack_channel.message)) == (
        True,
        False,
    )


def test_pausing_resuming_and_extending(slack_channel):
    assert "neither paused nor blocked" in slack_channel.command("resume 1")
    slack_channel.simulate_step(row={"lease": "x"})
    slack_channel.command("pause 1")
    assert "stays paused" in slack_channel.command("extend 1 by 2 days")
    assert [(task.paused, task.due_at, task.lease) for task in slack_channel.tasks()] == [(True, None, None)]
    slack_channel.press(slack_channel.message, "Resume")
    assert [(task.paused, task.due_at is None) for task in slack_channel.tasks()] == [(False, False)]

    slack_channel.simulate_step("blocked", spent="steps", used=BudgetUsage(steps=60), row={"due_at": None})
    blocked = slack_channel.message
    assert ("has spent its steps" in slack_channel.command("resume 1"), slack_channel.tasks()[0].due_at) == (True, None)
    assert "may now use 120 steps" in slack_channel.press(blocked, "Extend to 120 steps")
    assert "120 steps already" in slack_channel.press(blocked, "Extend to 120 steps")
    assert "at most 1,000" in slack_channel.command("extend 1 to $5,000")
    repeated = Command(key="once", user=OWNER, channel="C01", text="extend 1 $2", about="task")
    assert [bool(dispatch_command(slack_channel.services, repeated)) for _ in range(2)] == [True, False]

    slack_channel.simulate_step("blocked", doing="The same error three times")
    slack_channel.command("resume 1 try acme.example/list.pdf")
    budgets = CONTRACT.budgets.model_copy(update={"steps": 120, "hours": 120, "dollars": 5})
    assert slack_channel.tasks()[0].steering == TaskControls(
        answers=["try acme.example/list.pdf"], budgets=budgets, switches=3
    )
    assert slack_channel.services.gate.get_mandate(1).spec.contract == CONTRACT


def test_stopping_withdraws_its_cards_and_lists_what_can_be_undone(slack_channel):
    gate = slack_channel.gate
    post = gate.approve_and_execute(
        gate.propose(slack_channel.mandate, action=SlackPost(connection="chat", channel="C02", text="Hi")),
        reference="1.0",
    )
    gate.approve_and_execute(gate.propose(slack_channel.mandate, subject="order"))
    waiting = gate.propose(slack_channel.mandate, "90", subject="another")
    lines = slack_channel.press(slack_channel.message, "Stop", APPROVER).splitlines()
    done = {line.split(",")[0]: line.rpartition(". ")[2] for line in lines if "Done" in line}
    assert done == {
        "• Post a message": "It can be undone.",
        f"• {waiting.proposal.action.intent()}": "It cannot be undone.",
    }
    assert (gate.card(waiting).state, slack_channel.tasks()[0].state) == ("withdrawn", "failed")
    assert (
        "Stopped by approver." in visible_text(slack_channel.message),
        "was stopped" in visible_text(slack_channel.thread()),
    ) == (True, True)
    assert ("had ended already" in slack_channel.command("stop 1"), len(slack_channel.thread())) == (True, 1)
    assert gate.press(post, verb="undo").state == "pending"


def test_a_watchs_tasks_go_with_the_watch(slack_channel):
    run = AllowedAction(action="run", connection="notion", target=extract_notion_id(BOARD))
    slack_channel.mandate = watch = slack_channel.gate.watch(source=BOARD, using="notion", then=run, contract=CONTRACT)
    slack_channel.simulate_step("completed", run=1, title="First card")
    slack_channel.simulate_step(run=2, title="Second card", link=BOARD)
    assert [
        visible_text(line)[:16]
        for line in tasks.list_task_lines(slack_channel.db, slack_channel.services.gate, [watch], "UTC")
    ] == [
        "#2.2 Second card",
        "#2.1 First card ",
    ]
    assert ("#2.2" in slack_channel.command("show 2"), "is a watch" in slack_channel.command("stop 2")) == (True, True)
    assert "Stopped task #2.2" in slack_channel.command("stop 2.2")
    task = slack_channel.tasks()[-1]
    assert (task.state, task.due_at <= utcnow(), slack_channel.services.gate.get_mandate(2).active) == (
        "failed",
        True,
        True,
    )
    assert "/task show 2.1" in slack_channel.command("show 2.1", slash="/watch")


def test_other_peoples_tasks_are_neither_seen_nor_steered(slack_channel):
    for text in ("show 1", "stop 1", "pause 1", "answer 1 yes", "extend #1 by 5 steps"):
        assert slack_channel.command(text, BYSTANDER, "C03").startswith("There is no task #1 ")
    assert "No task is running" in slack_channel.command("list", BYSTANDER, "C03")
    assert "no watch #1" in slack_channel.command("pause 1", BYSTANDER, "C03", "/watch")
    assert "#1 is a task" in slack_channel.command("pause 1", slash="/watch")
    assert "Nothing was set up" in slack_channel.command("every 1 hour", slash="/watch")
    assert "Only the members" in slack_channel.press(slack_channel.message, "Stop", OUTSIDER)
    slack_channel.claude.answer = lambda _: {"goal": "Answer a mail"}
    assert "Start this task?" in slack_channel.command("answer 1 customer mail", BYSTANDER, "C03")
    assert [(task.state, task.paused, task.steering) for task in slack_channel.tasks()] == [
        ("planned", False, TaskControls())
    ]


@pytest.mark.parametrize(
    ("state", "command", "told"),
    [
        ({}, "pause 1", "@U01, @U02 paused task #1."),
        ({"state": "blocked"}, "resume 1 try the PDF", "@U01, @U02 resumed task #1.\ntry the PDF"),
        ({"state": "waiting", "question": "Which?"}, "answer 1 Bolt", "@U01, @U02 answered task #1.\nBolt"),
        ({}, "extend 1 by 20 steps", "@U01, @U02 extended task #1.\nby 20 steps"),
    ],
)
def test_the_owner_is_told_when_a_teammate_steers_the_task(slack_channel, state, command, told):
    slack_channel.simulate_step(**state)
    slack_channel.command(command, APPROVER)
    [news] = slack_channel.thread()
    assert told in visible_text(news)
    assert news["subtype"] == "thread_broadcast"
    assert slack_channel.slack.messages(OWNER) == []


def test_neither_the_owners_own_steering_nor_a_refused_one_is_announced(slack_channel):
    slack_channel.command("pause 1")
    assert "paused already" in slack_channel.command("pause 1", APPROVER)
    assert slack_channel.thread() == []


@pytest.mark.parametrize(("command", "did"), [("pause 1", "paused"), ("stop 1", "stopped")])
def test_an_owner_who_has_left_the_channel_is_told_by_direct_message(slack_channel, command, did):
    slack_channel.slack.channels["C01"].members.remove(OWNER)
    slack_channel.command(command, APPROVER)
    [message] = slack_channel.slack.messages(OWNER)
    assert f"@U02 {did} your task #1" in visible_text(message)


def test_an_old_resume_button_does_not_undo_a_later_pause(slack_channel):
    slack_channel.command("pause 1")
    slack_channel.command("show 1")
    old = slack_channel.last
    slack_channel.press(slack_channel.message, "Resume")
    slack_channel.command("pause 1", APPROVER)
    assert "after this button was shown" in slack_channel.press(old, "Resume")
    assert slack_channel.tasks()[0].paused
    assert "Resumed" in slack_channel.press(slack_channel.message, "Resume")


def test_an_old_resume_button_on_home_does_not_undo_a_later_pause(slack_channel):
    slack_channel.simulate_step("blocked")
    slack_channel.answer(OWNER, lambda: slack_channel.slack.open_home(OWNER))
    old = slack_channel.slack.homes[OWNER]
    slack_channel.command("pause 1", APPROVER)
    slack_channel.answer(OWNER, lambda: slack_channel.slack.press(OWNER, old, "home:resume"))
    assert "after this button was shown" in visible_text(slack_channel.slack.homes[OWNER])
    assert slack_channel.tasks()[0].paused

    slack_channel.answer(
        OWNER, lambda: slack_channel.slack.press(OWNER, slack_channel.slack.homes[OWNER], "home:resume")
    )
    assert not slack_channel.tasks()[0].paused


def test_an_old_extend_button_does_not_lower_a_later_budget(slack_channel):
    slack_channel.simulate_step("blocked", spent="steps")
    old = slack_channel.message
    [label] = [label for label in buttons(old) if label.startswith("Extend")]
    slack_channel.command("extend 1 to 150 steps")
    assert "has 150 steps already" in slack_channel.press(old, label)
    assert slack_channel.tasks()[0].steering.budgets.steps == 150


def test_the_key_in_an_address_is_not_shown(slack_channel):
    address = "https://acme.example/prices?api_key=Zx81mQ0pLk42VbN7"
    slack_channel.simulate_step(
        doing=f"Read {address}", news={"about": "artifact", "title": "advice", "text": f"See ({address})."}
    )
    assert "acme.example/prices" in visible_text(slack_channel.thread())
    assert "Zx81" not in str(slack_channel.slack.messages())


def test_the_tasks_of_an_earlier_board_do_not_follow_their_watch_to_another_channel(slack_channel):
    def queue(board, channel, anew=None):
        slack_channel.gate.now = utcnow()
        run = AllowedAction(action="run", connection="notion", target=extract_notion_id(board))
        return slack_channel.gate.watch(
            channel=channel, source=board, using="notion", then=run, contract=CONTRACT, replaces=anew
        )

    slack_channel.mandate = watch = queue(BOARD, "C02")
    slack_channel.simulate_step(run=1, title="Merger 4711")
    queue(f"https://www.notion.so/{'b' * 32}", "C01", anew=watch)
    slack_channel.simulate_step(
        "failed", {"about": "failed", "text": "Merger 4711 is off."}, run=1, title="Merger 4711"
    )
    slack_channel.simulate_step(run=2, title="Lunch")

    public = visible_text([message for message in slack_channel.slack.messages() if message["channel"] == "C01"])
    public += "".join(
        slack_channel.command(command, APPROVER) for command in ("list", f"show {watch.id}", f"show {watch.id}.1")
    )
    assert "Lunch" in public
    assert "Merger" not in public
    assert "is off" in visible_text(
        [message for message in slack_channel.slack.messages() if message["channel"] == "C02"]
    )
    assert "Merger" in slack_channel.command(f"show {watch.id}.1")
