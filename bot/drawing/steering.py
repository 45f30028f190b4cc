"""Notices that somebody changed another person's watch, or a channel's digest or quiet hours."""

from bot.drawing.blocks import Drawn, Part, drawn, footnote, moment, people, place, say, user
from bot.drawing.watches import title
from shared.mandates import Mandate
from shared.outbox import ChannelSetting, Steered


def draw_steered(mandate: Mandate, notice: Steered) -> Drawn:
    numbers = ", ".join(map(str, [mandate.id, *notice.others]))
    watches: list[Part] = ["watches " if notice.others else "watch ", *title(mandate)]
    watches += [f", #{id_}" for id_ in notice.others]
    mark, verb, hint = {
        "paused": ("⏸", "paused", f"Nothing is checked until `/watch resume {numbers}`."),
        "snoozed": ("💤", "snoozed", f"`/watch resume {numbers}` ends the snooze."),
        "resumed": ("▶️", "resumed", ""),
        "deleted": ("🏁", "deleted", f"`/watch why {mandate.id}` still has its terms and history."),
        "edited": ("✏️", "edited", f"`/watch show {mandate.id}` has the new terms."),
        "moved": ("➡️", "moved", f"`/watch show {mandate.id}` has the new terms."),
        "gave": ("🤝", "gave", ""),
        "cleared": ("🧹", "cleared the memory of", ""),
    }[notice.action]
    detail: list[Part] = []
    if notice.until:
        detail = [f" until {moment(notice.until, mandate.spec.zone)}"]
    elif notice.to:
        detail = [" to ", user(notice.to)] if notice.action == "gave" else [" to ", *place(notice.to)]
    return drawn(
        say(f"{mark} ", user(mandate.owner), ": ", user(notice.by), f" {verb} your ", *watches, *detail, "."),
        footnote(hint) if hint else None,
    )


def draw_channel_setting(notice: ChannelSetting) -> Drawn:
    if notice.setting == "digest":
        mark, change = "☀️", f"set this channel's digest to {notice.value}"
    else:
        mark, change = "🌙", f"set this channel's quiet hours, in which most alerts wait, to {notice.value}"
    if not notice.value:
        change = f"turned off this channel's {notice.setting}"
    return drawn(say(f"{mark} ", *people(notice.owners), ": ", user(notice.by), f" {change}."))
