"""Comparisons with too many changes or lines for the normal diff still find every difference, and invent none."""

import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.reading.changes import MAX_ITEMS, Item, count_changes
from shared.reading.html_nesting import flatten_html
from shared.watches import Spec
from tests.support.documents import compact_json, word
from worker.sources.collector import ChangeCollector
from worker.sources.csv import CsvSource
from worker.sources.json import JsonSource
from worker.sources.json.elements import ElementMatcher
from worker.sources.lines import MAX_DIFF_LINES, diff_lines_coarsely, drop_unchanged_chunks, result_from_lines
from worker.sources.text import TextSource
from worker.web.client import Document

URL = "http://a.example/source"
LINES = st.lists(st.sampled_from("abcdefgh"), max_size=150)
MANY_LINES = [f"line {word(number)}" for number in range(MAX_DIFF_LINES)]


def json_changes(old, new, **clauses):
    spec = Spec(source=URL, **clauses)
    before, after = (JsonSource().read(Document(URL, body=compact_json(value).encode()), spec) for value in (old, new))
    return JsonSource().compare(before.items, after, spec).changes


def text_changes(old, new, **clauses):
    return (
        TextSource().compare(result_from_lines(old).items, result_from_lines(new), Spec(source=URL, **clauses)).changes
    )


def lines_of(changes, side):
    return [line for change in changes for line in getattr(change, side).splitlines()]


def test_one_number_added_to_a_long_list_is_one_change():
    numbers = list(range(100_000))
    [change] = json_changes(numbers, [-7, *numbers])
    assert change.kind == "appeared"
    assert change.new == "-7"


def test_every_changed_number_of_a_long_list_is_counted_and_can_be_searched():
    size = 3 * MAX_ITEMS
    changes = json_changes(list(range(size)), list(range(size, 2 * size)))
    assert count_changes(changes) == size
    assert len(changes) < MAX_ITEMS + 200
    assert [int(number) for line in lines_of(changes, "new") for number in line.split(", ")] == list(
        range(size, 2 * size)
    )


def test_alternating_added_and_removed_keys_are_merged_too():
    old, new = ({f"{key}-{version}": 1 for key in range(MAX_ITEMS)} for version in "ab")
    changes = json_changes(old, new)
    assert count_changes(changes) == 2 * MAX_ITEMS
    assert len(changes) < MAX_ITEMS + 200


def test_merged_fields_stay_with_their_record():
    old, new = ([{"id": id_, "a": value, "b": value} for id_ in range(MAX_ITEMS)] for value in (1, 2))
    changes = json_changes(old, new, by="id")
    assert count_changes(changes) == 2 * MAX_ITEMS
    assert len({change.item for change in changes}) == MAX_ITEMS
    assert changes[-1].title == "[id=9999]"
    assert changes[-1].old == "a: 1\nb: 1"
    assert changes[-1].new == "a: 2\nb: 2"


def test_changes_beyond_the_text_limit_are_only_counted(monkeypatch):
    monkeypatch.setattr("worker.sources.collector.MAX_MERGED_TEXT_LENGTH", 10)
    collector = ChangeCollector(max_separate=0)
    for number in range(10):
        collector.add("appeared", "", "", f"new {number}")
    assert [(change.new, change.count) for change in collector.finish()] == [
        ("new 0\nnew 1", 2),
        ("and 8 more changes", 8),
    ]


@pytest.mark.parametrize(("rule", "expected"), [("draft", ["final 1"]), ("1 : draft", ["final 1", "draft 1"])])
def test_a_text_rule_is_matched_against_each_element_of_a_long_list(rule, expected):
    filler = [f"old {number}" for number in range(500)]
    changes = json_changes(filler, [*filler, "final 1", "draft 1"], ignore=(rule,))
    assert [change.new for change in changes] == expected


@given(
    st.lists(st.sampled_from([b"1", "1", True, None, [b"1"], {"id": b"1"}, {"id": b"2", "a": "x"}]), max_size=12),
    st.data(),
)
def test_pairing_accounts_for_each_element_once(old, data):
    new = data.draw(st.permutations(old))[: data.draw(st.integers(0, 12))] + data.draw(
        st.lists(st.just(b"9"), max_size=2)
    )
    matcher = ElementMatcher(old, new, data.draw(st.sampled_from([None, "id"])))
    removed = [*matcher.gone, *matcher.paired[0]]
    added = [*matcher.appeared, *matcher.paired[1]]
    assert len(set(removed)) == len(removed)
    assert len(set(added)) == len(added)
    unchanged = Counter(repr(element) for index, element in enumerate(old) if index not in removed)
    assert unchanged == Counter(repr(element) for index, element in enumerate(new) if index not in added)


@given(LINES, LINES, LINES, LINES)
def test_dropping_unchanged_chunks_keeps_the_difference(start, removed, added, end):
    old = start + removed + end
    new = start + added + end
    before, after = drop_unchanged_chunks(old, new)
    assert Counter(after) - Counter(before) == Counter(new) - Counter(old)
    assert Counter(before) - Counter(after) == Counter(old) - Counter(new)
    assert (before == after) == (old == new)


@given(LINES, LINES)
def test_the_coarse_diff_reports_exactly_the_added_and_removed_lines(old, new):
    changes = diff_lines_coarsely(old, new, str)
    assert bool(changes) == (old != new)
    if Counter(old) != Counter(new):
        assert Counter(lines_of(changes, "new")) == Counter(new) - Counter(old)
        assert Counter(lines_of(changes, "old")) == Counter(old) - Counter(new)


def test_one_edit_among_very_many_lines_is_reported_as_in_a_short_text():
    old, new = ([*MANY_LINES[:777], "Desk lamp", price, *MANY_LINES[777:]] for price in ("12 €", "9 €"))
    assert [(change.title, change.old, change.new) for change in text_changes(old, new)] == [
        ("Desk lamp", "12 €", "9 €")
    ]


def test_the_coarse_diff_skips_relative_times_and_ignored_lines():
    old, new = ([f"{line} {age} minutes ago" for line in MANY_LINES[: MAX_DIFF_LINES // 2 + 1]] for age in (2, 3))
    changes = text_changes([*old, "Visitors: 1"], [*new, "Visitors: 2", "Recall"], ignore=("Visitors",))
    assert [change.new for change in changes] == ["Recall"]


def test_a_table_that_was_stored_cell_by_cell_is_still_the_baseline():
    rows = [{"0": "A1", "2": "10"}, {"0": "B2", "1": "Desk"}]
    stored = [Item(id="table", text=json.dumps({"columns": ["SKU", "Name", "Price"], "rows": rows}))]
    spec = Spec(source=URL)
    result = CsvSource().read(Document(URL, body=b"SKU,Name,Price\nA1,,9\nB2,Desk,\n"), spec)
    assert [(change.title, change.old, change.new) for change in CsvSource().compare(stored, result, spec).changes] == [
        ("SKU: A1", "Price: 10", "Price: 9")
    ]


def test_a_trimmed_json_value_keeps_its_full_text_for_a_call():
    old, new = ({"terms": f"{'word ' * 6000}for {days} days"} for days in (30, 90))
    [change] = json_changes(old, new)
    assert change.new.startswith("…")
    assert change.uncut == (json.dumps(old["terms"]), json.dumps(new["terms"]))


def test_a_tag_keeps_its_first_200_attributes_and_its_text():
    first, surplus = (" ".join(f'a{number}="<b>"' for number in part) for part in (range(200), range(200, 5000)))
    assert flatten_html(f"<p {first} {surplus}>One</p><p>Two</p>") == f"<p {first}>One</p><p>Two</p>"
