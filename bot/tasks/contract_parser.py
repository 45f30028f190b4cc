"""Parse the lines of a contract, as the model drafted or a user edited them.

Sources and actions are read in the same way as a watch's. Every line is either accepted, or rejected with a cause.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from pydantic import ValidationError

from bot.grammar import specs
from bot.grammar.reader import NoMatch
from bot.grammar.sentence import ActionClause, ActionVerb, Sentence
from bot.grammar.sources import may_have_spaces, normalise_source, source_examples
from bot.grammar.specs import SpecContext
from bot.tasks import budgets
from shared.actions import ACTION_TYPES
from shared.config import ALWAYS_FORBIDDEN
from shared.errors import UserError
from shared.jobs.llm import ContractText
from shared.registry import INTEGRATIONS, Connection, connection_kind_for, direct_action_type, integration_of, is_polled
from shared.text import join_words, shorten
from shared.text.email_addresses import EMAIL_ADDRESS
from shared.values import Value
from shared.watches import (
    TASK_SOURCE,
    TOOL_SCHEME,
    AllowedAction,
    AllowedSource,
    Contract,
    Criterion,
    Spec,
    TaskBudgets,
    host_of,
)

EMAIL_ME_PATTERN = re.compile(r"(?:then )?(?:e-?)?mail (?:to )?(?:me|myself)", re.I)

_ACTION_PATTERNS = {
    "call": r"call (\S+)",
    "post": r"post (?:(?:in|to|on) )?(#[\w.-]+)",
    "email": rf"(?:e-?)?mail (?:to )?({EMAIL_ADDRESS})",
    "reply": r"reply (?:(?:in|to|on) )?(.+)",
    "comment": r"comment (?:(?:on|in) )?(.+)",
    "update": r"update (.+)",
}
_QUOTED = re.compile(r'["“„«]([^"“”„«»]+)["”“»]')

MAX_PART_LENGTH = 2000  # characters per part, so that it fits in a Slack message and a form field
MAX_LINES_PER_PART = {"non_goals": 10, "reads": 20, "actions": 10, "criteria": 12, "budgets": 12}
DEFAULT_CRITERION = "The goal is met."

T = TypeVar("T")


class RejectedLine(Value):
    part: str
    line: str
    cause: str


class ParsedContract(Value):
    contract: Contract
    wording: ContractText  # the accepted lines, for the edit form
    faults: list[RejectedLine]


@dataclass
class _LineParser:
    """Parse a contract part by part, collecting the accepted and the rejected lines."""

    wording: ContractText
    accepted: dict[str, list[str]] = field(default_factory=lambda: {part: [] for part in MAX_LINES_PER_PART})
    rejected: list[RejectedLine] = field(default_factory=list)

    def parse_part(self, part: str, parse_line: Callable[[str], T]) -> tuple[T, ...]:
        values: list[T] = []
        for line in filter(None, map(_clean_line, getattr(self.wording, part))):
            try:
                if (
                    len(values) == MAX_LINES_PER_PART[part]
                    or len("\n".join([*self.accepted[part], line])) > MAX_PART_LENGTH
                ):
                    raise UserError(
                        f"This part is limited to {MAX_LINES_PER_PART[part]} lines and {MAX_PART_LENGTH:,} characters."
                    )
                if (value := parse_line(line)) not in values:
                    values.append(value)
                    self.accepted[part].append(line)
            except UserError as error:
                self.rejected.append(RejectedLine(part=part, line=shorten(line, 100), cause=shorten(str(error), 250)))
        return tuple(values)


def parse_contract(wording: ContractText, context: SpecContext) -> ParsedContract:
    parser = _LineParser(wording)
    goal = shorten(wording.goal.strip(), MAX_PART_LENGTH)
    non_goals = parser.parse_part("non_goals", _parse_non_goal)
    reads = parser.parse_part("reads", lambda line: _parse_readable(line, context))
    actions = parser.parse_part("actions", lambda line: _parse_action(line, context))
    criteria = parser.parse_part("criteria", lambda line: _parse_criterion(line, reads, actions, context))
    budget_lines = parser.parse_part("budgets", _parse_budget_line)
    task_budgets = budgets.update_budgets(
        TaskBudgets(), {name: amount for amounts in budget_lines for name, amount in amounts.items()}
    )
    contract = Contract(
        goal=goal,
        non_goals=non_goals,
        reads=reads,
        actions=actions,
        criteria=criteria or (Criterion(kind="review", subject=DEFAULT_CRITERION),),
        budgets=task_budgets,
    )
    accepted = parser.accepted | {
        "criteria": parser.accepted["criteria"] or [f"review: {DEFAULT_CRITERION}"],
        "budgets": [budgets.format_budget(name, amount) for name, amount in task_budgets],
    }
    return ParsedContract(contract=contract, wording=ContractText(goal=goal, **accepted), faults=parser.rejected)


def find_model_suggestions(parsed: ParsedContract, request: str) -> list[AllowedSource | AllowedAction]:
    """Return the sources and actions that the model added, which the user's request does not mention."""
    words = {word.strip(".:") for word in re.findall(r"[\w.+'@#:/\[\]-]+", request.lower())}
    words |= {host_of(word if "://" in word else f"://{word}") for word in words}
    words |= {word.partition("#")[0] for word in words}
    words |= {integration.keyword_in(word) or word for integration in INTEGRATIONS.values() for word in words}
    contract = parsed.contract
    lines = parsed.wording.actions
    names: dict[AllowedSource | AllowedAction, str] = {
        allowed: _source_keyword(allowed.source) for allowed in contract.reads
    }
    for action, line in zip(contract.actions, lines, strict=True):
        keywords = {"post": line.split()[-1], "call": action.connection, "reply": action.connection}
        names[action] = keywords.get(action.action, action.target or "")
    return [part for part, name in names.items() if name.lower() not in words]


