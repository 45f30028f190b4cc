"""A task's message and thread, and what people can do to it."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from bot import tasks
from bot.courier import Pace
from bot.handling import handle
from bot.inbox import Command
from shared.actions import Post
from shared.contracts import Then
from shared.notion.ids import id_in
from shared.tables import Outbox
from shared.tables.task_messages import TaskMessage
from shared.tasks import Steering, Step, Used
from shared.values import utcnow
from tests.support.desk import APPROVER, BYSTANDER, OWNER
from tests.support.servers import Storage
from tests.support.task_room import CONTRACT, OUTSIDER, buttons, opened
from tests.support.team import shown

BOARD = "https://www.notion.so/0123456789abcdef0123456789abcdef"
LOUD = "<!channel> @here <@U09> \u202e"


@pytest.fixture
def room(tmp_path):
    with opened(tmp_path, Storage()) as room:
        room.started()
        yield room


def test_one_message_follows_the_task_to_its_end(tmp_path, storage):
    with opened(tmp_path, storage) as room:
        room.started()
        plan = [Step(id=1, title="Read", state="verified"), Step(id=2, title="Write", state="doing")]
        room.work(plan=plan, doing="Read Bolt", used=Used(cost=420_000, steps=7), news={"about": "milestone"})
        for words in ("✓ Read\n▶ Write", "Executing\nRead Bolt", "$0.42 of $3 · 0 of 72 hours · 7 of 60 steps"):
            assert words in shown(room.message)
        assert "Paused" in room.press(room.message, "Pause", APPROVER)
        assert "#1 Compare the price lists · #C01 · ⏸️ Paused · 1 of 2 verified · $0.42" in room.ask("list")

        room.work("completed", news={"about": "completed", "text": "Bolt is cheaper"})
        room.deliverer.drain_parcels(wait=0)
        assert ("Completed" in shown(room.message), buttons(room.message), len(room.messages())) == (True, {}, 1)
        assert [one.get("subtype") for one in room.thread()] == [None, "thread_broadcast", "thread_broadcast"]
        assert not room.services.gate.mandate(1).active
        assert ("Completed" in room.ask("list", APPROVER), "advice is written" in room.ask("show 1")) == (True, True)
        assert "has ended" in room.ask("resume 1")


def test_the_workers_text_pings_nobody_and_fits_however_long_it_is(room):
    plan = [Step(id=n, title=LOUD * 500, state="verified" if n < 100 else "todo") for n in range(200)]
    news = {"about": "blocked", "title": LOUD * 500, "text": LOUD * 5000}
    room.work("blocked", news, plan=plan, doing=LOUD * 5000, spent=LOUD, used=Used(steps=10**400, cost=-(10**400)))
    text = shown(room.message)
    assert ("97 earlier steps" in text, "88 more steps" in text, "\u202e" in text) == (True, True, False)
    assert (len(text) < 5000, len(room.thread()), set(room.slack.pings)) == (True, 1, {OWNER})


def test_a_rogue_worker_cannot_have_a_card_overwritten(room):
    room.desk.propose(room.mandate)
    room.deliverer.drain_parcels(wait=0)
    card = room.messages()[1]
    with room.db.write() as session:
        for table in (TaskMessage, Outbox):
            session.exec(sa.update(table).values(ts=card["ts"]))
        session.exec(sa.update(Outbox).values(thread=card["ts"]))
    room.work(doing="Approved", news={"about": "milestone"})
    assert (room.messages()[1], "Approved" in shown(room.messages()[2])) == (card, True)


def test_an_uncertain_post_is_not_repeated_and_a_deleted_message_comes_back(room):
    room.slack.delete("C01", room.message["ts"])
    with room.db.write() as session:
        session.exec(sa.delete(TaskMessage))
    room.slack.fail("chat.postMessage", "drop", after_effect=True)
    room.work(doing="First")
    room.work(doing="Second")
    room.ahead = timedelta(minutes=1)
    room.settle()
    assert "Second" in shown(room.message)
    room.slack.delete("C01", room.message["ts"])
    room.work(doing="Third")
    assert "Third" in shown(room.message)


def test_a_long_artifact_comes_whole_and_in_order_across_waits(room):
    room.courier._pace = Pace(lambda: room.ahead.total_seconds())
    text = "".join(f"Line {number} of the advice\n" for number in range(1000))
    room.work(news={"about": "artifact", "title": "advice", "text": text})
    room.work(news={"about": "milestone", "text": "After it"})
    assert len(room.thread()) == 3
    for _ in range(3):
        room.ahead += timedelta(seconds=10)
        room.settle()
    *parts, last = room.thread()
    assert "".join(one["blocks"][0]["elements"][1]["elements"][0]["text"] for one in parts) == text
    assert ("part 7 of 7" in shown(parts[-1]), "After it" in shown(last)) == (True, True)


def test_a_question_is_answered_once_and_only_as_it_was_asked(room):
    room.work("waiting", {"about": "question", "text": "Net or gross?"}, question="Net or gross?", row={"lease": "x"})
    [question] = room.thread()
    assert f"@{OWNER}, task #1 asks" in shown(question)
    assert "Only the members" in room.press(question, "Answer", OUTSIDER)
    room.press(question, "Answer")
    room.work("waiting", question="Shall I order?")
    assert "something else" in room.fill(text="Yes")["text"]

    room.press(room.message, "Answer")
    assert room.fill(text="No <b> & <@U09>\nnot yet") is None
    [task] = room.tasks()
    assert (task.steering.answers, task.lease, task.due_at) == (["No <b> & <@U09>\nnot yet"], None, task.changed_at)
    assert ("no question" in room.ask("answer 1 yes"), "Answer" in buttons(room.message)) == (True, False)


def test_pausing_resuming_and_extending(room):
    assert "neither paused nor blocked" in room.ask("resume 1")
    room.work(row={"lease": "x"})
    room.ask("pause 1")
    assert "stays paused" in room.ask("extend 1 by 2 days")
    assert [(task.paused, task.due_at, task.lease) for task in room.tasks()] == [(True, None, None)]
    room.press(room.message, "Resume")
    assert [(task.paused, task.due_at is None) for task in room.tasks()] == [(False, False)]

    room.work("blocked", spent="steps", used=Used(steps=60), row={"due_at": None})
    blocked = room.message
    assert ("has spent its steps" in room.ask("resume 1"), room.tasks()[0].due_at) == (True, None)
    assert "may now use 120 steps" in room.press(blocked, "Extend to 120 steps")
    assert "120 steps already" in room.press(blocked, "Extend to 120 steps")
    assert "at most 1,000" in room.ask("extend 1 to $5,000")
    repeated = Command(key="once", user=OWNER, channel="C01", text="extend 1 $2", about="task")
    assert [bool(handle(room.services, repeated)) for _ in range(2)] == [True, False]

    room.work("blocked", doing="The same error three times")
    room.ask("resume 1 try acme.example/list.pdf")
    budgets = CONTRACT.budgets.model_copy(update={"steps": 120, "hours": 120, "dollars": 5})
    assert room.tasks()[0].steering == Steering(answers=["try acme.example/list.pdf"], budgets=budgets, switches=3)
    assert room.services.gate.mandate(1).spec.contract == CONTRACT


def test_stopping_withdraws_its_cards_and_lists_what_can_be_undone(room):
    desk = room.desk
    post = desk.carry_out(
        desk.propose(room.mandate, action=Post(connection="chat", channel="C02", text="Hi")), reference="1.0"
    )
    desk.carry_out(desk.propose(room.mandate, subject="order"))
    waiting = desk.propose(room.mandate, "90", subject="another")
    lines = room.press(room.message, "Stop", APPROVER).splitlines()
    done = {line.split(",")[0]: line.rpartition(". ")[2] for line in lines if "Done" in line}
    assert done == {
        "• Post a message": "It can be undone.",
        f"• {waiting.proposal.action.intent()}": "It cannot be undone.",
    }
    assert (desk.card(waiting).state, room.tasks()[0].state) == ("withdrawn", "failed")
    assert ("Stopped by approver." in shown(room.message), "was stopped" in shown(room.thread())) == (True, True)
    assert ("had ended already" in room.ask("stop 1"), len(room.thread())) == (True, 1)
    assert desk.press(post, verb="undo").state == "pending"


def test_a_watchs_tasks_go_with_the_watch(room):
    run = Then(action="run", connection="notion", target=id_in(BOARD))
    room.mandate = watch = room.desk.watch(source=BOARD, using="notion", then=run, contract=CONTRACT)
    room.work("completed", run=1, title="First card")
    room.work(run=2, title="Second card", link=BOARD)
    assert [shown(line)[:16] for line in tasks.lines(room.db, room.services.gate, [watch], "UTC")] == [
        "#2.2 Second card",
        "#2.1 First card ",
    ]
    assert ("#2.2" in room.ask("show 2"), "is a watch" in room.ask("stop 2")) == (True, True)
    assert "Stopped task #2.2" in room.ask("stop 2.2")
    task = room.tasks()[-1]
    assert (task.state, task.due_at <= utcnow(), room.services.gate.mandate(2).active) == ("failed", True, True)
    assert "/task show 2.1" in room.ask("show 2.1", slash="/watch")


def test_other_peoples_tasks_are_neither_seen_nor_steered(room):
    for text in ("show 1", "stop 1", "pause 1", "answer 1 yes", "extend #1 by 5 steps"):
        assert room.ask(text, BYSTANDER, "C03").startswith("There is no task #1 ")
    assert "No task is running" in room.ask("list", BYSTANDER, "C03")
    assert "no watch #1" in room.ask("pause 1", BYSTANDER, "C03", "/watch")
    assert "#1 is a task" in room.ask("pause 1", slash="/watch")
    assert "Nothing was set up" in room.ask("every 1 hour", slash="/watch")
    assert "Only the members" in room.press(room.message, "Stop", OUTSIDER)
    room.claude.answer = lambda _: {"goal": "Answer a mail"}
    assert "Start this task?" in room.ask("answer 1 customer mail", BYSTANDER, "C03")
    assert [(task.state, task.paused, task.steering) for task in room.tasks()] == [("planned", False, Steering())]


@pytest.mark.parametrize(
    ("state", "command", "told"),
    [
        ({}, "pause 1", "@U01, @U02 paused task #1."),
        ({"state": "blocked"}, "resume 1 try the PDF", "@U01, @U02 resumed task #1.\ntry the PDF"),
        ({"state": "waiting", "question": "Which?"}, "answer 1 Bolt", "@U01, @U02 answered task #1.\nBolt"),
        ({}, "extend 1 by 20 steps", "@U01, @U02 extended task #1.\nby 20 steps"),
    ],
)
def test_the_owner_is_told_when_a_teammate_steers_the_task(room, state, command, told):
    room.work(**state)
    room.ask(command, APPROVER)
    [news] = room.thread()
    assert told in shown(news)
    assert news["subtype"] == "thread_broadcast"
    assert room.slack.messages(OWNER) == []


def test_neither_the_owners_own_steering_nor_a_refused_one_is_announced(room):
    room.ask("pause 1")
    assert "paused already" in room.ask("pause 1", APPROVER)
    assert room.thread() == []


@pytest.mark.parametrize(("command", "did"), [("pause 1", "paused"), ("stop 1", "stopped")])
def test_an_owner_who_has_left_the_channel_is_told_by_direct_message(room, command, did):
    room.slack.channels["C01"].members.remove(OWNER)
    room.ask(command, APPROVER)
    [message] = room.slack.messages(OWNER)
    assert f"@U02 {did} your task #1" in shown(message)


def test_an_old_resume_button_does_not_undo_a_later_pause(room):
    room.ask("pause 1")
    room.ask("show 1")
    old = room.last
    room.press(room.message, "Resume")
    room.ask("pause 1", APPROVER)
    assert "after this button was shown" in room.press(old, "Resume")
    assert room.tasks()[0].paused
    assert "Resumed" in room.press(room.message, "Resume")


def test_an_old_resume_button_on_home_does_not_undo_a_later_pause(room):
    room.work("blocked")
    room.answer(OWNER, lambda: room.slack.open_home(OWNER))
    old = room.slack.homes[OWNER]
    room.ask("pause 1", APPROVER)
    room.answer(OWNER, lambda: room.slack.press(OWNER, old, "home:resume"))
    assert "after this button was shown" in shown(room.slack.homes[OWNER])
    assert room.tasks()[0].paused

    room.answer(OWNER, lambda: room.slack.press(OWNER, room.slack.homes[OWNER], "home:resume"))
    assert not room.tasks()[0].paused


def test_an_old_extend_button_does_not_lower_a_later_budget(room):
    room.work("blocked", spent="steps")
    old = room.message
    [label] = [label for label in buttons(old) if label.startswith("Extend")]
    room.ask("extend 1 to 150 steps")
    assert "has 150 steps already" in room.press(old, label)
    assert room.tasks()[0].steering.budgets.steps == 150


def test_the_key_in_an_address_is_not_shown(room):
    address = "https://acme.example/prices?api_key=Zx81mQ0pLk42VbN7"
    room.work(doing=f"Read {address}", news={"about": "artifact", "title": "advice", "text": f"See ({address})."})
    assert "acme.example/prices" in shown(room.thread())
    assert "Zx81" not in str(room.slack.messages())


def test_the_tasks_of_an_earlier_board_do_not_follow_their_watch_to_another_channel(room):
    def queue(board, channel, anew=None):
        room.desk.now = utcnow()
        run = Then(action="run", connection="notion", target=id_in(board))
        return room.desk.watch(channel=channel, source=board, using="notion", then=run, contract=CONTRACT, anew=anew)

    room.mandate = watch = queue(BOARD, "C02")
    room.work(run=1, title="Merger 4711")
    queue(f"https://www.notion.so/{'b' * 32}", "C01", anew=watch)
    room.work("failed", {"about": "failed", "text": "Merger 4711 is off."}, run=1, title="Merger 4711")
    room.work(run=2, title="Lunch")

    public = shown([message for message in room.slack.messages() if message["channel"] == "C01"])
    public += "".join(room.ask(command, APPROVER) for command in ("list", f"show {watch.id}", f"show {watch.id}.1"))
    assert "Lunch" in public
    assert "Merger" not in public
    assert "is off" in shown([message for message in room.slack.messages() if message["channel"] == "C02"])
    assert "Merger" in room.ask(f"show {watch.id}.1")
