"""Turn a parsed sentence into a watch's Spec. No I/O."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from pydantic import ValidationError

from bot.grammar import tools
from bot.grammar.conflicts import check_clauses_fit
from bot.grammar.sentence import ActionClause, Sentence
from shared.config import Config
from shared.errors import UserError, describe_validation_error
from shared.interfaces.integration import Integration
from shared.protocol.mandates import Person
from shared.reading.ignore_rules import describe_ignore_rule, rule_text
from shared.reading.separators import is_near
from shared.registry import INTEGRATIONS, Connection, direct_action_type, integration_of, integrations_with, is_polled
from shared.schedules import AdaptiveSchedule, IntervalSchedule, Schedule, next_check_time
from shared.text import join_words, shorten
from shared.text.url_secrets import MASK, is_masked, restore_secrets
from shared.tools.arguments import find_name
from shared.tools.connection import ToolConnection
from shared.tools.sources import ToolSource
from shared.watches import (
    MODEL_WRITTEN_ACTIONS,
    OUTAGE_TESTS,
    TOOL_SCHEME,
    AllowedAction,
    AllowedSource,
    Contract,
    Criterion,
    Spec,
    TaskBudgets,
)

DEFAULT_JUDGED_SCHEDULE = IntervalSchedule(seconds=3 * 3600)
MIN_JUDGED_INTERVAL = 600
DEFAULT_QUEUE_SCHEDULE = IntervalSchedule(seconds=600)
DEFAULT_OUTAGE_INTERVAL = 300  # seconds

_INTEGRATION_ONLY_CLAUSES = {
    "labels": "label",
    "senders": "from",
    "subjects": "subject",
    "until_closed": "until closed",
}


@dataclass(frozen=True)
class SpecContext:
    """What is needed besides the sentence to build a Spec."""

    owner: str
    config: Config
    # Takes a channel as it was typed. Returns its id, and whether it is shared with other organisations.
    find_channel: Callable[[str], tuple[str, bool]]
    sender: Person | None = None  # who typed the sentence, unless the operator imports it

    def usable_connections(self, kind: str) -> dict[str, Connection]:
        """Return the connections of this kind that the owner may use. The gate makes the final decision."""
        return {
            name: connection
            for name, connection in self.config.connections.items()
            if connection.kind == kind and _is_user(self.owner, connection)
        }

    def tool_connections(self) -> dict[str, ToolConnection]:
        """Return the connections whose tools the owner may use, and the sender may know about."""
        return {
            name: connection
            for name, connection in self.config.connections.items()
            if isinstance(connection, ToolConnection)
            and connection.tools
            and _is_user(self.owner, connection)
            and (self.sender is None or _is_user(self.sender.id, connection, self.sender.kind == "member"))
        }


def _is_user(person: str, connection: Connection, is_member: bool = True) -> bool:
    return is_member if connection.users == "everyone" else person in connection.users


def new_spec(sentence: Sentence, source: str, zone: str, context: SpecContext) -> Spec:
    return _complete_spec(
        {"source": source, "zone": zone} | sentence.clauses, sentence.act, context, "schedule" in sentence.clauses
    )


def edited_spec(sentence: Sentence, old: Spec, context: SpecContext) -> Spec:
    """Apply an edit to a spec. Each typed clause replaces the old value, except that `ignore` adds to it."""
    if len(sentence.sources) > 1:
        raise UserError("A watch has one source.")
    values: dict[str, Any] = dict(old)
    if sentence.sources:
        values["source"] = restore_secrets(sentence.sources[0], old.source)
        if values["source"] == old.masked_source:
            values["source"] = old.source
        if is_polled(old) or old.reads_tool or values["source"].startswith(TOOL_SCHEME):
            values["using"] = None
    if sentence.clauses.get("select"):
        values["whole_page"] = False
    values |= sentence.clauses
    if limit := values.pop("limit", None):  # `to 1250` keeps the rest of the condition
        if old.condition is None or old.condition.number is None or "condition" in sentence.clauses:
            raise UserError("This watch has no threshold to change. Write the whole condition, as in `when below 100`.")
        if not old.condition.ambiguous_number and is_near(limit["number"], old.condition.number, 10):
            limit = limit | {"ambiguous_number": None}  # after 1299, `1.200` is 1200
        values["condition"] = dict(old.condition) | limit | {"currency": limit["currency"] or old.condition.currency}
    kept_rules = _without_rules(old.ignore, values.pop("unignore", ()))
    if sentence.clauses.get("ignore") != ():
        values["ignore"] = tuple(dict.fromkeys((*kept_rules, *sentence.clauses.get("ignore", ()))))
    # These actions depend on the source, so they are resolved again.
    old_action = None
    if old.then and old.then.action in (*MODEL_WRITTEN_ACTIONS, "run"):
        old_action = ActionClause(old.then.action)
    if old.contract and sentence.act in (None, old_action):
        values.setdefault("hosts", [allowed.source for allowed in old.contract.reads if not allowed.using])
    return _complete_spec(values, sentence.act or old_action, context, has_schedule=True)


def _without_rules(rules: tuple[str, ...], unwanted: tuple[str, ...]) -> tuple[str, ...]:
    """Remove the unwanted ignore rules. They are matched by their text, with or without `exactly` or `part`."""
    names = {rule: rule_text(rule).casefold() for rule in rules}
    for rule in unwanted:
        if rule_text(rule).casefold() not in names.values():
            present = shorten(", ".join(map(describe_ignore_rule, rules)), 600) or "nothing"
            raise UserError(f"There is no rule that ignores “{shorten(rule_text(rule), 100)}”. It ignores {present}.")
    removed = {rule_text(rule).casefold() for rule in unwanted}
    return tuple(rule for rule in rules if names[rule] not in removed)


def _complete_spec(
    values: dict[str, Any], action: ActionClause | None, context: SpecContext, has_schedule: bool
) -> Spec:
    """Validate the values, and fill in the connection, action, contract and default schedule."""
    if values["source"].startswith(TOOL_SCHEME):
        source = tools.resolve_source(values["source"], context.tool_connections())
        if (values.get("using") or source.connection).lower() != source.connection.lower():
            raise UserError(f"{source.title} is read through “{source.connection}”. Leave out `using`.")
        values |= {"source": str(source), "using": source.connection}
    if is_masked(values["source"].replace('"', "/")):  # a tool's argument ends at a quotation mark
        raise UserError(f"That URL has “{MASK}” where a key was hidden. Paste the whole URL, with its key.")
    hosts = values.pop("hosts", ())
    integration = integration_of(values["source"])
    if integration:
        values |= integration.resolve_source(values["source"], context.usable_connections(integration.kind))
    spec = _validate_spec(values)
    if integration and not spec.using:
        spec = _validate_spec(values | {"using": _pick_read_connection(spec, integration, context)})
    if action:
        spec = _validate_spec(dict(spec) | {"then": _resolve_action(action, spec, context)})
    if hosts and not spec.runs_tasks:
        raise UserError("`reading` names what the tasks of a Notion board may read. It goes with `then run`.")
    contract = None
    if integration and spec.then and spec.runs_tasks:
        contract = _queue_contract(integration.canonical_source(spec.source), spec.then, hosts)
    spec = spec.model_copy(update={"contract": contract})
    if not integration:
        _refuse_integration_clauses(spec)
    check_clauses_fit(spec, context.config)
    if spec.runs_tasks:  # its checks do not call the model
        return spec if has_schedule else spec.model_copy(update={"schedule": DEFAULT_QUEUE_SCHEDULE})
    if spec.needs_model and not has_schedule:
        return spec.model_copy(update={"schedule": DEFAULT_JUDGED_SCHEDULE})
    if not has_schedule and (seconds := _default_interval(spec)):
        return spec.model_copy(update={"schedule": IntervalSchedule(seconds=seconds)})
    if spec.needs_model and is_too_frequent_to_judge(spec.schedule):
        written = f"{tools.describe_written(spec.then)}. " if spec.then and spec.then.written else ""
        raise UserError(
            f"{written}A watch that needs the model is checked no more often than every 10 minutes. "
            "Write `every 10m`, or longer."
        )
    return spec


def _refuse_integration_clauses(spec: Spec) -> None:
    clauses = [words for field, words in _INTEGRATION_ONLY_CLAUSES.items() if getattr(spec, field)]
    if spec.test in ("moves", "overdue"):
        clauses.append(f"when {spec.test}")
    if clauses:
        titles = _titles(integration for integration in INTEGRATIONS.values() if integration.reader)
        raise UserError(f'`{clauses[0]}` is for {titles}. For a page or feed, use `when contains "…"`.')


def _titles(integrations: Iterable[Integration]) -> str:
    return join_words(sorted((integration.title for integration in integrations), key=str.casefold), "or")


def _default_interval(spec: Spec) -> int | None:
    """Return the default interval for an outage or `for at least` condition, or None for any other.

    An hourly check would notice an outage late, and would mistake two separate spikes for one long one.
    """
    intervals = [DEFAULT_OUTAGE_INTERVAL] if spec.test in OUTAGE_TESTS else []
    if spec.condition and spec.condition.lasting:
        intervals.append(min(max(spec.condition.lasting // 300, 1), 60) * 60)
    return min(intervals, default=None)


def _queue_contract(board: str, run: AllowedAction, hosts: Iterable[str]) -> Contract:
    """Return the contract that every task of a Notion queue runs under.

    Its text is stored and hashed, so it must not change. In it, a "card" is a row of the board.
    """
    return Contract(
        goal="Do what the card asks.",
        non_goals=(
            "Setting the card's status, or reporting on it: Watchgate does both when the task has ended.",
            "Reading the whole board where the card will do. The card's own link can be read at once.",
        ),
        reads=(
            AllowedSource(source=board, using=run.connection),
            *(AllowedSource(source=host) for host in dict.fromkeys(hosts)),
        ),
        actions=tuple(run.model_copy(update={"action": verb}) for verb in ("comment", "update")),
        criteria=(
            Criterion(kind="artifact", subject="result"),
            Criterion(
                kind="review",
                subject="What the card asks for has itself been done. A comment or text that only acknowledges, "
                "plans or reports it does not count.",
            ),
        ),
        budgets=TaskBudgets(hours=24),
    )


def _pick_read_connection(spec: Spec, integration: Integration, context: SpecContext) -> str:
    readers = context.usable_connections(integration.kind)
    if not readers:
        raise UserError(
            f"No connection to {integration.title} is available to you. The operator adds one in watchgate.toml."
        )
    return _first_passing(readers, lambda name, connection: connection.check_can_read(name, spec))


def _resolve_action(action: ActionClause, spec: Spec, context: SpecContext) -> AllowedAction | None:
    """Choose the connection and target for a `then …` clause."""
    target = action.target
    external = False
    match action.verb:
        case "nothing":
            return None
        case "call":
            name = target or ""
            if call := action.call or _tool_in_name(name, context):
                return tools.resolve_action(call, context.tool_connections())
            target = None
        case "post" | "email":
            kind = direct_action_type(action.verb).connection_kind
            writers = context.usable_connections(kind)
            if not writers:
                raise UserError(
                    f'`then {action.verb}` needs a connection of kind "{kind}" that you may use. Ask the operator.'
                )
            if action.verb == "post":
                target, external = context.find_channel(target or "")
            candidates = {name: writer for name, writer in writers.items() if writer.approvers} or writers
            name = _first_passing(candidates, lambda name, writer: writer.check_target(name, target or ""))
        case _:
            if integration_of(spec.source) not in integrations_with(action.verb):
                raise UserError(f"`then {action.verb}` is for watches on {_titles(integrations_with(action.verb))}.")
            name = spec.using or ""
            target = reader.target_of(spec) if (reader := context.config.connections.get(name)) else None
    try:
        return AllowedAction(action=action.verb, connection=name, target=target, external=external)
    except ValidationError:
        raise UserError(f"There is no connection “{name}”.") from None


def _tool_in_name(name: str, context: SpecContext) -> ToolSource | None:
    """Return the tool that `then call NAME` stands for, as in `pager__page`. None means the connection's own call."""
    if connection := context.config.connections.get(name):
        needs_tool = name in context.tool_connections() and not direct_action_type("call").fits(connection)
        return ToolSource(name, "") if needs_tool else None
    parts = re.fullmatch(r"(.+?)(?:__|\.)(.+)", name)
    return ToolSource(parts[1], parts[2]) if parts and find_name(parts[1], context.tool_connections()) else None


