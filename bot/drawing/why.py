"""Why a watch told, or kept silent."""

import re

from bot.drawing.accounts import Account
from bot.drawing.blocks import (
    Drawn,
    Json,
    body,
    bold,
    buttons,
    command_button,
    drawn,
    line,
    place,
    prose,
    quote,
    styled,
    user,
)
from bot.drawing.cards import status
from bot.drawing.charts import chart
from bot.drawing.health import NO_WORKER, health
from bot.drawing.watches import old_to_new, terms, title
from bot.sentences.writer import quoted
from shared.ignore_rules import describe, text_of_rule
from shared.slack import escape
from shared.tables import ChangeRow, Fate, Outbox, Watch
from shared.text import count, shorten, visible

MOST_BUTTONS = 10

_FATES: dict[Fate, str] = {
    "told": "told",
    "proposed": "proposed",
    "kept": "kept for the digest",
    "filtered": "filtered out",
    "silent": "judged not worth telling",
}
_MENDING = {
    "is_archived": "the channel is archived",
    "not_in_channel": "I am not in the channel; `/invite @Watchgate` there",
    "channel_not_found": "I cannot see the channel; `/invite @Watchgate` there",
    "no_answer": "Slack does not answer",
}


def draw_why(account: Account, awaits_owner: bool = False) -> Drawn:
    """`awaits_owner` says that its messages are held until its owner allows their audience."""
    mandate, watch, bars = account.mandate, account.watch, chart(account.history, account.zone)
    state = health(watch, account.waiting, account.zone, awaits_owner) if mandate.active else "🏁 ended"
    ran = [
        line(f"{account.at(one.at)} · {one.outcome}", one.detail and f" · {_foreign(one.detail)}")
        for one in account.checks
    ]
    return drawn(
        body(line(*title(mandate), " of ", user(mandate.owner), f" · {state}"), *terms(mandate)),
        _part("What ran", *ran or [line("No check yet.")]),
        _part("What it last read", quote(shorten(watch.reading, 400))) if watch and watch.reading else None,
        _part("History", bars) if bars else None,
        _part("What changed, and what became of it", *_changes(account)),
        _part("What its ignore rules hid", *_hidden(account)) if account.hidden else None,
        _unignore_buttons(account),
        _part("Whether it arrived", *_arrivals(account) or [line("I have had nothing to send.")]),
        _part("What comes next", *(line(*prose(sentence)) for sentence in _next(account))),
    )


def _part(heading: str, *lines: Json | None) -> Json | None:
    return body(line(bold(heading)), *lines)


def _changes(account: Account) -> list[Json | None]:
    if not account.fates:
        return [line(_no_changes(account))]
    counts = [f"{account.fates[fate]:,} {words}" for fate, words in _FATES.items() if fate in account.fates]
    counts += [f"{account.waiting:,} not yet judged ({_foreign(account.unjudged)})"] * bool(account.waiting)
    total = sum(account.fates.values())
    latest = f" The latest {len(account.changes)}:" if total > len(account.changes) > 0 else ""
    lines = [line(f"{count(total, 'change')}: {', '.join(counts)}.{latest}")]
    for row in account.changes:
        change, reason = row.change, row.verdict and _foreign(row.verdict.reason)
        lines += [
            line(f"{account.at(row.at)} · {_fate(account, row)}."),
            old_to_new(shorten(change.old, 200), shorten(change.new, 200), None, shorten(change.title, 200)),
            quote(bold("The model: "), styled(reason, "italic")) if reason else None,
        ]
    return lines


def _no_changes(account: Account) -> str:
    if account.hidden:
        return "Nothing has changed but what it ignores."
    if account.moved_at:
        return "Nothing has changed since it moved here."
    read = account.watch and account.watch.cursor
    return "Nothing has changed since the baseline, which is never told." if read else "Nothing yet."


def _hidden(account: Account) -> list[Json | None]:
    lines = []
    for row in account.hidden:
        change = row.change
        rule = (
            f"the rule that ignores {visible(describe(change.ignored_by))}" if change.ignored_by else "an ignore rule"
        )
        lines += [
            line(f"{account.at(row.at)} · not told: hidden by {rule}."),
            old_to_new(shorten(change.old, 200), shorten(change.new, 200), None, shorten(change.title, 200)),
        ]
    return lines


def _unignore_buttons(account: Account) -> Json | None:
    """One for each rule, and first for those that hid what is shown."""
    mandate = account.mandate
    present = list(map(text_of_rule, mandate.spec.ignore)) if mandate.active else []
    used = [text_of_rule(row.change.ignored_by or "") for row in account.hidden]
    rules = list(dict.fromkeys(rule for rule in (*used, *present) if rule in present))
    return buttons(
        *(
            command_button(f"Stop ignoring “{visible(rule)}”", f"edit {mandate.id} unignore {escape(quoted(rule))}")
            for rule in rules[:MOST_BUTTONS]
        )
    )


