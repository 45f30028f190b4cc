"""Conditions on the fields of an item, and the paths that name those fields."""

import random

import pytest

from shared.errors import UserError
from shared.fields import get_value, has_field
from shared.where import parse_where

ITEM = {
    "level": "High",
    "age": 3,
    "open": True,
    "owner": None,
    "dueDate": "2027-03-01T10:00:00Z",
    "priority": {"name": "Urgent"},
    "labels": {"app.kubernetes.io/name": "web"},
    "tags": [{"name": "bug"}, {"name": "ui"}],
}


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ('level is "high"', True),
        ('level is "Hi"', False),
        ("age is 3.0 and open is true", True),
        ("age > 3 or age <= 2", False),
        ('"due date" >= 2027-03-01', True),
        ("due_date after 2027-03-01", False),
        ('priority is "Urgent" and priority.name starts with "ur"', True),
        ("labels.app.kubernetes.io/name is web", True),
        ('tags.name is "ui"', True),
        ('tags is not "ui"', False),
        ('tags[0].name is "ui"', False),
        ('owner.name is not "Ada" and owner is empty and absent is empty', True),
        ("owner < 1 or level > 0 or dueDate > 5", False),
    ],
)
def test_a_condition_on_an_item(condition, holds):
    assert parse_where(condition).holds_for(ITEM) is holds


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("$1,299", "1299"),
        ("1.299.000", "1299000"),
        ("9,50 €", "9.5"),
        ("0,125", "0.125"),
        ("-$5", "-5"),
        ("45 %", "45"),
    ],
)
def test_numbers_are_compared_as_tables_write_them(written, number):
    assert parse_where(f"a >= {number} and a <= {number}").holds_for({"a": written})


@pytest.mark.parametrize("written", ["5m", "3/4/2027", "10:30", "1.2.3", "n/a", "NaN"])
def test_what_is_not_a_number_is_neither_above_nor_below(written):
    assert not parse_where("a > 0 or a <= 0").holds_for({"a": written})


def test_a_field_may_exist_below_null_or_an_empty_list():
    assert has_field(ITEM, "owner.name")
    assert has_field({"tags": []}, "tags.name")
    assert not has_field(ITEM, "priority.nme")
    assert get_value(ITEM, "tags.name") == ["bug", "ui"]


def test_any_words_are_refused_or_give_a_condition_that_reads_back():
    words = ["level", "age", "tags[0]", '"a b"', "is", "not", "empty", ">", "3", "and", "or", ",", "(", ")", '"', "has"]
    rng = random.Random(1)
    parsed = 0
    for _ in range(1500):
        try:
            where = parse_where(" ".join([rng.choice(words[:4]), "is", *rng.choices(words, k=rng.randint(1, 5))]))
        except UserError:
            continue
        parsed += 1
        assert parse_where(str(where)) == where
    assert parsed > 100


@pytest.mark.parametrize(
    ("condition", "values", "others"),
    [
        ("a > 1000", ["1.2k", "$1.2M", "$2m", "+Inf", "~1,200", "1001,-"], ["900", "0.5k", "-Inf", "5m"]),
        ("a > 12%", ["+12.5%", "13 %", 13], ["12 %", "-13%"]),
        ("a > 12 % and a < 14", ["13 %"], ["14 %"]),
        ("a <= €9.50", ["9,50 €", 9], ["€9.51"]),
        ("a > 2d", ["3d", "49h", "1 week", "2d1h", 3], ["5h", "90m", "2 days", "soon"]),
        ("a >= 90 minutes", ["1h30m"], ["1h 29m"]),
        ("a is 1200", ["1,200", "$1200.00", "1.2e3"], ["1200b", "1.200"]),
        ("a is no", [False, "No"], [True, None]),
    ],
)
def test_amounts_and_durations_are_compared_as_they_are_written(condition, values, others):
    where = parse_where(str(parse_where(condition)))
    assert [value for value in (*values, *others) if where.holds_for({"a": value})] == values


def test_a_limit_in_a_unit_that_is_not_converted_is_refused():
    with pytest.raises(UserError, match="needs a number"):
        parse_where("size > 1GB")


@pytest.mark.parametrize(
    "labels", [{"nodes": [{"name": "bug"}]}, {"edges": [{"node": {"name": "bug"}}], "totalCount": 1}]
)
@pytest.mark.parametrize("path", ["labels", "labels.name", "labels[0].name"])
def test_a_graphql_connection_is_its_list(labels, path):
    assert parse_where(f'{path} is "bug"').holds_for({"labels": labels})
    assert parse_where(f"{path} is empty").holds_for({"labels": {"nodes": []}})
