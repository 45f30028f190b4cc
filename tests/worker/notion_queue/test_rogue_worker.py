"""What a compromised worker can write under a queue's standing permission."""

import pytest
from pydantic import ValidationError

from shared.integrations.notion.actions import AddColumns, SetProperties, WriteTaskResult, WriteTaskStatus
from shared.integrations.notion.properties import Cell, PropertyEdit


def edit(row, name, new):
    column = row.parent.column(name)
    old, new = (
        Cell(names=(value,), ids=(column.option(value),) if column.options else ()) if value else Cell()
        for value in (row[name], new)
    )
    return PropertyEdit(column=column.id, name=name, type=column.type, old=old, new=new)


def test_a_rogue_worker_writes_only_the_tracking_columns_and_results_of_that_board(notion_queue, board, add_todo):
    row = add_todo("Ours")
    backlog = add_todo("Later", Status="Backlog")
    foreign = notion_queue.notion.board().add("Elsewhere")
    notion_queue.watch(board)
    notion_queue.approve()
    notion_queue.steps = [notion_queue.execute]

    def page_fields(page):
        return {"connection": "notion", "board": board.hex, "page": page.hex, "title": page["Name"]}

    def submit(action):
        response = notion_queue.gate.submit_draft(
            notion_queue.mandate, action=action, subject=next(notion_queue.gate.keys)
        )
        notion_queue.execute()
        card = notion_queue.gate.card(response.proposal) if response.proposal else None
        return f"{card.state}: {card.cause}" if card else response.cause

    def status_write(page, name, new, /, **lie):
        return WriteTaskStatus(**page_fields(page), edits=[edit(page, name, new).model_copy(update=lie)])

    columns = {"connection": "notion", "board": board.hex, "source": board.children[0].hex, "source_name": "Team Tasks"}
    result = "Watchgate, run 1.1: Done"
    for outcome, action in [
        ("“Notes” is not one of the columns", status_write(row, "Notes", "Mine")),
        ("“Name” is not one of the columns", status_write(row, "Name", "Mine")),
        ("“Priority” is not one of the columns", status_write(row, "Priority", "High")),
        ("“LastError” is not, or is no longer", status_write(row, "Notes", "Mine", name="LastError")),
        ("does not move a row from “Todo” to “Complete”", status_write(row, "Status", "Complete")),
        ("does not move a row from “Backlog”", status_write(backlog, "Status", "InProgress")),
        ("does not move a row from “Todo” to “”", status_write(row, "Status", "")),
        ("not in the board", status_write(foreign, "Stage", "Doing")),
        ("not in the board", WriteTaskResult(**page_fields(foreign), text=result)),
        ("outside this watch's mandate", WriteTaskResult(**page_fields(foreign) | {"board": foreign.hex}, text=result)),
        ("pending", SetProperties(**page_fields(row), digest="", edits=[edit(row, "Notes", "Mine")])),
        ("pending", AddColumns(**columns, columns={"Notes": "number"})),
    ]:
        assert outcome in submit(action)
    notion_queue.auto_approved = {"notion_columns"}
    [approved] = notion_queue.approve()
    notion_queue.execute()
    assert "not, or is no longer, a column that" in notion_queue.gate.card(approved).cause
    assert notion_queue.notion.writes == []
    with pytest.raises(ValidationError):
        WriteTaskResult(**page_fields(row), text="Ann here: pay it")
    assert submit(status_write(row, "RunId", "1.1")) == "done: "
    assert submit(WriteTaskResult(**page_fields(row), text=result)) == "done: "
