"""The presets as files, and those of hosted services against stand-ins."""

import json
import tomllib
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from cli.environments import check_credentials
from shared.config import Config
from shared.errors import UserError
from shared.reading.errors import SourceAuthError, SourceError
from shared.tools.presets import preset_names, read_preset
from tests.support.presets import PresetConnection, preset_tables
from tests.support.services import Jira, Linear, PagerDuty, PagerDutyEvents, Trello

AWKWARD = 'a "b" } ${env.LINEAR_WRITE_KEY} & é\nnext line'


@pytest.fixture
def connect(checker, monkeypatch):
    with ExitStack() as stack:

        def start(service, preset, name=None):
            server = stack.enter_context(service())
            for variable, value in service.environment.items():
                monkeypatch.setenv(variable, value)
            name = name or preset
            url = server.url(urlsplit(preset_tables(preset)[name]["url"]).path)
            return server, PresetConnection(checker, preset, name, url)

        yield start


def test_a_preset_is_found_in_any_letter_case():
    assert preset_names() == ["gitea", "jira", "linear", "pagerduty", "prometheus", "trello"]
    assert "[connections.pagerduty]" in read_preset(" PagerDuty ")


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("promethues", "Did you mean “prometheus”"),
        ("asana", "gitea, jira"),
        ("../presets/gitea", "no preset"),
        ("", "jira"),
    ],
)
def test_an_unknown_preset_gets_the_nearest_name(name, hint):
    with pytest.raises(UserError, match=hint):
        read_preset(name)


def test_all_presets_load_together_as_printed_and_let_nobody_approve():
    config = Config.model_validate(tomllib.loads("".join(map(read_preset, preset_names()))))
    check_credentials({}, config)  # raises if the worker would hold a credential for writing
    assert {connection.approvers for connection in config.connections.values()} == {()}
    tools = [tool for connection in config.connections.values() for tool in connection.tools.values()]
    assert all(tool.description for tool in tools)
    assert all(tool.id and tool.show if tool.access == "read" else tool.result for tool in tools)


def test_jira_creates_lists_moves_and_deletes_issues(connect):
    server, jira = connect(Jira, "jira")
    assert jira.read("projects") == [["DOC", "Doc"], ["OPS", "Ops"], ["WEB", "Web"]]
    assert jira.read("issue_types", project="OPS") == [["Bug"], ["Task"]]
    assert jira.call("create_issue", project="OPS", summary="One") == "Created OPS-1"
    jira.call("create_issue", project="OPS", summary="Two", description=AWKWARD, type="Bug", labels="disk, db")
    jira.call("create_issue", project="OPS", summary="Three")
    assert jira.read("issues", project="OPS")[2] == ["Three", "OPS-3", "To Do"]
    jira.undo()
    assert list(server.records) == ["OPS-1", "OPS-2"]
    assert server.records["OPS-2"]["labels"] == ["disk", "db"]

    assert jira.read("transitions", issue="OPS-1")[1] == ["Done", "31", "Done"]
    assert jira.call("transition", issue="OPS-1", transition_id=31) == "Changed the status of OPS-1"
    assert jira.read("issues", project="OPS") == [["Two", "OPS-2", "To Do"]]
    assert len(jira.read("search", jql='project = OPS OR text ~ "a&b"')) == 2
    assert server.jql == 'project = OPS OR text ~ "a&b"'

    assert jira.call("comment", issue="OPS-2", body=AWKWARD) == "Commented on OPS-2"
    assert list(server.comments.values()) == [AWKWARD]
    jira.undo()
    assert server.comments == {}


@pytest.mark.parametrize("project", ['OPS" OR project = "HR', "OPS OR 1", "OPS\\", ""])
def test_a_project_cannot_change_the_jql_query(project):
    jira = Config.model_validate(tomllib.loads(read_preset("jira"))).connections["jira"]
    with pytest.raises(UserError, match=r"`project` of jira/issues cannot be .* Its key, such as OPS"):
        jira.check_arguments("jira/issues", "issues", {"project": project})


def test_an_expired_jira_token_is_not_taken_for_an_empty_list(connect, monkeypatch):
    _, jira = connect(Jira, "jira")
    monkeypatch.setenv("JIRA_READ_AUTH", "Basic ZXhwaXJlZA==")
    with pytest.raises(SourceAuthError):
        jira.fetch("issues", project="OPS")


def test_linear_creates_lists_moves_and_archives_issues(connect):
    server, linear = connect(Linear, "linear")
    assert linear.read("teams") == [["ENG", "Engineering", Linear.TEAM]]
    assert linear.read("states", team="ENG") == [["Done", Linear.DONE]]
    created = linear.call("create_issue", team_id=Linear.TEAM, title="One")
    assert created == "Created ENG-1: https://linear.app/acme/issue/ENG-1"
    linear.call("create_issue", team_id=Linear.TEAM, title="Two", description=AWKWARD, priority="1")
    linear.call("create_issue", team_id=Linear.TEAM, title="Three")
    assert linear.read("issues", team="eng")[2] == ["Three", "ENG-3", "Backlog"]
    assert linear.undo() == "Archived ENG-3"
    moved = linear.call("set_state", issue="ENG-1", state_id=Linear.DONE)
    assert moved == "It is now Done: https://linear.app/acme/issue/ENG-1"
    linear.call("archive_issue", issue="ENG-2")
    assert linear.read("issues", team="ENG") == []
    linear.undo()
    assert linear.read("issues", team="ENG") == [["Two", "ENG-2", "Backlog"]]

    assert linear.call("comment", issue="ENG-2", body=AWKWARD).endswith("ENG-2#comment-c1")
    assert list(server.comments.values()) == [AWKWARD]
    linear.undo()
    assert server.comments == {}


