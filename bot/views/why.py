"""Why a watch told, or kept silent.

The history of a watch on a number, as bars of text.

All that `/watch why` knows of a watch.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from bot.grammar.writer import quote_text
from bot.views.blocks import (
    Json,
    Rendered,
    bold,
    button_row,
    channel_mention,
    code_block,
    command_button,
    format_time,
    line,
    quote,
    render,
    rich_text,
    styled,
    trusted_markup,
    user_mention,
)
from bot.views.cards import card_status
from bot.views.watches import NO_WORKER_TEXT, change_quote, spec_lines, watch_status, watch_title
from shared.protocol.mandates import Mandate
from shared.protocol.proposals import Card
from shared.reading.amounts import Amount, find_amounts, is_same_unit
from shared.reading.ignore_rules import describe_ignore_rule, rule_text
from shared.slack import escape_mrkdwn
from shared.tables.digests import DailyHours, DigestRow
from shared.tables.queues import Outbox
from shared.tables.watches import UNJUDGED_OUTCOMES, ChangeOutcome, ChangeRow, CheckRow, Watch
from shared.text import pluralise, reveal_invisible, shorten


@dataclass(frozen=True)
class WhyReport:
    mandate: Mandate
    watch: Watch | None
    now: datetime
    zone: str
    worker_alive: bool
    checks: Sequence[CheckRow]  # this and the next: the latest first
    changes: Sequence[ChangeRow]
    history: Sequence[ChangeRow]
    outcome_counts: dict[ChangeOutcome, int]
    unjudged_cause: str  # the cause
    messages: Sequence[Outbox]
    held_keys: set[str]  # the keys of those that quiet hours held back
    cards: list[Card]
    relay_error: str | None
    digest: DigestRow | None
    digest_error: str | None
    quiet_hours: DailyHours | None
    # By change id: the channel in which the watch told when the change was kept, and that channel's digest.
    digest_by_change: dict[int, tuple[str, DigestRow | None]] = field(default_factory=dict)
    ignored_changes: Sequence[ChangeRow] = ()  # the latest changes that ignore rules hid
    moved_at: datetime | None = None  # its history from before this move is not shown

    def local_time(self, time: datetime) -> str:
        return format_time(time, self.zone)

    @property
    def unjudged_count(self) -> int:
        return sum(number for fate, number in self.outcome_counts.items() if fate in UNJUDGED_OUTCOMES)


_CHART_WIDTH = 16  # fits a phone


def history_chart(history: Sequence[ChangeRow], zone: str) -> Json | None:
    """From the latest changes that each lead from one number to the next. The bars run from the least to the most."""
    points: list[tuple[datetime | None, Amount]] = []
    for row in history:
        old = _single_amount(row.change.old)
        new = _single_amount(row.change.new)
        if not (old and new and is_same_unit(old, new)):
            points = []
            continue
        if not points or points[-1][1].number != old.number:
            points = [(None, old)]
        points.append((row.at, new))
    if not points:
        return None
    numbers = [amount.number for _, amount in points]
    least = min(numbers)
    span = max(numbers) - min(numbers)
    widest = max(len(amount.written) for _, amount in points)
    lines = []
    for at, amount in points:
        when = f"{at.astimezone(ZoneInfo(zone)):%d %b %H:%M}" if at else "before"
        bar = "█" * (1 + round((amount.number - least) / (span or 1) * (_CHART_WIDTH - 1)))
        lines.append(f"{when:<12}  {amount.written:>{widest}}  {bar}")
    return code_block("\n".join(lines))


def _single_amount(text: str) -> Amount | None:
    """If there is little else in the text."""
    found = find_amounts(text) if len(text) <= 40 else []
    return found[0] if len(found) == 1 else None


MAX_UNIGNORE_BUTTONS = 10

_OUTCOME_LABELS: dict[ChangeOutcome, str] = {
    "told": "told",
    "proposed": "proposed",
    "kept": "kept for the digest",
    "filtered": "filtered out",
    "silent": "judged not worth telling",
}
_SLACK_ERROR_HINTS = {
    "is_archived": "the channel is archived",
    "not_in_channel": "I am not in the channel; `/invite @Watchgate` there",
    "channel_not_found": "I cannot see the channel; `/invite @Watchgate` there",
    "no_answer": "Slack does not answer",
}


def render_why(account: WhyReport, awaits_owner: bool = False) -> Rendered:
    """`awaits_owner` says that its messages are held until its owner allows their audience."""
    mandate = account.mandate
    watch = account.watch
    bars = history_chart(account.history, account.zone)
    state = watch_status(watch, account.unjudged_count, account.zone, awaits_owner) if mandate.active else "🏁 ended"
    ran = [
        line(f"{account.local_time(one.at)} · {one.outcome}", one.detail and f" · {_clean_untrusted(one.detail)}")
        for one in account.checks
    ]
    return render(
        rich_text(
            line(*watch_title(mandate), " of ", user_mention(mandate.owner), f" · {state}"), *spec_lines(mandate)
        ),
        _section("What ran", *ran or [line("No check yet.")]),
        _section("What it last read", quote(shorten(watch.reading, 400))) if watch and watch.reading else None,
        _section("History", bars) if bars else None,
        _section("What changed, and what became of it", *_change_lines(account)),
        _section("What its ignore rules hid", *_ignored_lines(account)) if account.ignored_changes else None,
        _unignore_buttons(account),
        _section("Whether it arrived", *_delivery_lines(account) or [line("I have had nothing to send.")]),
        _section("What comes next", *(line(*trusted_markup(sentence)) for sentence in _next_steps(account))),
    )


def _section(heading: str, *lines: Json | None) -> Json | None:
    return rich_text(line(bold(heading)), *lines)


def _change_lines(account: WhyReport) -> list[Json | None]:
    if not account.outcome_counts:
        return [line(_no_changes_text(account))]
    counts = [
        f"{account.outcome_counts[fate]:,} {words}"
        for fate, words in _OUTCOME_LABELS.items()
        if fate in account.outcome_counts
    ]
    counts += [f"{account.unjudged_count:,} not yet judged ({_clean_untrusted(account.unjudged_cause)})"] * bool(
        account.unjudged_count
    )
    total = sum(account.outcome_counts.values())
    latest = f" The latest {len(account.changes)}:" if total > len(account.changes) > 0 else ""
    lines = [line(f"{pluralise(total, 'change')}: {', '.join(counts)}.{latest}")]
    for row in account.changes:
        change = row.change
        reason = row.verdict and _clean_untrusted(row.verdict.reason)
        lines += [
            line(f"{account.local_time(row.at)} · {_describe_outcome(account, row)}."),
            change_quote(shorten(change.old, 200), shorten(change.new, 200), None, shorten(change.title, 200)),
            quote(bold("The model: "), styled(reason, "italic")) if reason else None,
        ]
    return lines


def _no_changes_text(account: WhyReport) -> str:
    if account.ignored_changes:
        return "Nothing has changed but what it ignores."
    if account.moved_at:
        return "Nothing has changed since it moved here."
    read = account.watch and account.watch.cursor
    return "Nothing has changed since the baseline, which is never told." if read else "Nothing yet."


def _ignored_lines(account: WhyReport) -> list[Json | None]:
    lines = []
    for row in account.ignored_changes:
        change = row.change
        rule = (
            f"the rule that ignores {reveal_invisible(describe_ignore_rule(change.ignored_by))}"
            if change.ignored_by
            else "an ignore rule"
        )
        lines += [
            line(f"{account.local_time(row.at)} · not told: hidden by {rule}."),
            change_quote(shorten(change.old, 200), shorten(change.new, 200), None, shorten(change.title, 200)),
        ]
    return lines


def _unignore_buttons(account: WhyReport) -> Json | None:
    """One for each rule, and first for those that hid what is shown."""
    mandate = account.mandate
    present = list(map(rule_text, mandate.spec.ignore)) if mandate.active else []
    used = [rule_text(row.change.ignored_by or "") for row in account.ignored_changes]
    rules = list(dict.fromkeys(rule for rule in (*used, *present) if rule in present))
    return button_row(
        *(
            command_button(
                f"Stop ignoring “{reveal_invisible(rule)}”",
                f"edit {mandate.id} unignore {escape_mrkdwn(quote_text(rule))}",
            )
            for rule in rules[:MAX_UNIGNORE_BUTTONS]
        )
    )


def _describe_digest_outcome(account: WhyReport, row: ChangeRow) -> str:
    channel, digest = account.digest_by_change.get(row.id or 0, (account.mandate.channel, account.digest))
    made = digest and digest.since and row.settled_at and row.settled_at <= digest.since
    if channel != account.mandate.channel:  # it is not named, since it may be private
        state = "has been made since" if made else "is still to come"
        return f"kept for the digest of the channel that it told in then, which {state}"
    return "kept for a digest, which has been made since" if made else "kept for the next digest"


def _describe_outcome(account: WhyReport, row: ChangeRow) -> str:
    condition = account.mandate.spec.condition
    match row.fate:
        case "told":
            return "told, since the model was not sure" if row.verdict and row.verdict.is_unsure else "told"
        case "proposed":
            return "sent to the gate as a proposal, in place of an alert"
        case "kept":
            return _describe_digest_outcome(account, row)
        case "filtered" if condition:
            flapped = any(one.message.startswith('{"kind":"flaps"') for one in account.messages)
            return f"not told: it did not make the condition true{', or the watch was flapping' * flapped}"
        case "filtered":
            return "not told: a filter left it out, or the watch was flapping"
        case "silent":
            return "not told: the model saw no reason to"
        case "waiting":
            usual = "the model's batch is not back yet" if row.job else "the model has not had its turn yet"
            return f"not yet judged: {_clean_untrusted(row.error) or usual}"
        case "abandoned":
            return f"not yet judged, and I have stopped asking: {_clean_untrusted(row.error)}"


def _delivery_lines(account: WhyReport) -> list[Json | None]:
    lines = []
    for row in account.messages:
        kind = re.match(r'\{"kind":"(alert|confirmation)"', row.message)
        what = f"{account.local_time(row.created_at)} · {kind[1] if kind else 'notice'} · "
        lines.append(line(what, *trusted_markup(_describe_delivery(account, row))))
    lines += [line(f"Card: {card.proposal.action.heading()} · ", *card_status(card)) for card in account.cards]
    if account.relay_error is not None:
        lines.append(line(f"⚠️ A proposal has not reached the gate yet: {_clean_untrusted(account.relay_error)}."))
    if account.digest_error is not None:
        cause = trusted_markup(f" has not arrived: {_describe_error(account.digest_error)}. I keep trying.")
        lines.append(line("⚠️ The digest in ", *channel_mention(account.mandate.channel), *cause))
    return lines


def _describe_delivery(account: WhyReport, row: Outbox) -> str:
    held = row.key in account.held_keys
    if row.due_at is None:
        return f"⚠️ dropped: {_describe_error(row.error)}" if row.error else f"✅ arrived{' after quiet hours' * held}"
    if held and not row.failures and row.due_at > account.now:
        return f"🌙 held back by quiet hours until {account.local_time(row.due_at)}"
    if row.error:
        return f"⚠️ has not arrived: {_describe_error(row.error)}. The next try is {account.local_time(row.due_at)}"
    return "on its way"


def _next_steps(account: WhyReport) -> list[str]:
    watch = account.watch
    digest = account.digest
    hours = account.quiet_hours
    id_ = account.mandate.id
    said = []
    if watch is None or watch.state == "ended" or not account.mandate.active:
        said.append("No more checks: it has ended.")
    elif not account.worker_alive:
        said.append(NO_WORKER_TEXT)
    elif watch.planned_at is None:
        said.append(f"No check until `/watch resume {id_}`.")
    else:
        verb = "resume" if watch.state == "paused" else "check"
        said.append(
            f"A check on {account.local_time(watch.planned_at)}, {_next_check_reason(watch)}. `/watch {verb} {id_}` looks now."
        )
    if watch and watch.judge_at and account.outcome_counts.get("waiting"):
        said.append(f"The model's next turn on {account.local_time(watch.judge_at)}.")
    if account.outcome_counts.get("abandoned") and account.mandate.active:
        said.append(f"`/watch edit {id_} …` has the model asked again.")
    if digest and digest.timetable and digest.next_at:
        said.append(f"The digest on {account.local_time(digest.next_at)}.")
    if hours:
        said.append(f"Quiet hours from {hours.start:%H:%M} to {hours.end:%H:%M}, {hours.zone} time.")
    return said


def _next_check_reason(watch: Watch) -> str:
    if watch.state == "paused":
        return "as the snooze ends"
    if watch.planned_at != watch.next_check_at:
        return "later than its schedule says"
    return f"after {pluralise(watch.failures, 'failure')} in a row" if watch.failures else "by its schedule"


def _describe_error(code: str) -> str:
    """The worker can write this, so it is given no way to mention anyone."""
    return _SLACK_ERROR_HINTS.get(code) or re.sub("[<>`]", "", _clean_untrusted(code))


def _clean_untrusted(text: str) -> str:
    return shorten(reveal_invisible(text), 300).rstrip(".")
