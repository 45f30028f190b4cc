"""A card's way from Todo to its end."""

import pytest

from shared.protocol.proposals import Card
from shared.tasks import TaskState
from tests.support.llm_answers import request_data
from tests.support.notion.workspace import TASK_COLUMNS


def test_cards_are_run_one_at_a_time_by_priority_and_age_once_that_is_allowed(notion_queue, board, add_todo):
    old = add_todo("Old", "Compare the prices", Priority="Low", Notes="By Friday")
    none = add_todo("None")
    notion_queue.wait(minutes=1)
    (
        add_todo("New", Priority="Low"),
        add_todo("Urgent", Priority="High"),
        add_todo("Later", Status="Backlog", Priority="High"),
    )
    [confirmation] = notion_queue.watch(board)
    assert confirmation.reading.startswith(
        "The board “Team Tasks”, 5 cards, 4 to be run. Status: “Todo” → “InProgress” → “Complete”; a card that fails "
        "goes to “Failed”. By Priority, then oldest first. Also sets ClaimedBy, ClaimedAt, ClaimExpiresAt, RunId,"
    )
    notion_queue.auto_approved = set()
    notion_queue.run()
    assert notion_queue.notion.writes == []
    assert notion_queue.tasks == []

    notion_queue.auto_approved = {"allow"}
    on_the_board = []
    notion_queue.notion.when("/children", lambda: on_the_board.append([card["Status"] for card in board.pages]))
    notion_queue.run(lambda: none["Status"] == "Complete")
    assert on_the_board == [["Todo", "Todo", "Todo", "InProgress", "Backlog"]]
    assert [task.status.title for task in notion_queue.tasks] == ["Urgent", "Old", "New", "None"]
    assert [old[name] for name in ("Status", "ClaimedBy", "RunId", "RetryCount", "ClaimExpiresAt", "LastError")] == [
        *("Complete", "Watchgate #1", "1.2", 0, None, None)
    ]
    assert old["ClaimedAt"][:10] == old["CompletedAt"][:10] == str(notion_queue.now().date())
    [result] = [text.splitlines() for text in old.body[1:]]
    assert result[0] == "Watchgate, run 1.2: It is drafted."
    assert result[-2:] == ["result:", "All about Old."]
    briefs = {request_data(body)["brief"] for body in notion_queue.claude.requests}
    assert f"Old\nhttps://www.notion.so/{old.hex}\nPriority: Low; Notes: By Friday\n\nCompare the prices" in briefs
    assert {one.proposal.action.type for one in notion_queue.gate.deliver() if isinstance(one, Card)} == {"allow"}
    assert [message.kind for message in notion_queue.check() if not message.kind.startswith("task")] == []


def test_a_teams_own_board_works_as_it_is_and_gets_columns_only_by_a_press(notion_queue):
    board = notion_queue.notion.board(columns=TASK_COLUMNS | {"Run ID": "number"})
    tagged = board.add("Draft it", Tags=["bot"])
    other = board.add("By hand")
    [confirmation] = notion_queue.watch(board, "tagged bot")
    assert "“Not started” → “Doing” → “Shipped”; a card that fails goes to “Blocked 🚧”" in confirmation.reading
    assert "without ClaimedBy, ClaimedAt, ClaimExpiresAt, RetryCount, LastError, CompletedAt;" in confirmation.reading
    notion_queue.run(lambda: tagged["Stage"] == "Shipped")
    [offer] = notion_queue.pending
    assert len(board.columns) == 10
    assert offer.proposal.action.display_text().splitlines()[1] == '"ClaimedBy": text'

    notion_queue.gate.press(offer)
    notion_queue.run()
    board.rename_column("Stage", "Phase"), board.rename_option("Tags", "bot", "robot")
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
def test_a_retryable_failure_is_tried_again_up_to_the_limit_and_any_other_fails_at_once(notion_queue, board, add_todo):
    flaky = add_todo("Flaky", "garble")
    hopeless = add_todo("Hopeless", "refuse")
    notion_queue.watch(board)
    notion_queue.run(lambda: hopeless["Status"] == "Failed")
    assert [flaky[name] for name in ("Status", "RetryCount", "ClaimedBy", "ClaimExpiresAt")] == ["Todo", 1, "", None]
    assert "same error came three times" in flaky["LastError"]
    assert flaky.body == ["garble"]
    cause = "The model says that it cannot be done: There is no such supplier."
    assert hopeless["LastError"] == cause
    assert hopeless.body[1:] == [f"Watchgate, run 1.2: Failed. {cause}"]
    notion_queue.run(lambda: flaky["Status"] == "Failed", minutes=5)
    assert flaky["RetryCount"] == 1
    assert flaky["LastError"][:22] == "Given up after 2 runs."
    assert flaky["RunId"] == "1.3"
    assert {task.state for task in notion_queue.tasks} == {TaskState.FAILED}


