"""Listeners for a card's buttons and forms.

A press is acknowledged only after the gate has stored it, or the user has been told why it was refused.
"""

from typing import Any

from pydantic import ValidationError
from slack_bolt import Ack, App
from sqlalchemy.exc import DBAPIError

from bot import watches
from bot.commands.context import Services
from bot.listeners.channels import check_post_audience
from bot.slack.workspace import SlackUnavailable
from bot.views.blocks import render_text
from bot.views.cards import describe_queue_cause
from bot.views.forms import (
    ARGUMENT_PREFIX,
    FormError,
    render_earlier_edit_form,
    render_edit_form,
    render_reason_form,
    submitted_values,
)
from shared.database import Database
from shared.errors import UserError
from shared.protocol.client import GateUnavailable
from shared.protocol.proposals import ButtonPress, Card, ProposalState
from shared.slack import SLACK_ERRORS, error_code
from shared.tables.memory import update_memory, with_example
from shared.values import utcnow

FORMS = {"edit": render_edit_form, "explain": render_reason_form}
EDIT_AS_BEFORE = "edit_as_before"  # opens the "edit" form, prefilled with an earlier edit
VERBS_WITHOUT_FORM = ("approve", "reject", "undo", "again", "happened", "not_happened")


def register_card_listeners(app: App, services: Services) -> None:
    workspace = services.workspace

    def on_press(ack: Ack, body: dict[str, Any], action: dict[str, Any]) -> None:
        if refusal := _handle_press(services, body, action["action_id"], action.get("value", ""), None):
            channel = (body.get("channel") or {}).get("id")
            if not workspace.send_ephemeral(
                body["user"]["id"], channel, body.get("response_url"), render_text(refusal)
            ):
                # Without an acknowledgement, Slack marks the press as failed. With one, it would seem to have counted.
                return
        ack()

    def on_submit(ack: Ack, body: dict[str, Any], view: dict[str, Any]) -> None:
        form = submitted_values(view)
        if refusal := _handle_press(services, body, view["callback_id"], view["private_metadata"], form):
            named = (field for field in form if f"`{field.removeprefix(ARGUMENT_PREFIX)}`" in refusal)
            ack(response_action="errors", errors=FormError(next(named, next(iter(form))), refusal).errors)
        else:
            ack()

    for verb in (*VERBS_WITHOUT_FORM, *FORMS, EDIT_AS_BEFORE):
        app.action(verb)(on_press)
    for verb in FORMS:
        app.view(verb)(on_submit)


def _handle_press(
    services: Services, body: dict[str, Any], verb: str, value: str, form: dict[str, str] | None
) -> str | None:
    """Open the button's form, or pass the press to the gate. `form` is None unless a form was submitted.

    Return a message for the user if the card itself will not show the result.
    """
    workspace = services.workspace
    proposal, _, proposal_hash = value.partition(":")
    render_form = FORMS.get(verb)
    if verb == EDIT_AS_BEFORE:
        verb = "edit"
        render_form = render_earlier_edit_form
    try:
        person = workspace.fetch_profile(body["user"]["id"], body["user"].get("team_id"), workspace.quick_client).person
        press = ButtonPress.model_validate(
            {"proposal": proposal, "digest": proposal_hash, "person": person, "verb": verb, **_press_fields(form or {})}
        )
        if render_form and form is None:
            workspace.quick_client.views_open(
                trigger_id=body["trigger_id"], view=render_form(services.gate.preview_press(press), value)
            )
        else:
            check_post_audience(services, press)
            card = services.gate.press(press)
            services.background.submit(_record_feedback, services.db, card)
            if card.state is ProposalState.QUEUED:
                return f"The new card is queued, and will be posted later. {describe_queue_cause(card.cause)}"
    except UserError as error:
        return str(error)
    except ValidationError:
        return "This button does not belong to a card that the gate knows, so the press does not count."
    except SlackUnavailable:
        return "Slack did not respond in time, so the press does not count. Please press again."
    except DBAPIError:
        return "I cannot look up who may read this post, so the press does not count. Tell the operator."
    except GateUnavailable:
        return "The gate did not respond, so the press may not have counted. If the card stays as it is, press again."
    except SLACK_ERRORS as error:
        return f"Slack did not open the form ({error_code(error)}). Please press again."
    return None


def _press_fields(form: dict[str, str]) -> dict[str, object]:
    arguments = {name.removeprefix(ARGUMENT_PREFIX): text for name, text in form.items() if name != "text"}
    return {"text": form.get("text", ""), "arguments": arguments}


def _record_feedback(db: Database, card: Card) -> None:
    """Record the use of the watch, and store the reason for a rejection as an example for the model."""
    watches.record_interest(db, [card.mandate.id], utcnow())
    if card.state is ProposalState.REJECTED and card.cause and card.mandate.spec.needs_model:
        change = card.proposal.evidence.new or card.proposal.evidence.old
        reason = f"Its action was rejected: {card.cause}"
        with db.write() as session:
            update_memory(session, card.mandate.id, lambda memory: with_example(memory, change, False, reason))
