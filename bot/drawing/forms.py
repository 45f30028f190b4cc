"""The forms that a card's buttons open."""

from bot.drawing.blocks import Json, footnote, plain_text
from shared.actions import Action
from shared.proposals import Card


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
    return _edit_modal(card.proposal.action, value)


def render_earlier_edit_form(card: Card, value: str) -> Json:
    return _edit_modal(card.earlier_edit.action if card.earlier_edit else card.proposal.action, value)


def _edit_modal(action: Action, value: str) -> Json:
    text = text_input("text", "What is sent", multiline=True, initial_value=action.editable_text())
    note = footnote("Saving makes a new proposal with a new card. Approvals given so far no longer count.")
    return modal("edit", "Edit the proposal", "Propose", value, [text, note])


def render_reason_form(card: Card, value: str) -> Json:
    text = text_input("text", "Why did you reject it?", "It is shown on the card.", multiline=True, max_length=500)
    return modal("explain", "Add a reason", "Save", value, [text])
