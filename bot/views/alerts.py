"""Renders alerts, the messages that report a watch's changes."""

from bot.grammar.writer import format_condition, format_ignore_rule
from bot.views.blocks import Inline, Json, Rendered, button_row, command_button, footnote, line, render, rich_text
from bot.views.llm import feedback_buttons, verdict_quote
from bot.views.watches import change_quote, ping_mentions, watch_title
from shared.jobs.outbox import Alert, AlertVerdict, RuleOffer
from shared.protocol.mandates import Mandate
from shared.reading.changes import Change
from shared.reading.ignore_rules import is_part_rule, rule_text, to_exact_rule
from shared.reading.suggested_rules import may_offer_rule
from shared.slack import escape_mrkdwn
from shared.text import pluralise, reveal_invisible, shorten

MAX_SHOWN_CHANGES = 10
MAX_CHANGES_LENGTH = 2500  # characters of changes in one message


def render_alert(mandate: Mandate, alert: Alert) -> tuple[Rendered, Alert | None]:
    """Return the message, and the part of the alert that must follow in its thread, if any."""
    excerpts = _changes_that_fit(alert, 0)
    shown = len(excerpts)
    quotes: list[Json | None] = []
    for index, change in enumerate(excerpts):
        quotes.append(change_quote(change.old, change.new, change.link, change.title, change.lists_fields))
        quotes += map(verdict_quote, alert.judged[index : index + 1])
    remaining = alert.changes[shown:]
    more_note = None
    if remaining and not alert.continued:
        more_note = footnote(f"{pluralise(len(remaining) + alert.omitted, 'more change')} in the thread.")
    elif alert.omitted and not remaining:
        more_note = footnote(f"{pluralise(alert.omitted, 'more change')} not shown. Open the source to see all.")
    rest = None
    if remaining:
        rest = alert.model_copy(update={"changes": remaining, "judged": alert.judged[shown:], "continued": True})
    if alert.continued:
        return render(rich_text(*quotes), more_note), rest
    heading_line = line("🔔 ", *watch_title(mandate), *_headline(mandate, alert), *ping_mentions(mandate.spec))
    # After an edit, the ignore rules suggested by older changes may match something else.
    ignorable = [] if alert.outdated else alert.changes[:shown]
    buttons = _alert_buttons(mandate, ignorable, alert.judged[:shown])
    return render(rich_text(heading_line, *quotes), more_note, buttons), rest


def split_thread_pages(rest: Alert) -> list[Alert]:
    """Split the rest of an alert into one alert for each message in its thread."""
    pages = []
    start = 0
    while start < len(rest.changes):
        end = start + len(_changes_that_fit(rest, start))
        omitted = rest.omitted if end == len(rest.changes) else 0
        part = {"changes": rest.changes[start:end], "judged": rest.judged[start:end], "omitted": omitted}
        pages.append(rest.model_copy(update=part))
        start = end
    return pages


def render_rule_offer(mandate: Mandate, offer: RuleOffer) -> Rendered:
    names = " and ".join(f"“{reveal_invisible(rule_text(rule))}”" for rule in offer.rules)
    return render(
        rich_text(line("💡 ", *watch_title(mandate), f": {names} changed at nearly every recent check.")),
        footnote("I will keep reporting this unless you ignore it."),
        button_row(*(_ignore_button(mandate, rule) for rule in offer.rules if mandate.active)),
    )


def _ignore_button(mandate: Mandate, suggestion: str) -> Json | None:
    label = f"Ignore {'the part ' if is_part_rule(suggestion) else ''}“{reveal_invisible(rule_text(suggestion))}”"
    clause = f"ignore {format_ignore_rule(to_exact_rule(suggestion))}"
    return command_button(label, f"edit {mandate.id} {escape_mrkdwn(clause)}")


def _changes_that_fit(alert: Alert, start: int) -> list[Change]:
    """Return the changes from `start` on that fit in one message, shortened for display."""
    fitting: list[Change] = []
    space_left = MAX_CHANGES_LENGTH
    max_changes = 2 * MAX_SHOWN_CHANGES if alert.continued else MAX_SHOWN_CHANGES
    for index, change in enumerate(alert.changes[start : start + max_changes], start):
        is_listed = (alert.continued or len(alert.changes) > 3) and (change.link or change.item)
        max_length = 140 if is_listed else 1100  # a list of links is for skimming
        heading = shorten(change.title, 300)
        old = shorten(change.old, max_length)
        new = shorten(change.new, max_length)
        space_left -= len(heading) + len(old) + len(new) + len(change.link or "")
        space_left -= sum(min(len(verdict.reason), 300) for verdict in alert.judged[index : index + 1])
        if fitting and space_left < 0:
            break
        fitting.append(change.model_copy(update={"title": heading, "old": old, "new": new}))
    return fitting


def _headline(mandate: Mandate, alert: Alert) -> list[Inline]:
    condition = mandate.spec.condition
    total = len(alert.changes) + alert.omitted
    percent = f" ({alert.percent:+g} %)".replace("-", "−") if alert.percent else None
    if alert.outdated:
        return [" had changed before it was edited", percent]
    if alert.judged:
        sure = any(not verdict.unsure for verdict in alert.judged)
        rule = shorten(mandate.spec.rule or "worth an answer", 200)
        return [f" {'meets' if sure else 'may meet'} its rule: “{rule}”"]
    if mandate.spec.tests_items or (mandate.spec.has_list_clause and not condition and _are_all_gone(alert)):
        removed = total if mandate.spec.test == "removed" else sum(change.kind == "gone" for change in alert.changes)
        listed = sum(change.still_listed for change in alert.changes)
        no_match = "no longer matches" if listed == 1 else "no longer match"
        counts = {"added": total - removed, "removed": removed - listed, no_match: listed}
        return [": " + ", ".join(f"{pluralise(count, 'item')} {verb}" for verb, count in counts.items() if count)]
    if condition is None:
        only_new_items = all(change.kind == "appeared" and change.item for change in alert.changes)
        return [f" has {pluralise(total, 'new item')}" if only_new_items else " changed"]
    headlines = {"down": " is down", "exists": " exists now", "drops": " dropped"}
    return [headlines.get(condition.test, f" meets its condition: {shorten(str(condition), 300)}"), percent]


def _are_all_gone(alert: Alert) -> bool:
    return not alert.omitted and all(change.kind == "gone" for change in alert.changes)


def _alert_buttons(mandate: Mandate, changes: list[Change], judged: list[AlertVerdict]) -> Json | None:
    if mandate.spec.once or not mandate.active:
        return None
    is_wanted = mandate.spec.condition or mandate.spec.needs_model  # these changes are what the watch was waiting for
    noise = [] if is_wanted else [change.noise for change in changes if may_offer_rule(change)]
    ignore_buttons = [_ignore_button(mandate, rule) for rule in list(dict.fromkeys(noise))[:3]]
    snooze = command_button("Snooze 1 hour", f"snooze {mandate.id} 1h")
    return button_row(*feedback_buttons(mandate, judged), snooze, _further_drops_button(mandate), *ignore_buttons)


def _further_drops_button(mandate: Mandate) -> Json | None:
    """Offer to switch to `when drops`, since `when below` stays silent however much further the price falls."""
    condition = mandate.spec.condition
    if condition is None or condition.test != "below" or condition.lasting:
        return None
    drops = " ".join(format_condition(condition.model_copy(update={"test": "drops"})))
    return command_button("Alert on each further drop", f"edit {mandate.id} {drops}")
