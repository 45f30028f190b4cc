"""From a wording to the contract that can be had. Every line is either taken or named, with the cause.

The lines in which a contract is written, each read as the same part of a watch would be.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

from pydantic import ValidationError

from bot.grammar import specs
from bot.grammar.reader import NoMatch
from bot.grammar.sentence import ActionClause, ActionVerb, Sentence
from bot.grammar.sources import may_have_spaces, normalise_source
from bot.grammar.specs import SpecContext
from bot.tasks import budgets
from shared.actions import ACTION_TYPES
from shared.config import ALWAYS_FORBIDDEN
from shared.errors import UserError
from shared.jobs.llm import ContractText
from shared.registry import INTEGRATIONS, Connection, connection_kind_for, direct_action_type, integration_of, is_polled
from shared.text import shorten
from shared.text.email_addresses import EMAIL_ADDRESS
from shared.values import Value
from shared.watches import TASK_SOURCE, AllowedAction, AllowedSource, Contract, Criterion, Spec, TaskBudgets, host_of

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


def _parse_readable(line: str, asker: SpecContext) -> AllowedSource:
    spec = _parse_source(line, asker)
    if spec.using:
        reader = _get_connection(spec.using, connection_kind_for(spec.source), asker)
        reader.check_can_read(spec.using, spec)
        if reader.only is not None:  # a host's root may be outside it
            return AllowedSource(source=spec.source, using=spec.using)
    return AllowedSource(source=spec.source if is_polled(spec) else _root_url(spec.source), using=spec.using)


def can_send_email(asker: SpecContext) -> bool:
    return bool(asker.usable_connections(direct_action_type("email").connection_kind))


def _parse_action(line: str, asker: SpecContext) -> AllowedAction:
    if EMAIL_ME_PATTERN.fullmatch(line):
        raise UserError("I need your address." if can_send_email(asker) else "No mail connection is open to you.")
    for verb, pattern in _ACTION_PATTERNS.items():
        if found := re.fullmatch(f"(?:then )?{pattern}", line, re.I):
            if verb in ("call", "post", "email"):
                target = _match_connection_name(found[1], asker) if verb == "call" else found[1]
                then = specs.new_spec(
                    Sentence(act=ActionClause(cast(ActionVerb, verb), target)), TASK_SOURCE, "UTC", asker
                ).then
            else:
                then = _parse_source(found[1], asker, ActionClause(cast(ActionVerb, verb))).then
            assert then
            _check_action_possible(then, asker)
            return then
    raise UserError(
        "That is not an action. Write `call NAME`, `post in #channel`, `email ADDRESS`, `reply in mail:NAME`, "
        "`comment on SOURCE` or `update SOURCE`."
    )


def _parse_criterion(
    line: str, reads: Sequence[AllowedSource], actions: Sequence[AllowedAction], asker: SpecContext
) -> Criterion:
    found = re.fullmatch(r"(?:(artifact|read|effect|review) ?: ?)?(.*)", line, re.I)
    assert found
    kind = (found[1] or "review").lower()
    subject = found[2]
    words = []
    if kind == "artifact":
        subject, _, rest = subject.partition(" with ")
        words = _QUOTED.findall(rest) or [word.strip() for word in rest.split(",") if word.strip()]
    elif kind == "read":
        subject = _parse_source(subject, asker).source
        if not any(re.match(rf"{re.escape(one.source.rstrip('/'))}($|[/#?])", subject) for one in reads):
            raise UserError("That is not among what the task may read.")
    elif kind == "effect":
        subject = re.sub("^(e-)?mail$", "email", subject.lower().partition(" ")[0])
        if subject not in [then.action for then in actions]:
            raise UserError("That is not the first word of an action that the task may propose.")
    try:
        return Criterion.model_validate({"kind": kind, "subject": subject.strip(' "“”'), "words": words})
    except ValidationError:
        raise UserError("A check needs from 1 to 500 characters, and names ten words at most.") from None


def _parse_source(line: str, asker: SpecContext, act: ActionClause | None = None) -> Spec:
    typed, *using = re.split(" using ", line, maxsplit=1, flags=re.I)
    try:
        if " " in typed and not may_have_spaces(typed):
            raise NoMatch
        source = normalise_source(typed.replace('"', "").strip("<>,;"))
    except NoMatch:
        raise UserError(
            "That is not one source. Write a host, `github:OWNER/REPO`, `mail:NAME` or a Notion link."
        ) from None
    clauses = {"using": _match_connection_name(using[0], asker)} if using else {}
    return specs.new_spec(Sentence(clauses=clauses, act=act), source, "UTC", asker)


def _root_url(url: str) -> str:
    return f"{url.partition('://')[0]}://{host_of(url)}/"


def _match_connection_name(typed: str, asker: SpecContext) -> str:
    for name in sorted(asker.config.connections, key=lambda name: name != typed):
        if name.lower() == typed.lower():
            return name
    raise UserError("No connection of that name is open to you.")


def _get_connection(name: str, kind: str, asker: SpecContext) -> Connection:
    if found := asker.usable_connections(kind).get(name):
        return found
    raise UserError(f"No connection “{name}” of kind {kind} is open to you.")


def _check_action_possible(then: AllowedAction, asker: SpecContext) -> None:
    """What the gate would refuse is better left out of a draft. It has the last word when the task is started."""
    kind = (
        direct_action_type("call").connection_kind
        if then.action == "call"
        else asker.config.connections[then.connection].kind
    )
    writer = _get_connection(then.connection, kind, asker)
    able = [one for one in ACTION_TYPES if (one.verb, one.connection_kind) == (then.action, kind)]
    able = [one for one in able if one.effect(writer) not in (*ALWAYS_FORBIDDEN, *asker.config.policy.forbidden)]
    if not able:
        raise UserError(f"What this would do through the connection “{then.connection}” is forbidden.")
    if not writer.approvers:
        raise UserError(f"The connection “{then.connection}” names no approvers, so it cannot write.")
    if then.target:
        writer.check_target(then.connection, then.target)
    try:
        able[0].check_connection(writer)
    except UserError as problem:
        raise UserError(f"The connection “{then.connection}” cannot do this: {problem}") from None


MAX_PART_LENGTH = 2000  # characters in each part, so that a message shows all and a form holds it
MAX_LINES_PER_PART = {"non_goals": 10, "reads": 20, "actions": 10, "criteria": 12, "budgets": 12}
DEFAULT_CRITERION = "The goal is met."

T = TypeVar("T")


class RejectedLine(Value):
    part: str
    line: str
    cause: str


class ParsedContract(Value):
    contract: Contract
    wording: ContractText  # the lines that were taken, for the form
    faults: list[RejectedLine]


@dataclass
class _LineParser:
    wording: ContractText
    accepted: dict[str, list[str]] = field(default_factory=lambda: {part: [] for part in MAX_LINES_PER_PART})
    rejected: list[RejectedLine] = field(default_factory=list)

    def parse_part(self, part: str, understand: Callable[[str], T]) -> tuple[T, ...]:
        values: list[T] = []
        for line in filter(None, map(_clean_line, getattr(self.wording, part))):
            try:
                if (
                    len(values) == MAX_LINES_PER_PART[part]
                    or len("\n".join([*self.accepted[part], line])) > MAX_PART_LENGTH
                ):
                    raise UserError(
                        f"This part takes {MAX_LINES_PER_PART[part]} lines and {MAX_PART_LENGTH:,} characters at most."
                    )
                if (value := understand(line)) not in values:
                    values.append(value)
                    self.accepted[part].append(line)
            except UserError as problem:
                self.rejected.append(RejectedLine(part=part, line=shorten(line, 100), cause=shorten(str(problem), 250)))
        return tuple(values)


def parse_contract(wording: ContractText, asker: SpecContext) -> ParsedContract:
    lines = _LineParser(wording)
    goal = shorten(wording.goal.strip(), MAX_PART_LENGTH)
    non_goals = lines.parse_part("non_goals", _parse_non_goal)
    reads = lines.parse_part("reads", lambda line: _parse_readable(line, asker))
    actions = lines.parse_part("actions", lambda line: _parse_action(line, asker))
    criteria = lines.parse_part("criteria", lambda line: _parse_criterion(line, reads, actions, asker))
    stated = lines.parse_part("budgets", _parse_budget_line)
    allowance = budgets.update_budgets(TaskBudgets(), {name: amount for one in stated for name, amount in one.items()})
    contract = Contract(
        goal=goal,
        non_goals=non_goals,
        reads=reads,
        actions=actions,
        criteria=criteria or (Criterion(kind="review", subject=DEFAULT_CRITERION),),
        budgets=allowance,
    )
    taken = lines.accepted | {
        "criteria": lines.accepted["criteria"] or [f"review: {DEFAULT_CRITERION}"],
        "budgets": [budgets.format_budget(name, amount) for name, amount in allowance],
    }
    return ParsedContract(contract=contract, wording=ContractText(goal=goal, **taken), faults=lines.rejected)


def find_model_suggestions(resolved: ParsedContract, request: str) -> list[AllowedSource | AllowedAction]:
    """The hosts, addresses, channels and connections that the model chose by itself."""
    words = {word.strip(".:") for word in re.findall(r"[\w.+'@#:/\[\]-]+", request.lower())}
    words |= {host_of(word if "://" in word else f"://{word}") for word in words}
    words |= {word.partition("#")[0] for word in words}
    words |= {integration.keyword_in(word) or word for integration in INTEGRATIONS.values() for word in words}
    contract = resolved.contract
    lines = resolved.wording.actions
    names: dict[AllowedSource | AllowedAction, str] = {one: _source_keyword(one.source) for one in contract.reads}
    for then, line in zip(contract.actions, lines, strict=True):
        own = {"post": line.split()[-1], "call": then.connection, "reply": then.connection}
        names[then] = own.get(then.action, then.target or "")
    return [part for part, name in names.items() if name.lower() not in words]


def _source_keyword(source: str) -> str:
    integration = integration_of(source)
    return integration.source_keyword(source) if integration else host_of(source)


def _clean_line(line: str) -> str:
    return re.sub(r"^(?:[-*•–]|[0-9]{1,2}[.)]) ", "", " ".join(line.split()))


def _parse_non_goal(line: str) -> str:
    if len(line) > 500:
        raise UserError("A line has 500 characters at most.")
    return line


def _parse_budget_line(line: str) -> dict[str, float]:
    budgets.update_budgets(TaskBudgets(), stated := budgets.parse_budgets(line))
    return stated
