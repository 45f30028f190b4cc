import pytest

from tests.support.notion import queue
from tests.support.storage import Storage


@pytest.fixture
def notion_queue(tmp_path, monkeypatch, request):
    storage = request.getfixturevalue("storage") if "storage" in request.fixturenames else Storage()
    with queue.queue_harness(tmp_path, storage, monkeypatch, **getattr(request, "param", {})) as harness:
        yield harness


@pytest.fixture
def board(notion_queue):
    return notion_queue.notion.board(columns=queue.QUEUE_COLUMNS)


@pytest.fixture
def add_todo(board):
    def add(title, text="", **values):
        row = board.add(title, **{"Status": "Todo"} | values)
        if text:
            row.write(text)
        return row

    return add
