"""Renders modal forms: those that a card's buttons open, and the one that a bare `/watch` opens.

The watch form only builds a sentence, which is then handled like a typed command.
"""

from typing import Any

from bot.grammar.parser import parse_sentence
from bot.grammar.tokens import tokenize
from bot.grammar.writer import quote_text
from bot.views.blocks import Json, footnote, plain_text
from shared.actions import Action
from shared.errors import UserError
from shared.protocol.proposals import Card, EditField
from shared.slack import escape_mrkdwn
from shared.text import shorten
from shared.values import utcnow
from shared.watches import TEXT_TESTS

CONDITION_LABELS = {
    "any": "anything changes",
    "below": "the price or number is below …",
    "above": "the price or number is above …",
    "drops": "the price or number drops",
    "contains": "these words appear …",
    "gone": "these words are gone …",
    "exists": "it starts to exist",
    "down": "it is down",
}
ARGUMENT_PREFIX = "argument:"  # starts the name of the field for a tool's argument
_LONG_TEXT_ARGUMENTS = ("text", "body", "description", "desc", "message", "comment", "content")
_JOINERS = {"or", "and", "but", ","}


def modal(callback_id: str, title: str, submit: str, metadata: str, blocks: list[Json]) -> Json:
    return {
        "type": "modal",
        "callback_id": callback_id,
        "title": plain_text(title),
        "submit": plain_text(submit),
        "close": plain_text("Cancel"),
        "private_metadata": metadata,
        "blocks": blocks,
    }


def text_input(name: str, label: str, hint: str = "", optional: bool = False, **element: object) -> Json:
    field = {"type": "plain_text_input", "action_id": name, **element}
    block = {"type": "input", "block_id": name, "label": plain_text(label), "element": field, "optional": optional}
    return block | ({"hint": plain_text(hint)} if hint else {})


def render_edit_form(card: Card, value: str) -> Json:
    return _edit_modal(card.proposal.action, card.edit_fields, value)


def render_earlier_edit_form(card: Card, value: str) -> Json:
    if card.earlier_edit is None:
        return render_edit_form(card, value)
    return _edit_modal(card.earlier_edit.action, card.earlier_edit_fields, value)


def _edit_modal(action: Action, fields: list[EditField], value: str) -> Json:
    inputs = list(map(_argument_input, fields))
    if not inputs:
        inputs = [text_input("text", "What is sent", multiline=True, initial_value=action.editable_text())]
    note = footnote("Saving makes a new proposal with a new card. Approvals given so far no longer count.")
    return modal("edit", "Edit the proposal", "Propose", value, [*inputs, note])


def _argument_input(field: EditField) -> Json:
    """Return the field for one argument of a tool: a menu if it has a few fixed choices, and otherwise a text box."""
    initial = {"initial_value": field.value} if field.value else {}
    is_long = "\n" in field.value or len(field.value) > 60 or field.name.lower() in _LONG_TEXT_ARGUMENTS
    name = ARGUMENT_PREFIX + field.name
    block = text_input(name, field.name, shorten(field.hint, 300), not field.required, multiline=is_long, **initial)
    if 0 < len(field.choices) <= 100 and all(0 < len(choice) <= 75 for choice in field.choices):
        options = {choice: {"text": plain_text(choice), "value": choice} for choice in field.choices}
        selected = {"initial_option": options[field.value]} if field.value in options else {}
        block["element"] = {"type": "static_select", "action_id": name, "options": list(options.values()), **selected}
    return block


def submitted_values(view: dict[str, Any]) -> dict[str, str]:
    """Return what was typed or chosen in each field of a form."""
    elements = {name: inputs[name] for name, inputs in view["state"]["values"].items()}
    return {name: (element.get("selected_option") or element).get("value") or "" for name, element in elements.items()}


def render_reason_form(card: Card, value: str) -> Json:
    text = text_input("text", "Why did you reject it?", "It is shown on the card.", multiline=True, max_length=500)
    return modal("explain", "Add a reason", "Save", value, [text])


class FormError(Exception):
    """An error to show beside one field of a form."""

    def __init__(self, field: str, cause: str) -> None:
        self.errors = {field: shorten(cause.replace("`", ""), 300)}


def render_watch_form(metadata: str) -> Json:
    options = [{"text": plain_text(label), "value": test} for test, label in CONDITION_LABELS.items()]
    chooser = {"type": "static_select", "action_id": "when", "options": options, "initial_option": options[0]}
    fields = [
        text_input(
            "source",
            "Address",
            "A page, feed, JSON, PDF or CSV. To watch several, put one on each line.",
            multiline=True,
        ),
        {"type": "input", "block_id": "when", "label": plain_text("Alert me when"), "element": chooser},
        text_input(
            "value",
            "The number or the words",
            'Such as 100, or sold out. For any of several: "sale" or "offer".',
            optional=True,
        ),
        text_input("schedule", "How often", "Such as every 10m, or every weekday at 9am.", initial_value="every hour"),
        text_input("select", "Only this part", "A CSS selector, XPath or JSON path.", optional=True, max_length=500),
        text_input(
            "more", "More clauses", "Such as: once, until 3 Feb, then call shop. See /watch help.", optional=True
        ),
    ]
    return modal("watch", "Watch something", "Watch", metadata, fields)


def sentence_from_form(view: dict[str, Any], user: str) -> str:
    """Build the form's sentence, escaped as Slack would have sent it.

    Raise FormError for the first field that stops the sentence from parsing.
    """
    typed = {name: text.strip() for name, text in submitted_values(view).items()}
    test = typed["when"]
    value = typed["value"]
    needs_value = test in ("below", "above", *TEXT_TESTS)
    if needs_value and not value:
        raise FormError("value", "This condition needs a value.")
    if value and not needs_value and test != "drops":
        raise FormError("value", "This condition takes no value. Leave this field empty.")
    operand = value
    if test in TEXT_TESTS:
        operand = _quote_phrases(value)
    elif test == "drops" and value:
        operand = f"below {value}"
    parts = {
        "source": escape_mrkdwn(typed["source"]),
        "value": "" if test == "any" else f"when {test} {escape_mrkdwn(operand)}",
        "schedule": escape_mrkdwn(typed["schedule"]),
        "select": typed["select"] and f"select {escape_mrkdwn(quote_text(typed['select'], after='select'))}",
        "more": escape_mrkdwn(typed["more"]),
    }
    text = ""
    for field, part in parts.items():
        text = f"{text} {part}".strip()
        try:
            # This zone is the furthest behind, so it rejects the fewest times as being in the past.
            parse_sentence(text, utcnow(), "Etc/GMT+12", user=user)
        except UserError as error:
            raise FormError(field, str(error)) from None
    return text


def _quote_phrases(value: str) -> str:
    """Quote the value as one phrase, unless it already has quoted phrases such as `"a" or "b"`."""
    try:
        tokens = tokenize(escape_mrkdwn(value))
    except UserError:  # a lone quotation mark, as in `27" monitor`
        return quote_text(value)
    unquoted = [token.text.lower() for token in tokens if token.kind != "quoted"]
    if len(unquoted) < len(tokens) and (not unquoted or _JOINERS.intersection(unquoted)):
        return value
    if "or" in unquoted[1:-1]:
        raise FormError("value", 'Use quotation marks: "this" or "that" for either, and "this or that" for one phrase.')
    return quote_text(value)
