"""`/watch try | memory`, and the model's reading of a sentence beyond the grammar.

`/watch cost [ID]`.
"""

import re
from datetime import datetime
from functools import reduce
from zoneinfo import ZoneInfo

from sqlmodel import Session, col, or_, select

from bot.commands.context import CommandContext
from bot.commands.notify import notify_owners
from bot.commands.validation import check_model_available
from bot.grammar import specs
from bot.grammar.parser import parse_edit, parse_sentence
from bot.grammar.sentence import Sentence
from bot.grammar.tokens import as_typed
from bot.grammar.writer import format_redacted_sentence, format_sentence
from bot.llm_jobs import run_llm_job
from bot.revisions import source_history_start
from bot.views.blocks import Inline, Json, Rendered, bold, footnote, line, render, render_text, rich_text, user_mention
from bot.views.llm import render_memory, render_translation, render_trial
from bot.views.watches import labelled_line, watch_title
from shared.config import Budgets, BudgetScope
from shared.errors import UserError
from shared.jobs.llm import TranslationRequest, TranslationResult, TrialRequest, TrialResult, has_model
from shared.protocol.mandates import Mandate
from shared.reading.changes import WatchMemory
from shared.tables.memory import change_excerpt, load_memory, update_memory, with_example
from shared.tables.spending import (
    BUDGET_PERIODS,
    MICROS_PER_DOLLAR,
    CallFilter,
    ModelCall,
    Spending,
    budget_filters,
    format_dollars,
    spending_by_watch,
    total_spending,
)
from shared.tables.watches import ChangeRow
from shared.text import pluralise
from shared.text.url_secrets import mask_url

MAX_LISTED_WATCHES = 20
_PERIOD_LABELS = {"day": "today", "month": "this month"}
_FOOTNOTE = "Days and months are in UTC. The operator sets the budgets in watchgate.toml."


def handle_cost(context: CommandContext) -> Rendered:
    one = context.parse_watch() if context.arguments.lower().strip(". ") not in ("", "all") else None
    mandates = [one] if one else context.visible_mandates()
    budgets = context.services.config.budgets
    now = context.now
    owner = one.owner if one else context.command.user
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


NO_TRANSLATION = "The model found no reading of that in my grammar. `/watch help` shows what I can do."

