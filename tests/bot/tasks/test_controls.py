"""A task's status message and thread, and the commands and buttons that control it."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from bot.commands.inbox import Command
from bot.listeners.dispatch import dispatch_command
from bot.slack.sender import RateLimiter
from bot.tasks.listing import list_task_lines
from shared.integrations.notion.ids import extract_notion_id
from shared.integrations.slack.actions import SlackPost
from shared.tables.queues import Outbox
from shared.tables.tasks import TaskMessage
from shared.tasks import BudgetUsage, PlanStep, TaskControls
from shared.values import utcnow
from shared.watches import AllowedAction
from tests.support.gate import APPROVER, BYSTANDER, OWNER
from tests.support.storage import Storage
from tests.support.system import visible_text
from tests.support.tasks import CONTRACT, OUTSIDER, buttons, task_harness

BOARD = "https://www.notion.so/0123456789abcdef0123456789abcdef"
HOSTILE_TEXT = "<!channel> @here <@U09> \u202e"


@pytest.fixture
def task_ui(tmp_path):
    with task_harness(tmp_path, Storage()) as task_ui:
        task_ui.start_task()
        yield task_ui


def test_one_message_follows_the_task_to_its_end(tmp_path, storage):
    with task_harness(tmp_path, storage) as task_ui:
        task_ui.start_task()
        plan = [PlanStep(id=1, title="Read", state="verified"), PlanStep(id=2, title="Write", state="doing")]
        task_ui.simulate_step(
            plan=plan, doing="Read Bolt", used=BudgetUsage(cost=420_000, steps=7), notice={"about": "milestone"}
        )
        for words in ("✓ Read\n▶ Write", "Executing\nRead Bolt", "$0.42 of $3 · 0 of 72 hours · 7 of 60 steps"):
            assert words in visible_text(task_ui.message)
        assert "Paused" in task_ui.press(task_ui.message, "Pause", APPROVER)
        assert "#1 Compare the price lists · #C01 · ⏸️ Paused · 1 of 2 verified · $0.42" in task_ui.command("list")

        task_ui.simulate_step("completed", notice={"about": "completed", "text": "Bolt is cheaper"})
        task_ui.gate_messages.drain_gate_messages(wait=0)
        assert "Completed" in visible_text(task_ui.message)
        assert buttons(task_ui.message) == {}
        assert len(task_ui.messages()) == 1
        assert [message.get("subtype") for message in task_ui.thread()] == [
            None,
            "thread_broadcast",
            "thread_broadcast",
        ]
        assert not task_ui.services.gate.get_mandate(1).active
        assert "Completed" in task_ui.command("list", APPROVER)
        assert "advice is written" in task_ui.command("show 1")
        assert "has ended" in task_ui.command("resume 1")


def test_the_workers_text_pings_nobody_and_fits_however_long_it_is(task_ui):
    plan = [
        PlanStep(id=number, title=HOSTILE_TEXT * 500, state="verified" if number < 100 else "todo")
        for number in range(200)
    ]
    notice = {"about": "blocked", "title": HOSTILE_TEXT * 500, "text": HOSTILE_TEXT * 5000}
    task_ui.simulate_step(
        "blocked",
        notice,
        plan=plan,
        doing=HOSTILE_TEXT * 5000,
        spent=HOSTILE_TEXT,
        used=BudgetUsage(steps=10**400, cost=-(10**400)),
    )
    text = visible_text(task_ui.message)
    assert "97 earlier steps" in text
    assert "88 more steps" in text
    assert "\u202e" not in text
    assert len(text) < 5000
    assert len(task_ui.thread()) == 1
    assert set(task_ui.slack.pings) == {OWNER}


def test_a_rogue_worker_cannot_have_a_card_overwritten(task_ui):
    task_ui.gate.propose(task_ui.mandate)
    task_ui.gate_messages.drain_gate_messages(wait=0)
    card = task_ui.messages()[1]
    with task_ui.db.write() as session:
        for table in (TaskMessage, Outbox):
            session.exec(sa.update(table).values(ts=card["ts"]))
        session.exec(sa.update(Outbox).values(thread=card["ts"]))
    task_ui.simulate_step(doing="Approved", notice={"about": "milestone"})
    assert task_ui.messages()[1] == card
    assert "Approved" in visible_text(task_ui.messages()[2])


def test_an_uncertain_post_is_not_repeated_and_a_deleted_message_comes_back(task_ui):
    task_ui.slack.delete("C01", task_ui.message["ts"])
    with task_ui.db.write() as session:
        session.exec(sa.delete(TaskMessage))
    task_ui.slack.fail("chat.postMessage", "drop", after_effect=True)
    task_ui.simulate_step(doing="First")
    task_ui.simulate_step(doing="Second")
    task_ui.clock_offset = timedelta(minutes=1)
    task_ui.settle()
    assert "Second" in visible_text(task_ui.message)
    task_ui.slack.delete("C01", task_ui.message["ts"])
    task_ui.simulate_step(doing="Third")
    assert "Third" in visible_text(task_ui.message)


def test_a_long_artifact_is_posted_completely_and_in_order_despite_rate_limits(task_ui):
    task_ui.sender._rate_limiter = RateLimiter(lambda: task_ui.clock_offset.total_seconds())
    text = "".join(f"Line {number} of the advice\n" for number in range(1000))
    task_ui.simulate_step(notice={"about": "artifact", "title": "advice", "text": text})
    task_ui.simulate_step(notice={"about": "milestone", "text": "After it"})
    assert len(task_ui.thread()) == 3
    for _ in range(3):
        task_ui.clock_offset += timedelta(seconds=10)
        task_ui.settle()
    *parts, last = task_ui.thread()
    assert "".join(message["blocks"][0]["elements"][1]["elements"][0]["text"] for message in parts) == text
    assert "part 7 of 7" in visible_text(parts[-1])
    assert "After it" in visible_text(last)


def test_a_question_is_answered_once_and_only_as_it_was_asked(task_ui):
    task_ui.simulate_step(
        "waiting", {"about": "question", "text": "Net or gross?"}, question="Net or gross?", row={"lease": "x"}
    )
    [question] = task_ui.thread()
    assert f"@{OWNER}, task #1 asks" in visible_text(question)
    assert "Only the members" in task_ui.press(question, "Answer", OUTSIDER)
    task_ui.press(question, "Answer")
    task_ui.simulate_step("waiting", question="Shall I order?")
    assert "something else" in task_ui.submit_form(text="Yes")["text"]

    task_ui.press(task_ui.message, "Answer")
    assert task_ui.submit_form(text="No <b> & <@U09>\nnot yet") is None
    [task] = task_ui.tasks()
    assert task.steering.answers == ["No <b> & <@U09>\nnot yet"]
    assert task.lease is None
    assert task.due_at == task.changed_at
    assert "no question" in task_ui.command("answer 1 yes")
    assert "Answer" not in buttons(task_ui.message)


def test_pausing_resuming_and_extending(task_ui):
    assert "neither paused nor blocked" in task_ui.command("resume 1")
    task_ui.simulate_step(row={"lease": "x"})
    task_ui.command("pause 1")
    assert "stays paused" in task_ui.command("extend 1 by 2 days")
    [task] = task_ui.tasks()
    assert task.paused is True
    assert task.due_at is None
    assert task.lease is None
    task_ui.press(task_ui.message, "Resume")
    [task] = task_ui.tasks()
    assert task.paused is False
    assert task.due_at is not None

    task_ui.simulate_step("blocked", spent="steps", used=BudgetUsage(steps=60), row={"due_at": None})
    blocked = task_ui.message
    assert "has spent its steps" in task_ui.command("resume 1")
    assert task_ui.tasks()[0].due_at is None
    assert "may now use 120 steps" in task_ui.press(blocked, "Extend to 120 steps")
    assert "120 steps already" in task_ui.press(blocked, "Extend to 120 steps")
    assert "at most 1,000" in task_ui.command("extend 1 to $5,000")
    repeated = Command(key="once", user=OWNER, channel="C01", text="extend 1 $2", about="task")
    assert dispatch_command(task_ui.services, repeated) is not None
    assert dispatch_command(task_ui.services, repeated) is None

    task_ui.simulate_step("blocked", doing="The same error three times")
    task_ui.command("resume 1 try acme.example/list.pdf")
    budgets = CONTRACT.budgets.model_copy(update={"steps": 120, "hours": 120, "dollars": 5})
    assert task_ui.tasks()[0].steering == TaskControls(
        answers=["try acme.example/list.pdf"], budgets=budgets, switches=3
    )
    assert task_ui.services.gate.get_mandate(1).spec.contract == CONTRACT


def test_stopping_withdraws_its_cards_and_lists_what_can_be_undone(task_ui):
    gate = task_ui.gate
    post = gate.approve_and_execute(
        gate.propose(task_ui.mandate, action=SlackPost(connection="chat", channel="C02", text="Hi")),
        reference="1.0",
    )
    gate.approve_and_execute(gate.propose(task_ui.mandate, subject="order"))
    waiting = gate.propose(task_ui.mandate, "90", subject="another")
    lines = task_ui.press(task_ui.message, "Stop", APPROVER).splitlines()
    done = {line.split(",")[0]: line.rpartition(". ")[2] for line in lines if "Done" in line}
    assert done == {
        "• Post a message": "It can be undone.",
        f"• {waiting.proposal.action.heading()}": "It cannot be undone.",
    }
    assert gate.card(waiting).state == "withdrawn"
    assert task_ui.tasks()[0].state == "failed"
    assert "Stopped by approver." in visible_text(task_ui.message)
    assert "was stopped" in visible_text(task_ui.thread())
    assert "had ended already" in task_ui.command("stop 1")
    assert len(task_ui.thread()) == 1
    assert gate.press(post, verb="undo").state == "pending"


def test_a_queues_tasks_are_listed_and_stopped_by_run_number(task_ui):
    run = AllowedAction(action="run", connection="notion", target=extract_notion_id(BOARD))
    task_ui.mandate = watch = task_ui.gate.watch(source=BOARD, using="notion", then=run, contract=CONTRACT)
    task_ui.simulate_step("completed", run=1, title="First card")
    task_ui.simulate_step(run=2, title="Second card", link=BOARD)
    assert [visible_text(line)[:16] for line in list_task_lines(task_ui.db, task_ui.services.gate, [watch], "UTC")] == [
        "#2.2 Second card",
        "#2.1 First card ",
    ]
    assert "#2.2" in task_ui.command("show 2")
    assert "is a watch" in task_ui.command("stop 2")
    assert "Stopped task #2.2" in task_ui.command("stop 2.2")
    task = task_ui.tasks()[-1]
    assert task.state == "failed"
    assert task.due_at <= utcnow()
    assert task_ui.services.gate.get_mandate(2).active is True
    assert "/task show 2.1" in task_ui.command("show 2.1", slash="/watch")


def test_other_peoples_tasks_can_be_neither_seen_nor_controlled(task_ui):
    for text in ("show 1", "stop 1", "pause 1", "answer 1 yes", "extend #1 by 5 steps"):
        assert task_ui.command(text, BYSTANDER, "C03").startswith("There is no task #1 ")
    assert "No task is running" in task_ui.command("list", BYSTANDER, "C03")
    assert "no watch #1" in task_ui.command("pause 1", BYSTANDER, "C03", "/watch")
    assert "#1 is a task" in task_ui.command("pause 1", slash="/watch")
    assert "Nothing was set up" in task_ui.command("every 1 hour", slash="/watch")
    assert "Only the members" in task_ui.press(task_ui.message, "Stop", OUTSIDER)
    task_ui.claude.answer = lambda _: {"goal": "Answer a mail"}
    assert "Start this task?" in task_ui.command("answer 1 customer mail", BYSTANDER, "C03")
    [task] = task_ui.tasks()
    assert task.state == "planned"
    assert task.paused is False
    assert task.steering == TaskControls()


@pytest.mark.parametrize(
    ("state", "command", "expected"),
    [
        ({}, "pause 1", "@U01, @U02 paused task #1."),
        ({"state": "blocked"}, "resume 1 try the PDF", "@U01, @U02 resumed task #1.\ntry the PDF"),
        ({"state": "waiting", "question": "Which?"}, "answer 1 Bolt", "@U01, @U02 answered task #1.\nBolt"),
        ({}, "extend 1 by 20 steps", "@U01, @U02 extended task #1.\nby 20 steps"),
    ],
)
def test_the_owner_is_notified_when_a_teammate_controls_the_task(task_ui, state, command, expected):
    task_ui.simulate_step(**state)
    task_ui.command(command, APPROVER)
    [notice] = task_ui.thread()
    assert expected in visible_text(notice)
    assert notice["subtype"] == "thread_broadcast"
    assert task_ui.slack.messages(OWNER) == []


def test_neither_the_owners_command_nor_a_refused_command_is_announced(task_ui):
    task_ui.command("pause 1")
    assert "paused already" in task_ui.command("pause 1", APPROVER)
    assert task_ui.thread() == []


@pytest.mark.parametrize(("command", "verb"), [("pause 1", "paused"), ("stop 1", "stopped")])
def test_an_owner_who_has_left_the_channel_gets_a_direct_message(task_ui, command, verb):
    task_ui.slack.channels["C01"].members.remove(OWNER)
    task_ui.command(command, APPROVER)
    [message] = task_ui.slack.messages(OWNER)
    assert f"@U02 {verb} your task #1" in visible_text(message)


def test_an_old_resume_button_does_not_undo_a_later_pause(task_ui):
    task_ui.command("pause 1")
    task_ui.command("show 1")
    old = task_ui.last
    task_ui.press(task_ui.message, "Resume")
    task_ui.command("pause 1", APPROVER)
    assert "after this button was shown" in task_ui.press(old, "Resume")
    assert task_ui.tasks()[0].paused
    assert "Resumed" in task_ui.press(task_ui.message, "Resume")


def test_an_old_resume_button_on_home_does_not_undo_a_later_pause(task_ui):
    task_ui.simulate_step("blocked")
    task_ui.answer(OWNER, lambda: task_ui.slack.open_home(OWNER))
    old = task_ui.slack.homes[OWNER]
    task_ui.command("pause 1", APPROVER)
    task_ui.answer(OWNER, lambda: task_ui.slack.press(OWNER, old, "home:resume"))
    assert "after this button was shown" in visible_text(task_ui.slack.homes[OWNER])
    assert task_ui.tasks()[0].paused

    task_ui.answer(OWNER, lambda: task_ui.slack.press(OWNER, task_ui.slack.homes[OWNER], "home:resume"))
    assert not task_ui.tasks()[0].paused


def test_an_old_extend_button_does_not_lower_a_later_budget(task_ui):
    task_ui.simulate_step("blocked", spent="steps")
    old = task_ui.message
    [label] = [label for label in buttons(old) if label.startswith("Extend")]
    task_ui.command("extend 1 to 150 steps")
    assert "has 150 steps already" in task_ui.press(old, label)
    assert task_ui.tasks()[0].steering.budgets.steps == 150


def test_the_key_in_a_url_is_not_shown(task_ui):
    url = "https://acme.example/prices?api_key=Zx81mQ0pLk42VbN7"
    task_ui.simulate_step(doing=f"Read {url}", notice={"about": "artifact", "title": "advice", "text": f"See ({url})."})
    assert "acme.example/prices" in visible_text(task_ui.thread())
    assert "Zx81" not in str(task_ui.slack.messages())


def test_the_tasks_of_an_earlier_board_do_not_follow_their_watch_to_another_channel(task_ui):
    def queue(board, channel, replaces=None):
        task_ui.gate.now = utcnow()
        run = AllowedAction(action="run", connection="notion", target=extract_notion_id(board))
        return task_ui.gate.watch(
            channel=channel, source=board, using="notion", then=run, contract=CONTRACT, replaces=replaces
        )

    task_ui.mandate = watch = queue(BOARD, "C02")
    task_ui.simulate_step(run=1, title="Merger 4711")
    queue(f"https://www.notion.so/{'b' * 32}", "C01", replaces=watch)
    task_ui.simulate_step("failed", {"about": "failed", "text": "Merger 4711 is off."}, run=1, title="Merger 4711")
    task_ui.simulate_step(run=2, title="Lunch")

    public = visible_text([message for message in task_ui.slack.messages() if message["channel"] == "C01"])
    public += "".join(
        task_ui.command(command, APPROVER) for command in ("list", f"show {watch.id}", f"show {watch.id}.1")
    )
    assert "Lunch" in public
    assert "Merger" not in public
    assert "is off" in visible_text([message for message in task_ui.slack.messages() if message["channel"] == "C02"])
    assert "Merger" in task_ui.command(f"show {watch.id}.1")
