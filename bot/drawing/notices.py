"""Notices: messages about Watchgate's own state."""

from bot.drawing.blocks import (
    Inline,
    Rendered,
    bold,
    button_row,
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
)
from bot.drawing.confirmations import render_confirmation
from bot.drawing.judgement import render_unjudged
from bot.drawing.lengths import format_rough_duration
from bot.drawing.steering import _render_changed_by_other, _render_channel_setting
from bot.drawing.watches import change_quote, watch_name, watch_title
from shared.mandates import Mandate
from shared.outbox import (
    ChannelSettingNotice,
    ConditionCleared,
    Confirmation,
    ConnectionNotice,
    ControlNotice,
    FlappingEnded,
    FlappingStarted,
    IdleQuestion,
    Notice,
    TextNotice,
    UnjudgedNotice,
    WatchEnded,
    WatchFailing,
    WatchRecovered,
)
from shared.parcels import GateNotice
from shared.text import pluralise, reveal_invisible, shorten


def render_notice(mandate: Mandate, notice: Notice) -> Rendered:
    zone, watch = mandate.spec.zone, watch_title(mandate)
    match notice:
        case Confirmation():
            return render_confirmation(mandate, notice)
        case WatchFailing():
            return render(
                paragraph("⚠️ I cannot check ", *watch, f": {_clean_untrusted(notice.cause)}"),
                footnote(
                    f"Failing since {format_time(notice.since, zone)}. I keep trying, and will say when it works again."
                ),
            )
        case WatchRecovered():
            return render(
                paragraph("✅ I can check ", *watch, f" again. It had failed since {format_time(notice.since, zone)}.")
            )
        case ConditionCleared():
            after = format_rough_duration(notice.at - notice.since)
            return render(
                rich_text(line("✅ ", *watch, f" is OK again after {after}."), quote(_clean_untrusted(notice.reading)))
            )
        case FlappingStarted():
            flapping = f" is flapping: it has flipped {notice.flips} times within an hour."
            return render(paragraph("🔁 ", *watch, flapping, " I will sum up further flips once it has settled."))
        case FlappingEnded():
            flips = f"after {pluralise(notice.flips, 'more flip')}" if notice.flips else "with no more flips"
            return render(
                rich_text(
                    line("🔁 ", *watch, f" has settled {flips}, and reads:"), quote(_clean_untrusted(notice.reading))
                )
            )
        case UnjudgedNotice():
            return render_unjudged(mandate, notice)
        case ConnectionNotice(cause=""):
            return render(paragraph(f"✅ The connection “{mandate.spec.using}” works again, and its watches go on."))
        case ConnectionNotice():
            return render(
                paragraph(
                    f"⚠️ The watches that use the connection “{mandate.spec.using}” are paused: {_clean_untrusted(notice.cause)}"
                ),
                footnote(
                    "Tell the operator. They resume by themselves when it is mended, and tell what came meanwhile."
                ),
            )
        case TextNotice():
            return render(paragraph("ℹ️ ", *watch, f": {_clean_untrusted(notice.text)}"))
        case IdleQuestion():
            asked = "? Nobody has touched it for 90 days. It keeps running unless you end it."
            return render(
                paragraph("❔ ", user_mention(mandate.owner), ", do you still need ", *watch, asked),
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
                    f": {_clean_untrusted(notice.reason)}",
                ),
                footnote("Send it again when that is mended. `/watch help` has examples."),
            )
        case WatchEnded():
            return _render_ended(mandate, notice.reason)


def render_gate_notice(mandate: Mandate, notice: GateNotice) -> Rendered:
    cause, who, watch = _clean_untrusted(notice.cause), user_mentions(notice.people), watch_title(mandate)
    parts: list[Inline]
    match notice.kind:
        case "ended":
            return _render_ended(mandate, notice.cause)
        case "part":
            number, total = notice.part or (1, 1)
            return render(rich_text(line(bold(f"What it sends, part {number} of {total}")), code_block(notice.cause)))
        case "overtaken":
            parts = ["ℹ️ ", *watch, f" changed, but I made no card, since it has changed again: “{cause}”. It had read:"]
        case "reminder":
            parts = ["⏳ ", *who, ", this card of ", *watch, " still waits for a decision."]
        case "not done":
            parts = ["❌ ", *who, ", an approved action of ", *watch, " was ", bold("not done"), f". {cause}"]
        case "unknown":
            parts = ["❓ ", *who, ", it is ", bold("unknown"), " whether an action of ", *watch, f" happened. {cause}"]
            parts.append(" Check at the destination, then answer on the card. I will not try again by myself.")
        case "refused":
            parts = [
                "⛔ ",
                user_mention(mandate.owner),
                ", the gate refused a proposal of ",
                *watch,
                f". {cause} Nothing was done.",
            ]
        case "remembered":
            parts = ["🚫 ", *watch, " changed, but I did not propose again what ", *who, " rejected."]
            parts.append(cause and f" The reason was: {cause}")
        case "queued":
            parts = ["⏸ A card of ", *watch, f" is queued: its approvers have had their {cause} cards for the day. "]
            parts += trusted_markup("It will be posted when they have room; `/watch log` shows what waits.")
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


def _clean_untrusted(text: str) -> str:
    return shorten(reveal_invisible(text), 600)
