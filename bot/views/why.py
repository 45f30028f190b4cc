"""Renders `/watch why`: what a watch checked, what it found, and why it alerted or stayed silent."""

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
from bot.views.watches import NO_WORKER_TEXT, quote_change, spec_lines, watch_status, watch_title
from shared.jobs.outbox import RECOVERY_KINDS
from shared.protocol.mandates import Mandate
from shared.protocol.proposals import Card
from shared.reading.amounts import Amount, is_same_unit
from shared.reading.changes import Change
from shared.reading.ignore_rules import describe_ignore_rule, rule_text
from shared.reading.separators import amounts_in_message
from shared.slack import escape_mrkdwn
from shared.tables.digests import DailyHours, DigestRow
from shared.tables.queues import Outbox
from shared.tables.watches import UNJUDGED_OUTCOMES, ChangeOutcome, ChangeRow, CheckRow, Watch
from shared.text import pluralise, reveal_invisible, shorten

MAX_UNIGNORE_BUTTONS = 10

_CHART_WIDTH = 16  # fits on a phone
_OUTCOME_LABELS: dict[ChangeOutcome, str] = {
    "told": "reported",
    "proposed": "proposed",
    "kept": "kept for the digest",
    "filtered": "filtered out",
    "silent": "judged not worth reporting",
}
_MESSAGE_LABELS = {"alert": "alert", "confirmation": "confirmation"} | dict.fromkeys(RECOVERY_KINDS, "recovery")
_SLACK_ERROR_HINTS = {
    "is_archived": "the channel is archived",
    "not_in_channel": "I am not in the channel; `/invite @Watchgate` there",
    "channel_not_found": "I cannot see the channel; `/invite @Watchgate` there",
    "no_answer": "Slack is unreachable",
}


@dataclass(frozen=True)
class WhyReport:
    """Everything that `/watch why` shows about one watch."""

    mandate: Mandate
    watch: Watch | None
    now: datetime
    zone: str
    worker_alive: bool
    checks: Sequence[CheckRow]  # the latest first
    changes: Sequence[ChangeRow]  # the latest first
    history: Sequence[ChangeRow]
    outcome_counts: dict[ChangeOutcome, int]
    unjudged_cause: str
    messages: Sequence[Outbox]
    held_keys: set[str]  # the keys of the messages that quiet hours held back
    cards: list[Card]
    relay_error: str | None
    digest: DigestRow | None
    digest_error: str | None
    quiet_hours: DailyHours | None
    # By change id: the channel that the watch posted to when the change was kept, and that channel's digest.
    digest_by_change: dict[int, tuple[str, DigestRow | None]] = field(default_factory=dict)
    ignored_changes: Sequence[ChangeRow] = ()  # the latest changes that ignore rules hid
    moved_at: datetime | None = None  # history from before this move is not shown

    def local_time(self, time: datetime) -> str:
        return format_time(time, self.zone)

    @property
    def unjudged_count(self) -> int:
        return sum(number for outcome, number in self.outcome_counts.items() if outcome in UNJUDGED_OUTCOMES)


def render_why(report: WhyReport, awaits_owner: bool = False) -> Rendered:
    """Render the report. `awaits_owner` means that the watch's messages are held until its owner consents."""
    mandate = report.mandate
    watch = report.watch
    chart = history_chart(report.history, report.zone)
    state = watch_status(watch, report.unjudged_count, report.zone, awaits_owner) if mandate.active else "🏁 ended"
    check_lines = []
    for check in report.checks:
        detail = f" · {_clean_untrusted(check.detail)}" if check.detail else None
        check_lines.append(line(f"{report.local_time(check.at)} · {check.outcome}", detail))
    return render(
        rich_text(
            line(*watch_title(mandate), " of ", user_mention(mandate.owner), f" · {state}"), *spec_lines(mandate)
        ),
        _section("What ran", *check_lines or [line("No check yet.")]),
        _section("What it last read", quote(shorten(watch.reading, 400))) if watch and watch.reading else None,
        _section("History", chart) if chart else None,
        _section("What changed, and whether it was reported", *_change_lines(report)),
        _section("What was held back", *_ignored_lines(report)) if report.ignored_changes else None,
        _include_buttons(report),
        _section("Whether it arrived", *_delivery_lines(report) or [line("There has been nothing to send.")]),
        _section("What comes next", *(line(*trusted_markup(sentence)) for sentence in _next_steps(report))),
    )


