"""Parsing `/task` commands and the lines of a contract."""

import pytest

from bot.commands.tasks.arguments import strip_slack_markup
from bot.commands.tasks.router import acknowledge_task_command, split_task_command
from bot.grammar.specs import SpecContext
from bot.tasks import budgets
from bot.tasks.contract_parser import find_model_suggestions, parse_contract
from shared.config import Config
from shared.errors import UserError
from shared.jobs.llm import ContractText
from shared.watches import AllowedAction, AllowedSource, Criterion, TaskBudgets
from tests.support.gate import OWNER
from tests.support.system import visible_text
from tests.support.tasks import CONNECTIONS

ID = "0123456789abcdef0123456789abcdef"
BOARD = f"https://www.notion.so/Board-{ID}"
CONTEXT = SpecContext(OWNER, Config.model_validate({"connections": CONNECTIONS}), lambda _: ("C01", False))


def parse_lines(**lines):
    return parse_contract(ContractText(goal="Compare", **lines), CONTEXT)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        *[(text, "help") for text in ("", "help", "Help!", "?", "--help")],
        *[(text, "list") for text in ("list", "LIST ", "ls", "list my tasks")],
        *[(text, "show") for text in ("12", "#12.3", "show 12", "status task 12")],
        *[(text, "stop") for text in ("stop 12", "Stop #12.", "stop 12 now", "cancel 12.3", "stop")],
        ("answer 12: the second", "answer"),
        ("list the five cheapest printers", ""),
        ("list 5 printers", ""),
        ("show 3 ways to save", ""),
        ("stop the newsletter going out", ""),
        ("help me choose a printer", ""),
        ("answer the open mails", ""),
        ("3 offers need comparing", ""),
    ],
)
def test_a_request_that_begins_like_a_command_is_a_request(text, name):
    assert split_task_command(text)[0] == name


@pytest.mark.parametrize(
    ("text", "expected"), [("lsit", "Did you mean “list”"), ("puase 3", "“pause”"), ("stop 3, 4", "one task at a time")]
)
def test_a_mistyped_command_is_not_sent_to_the_model(text, expected):
    reply, needs_handler = acknowledge_task_command(text)
    assert expected in visible_text(reply.blocks)
    assert needs_handler is False


def test_a_request_reaches_the_model_as_it_was_typed():
    sent = "<http://a.com|a.com> &amp; <https://b.com/x|their list> in <#C02|>, <mailto:x@a.com|x@a.com> <@U1|bo>"
    assert strip_slack_markup(sent, {"C02": "leads"}) == "a.com & their list (https://b.com/x) in #leads, x@a.com @bo"


@pytest.mark.parametrize(
    ("line", "source", "using"),
    [
        ("Acme.example/prices?x=1", "https://acme.example/", None),
        ("•  http://127.0.0.1:8423/item\r", "http://127.0.0.1:8423/", None),
        ("shop.example using Shop", "https://shop.example/", "shop"),
        ("github:Acme/App#12", "github:acme/app#12", "github"),
        ("mail:support/Sent Items", "mail:support/Sent Items", "support"),
        ("support@acme.example", "mail:support", "support"),
        (BOARD, BOARD, "notion"),
    ],
)
def test_a_readable_source_is_parsed(line, source, using):
    assert parse_lines(reads=[line, "", line]).contract.reads == (AllowedSource(source=source, using=using),)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Call shop", ("call", "shop", None)),
        ("then post to #general", ("post", "chat", "C01")),
        ("1. E-mail to bo@acme.example", ("email", "support", "bo@acme.example")),
        ("reply in mail:support", ("reply", "support", "INBOX")),
        ("comment on github:acme/app", ("comment", "github", "acme/app")),
        (f"update {BOARD}", ("update", "notion", ID)),
    ],
)
def test_an_allowed_action_is_parsed(line, expected):
    [action] = parse_lines(actions=[line]).contract.actions
    verb, connection, target = expected
    assert action.action == verb
    assert action.connection == connection
    assert (action.target.replace("-", "") if action.target else None) == target


def test_each_kind_of_criterion_is_parsed():
    lines = ["Artifact: advice with “total”, „Bolt“", "read: acme.example/prices", "effect: call shop", "It is fair."]
    assert parse_lines(reads=["acme.example"], actions=["call shop"], criteria=lines).contract.criteria == (
        Criterion(kind="artifact", subject="advice", words=("total", "Bolt")),
        Criterion(kind="read", subject="https://acme.example/prices"),
        Criterion(kind="effect", subject="call"),
        Criterion(kind="review", subject="It is fair."),
    )


