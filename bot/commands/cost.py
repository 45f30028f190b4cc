"""`/watch cost [ID]`."""

from datetime import datetime

from sqlmodel import Session, col, or_, select

from bot.commands.context import CommandContext
from bot.drawing.blocks import (
    Inline,
    Json,
    Rendered,
    bold,
    footnote,
    line,
    render,
    render_text,
    rich_text,
    user_mention,
)
from bot.drawing.watches import labelled_line, watch_title
from shared.mandates import Mandate
from shared.models import Budgets, BudgetScope
from shared.spending import (
    BUDGET_PERIODS,
    MICROS_PER_DOLLAR,
    CallFilter,
    Spending,
    budget_filters,
    format_dollars,
    spending_by_watch,
    total_spending,
)
from shared.tables.calls import ModelCall
from shared.text import pluralise

MAX_LISTED_WATCHES = 20
_PERIOD_LABELS = {"day": "today", "month": "this month"}
_FOOTNOTE = "Days and months are in UTC. The operator sets the budgets in watchgate.toml."


def handle_cost(context: CommandContext) -> Rendered:
    one = context.parse_watch() if context.arguments.lower().strip(". ") not in ("", "all") else None
    mandates = [one] if one else context.visible_mandates()
    budgets, now, owner = context.services.config.budgets, context.now, one.owner if one else context.command.user
    theirs = budget_filters(owner, None)
    shown: CallFilter = col(ModelCall.watch_id).in_([mandate.id for mandate in mandates])
    with context.services.db.read() as session:
        if session.exec(select(ModelCall.id).limit(1)).first() is None:
            return render_text('No model has been asked yet, so nothing has been spent. Watches with `if "…"` use one.')
        watches = _watch_cost_lines(session, budgets, mandates, now, unused=one is not None)
        wider = {
            scope: [total_spending(session, which, period, now) for period in BUDGET_PERIODS]
            for scope, which in theirs.items()
        }
        total = total_spending(session, shown if one else or_(shown, theirs["user"]), "month", now)
    who: list[Inline] = [bold("You")] if owner == context.command.user else [bold("Its owner "), user_mention(owner)]
    held = wider["workspace"][-1].held
    return render(
        rich_text(*watches),
        rich_text(
            line(*who, _format_budget_use(budgets, "user", wider["user"])),
            line(bold("The workspace"), _format_budget_use(budgets, "workspace", wider["workspace"])),
        ),
        rich_text(*_usage_lines("This watch this month" if one else "You and these watches this month", total)),
        footnote(f"{format_dollars(held)} is only reserved, for calls under way. {_FOOTNOTE}" if held else _FOOTNOTE),
    )


def _watch_cost_lines(
    session: Session, budgets: Budgets, mandates: list[Mandate], now: datetime, unused: bool
) -> list[Json | None]:
    day, month = (spending_by_watch(session, period, now) for period in BUDGET_PERIODS)
    used = {mandate.id: [period.get(mandate.id, Spending()) for period in (day, month)] for mandate in mandates}
    listed = sorted((one for one in mandates if unused or one.id in month), key=lambda one: -used[one.id][-1].cost)
    lines = [
        line(*watch_title(one), _format_budget_use(budgets, "watch", used[one.id]))
        for one in listed[:MAX_LISTED_WATCHES]
    ]
    if listed[MAX_LISTED_WATCHES:]:
        lines.append(line(f"And {len(listed) - MAX_LISTED_WATCHES:,} more that cost no more than these."))
    return lines or [line("None of your watches or your channels' has asked a model this month.")]


def _format_budget_use(budgets: Budgets, scope: BudgetScope, used: list[Spending]) -> str:
    return "".join(
        f" · {format_dollars(spent.cost)} of {format_dollars(round(budgets.limit(scope, period) * MICROS_PER_DOLLAR))} {_PERIOD_LABELS[period]}"
        for period, spent in zip(BUDGET_PERIODS, used, strict=True)
    )


def _usage_lines(name: str, used: Spending) -> list[Json | None]:
    read = used.input_tokens + used.cache_read_tokens + used.cache_write_tokens
    tokens = f"{pluralise(read, 'token')} in ({used.cache_read_tokens:,} from the cache), {used.output_tokens:,} out"
    return [
        labelled_line(name, f"{pluralise(used.calls, 'call')} · {tokens}"),
        labelled_line("Invented by the model and discarded", f"{used.discarded:,}"),
    ]
