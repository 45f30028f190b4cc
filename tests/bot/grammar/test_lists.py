"""The clauses for lists: `where`, `when added`, `when removed`, `show` and `all pages`."""

import re
from itertools import product

import pytest

from bot.grammar import specs
from bot.grammar.parser import parse_edit
from shared.config import Config
from shared.errors import UserError
from tests.support.sentences import ZONE, clauses_of, parse_typed

CONTEXT = specs.SpecContext("U01", Config(), lambda channel: (channel, False))

WHERES = {
    'level is "High"': [
        "where level is High",
        "only where level = “High”",
        "WHERE the level IS 'High'",
        'for items where level=="High"',
        '(where level is "High")',
        'where ((level is "High"))',
    ],
    'x is "a" or "b" or "c"': [
        'where x is "a", "b" or "c"',
        "where x is a, b, or c",
        'where x in ("a","b", c)',
        'where x is in "a", "b", "c"',
        "where x is (a or b or c)",
    ],
    "x is not 1 or 2": ["where x not in (1,2)", "where x != 1 or 2"],
    'p is "free" or "daily" or "weekly"': ["where p is free, daily or weekly", "where p in (free, daily, weekly)"],
    "a is 1 and b > 2": ["where a is 1 and b>2", "where a=1 && b>2", "where a is 1, b > 2", "where a=1, and b>2"],
    "a is 1 and c is 3 or b is 2 and c is 3": ["where (a is 1 or b is 2) and c is 3"],
    'a is 1 and u is "x/y" or a is 1 and u is "x/z"': ["where a is 1 and (u is x/y or u is x/z)"],
    "a is 1 or b is 2 and c is 3": ["where a is 1 or (b is 2 and c is 3)", "where a is 1 || b is 2 and c is 3"],
    "a > 1 and a < 5": ["where a > 1 and < 5", "where a is above 1 and below 5", 'where "a">1 and "a"<5'],
    'a is "x" or a contains "y" and a contains "z"': ['where a is "x" or contains "y" and contains "z"'],
    "a >= 5000": ["where a >= 5k", "where a is at least 5,000"],
    '"due date" < "2027-03-01"': ['where "due date" is before 2027-03-01'],
    'item.id is "new"': ["where item.id is new"],
    'subject contains "R&D" and until > 3': ["where subject contains R&D and until > 3"],
}  # fmt: skip
OTHER_SPELLINGS = {
    ("condition", "when added"): [
        "when added", "when an item is added", "whenever a new ticket is added", "when tickets are added",
        "tell me if something gets added", "each time an alert is added", "when new items appear",
    ],
    ("condition", "when removed"): ["when removed", "when a row is deleted", "if one disappears"],
    ("condition", "when added or removed"): [
        "when added or removed", "when removed and added", "when added/removed", "when added, when removed",
        "when an item is added or is removed", "when removed please when added",
    ],
    ("show", ("key", "fields.summary")): [
        'show "key", "fields.summary"', "show key and fields.summary", "showing only key,fields.summary",
        "show the fields ‘key’ ‘fields.summary’", "show key show fields.summary",
    ],
    ("show", ("name", "labels", "title", "from")): ["show name, labels, title and from"],
    ("show", ("overdue", "check")): ["show overdue and check", "show overdue, check please"],
    ("all_pages", True): ["all pages", "every page", "on all the pages", "ALL-PAGES"],
}  # fmt: skip


@pytest.mark.parametrize(("typed", "meant"), [(typed, meant) for meant, forms in WHERES.items() for typed in forms])
def test_where_is_read_in_all_its_spellings(typed, meant):
    clauses = parse_typed(f"a.com {typed}").clauses
    assert clauses.keys() == {"where"}
    assert str(clauses["where"]) == meant


@pytest.mark.parametrize(
    ("typed", "clause"), [(typed, clause) for clause, forms in OTHER_SPELLINGS.items() for typed in forms]
)
def test_the_other_clauses_are_read_in_all_their_spellings(typed, clause):
    assert clauses_of(parse_typed(f"a.com {typed}")) == dict([clause])