@pytest.mark.parametrize(
    ("part", "line", "cause"),
    [
        ("reads", "the web", "Write a host, `mail:CONNECTION/FOLDER`, `github:OWNER/REPO` or a Notion link"),
        ("reads", "a.example/x and b.example", "not one source"),
        ("reads", "https://bo:secret@a.example/", "password"),
        ("reads", "github:other/app", "limited to acme/*"),
        ("reads", "evil.example using shop", "never sent elsewhere"),
        ("reads", "shop.example using payroll", "available to you"),
        ("reads", "mail:boss", "No mailbox"),
        ("actions", "call payroll", "available to you"),
        ("actions", "call nothing", "available to you"),
        ("actions", "call broker", "forbidden"),
        ("actions", "email bo@evil.example", "limited to @acme.example"),
        ("actions", "comment on a.example", "GitHub or Notion"),
        ("actions", f"run {BOARD}", "not an action"),
        ("criteria", "read: acme.example.org", "not one of the sources"),
        ("criteria", "effect: email", "may propose"),
        ("criteria", "artifact:", "from 1 to 500"),
        ("non_goals", "x" * 501, "500 characters"),
        ("budgets", "5 euros", "not a budget"),
        ("budgets", "-5 steps", "not a budget"),
        ("budgets", "5000 steps", "at most 2,000"),
        ("budgets", "2.5 steps", "whole number"),
        ("budgets", "$0", "more than 0"),
    ],
)
def test_an_invalid_line_is_reported_and_left_out(part, line, cause):
    lines = {"reads": ["acme.example"]}
    lines.setdefault(part, []).append(line)
    parsed = parse_lines(**lines)
    [rejected] = parsed.faults
    assert rejected.part == part
    assert cause in rejected.cause
    assert parsed.contract == parse_lines(reads=["acme.example"]).contract


def test_lines_beyond_the_limit_are_reported():
    parsed = parse_lines(reads=[f"shop{number}.example" for number in range(21)])
    assert len(parsed.contract.reads) == 20
    assert [rejected.line for rejected in parsed.faults] == ["shop20.example"]


@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("$2,50 and 2 days", {"dollars": 2.5, "hours": 48}),
        ("Steps: 1,200; reads 5", {"steps": 1200, "reads": 5}),
        ("0.125 USD, 30min", {"dollars": 0.125, "hours": 0.5}),
        ("20 more steps", {"steps": 20}),
    ],
)
def test_budgets_are_parsed_in_their_common_spellings(text, amounts):
    assert budgets.parse_budgets(text) == amounts


@pytest.mark.parametrize(
    "stated", ["1000 dollars, 90 days, 2000 steps", "$0.125, 20 minutes, 1 step, 0 reads", "1.1250h"]
)
def test_the_form_gives_back_the_contract_that_it_was_filled_from(stated):
    first = parse_lines(reads=["a.example"], actions=["call shop"], budgets=[stated])
    again = parse_contract(first.wording.model_copy(update={"budgets": [", ".join(first.wording.budgets)]}), CONTEXT)
    assert again == first
    assert first.faults == []
    assert first.contract.budgets != TaskBudgets()
    with pytest.raises(UserError):
        budgets.parse_budgets(f"{stated} or so")


def test_whatever_the_request_does_not_name_is_marked_as_the_models_suggestion():
    request = f"Is https://acme.example/a, github.com/acme/app or {BOARD} right? Tell bo@acme.example, #general. "
    parsed = parse_lines(
        reads=["acme.example", "github:acme/app", BOARD, "me.example", "bolt.example", "mail:support"],
        actions=["email bo@acme.example", "post in #general", f"update {BOARD}", "email o@acme.example", "call shop"],
    )
    assert find_model_suggestions(parsed, f"{request} Ask al@bolt.example.") == [
        AllowedSource(source="https://me.example/"),
        AllowedSource(source="https://bolt.example/"),
        AllowedSource(source="mail:support", using="support"),
        AllowedAction(action="email", connection="support", target="o@acme.example"),
        AllowedAction(action="call", connection="shop"),
    ]
