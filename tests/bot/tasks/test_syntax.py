"""The words of `/task` and the lines of a contract, with no I/O."""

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
ASKER = SpecContext(OWNER, Config.model_validate({"connections": CONNECTIONS}), lambda _: ("C01", False))


def resolved(**lines):
    return parse_contract(ContractText(goal="Compare", **lines), ASKER)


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
    ("text", "said"), [("lsit", "Did you mean “list”"), ("puase 3", "“pause”"), ("stop 3, 4", "one task at a time")]
)
def test_a_slip_is_not_sent_to_the_model(text, said):
    answer, more = acknowledge_task_command(text)
    assert said in visible_text(answer.blocks)
    assert more is False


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
def test_what_may_be_read(line, source, using):
    assert resolved(reads=[line, "", line]).contract.reads == (AllowedSource(source=source, using=using),)


@pytest.mark.parametrize(
    ("line", "then"),
    [
        ("Call shop", ("call", "shop", None)),
        ("then post to #general", ("post", "chat", "C01")),
        ("1. E-mail to bo@acme.example", ("email", "support", "bo@acme.example")),
        ("reply in mail:support", ("reply", "support", "INBOX")),
        ("comment on github:acme/app", ("comment", "github", "acme/app")),
        (f"update {BOARD}", ("update", "notion", ID)),
    ],
)
def test_what_may_be_proposed(line, then):
    [action] = resolved(actions=[line]).contract.actions
    assert (action.action, action.connection, action.target.replace("-", "") if action.target else None) == then


def test_the_checks():
    lines = ["Artifact: advice with “total”, „Bolt“", "read: acme.example/prices", "effect: call shop", "It is fair."]
    assert resolved(reads=["acme.example"], actions=["call shop"], criteria=lines).contract.criteria == (
        Criterion(kind="artifact", subject="advice", words=("total", "Bolt")),
        Criterion(kind="read", subject="https://acme.example/prices"),
        Criterion(kind="effect", subject="call"),
        Criterion(kind="review", subject="It is fair."),
    )


@pytest.mark.parametrize(
    ("part", "line", "cause"),
    [
        ("reads", "the web", "not one source"),
        ("reads", "a.example/x and b.example", "not one source"),
        ("reads", "https://bo:secret@a.example/", "password"),
        ("reads", "github:other/app", "limited to acme/*"),
        ("reads", "evil.example using shop", "go nowhere else"),
        ("reads", "shop.example using payroll", "open to you"),
        ("reads", "mail:boss", "No mailbox"),
        ("actions", "call payroll", "open to you"),
        ("actions", "call nothing", "open to you"),
        ("actions", "call broker", "forbidden"),
        ("actions", "email bo@evil.example", "limited to @acme.example"),
        ("actions", "comment on a.example", "GitHub or Notion"),
        ("actions", f"run {BOARD}", "not an action"),
        ("criteria", "read: acme.example.org", "not among"),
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
def test_a_line_that_cannot_be_had_is_named_and_left_out(part, line, cause):
    got = resolved(**{"reads": ["acme.example"]} | {part: ["acme.example"] * (part == "reads") + [line]})
    assert [(one.part, cause in one.cause) for one in got.faults] == [(part, True)]
    assert got.contract == resolved(reads=["acme.example"]).contract


def test_what_is_beyond_a_limit_is_named():
    got = resolved(reads=[f"shop{number}.example" for number in range(21)])
    assert len(got.contract.reads) == 20
    assert [one.line for one in got.faults] == ["shop20.example"]


@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("$2,50 and 2 days", {"dollars": 2.5, "hours": 48}),
        ("Steps: 1,200; reads 5", {"steps": 1200, "reads": 5}),
        ("0.125 USD, 30min", {"dollars": 0.125, "hours": 0.5}),
        ("20 more steps", {"steps": 20}),
    ],
)
def test_budgets_as_people_write_them(text, amounts):
    assert budgets.parse_budgets(text) == amounts


@pytest.mark.parametrize(
    "stated", ["1000 dollars, 90 days, 2000 steps", "$0.125, 20 minutes, 1 step, 0 reads", "1.1250h"]
)
def test_the_form_gives_back_the_contract_that_it_was_filled_from(stated):
    first = resolved(reads=["a.example"], actions=["call shop"], budgets=[stated])
    again = parse_contract(first.wording.model_copy(update={"budgets": [", ".join(first.wording.budgets)]}), ASKER)
    assert again == first
    assert first.faults == []
    assert first.contract.budgets != TaskBudgets()
    with pytest.raises(UserError):
        budgets.parse_budgets(f"{stated} or so")


def test_only_what_the_request_names_passes_as_the_askers_own():
    request = f"Is https://acme.example/a, github.com/acme/app or {BOARD} right? Tell bo@acme.example, #general. "
    got = resolved(
        reads=["acme.example", "github:acme/app", BOARD, "me.example", "bolt.example", "mail:support"],
        actions=["email bo@acme.example", "post in #general", f"update {BOARD}", "email o@acme.example", "call shop"],
    )
    assert find_model_suggestions(got, f"{request} Ask al@bolt.example.") == [
        AllowedSource(source="https://me.example/"),
        AllowedSource(source="https://bolt.example/"),
        AllowedSource(source="mail:support", using="support"),
        AllowedAction(action="email", connection="support", target="o@acme.example"),
        AllowedAction(action="call", connection="shop"),
    ]
