"""The history of one check stays proportional to its source, and still accounts for every change."""

import re

import pytest

from shared.reading.changes import Change, count_changes
from shared.tables.watches import ChangeRow
from tests.support.bot import bot_harness
from tests.support.check_cost import database_size
from tests.support.documents import DOCUMENT_SHAPES, records
from tests.support.storage import Storage
from worker.checks.trim import trim_history

pytestmark = pytest.mark.slow_after_first_case


def edits(count, outcome):
    return [
        (Change(kind="edited", title=f"[id={index}].price", old="10", new=f"{index}", item=f"{index}"), outcome)
        for index in range(count)
    ]


@pytest.mark.parametrize("shape", ["JSON records", "JSON records, by id", "JSON records, in digest", "CSV rows"])
def test_10000_changed_records_store_less_than_three_times_the_source(checker, shape):
    checker.add(DOCUMENT_SHAPES[shape].clauses)
    sizes = []
    for version in (0, 1):
        document = DOCUMENT_SHAPES[shape].document(10_000, version)
        checker.site.serve("/page", document.body, headers=document.headers)
        checker.check()
        sizes.append(database_size(checker.db))
    assert sizes[1] - sizes[0] < 3 * len(document.body)
    assert count_changes([row.change for row in checker.all_rows(ChangeRow)]) == (
        10_000 if shape == "CSV rows" else 30_000
    )


@pytest.mark.parametrize("outcome", ["told", "kept", "waiting"])
def test_a_few_changes_are_stored_as_they_are(outcome):
    assert trim_history(edits(50, outcome), 1000, has_action=False) == edits(50, outcome)


def test_the_model_still_gets_every_change():
    history = trim_history(edits(10_000, "waiting"), 250_000, has_action=False)
    text = "\n".join(
        f"{change.title}: {change.old}→{change.new}" if change.item else change.new for change, _ in history
    )
    assert re.findall(r"\[id=(\d+)\]\.price: 10→\1\b", text) == [str(number) for number in range(10_000)]
    assert {outcome for _, outcome in history} == {"waiting"}
    assert len(history) < 1000


def test_items_that_may_get_their_own_card_are_not_merged():
    assert trim_history(edits(2000, "waiting"), 1000, has_action=True) == edits(2000, "waiting")


def test_new_items_for_a_digest_are_not_merged():
    items = [(Change(kind="appeared", title=f"Paper {number}", item=str(number)), "kept") for number in range(2000)]
    assert trim_history(items, 1000, has_action=False) == items


def test_why_and_the_digest_count_the_changes_and_not_their_rows(tmp_path, site, monkeypatch):
    headers = {"Content-Type": "application/json"}
    with bot_harness(tmp_path, Storage(), site, monkeypatch) as bot:
        bot.command(f"{site.serve('/list', records(range(1000), 0), headers=headers)} in digest")
        bot.run()
        site.serve("/list", records(range(1000), 1), headers=headers)
        assert "3,000 changes" in bot.digest(hours=23)
        assert "3,000 changes" in bot.command("why 1")
        assert len(bot.checker.all_rows(ChangeRow)) < 500
