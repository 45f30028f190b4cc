"""Parse, format and extend a task's budgets. No I/O."""

import math
import re
from datetime import datetime

from pydantic import ValidationError

from shared.errors import UserError
from shared.tables.spending import MICROS_PER_DOLLAR
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES
from shared.text import shorten
from shared.watches import Contract, TaskBudgets

BUDGET_NAMES = tuple(TaskBudgets.model_fields)

_UNITS: dict[str, tuple[str, float]] = {
    "dollars?|usd|[$]": ("dollars", 1),
    "minutes?|mins?|m": ("hours", 1 / 60),
    "hours?|hrs?|h": ("hours", 1),
    "days?|d": ("hours", 24),
    "weeks?|w": ("hours", 168),
    "steps?": ("steps", 1),
    "reads?": ("reads", 1),
    "writes?|proposals?|actions?": ("writes", 1),
    "questions?": ("questions", 1),
}
_UNIT = f"({'|'.join(_UNITS)})(?![a-z])"
_NUMBER = r"([0-9]{1,7}(?:[.,][0-9]{1,4})?)"
_AMOUNT = re.compile(rf"{_NUMBER}\s*(?:more\s+)?{_UNIT}|(?<![a-z]){_UNIT}\s*[:=]?\s*[$]?{_NUMBER}")


def parse_budgets(text: str) -> dict[str, float]:
    """Return the amounts by budget name, from text such as `$5, 2 days and 100 steps` or `steps: 100`."""
    if not re.fullmatch(r"(?:[\s,;.+]|and|more)*", _AMOUNT.sub("", text.lower())):
        raise UserError(
            f"“{shorten(text, 60)}” is not a budget. Write a number with dollars, hours, steps, reads, writes or "
            "questions."
        )
    amounts: dict[str, float] = {}
    for match in _AMOUNT.finditer(text.lower()):
        name, factor = next(unit for pattern, unit in _UNITS.items() if re.fullmatch(pattern, match[2] or match[3]))
        # As in a price, a separator before exactly three digits marks thousands.
        number = re.sub(r"^([1-9][0-9]*)[.,]([0-9]{3})$", r"\1\2", match[1] or match[4])
        amounts[name] = round(amounts.get(name, 0) + float(number.replace(",", ".")) * factor, 4)
    return amounts


def update_budgets(budgets: TaskBudgets, values: dict[str, float]) -> TaskBudgets:
    try:
        return TaskBudgets.model_validate(dict(budgets) | values)
    except ValidationError as error:
        detail = error.errors()[0]
        name = str(detail["loc"][0])
        limits = detail.get("ctx", {})
        if "le" in limits:
            requirement = f"at most {limits['le']:,g}"
        elif limits:
            requirement = "more than 0"
        else:
            requirement = "a whole number"
        raise UserError(f"The budget of {name} must be {requirement}.") from None


def format_budget(name: str, amount: float) -> str:
    """Format an amount so that `parse_budgets` reads it back. Three decimals would be read as thousands."""
    if name == "dollars":
        return f"${amount:,.2f}".removesuffix(".00") if round(amount, 2) == amount else f"${amount:.4f}"
    if amount == int(amount):
        number = f"{amount:,.0f}"
    elif round(amount, 2) == amount:
        number = f"{amount:g}"
    else:
        number = f"{amount:.4f}"
    return f"{number} {name.removesuffix('s') if amount == 1 else name}"


def current_budgets(contract: Contract, task: Task) -> TaskBudgets:
    return task.steering.budgets or contract.budgets


def budget_usage(task: Task, now: datetime) -> dict[str, float]:
    """Return the usage by budget name, plus `cost` and `refused`. The worker's counts are untrusted, so are clamped."""
    counts = {name: min(max(amount, 0), 10**12) for name, amount in task.status.used}
    hours = ((task.changed_at if task.state in ENDED_STATES else now) - task.created_at).total_seconds() / 3600
    return {"dollars": counts["cost"] / MICROS_PER_DOLLAR, "hours": max(hours, 0), **counts}


def extension_base(contract: Contract, task: Task, name: str, now: datetime) -> float:
    """Return the amount that an extension is added to: the limit or the usage, whichever is higher.

    Time keeps running while a task is blocked, so usage can exceed the limit.
    """
    limit: float = getattr(current_budgets(contract, task), name)
    return max(limit, math.floor(budget_usage(task, now)[name]))


def default_extension(contract: Contract, name: str) -> float:
    amount: float = getattr(contract.budgets, name) or getattr(TaskBudgets(), name)
    return amount
