import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.reading.alignment import align
from shared.reading.diff import diff_lines
from shared.reading.matching import has_any_phrase, is_ignored
from shared.watches import Spec
from worker.sources.lines import result_from_lines
from worker.sources.text import TextSource


def changes_between(old, new, *ignore):
    return [(change.title, change.old, change.new) for change in diff_lines(old.split("|"), new.split("|"), ignore)]


def new_lines_per_check(*versions, **clauses):
    """Check each version in turn, and return the new lines of each check after the first."""
    spec = Spec(source="http://a.example", **clauses)
    stored = []
    new_lines = []
    for version in versions:
        comparison = TextSource().compare(stored[::-1], result_from_lines(version.split("|")), spec)
        stored = comparison.items_to_store
        new_lines.append([change.new for change in comparison.changes])
    return new_lines[1:]


def test_an_edit_next_to_a_new_line_is_reported_with_old_and_new_text():
    assert changes_between("Call|Deadline: 1 February|Venue", "Call|Extended!|Deadline: 8 February|Venue") == [
        ("", "Deadline: 1 February", "Deadline: 8 February"),
        ("", "", "Extended!"),
    ]


def test_a_new_entry_among_similar_ones_is_one_change():
    old = "Jobs|Welder|2 hours ago|Apply|Driver|3 hours ago|Apply"
    new = "Jobs|Chemist|2 hours ago|Apply|Welder|3 hours ago|Apply|Driver|yesterday|Apply"
    assert changes_between(old, new) == [("", "", "Chemist\n2 hours ago\nApply")]


@pytest.mark.parametrize("footer", ["", "|Contact"])
def test_values_that_swap_places_are_reported_under_their_labels(footer):
    changes = changes_between("API|Up|Database|Down|Web|Up|Help", "API|Down|Database|Up|Web|Up|Help" + footer)
    assert changes[:2] == [("API", "Up", "Down"), ("Database", "Down", "Up")]


def test_a_repeated_or_moved_line_is_a_change():
    assert changes_between("Lamp|Sold out|Desk|Chair", "Lamp|Sold out|Desk|Sold out|Chair") == [("", "", "Sold out")]
    assert changes_between("Ann|Bob|Cy|Di", "Di|Ann|Bob|Cy") == [("Moved", "", "Di")]


def test_a_shuffle_is_one_short_change():
    lines = [f"Entry {number}" for number in range(5000)]
    [change] = diff_lines(lines, random.Random(1).sample(lines, len(lines)))
    assert change.title == "Moved"
    assert change.new.count("\n") == 5


@pytest.mark.parametrize("filler", ["These terms apply to all orders. ", "本規約はすべての注文に適用されます。", "x"])
def test_a_long_line_shows_each_changed_part(filler):
    old, new = (f"{filler * 900}{a} days{filler * 900}{b} EUR{filler * 900}" for a, b in [(30, 5), (14, 9)])
    first, second = diff_lines([old], [new])
    assert "30 days" in first.old
    assert "14 days" in first.new
    assert "5 EUR" in second.old
    assert "9 EUR" in second.new
    assert max(len(first.new), len(second.new)) < 200


def test_many_new_lines_are_split_into_changes_that_fit_in_an_alert():
    lines = [f"Entry {number}" for number in range(500)]
    changes = diff_lines(["Top"], ["Top", *lines])
    assert "\n".join(change.new for change in changes) == "\n".join(lines)
    assert max(len(change.new) for change in changes) < 1000