LIST_CLAUSES = ['where x is "a" or "b"', "where x is a", "where a > 2", "where x is empty", "show key", "show a and b"]
OTHER_CLAUSES = [
    "new only", "every 5m", "daily", "once", "weekdays at 9", "when above 5", 'when is "x"', 'when contains "x"',
    "below 100", 'contains "x"', "when added", "when removed", "all pages", "every page", "with edits", 'by "id"',
    'if "it matters"', "until friday", "for 3 days", "stop after 3 days", "when down for at least 5m", "in #jobs",
    "post in #jobs", "in digest", "ping @ada", "tell me privately", 'named "x"', 'name "x"', "using shop",
    "Europe/Berlin", "Tokyo time", 'select ".a"', 'ignore "x"', 'label "bug"', "then call shop", 'cron "0 9 * * 1"',
    "then call pager/page(text=x)", "once below 100", "until state is done", "from ada@example.com", "please",
    "when the price is below 5", "adaptive 1m to 1d", "any change", "timezone UTC", 'gone "x"', "exists",
]  # fmt: skip


@pytest.mark.parametrize("clause", LIST_CLAUSES)
def test_a_list_clause_ends_where_another_clause_begins(clause):
    alone = parse_typed(f"a.com {clause}").clauses
    for other, joiner in product(OTHER_CLAUSES, [" ", ", ", " and "]):
        if re.search(r'(or "b"|and once) (below|contains|exists)|2(,| and) below', f"{clause}{joiner}{other}"):
            continue  # that is one more test
        expected = parse_typed(f"a.com {other}")
        expected.clauses |= alone
        assert parse_typed(f"a.com {clause}{joiner}{other}") == expected, f"{joiner}{other}"
        assert parse_typed(f"a.com {other}{joiner}{clause}") == expected, f"{other}{joiner}"


@pytest.mark.parametrize(
    ("typed", "select", "condition"),
    [
        ("when added > 5", "added", "when above 5"),
        ("show > 3", "show", "when above 3"),
        ("where = home", "where", "when is “home”"),
        ("when Added -> Done", None, "when moves from “Added” to “Done”"),
        ("when a is added", "a", "when is “added”"),
        ("when removed is 3", "removed", "when is “3”"),
        ("when status is removed", "status", "when is “removed”"),
        ('when "Sale" is removed', None, "when gone “Sale”"),
    ],
)
def test_the_words_of_these_clauses_can_still_be_fields_and_values(typed, select, condition):
    clauses = clauses_of(parse_typed(f"a.com {typed}"))
    assert clauses.get("select") == select
    assert clauses["condition"] == condition


ERRORS = {
    "where": "Write a field, a test and a value",
    "where due date is empty": "A field of several words needs quotation marks",
    "where status is in progress": "A field or value of several words needs quotation marks",
    "where level is when added": "“level” needs a value",
    "where owner is @ada": "“owner” needs a value, in quotation marks",
    "where a > many": "needs a number or a date",
    "where (a is 1 or b is 2 every 5m": "not closed after “2”",
    "where not (a is 1)": "Put `not` after the field",
    "where a is 1 b > 2": "“b” is not joined to `where`",
    "where a is 1 (b > 2)": "“b” is not joined to `where`",
    "(where a is 1 or b is 2) and c > 3": "“c” is not joined to `where`",
    "where a is 1 where b is 2": "two `where` clauses",
    f"where {' and '.join(['(a is 1 or b is 2)'] * 9)}": "20 tests at most",
    f"where {'(' * 200}a is 1": "levels of parentheses",
    "wehre a is 1": "Did you mean “where”?",
    "when aded": "Did you mean “added”?",
    "show every 5m": "Name the fields to show",
    "when added when below 5": "two conditions",
    "when removed for at least 5m": "but not with `when removed`",
    "when added with edits": "silent about edits",
    "when removed new only": "never reports what is removed",
    "all pages in browser": "does not go with `in browser`",
    "where a is 1 when down": "`when down` reads no items",
}


@pytest.mark.parametrize(("typed", "message"), ERRORS.items(), ids=lambda text: text[:50])
def test_a_mistake_is_named(typed, message):
    with pytest.raises(UserError) as error:
        spec_of(typed)
    assert message in str(error.value)


def spec_of(clauses):
    return specs.new_spec(parse_typed(f"a.com {clauses}"), "https://a.com", ZONE, CONTEXT)


@pytest.mark.parametrize(
    ("edit", "result"),
    [
        ("no where", "show a all pages when added"),
        ("where b is 2, show b", "where b is 2 show b all pages when added"),
        ("no show, first page only", "where a is 1 when added"),
        ("show everything, no all pages, any change", "where a is 1"),
        ("when removed", "where a is 1 show a all pages when removed"),
    ],
)
def test_an_edit_replaces_or_removes_a_list_clause(edit, result):
    old = spec_of("where a is 1 show a all pages when added")
    assert specs.edited_spec(parse_typed(edit, parse_edit), old, CONTEXT) == spec_of(result)
