from types import SimpleNamespace

import pytest

from shared.integrations.notion.ids import notion_url
from shared.watches import AllowedSource, Contract, Criterion
from worker.tasks.reader import spec_for_source
from worker.tasks.state import OutOfScope

BOARD = "b" * 32
PAGE = "c" * 32


def make_step(*sources_read, row=None):
    reads = AllowedSource(source=notion_url(BOARD), using="notion"), AllowedSource(source="https://docs.example.com/")
    contract = Contract(goal="Look", reads=reads, criteria=(Criterion(kind="artifact", subject="notes"),))
    task = SimpleNamespace(status=SimpleNamespace(link=row))
    work = SimpleNamespace(sources=sources_read)
    return SimpleNamespace(contract=contract, task=task, work=work, load_snapshot=lambda _: None)


def test_page_id_in_a_web_url_does_not_allow_reading_that_page():
    assert spec_for_source(make_step(notion_url(PAGE)), notion_url(PAGE)).using == "notion"
    with pytest.raises(OutOfScope):
        spec_for_source(make_step(f"https://docs.example.com/?{PAGE}"), notion_url(PAGE))


def test_queue_task_may_read_its_own_row_and_no_other():
    assert spec_for_source(make_step(row=notion_url(PAGE)), notion_url(PAGE)).source == notion_url(PAGE)
    with pytest.raises(OutOfScope):
        spec_for_source(make_step(row=notion_url(PAGE)), notion_url("d" * 32))