def test_a_retry_knows_what_was_done_and_cannot_do_it_again_in_other_words(storage, notion_queue, board, add_todo):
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
    card = add_todo("Ours", "comment")
    other = add_todo("Theirs", Status="Backlog")
    notion_queue.auto_approved = {"allow"}
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks and notion_queue.pending)
    other.edit(Notes="Busy"), notion_queue.run(minutes=10)
    notion_queue.auto_approved = {"notion_comment"}
    notion_queue.run(lambda: card["Status"] == "Complete")
    assert len(card.comments) == 1
    assert notion_queue.tasks[0].status.used.writes == 1


def test_without_a_failed_option_the_card_stays_where_it_is_and_that_is_said(notion_queue, board, add_todo):
    board.delete_option("Status", "Failed")
    card = add_todo("Hopeless", "refuse")
    assert "a card that fails stays in “InProgress”" in notion_queue.watch(board)[0].reading
    notion_queue.run(lambda: card["LastError"])
    notion_queue.run(days=2), notion_queue.check(), notion_queue.run()
    assert card["Status"] == "InProgress"
    assert card["ClaimExpiresAt"] is None
    assert len(notion_queue.tasks) == 1
    [remark] = notion_queue.remarks
    assert remark.startswith("The card “Hopeless” has failed, and stays in “InProgress”")


def test_a_claim_that_expires_is_released_and_its_card_for_approval_withdrawn(notion_queue, board, add_todo):
    card = add_todo("Slow", "comment")
    notion_queue.auto_approved = {"allow"}
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks and notion_queue.pending)
    notion_queue.run(lambda: notion_queue.assignments[0].stage == "ended", hours=24)
    assert card["Status"] == "Todo"
    assert card["RetryCount"] == 1
    assert card["LastError"][:17] == "Its claim expired"
    assert notion_queue.tasks[0].state == TaskState.FAILED
    assert notion_queue.pending == []
    assert notion_queue.assignments[0].acted == []


def test_a_task_that_is_given_more_time_keeps_its_claim(notion_queue, board, add_todo):
    card = add_todo("Slow", "wait")
    notion_queue.watch(board)
    notion_queue.run(lambda: notion_queue.tasks)
    first = card["ClaimExpiresAt"]
    task = notion_queue.tasks[0]
    budgets = notion_queue.mandate.spec.contract.budgets.model_copy(update={"hours": 48})
    with notion_queue.db.write() as session:
        session.get(type(task), task.id).steering = task.steering.model_copy(update={"budgets": budgets})
    notion_queue.run(hours=30)
    assert card["Status"] == "InProgress"
    assert card["ClaimExpiresAt"] > first
    assert notion_queue.assignments[0].stage == "running"


def test_a_page_or_a_board_with_no_status_is_no_queue(notion_queue):
    for thing, cause in [
        (notion_queue.notion.page("Notes"), "needs a board"),
        (notion_queue.notion.board(columns={"Due": "date"}), "no status or select column"),
    ]:
        [ended] = notion_queue.watch(thing)
        assert ended.started is False
        assert cause in ended.reason
