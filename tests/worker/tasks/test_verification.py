"""Claims of completion, checkpoints, and work that a changed source invalidates."""

import json

import pytest
import sqlalchemy as sa

from evals import purchase
from evals.purchase import serve_offer
from evals.scripted_model import ParsedPrompt, tool_call
from shared.tables.tasks import TaskArtifact, TaskCheckpoint
from shared.values import hash_of
from shared.watches import Criterion

WRITE = tool_call("write", name="Result", text="A lamp.")
FINISH = tool_call("finish")
PLAN = tool_call("plan", steps=["Look"])


def reviews(world):
    return [body for body in world.claude.requests if not ParsedPrompt(body).state]


def test_code_lists_every_unmet_criterion_without_asking_for_a_review(world):
    criteria = [
        Criterion(kind="artifact", subject="result", words=["LAMP", "price"]),
        Criterion(kind="artifact", subject="table"),
        Criterion(kind="read", subject=world.url),
    ]
    task = world.play(
        PLAN, tool_call("claim", step=1), WRITE, tool_call("finish", text="See www.made-up.example"), criteria=criteria
    )
    assert task.state == "blocked"
    assert reviews(world) == []
    assert world.outcome().artifacts == {}
    assert world.events("error")[:2] == [
        "Not verified. There is no evidence: nothing was read, written or carried out for it.",
        "Not verified. Step 1 is not verified: claim it, or take it out of the plan. The artifact Result lacks: price. "
        f"There is no artifact table. {world.url} was not read. The result cites what was never read: made-up.example.",
    ]


def test_artifact_changed_in_the_database_is_rejected_as_evidence(world):
    world.start_queued(WRITE, FINISH, WRITE, FINISH)
    world.step()
    with world.db.write() as session:
        session.exec(sa.update(TaskArtifact).values(text="A forgery."))
    assert world.run().state == "completed"
    assert world.outcome().artifacts == {"Result": "A lamp."}
    assert world.events("error") == ["Not verified. The artifact Result is not as it was written. Write it again."]


def test_the_review_sees_contract_and_evidence_and_none_of_the_models_words(world):
    private = {"notes": "hush", "reason": "hush"}
    steps = (
        tool_call("read", source=world.url),
        WRITE,
        tool_call("read", source="artifact:result"),
        tool_call("finish", text="hush"),
    )
    assert world.play(*(step | private for step in steps)).state == "completed"
    [review] = reviews(world)
    evidence = ParsedPrompt(review).documents["evidence"]
    assert evidence["artifacts"] == {"Result": "A lamp."}
    assert evidence["sources"] == {world.url: "Desk lamp\n120 EUR"}
    assert "hush" not in json.dumps(review)
    assert world.last_prompt.page("artifact:Result") == "A lamp."
    assert len({json.dumps([body["system"], body["output_config"]]) for body in world.claude.requests}) == 2


@pytest.mark.parametrize("findings", [[], [{"number": 1, "reason": "", "holds": True}] * 2])
def test_a_review_that_does_not_decide_every_statement_verifies_nothing(world, findings):
    world.start_queued(WRITE, FINISH)
    answer = world.claude.answer
    world.claude.answer = lambda body: answer(body) if ParsedPrompt(body).state else {"findings": findings}
    assert world.run().state == "blocked"
    assert len(reviews(world)) == 3


def test_checkpoint_records_contract_plan_hashes_and_discarded_approaches(world):
    again = tool_call("plan", steps=["Write", "Order"], text="The page has no list.")
    world.play(PLAN, again, WRITE, tool_call("claim", step=2), tool_call("propose", action="call", text="{}"))
    milestone, proposed = (json.loads(row.content) for row in world.all(TaskCheckpoint))
    assert milestone == {
        "contract": hash_of(world.mandate.spec.contract),
        "mandate_version": 1,
        "plan": [{"id": 2, "title": "Write", "state": "verified"}, {"id": 3, "title": "Order", "state": "doing"}],
        "artifacts": {"Result": {"version": 1, "hash": hash_of("A lamp."), "outdated": False, "verified": 1}},
        "discarded": ["Look: The page has no list."],
        "pending": [],
    }
    assert proposed == milestone | {"pending": ["task:0:1"]}


def test_after_a_pause_only_steps_that_depend_on_the_change_are_invalidated(world):
    purchase.start_purchase(world)
    world.run(until=lambda: len(world.events("verified")) == 4)
    assert len(world.web.requests) == 3
    world.update_task(paused=True, due_at=None, lease=None)
    world.web.serve("/birch", "Gone", 404)
    world.steer()
    world.step()
    assert [step.state for step in world.task.status.plan] == [
        "verified",
        "invalidated",
        "verified",
        "invalidated",
        "todo",
    ]
    assert world.cards() == []
    assert world.outcome().artifacts == {}


def test_a_change_just_before_the_end_is_found_and_outdated_work_is_neither_proposed_nor_completed(world):
    steps = PLAN, tool_call("read", source=world.url), WRITE, tool_call("claim", step=1), FINISH
    world.start_queued(
        *steps, tool_call("propose", action="call", text="{}"), tool_call("claim", step=1), tool_call("plan"), FINISH
    )
    world.run(until=lambda: world.events("verified"))
    serve_offer(world, "alder", 130)
    assert world.run().state == "blocked"
    assert world.cards() == []
    assert len(reviews(world)) == 1
    assert "Nothing is proposed on outdated work." in world.events("error")[0]
    assert "has changed since you read it. The artifact Result is outdated." in world.task.status.doing


def test_a_source_that_keeps_outdating_the_work_blocks_it_but_a_relative_time_does_not(world):
    purchase.start_purchase(world)
    for minutes in (5, 11):
        serve_offer(world, "cedar", 110, f"<p>Updated {minutes} minutes ago</p>")
        world.wait(minutes=6)
        world.run()
    assert world.notices("invalidated") == []
    for price in (111, 112, 113):
        serve_offer(world, "cedar", price)
        world.wait(minutes=6)
        task = world.run()
    assert task.state == "blocked"
    assert "keeps changing" in task.status.doing
    assert world.outcome().retryable is True


def test_unreadable_source_is_not_treated_as_unchanged(world):
    world.start_queued(tool_call("read", source=world.url), FINISH)
    world.step()
    world.web.serve("/alder", "Sorry", 503)
    assert world.run().state == "blocked"
    assert "could not be read again" in world.task.status.doing
    serve_offer(world, "alder", 120)
    world.steer()
    assert world.run().state == "completed"
    assert world.task.status.used.reads == 1
