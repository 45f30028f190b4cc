"""A row's way from Todo to its final status."""

import pytest

from shared.protocol.proposals import Card
from shared.tasks import TaskState
from tests.support.llm_answers import request_data
from tests.support.notion.workspace import TASK_COLUMNS


def test_rows_run_one_at_a_time_by_priority_and_age_once_permitted(notion_queue, board, add_todo):
    old = add_todo("Old", "Compare the prices", Priority="Low", Notes="By Friday")
    no_priority = add_todo("None")
    notion_queue.wait(minutes=1)
    add_todo("New", Priority="Low")
    add_todo("Urgent", Priority="High")
    add_todo("Later", Status="Backlog", Priority="High")
    [confirmation] = notion_queue.watch(board)
    assert confirmation.reading.startswith(
        "The board “Team Tasks” has 5 rows, with 4 waiting to run. "
        "Status: “Todo” → “InProgress” → “Complete”; a row that fails "
        "goes to “Failed”. By Priority, then oldest first. Also sets ClaimedBy, ClaimedAt, ClaimExpiresAt, RunId,"
    )
    notion_queue.auto_approved = set()
    notion_queue.run()
    assert notion_queue.notion.writes == []
    assert notion_queue.tasks == []

    notion_queue.auto_approved = {"allow"}
    statuses = []
    notion_queue.notion.when("/children", lambda: statuses.append([row["Status"] for row in board.pages]))
    notion_queue.run(lambda: no_priority["Status"] == "Complete")
    assert statuses == [["Todo", "Todo", "Todo", "InProgress", "Backlog"]]
    assert [task.status.title for task in notion_queue.tasks] == ["Urgent", "Old", "New", "None"]
    assert old["Status"] == "Complete"
    assert old["ClaimedBy"] == "Watchgate #1"
    assert old["RunId"] == "1.2"
    assert old["RetryCount"] == 0
    assert old["ClaimExpiresAt"] is None
    assert old["LastError"] is None
    assert old["ClaimedAt"][:10] == old["CompletedAt"][:10] == str(notion_queue.now().date())
    [result] = [text.splitlines() for text in old.body[1:]]
    assert result[0] == "Watchgate, run 1.2: It is drafted."
    assert result[-2:] == ["result:", "All about Old."]
    briefs = {request_data(body)["brief"] for body in notion_queue.claude.requests}
    assert f"Old\nhttps://www.notion.so/{old.hex}\nPriority: Low; Notes: By Friday\n\nCompare the prices" in briefs
    assert {message.proposal.action.type for message in notion_queue.gate.deliver() if isinstance(message, Card)} == {
        "allow"
    }
    assert [message.kind for message in notion_queue.check() if not message.kind.startswith("task")] == []


def test_existing_board_works_as_it_is_and_gets_columns_only_with_approval(notion_queue):
    board = notion_queue.notion.board(columns=TASK_COLUMNS | {"Run ID": "number"})
    tagged = board.add("Draft it", Tags=["bot"])
    other = board.add("By hand")
    [confirmation] = notion_queue.watch(board, "tagged bot")
    assert "“Not started” → “Doing” → “Shipped”; a row that fails goes to “Blocked 🚧”" in confirmation.reading
    assert "without ClaimedBy, ClaimedAt, ClaimExpiresAt, RetryCount, LastError, CompletedAt;" in confirmation.reading
    notion_queue.run(lambda: tagged["Stage"] == "Shipped")
    [offer] = notion_queue.pending
    assert len(board.columns) == 10
    assert offer.proposal.action.display_text().splitlines()[1] == '"ClaimedBy": text'

    notion_queue.gate.press(offer)
    notion_queue.run()
    board.rename_column("Stage", "Phase")
    board.rename_option("Tags", "bot", "robot")
    tagged.edit(Phase="Not started")
    notion_queue.check()
    notion_queue.run(lambda: tagged["Phase"] == "Shipped")
    assert len(board.columns) == 16
    assert tagged["ClaimedBy"] == "Watchgate #1"
    assert tagged["Run ID"] is None
    assert len(tagged.body) == 2
    assert other["Phase"] == "Not started"
    assert notion_queue.pending == []
    assert notion_queue.remarks[0].startswith("The board's columns have changed. Phase: “Not started”")


