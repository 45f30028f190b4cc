"""Notices: messages about Watchgate's own state."""

from bot.drawing.blocks import (
    Drawn,
    Part,
    body,
    bold,
    buttons,
    command_button,
    drawn,
    footnote,
    line,
    link,
    moment,
    people,
    prose,
    quote,
    say,
    user,
    verbatim,
)
from bot.drawing.confirmations import draw_confirmation
from bot.drawing.judgement import draw_unjudged
from bot.drawing.lengths import how_long
from bot.drawing.steering import draw_channel_setting, draw_steered
from bot.drawing.watches import name_of, old_to_new, title
from shared.mandates import Mandate
from shared.outbox import (
    ChannelSetting,
    Cleared,
    Confirmation,
    ConnectionNews,
    Ended,
    Failing,
    Flaps,
    Notice,
    Question,
    Recovered,
    Remark,
    Settled,
    Steered,
    Unjudged,
)
from shared.parcels import GateNotice
from shared.text import count, shorten, visible


def draw_notice(mandate: Mandate, notice: Notice) -> Drawn:
    zone, watch = mandate.spec.zone, title(mandate)
    match notice:
        case Confirmation():
            return draw_confirmation(mandate, notice)
        case Failing():
            return drawn(
                say("⚠️ I cannot check ", *watch, f": {_cause(notice.cause)}"),
                footnote(
                    f"Failing since {moment(notice.since, zone)}. I keep trying, and will say when it works again."
                ),
            )
        case Recovered():
            return drawn(say("✅ I can check ", *watch, f" again. It had failed since {moment(notice.since, zone)}."))
        case Cleared():
            after = how_long(notice.at - notice.since)
            return drawn(body(line("✅ ", *watch, f" is OK again after {after}."), quote(_cause(notice.reading))))
        case Flaps():
            flapping = f" is flapping: it has flipped {notice.flips} times within an hour."
            return drawn(say("🔁 ", *watch, flapping, " I will sum up further flips once it has settled."))
        case Settled():
            flips = f"after {count(notice.flips, 'more flip')}" if notice.flips else "with no more flips"
            return drawn(body(line("🔁 ", *watch, f" has settled {flips}, and reads:"), quote(_cause(notice.reading))))
        case Unjudged():
            return draw_unjudged(mandate, notice)
        case ConnectionNews(cause=""):
            return drawn(say(f"✅ The connection “{mandate.spec.using}” works again, and its watches go on."))
        case ConnectionNews():
            return drawn(
                say(f"⚠️ The watches that use the connection “{mandate.spec.using}” are paused: {_cause(notice.cause)}"),
                footnote(
                    "Tell the operator. They resume by themselves when it is mended, and tell what came meanwhile."
                ),
            )
        case Remark():
            return drawn(say("ℹ️ ", *watch, f": {_cause(notice.text)}"))
        case Question():
            asked = "? Nobody has touched it for 90 days. It keeps running unless you end it."
            return drawn(
                say("❔ ", user(mandate.owner), ", do you still need ", *watch, asked),
                buttons(
                    command_button("Keep it", f"keep {mandate.id}"), command_button("End it", f"delete {mandate.id}")
                ),
            )
        case Steered():
            return draw_steered(mandate, notice)
        case ChannelSetting():
            return draw_channel_setting(notice)
        case Ended(started=False):
            source = link(mandate.spec.link, shorten(visible(name_of(mandate.spec)), 200))
            return drawn(
                say("⚠️ ", user(mandate.owner), ", I did not set up a watch on ", source, f": {_cause(notice.reason)}"),
                footnote("Send it again when that is mended. `/watch help` has examples."),
            )
        case Ended():
            return _ended(mandate, notice.reason)


def draw_gate_notice(mandate: Mandate, notice: GateNotice) -> Drawn:
    cause, who, watch = _cause(notice.cause), people(notice.people), title(mandate)
    parts: list[Part]
    match notice.kind:
        case "ended":
            return _ended(mandate, notice.cause)
        case "part":
            number, total = notice.part or (1, 1)
            return drawn(body(line(bold(f"What it sends, part {number} of {total}")), verbatim(notice.cause)))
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
                user(mandate.owner),
                ", the gate refused a proposal of ",
                *watch,
                f". {cause} Nothing was done.",
            ]
        case "remembered":
            parts = ["🚫 ", *watch, " changed, but I did not propose again what ", *who, " rejected."]
            parts.append(cause and f" The reason was: {cause}")
        case "queued":
            parts = ["⏸ A card of ", *watch, f" is queued: its approvers have had their {cause} cards for the day. "]
            parts += prose("It will be posted when they have room; `/watch log` shows what waits.")
    rows = notice.evidence.rows() if notice.evidence else []
    quotes = (old_to_new(_cause(old), _cause(new), None, _cause(heading)) for heading, old, new in rows)
    return drawn(body(line(*parts), *quotes))


def _ended(mandate: Mandate, reason: str) -> Drawn:
    return drawn(say(f"🏁 {mandate.spec.noun.capitalize()} ", *title(mandate), f" has ended: {_cause(reason)}."))


def _cause(text: str) -> str:
    return shorten(visible(text), 600)
