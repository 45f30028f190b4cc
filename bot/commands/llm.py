"""The commands that involve the model: `/watch cost | try | memory`, and translating free text into a sentence."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlmodel import Session, col, or_, select

from bot.commands.context import CommandContext
from bot.commands.notify import notify_owners
from bot.commands.validation import check_model_available
from bot.grammar import specs
from bot.grammar.markup import as_typed
from bot.grammar.parser import parse_edit, parse_sentence
from bot.grammar.sentence import Sentence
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
from shared.tools.sources import parse_tool_source
from shared.watches import TOOL_SCHEME

MAX_LISTED_WATCHES = 20
_PERIOD_LABELS = {"day": "today", "month": "this month"}
_FOOTNOTE = "Days and months are in UTC. The operator sets the budgets in watchgate.toml."

NO_TRANSLATION = "The model could not turn that into a watch. `/watch help` shows what I can do."

_QUERY = re.compile(r"(?<=\S)\?[^\s<>|\"“”?=]{1,200}=[^\s<>|\"“”]*")
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
# Matches a URL up to any query that _QUERY has already replaced.
_URL = re.compile(
    r"(?:https?://|(?<![\w.:@/-])(?!mailto:)(?:[\w.:@-]{1,260}[/?]|[\w.-]{1,64}:[^\s@]{1,200}@))"
    r"(?:(?!\?query=[0-9])[^\s<>|\"“”])*",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\?query=[0-9]+|https://hidden\.example/address[0-9]+")


def handle_cost(context: CommandContext) -> Rendered:
    selected = context.parse_watch() if context.arguments.lower().strip(". ") not in ("", "all") else None
    mandates = [selected] if selected else context.visible_mandates()
    budgets = context.services.config.budgets
    now = context.now
    owner = selected.owner if selected else context.command.user
    owner_filters = budget_filters(owner, None)
    watch_filter: CallFilter = col(ModelCall.watch_id).in_([mandate.id for mandate in mandates])
    with context.services.db.read() as session:
        if session.exec(select(ModelCall.id).limit(1)).first() is None:
            return render_text('No model has been asked yet, so nothing has been spent. Watches with `if "…"` use one.')
        watch_lines = _watch_cost_lines(session, budgets, mandates, now, include_unused=selected is not None)
        totals = {
            scope: [total_spending(session, call_filter, period, now) for period in BUDGET_PERIODS]
            for scope, call_filter in owner_filters.items()
        }
        total = total_spending(
            session, watch_filter if selected else or_(watch_filter, owner_filters["user"]), "month", now
        )
    owner_label: list[Inline] = (
        [bold("You")] if owner == context.command.user else [bold("Its owner "), user_mention(owner)]
    )
    reserved = totals["workspace"][-1].held
    return render(
        rich_text(*watch_lines),
        rich_text(
            line(*owner_label, _format_budget_use(budgets, "user", totals["user"])),
            line(bold("The workspace"), _format_budget_use(budgets, "workspace", totals["workspace"])),
        ),
        rich_text(*_usage_lines("This watch this month" if selected else "You and these watches this month", total)),
        footnote(
            f"{format_dollars(reserved)} of this is reserved for calls in progress. {_FOOTNOTE}"
            if reserved
            else _FOOTNOTE
        ),
    )


def _watch_cost_lines(
    session: Session, budgets: Budgets, mandates: list[Mandate], now: datetime, include_unused: bool
) -> list[Json | None]:
    day, month = (spending_by_watch(session, period, now) for period in BUDGET_PERIODS)
    used = {mandate.id: [period.get(mandate.id, Spending()) for period in (day, month)] for mandate in mandates}
    listed = sorted(
        (mandate for mandate in mandates if include_unused or mandate.id in month),
        key=lambda mandate: -used[mandate.id][-1].cost,
    )
    lines = [
        line(*watch_title(mandate), _format_budget_use(budgets, "watch", used[mandate.id]))
        for mandate in listed[:MAX_LISTED_WATCHES]
    ]
    if len(listed) > MAX_LISTED_WATCHES:
        lines.append(line(f"And {len(listed) - MAX_LISTED_WATCHES:,} more that cost no more than these."))
    return lines or [line("No watch that you own or that is in your channels has used a model this month.")]


def _format_budget_use(budgets: Budgets, scope: BudgetScope, used: list[Spending]) -> str:
    parts = []
    for period, spent in zip(BUDGET_PERIODS, used, strict=True):
        limit = round(budgets.limit(scope, period) * MICROS_PER_DOLLAR)
        parts.append(f" · {format_dollars(spent.cost)} of {format_dollars(limit)} {_PERIOD_LABELS[period]}")
    return "".join(parts)


def _usage_lines(name: str, used: Spending) -> list[Json | None]:
    tokens_in = used.input_tokens + used.cache_read_tokens + used.cache_write_tokens
    tokens = (
        f"{pluralise(tokens_in, 'token')} in ({used.cache_read_tokens:,} from the cache), {used.output_tokens:,} out"
    )
    return [
        labelled_line(name, f"{pluralise(used.calls, 'call')} · {tokens}"),
        labelled_line("Model output discarded as made up", f"{used.discarded:,}"),
    ]


def handle_try(context: CommandContext) -> None:
    """Replay a watch's recent changes against another rule or condition, without changing the watch."""
    mandate, words = context.parse_watch_and_rest()
    spec = mandate.spec
    if spec.runs_tasks:
        raise UserError(
            f"#{mandate.id} runs Notion rows as tasks, and has no rule to try. `/task list` shows its tasks."
        )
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
    too_frequent = spec.needs_model and specs.is_too_frequent_to_judge(spec.schedule)
    db = context.services.db
    context.reply_later(lambda: render_trial(mandate, spec, words, too_frequent, run_llm_job(db, trial, TrialResult)))


