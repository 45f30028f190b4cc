"""People edit cards and watches, and Notion fails, while a card is claimed."""

import pytest

from bot import watches
from shared.tasks import TaskState


@pytest.fixture
def card(notion_queue, board, add_todo):
    """Its task is running."""
    card = add_todo("Slow", "wait")
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks and notion_queue.tasks[0].state is TaskState.WAITING)
    return card


def test_moving_a_card_away_stops_its_task_and_no_edit_is_overwritten(notion_queue, card):
    card.edit(Status="Complete", ClaimedBy="Ann", Notes="Did it myself")
    notion_queue.run(seconds=30)
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert notion_queue.tasks[0].status.doing == "Its card was moved away."
    assert [card[name] for name in ("Status", "ClaimedBy", "Notes", "ClaimExpiresAt", "CompletedAt")] == [
        *("Complete", "Ann", "Did it myself", None, None)
    ]
    assert card.body == ["wait"]
    assert notion_queue.remarks == []
    assert notion_queue.assignments[0].stage == "ended"


def test_a_card_that_a_person_takes_just_before_the_claim_lands_is_theirs(notion_queue, board, add_todo):
    card = add_todo("Contested")
    notion_queue.watch(board)
    notion_queue.steps.remove(notion_queue.execute)
    notion_queue.run(lambda: notion_queue.assignments and notion_queue.assignments[0].awaited)
    card.edit(Status="InProgress")
    notion_queue.steps.append(notion_queue.execute)
    notion_queue.run(lambda: notion_queue.assignments[0].stage == "ended")
    assert notion_queue.notion.writes == []
    assert notion_queue.tasks == []
    assert notion_queue.remarks == []


def test_a_deleted_watch_says_what_stays_claimed_and_the_next_one_recovers_it(notion_queue, board, card, add_todo):
    theirs = add_todo("Theirs", Status="InProgress", ClaimedBy="Ann", ClaimExpiresAt=card["ClaimExpiresAt"])
    touched = add_todo("Touched", Status="InProgress", ClaimExpiresAt=card["ClaimExpiresAt"])
    notion_queue.delete()
    notion_queue.run(seconds=30)
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert card["Status"] == "InProgress"
    assert [remark[:45] for remark in notion_queue.remarks] == ["The card “Slow” has to be moved by hand. Noth"]
    notion_queue.watch(board)
    notion_queue.run()
    assert card["Status"] == "InProgress"
    notion_queue.wait(hours=25), touched.edit(Notes="Mine now"), notion_queue.check(), notion_queue.run()
    assert card["Status"] == "Todo"
    assert card["RetryCount"] == 1
    assert card["ClaimedBy"] == ""
    assert theirs["Status"] == "InProgress"
    assert touched["Status"] == "InProgress"


def test_a_paused_watch_finishes_its_card_and_takes_no_other(notion_queue, board, add_todo):
    first = add_todo("First")
    second = add_todo("Second")
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks)
    watches.pause_watch(notion_queue.db, notion_queue.mandate.id)
    notion_queue.run()
    assert first["Status"] == "Complete"
    assert second["Status"] == "Todo"
    watches.resume_watch(notion_queue.db, notion_queue.mandate.id, notion_queue.now()), notion_queue.check()
    notion_queue.run(lambda: second["Status"] == "Complete")


def test_after_an_edit_nothing_is_written_without_a_new_permission_and_the_wait_is_told(notion_queue, card):
    notion_queue.auto_approved = set()
    notion_queue.edit("every 1h"), notion_queue.run()
    assert notion_queue.tasks[0].state is TaskState.WAITING
    notion_queue.run(hours=24)
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert card["Status"] == "InProgress"
    assert notion_queue.remarks == []
    notion_queue.run(hours=25)
    assert "has to be moved by hand" in notion_queue.remarks[0]
    assert "permission is missing" in notion_queue.remarks[0]


def test_a_watch_that_no_longer_runs_cards_stops_the_task_and_says_so(notion_queue, card):
    notion_queue.edit("then nothing"), notion_queue.run(seconds=30)
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert notion_queue.remarks[0][-36:] == "The watch no longer runs this board."


def test_a_permission_that_has_run_out_is_told_once(notion_queue, board, add_todo):
    notion_queue.watch(board), notion_queue.run()
    card = add_todo("Too late")
    for _ in range(2):
        (
            notion_queue.wait(days=91),
            watches.record_interest(notion_queue.db, [1], notion_queue.now()),
            notion_queue.check(),
            notion_queue.run(),
        )
    assert card["Status"] == "Todo"
    assert [remark[:49] for remark in notion_queue.remarks] == ["It takes no more cards. Its permission has ended."]


def test_a_trashed_card_stops_its_task_and_an_unshared_one_is_told_too(notion_queue, board, card, add_todo):
    add_todo("Next", "wait"), card.trash()
    notion_queue.run(lambda: len(notion_queue.tasks) == 2, seconds=30)
    assert notion_queue.remarks == []
    notion_queue.notion.share(board, False), notion_queue.run(seconds=30)
    assert {task.state for task in notion_queue.tasks} == {TaskState.FAILED}
    assert "no longer shared" in notion_queue.remarks[0]


def test_lost_answers_and_refusals_repeat_no_paragraph_and_lose_no_card(notion_queue, board, add_todo):
    card = add_todo("Unlucky")
    notion = notion_queue.notion
    notion.fail(429, "PATCH /v1/pages"), notion.drop("PATCH /v1/pages", after=False), notion.drop("PATCH /v1/pages")
    notion.fail(409, "PATCH /v1/blocks"), notion.drop("PATCH /v1/blocks"), notion.fail(503, "GET /v1/pages", skip=1)
    notion_queue.watch(board)
    for _ in range(12):
        notion_queue.run(minutes=3)
    assert card["Status"] == "Complete"
    assert len(card.body) == 1
    assert len(notion_queue.tasks) == 1
    assert notion.faults == []


def test_a_card_that_cannot_be_claimed_starts_no_task_and_is_passed_over(notion_queue, board, add_todo):
    card = add_todo("Locked")
    notion_queue.notion.writer.capabilities -= {"update"}
    notion_queue.watch(board)
    for _ in range(8):
        notion_queue.run(hours=1)
    assert notion_queue.tasks == []
    assert len(notion_queue.notion.writes) == 6
    assert len(notion_queue.remarks) == 1
    assert (
        "“Locked” could not be claimed, and is passed over until it is edited. Notion answered 403"
        in notion_queue.remarks[0]
    )
    notion_queue.notion.writer.capabilities |= {"update"}
    card.edit(Notes="Again"), notion_queue.check()
    notion_queue.run(lambda: card["Status"] == "Complete", hours=1)
