"""A write tool that is listed without `params`: a watch's first check learns them from the server."""

import pytest

from tests.support.mcp import mcp_settings
from tests.support.system import visible_text

pytestmark = pytest.mark.slow

PARAMS = {"text": "string", "count": "integer", "level": {"enum": ["High", "Low"], "default": "Low"}}


@pytest.fixture
def watch(approvals, server, address):
    server.tool("page", PARAMS)

    def watch(arguments, **settings):
        approvals.add_connection("desk", **mcp_settings(**address | settings))
        approvals.watch_price(f"when below 100 then call desk/page({arguments})")

    return watch


def everything_said(approvals):
    return "\n".join(map(visible_text, approvals.bot.slack.messages()))


def test_a_value_from_the_source_has_the_servers_type_on_the_card_and_after_an_edit(approvals, server, watch):
    watch('text="x-${new}", count="${new}"')
    approvals.check(95)
    assert '"count": 95,' in approvals.posted_cards()[0]

    approvals.press("edit", arguments={"count": "3"})

    assert approvals.press().state == "done"
    assert server.calls() == [{"text": "x-95", "count": 3}]


def test_an_edit_of_the_watch_asks_the_server_again(approvals, server, watch):
    watch('text="a", count=1')
    approvals.bot.command('edit 1 then call desk/page(text="${watch}", count="${new}")')
    approvals.check(95)

    assert approvals.press().state == "done"
    assert server.calls()[0]["text"] == "1"


def test_the_types_are_forgotten_when_the_watch_calls_another_tool(approvals, watch):
    tools = {"page": {"effect": "message"}, "note": {"effect": "record", "params": {"count": "string"}}}
    watch('text="a", count="${new}"', tools=tools)
    approvals.bot.command('edit 1 then call desk/note(count="${new}")')
    approvals.check(110)
    approvals.price("95.50")
    approvals.check()

    assert approvals.cards()[0].proposal.action.arguments == {"count": "95.50"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('txt="${new}", count=1', "has no argument “txt”. Did you mean “text”?"),
        ('text="${new}"', "desk/page needs `count`"),
        ('text="a", count="many"', "must be a whole number, not “many”"),
        ("text=2024, count=1", 'Write `text="2024"`'),
        ('text="a", count=1, level="high"', 'Write `level="High"`'),
    ],
)
def test_a_call_that_could_never_work_is_refused_at_the_first_check(approvals, server, watch, arguments, cause):
    watch(arguments)

    assert cause.replace("`", "") in everything_said(approvals).replace("`", "")
    assert approvals.checker.watch_row.state == "ended"
    assert server.calls() == []


def test_what_the_server_says_is_made_safe_to_show(approvals, server, watch):
    server.tool("page", {"\0\x1b[2J": "string"})
    watch("")

    assert "⟨U+0000⟩⟨U+001B⟩[2J" in everything_said(approvals)


def test_a_fixed_argument_counts_as_given(approvals, watch):
    watch('text="${new}"', fixed={"count": 1})
    approvals.check(95)

    assert approvals.press().state == "done"


def test_a_faulty_edit_is_reported_and_the_watch_goes_on_once_it_is_corrected(approvals, watch):
    watch('text="a", count=1')
    approvals.bot.command('edit 1 then call desk/page(text="a", cont=1)')
    approvals.run()
    assert "Did you mean “count”?" in everything_said(approvals)

    approvals.bot.command('edit 1 then call desk/page(text="a", count="${new}")')
    approvals.check(95)

    assert approvals.press().state == "done"


@pytest.mark.parametrize("script", [{"token": "only-for-writing"}, {"tools": {}}])
def test_a_server_that_does_not_show_the_tool_to_the_worker_stops_nothing(approvals, server, watch, script):
    server.set(**script)
    watch('text="${new}"')
    approvals.check(95)

    assert approvals.states() == ["pending"]
