"""A parsed sentence, and the builder that collects its clauses during parsing."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from pydantic import ValidationError

from bot.grammar.datetimes import ParsedTime
from shared.errors import UserError
from shared.tools.sources import ToolSource
from shared.watches import Spec

MAX_RULE_LENGTH = 500

ActionVerb = Literal["call", "post", "email", "reply", "comment", "update", "run", "nothing"]

_PLURAL_NAMES = {
    "act": "actions",
    "by": "keys",
    "channel": "places to post in",
    "condition": "conditions",
    "labels": "lists of labels",
    "lasting": "lengths of time for the condition",
    "listing": "things to list",
    "name": "names",
    "rule": "rules",
    "schedule": "schedules",
    "select": "selectors",
    "senders": "lists of senders",
    "subjects": "lists of subjects",
    "until": "ends",
    "using": "connections to read with",
    "where": "`where` clauses, and one can join several tests with `and` or `or`",
    "zone": "time zones",
}
_CLAUSE_KEYWORDS = {"condition": "when", "name": "named", "labels": "label", "senders": "from", "subjects": "subject"}
_VALIDATION_MESSAGES = {
    "string_too_long": "The text for `{0}` is too long: {max_length} characters at most.",
    "string_too_short": "The quotation for `{0}` is empty.",
    "too_long": "There are too many of `{0}`: {max_length} at most.",
    "decimal_max_digits": "The number is too long: {max_digits} digits at most.",
    "less_than_equal": "`for at least` takes 30 days at most.",
}


@dataclass(frozen=True)
class ActionClause:
    """A `then …` clause as it was typed, before its connection is chosen."""

    verb: ActionVerb
    target: str | None = None  # a connection's name, a channel's id or "#name", or an address
    call: ToolSource | None = None  # for `call CONNECTION/TOOL`


@dataclass
class Sentence:
    sources: list[str] = field(default_factory=list)
    clauses: dict[str, Any] = field(default_factory=dict)  # only the clauses that were typed, by Spec field name
    channel: str | None = None  # an id, "#name" where Slack did not resolve it, or "me"
    act: ActionClause | None = None  # the `then …` clause


@dataclass
class SentenceBuilder:
    editing: bool
    user: str | None
    sources: list[str] = field(default_factory=list)
    clauses: dict[str, Any] = field(default_factory=dict)
    end_times: list[ParsedTime] = field(default_factory=list)  # resolved last, since the time zone may follow them
    # The token range of a city's name. It counts as a time zone only if the sentence also contains a time.
    city_span: tuple[int, int] | None = None

    def set_clauses(self, **clauses: object) -> None:
        """Set clauses. Raise UserError if one already has a different value."""
        for key, value in clauses.items():
            if self.clauses.setdefault(key, value) != value:
                if key in _PLURAL_NAMES:
                    conflict = f"two {_PLURAL_NAMES[key]}"
                else:
                    conflict = f"`{key.replace('_', ' ')}` and its opposite"
                raise UserError(f"That sentence has {conflict}. Keep one, or make two watches.")

    def extend_clause(self, key: str, values: list[str]) -> None:
        self.clauses[key] = (*self.clauses.get(key, ()), *values)

    def build(self, now: datetime, zone: str) -> Sentence:
        for end in self.end_times:
            self.set_clauses(until=end.resolve(now, self.clauses.get("zone", zone)))
        clauses = dict(self.clauses)
        channel = clauses.pop("channel", None)
        action = clauses.pop("act", None)
        if "lasting" in clauses:
            if not clauses.get("condition"):
                raise UserError("`for at least` needs a condition, as in `when down for at least 10m`.")
            clauses["condition"] = clauses["condition"] | {"lasting": clauses.pop("lasting")}
        if not self.editing:  # a new watch has nothing to remove
            clauses.pop("unignore", None)
            clauses = {key: value for key, value in clauses.items() if value not in (None, False, ())}
            if action == ActionClause("nothing"):
                action = None
        return Sentence(self.sources, _validated(clauses), channel, action)


def _validated(clauses: dict[str, Any]) -> dict[str, Any]:
    """Return the clauses with their values validated and converted by Spec."""
    if clauses.get("rule") is not None and not 0 < len(clauses["rule"].strip()) <= MAX_RULE_LENGTH:
        raise UserError(f"The quotation after `if` needs from 1 to {MAX_RULE_LENGTH} characters.")
    spec_fields = {key: value for key, value in clauses.items() if key in Spec.model_fields}
    try:
        spec = Spec(source="https://example.com", **spec_fields)
    except ValidationError as error:
        detail = error.errors()[0]
        key = str(detail["loc"][0]) if detail["loc"] else ""
        clause = _CLAUSE_KEYWORDS.get(key, key)
        message = _VALIDATION_MESSAGES.get(detail["type"], "What follows `{0}` is not valid. See `/watch help`.")
        raise UserError(message.format(clause, **detail.get("ctx", {}))) from None
    return clauses | {key: getattr(spec, key) for key in spec_fields}
