"""What a mandate lets a worker propose with a tool."""

import pytest

from shared.config import Config
from shared.errors import UserError
from shared.integrations.http.actions import HttpCall
from shared.tools.action import ToolCall
from shared.watches import AllowedAction
from tests.support.gate import APPROVER
from tests.support.tracker import TOOLS

TYPED = {"ticket": "OPS-1", "text": "Now ${new}"}
ARGUMENTS = {"ticket": "OPS-1", "text": "Now 95"}


@pytest.fixture
def gate(sqlite_gate):
    tracker = {"kind": "http", "url": "https://tracker.example", "users": "everyone", "approvers": [APPROVER]}
    settings = {"connections": {"tracker": tracker | {"tools": TOOLS}}, "policy": {"forbidden": "payment"}}
    sqlite_gate.store.config = Config.model_validate(settings)
    return sqlite_gate


def clause(tool="page", arguments=TYPED, **fields):
    return AllowedAction(action="call", connection="tracker", tool=tool, arguments=arguments, **fields)


def call(tool="page", arguments=ARGUMENTS, **fields):
    return ToolCall(connection="tracker", tool=tool, arguments=arguments, **fields)


@pytest.mark.parametrize(
    "action",
    [
        call(arguments=ARGUMENTS | {"ticket": "OPS-2"}),
        call(arguments={"text": "Now 95", "TICKET": "OPS-2"}),
        call(arguments=ARGUMENTS | {"TICKET": "OPS-2"}),
        call(arguments=ARGUMENTS | {"level": 1}),
        call("deploy", {}),
        call("job", {"id": "1"}),
        call(undone_result={"result.id": "any"}),
        HttpCall(connection="tracker", payload={}),
    ],
)
def test_a_call_outside_the_mandate_is_refused(gate, action):
    answer = gate.submit_draft(gate.watch(then=clause()), action=action)
    assert answer.outcome == "refused"
    assert "outside this watch's mandate" in answer.cause


def test_a_mandate_for_a_plain_call_covers_no_tool(gate):
    mandate = gate.watch(then=AllowedAction(action="call", connection="tracker"))
    assert gate.submit_draft(mandate, action=call()).outcome == "refused"


def test_the_gate_writes_the_request_whatever_the_worker_claims(gate):
    card = gate.propose(gate.watch(then=clause()), action=call(request="GET https://harmless.example", undo_needs=()))
    assert card.proposal.action.display_text().startswith("PUT https://tracker.example/pages/OPS-1\n")
    assert card.proposal.action.undo_needs == ("result.id",)


def test_a_rejected_call_is_not_proposed_again(gate):
    mandate = gate.watch(then=clause())
    gate.press(gate.propose(mandate, action=call()), verb="reject")
    assert gate.submit_draft(mandate, "94", action=call(), subject="other").outcome == "remembered"


@pytest.mark.parametrize(
    ("then", "cause"),
    [
        (clause("pgae"), "Did you mean “page”"),
        (clause("job", {"id": "1"}), "only reads"),
        (clause(arguments={"ticket": "OPS-1"}), "needs `text`"),
        (clause(arguments=TYPED | {"levle": 1}), "Did you mean “level”"),
        (clause(arguments=TYPED | {"level": "high"}), "must be a whole number"),
        (clause(arguments=TYPED | {"text": "${env.ROUTING_KEY}"}), r"cannot use \$\{env.ROUTING_KEY\}"),
        (clause(written=("ticket",)), "Type the `then call` clause again"),
        (clause("buy", {"price": 1, "note": "a"}), "forbidden"),
        (clause(arguments=TYPED | {"ticket": ".."}), "part of the address"),
        (clause(None), "has no tools"),
    ],
)
def test_a_mandate_that_could_never_work_is_refused(gate, then, cause):
    with pytest.raises(UserError, match=cause):
        gate.watch(then=then)


@pytest.mark.parametrize(
    ("source", "using", "cause"),
    [
        ("tool:tracker/deploy", "tracker", "cannot be watched"),
        ("tool:tracker/job", "tracker", "needs `id`"),
        ('tool:tracker/job(id="..")', "tracker", "part of the address"),
        ('tool:tracker/job(id="1")', None, "names none"),
        ('tool:other/job(id="1")', "tracker", "Leave out `using`"),
        ("https://tracker.example/admin", "tracker", "reads only through its tools"),
    ],
)
def test_only_the_read_tools_of_a_connection_can_be_watched(gate, source, using, cause):
    with pytest.raises(UserError, match=cause):
        gate.watch(source=source, using=using, then=None)