@pytest.mark.parametrize("notion_queue", [{"queue": {"retries": 1}}], indirect=True)
def test_retryable_failure_is_retried_up_to_the_limit_and_others_fail_at_once(notion_queue, board, add_todo):
    flaky = add_todo("Flaky", "garble")
    impossible = add_todo("Impossible", "refuse")
    notion_queue.watch(board)
    notion_queue.run(lambda: impossible["Status"] == "Failed")
    assert flaky["Status"] == "Todo"
    assert flaky["RetryCount"] == 1
    assert flaky["ClaimedBy"] == ""
    assert flaky["ClaimExpiresAt"] is None
    assert "same error occurred three times" in flaky["LastError"]
    assert flaky.body == ["garble"]
    cause = "The model says that it cannot be done: There is no such supplier."
    assert impossible["LastError"] == cause
    assert impossible.body[1:] == [f"Watchgate, run 1.2: Failed. {cause}"]
    notion_queue.run(lambda: flaky["Status"] == "Failed", minutes=5)
    assert flaky["RetryCount"] == 1
    assert flaky["LastError"].startswith("Given up after 2 runs.")
    assert flaky["RunId"] == "1.3"
    assert {task.state for task in notion_queue.tasks} == {TaskState.FAILED}


def test_retry_sees_earlier_actions_and_cannot_repeat_them_in_other_words(storage, notion_queue, board, add_todo):
    mindful = add_todo("A", "comment, then garble")
    forgetful = add_todo("B", "comment forgetfully, then garble")
    notion_queue.watch(board)
    notion_queue.run(lambda: forgetful["RetryCount"] == 1)
    notion_queue.run()
    notion_queue.run(lambda: forgetful["Status"] == "Failed", minutes=5)
    assert mindful["Status"] == "Complete"
    assert mindful["LastError"] == ""
    assert mindful["RetryCount"] == 1
    assert len(mindful.comments) == 1
    assert len(forgetful.comments) == 1
    assert any(mindful.comments[0] in request_data(body)["brief"] for body in notion_queue.claude.requests)


def test_edits_elsewhere_on_the_board_do_not_outdate_a_task(notion_queue, board, add_todo):
    row = add_todo("Ours", "comment")
    other = add_todo("Theirs", Status="Backlog")
    notion_queue.auto_approved = {"allow"}
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks and notion_queue.pending)
    other.edit(Notes="Busy")
    notion_queue.run(minutes=10)
    notion_queue.auto_approved = {"notion_comment"}
    notion_queue.run(lambda: row["Status"] == "Complete")
    assert len(row.comments) == 1
    assert notion_queue.tasks[0].status.used.writes == 1


def test_without_a_failed_option_the_row_stays_in_progress_and_people_are_notified(notion_queue, board, add_todo):
    board.delete_option("Status", "Failed")
    row = add_todo("Impossible", "refuse")
    assert "a row that fails stays in “InProgress”" in notion_queue.watch(board)[0].reading
    notion_queue.run(lambda: row["LastError"])
    notion_queue.run(days=2)
    notion_queue.check()
    notion_queue.run()
    assert row["Status"] == "InProgress"
    assert row["ClaimExpiresAt"] is None
    assert len(notion_queue.tasks) == 1
    [remark] = notion_queue.remarks
    assert remark.startswith("The row “Impossible” has failed, and stays in “InProgress”")


def test_expired_claim_is_released_and_its_pending_proposal_withdrawn(notion_queue, board, add_todo):
    row = add_todo("Slow", "comment")
    notion_queue.auto_approved = {"allow"}
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks and notion_queue.pending)
    notion_queue.run(lambda: notion_queue.assignments[0].stage == "ended", hours=24)
    assert row["Status"] == "Todo"
    assert row["RetryCount"] == 1
    assert row["LastError"].startswith("Its claim expired")
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert notion_queue.pending == []
    assert notion_queue.assignments[0].acted == []


def test_a_task_that_is_given_more_time_keeps_its_claim(notion_queue, board, add_todo):
    row = add_todo("Slow", "wait")
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks)
    first = row["ClaimExpiresAt"]
    task = notion_queue.tasks[0]
    budgets = notion_queue.mandate.spec.contract.budgets.model_copy(update={"hours": 48})
    with notion_queue.db.write() as session:
        session.get(type(task), task.id).steering = task.steering.model_copy(update={"budgets": budgets})
    notion_queue.run(hours=30)
    assert row["Status"] == "InProgress"
    assert row["ClaimExpiresAt"] > first
    assert notion_queue.assignments[0].stage == "running"


def test_page_or_board_without_a_status_cannot_be_a_queue(notion_queue):
    for target, cause in [
        (notion_queue.notion.page("Notes"), "needs a board"),
        (notion_queue.notion.board(columns={"Due": "date"}), "no status or select column"),
    ]:
        [ended] = notion_queue.watch(target)
        assert ended.started is False
        assert cause in ended.reason