def handle_memory(context: CommandContext) -> Rendered:
    """Show or clear a watch's memory, or record the feedback from an alert's buttons."""
    mandate, words = context.parse_watch_and_rest()
    db = context.services.db
    if not words:
        with db.read() as session:
            return render_memory(mandate, load_memory(session, mandate.id))
    if words.lower() == "clear":
        notify_owners(context, [mandate], "cleared")
        with db.write() as session:
            update_memory(session, mandate.id, lambda _: WatchMemory())
        return render_text(f"Watch #{mandate.id} has an empty memory now. Old changes will not be reported again.")
    if not (feedback := re.fullmatch(r"(not )?useful((?: [0-9]{1,9}){1,10})", words)):  # what an alert's buttons send
        raise UserError(f"Write `/watch memory {mandate.id}` to see it, or `/watch memory {mandate.id} clear`.")
    query = select(ChangeRow).where(
        ChangeRow.watch_id == mandate.id, col(ChangeRow.id).in_(map(int, feedback[2].split()))
    )
    if start := source_history_start(context.services.gate, mandate):
        query = query.where(ChangeRow.at > start)
    useful = not feedback[1]
    with db.write() as session:
        changes = [change_excerpt(row.change) for row in session.exec(query)]

        def add_examples(memory: WatchMemory) -> WatchMemory:
            for change in changes:
                memory = with_example(memory, change, useful)
            return memory

        update_memory(session, mandate.id, add_examples)
    if not changes:
        raise UserError("That change is no longer stored, or is from a source that the watch no longer reads.")
    return render_text(f"Noted as an example for the model. `/watch memory {mandate.id}` shows them all.")


def offer_translation(context: CommandContext) -> bool:
    """Have the model rewrite the text as a valid sentence, and offer it with a button that creates the watch.

    Return False if no model is set up.
    """
    db = context.services.db
    zone = context.profile.zone
    user = context.command.user
    if not has_model(db):
        return False
    masked, originals = _mask_secrets(context.arguments)
    request = TranslationRequest(user=user, text=masked, today=f"{context.now.astimezone(ZoneInfo(zone)):%A %Y-%m-%d}")

    def translate() -> Rendered:
        text = run_llm_job(db, request, TranslationResult).text.strip().removeprefix("/watch")
        text = _PLACEHOLDER.sub(lambda match: originals.get(match[0], match[0]), text)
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

    context.reply_later(translate)
    return True


def _mask_secrets(text: str) -> tuple[str, dict[str, str]]:
    """Replace each URL query, and each URL that has a secret, with a placeholder. Also return the originals."""
    placeholders: dict[str, str] = {}

    def hide_query(query: re.Match[str]) -> str:
        return placeholders.setdefault(query[0], f"?query={len(placeholders)}")

    def hide_url(match: re.Match[str]) -> str:
        url = match[0] if _SCHEME.match(match[0]) else f"https://{match[0]}"
        if mask_url(url) == url:
            return match[0]
        return placeholders.setdefault(match[0], f"https://hidden.example/address{len(placeholders)}")

    masked = _URL.sub(hide_url, _QUERY.sub(hide_query, text))
    return masked, {placeholder: original for original, placeholder in placeholders.items()}


def _names_only_typed_targets(sentence: Sentence, words: str) -> bool:
    """Return whether every source, channel, person and connection in the model's sentence was typed by the user."""
    typed = f"{words} {as_typed(words)}".lower()
    sources = [
        parse_tool_source(source).title
        if source.startswith(TOOL_SCHEME)
        else re.sub(r"^[a-z]+:(//)?", "", source).rstrip("/")
        for source in sentence.sources
    ]
    action = sentence.act
    target = action and (action.call.title if action.call else action.target)
    others = [target, sentence.clauses.get("using"), sentence.channel]
    patterns = [rf"(?<![\w.-]){re.escape(name.lower())}" for name in (*sources, *others) if name and name != "me"]
    patterns += [f"[@!^]{name.lower()}" for name in sentence.clauses.get("ping", ())]
    # Match whole names, since example.co is a prefix of example.com. Use ASCII word boundaries, since some languages
    # put no space next to a URL.
    return all(re.search(rf"{pattern}(?![\w-]|\.\w)", typed, re.ASCII) for pattern in patterns)
