"""From a wording to the contract that can be had. Every line is either taken or named, with the cause."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from bot.tasks import budgets, notation
from bot.terms import SpecContext
from shared.contracting import ContractText
from shared.contracts import AllowedAction, AllowedSource, Contract, Criterion, TaskBudgets
from shared.errors import UserError
from shared.notion.ids import extract_notion_id
from shared.text import shorten
from shared.values import Value
from shared.watches import host_of, integration_of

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
    lines, goal = _LineParser(wording), shorten(wording.goal.strip(), MAX_PART_LENGTH)
    non_goals = lines.parse_part("non_goals", _parse_non_goal)
    reads = lines.parse_part("reads", lambda line: notation._parse_readable(line, asker))
    actions = lines.parse_part("actions", lambda line: notation._parse_action(line, asker))
    criteria = lines.parse_part("criteria", lambda line: notation._parse_criterion(line, reads, actions, asker))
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
    words |= {part for word in words for part in (word.partition("#")[0], re.sub("^(github|mail):", "", word))}
    words |= {found[1] for word in words if (found := re.search(r"(?:github\.com/|^github:)([^/]+/[^/#]+)", word))}
    words |= {id_ for word in words if (id_ := extract_notion_id(word))}
    contract, lines = resolved.contract, resolved.wording.actions
    names: dict[AllowedSource | AllowedAction, str] = {one: _source_keyword(one.source) for one in contract.reads}
    for then, line in zip(contract.actions, lines, strict=True):
        own = {"post": line.split()[-1], "call": then.connection, "reply": then.connection}
        names[then] = own.get(then.action, then.target or "")
    return [part for part, name in names.items() if name.lower() not in words]


def _source_keyword(source: str) -> str:
    match integration_of(source):
        case None:
            return host_of(source)
        case "notion":
            return extract_notion_id(source) or source
    return source.partition(":")[2].partition("#")[0]


def _clean_line(line: str) -> str:
    return re.sub(r"^(?:[-*•–]|[0-9]{1,2}[.)]) ", "", " ".join(line.split()))


def _parse_non_goal(line: str) -> str:
    if len(line) > 500:
        raise UserError("A line has 500 characters at most.")
    return line


def _parse_budget_line(line: str) -> dict[str, float]:
    budgets.update_budgets(TaskBudgets(), stated := budgets.parse_budgets(line))
    return stated
