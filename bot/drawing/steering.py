"""Notices that somebody changed another person's watch, or a channel's digest or quiet hours."""

from bot.drawing.blocks import (
    Inline,
    Rendered,
    channel_mention,
    footnote,
    format_time,
    paragraph,
    render,
    user_mention,
    user_mentions,
)
from bot.drawing.watches import watch_title
from shared.mandates import Mandate
from shared.outbox import ChannelSettingNotice, ControlNotice


def _render_changed_by_other(mandate: Mandate, notice: ControlNotice) -> Rendered:
    numbers = ", ".join(map(str, [mandate.id, *notice.others]))
    watches: list[Inline] = ["watches " if notice.others else "watch ", *watch_title(mandate)]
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
    detail: list[Inline] = []
    if notice.until:
        detail = [f" until {format_time(notice.until, mandate.spec.zone)}"]
    elif notice.to:
        detail = [" to ", user_mention(notice.to)] if notice.action == "gave" else [" to ", *channel_mention(notice.to)]
    return render(
        paragraph(
            f"{mark} ",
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
        mark, change = "☀️", f"set this channel's digest to {notice.value}"
    else:
        mark, change = "🌙", f"set this channel's quiet hours, in which most alerts wait, to {notice.value}"
    if not notice.value:
        change = f"turned off this channel's {notice.setting}"
    return render(paragraph(f"{mark} ", *user_mentions(notice.owners), ": ", user_mention(notice.by), f" {change}."))
