"""A strict, stateful stand-in for Notion's API of 2025-09-03, after its reference and its JavaScript client's types.

with NotionServer() as notion:
    board = notion.board("Team Tasks")            # with TASKS as its columns, shared with both integrations
    card = board.add("Invoice export", Stage="Doing", Owner=[notion.ann])
    ...                                           # settings: notion.connection(), notion.environment; board.link
    card.edit(Stage="Blocked 🚧"); notion.wait(minutes=5); notion.fail(429, wait=7); notion.drop("PATCH")
    assert (card["Stage"], card.comments, card.body) == ...
"""

from tests.support.notion.server import NotionServer
from tests.support.notion.workspace import TASK_COLUMNS, multi_select, select, status

__all__ = ["TASK_COLUMNS", "NotionServer", "multi_select", "select", "status"]
