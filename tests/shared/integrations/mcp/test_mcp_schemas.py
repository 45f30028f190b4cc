"""Arguments are checked against a server's schema, which may be wrong or hostile."""

import json

import pytest

from shared.errors import UserError
from shared.integrations.mcp.schemas import arguments_to_send, simplify
from tests.support.mcp import mcp_connection


def schema_of(required=(), **params):
    return {"type": "object", "properties": params, "required": list(required)}


def send(tool, arguments, schema, others=None, **settings):
    connection = mcp_connection(command=["server"], **settings)
    return arguments_to_send(connection, tool, arguments, {tool: schema} | (others or {}))


def test_the_values_of_a_read_are_converted_with_the_live_schema():
    schema = schema_of(
        maxCount={"anyOf": [{"type": "integer"}, {"type": "null"}]},
        state={"$ref": "#/$defs/State"},
        project={"type": "string"},
    ) | {"$defs": {"State": {"enum": ["OPEN", "CLOSED"]}}}

    sent = send("tickets", {"maxcount": "5", "state": "open", "project": 12}, schema)

    assert sent == {"maxCount": 5, "state": "OPEN", "project": "12"}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"level": "2"}, 'wants `level` of desk/page as 2, not "2"'),
        ({"level": "high"}, "must be a whole number"),
        ({"level": 9}, "greater than the maximum"),
        ({"Level": 2}, "has no argument “Level”. Did you mean “level”"),
        ({}, "needs `level`"),
        ({"level": 2, "key": "ops"}, "must match the pattern"),
    ],
)
def test_an_approved_call_must_fit_as_it_is(arguments, error):
    schema = schema_of(["level"], level={"type": "integer", "maximum": 3}, key={"pattern": r"^[A-Z]+-\d+$"})

    with pytest.raises(UserError, match=error):
        send("page", arguments, schema)


def test_a_missing_tool_is_named_with_the_nearest():
    with pytest.raises(UserError, match=r"no tool “page”\. Did you mean “pages”"):
        arguments_to_send(mcp_connection(command=["server"]), "page", {}, {"pages": {}})


def test_a_connections_fixed_argument_goes_only_to_the_tools_that_take_it():
    takes, lacks, any_ = schema_of(repo={}), schema_of(), {"type": "object"}
    arguments = {"repo": "app"}

    assert send("page", arguments, takes, fixed=arguments) == arguments
    assert send("page", arguments, any_, fixed=arguments) == arguments
    assert send("page", arguments, lacks, {"other": takes}, fixed=arguments) == {}


@pytest.mark.parametrize(
    "settings",
    [
        {"fixed": {"repo": "app"}},  # no tool takes it any longer
        {"tools": {"page": {"effect": "record", "fixed": {"repo": "app"}}}},
        {"fixed": {"repo": "app"}, "tools": {"page": {"effect": "record", "params": {"repo": "string"}}}},
    ],
)
def test_a_fixed_argument_that_was_renamed_is_never_dropped(settings):
    with pytest.raises(UserError, match=r"“repo”\. Did you mean “repos”"):
        send("page", {"repo": "app"}, schema_of(repos={}), **settings)


DOUBLING = {f"d{level}": {"anyOf": [{"$ref": f"#/$defs/d{level + 1}"}] * 50} for level in range(40)}


@pytest.mark.parametrize(
    "param",
    [
        {"pattern": "^(a+)+$|!"},
        {"pattern": "^(?=(a+)+$)"},
        {"pattern": "("},
        {"$ref": "#/$defs/d0"},
        {"$ref": "#/properties/text"},
        {"$ref": "https://schemas.invalid/text.json"},
        {"$ref": 5, "type": "any", "enum": 3, "required": True, "items": [], "minLength": -1, "anyOf": {"a": 1}},
        {"not": {"pattern": "^(a+)+$"}},
        {"oneOf": [{"pattern": "^a"}, {"pattern": "^b"}]},
        True,
    ],
)
def test_a_hostile_or_invalid_schema_neither_hangs_nor_refuses_a_good_value(param):
    schema = schema_of(text=param) | {"$defs": DOUBLING, "patternProperties": {"^(a+)+$": {}}}
    arguments = {"text": "a" * 100 + "!", "a" * 100 + "-": 1}

    assert send("page", arguments, schema) == arguments
    assert len(json.dumps(simplify(schema))) < 100_000
