import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.reading.alignment import align
from shared.reading.diff import diff_lines
from shared.reading.matching import has_any_phrase, is_ignored
from shared.watches import Spec
from worker.sources import lines as module
from worker.sources.lines import result_from_lines
from worker.sources.text import TextSource


def told(old, new, *ignore):
    return [(one.title, one.old, one.new) for one in diff_lines(old.split("|"), new.split("|"), ignore)]


def story(*versions, **clauses):
    """The new lines that each version after the first brings."""
    spec = Spec(source="http://a.example", **clauses)
    kept = []
    news = []
    for version in versions:
        comparison = TextSource().compare(kept[::-1], result_from_lines(version.split("|")), spec)
        kept = comparison.items_to_store
        news.append([change.new for change in comparison.changes])
    return news[1:]


def test_an_edit_beside_a_new_line_is_told_as_old_and_new():
    assert told("Call|Deadline: 1 February|Venue", "Call|Extended!|Deadline: 8 February|Venue") == [
        ("", "Deadline: 1 February", "Deadline: 8 February"),
        ("", "", "Extended!"),
    ]


def test_a_new_card_among_its_likes_is_one_change():
    old = "Jobs|Welder|2 hours ago|Apply|Driver|3 hours ago|Apply"
    new = "Jobs|Chemist|2 hours ago|Apply|Welder|3 hours ago|Apply|Driver|yesterday|Apply"
    assert told(old, new) == [("", "", "Chemist\n2 hours ago\nApply")]


@pytest.mark.parametrize("footer", ["", "|Contact"])
def test_values_that_swap_places_are_told_under_their_labels(footer):
    changes = told("API|Up|Database|Down|Web|Up|Help", "API|Down|Database|Up|Web|Up|Help" + footer)
    assert changes[:2] == [("API", "Up", "Down"), ("Database", "Down", "Up")]


def test_a_line_that_comes_a_second_time_or_moves_is_a_change():
    assert told("Lamp|Sold out|Desk|Chair", "Lamp|Sold out|Desk|Sold out|Chair") == [("", "", "Sold out")]
    assert told("Ann|Bob|Cy|Di", "Di|Ann|Bob|Cy") == [("Moved", "", "Di")]


def test_a_shuffle_is_one_short_change():
    lines = [f"Entry {number}" for number in range(5000)]
    [change] = diff_lines(lines, random.Random(1).sample(lines, len(lines)))
    assert change.title == "Moved"
    assert change.new.count("\n") == 5


@pytest.mark.parametrize("filler", ["These terms apply to all orders. ", "本規約はすべての注文に適用されます。", "x"])
def test_a_long_line_shows_each_changed_part(filler):
    old, new = (f"{filler * 900}{a} days{filler * 900}{b} EUR{filler * 900}" for a, b in [(30, 5), (14, 9)])
    first, second = diff_lines([old], [new])
    assert ["30 days" in first.old, "14 days" in first.new, "5 EUR" in second.old, "9 EUR" in second.new] == [True] * 4
    assert max(len(first.new), len(second.new)) < 200


def test_many_new_lines_are_cut_into_changes_that_an_alert_shows_whole():
    lines = [f"Entry {number}" for number in range(500)]
    changes = diff_lines(["Top"], ["Top", *lines])
    assert "\n".join(change.new for change in changes) == "\n".join(lines)
    assert max(len(change.new) for change in changes) < 1000


def test_ignore_applies_to_both_sides_and_to_conditions():
    assert told("Visitors: 3|April", "April|visitors:  4|Visitors: 5", "Visitors:") == []
    assert told("Visitors: 3|Intake April", "Visitors: 4|Intake May", "visitors") == [
        ("", "Intake April", "Intake May")
    ]
    assert (
        TextSource().text(
            result_from_lines(["Ad: sale", "Lamp"]).items, Spec(source="http://a.example", ignore=("ad:",))
        )
        == "Lamp"
    )


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("12 people are viewing this", "1,300 people are viewing this", "* people are viewing this"),
        ("Generated 2027-03-22 10:05", "Generated 2027-03-22 10:06", "Generated *"),
        ("Tip of the day: sleep", "Tip of the day: walk more", "Tip of the day: *"),
        ("Ann bought this 2 hours ago", "Bob bought this just now", "* bought this *"),
        ("249 EUR", "229 EUR", ""),
        ("Open", "Closed", ""),
        ("Delivery soon", "Delivery late", ""),  # it would hide the terms too
        ("", "One\nTwo more lines", ""),
    ],
)
def test_the_rule_that_would_ignore_a_change(old, new, rule):
    [change] = diff_lines(["Delivery terms apply", *old.splitlines()], ["Delivery terms apply", *new.splitlines()])
    assert change.noise == rule
    assert not rule or (is_ignored(old, (rule,)) and is_ignored(new, (rule,)))


def test_with_new_only_a_line_is_new_once():
    versions = "a|b|1h ago", "b|a|a|2h ago", "b", "c|d|c|a|b|3h ago", "e", "c|Ad 1"
    assert story(*versions, new_only=True, ignore=("Ad",)) == [[], [], ["c", "d"], ["e"], []]


def test_the_memory_of_new_only_is_bounded(monkeypatch):
    monkeypatch.setattr(module, "MAX_GONE_HASHES", 2)
    assert story("a", "b", "c", "d", "a|c", new_only=True)[-1] == ["a"]


LINES = st.lists(st.sampled_from(["a", "b", "c", "d", "e", "Price 1", "Price 2", "Sold out"]), max_size=14)


@given(LINES, LINES)
def test_no_difference_is_lost_and_none_is_made_up(old, new):
    changes = diff_lines(old, new)
    assert bool(changes) == (old != new)
    went, came = (
        Counter(line for one in changes if one.title != "Moved" for line in getattr(one, side).splitlines())
        for side in ("old", "new")
    )
    assert Counter(old) + came == Counter(new) + went


@pytest.mark.parametrize("kinds", [1, 2, 50, 5000, 10**9])
def test_the_work_grows_in_step_with_the_input(kinds):
    touches = Counter()

    class Line(str):
        def __hash__(self):
            touches["all"] += 1
            return str.__hash__(self)

        def __eq__(self, other):
            touches["all"] += 1
            return str.__eq__(self, other)

    chance = random.Random(kinds)
    old, new = ([Line(chance.randrange(kinds)) for _ in range(size)] for size in (5000, 4000))
    pairs = align(old, new)
    assert touches["all"] < 30 * 9000
    assert all(old[i] == new[j] for i, j in pairs)


@pytest.mark.parametrize("new_only", [False, True])
def test_spaces_are_no_change_except_between_digits(new_only):
    versions = "Welder Leeds|Pay: 30 €|1 2", "WelderLeeds|Pay:30€|1 2", "Welder Leeds|Pay: 30 €|12"
    assert story(*versions, new_only=new_only) == [[], ["12"]]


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
def test_words_match_whole_however_they_are_joined(text, phrase, found):
    assert has_any_phrase(text, [phrase]) == found