_QUERY = re.compile(r"(?<=\S)\?[^\s<>|\"“”?=]{1,200}=[^\s<>|\"“”]*")
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_ADDRESS = re.compile(  # up to a query that _QUERY has replaced
    r"(?:https?://|(?<![\w.:@/-])(?!mailto:)(?:[\w.:@-]{1,260}[/?]|[\w.-]{1,64}:[^\s@]{1,200}@))"
    r"(?:(?!\?query=[0-9])[^\s<>|\"“”])*",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\?query=[0-9]+|https://hidden\.example/address[0-9]+")


def handle_try(context: CommandContext) -> None:
    mandate, words = context.parse_watch_and_rest()
    spec = mandate.spec
    if spec.is_notion_queue:
        raise UserError(f"#{mandate.id} runs cards as tasks, and has no rule to try. `/task list` shows its tasks.")
    if words:
        sentence = parse_edit(words, context.now, spec.zone, user=context.command.user)
        if sentence.sources or sentence.act or sentence.channel or set(sentence.clauses) - {"rule", "condition"}:
            raise UserError(f'Only `if` and `when` can be tried, as in `/watch try {mandate.id} if "it is urgent"`.')
        spec = spec.model_copy(update=sentence.clauses)
    by_teammate = context.command.user != mandate.owner
    if (
        spec.needs_model
        and not mandate.spec.needs_model
        and by_teammate
        and context.services.audiences.filter_private([mandate])
    ):
        raise UserError(
            f"#{mandate.id} reads a private source and uses no model. "
            f"Only its owner, <@{mandate.owner}>, can send its changes to one."
        )
    check_model_available(context, spec)
    since = source_history_start(context.services.gate, mandate)
    trial = TrialRequest(user=context.command.user, watch=mandate.id, spec=spec, since=since)
    slower = spec.needs_model and specs.is_too_frequent_to_judge(spec.schedule)
    db = context.services.db
    context.reply_later(lambda: render_trial(mandate, spec, words, slower, run_llm_job(db, trial, TrialResult)))


def handle_memory(context: CommandContext) -> Rendered:
    (mandate, words) = context.parse_watch_and_rest()
    db = context.services.db
    if not words:
        with db.read() as session:
            return render_memory(mandate, load_memory(session, mandate.id))
    if words.lower() == "clear":
        notify_owners(context, [mandate], "cleared")
        with db.write() as session:
            update_memory(session, mandate.id, lambda _: WatchMemory())
        return render_text(f"Watch #{mandate.id} remembers nothing now. Its place in the source is as it was.")
    if not (said := re.fullmatch(r"(not )?useful((?: [0-9]{1,9}){1,10})", words)):  # what an alert's buttons send
        raise UserError(f"Write `/watch memory {mandate.id}` to see it, or `/watch memory {mandate.id} clear`.")
    meant = select(ChangeRow).where(ChangeRow.watch_id == mandate.id, col(ChangeRow.id).in_(map(int, said[2].split())))
    if start := source_history_start(context.services.gate, mandate):
        meant = meant.where(ChangeRow.at > start)
    with db.write() as session:
        changes = [change_excerpt(row.change) for row in session.exec(meant)]
        update_memory(
            session,
            mandate.id,
            lambda old: reduce(lambda so_far, one: with_example(so_far, one, not said[1]), changes, old),
        )
    if not changes:
        raise UserError("That change is no longer stored, or is from a source that the watch no longer reads.")
    return render_text(f"Noted as an example for the model. `/watch memory {mandate.id}` shows them all.")


def offer_translation(context: CommandContext) -> bool:
    """False where there is no model to ask. A reading sets up nothing until its button is pressed."""
    db = context.services.db
    zone = context.profile.zone
    user = context.command.user
    if not has_model(db):
        return False
    masked, hidden = _mask_secrets(context.arguments)
    asked = TranslationRequest(user=user, text=masked, today=f"{context.now.astimezone(ZoneInfo(zone)):%A %Y-%m-%d}")

    def reading() -> Rendered:
        text = run_llm_job(db, asked, TranslationResult).text.strip().removeprefix("/watch")
        text = _PLACEHOLDER.sub(lambda found: hidden.get(found[0], found[0]), text)
        try:
            sentence = parse_sentence(text, context.now, zone, user=user)
            [spec] = [specs.new_spec(sentence, source, zone, context.spec_context()) for source in sentence.sources]
        except (UserError, ValueError):
            raise UserError(NO_TRANSLATION) from None
        if not _names_only_typed_targets(sentence, context.arguments):
            raise UserError(NO_TRANSLATION)
        return render_translation(
            format_sentence(spec, sentence.channel), format_redacted_sentence(spec, sentence.channel)
        )

    context.reply_later(reading)
    return True


def _mask_secrets(words: str) -> tuple[str, dict[str, str]]:
    """The words with a placeholder for each query and each address with a secret, and what those stand for."""
    placeholders: dict[str, str] = {}

    def hide_query(query: re.Match[str]) -> str:
        return placeholders.setdefault(query[0], f"?query={len(placeholders)}")

    def hide_address(address: re.Match[str]) -> str:
        url = address[0] if _SCHEME.match(address[0]) else f"https://{address[0]}"
        if mask_url(url) == url:
            return address[0]
        return placeholders.setdefault(address[0], f"https://hidden.example/address{len(placeholders)}")

    masked = _ADDRESS.sub(hide_address, _QUERY.sub(hide_query, words))
    return masked, {placeholder: original for original, placeholder in placeholders.items()}


def _names_only_typed_targets(sentence: Sentence, words: str) -> bool:
    """The model may name no source, place, person or connection of its own."""
    typed = f"{words} {as_typed(words)}".lower()
    places = [re.sub(r"^[a-z]+:(//)?", "", source).rstrip("/") for source in sentence.sources]
    others = [sentence.act and sentence.act.target, sentence.clauses.get("using"), sentence.channel]
    wanted = [rf"(?<![\w.-]){re.escape(one.lower())}" for one in (*places, *others) if one and one != "me"]
    wanted += [f"[@!^]{one.lower()}" for one in sentence.clauses.get("ping", ())]
    # Whole, since example.co is a part of example.com. In ASCII, since some scripts put no space beside an address.
    return all(re.search(rf"{one}(?![\w-]|\.\w)", typed, re.ASCII) for one in wanted)
