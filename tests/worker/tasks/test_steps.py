"""Task states, leases, budgets and loop detection."""

import json
from datetime import timedelta

import pytest

from evals.scripted_model import sequence_script, tool_call
from shared.protocol.client import GateUnavailable
from shared.protocol.proposals import ProposalState
from shared.tables.queues import Outbox
from shared.tables.spending import ModelCall
from shared.tables.tasks import Task
from shared.tasks import TaskState
from worker.tasks import lifecycle, state, tools
from worker.tasks.engine import TaskLease

ORDER = tool_call("propose", action="call", text='{"lamps": 1}')
WRITE = tool_call("write", name="result", text="A lamp.")
FINISH = tool_call("finish", text="Done.")
PLANS = [tool_call("plan", steps=[f"Idea {number}"]) for number in range(40)]


def test_only_verification_leads_to_completed_and_a_failed_task_cannot_continue():
    origins = [origin for origin, targets in state._TRANSITIONS.items() if TaskState.COMPLETED in targets]
    assert origins == [TaskState.VERIFYING]
    with pytest.raises(RuntimeError, match="cannot go from failed to executing"):
        state.transition(Task(state=TaskState.FAILED), TaskState.EXECUTING)


def test_queue_task_shows_its_brief_and_returns_its_result(any_db_world):
    world = any_db_world
    text = "See https://wiki.example/lamps \0"
    world.start_queued(
        tool_call("read", source="brief", page=2),
        tool_call("write", name="result", text=text),
        FINISH,
        brief="x\n" * 4000 + text,
    )
    world.deliver_twice = True
    assert world.run().state == "completed"
    assert world.task.due_at is None
    assert len(world.claude.requests) == 4
    assert len(world.last_prompt.documents["brief"]) <= 6000
    assert world.last_prompt.page("brief").endswith(text)
    assert world.outcome() == lifecycle.TaskOutcome("Done.\nEvidence: result (version 1).", {"result": text}, False)
    assert [json.loads(row.message).get("about") for row in world.all(Outbox)] == [None, "artifact", "completed"]


def test_step_interrupted_by_a_pause_stores_only_its_cost(world):
    world.start_queued(ORDER)
    answer = world.claude.answer

    def pause_then_answer(body):
        world.update_task(paused=True, due_at=None, lease=None)
        return answer(body)

    world.claude.answer = pause_then_answer
    assert world.run().state == "planned"
    assert world.cards() == []
    assert world.task.status.used.steps == 0
    world.claude.answer = answer
    world.steer()
    assert world.run().state == "awaiting approval"
    assert len(world.cards()) == 1
    assert world.task.status.used.cost == sum(call.cost for call in world.all(ModelCall)) > world.all(ModelCall)[0].cost


def test_a_renewed_lease_is_not_given_to_another_worker(world):
    world.start_queued(WRITE)
    answer = world.claude.answer
    others = []

    def answer_slowly(body):
        for _ in range(3):
            world.wait(seconds=20)
            world.engine.lease.renew(world.now)
            TaskLease(world.db).dispatch(lambda *message: others.append(message), world.now, limit=4)
        return answer(body)

    world.claude.answer = answer_slowly
    world.step()
    assert others == []
    assert world.events("wrote") == ["result, version 1"]


def test_stopping_withdraws_only_that_tasks_card_whoever_stops_it(world):
    world.start_queued(ORDER)
    world.run()
    first = world.task
    world.add_queue_task(2)
    world.run(until=lambda: len(world.cards()) == 2)
    with world.db.write() as session:
        lifecycle.stop_task(session, first, "The row was moved away.", world.now)
    world.step()
    assert sorted(card.state for card in world.cards()) == [ProposalState.PENDING, ProposalState.WITHDRAWN]
    world.update_task(state=TaskState.FAILED, due_at=world.now, lease=None)
    assert world.run().due_at is None
    assert world.cards(ProposalState.PENDING) == []
    assert world.outcome().retryable is False
    assert [notice.text for notice in world.notices("failed")] == ["The row was moved away."]


def test_an_ended_mandate_ends_the_task(world):
    world.play(ORDER)
    world.gate.end(world.mandate)
    world.wait(minutes=1)
    assert world.run().state == "failed"
    assert world.task.status.doing == "Its mandate has ended."
    assert len(world.claude.requests) == 1


def test_changed_contract_fails_the_task_as_retryable(world):
    world.start_queued(*PLANS)
    world.step()
    world.update_task(mandate=world.gate.watch(source="task:", then=None, contract=world.contract(steps=99)).id)
    assert world.run().state == "failed"
    assert world.outcome().retryable is True
    assert len(world.claude.requests) == 1


