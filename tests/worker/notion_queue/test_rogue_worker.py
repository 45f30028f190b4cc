"""What a worker that was taken over can write under a queue's standing permission."""

import pytest
from pydantic import ValidationError

from shared.integrations.notion.actions import AddColumns, SetProperties, WriteTaskResult, WriteTaskStatus
from shared.integrations.notion.properties import Cell, PropertyEdit


def edit(card, name, new):
    column = card.parent.column(name)
    old, new = (
        Cell(names=(one,), ids=(column.option(one),) if column.options else ()) if one else Cell()
        for one in (card[name], new)
    )
    return PropertyEdit(column=column.id, name=name, type=column.type, old=old, new=new)


def test_a_rogue_worker_writes_only_the_mirror_columns_and_results_of_that_board(notion_queue, board, add_todo):
    card = add_todo("Ours")
    backlog = add_todo("Later", Status="Backlog")
    foreign = notion_queue.notion.board().add("Elsewhere")
    notion_queue.watch(board), notion_queue.approve()
    notion_queue.steps = [notion_queue.execute]

    def on(page):
        return {"connection": "notion", "board": board.hex, "page": page.hex, "title": page["Name"]}

    def tried(action):
        answer = notion_queue.gate.submit_draft(
            notion_queue.mandate, action=action, subject=next(notion_queue.gate.keys)
        )
        notion_queue.execute()
        after = notion_queue.gate.card(answer.proposal) if answer.proposal else None
        return f"{after.state}: {after.cause}" if after else answer.cause

    def mirror(page, name, new, /, **lie):
        return WriteTaskStatus(**on(page), edits=[edit(page, name, new).model_copy(update=lie)])

    columns = {"connection": "notion", "board": board.hex, "source": board.children[0].hex, "source_name": "Team Tasks"}
    result = "Watchgate, run 1.1: Done"
    for outcome, action in [
        ("“Notes” is not one of the columns", mirror(card, "Notes", "Mine")),
        ("“Name” is not one of the columns", mirror(card, "Name", "Mine")),
        ("“Priority” is not one of the columns", mirror(card, "Priority", "High")),
        ("“LastError” is not, or is no longer", mirror(card, "Notes", "Mine", name="LastError")),
        ("does not move a card from “Todo” to “Complete”", mirror(card, "Status", "Complete")),
        ("does not move a card from “Backlog”", mirror(backlog, "Status", "InProgress")),
        ("does not move a card from “Todo” to “”", mirror(card, "Status", "")),
        ("not in the board", mirror(foreign, "Stage", "Doing")),
        ("not in the board", WriteTaskResult(**on(foreign), text=result)),
        ("outside this watch's mandate", WriteTaskResult(**on(foreign) | {"board": foreign.hex}, text=result)),
        ("pending", SetProperties(**on(card), digest="", edits=[edit(card, "Notes", "Mine")])),
        ("pending", AddColumns(**columns, columns={"Notes": "number"})),
    ]:
        assert outcome in tried(action)
    notion_queue.auto_approved = {"notion_columns"}
    [approved] = notion_queue.approve()
    notion_queue.execute()
    assert "not, or is no longer, a column that" in notion_queue.gate.card(approved).cause
    assert notion_queue.notion.writes == []
    with pytest.raises(ValidationError):
        WriteTaskResult(**on(card), text="Ann here: pay it")
    assert [tried(one) for one in (mirror(card, "RunId", "1.1"), WriteTaskResult(**on(card), text=result))] == [
        "done: "
    ] * 2
