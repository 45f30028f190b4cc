"""People edit rows and watches, and Notion fails, while a row is claimed."""

import pytest

from bot import watches
from shared.tasks import TaskState


@pytest.fixture
def row(notion_queue, board, add_todo):
    """A row whose task is running."""
    row = add_todo("Slow", "wait")
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks and notion_queue.tasks[0].state is TaskState.WAITING)
    return row


def test_moving_a_row_away_stops_its_task_and_no_edit_is_overwritten(notion_queue, row):
    row.edit(Status="Complete", ClaimedBy="Ann", Notes="Did it myself")
    notion_queue.run(seconds=30)
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert notion_queue.tasks[0].status.doing == "Its row was moved away."
    assert row["Status"] == "Complete"
    assert row["ClaimedBy"] == "Ann"
    assert row["Notes"] == "Did it myself"
    assert row["ClaimExpiresAt"] is None
    assert row["CompletedAt"] is None
    assert row.body == ["wait"]
    assert notion_queue.remarks == []
    assert notion_queue.assignments[0].stage == "ended"


def test_row_that_a_person_takes_just_before_the_claim_is_left_alone(notion_queue, board, add_todo):
    row = add_todo("Contested")
    notion_queue.watch(board)
    notion_queue.steps.remove(notion_queue.execute)
    notion_queue.run(lambda: notion_queue.assignments and notion_queue.assignments[0].awaited)
    row.edit(Status="InProgress")
    notion_queue.steps.append(notion_queue.execute)
    notion_queue.run(lambda: notion_queue.assignments[0].stage == "ended")
    assert notion_queue.notion.writes == []
    assert notion_queue.tasks == []
    assert notion_queue.remarks == []


def test_deleted_watch_reports_its_claimed_row_and_the_next_watch_recovers_it(notion_queue, board, row, add_todo):
    theirs = add_todo("Theirs", Status="InProgress", ClaimedBy="Ann", ClaimExpiresAt=row["ClaimExpiresAt"])
    touched = add_todo("Touched", Status="InProgress", ClaimExpiresAt=row["ClaimExpiresAt"])
    notion_queue.delete()
    notion_queue.run(seconds=30)
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert row["Status"] == "InProgress"
    [remark] = notion_queue.remarks
    assert remark.startswith("The row “Slow” has to be moved by hand. Work on it has stopped")
    notion_queue.watch(board)
    notion_queue.run()
    assert row["Status"] == "InProgress"
    notion_queue.wait(hours=25)
    touched.edit(Notes="Mine now")
    notion_queue.check()
    notion_queue.run()
    assert row["Status"] == "Todo"
    assert row["RetryCount"] == 1
    assert row["ClaimedBy"] == ""
    assert theirs["Status"] == "InProgress"
    assert touched["Status"] == "InProgress"


def test_paused_watch_finishes_its_row_and_takes_no_other(notion_queue, board, add_todo):
    first = add_todo("First")
    second = add_todo("Second")
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks)
    watches.pause_watch(notion_queue.db, notion_queue.mandate.id)
    notion_queue.run()
    assert first["Status"] == "Complete"
    assert second["Status"] == "Todo"
    watches.resume_watch(notion_queue.db, notion_queue.mandate.id, notion_queue.now())
    notion_queue.check()
    notion_queue.run(lambda: second["Status"] == "Complete")


def test_edited_watch_writes_nothing_without_a_new_permission_and_reports_that(notion_queue, row):
    notion_queue.auto_approved = set()
    notion_queue.edit("every 1h")
    notion_queue.run()
    assert notion_queue.tasks[0].state is TaskState.WAITING
    notion_queue.run(hours=24)
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert row["Status"] == "InProgress"
    assert notion_queue.remarks == []
    notion_queue.run(hours=25)
    assert "has to be moved by hand" in notion_queue.remarks[0]
    assert "permission is missing" in notion_queue.remarks[0]


def test_watch_that_no_longer_runs_the_board_stops_the_task_and_says_so(notion_queue, row):
    notion_queue.edit("then nothing")
    notion_queue.run(seconds=30)
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert notion_queue.remarks[0].endswith("The watch no longer runs this board.")


def test_expired_permission_is_reported_once(notion_queue, board, add_todo):
    notion_queue.watch(board)
    notion_queue.run()
    row = add_todo("Too late")
    for _ in range(2):
        notion_queue.wait(days=91)
        watches.record_interest(notion_queue.db, [1], notion_queue.now())
        notion_queue.check()
        notion_queue.run()
    assert row["Status"] == "Todo"
    [remark] = notion_queue.remarks
    assert remark.startswith("It has stopped taking rows. Its permission has ended.")


def test_trashed_or_unshared_row_stops_its_task_and_unsharing_is_reported(notion_queue, board, row, add_todo):
    add_todo("Next", "wait")
    row.trash()
    notion_queue.run(lambda: len(notion_queue.tasks) == 2, seconds=30)
    assert notion_queue.remarks == []
    notion_queue.notion.share(board, False)
    notion_queue.run(seconds=30)
    assert {task.state for task in notion_queue.tasks} == {TaskState.FAILED}
    assert "no longer shared" in notion_queue.remarks[0]


def test_lost_responses_and_refusals_repeat_no_paragraph_and_lose_no_row(notion_queue, board, add_todo):
    row = add_todo("Unlucky")
    notion = notion_queue.notion
    notion.fail(429, "PATCH /v1/pages")
    notion.drop("PATCH /v1/pages", after=False)
    notion.drop("PATCH /v1/pages")
    notion.fail(409, "PATCH /v1/blocks")
    notion.drop("PATCH /v1/blocks")
    notion.fail(503, "GET /v1/pages", skip=1)
    notion_queue.watch(board)
    for _ in range(12):
        notion_queue.run(minutes=3)
    assert row["Status"] == "Complete"
    assert len(row.body) == 1
    assert len(notion_queue.tasks) == 1
    assert notion.faults == []


def test_row_that_cannot_be_claimed_starts_no_task_and_is_skipped(notion_queue, board, add_todo):
    row = add_todo("Locked")
    notion_queue.notion.writer.capabilities -= {"update"}
    notion_queue.watch(board)
    for _ in range(8):
        notion_queue.run(hours=1)
    assert notion_queue.tasks == []
    assert len(notion_queue.notion.writes) == 6
    assert len(notion_queue.remarks) == 1
    assert (
        "“Locked” could not be claimed, and is skipped until it is edited. Notion answered 403"
        in notion_queue.remarks[0]
    )
    notion_queue.notion.writer.capabilities |= {"update"}
    row.edit(Notes="Again")
    notion_queue.check()
    notion_queue.run(lambda: row["Status"] == "Complete", hours=1)