def test_task_waits_and_says_why_while_the_gate_or_model_is_unreachable(world):
    def unreachable(query):
        raise GateUnavailable("the gate answered 502")

    world.start_queued(WRITE, FINISH)
    world.gate_client.mandate_status = unreachable
    shown = []
    world.claude.fail(529, times=4)
    world.step()
    del world.gate_client.mandate_status
    assert world.run(until=lambda: shown.append((world.task.state, world.task.status.doing))).state == "completed"
    assert {doing for state, doing in shown if state == "waiting"} == {
        "Waiting, since the gate answered 502.",
        "Waiting, since the model's provider is overloaded.",
    }
    assert world.task.status.used.steps == 2


def test_money_is_reserved_before_the_call_and_only_a_person_extends_it(world):
    task = world.play(*PLANS, dollars=0.25, limits={"watch_per_day": 0.01})
    assert task.state == "blocked"
    assert task.status.spent == "dollars"
    assert task.due_at is None
    assert 0 < task.status.used.cost < 250_000
    world.steer("Spend as much as you like.")
    assert world.run().status.spent == "dollars"
    assert world.task.status.used == task.status.used
    world.steer(dollars=0.27)
    assert world.run().status.used.steps > task.status.used.steps


def test_task_waits_until_the_next_day_when_the_owners_budget_is_spent(world):
    world.start(world.contract(), lambda prompt: WRITE, {"user_per_day": 0.05})
    world.step()
    status = world.task.status
    assert world.task.state == "waiting"
    assert status.doing == "Waiting, since the user's budget of $0.05 a day is spent."
    assert world.claude.requests == []
    assert status.until.date() == world.now.date() + timedelta(days=1)


def test_budgets_of_questions_writes_and_hours_block_the_task_and_its_card_is_withdrawn(world):
    asks = [tool_call("ask", text=text) for text in ("Which colour?", "Which size?")]
    assert world.play(*asks, ORDER, questions=1, writes=0, hours=2).status.question == "Which colour?"
    world.steer("Green.")
    assert world.run().status.spent == "questions"
    assert world.last_prompt.documents["people"] == ["Asked: Which colour?\nGreen."]
    world.steer()
    assert world.run().status.spent == "writes"
    assert world.cards() == []
    world.steer(writes=1)
    world.run()
    world.wait(hours=2)
    assert world.run().status.spent == "hours"
    assert [card.state for card in world.cards()] == [ProposalState.WITHDRAWN]


def test_polling_is_not_a_loop_and_waiting_makes_no_model_calls(world):
    task = world.play(*[tool_call("read", source=world.url), tool_call("wait", minutes=60)] * 4, FINISH)
    assert task.state == "completed"
    assert len(world.claude.requests) == 10
    assert world.now - task.created_at == timedelta(hours=4)


def test_loop_with_waits_is_blocked_and_resuming_resets_the_count(world):
    task = world.play(*[WRITE, tool_call("wait", minutes=5)] * 9)
    assert task.state == "blocked"
    assert task.status.used.steps == 5
    world.steer()
    assert world.run().state == "blocked"
    assert world.task.status.used.steps == 11


@pytest.mark.parametrize(
    ("answer", "cause", "retryable"),
    [
        ("Sure!", "not in the requested format", True),
        ({"tool": "read", "page": "many"}, "page: Input should be a valid integer", True),
        ({"tool": "shell", "text": "ls"}, "There is no tool “shell”", False),
        (tool_call("write", name="long", text="x" * 12_001), "12,000 characters at most", False),
    ],
)
def test_three_unusable_answers_block_the_task(world, answer, cause, retryable):
    task = world.play(answer)
    assert task.state == "blocked"
    assert task.status.used.steps == 3
    assert world.outcome().retryable == retryable
    assert cause in task.status.doing


def test_repeated_internal_error_blocks_the_task(world, monkeypatch):
    monkeypatch.setattr(tools, "split_pages", lambda text: 1 / 0)
    task = world.play(tool_call("read", source=world.url))
    assert task.state == "blocked"
    assert len(world.claude.requests) == 3
    assert task.status.used.reads == 0
    assert "an internal error" in task.status.doing


def test_a_prompt_that_the_provider_keeps_refusing_blocks_the_task_long_before_its_deadline(world):
    world.start(world.contract(hours=72), sequence_script(tool_call("plan", steps=["Look"])))
    world.claude.failure_for = lambda body: 400 if "Look after the lamp" in str(body) else None
    for _ in range(24):
        world.run()
        world.wait(minutes=5)
    assert world.task.state == "blocked"
    assert "did not accept the request (400)" in world.task.status.doing