def test_a_linear_mutation_that_fails_with_status_200_is_not_done(connect):
    server, linear = connect(Linear, "linear")
    missing = linear.attempt("comment", issue="ENG-9", body="Hello")
    assert missing.outcome != "done"
    assert "Entity not found" in missing.excerpt
    server.succeeds = False
    assert linear.attempt("create_issue", team_id=Linear.TEAM, title="One").outcome == "not done"


def test_trello_creates_lists_moves_and_archives_cards(connect):
    server, trello = connect(Trello, "trello")
    assert trello.read("boards") == [["Operations", Trello.BOARD]]
    assert trello.read("lists", board=Trello.BOARD) == [["To do", Trello.TODO], ["Done", Trello.DONE]]
    assert trello.call("create_card", list_id=Trello.TODO, name="One") == "Added https://trello.com/c/Code1"
    trello.call("create_card", list_id=Trello.TODO, name="Two", desc=AWKWARD)
    assert trello.read("cards", board=Trello.BOARD) == [["One"], ["Two"]]
    assert trello.undo() == "Archived https://trello.com/c/Code2"
    card = next(iter(server.records))
    assert trello.call("move_card", card=card, list_id=Trello.DONE) == "Moved https://trello.com/c/Code1"
    trello.call("archive_card", card=card)
    assert trello.read("cards", board=Trello.BOARD) == []
    trello.undo()
    assert trello.read("list_cards", list_id=Trello.DONE) == [["One"]]

    assert trello.call("comment", card=card, text=AWKWARD) == "Commented on https://trello.com/c/Code1"
    assert list(server.comments.values()) == [AWKWARD]
    trello.undo()
    assert server.comments == {}


def test_pagerduty_opens_lists_and_resolves_incidents(connect):
    server, pagerduty = connect(PagerDuty, "pagerduty")
    assert pagerduty.read("services") == [["API", "PAPI001"], ["Database", "PDB0001"], ["Web", "PWEB001"]]
    opened = pagerduty.call("create_incident", service_id="PAPI001", title="One")
    assert opened == "Opened incident #1: https://acme.pagerduty.com/incidents/Q1"
    pagerduty.call("create_incident", service_id="PDB0001", title="Two", details=AWKWARD, urgency="Low")
    pagerduty.call("create_incident", service_id="PDB0001", title="Three")
    assert [title for title, *_ in pagerduty.read("incidents")] == ["One", "Two", "Three"]
    assert pagerduty.undo() == "It is now resolved: https://acme.pagerduty.com/incidents/Q3"
    pagerduty.call("set_status", incident="Q2", status="acknowledged")
    assert pagerduty.read("incidents", service_id="PDB0001") == [["Two", "acknowledged", "Database"]]

    assert pagerduty.call("add_note", incident="Q2", content=AWKWARD) == "Added a note to Q2"
    assert list(server.comments.values()) == [AWKWARD]
    pagerduty.undo()
    assert server.comments == {}


def test_a_page_is_triggered_and_resolved(connect):
    server, pager = connect(PagerDutyEvents, "pagerduty", "pager")
    assert pager.call("page", text=AWKWARD) == "PagerDuty accepted the alert, with the key made-up-key"
    assert server.records == {"made-up-key": "trigger"}
    pager.undo()
    pager.call("page", text="Disk full", key="db1", severity="warning", source="db1")
    pager.call("resolve", key="db1")
    assert server.records == {"made-up-key": "resolve", "db1": "resolve"}


def test_pending_alerts_are_left_out_even_if_no_other_is_left(checker, site):
    prom = PresetConnection(checker, "prometheus", "prom", site.url())
    pending = {"labels": {"alertname": "Slow"}, "state": "pending"}
    firing = {"labels": {"alertname": "Down"}, "state": "firing"}
    for alerts, names in [([pending, firing, pending], ["Down"]), ([pending], []), ([], [])]:
        answer = json.dumps({"status": "success", "data": {"alerts": alerts}})
        site.serve("/api/v1/alerts", answer, headers={"Content-Type": "application/json"})
        assert [name for name, *_ in prom.read("alerts")] == names


@pytest.mark.parametrize(("answer", "cause"), [("Welcome", "is not JSON"), ('{"a": 1}', "has no list")])
def test_a_tools_own_where_fails_on_an_answer_without_a_list(checker, site, answer, cause):
    site.serve("/api/v2/silences", answer, headers={"Content-Type": "text/plain"})
    with pytest.raises(SourceError, match=cause):
        PresetConnection(checker, "prometheus", "alertmanager", site.url()).fetch("silences")


def test_a_query_with_one_series_is_a_number(checker, site):
    prom = PresetConnection(checker, "prometheus", "prom", site.url())

    def serve(time, value):
        data = {"resultType": "vector", "result": [{"metric": {}, "value": [time, value]}]}
        site.serve("/api/v1/query?query=x", json.dumps({"data": data}), headers={"Content-Type": "application/json"})

    serve(1798738051.244, "120")
    checker.add("when below 100", prom.source("query", q="x"))
    checker.check()
    serve(1798738111.5, "120")
    assert checker.check() == []
    serve(1798738171.5, "9.5e+01")
    [alert] = checker.check()
    assert alert.changes[0].old == "120"
