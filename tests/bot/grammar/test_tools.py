"""Tools in sentences: how their arguments are typed, and how they are checked against the connection."""

import pytest

from bot.grammar import specs, tools
from bot.grammar.parser import parse_edit, parse_sentence
from bot.grammar.writer import format_redacted_sentence, format_sentence
from shared.config import Config
from shared.errors import UserError
from shared.protocol.mandates import Person
from shared.tools.sources import parse_tool_source
from tests.support.sentences import NOW, ZONE, as_slack_sends, parse_typed

OPTIONAL = {"optional": True}
TRACKER = {
    "tickets": {
        "effect": "read",
        "path": "/tickets",
        "params": {"project": "string", "limit": {"type": "integer", "default": 20}},
        "query": {"p": "${project}", "n": "${limit}"},
    },
    "health": {"effect": "read", "path": "/health"},
}
PAGE_PARAMS = {
    "text": "string",
    "level": {"type": "integer", "default": 2},
    "labels": {"type": "array", "items": {"type": "string"}} | OPTIONAL,
    "extra": {"type": "object"} | OPTIONAL,
    "loud": {"type": "boolean"} | OPTIONAL,
    "team": "string",
}
PAGER = {
    "page": {
        "effect": "message",
        "path": "/page",
        "params": PAGE_PARAMS,
        "fixed": {"team": "ops"},
        "body": {name: f"${{{name}}}" for name in PAGE_PARAMS},
    }
}
HTTP = {"kind": "http", "url": "https://api.example", "users": "everyone", "approvers": ["U01"]}
CONFIG = Config.model_validate(
    {
        "connections": {
            "tracker": HTTP | {"tools": TRACKER},
            "pager": HTTP | {"tools": PAGER},
            "shop": HTTP,
            "payroll": HTTP | {"users": ["U09"], "tools": {"salaries": {"effect": "read", "path": "/s"}}},
        }
    }
)
CONTEXT = specs.SpecContext("U01", CONFIG, lambda channel: (channel, False))
TICKETS = 'tool:tracker/tickets(project="OPS")'
PROMQL = 'sum(rate(x{job="api"}[5m]))'


def spec_of(typed, context=CONTEXT):
    text = tools.add_tool_scheme(as_slack_sends(typed), context.tool_connections())
    sentence = parse_sentence(text, NOW, ZONE)
    [source] = sentence.sources
    return specs.new_spec(sentence, source, ZONE, context)


def edited(spec, typed, context=CONTEXT):
    return specs.edited_spec(parse_typed(typed, parse_edit), spec, context)


@pytest.mark.parametrize(
    "typed",
    [
        TICKETS,
        "tool:tracker/tickets(project=“OPS”)",
        "tool:tracker/tickets(project='OPS').",
        'tool:tracker/tickets(project="OPS”)',
        "tool: tracker / tickets ( project = ‘OPS’ , )",
        "Tool:Tracker/Tickets(Project: OPS)",
        'tool:tracker/tickets("project": "OPS")',
        f"`{TICKETS}`",
        f"'{TICKETS}'",
        "tracker/tickets(project=OPS)",
        "tracker / tickets(project=OPS)",
        "tracker__tickets(project=OPS)",
        "tool:tracker__tickets(project=OPS)",
        f"tell me when {TICKETS} changes",
        f"hourly {TICKETS} using tracker",
        f"{TICKETS} (every 1h)",
    ],
)
def test_a_tool_source_is_read_in_all_its_spellings(typed):
    spec = spec_of(typed)
    assert spec.source == TICKETS
    assert spec.using == "tracker"


@pytest.mark.parametrize("typed", ["tool:tracker/health", "tool:tracker/health()", "tool:tracker/health (hourly)"])
def test_a_tool_needs_no_parentheses(typed):
    assert spec_of(typed).source == "tool:tracker/health"


