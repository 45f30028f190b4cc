"""Typing a sentence into Slack, and what the parser makes of it."""

from datetime import UTC, datetime

from bot.grammar.parser import parse_sentence
from playground.slack.markup import escape_command
from playground.slack.workspace import Channel, Workspace

# a Monday, 10:10 there
NOW = datetime(2027, 1, 18, 9, 10, tzinfo=UTC)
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
    """All but the sources, with conditions, schedules and times in their own words."""
    found = {
        key: str(value) if key in ("condition", "schedule") and value else value
        for key, value in sentence.clauses.items()
    }
    if found.get("until"):
        found["until"] = f"{found['until']:%Y-%m-%d %H:%M:%S}"
    if sentence.channel:
        found["channel"] = sentence.channel
    if sentence.act:
        found["act"] = (sentence.act.verb, sentence.act.target)
    return found
