"""Renders notices: confirmations, failures and recoveries, other people's edits, and the gate's notices."""

import re

from bot.grammar.writer import quote_text
from bot.views.alerts import render_rule_offer
from bot.views.blocks import (
    Inline,
    Json,
    Rendered,
    bold,
    button_row,
    channel_mention,
    code_block,
    command_button,
    footnote,
    format_time,
    line,
    link,
    paragraph,
    quote,
    render,
    rich_text,
    trusted_markup,
    user_mention,
    user_mentions,
    with_code,
)
from bot.views.cards import describe_follow
from bot.views.llm import render_unjudged
from bot.views.recoveries import render_recovery
from bot.views.watches import change_quote, labelled_line, spec_lines, watch_name, watch_title, watch_titles
from shared.jobs.outbox import (
    ChannelSettingNotice,
    ConditionCleared,
    Confirmation,
    ConnectionNotice,
    ControlNotice,
    FlappingEnded,
    FlappingStarted,
    IdleQuestion,
    ItemsGone,
    Notice,
    RuleOffer,
    TextNotice,
    UnjudgedNotice,
    WatchEnded,
    WatchFailing,
    WatchRecovered,
)
from shared.protocol.mandates import Mandate
from shared.protocol.messages import GateNotice
from shared.slack import escape_mrkdwn
from shared.tables.watches import CheckRow
from shared.text import pluralise, reveal_invisible, shorten
from shared.watches import Spec

MAX_LISTED_FAILURES = 30

# A status feed edits one item as an incident develops, so it is watched `with edits`.
_INCIDENTS = re.compile("status|incident|outage", re.IGNORECASE)


def render_confirmation(mandate: Mandate, confirmation: Confirmation) -> Rendered:
    """Confirm a new or edited watch: how it was understood, and what its first check read."""
    spec = mandate.spec
    if confirmation.failure:
        failure = _explanation(confirmation.failure)
        promise = () if confirmation.sign_in_refused else (" I will keep trying.",)
        reading_lines = [labelled_line("⚠️ Could not check yet", *failure, *promise)]
    else:
        reading_lines = [line(bold("Now reads:")), quote(shorten(confirmation.reading, 600))]
    watching = "✏️ Now watching " if confirmation.edited else "👀 Watching "
    try_button = None
    if spec.rule and not confirmation.failure:
        try_button = command_button("Try the rule now", f"try {mandate.id}")
    return render(
        rich_text(
            line(
                watching,
                *watch_title(mandate),
                " for ",
                user_mention(mandate.owner),
                ".",
                _already_met_note(spec) if confirmation.holds else None,
            ),
            *reading_lines,
        ),
        rich_text(
            *spec_lines(mandate), labelled_line("Next check", format_time(confirmation.next_check_at, spec.zone))
        ),
        _frame_warning(mandate, confirmation.frame),
        _next_page_warning(mandate) if confirmation.has_next_page else None,
        *_feed_suggestion(mandate, confirmation.feed),
        button_row(try_button),
        footnote(f"`/watch check {mandate.id}` checks it now, and `/watch delete {mandate.id}` ends it."),
    )


def render_new_watches(mandates: list[Mandate], first_checks: dict[int, CheckRow]) -> Rendered:
    failed = [
        mandate for mandate in mandates if mandate.id in first_checks and first_checks[mandate.id].outcome == "failed"
    ]
    waiting = [mandate for mandate in mandates if mandate.id not in first_checks]
    succeeded = [mandate for mandate in mandates if mandate not in (*failed, *waiting)]
    failed_ids = ", ".join(str(mandate.id) for mandate in failed)
    failure_hint = f"I could not check these, and will keep trying. To end them: `/watch delete {failed_ids}`"
    return render(
        rich_text(
            line(f"👀 Watching {pluralise(len(mandates), 'source')} for ", user_mention(mandates[0].owner), "."),
            *spec_lines(mandates[0], with_source=False),
        ),
        rich_text(
            *(
                line(
                    "⚠️ ", *watch_title(mandate), f": {shorten(reveal_invisible(first_checks[mandate.id].detail), 200)}"
                )
                for mandate in failed[:MAX_LISTED_FAILURES]
            )
        ),
        footnote(failure_hint) if failed else None,
        rich_text(
            labelled_line("Checked successfully", ", ".join(f"#{mandate.id}" for mandate in succeeded))
            if succeeded
            else None,
            labelled_line("Not checked yet", ", ".join(f"#{mandate.id}" for mandate in waiting)) if waiting else None,
        ),
        footnote(f"`/watch show {mandates[0].id}` shows what one of them reads."),
    )


def render_new_owner(mandates: list[Mandate]) -> Rendered:
    return render(
        rich_text(line("🤝 ", user_mention(mandates[0].owner), " now owns ", *watch_titles(mandates), ".")),
        footnote(f"`/watch list` lists them all, and `/watch show {mandates[0].id}` shows what one of them does."),
    )


