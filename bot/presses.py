"""A card's buttons and forms. Slack gets its acknowledgement once the press is stored, or its refusal is told."""

from typing import Any

from pydantic import ValidationError
from slack_bolt import Ack, App
from sqlalchemy.exc import DBAPIError

from bot import watches
from bot.channel_changes import check_post_target
from bot.commands.context import Services
from bot.drawing.blocks import reply
from bot.drawing.forms import earlier_edit_form, edit_form, reason_form
from bot.workspace import SlackUnavailable
from shared.database import Database
from shared.errors import Problem
from shared.gate_client import GateUnavailable
from shared.memory import revise, with_example
from shared.proposals import Card, Press, State
from shared.slack import SlackError, error_code
from shared.text import shorten
from shared.values import utcnow

FORMS = {"edit": edit_form, "explain": reason_form}
EDIT_AS_BEFORE = "edit_as_before"  # opens the form of "edit", filled in otherwise
DIRECT = ("approve", "reject", "undo", "again", "happened", "not_happened")


def listen_for_presses(app: App, services: Services) -> None:
    workspace = services.workspace

    def pressed(ack: Ack, body: dict[str, Any], action: dict[str, Any]) -> None:
        if refusal := _attempt(services, body, action["action_id"], action.get("value", ""), None):
            channel = (body.get("channel") or {}).get("id")
            if not workspace.whisper(body["user"]["id"], channel, body.get("response_url"), reply(refusal)):
                return  # Slack then marks the press as failed; acknowledged in silence, it would seem to have counted
        ack()

    def submitted(ack: Ack, body: dict[str, Any], view: dict[str, Any]) -> None:
        text = view["state"]["values"]["text"]["text"].get("value") or ""
        if refusal := _attempt(services, body, view["callback_id"], view["private_metadata"], text):
            ack(response_action="errors", errors={"text": shorten(refusal, 300)})
        else:
            ack()

    for verb in (*DIRECT, *FORMS, EDIT_AS_BEFORE):
        app.action(verb)(pressed)
    for verb in FORMS:
        app.view(verb)(submitted)


def _attempt(services: Services, body: dict[str, Any], verb: str, value: str, text: str | None) -> str | None:
    """What to tell the presser, if the card will not show it."""
    workspace, (proposal, _, digest) = services.workspace, value.partition(":")
    form = FORMS.get(verb)
    if verb == EDIT_AS_BEFORE:
        verb, form = "edit", earlier_edit_form
    try:
        person = workspace.profile(body["user"]["id"], body["user"].get("team_id"), workspace.quick).person
        press = Press.model_validate(
            {"proposal": proposal, "digest": digest, "person": person, "verb": verb, "text": text or ""}
        )
        if form and text is None:
            workspace.quick.views_open(trigger_id=body["trigger_id"], view=form(services.gate.preview(press), value))
        else:
            check_post_target(services, press)
            card = services.gate.press(press)
            services.background.submit(_learn, services.db, card)
            if card.state is State.QUEUED:
                return f"The new card is queued, and is posted later. {card.cause}"
    except Problem as problem:
        return str(problem)
    except ValidationError:
        return "This button does not belong to a card that the gate knows, so the press does not count."
    except SlackUnavailable:
        return "Slack did not answer me in time, so the press does not count. Please press again."
    except DBAPIError:
        return "I cannot look up who may read this post, so the press does not count. Tell the operator."
    except GateUnavailable:
        return "The gate did not answer, so the press may not have counted. If the card stays as it is, press again."
    except SlackError as error:
        return f"Slack did not open the form ({error_code(error)}). Please press again."
    return None


def _learn(db: Database, card: Card) -> None:
    watches.note_interest(db, [card.mandate.id], utcnow())
    if card.state is State.REJECTED and card.cause and card.mandate.spec.judged:
        change, reason = (
            card.proposal.evidence.new or card.proposal.evidence.old,
            f"Its action was rejected: {card.cause}",
        )
        with db.write() as session:
            revise(session, card.mandate.id, lambda memory: with_example(memory, change, False, reason))