def _kept(account: Account, row: ChangeRow) -> str:
    channel, digest = account.kept_for.get(row.id or 0, (account.mandate.channel, account.digest))
    made = digest and digest.since and row.settled_at and row.settled_at <= digest.since
    if channel != account.mandate.channel:  # it is not named, since it may be private
        state = "has been made since" if made else "is still to come"
        return f"kept for the digest of the channel that it told in then, which {state}"
    return "kept for a digest, which has been made since" if made else "kept for the next digest"


def _fate(account: Account, row: ChangeRow) -> str:
    condition = account.mandate.spec.condition
    match row.fate:
        case "told":
            return "told, since the model was not sure" if row.verdict and row.verdict.unsure else "told"
        case "proposed":
            return "sent to the gate as a proposal, in place of an alert"
        case "kept":
            return _kept(account, row)
        case "filtered" if condition:
            flapped = any(one.message.startswith('{"kind":"flaps"') for one in account.messages)
            return f"not told: it did not make the condition true{', or the watch was flapping' * flapped}"
        case "filtered":
            return "not told: a filter left it out, or the watch was flapping"
        case "silent":
            return "not told: the model saw no reason to"
        case "waiting":
            usual = "the model's batch is not back yet" if row.job else "the model has not had its turn yet"
            return f"not yet judged: {_foreign(row.error) or usual}"
        case "abandoned":
            return f"not yet judged, and I have stopped asking: {_foreign(row.error)}"


def _arrivals(account: Account) -> list[Json | None]:
    lines = []
    for row in account.messages:
        kind = re.match(r'\{"kind":"(alert|confirmation)"', row.message)
        what = f"{account.at(row.created_at)} · {kind[1] if kind else 'notice'} · "
        lines.append(line(what, *prose(_state(account, row))))
    lines += [line(f"Card: {card.proposal.action.intent()} · ", *status(card)) for card in account.cards]
    if account.relay_error is not None:
        lines.append(line(f"⚠️ A proposal has not reached the gate yet: {_foreign(account.relay_error)}."))
    if account.digest_error is not None:
        cause = prose(f" has not arrived: {_error(account.digest_error)}. I keep trying.")
        lines.append(line("⚠️ The digest in ", *place(account.mandate.channel), *cause))
    return lines


def _state(account: Account, row: Outbox) -> str:
    held = row.key in account.held
    if row.due_at is None:
        return f"⚠️ dropped: {_error(row.error)}" if row.error else f"✅ arrived{' after quiet hours' * held}"
    if held and not row.failures and row.due_at > account.now:
        return f"🌙 held back by quiet hours until {account.at(row.due_at)}"
    if row.error:
        return f"⚠️ has not arrived: {_error(row.error)}. The next try is {account.at(row.due_at)}"
    return "on its way"


def _next(account: Account) -> list[str]:
    watch, digest, hours, id_ = account.watch, account.digest, account.hours, account.mandate.id
    said = []
    if watch is None or watch.state == "ended" or not account.mandate.active:
        said.append("No more checks: it has ended.")
    elif not account.worker:
        said.append(NO_WORKER)
    elif watch.planned_at is None:
        said.append(f"No check until `/watch resume {id_}`.")
    else:
        verb = "resume" if watch.state == "paused" else "check"
        said.append(f"A check on {account.at(watch.planned_at)}, {_why_then(watch)}. `/watch {verb} {id_}` looks now.")
    if watch and watch.judge_at and account.fates.get("waiting"):
        said.append(f"The model's next turn on {account.at(watch.judge_at)}.")
    if account.fates.get("abandoned") and account.mandate.active:
        said.append(f"`/watch edit {id_} …` has the model asked again.")
    if digest and digest.timetable and digest.next_at:
        said.append(f"The digest on {account.at(digest.next_at)}.")
    if hours:
        said.append(f"Quiet hours from {hours.start:%H:%M} to {hours.end:%H:%M}, {hours.zone} time.")
    return said


def _why_then(watch: Watch) -> str:
    if watch.state == "paused":
        return "as the snooze ends"
    if watch.planned_at != watch.next_check_at:
        return "later than its schedule says"
    return f"after {count(watch.failures, 'failure')} in a row" if watch.failures else "by its schedule"


def _error(code: str) -> str:
    """The worker can write this, so it is given no way to mention anyone."""
    return _MENDING.get(code) or re.sub("[<>`]", "", _foreign(code))


def _foreign(text: str) -> str:
    return shorten(visible(text), 300).rstrip(".")
