import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.templates import fill, fill_text, placeholders_in

TRICKY_TEXT = st.lists(st.sampled_from(["${", "}", "a", "b", "env.KEY", "$", "\\1", '"', " ", "\n"])).map("".join)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("${level}", 2),
        ("${ level }", 2),
        ("Level ${level}", "Level 2"),
        ("$${level}", "$2"),
        ("${labels}", ["a", "b"]),
        ("Labels: ${labels}", "Labels: a, b"),
        ("${page}", None),
        ("query($p: String) { a { b } }", "query($p: String) { a { b } }"),
        ("[${absent}]", "[]"),
        ({"a": "${absent}", "b": ["${absent}", "${level}"], "c": "${page}"}, {"b": [2], "c": None}),
    ],
)
def test_filling_in(template, expected):
    assert fill(template, {"level": 2, "labels": ["a", "b"], "page": None}) == expected


@given(TRICKY_TEXT, TRICKY_TEXT)
def test_a_value_is_never_read_as_a_placeholder(first, second):
    values = {"a": first, "b": second, "env.KEY": "secret"}
    assert fill({"x": "${a}", "y": ["${a}${b}"]}, values) == {"x": first, "y": [first + second]}


@given(TRICKY_TEXT)
def test_only_the_placeholders_that_are_listed_are_replaced(template):
    names = list(placeholders_in(template))
    assert fill_text(template, dict.fromkeys(names, "✓")).count("✓") == len(names)
