"""`then run` creates a Notion queue with a contract, which can be edited and written back as a sentence."""

from types import SimpleNamespace

import pytest

from bot.commands import validation
from bot.grammar import specs
from bot.grammar.parser import parse_edit, parse_sentence
from bot.grammar.writer import format_sentence
from gate.policy import check_watch_allowed
from shared.config import Config
from shared.errors import UserError
from shared.protocol.mandates import MandateSettings, Person
from shared.tables.queues import Heartbeat
from shared.values import utcnow
from tests.support.sentences import NOW

ID = "0123456789abcdef" * 2
OTHER = "f" * 32
LINK = f"https://www.notion.so/example/Tasks-{ID}?v={OTHER}"
NOTION = {"kind": "notion", "users": "everyone", "approvers": ["U02"], "read_token_env": "R", "write_token_env": "W"}
CONTEXT = specs.SpecContext("U01", Config(connections={"notion": NOTION}), lambda channel: (channel, False))


def checked_by_policy(spec):
    check_watch_allowed(
        CONTEXT.config, MandateSettings(owner="U01", channel="C01", spec=spec), Person(id="U01"), Person(id="U01")
    )
    return spec


def parse_spec(text):
    sentence = parse_sentence(text, NOW, "UTC", escaped=False)
    return checked_by_policy(specs.new_spec(sentence, sentence.sources[0], "UTC", CONTEXT))


def edit_spec(spec, text):
    return checked_by_policy(specs.edited_spec(parse_edit(text, NOW, "UTC", escaped=False), spec, CONTEXT))


def readable_sources(spec):
    return [source.source for source in spec.contract.reads]


@pytest.mark.parametrize(
    "clauses",
    [
        "then run reading a.com, http://b.example:81 every 10m",
        "Reading A.com and http://b.example:81/, then run.",
        'may read "a.com" reading https://a.com/ http://b.example:81 and then run it',
    ],
)
def test_the_contract_reads_the_board_and_the_named_hosts_and_acts_only_on_the_board(clauses):
    spec = parse_spec(f"{LINK} {clauses}")
    assert readable_sources(spec) == [f"https://www.notion.so/{ID}", "https://a.com/", "http://b.example:81/"]
    actions = [(action.action, action.target) for action in spec.allowed_actions]
    assert actions == [("run", ID), ("comment", ID), ("update", ID)]
    assert str(spec.schedule) == "every 10 minutes"
    assert parse_spec(format_sentence(spec)) == spec


def test_an_edit_keeps_replaces_or_removes_the_hosts_and_the_contract_follows_the_board():
    spec = parse_spec(f"{LINK} then run reading a.com")
    assert edit_spec(spec, "every 1m tagged bot").contract == spec.contract
    assert readable_sources(edit_spec(spec, "reading b.com"))[1:] == ["https://b.com/"]
    assert readable_sources(edit_spec(spec, "no reading"))[1:] == []
    assert {action.target for action in edit_spec(spec, f"https://www.notion.so/{OTHER}").allowed_actions} == {OTHER}
    assert edit_spec(spec, "then nothing").contract is None
    assert edit_spec(spec, "then comment").contract is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.com then run", "is for watches on Notion"),
        (f"{LINK} reading a.com", "goes with `then run`"),
        (f"{LINK} then run reading a.com/prices", "whole web hosts"),
        (f"{LINK} then run reading notion.so", "whole web hosts"),
        (f"{LINK} then run reading {' '.join(f'a{n}.com' for n in range(20))}", "19 at most"),
        (f"{LINK} then run once", "“once” has no meaning"),
        (f'{LINK} then run if "it is easy"', "“if” has no meaning"),
        (f"{LINK} then run when overdue", "“when” has no meaning"),
        ("https://www.notion.so/example then run", "names no board"),
    ],
)
def test_an_invalid_queue_is_refused_with_its_cause(text, cause):
    with pytest.raises(UserError, match=cause):
        parse_spec(text)


def test_a_queue_needs_a_model(checker):
    with checker.db.write() as session:
        session.add(Heartbeat(worker="one", at=utcnow()))
    with pytest.raises(UserError, match="`then run` needs a model"):
        validation.check_model_available(SimpleNamespace(services=checker), parse_spec(f"{LINK} then run"))