def can_send_email(context: SpecContext) -> bool:
    return bool(context.usable_connections(direct_action_type("email").connection_kind))


def _parse_readable(line: str, context: SpecContext) -> AllowedSource:
    spec = _parse_source(line, context)
    if spec.using:
        reader = _get_connection(spec.using, connection_kind_for(spec.source), context)
        reader.check_can_read(spec.using, spec)
        if reader.only is not None:  # the host's root may be outside the connection's `only` list
            return AllowedSource(source=spec.source, using=spec.using)
    return AllowedSource(source=spec.source if is_polled(spec) else _root_url(spec.source), using=spec.using)


def _parse_action(line: str, context: SpecContext) -> AllowedAction:
    if EMAIL_ME_PATTERN.fullmatch(line):
        raise UserError(
            "I need your email address." if can_send_email(context) else "No mail connection is available to you."
        )
    if re.match(r"(?:then )?call [\w.:-]+ ?/ ?\w", line, re.I):
        raise UserError("A task cannot call a tool. A watch can.")
    for verb, pattern in _ACTION_PATTERNS.items():
        if match := re.fullmatch(f"(?:then )?{pattern}", line, re.I):
            if verb in ("call", "post", "email"):
                target = _match_connection_name(match[1], context) if verb == "call" else match[1]
                action = specs.new_spec(
                    Sentence(act=ActionClause(cast(ActionVerb, verb), target)), TASK_SOURCE, "UTC", context
                ).then
            else:
                action = _parse_source(match[1], context, ActionClause(cast(ActionVerb, verb))).then
            assert action
            _check_action_possible(action, context)
            return action
    raise UserError(
        "That is not an action. Write `call NAME`, `post in #channel`, `email ADDRESS`, `reply in mail:NAME`, "
        "`comment on SOURCE` or `update SOURCE`."
    )


