"""What one check stores stays in proportion to its source, and every change is still accounted for."""

import re

import pytest

from shared.changes import Change, total
from shared.tables import ChangeRow
from tests.support.office import opened
from tests.support.servers import Storage
from tests.support.shapes import SHAPES, records
from tests.support.weighing import bytes_in
from worker.history import trimmed


def edits(number, fate):
    return [
        (Change(kind="edited", title=f"[id={n}].price", old="10", new=f"{n}", item=f"{n}"), fate) for n in range(number)
    ]


@pytest.mark.parametrize("shape", ["JSON records", "JSON records, by id", "JSON records, in digest", "CSV rows"])
def test_10000_changed_records_store_less_than_three_times_the_source(rounds, shape):
    rounds.add(SHAPES[shape].clauses)
    sizes = []
    for version in (0, 1):
        document = SHAPES[shape].document(10_000, version)
        rounds.site.serve("/page", document.body, headers=document.headers)
        rounds.check()
        sizes.append(bytes_in(rounds.db))
    assert sizes[1] - sizes[0] < 3 * len(document.body)
    assert total([row.change for row in rounds.all(ChangeRow)]) == (10_000 if shape == "CSV rows" else 30_000)


@pytest.mark.parametrize("fate", ["told", "kept", "waiting"])
def test_a_few_changes_are_stored_as_they_are(fate):
    assert trimmed(edits(50, fate), 1000, acts=False) == edits(50, fate)


def test_the_model_still_gets_every_change():
    history = trimmed(edits(10_000, "waiting"), 250_000, acts=False)
    text = "\n".join(
        f"{change.title}: {change.old}→{change.new}" if change.item else change.new for change, _ in history
    )
    assert re.findall(r"\[id=(\d+)\]\.price: 10→\1\b", text) == [str(number) for number in range(10_000)]
    assert {fate for _, fate in history} == {"waiting"}
    assert len(history) < 1000


def test_items_that_may_get_a_card_of_their_own_stay_apart():
    assert trimmed(edits(2000, "waiting"), 1000, acts=True) == edits(2000, "waiting")


def test_new_items_stay_apart_for_a_digest():
    items = [(Change(kind="appeared", title=f"Paper {number}", item=str(number)), "kept") for number in range(2000)]
    assert trimmed(items, 1000, acts=False) == items


def test_why_and_the_digest_count_the_changes_and_not_their_rows(tmp_path, site, monkeypatch):
    headers = {"Content-Type": "application/json"}
    with opened(tmp_path, Storage(), site, monkeypatch) as office:
        office.ask(f"{site.serve('/list', records(range(1000), 0), headers=headers)} in digest")
        office.run()
        site.serve("/list", records(range(1000), 1), headers=headers)
        assert "3,000 changes" in office.digest(hours=23)
        assert "3,000 changes" in office.ask("why 1")
        assert len(office.rounds.all(ChangeRow)) < 500