TEXTS = {
    r'"sum(rate(x{job=\"api\"}[5m]))"': PROMQL,
    f"'{PROMQL}'": PROMQL,
    f'"{PROMQL}"': PROMQL,
    f"`{PROMQL}`": PROMQL,
    PROMQL: PROMQL,
    "“sum(rate(x{job=“api”}[5m]))”": PROMQL,
    "‘sum(rate(x{job=”api”}[5m]))’": PROMQL,
    r"“sum(rate(x{job=\”api\”}[5m]))”": PROMQL,
    '{job="api", env="prod"}': '{job="api", env="prod"}',
    '"up{job="", env="prod"} < 1"': 'up{job="", env="prod"} < 1',
    '"status in ("Open", "To do") AND age > 2"': 'status in ("Open", "To do") AND age > 2',
    "\"status = 'To do', x\"": "status = 'To do', x",
    "project=OPS and status=Open": "project=OPS and status=Open",
    '"He said “no”, (twice)"': "He said “no”, (twice)",
    "“it’s down”": "it’s down",
    "'it's down'": "it's down",
    '"a 5" disk"': 'a 5" disk',
    '"  two  spaces\nand a line "': "  two  spaces\nand a line ",
    r'"a\nb \\ \u00e9"': "a\nb \\ é",
    r'"\d+\.\bx\n"': r"\d+\.\bx\n",
    r'"C:\new\table"': r"C:\new\table",
    r"'a\\.b\n'": r"a\\.b\n",
    '"R&D <b> &amp;"': "R&D <b> &amp;",
    '"see https://a.example.com/x?a=1&b=2"': "see https://a.example.com/x?a=1&b=2",
    "https://a.example.com/x?a=1&b=2": "https://a.example.com/x?a=1&b=2",
    '"example.com"': "example.com",
    "ada@example.com": "ada@example.com",
    '"ask @ada in #incidents"': "ask @ada in #incidents",
    "Hello, big world": "Hello, big world",
    "[ALERT] down": "[ALERT] down",
    '""': "",
    **{word: word for word in ("2.10", "007", "2", "1e5", "true", "-0", "12:30", "2027-03-01")},
}


@pytest.mark.parametrize(("typed", "meant"), TEXTS.items())
def test_a_text_arrives_as_it_was_meant(typed, meant):
    spec = spec_of(f'tool:tracker/tickets(project={typed}) then call pager/page(text={typed}, level=3) named "x"')
    assert parse_tool_source(spec.source).arguments == {"project": meant}
    assert spec.then.arguments == {"text": meant, "level": 3}
    assert spec_of(format_sentence(spec)) == spec


ARGUMENTS = {
    'text="Errors at ${new}", level=2, labels=["a","b"]': {
        "text": "Errors at ${new}",
        "level": 2,
        "labels": ["a", "b"],
    },
    "text=${new} level=03": {"text": "${new}", "level": 3},
    'text="x" level="4" loud=Yes': {"text": "x", "level": 4, "loud": True},
    "text=${ Item.labels.Job }, level=${item.id}": {"text": "${item.labels.Job}", "level": "${item.id}"},
    "text=Down: ${TITLE}, labels=[a, 2.10, ${new},]": {"text": "Down: ${title}", "labels": ["a", "2.10", "${new}"]},
    "labels=a,b, text=x": {"labels": ["a", "b"], "text": "x"},
    "labels=[“a, b”, ‘c’], text=x": {"labels": ["a, b", "c"], "text": "x"},
    'text=x, extra={"a": {"b": [1, 2.50, 1e3, null, true]}, c: "})"}': {
        "text": "x",
        "extra": {"a": {"b": [1, 2.5, 1000.0, None, True]}, "c": "})"},
    },
}


@pytest.mark.parametrize(("typed", "arguments"), ARGUMENTS.items())
def test_arguments_get_the_types_of_the_tool(typed, arguments):
    then = spec_of(f"a.com then call pager/page({typed})").then
    assert then.arguments == arguments
    assert then.written == ()


@pytest.mark.parametrize(
    "typed",
    [
        "then call pager/page",
        "then call Pager / Page ( )",
        "and call tool:pager/page",
        "then call pager__page",
        "call pager/page",
    ],
)
def test_the_model_writes_a_required_argument_that_was_not_typed(typed):
    then = spec_of(f"a.com {typed}").then
    assert (then.connection, then.tool, then.written) == ("pager", "page", ("text",))


