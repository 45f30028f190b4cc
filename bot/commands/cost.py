"""`/watch cost [ID]`."""

from datetime import datetime

from sqlmodel import Session, col, or_, select

from bot.commands.context import Context
from bot.drawing.blocks import Drawn, Json, Part, body, bold, drawn, footnote, line, reply, user
from bot.drawing.watches import fact, title
from shared.mandates import Mandate
from shared.models import Budgets, Scope
from shared.spending import DOLLAR, PERIODS, Spending, Which, by_watch, dollars, scopes, spending
from shared.tables.calls import ModelCall
from shared.text import count

MOST = 20
_WHEN = {"day": "today", "month": "this month"}
_FOOTNOTE = "Days and months are in UTC. The operator sets the budgets in watchgate.toml."


def cost(context: Context) -> Drawn:
    one = context.watch() if context.words.lower().strip(". ") not in ("", "all") else None
    mandates = [one] if one else context.mandates()
    budgets, now, owner = context.services.config.budgets, context.now, one.owner if one else context.command.user
    theirs = scopes(owner, None)
    shown: Which = col(ModelCall.watch_id).in_([mandate.id for mandate in mandates])
    with context.services.db.read() as session:
        if session.exec(select(ModelCall.id).limit(1)).first() is None:
            return reply('No model has been asked yet, so nothing has been spent. Watches with `if "…"` use one.')
        watches = _watches(session, budgets, mandates, now, unused=one is not None)
        wider = {
            scope: [spending(session, which, period, now) for period in PERIODS] for scope, which in theirs.items()
        }
        total = spending(session, shown if one else or_(shown, theirs["user"]), "month", now)
    who: list[Part] = [bold("You")] if owner == context.command.user else [bold("Its owner "), user(owner)]
    held = wider["workspace"][-1].held
    return drawn(
        body(*watches),
        body(
            line(*who, _against(budgets, "user", wider["user"])),
            line(bold("The workspace"), _against(budgets, "workspace", wider["workspace"])),
        ),
        body(*_usage("This watch this month" if one else "You and these watches this month", total)),
        footnote(f"{dollars(held)} is only reserved, for calls under way. {_FOOTNOTE}" if held else _FOOTNOTE),
    )


def _watches(
    session: Session, budgets: Budgets, mandates: list[Mandate], now: datetime, unused: bool
) -> list[Json | None]:
    day, month = (by_watch(session, period, now) for period in PERIODS)
    used = {mandate.id: [period.get(mandate.id, Spending()) for period in (day, month)] for mandate in mandates}
    listed = sorted((one for one in mandates if unused or one.id in month), key=lambda one: -used[one.id][-1].cost)
    lines = [line(*title(one), _against(budgets, "watch", used[one.id])) for one in listed[:MOST]]
    if listed[MOST:]:
        lines.append(line(f"And {len(listed) - MOST:,} more that cost no more than these."))
    return lines or [line("None of your watches or your channels' has asked a model this month.")]


def _against(budgets: Budgets, scope: Scope, used: list[Spending]) -> str:
    return "".join(
        f" · {dollars(spent.cost)} of {dollars(round(budgets.limit(scope, period) * DOLLAR))} {_WHEN[period]}"
        for period, spent in zip(PERIODS, used, strict=True)
    )


def _usage(name: str, used: Spending) -> list[Json | None]:
    read = used.input_tokens + used.cache_read_tokens + used.cache_write_tokens
    tokens = f"{count(read, 'token')} in ({used.cache_read_tokens:,} from the cache), {used.output_tokens:,} out"
    return [
        fact(name, f"{count(used.calls, 'call')} · {tokens}"),
        fact("Invented by the model and discarded", f"{used.discarded:,}"),
    ]