def _first_passing(connections: dict[str, Connection], check: Callable[[str, Connection], None]) -> str:
    """Return the name of the first connection that passes `check`. If none does, return any: the gate explains why."""
    for name, connection in connections.items():
        with suppress(UserError):
            check(name, connection)
            return name
    return next(iter(connections))


def is_too_frequent_to_judge(schedule: Schedule) -> bool:
    """Return whether the schedule is too frequent for a watch that needs the model."""
    return _shortest_gap(schedule) < MIN_JUDGED_INTERVAL


def _shortest_gap(schedule: Schedule) -> float:
    """Return the shortest time between two checks, in seconds. A calendar schedule is sampled over 60 checks."""
    if isinstance(schedule, IntervalSchedule | AdaptiveSchedule):
        return schedule.seconds if isinstance(schedule, IntervalSchedule) else schedule.fastest
    times = [datetime(2027, 1, 1, tzinfo=UTC)]
    for _ in range(60):
        times.append(next_check_time(schedule, "UTC", times[-1]))
    return min((later - earlier).total_seconds() for earlier, later in pairwise(times[1:]))


def _validate_spec(values: dict[str, Any]) -> Spec:
    try:
        return Spec.model_validate(values)
    except ValidationError as error:
        raise UserError(f"That is not a watch I can set up ({describe_validation_error(error)}).") from None