ERRORS = {
    "tool:traker/tickets": "Did you mean “tracker”?",
    "tool:tracker/tikets": "Did you mean “tickets”?",
    "tool:tickets": "Did you mean “tracker/tickets”?",
    "tool:tracker.tickets": "Did you mean “tracker/tickets”?",
    "tool:tracker": "`tool:tracker/tickets(project, limit?)`, `tool:tracker/health`",
    "tool:pager": "`then call pager/page(text, level?, labels?, extra?, loud?)`",
    "tool:tracker/tickets": "needs `project`. Write `tool:tracker/tickets(project=…)`",
    "tool:tracker/tickets(projct=OPS)": "Did you mean “project”?",
    "tool:tracker/tickets(project=OPS, limit=many)": "`limit` of tracker/tickets must be a whole number",
    'tool:tracker/tickets(project=["a"])': "takes one value",
    "tool:tracker/tickets(project=a, project=b)": "given twice",
    'tool:tracker/tickets("OPS")': "Name each argument",
    "tool:tracker/tickets(project=)": "`project` has no value",
    "tool:tracker/tickets(project=OPS every 5m": "not closed",
    'tool:tracker/tickets(project="OPS" where level is "High"': "expected a comma or `)`",
    'tool:tracker/tickets(project="OPS)': "is not closed",
    "tool:tracker/tickets(project=${new})": "A source cannot use `${new}`",
    f"tool:tracker/tickets(project={'x' * 2000})": "too long",
    f"{TICKETS} using shop": "Leave out `using`",
    "tool:pager/page(text=x)": "cannot be watched",
    "a.com then call tracker/health": "only reads",
    "a.com then call page(text=x)": "Did you mean “pager/page”?",
    "a.com then call pager(text=x)": "`then call pager/page(text,",
    "a.com then call pager/page(team=x)": "The operator has fixed `team`",
    'a.com then call pager/page(labels=["a" "b"])': "expected a comma or `]`",
    "a.com then call pager/page(text=${neww})": "Did you mean “new”?",
    "a.com then call pager/page(text=${items.key})": "Did you mean “item.key”?",
    "a.com then call pager/page(text=${env.KEY})": "Only the operator's file can name a secret",
    "a.com then call pager/page(labels=[${result.id}])": "There is no result before the call",
    'a.com then call pager/page text="x"': "Put the arguments in parentheses, as in `(text=…)`",
    f"{TICKETS} limit=5": "Put the arguments in parentheses",
    "a.com then call pager page": "write `then call CONNECTION/TOOL(NAME=VALUE)`",
    'traker/tickets(project="OPS")': "Write a tool as `tool:traker/tickets`",
    "tool:": "`tool:CONNECTION` lists",
    f"{TICKETS} in browser": "not for a tool",
    f"{TICKETS} whole page": "not for a tool",
    "a.com when down then call pager/page(text=${item.key})": "reads no items, so `${item.key}`",
    "tool:tracker/tickets(project=null)": "cannot be null",
    'a.com then call pager/page(text="At ${new")': "a placeholder that is not closed",
    'a.com then call pager/page(level="At ${new}")': "its placeholder must stand alone",
    "a.com every 1m then call pager/page": "pager/page needs `text`",
}


@pytest.mark.parametrize(("typed", "message"), ERRORS.items(), ids=lambda text: text[:60])
def test_a_mistake_is_named(typed, message):
    with pytest.raises(UserError) as error:
        spec_of(typed)
    assert message in str(error.value)


@pytest.mark.parametrize("typed", ["tool:payroll", "tool:payroll/salary", "tool:salarie", "a.com then call payroll/x"])
@pytest.mark.parametrize(("owner", "sender"), [("U01", "U01"), ("U09", "U01"), ("U01", "U09")])
def test_no_error_names_the_tools_of_a_connection_that_the_person_may_not_use(typed, owner, sender):
    context = specs.SpecContext(owner, CONFIG, CONTEXT.find_channel, Person(id=sender, kind="member"))
    with pytest.raises(UserError, match="with tools is available to you") as error:
        spec_of(typed, context)
    assert "salaries" not in str(error.value)


def test_a_guest_is_not_shown_the_tools_that_are_for_everyone():
    context = specs.SpecContext("U01", CONFIG, CONTEXT.find_channel, Person(id="U01", kind="guest"))
    assert context.tool_connections() == {}


def test_an_edit_moves_between_tools_and_urls():
    spec = spec_of(f"{TICKETS} then call pager/page(text=${{new}})")
    assert edited(spec, "every 5m").then == spec.then
    assert edited(spec, "tool:tracker/tickets(project=WEB)").source == 'tool:tracker/tickets(project="WEB")'
    assert edited(spec, "example.com/a.json").using is None
    assert edited(spec_of("api.example/a using shop"), TICKETS).using == "tracker"
    assert edited(spec, "then call pager/page(level=1)").then.written == ("text",)


def test_a_key_in_an_arguments_url_is_masked_and_survives_an_edit():
    spec = spec_of('tool:tracker/tickets(project="https://a.example/?api_key=s3cret1234")')
    assert spec.title == 'tracker/tickets(project="https://a.example/?api_key=…")'
    assert edited(spec, format_redacted_sentence(spec)) == spec
    with pytest.raises(UserError, match="where a key was hidden"):
        spec_of(format_redacted_sentence(spec))


@pytest.mark.parametrize(
    ("typed", "field", "value"),
    [
        ("tool:8080/a", "source", "http://tool:8080/a"),
        ("a.com/Products(ID=1)", "source", "https://a.com/Products(ID=1)"),
        ("a.com select tool:a/b", "select", "tool:a/b"),
        ("a.com named tool: hourly", "name", "tool"),
        ("a.com then call shop (state = done)", "select", "state"),
        ("a.com then call shop(once)", "once", True),
    ],
)
def test_what_only_looks_like_a_tool_keeps_its_meaning(typed, field, value):
    assert getattr(spec_of(typed), field) == value
