import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.errors import UserError
from shared.tools.arguments import check_value
from shared.tools.sources import ToolSource, parse_tool_source

TEXTS = {"type": "array", "items": {"type": "string"}}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.text(max_size=3), values, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        ({"type": "integer"}, " 7 ", 7),
        ({"type": "integer"}, "7.0", 7),
        ({"type": "integer"}, "12345678901234567890", 12345678901234567890),
        ({"type": "integer"}, "1e3", 1000),
        ({"type": "integer"}, 1e22, 10**22),
        ({"type": "integer"}, "007", 7),
        ({"type": "number"}, "7.5", 7.5),
        ({"type": "number"}, "19.90", 19.9),
        ({"type": "number"}, ".5", 0.5),
        ({"type": "number"}, "−3", -3),
        ({"type": "number"}, "1.299,50 €", 1299.5),
        ({"type": "number"}, 7, 7),
        ({"type": "string"}, 42, "42"),
        ({"type": "string"}, "007", "007"),
        ({"type": "string"}, ["a", "b"], "a, b"),
        ({"type": "boolean"}, "Yes", True),
        ({"type": "boolean"}, "false", False),
        ({"enum": ["High", "Low"]}, "high", "High"),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "3", 3),
        (TEXTS, "bug, urgent", ["bug", "urgent"]),
        (TEXTS, "[“a, b”]", ["a, b"]),
        (TEXTS, 5, ["5"]),
        ({"type": "array", "items": {"type": "integer"}}, "1, 2", [1, 2]),
        ({"type": "object"}, '{"a": 1}', {"a": 1}),
        ({}, "7", "7"),
    ],
)
def test_a_value_is_converted_to_its_type(schema, value, expected):
    converted = check_value("a/b", "x", schema, value)
    assert converted == expected
    assert type(converted) is type(expected)


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        ({"type": "integer"}, "high", "`x` of a/b must be a whole number, not “high”."),
        ({"type": "integer"}, "7.5", "`x` of a/b must be a whole number, not “7.5”."),
        ({"type": "integer"}, "1,200", "`x` of a/b must be a whole number, not “1,200”."),
        ({"type": "number"}, "$5 off", "`x` of a/b must be a number, not “$5 off”."),
        ({"type": "integer"}, True, "`x` of a/b must be a whole number, not “true”."),
        ({"type": "boolean"}, "maybe", "`x` of a/b must be true or false, not “maybe”."),
        ({"enum": ["High", "Low"]}, "Mid", "`x` of a/b must be “High” or “Low”, not “Mid”."),
        ({"type": "object"}, '{"a": NaN}', '`x` of a/b must be a JSON object, not “{"a": NaN}”.'),
        ({"type": "integer", "maximum": 5}, "6", "`x` of a/b is not valid: 6 is greater than the maximum of 5."),
        (
            {"type": "string", "maxLength": 5},
            "x" * 500,
            "`x` of a/b is too long: 5 characters at most, and it has 500.",
        ),
    ],
)
def test_a_value_that_does_not_fit_is_refused_with_what_is_expected(schema, value, message):
    with pytest.raises(UserError) as refusal:
        check_value("a/b", "x", schema, value)
    assert str(refusal.value) == message


@given(st.dictionaries(st.sampled_from(["q", "project", "a.b"]), JSON))
def test_a_stored_source_is_read_back_unchanged(arguments):
    source = ToolSource("tracker", "tickets", arguments)
    assert parse_tool_source(str(source)) == source


@given(st.text('ab=(), "[1', max_size=12))
def test_any_other_text_is_a_source_or_a_clear_error(text):
    try:
        source = parse_tool_source(f"tool:a/b{text}")
    except UserError as error:
        message = str(error)
    else:
        message = source.connection
    assert message == "a" or "is not a tool" in message