def history_chart(history: Sequence[ChangeRow], zone: str) -> Json | None:
    """Chart the latest unbroken run of numeric changes as text bars, scaled from the lowest value to the highest."""
    points: list[tuple[datetime | None, Amount]] = []
    for row in history:
        if row.change.is_recovery:
            continue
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
    lowest = min(numbers)
    span = max(numbers) - min(numbers)
    widest = max(len(amount.written) for _, amount in points)
    lines = []
    for at, amount in points:
        when = f"{at.astimezone(ZoneInfo(zone)):%d %b %H:%M}" if at else "before"
        bar = "█" * (1 + round((amount.number - lowest) / (span or 1) * (_CHART_WIDTH - 1)))
        lines.append(f"{when:<12}  {amount.written:>{widest}}  {bar}")
    return code_block("\n".join(lines))


def _single_amount(text: str) -> Amount | None:
    """Return the amount in a short text that has exactly one, or else None."""
    found = amounts_in_message(text) if len(text) <= 60 else []
    return found[0] if len(found) == 1 else None


def _section(heading: str, *lines: Json | None) -> Json | None:
    return rich_text(line(bold(heading)), *lines)


def _change_lines(report: WhyReport) -> list[Json | None]:
    if not report.outcome_counts:
        return [line(_no_changes_text(report))]
    counts = [
        f"{report.outcome_counts[outcome]:,} {label}"
        for outcome, label in _OUTCOME_LABELS.items()
        if outcome in report.outcome_counts
    ]
    if report.unjudged_count:
        counts.append(f"{report.unjudged_count:,} not yet judged ({_clean_untrusted(report.unjudged_cause)})")
    total = sum(report.outcome_counts.values())
    latest = f" The latest {len(report.changes)}:" if total > len(report.changes) > 0 else ""
    lines = [line(f"{pluralise(total, 'change')}: {', '.join(counts)}.{latest}")]
    for row in report.changes:
        change = row.change
        reason = row.verdict and _clean_untrusted(row.verdict.reason)
        lines += [
            line(f"{report.local_time(row.at)} · {_describe_outcome(report, row)}."),
            quote_change(change, 200, with_link=False),
            quote(bold("The model: "), styled(reason, "italic")) if reason else None,
        ]
    return lines


def _no_changes_text(report: WhyReport) -> str:
    if report.ignored_changes:
        return "Only ignored text has changed."
    if report.moved_at:
        return "Nothing has changed since it moved here."
    has_baseline = report.watch and report.watch.cursor
    return "Nothing has changed since the baseline, which is never reported." if has_baseline else "Nothing yet."


def _ignored_lines(report: WhyReport) -> list[Json | None]:
    lines = []
    for row in report.ignored_changes:
        change = row.change
        lines += [
            line(f"{report.local_time(row.at)} · not reported: {_why_hidden(change)}."),
            quote_change(change, 200, with_link=False),
        ]
    return lines


def _why_hidden(change: Change) -> str:
    match change.noise_kind:
        case "surroundings":
            return "it is outside the main content"
        case "time":
            return "only a time moved on"
        case "formatting":
            return "only its spelling or order changed"
        case "old":
            return "it is an old item"
        case "request":
            return "it is the id or duration of the request"
        case "repeat":
            return "it repeats what was published before"
        case "measurement":
            return "only the value that the alert measures changed"
    if change.ignored_by:
        return f"hidden by the rule that ignores {reveal_invisible(describe_ignore_rule(change.ignored_by))}"
    return "hidden by an ignore rule"


def _include_buttons(report: WhyReport) -> Json | None:
    """Offer `whole page` if it would help, and a button for each ignore rule, first those that hid a change."""
    mandate = report.mandate
    present = list(map(rule_text, mandate.spec.ignore)) if mandate.active else []
    used = [rule_text(row.change.ignored_by or "") for row in report.ignored_changes]
    rules = list(dict.fromkeys(rule for rule in (*used, *present) if rule in present))
    skipped_surroundings = any(row.change.noise_kind == "surroundings" for row in report.ignored_changes)
    offers_whole_page = skipped_surroundings and mandate.active and not (mandate.spec.whole_page or mandate.spec.select)
    return button_row(
        command_button("Watch the whole page", f"edit {mandate.id} whole page") if offers_whole_page else None,
        *(
            command_button(
                f"Stop ignoring “{reveal_invisible(rule)}”",
                f"edit {mandate.id} unignore {escape_mrkdwn(quote_text(rule))}",
            )
            for rule in rules[:MAX_UNIGNORE_BUTTONS]
        ),
    )


def _describe_digest_outcome(report: WhyReport, row: ChangeRow) -> str:
    channel, digest = report.digest_by_change.get(row.id or 0, (report.mandate.channel, report.digest))
    is_built = digest and digest.since and row.settled_at and row.settled_at <= digest.since
    if channel != report.mandate.channel:  # the old channel is not named, since it may be private
        state = "has since been built" if is_built else "is still to come"
        return f"kept for the digest of the channel that it posted to at the time, which {state}"
    return "kept for a digest, which has since been built" if is_built else "kept for the next digest"


