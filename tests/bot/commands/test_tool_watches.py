"""Commands on watches that read or call a tool, with the real gate."""

import pytest

from bot.commands.llm import _names_only_typed_targets
from bot.grammar.writer import format_sentence
from shared.config import Config
from shared.errors import UserError
from shared.jobs.check_requests import request_checks
from tests.support.gate import APPROVER, OWNER
from tests.support.sentences import as_slack_sends, parse_typed
from tests.support.system import visible_text

TICKETS = {"effect": "read", "path": "/tickets/${project}", "params": {"project": "string"}}
PAGE = {
    "effect": "message",
    "path": "/page",
    "params": {"text": "string", "level": "integer", "team": "string"},
    "body": {"text": "${text}", "level": "${level}", "team": "${team}"},
}
CALL = 'then call tracker/page(text="New: ${item.key}", level=2'


def configure(bot, **changed_tools):
    tracker = {"kind": "http", "url": bot.checker.site.url(), "users": [OWNER], "approvers": [OWNER]}
    tools = {"tickets": TICKETS, "page": PAGE} | changed_tools
    config = Config.model_validate({"connections": {"tracker": tracker | {"tools": tools}}})
    bot.gate.config.connections.update(config.connections)
    bot.checker.config.connections.update(config.connections)


@pytest.fixture
def team(bot):
    configure(bot)
    tickets = '[{"key": "OPS-1", "level": "High"}, {"key": "OPS-2", "level": "Low"}]'
    bot.checker.site.serve("/tickets/OPS", tickets, headers={"Content-Type": "application/json"})
    return bot


def test_a_watch_on_a_tool_is_spelled_out_and_can_be_named_by_its_tool(team):
    team.command(
        as_slack_sends(f"tracker/tickets(project=OPS) where level is High when added show key {CALL}, team=a)")
    )
    confirmation = visible_text(team.run())
    assert 'Tool: tracker/tickets(project="OPS")' in confirmation
    assert 'Where: level is "High"' in confirmation
    assert "Shows: key" in confirmation
    assert "propose to call tracker/page" in confirmation
    assert 'Pinned: level=2, team="a"' in confirmation
    assert 'Filled in from the change: text="New: ${item.key}"' in confirmation
    assert 'where level is "High" · when added · then call tracker/page' in team.command("list")
    team.command("edit tickets named Urgent")
    for name in ("tickets", "tracker/tickets", "tool:tracker/tickets", 'tool:tracker/tickets(project="OPS")'):
        assert team.command(f"show {name}").startswith("#1 Urgent")
    assert "one more watch on the source of #1" in team.command("urgent when removed")


def test_without_a_model_the_missing_arguments_are_named(team):
    with pytest.raises(UserError, match=r"tracker/page needs `text` and `team`.*none is set up"):
        team.command("tool:tracker/tickets(project=OPS) then call tracker/page(level=1)")


def test_calling_a_connection_points_to_its_tools(team):
    hint = team.command(f"{team.checker.url} then call tracker")
    assert hint.startswith("The watch is set up")
    assert "then call tracker/page(text, level, team)" in hint
    assert "then call tracker/page(text, level, team)" in team.command("edit 1 then call tracker every 5m")


def test_a_teammate_does_not_learn_the_owners_tools_through_an_edit(team):
    team.command(team.checker.url)
    with pytest.raises(UserError, match="No connection “tracker” with tools is available to you"):
        team.command("edit 1 tool:tracker", user=APPROVER)


def test_an_edit_says_what_to_retype_after_a_tool_was_changed(team):
    team.command(f"tool:tracker/tickets(project=OPS) {CALL}, team=a)")
    configure(team, page=PAGE | {"path": "/page/${urgency}", "params": PAGE["params"] | {"urgency": "string"}})
    assert "tracker/page needs urgency" in team.command("edit 1 every 5m")
    assert "Changed" in team.command(f"edit 1 {CALL}, team=a, urgency=low)")
    configure(team, tickets={"effect": "read", "path": "/tickets"})
    with pytest.raises(UserError, match="tracker/tickets has no argument “project”"):
        team.command("edit 1 then nothing")
    assert "Changed" in team.command("edit 1 tracker/tickets then nothing")
    assert format_sentence(team.services.gate.get_mandate(1).spec) == "tool:tracker/tickets every hour Europe/Berlin"


def test_a_translation_may_use_only_the_tools_that_were_typed():
    sentence = parse_typed("tool:tracker/tickets(project=OPS) then call pager/page")
    assert _names_only_typed_targets(sentence, "pager/page me about OPS in tracker/tickets")
    assert not _names_only_typed_targets(sentence, "pager/ack me about OPS in tracker/tickets")


@pytest.mark.parametrize("typed", ["tools", "tool", "tool:", "Tools"])
def test_tools_are_listed_for_those_who_may_use_them(team, typed):
    listing = team.command(typed)
    assert "tool:tracker/tickets(project)" in listing
    assert "then call tracker/page(text, level, team)" in listing
    assert "tracker" not in team.command(typed, user=APPROVER)


def test_a_bare_list_of_objects_is_read_as_items(team):
    team.command("tool:tracker/tickets(project=OPS) new only")
    assert "2 items:\nOPS-1 · level: High" in visible_text(team.run())
    assert "new only" in team.command("list")
    assert "any change" not in team.command("list") + team.command("show 1")
    team.checker.site.serve(
        "/tickets/OPS", '[{"key": "OPS-3", "age": 1}]', headers={"Content-Type": "application/json"}
    )
    team.wait(hours=2)
    assert "OPS-3 · age: 1" in visible_text(team.run())


def test_an_edit_with_a_bare_argument_is_not_taken_for_a_condition(team):
    team.command("tool:tracker/tickets(project=OPS)")
    team.run()
    with pytest.raises(UserError, match=r"argument `project`.*`tool:tracker/tickets\(…\)`"):
        team.command("edit 1 project=WEB")
    assert "Changed" in team.command("edit 1 where level=High")


@pytest.mark.parametrize(
    ("typed", "name"),
    [("{{ title }}", "title"), ("{{item.a.b}}", "item.a.b"), ("On $item.a.b.", "item.a.b"), ("{item.a}", "item.a")],
)
def test_a_placeholder_in_another_syntax_is_not_pinned_as_text(team, typed, name):
    with pytest.raises(UserError, match=rf"Write `\$\{{{name}\}}`"):
        team.command(f'tool:tracker/tickets(project=OPS) then call tracker/page(text="{typed}", level=1, team=a)')


def test_a_suggested_sentence_is_shown_as_code(team):
    team.command('tool:tracker/tickets(project=OPS) when level is "High"')
    assert 'Write /watch tool:tracker/tickets(project="OPS") where level is "High" when added,' in visible_text(
        team.run()
    )


def test_a_watch_stops_reading_when_its_owner_is_removed_from_users(team):
    team.command("tool:tracker/tickets(project=OPS)")
    team.run()
    connections = team.checker.config.connections
    connections["tracker"] = connections["tracker"].model_copy(update={"users": (APPROVER,)})
    requests = len(team.checker.site.requests)
    request_checks(team.checker.db, [1], team.checker.now)
    team.run()
    assert "may no longer use the connection" in team.command("show 1")
    assert len(team.checker.site.requests) == requests


def test_a_queue_cannot_read_a_tool():
    with pytest.raises(UserError, match="A task cannot read a tool"):
        parse_typed("example.com then run reading tool:tracker/tickets")