def _already_met_note(spec: Spec) -> str | None:
    if spec.test != "drops":
        return " The condition already holds. I will alert you the next time it becomes true."
    return " The condition already holds, so any drop counts." if spec.condition and spec.condition.number else None


def _frame_warning(mandate: Mandate, frame: str | None) -> Json | None:
    if not frame:
        return None
    return rich_text(
        line("⚠️ Part of this page is in a frame, which I do not read: ", link(frame)),
        line("If it holds what you care about, watch that address instead."),
    )


def _next_page_warning(mandate: Mandate) -> Json | None:
    return footnote(f"⚠️ I read only the first page of this list. `/watch edit {mandate.id} all pages` reads them all.")


def _feed_suggestion(mandate: Mandate, feed: str | None) -> list[Json | None]:
    spec = mandate.spec
    feed_link = link(feed)
    if not isinstance(feed_link, dict) or spec.select or spec.then or spec.test not in (None, "contains"):
        return []
    edits = " with edits" if _INCIDENTS.search(feed_link["url"]) else ""
    use_button = command_button(
        "Watch the feed instead", f"edit {mandate.id} {escape_mrkdwn(quote_text(feed_link['url']))}{edits}"
    )
    return [
        rich_text(line("This page offers a feed, which reports new items more reliably: ", feed_link)),
        button_row(use_button),
    ]


def _render_changed_by_other(mandate: Mandate, notice: ControlNotice) -> Rendered:
    numbers = ", ".join(map(str, [mandate.id, *notice.others]))
    watches: list[Inline] = ["watches " if notice.others else "watch ", *watch_title(mandate)]
    watches += [f", #{id_}" for id_ in notice.others]
    icon, verb, hint = {
        "paused": ("⏸", "paused", f"Nothing is checked until `/watch resume {numbers}`."),
        "snoozed": ("💤", "snoozed", f"`/watch resume {numbers}` ends the snooze."),
        "resumed": ("▶️", "resumed", ""),
        "deleted": ("🏁", "deleted", f"`/watch why {mandate.id}` still shows its settings and history."),
        "edited": ("✏️", "edited", f"`/watch show {mandate.id}` shows the new settings."),
        "moved": ("➡️", "moved", f"`/watch show {mandate.id}` shows the new settings."),
        "gave": ("🤝", "gave", ""),
        "cleared": ("🧹", "cleared the memory of", ""),
    }[notice.action]
    detail: list[Inline] = []
    if notice.until:
        detail = [f" until {format_time(notice.until, mandate.spec.zone)}"]
    elif notice.to:
        detail = [" to ", user_mention(notice.to)] if notice.action == "gave" else [" to ", *channel_mention(notice.to)]
    return render(
        paragraph(
            f"{icon} ",
            user_mention(mandate.owner),
            ": ",
            user_mention(notice.by),
            f" {verb} your ",
            *watches,
            *detail,
            ".",
        ),
        footnote(hint) if hint else None,
    )


def _render_channel_setting(notice: ChannelSettingNotice) -> Rendered:
    if notice.setting == "digest":
        icon = "☀️"
        change = f"set this channel's digest to {notice.value}"
    else:
        icon = "🌙"
        change = f"set this channel's quiet hours, in which most alerts wait, to {notice.value}"
    if not notice.value:
        change = f"turned off this channel's {notice.setting}"
    return render(paragraph(f"{icon} ", *user_mentions(notice.owners), ": ", user_mention(notice.by), f" {change}."))