def _describe_outcome(report: WhyReport, row: ChangeRow) -> str:
    condition = report.mandate.spec.condition
    match row.fate:
        case "told":
            return "reported, since the model was not sure" if row.verdict and row.verdict.is_unsure else "reported"
        case "proposed":
            return "sent to the gate as a proposal, in place of an alert"
        case "kept":
            return _describe_digest_outcome(report, row)
        case "filtered" if report.mandate.spec.test == "added" and row.change.kind == "gone":
            return "no alert: an item's going is told only in the thread of its alert or card"
        case "filtered" if any(sent.kind == "cleared" and sent.created_at == row.at for sent in report.messages):
            return "no alert: the condition stopped holding, which is told in the thread of its alert"
        case "filtered" if condition:
            flapped = any(queued.kind == "flaps" for queued in report.messages)
            flapping_note = ", or the watch was flapping" if flapped else ""
            return f"not reported: it did not make the condition true{flapping_note}"
        case "filtered":
            return "not reported: a filter left it out, or the watch was flapping"
        case "silent":
            return "not reported: the model saw no reason to"
        case "waiting":
            default_reason = "the model's batch is not back yet" if row.job else "the model has not been asked yet"
            return f"not yet judged: {_clean_untrusted(row.error) or default_reason}"
        case "abandoned":
            return f"not yet judged, and I have stopped asking: {_clean_untrusted(row.error)}"


def _delivery_lines(report: WhyReport) -> list[Json | None]:
    lines = []
    for row in report.messages:
        prefix = f"{report.local_time(row.created_at)} · {_MESSAGE_LABELS.get(row.kind, 'notice')} · "
        lines.append(line(prefix, *trusted_markup(_describe_delivery(report, row))))
    lines += [line(f"Card: {card.proposal.action.heading()} · ", *card_status(card)) for card in report.cards]
    if report.relay_error is not None:
        lines.append(line(f"⚠️ A proposal has not reached the gate yet: {_clean_untrusted(report.relay_error)}."))
    if report.digest_error is not None:
        cause = trusted_markup(f" has not arrived: {_describe_error(report.digest_error)}. I keep trying.")
        lines.append(line("⚠️ The digest in ", *channel_mention(report.mandate.channel), *cause))
    return lines


def _describe_delivery(report: WhyReport, row: Outbox) -> str:
    held = row.key in report.held_keys
    if row.due_at is None:
        if row.error:
            return f"⚠️ dropped: {_describe_error(row.error)}"
        return "✅ arrived after quiet hours" if held else "✅ arrived"
    if held and not row.failures and row.due_at > report.now:
        return f"🌙 held back by quiet hours until {report.local_time(row.due_at)}"
    if row.error:
        return f"⚠️ has not arrived: {_describe_error(row.error)}. The next try is {report.local_time(row.due_at)}"
    return "on its way"


def _next_steps(report: WhyReport) -> list[str]:
    watch = report.watch
    digest = report.digest
    hours = report.quiet_hours
    id_ = report.mandate.id
    steps = []
    if watch is None or watch.state == "ended" or not report.mandate.active:
        steps.append("No more checks: it has ended.")
    elif not report.worker_alive:
        steps.append(NO_WORKER_TEXT)
    elif watch.planned_at is None:
        steps.append(f"No check until `/watch resume {id_}`.")
    else:
        verb = "resume" if watch.state == "paused" else "check"
        when = f"{report.local_time(watch.planned_at)}, {_next_check_reason(watch)}"
        steps.append(f"A check on {when}. `/watch {verb} {id_}` checks it now.")
    if watch and watch.judge_at and report.outcome_counts.get("waiting"):
        steps.append(f"The next judging run on {report.local_time(watch.judge_at)}.")
    if report.outcome_counts.get("abandoned") and report.mandate.active:
        steps.append(f"`/watch edit {id_} …` asks the model again.")
    if digest and digest.timetable and digest.next_at:
        steps.append(f"The digest on {report.local_time(digest.next_at)}.")
    if hours:
        steps.append(f"Quiet hours from {hours.start:%H:%M} to {hours.end:%H:%M}, {hours.zone} time.")
    return steps


def _next_check_reason(watch: Watch) -> str:
    if watch.state == "paused":
        return "when the snooze ends"
    if watch.planned_at != watch.next_check_at:
        return "later than its schedule says"
    return f"after {pluralise(watch.failures, 'failure')} in a row" if watch.failures else "as scheduled"


def _describe_error(code: str) -> str:
    """Explain a delivery error. The worker can write the code, so markup that could mention someone is removed."""
    return _SLACK_ERROR_HINTS.get(code) or re.sub("[<>`]", "", _clean_untrusted(code))


def _clean_untrusted(text: str) -> str:
    return shorten(reveal_invisible(text), 300).rstrip(".")
