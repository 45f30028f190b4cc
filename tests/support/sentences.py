"""Helpers that parse a sentence as it would arrive after being typed into Slack."""

from datetime import UTC, datetime

from bot.grammar.parser import parse_sentence
from playground.slack.markup import escape_command
from playground.slack.workspace import Channel, Workspace

NOW = datetime(2027, 1, 18, 9, 10, tzinfo=UTC)  # a Monday, 10:10 in ZONE
ZONE = "Europe/Berlin"

WORKSPACE = Workspace()
WORKSPACE.users = {"U01": {"id": "U01", "name": "ada"}, "U02": {"id": "U02", "name": "someone"}}
WORKSPACE.groups = {"oncall": "S01"}
WORKSPACE.channels = {
    "C01": Channel("C01", "incidents", set()),
    "C02": Channel("C02", "jobs", set()),
    "C03": Channel("C03", "secret", set(), private=True),
}


def as_slack_sends(typed):
    return escape_command(WORKSPACE, typed)


def parse_typed(typed, parser=parse_sentence):
    return parser(as_slack_sends(typed), NOW, ZONE)


def clauses_of(sentence):
    """Return everything but the sources as a dict, with conditions, schedules and times as strings."""
    clauses = {
        key: str(value) if key in ("condition", "schedule") and value else value
        for key, value in sentence.clauses.items()
    }
    if clauses.get("until"):
        clauses["until"] = f"{clauses['until']:%Y-%m-%d %H:%M:%S}"
    if sentence.channel:
        clauses["channel"] = sentence.channel
    if sentence.act:
        clauses["act"] = (sentence.act.verb, sentence.act.target)
    return clauses