def test_ignore_applies_to_both_sides_and_to_conditions():
    assert changes_between("Visitors: 3|April", "April|visitors:  4|Visitors: 5", "Visitors:") == []
    assert changes_between("Visitors: 3|Intake April", "Visitors: 4|Intake May", "visitors") == [
        ("", "Intake April", "Intake May")
    ]
    items = result_from_lines(["Ad: sale", "Lamp"]).items
    assert TextSource().text(items, Spec(source="http://a.example", ignore=("ad:",))) == "Lamp"


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("12 people are viewing this", "1,300 people are viewing this", "* people are viewing this"),
        ("Printed 2027-03-22 10:05", "Printed 2027-03-22 10:06", "Printed *"),
        ("Tip of the day: sleep", "Tip of the day: walk more", "Tip of the day: *"),
        ("Ann bought this 2 hours ago", "Bob bought this just now", "* bought this *"),
        ("249 EUR", "229 EUR", ""),
        ("Open", "Closed", ""),
        ("Delivery soon", "Delivery late", ""),  # it would hide the terms too
        ("", "One\nTwo more lines", ""),
    ],
)
def test_a_change_gets_a_suggested_ignore_rule_only_if_it_is_specific(old, new, rule):
    [change] = diff_lines(["Delivery terms apply", *old.splitlines()], ["Delivery terms apply", *new.splitlines()])
    assert change.noise == rule
    assert not rule or (is_ignored(old, (rule,)) and is_ignored(new, (rule,)))


def test_new_only_reports_a_line_once():
    versions = "a|b|1h ago", "b|a|a|2h ago", "b", "c|d|c|a|b|3h ago", "e", "c|Ad 1"
    assert new_lines_per_check(*versions, new_only=True, ignore=("Ad",)) == [[], [], ["c", "d"], ["e"], []]


def test_the_memory_of_new_only_is_bounded(monkeypatch):
    monkeypatch.setattr("worker.sources.lines.MAX_GONE_HASHES", 2)
    assert new_lines_per_check("a", "b", "c", "d", "a|c", new_only=True)[-1] == ["a"]


LINES = st.lists(st.sampled_from(["a", "b", "c", "d", "e", "Price 1", "Price 2", "Sold out"]), max_size=14)


@given(LINES, LINES)
def test_no_difference_is_lost_and_none_is_made_up(old, new):
    changes = diff_lines(old, new)
    assert bool(changes) == (old != new)
    removed, added = (
        Counter(line for change in changes if change.title != "Moved" for line in getattr(change, side).splitlines())
        for side in ("old", "new")
    )
    assert Counter(old) + added == Counter(new) + removed


@pytest.mark.parametrize("distinct_lines", [1, 2, 50, 5000, 10**9])
def test_alignment_work_is_linear_in_the_input(distinct_lines):
    operations = Counter()

    class Line(str):
        def __hash__(self):
            operations["all"] += 1
            return str.__hash__(self)

        def __eq__(self, other):
            operations["all"] += 1
            return str.__eq__(self, other)

    rng = random.Random(distinct_lines)
    old, new = ([Line(rng.randrange(distinct_lines)) for _ in range(size)] for size in (5000, 4000))
    pairs = align(old, new)
    assert operations["all"] < 30 * 9000
    assert all(old[i] == new[j] for i, j in pairs)


@pytest.mark.parametrize("new_only", [False, True])
def test_spaces_are_no_change_except_between_digits(new_only):
    versions = "Welder Leeds|Pay: 30 €|1 2", "WelderLeeds|Pay:30€|1 2", "Welder Leeds|Pay: 30 €|12"
    assert new_lines_per_check(*versions, new_only=new_only) == [[], ["12"]]


@pytest.mark.parametrize(
    ("text", "phrase", "found"),
    [
        ("Retrieval-Augmented Generation", "retrieval augmented", True),
        ("Sold out", "sold-out", True),
        ("Low: 5", "low -5", False),
        ("İSTANBUL", "istanbul", True),
        ("रामायण", "राम", False),
        ("श्री राम।", "राम", True),
        ("Release 1.2.0", "2.0", False),
        ("Release 2.0.", "2.0", True),
    ],
)
def test_phrases_match_whole_words_however_they_are_joined(text, phrase, found):
    assert has_any_phrase(text, [phrase]) == found


def test_two_headlines_that_swap_places_have_moved():
    first, second = "The council approves a new bridge over the river", "Schools stay open through the summer break"
    changes = changes_between(f"News|{first}|Monday|Events|{second}", f"News|{second}|Monday|Events|{first}")
    assert [title for title, _, _ in changes] == ["Moved"]
