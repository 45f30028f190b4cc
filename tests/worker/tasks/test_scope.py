from types import SimpleNamespace

import pytest

from shared.integrations.notion.ids import notion_url
from shared.watches import AllowedSource, Contract, Criterion
from worker.tasks.reader import spec_for_source
from worker.tasks.state import OutOfScope

BOARD = "b" * 32
PAGE = "c" * 32


def turn(*read, card=None):
    reads = AllowedSource(source=notion_url(BOARD), using="notion"), AllowedSource(source="https://docs.example.com/")
    contract = Contract(goal="Look", reads=reads, criteria=(Criterion(kind="artifact", subject="notes"),))
    task = SimpleNamespace(status=SimpleNamespace(link=card))
    work = SimpleNamespace(sources=read)
    return SimpleNamespace(contract=contract, task=task, work=work, load_snapshot=lambda _: None)


def test_a_pages_id_in_a_web_address_does_not_open_that_page():
    assert spec_for_source(turn(notion_url(PAGE)), notion_url(PAGE)).using == "notion"
    with pytest.raises(OutOfScope):
        spec_for_source(turn(f"https://docs.example.com/?{PAGE}"), notion_url(PAGE))


def test_a_queues_task_may_read_its_own_card_and_no_other():
    assert spec_for_source(turn(card=notion_url(PAGE)), notion_url(PAGE)).source == notion_url(PAGE)
    with pytest.raises(OutOfScope):
        spec_for_source(turn(card=notion_url(PAGE)), notion_url("d" * 32))