def render_notice(mandate: Mandate, notice: Notice) -> Rendered:
    zone = mandate.spec.zone
    watch = watch_title(mandate)
    match notice:
        case Confirmation():
            return render_confirmation(mandate, notice)
        case WatchFailing():
            return render(
                paragraph("⚠️ I cannot check ", *watch, ": ", *_explanation(notice.cause)),
                footnote(
                    f"Failing since {format_time(notice.since, zone)}. I will keep trying, and say when it works again."
                ),
            )
        case WatchRecovered():
            return render(
                paragraph("✅ I can check ", *watch, f" again. It had failed since {format_time(notice.since, zone)}.")
            )
        case ConditionCleared():
            return render_recovery(mandate, notice.at - notice.since, [notice.reading])
        case ItemsGone():
            return render_recovery(mandate, notice.at - (notice.since or notice.at), list(notice.items.values()))
        case FlappingStarted():
            flapping = f" is flapping: it has flipped {notice.flips} times within an hour."
            return render(paragraph("🔁 ", *watch, flapping, " I will summarise further flips once it has settled."))
        case FlappingEnded():
            flips = f"after {pluralise(notice.flips, 'more flip')}" if notice.flips else "with no more flips"
            return render(
                rich_text(
                    line("🔁 ", *watch, f" has settled {flips}, and reads:"), quote(_clean_untrusted(notice.reading))
                )
            )
        case RuleOffer():
            return render_rule_offer(mandate, notice)
        case UnjudgedNotice():
            return render_unjudged(mandate, notice)
        case ConnectionNotice(cause=""):
            return render(
                paragraph(f"✅ The connection “{mandate.spec.using}” works again, and its watches have resumed.")
            )
        case ConnectionNotice():
            paused = f"⚠️ The watches that use the connection “{mandate.spec.using}” are paused: "
            return render(
                paragraph(paused, *_explanation(notice.cause)),
                footnote("Tell the operator. Once it is fixed, they resume by themselves and report what they missed."),
            )
        case TextNotice():
            return render(paragraph("ℹ️ ", *watch, ": ", *_explanation(notice.text)))
        case IdleQuestion():
            explanation = "? Nobody has touched it for 90 days. It keeps running unless you end it."
            return render(
                paragraph("❔ ", user_mention(mandate.owner), ", do you still need ", *watch, explanation),
                button_row(
                    command_button("Keep it", f"keep {mandate.id}"), command_button("End it", f"delete {mandate.id}")
                ),
            )
        case ControlNotice():
            return _render_changed_by_other(mandate, notice)
        case ChannelSettingNotice():
            return _render_channel_setting(notice)
        case WatchEnded(started=False):
            source = link(mandate.spec.link, shorten(reveal_invisible(watch_name(mandate.spec)), 200))
            return render(
                paragraph(
                    "⚠️ ",
                    user_mention(mandate.owner),
                    ", I did not set up a watch on ",
                    source,
                    ": ",
                    *_explanation(notice.reason),
                ),
                footnote("Send it again once that is fixed. `/watch help` has examples."),
            )
        case WatchEnded():
            return _render_ended(mandate, notice.reason)


def render_gate_notice(mandate: Mandate, notice: GateNotice) -> Rendered:
    cause = _clean_untrusted(notice.cause)
    people = user_mentions(notice.people)
    watch = watch_title(mandate)
    parts: list[Inline]
    match notice.kind:
        case "ended":
            return _render_ended(mandate, notice.cause)
        case "cleared":
            return render_recovery(mandate, notice.lasted, [notice.cause])
        case "part":
            number, total = notice.part or (1, 1)
            return render(rich_text(line(bold(f"What it sends, part {number} of {total}")), code_block(notice.cause)))
        case "overtaken":
            parts = [
                "ℹ️ ",
                *watch,
                f" changed, but I made no card, since it has changed again: “{cause}”. The earlier reading was:",
            ]
        case "followed":
            assert notice.follow
            parts = [*describe_follow(notice.follow, mandate.spec.zone), f"\n{cause}, for ", *watch]
            parts += [" · ", *people] if notice.people else []
        case "reminder":
            parts = ["⏳ ", *people, ", this card of ", *watch, " is still waiting for a decision."]
        case "not done":
            parts = [
                "❌ ",
                *people,
                ", an approved action of ",
                *watch,
                " was ",
                bold("not done"),
                ". ",
                *with_code(cause),
            ]
        case "unknown":
            parts = [
                "❓ ",
                *people,
                ", it is ",
                bold("unknown"),
                " whether an action of ",
                *watch,
                f" happened. {cause}",
            ]
            parts.append(" Check at the destination, then answer on the card. I will not try again by myself.")
        case "refused":
            parts = [
                "⛔ ",
                user_mention(mandate.owner),
                ", the gate refused a proposal of ",
                *watch,
                *with_code(f". {cause} Nothing was done."),
            ]
        case "remembered":
            parts = ["🚫 ", *watch, " changed, but I did not propose again what ", *people, " rejected."]
            parts.append(cause and f" The reason was: {cause}")
        case "queued":
            parts = [
                "⏸ A card of ",
                *watch,
                f" is queued: its approvers have reached their limit of {cause} cards a day. ",
            ]
            parts += trusted_markup("It will be posted when the limit allows; `/watch log` shows what is waiting.")
    rows = notice.evidence.rows() if notice.evidence else []
    quotes = (
        change_quote(_clean_untrusted(old), _clean_untrusted(new), None, _clean_untrusted(heading))
        for heading, old, new in rows
    )
    return render(rich_text(line(*parts), *quotes))


def _render_ended(mandate: Mandate, reason: str) -> Rendered:
    return render(
        paragraph(
            f"🏁 {mandate.spec.noun.capitalize()} ", *watch_title(mandate), f" has ended: {_clean_untrusted(reason)}."
        )
    )


def _explanation(text: str) -> list[Inline]:
    return with_code(_clean_untrusted(text))


def _clean_untrusted(text: str) -> str:
    return shorten(reveal_invisible(text), 600)