def _parse_criterion(
    line: str, reads: Sequence[AllowedSource], actions: Sequence[AllowedAction], context: SpecContext
) -> Criterion:
    match = re.fullmatch(r"(?:(artifact|read|effect|review) ?: ?)?(.*)", line, re.I)
    assert match
    kind = (match[1] or "review").lower()
    subject = match[2]
    words = []
    if kind == "artifact":
        subject, _, rest = subject.partition(" with ")
        words = _QUOTED.findall(rest) or [word.strip() for word in rest.split(",") if word.strip()]
    elif kind == "read":
        subject = _parse_source(subject, context).source
        if not any(re.match(rf"{re.escape(allowed.source.rstrip('/'))}($|[/#?])", subject) for allowed in reads):
            raise UserError("That is not one of the sources that the task may read.")
    elif kind == "effect":
        subject = re.sub("^(e-)?mail$", "email", subject.lower().partition(" ")[0])
        if subject not in [action.action for action in actions]:
            raise UserError("That is not the first word of an action that the task may propose.")
    try:
        return Criterion.model_validate({"kind": kind, "subject": subject.strip(' "“”'), "words": words})
    except ValidationError:
        raise UserError("A criterion needs from 1 to 500 characters, and can require at most ten words.") from None


def _parse_source(line: str, context: SpecContext, clause: ActionClause | None = None) -> Spec:
    if line.lower().startswith(TOOL_SCHEME):
        raise UserError("A task cannot read a tool. A watch can.")
    typed, *using = re.split(" using ", line, maxsplit=1, flags=re.I)
    try:
        if " " in typed and not may_have_spaces(typed):
            raise NoMatch
        source = normalise_source(typed.replace('"', "").strip("<>,;"))
    except NoMatch:
        raise UserError(f"That is not one source. Write {join_words(['a host', *source_examples()], 'or')}.") from None
    clauses = {"using": _match_connection_name(using[0], context)} if using else {}
    return specs.new_spec(Sentence(clauses=clauses, act=clause), source, "UTC", context)


def _root_url(url: str) -> str:
    return f"{url.partition('://')[0]}://{host_of(url)}/"


def _match_connection_name(typed: str, context: SpecContext) -> str:
    for name in sorted(context.config.connections, key=lambda name: name != typed):
        if name.lower() == typed.lower():
            return name
    raise UserError("No connection of that name is available to you.")


def _get_connection(name: str, kind: str, context: SpecContext) -> Connection:
    if connection := context.usable_connections(kind).get(name):
        return connection
    raise UserError(f"No connection “{name}” of kind {kind} is available to you.")


def _check_action_possible(action: AllowedAction, context: SpecContext) -> None:
    """Raise UserError for an action that the gate would refuse, so that it is left out of the draft.

    The gate still makes the final decision when the task is started.
    """
    if action.action == "call":
        kind = direct_action_type("call").connection_kind
    else:
        kind = context.config.connections[action.connection].kind
    writer = _get_connection(action.connection, kind, context)
    forbidden = (*ALWAYS_FORBIDDEN, *context.config.policy.forbidden)
    permitted_types = [
        action_type
        for action_type in ACTION_TYPES
        if action_type.verb == action.action
        and action_type.connection_kind == kind
        and action_type.without_parameters().effect(writer) not in forbidden
    ]
    if not permitted_types:
        raise UserError(f"What this would do through the connection “{action.connection}” is forbidden.")
    if not writer.approvers:
        raise UserError(f"The connection “{action.connection}” names no approvers, so it cannot write.")
    if action.target:
        writer.check_target(action.connection, action.target)
    try:
        permitted_types[0].check_connection(writer)
    except UserError as error:
        raise UserError(f"The connection “{action.connection}” cannot do this: {error}") from None


def _source_keyword(source: str) -> str:
    integration = integration_of(source)
    return integration.source_keyword(source) if integration else host_of(source)


def _clean_line(line: str) -> str:
    return re.sub(r"^(?:[-*•–]|[0-9]{1,2}[.)]) ", "", " ".join(line.split()))


def _parse_non_goal(line: str) -> str:
    if len(line) > 500:
        raise UserError("A line is limited to 500 characters.")
    return line


def _parse_budget_line(line: str) -> dict[str, float]:
    amounts = budgets.parse_budgets(line)
    budgets.update_budgets(TaskBudgets(), amounts)  # raises if an amount is out of range
    return amounts
