"""Handle changes to a channel: an owner's consent to a wider audience, and Slack's event for a new channel id."""

import re

from slack_bolt import Ack, App

from bot import watches
from bot.commands import router
from bot.commands.context import CommandContext, Services
from bot.commands.inbox import Command, CommandInbox
from bot.delivery import quiet_hours
from bot.delivery.audiences import render_consent_question
from bot.delivery.channel_ids import ChannelIdHistory
from bot.delivery.privacy import describe_readers, describe_sources, exposure_fingerprint
from bot.digests import schedules
from bot.slack.workspace import post_to_response_url
from bot.views.blocks import Json, Rendered, paragraph, render, trusted_markup
from bot.views.watches import watch_title
from shared.errors import UserError
from shared.logs import log
from shared.protocol.mandates import Mandate, MandateRequest, SearchScope
from shared.protocol.proposals import ButtonPress
from shared.registry import integrations_with
from shared.tables.digests import load_enabled_digest
from shared.values import hash_of, utcnow

_HELD_MESSAGES_FOLLOW = "The messages that I held back will follow within a minute."


def register_channel_listeners(app: App, services: Services, inbox: CommandInbox) -> None:
    """Register the listeners for consent buttons and channel id changes.

    If a command cannot be stored, nothing is acknowledged, so Slack marks the press as failed or resends the event.
    """

    @app.action(re.compile("^audience:(allow|move)$"))
    def on_consent_press(ack: Ack, body: Json, action: Json) -> None:
        command = Command(
            key=hash_of(body)[:32],
            user=body["user"]["id"],
            channel=body["channel"]["id"],
            text=f"{action['action_id'].removeprefix('audience:')} {action['value']}",
            response_url=body.get("response_url"),
            about="audience",
        )
        inbox.put(command)
        ack()

    @app.event("channel_id_changed")
    def on_id_change(event: Json) -> None:
        bot_user = services.workspace.identity["user_id"]
        old_id = event["old_channel_id"]
        new_id = event["new_channel_id"]
        inbox.put(
            Command(key=f"channel:{old_id}:{new_id}", user=bot_user, channel=new_id, text=old_id, about="channel")
        )


def handle_consent_answer(services: Services, command: Command) -> Rendered | None:
    """Apply the owner's answer, and replace the question and its buttons with the result."""
    result = _apply_consent_answer(services, command)
    return None if post_to_response_url(command.response_url, result, replace=True) else result


def _apply_consent_answer(services: Services, command: Command) -> Rendered:
    match = re.fullmatch(r"(allow|move) ([1-9][0-9]{0,8}) ([CG][A-Z0-9_]+) (\w+)", command.text)
    if not match:
        raise UserError("This button does not belong to any question that I asked, so nothing was changed.")
    choice, number, channel, fingerprint = match.groups()
    CommandContext(services, command, "", utcnow()).profile.check_is_member()
    audiences = services.audiences
    mandate = services.gate.get_mandate(int(number))
    if mandate.owner != command.user:
        raise UserError(f"Only the owner of #{mandate.id} can decide that, so nothing was changed.")
    current_channel = ChannelIdHistory(services.db, services.secret).current_id(mandate.channel)
    mandate = mandate.model_copy(update={"channel": current_channel})
    if channel != current_channel and (
        choice == "move" or all(then.target != channel for then in mandate.spec.allowed_actions)
    ):
        return _render_result(mandate, f" no longer posts in <#{channel}>, so nothing was changed.")
    consent = audiences.load_consent(mandate.id)
    sources = audiences.all_private_sources(mandate, consent)
    exposed = audiences.needing_consent(sources, channel, consent, {channel: services.workspace.fetch_channel(channel)})
    if exposed is None and choice == "allow":
        raise UserError(f"I am not in <#{channel}> any more, so I cannot see who reads it. Nothing was changed.")
    if exposed == set():
        audiences.allow(mandate.id, channel, set())
        return _render_result(mandate, f" has no messages on hold for <#{channel}>, so nothing was changed.")
    if exposed and choice == "allow":
        if exposure_fingerprint(exposed) != fingerprint:
            notice = paragraph("Its sources or the channel's readers have changed since I asked, so I am asking again.")
            return render(notice, *render_consent_question(mandate, channel, exposed).blocks)
        audiences.allow(mandate.id, channel, exposed)
        return _render_result(mandate, f" may post in <#{channel}> for its current readers. {_HELD_MESSAGES_FOLLOW}")
    return _move_to_dm(services, command, mandate)


def _move_to_dm(services: Services, command: Command, mandate: Mandate) -> Rendered:
    """Make the watch or task post to its owner's direct messages."""
    if not mandate.active or mandate.spec.noun == "task":  # the gate does not allow edits to either
        services.audiences.redirect_to_owner(mandate.id, mandate.channel)
        return _render_result(mandate, f" posts here from now on. {_HELD_MESSAGES_FOLLOW}")
    edit = command.model_copy(update={"about": "watch", "text": f"edit {mandate.id} in dm"})
    reply = router.handle_watch_command(services, edit)
    if reply and services.gate.get_mandate(mandate.id).channel != mandate.owner:
        return render(*reply.blocks, *_question_blocks(services, mandate))
    services.audiences.allow(mandate.id, mandate.channel, set())
    return _render_result(mandate, f" posts here from now on. {_HELD_MESSAGES_FOLLOW}")


def _question_blocks(services: Services, mandate: Mandate) -> list[Json]:
    """Render the consent question again, for use after a move was refused."""
    audiences = services.audiences
    consent = services.audiences.load_consent(mandate.id)
    exposed = audiences.needing_consent(audiences.all_private_sources(mandate, consent), mandate.channel, consent, {})
    return render_consent_question(mandate, mandate.channel, exposed).blocks if exposed else []


def _render_result(mandate: Mandate, text: str) -> Rendered:
    return render(paragraph(f"{mandate.spec.noun.capitalize()} ", *watch_title(mandate), *trusted_markup(text)))


def check_post_audience(services: Services, press: ButtonPress) -> None:
    """Refuse to approve a post from a private source if the target channel gained readers after the card was posted."""
    kinds = {connection.kind for connection in services.config.connections.values()}
    if press.verb != "approve" or not any(integration.kind in kinds for integration in integrations_with("post")):
        return
    try:
        card = services.gate.preview_press(press)
    except UserError:
        return  # the gate refuses the press for the same reason, and records that
    action = card.proposal.action
    audiences = services.audiences
    workspace = services.workspace
    if not (action.verb == "post" and action.target and audiences.may_be_private(card.mandate)):
        return
    consent = audiences.load_consent(card.mandate.id)
    if not (sources := audiences.all_private_sources(card.mandate, consent)):
        return
    fetched_channels = {action.target: workspace.fetch_channel(action.target, workspace.quick_client)}
    if exposed := audiences.needing_consent(sources, action.target, consent, fetched_channels):
        audiences.ask_owner(card.mandate, action.target, exposed, consent.questions.get(action.target))
        raise UserError(
            f"In <#{action.target}>, {describe_readers(exposed)} could now read {describe_sources(exposed)}, "
            f"so the press does not count. I have asked <@{card.mandate.owner}> about it."
        )


def handle_channel_id_change(services: Services, command: Command) -> None:
    """Move a channel's watches, digest and quiet hours to its new id. Safe to repeat."""
    db = services.db
    gate = services.gate
    old_id = command.text
    new_id = command.channel
    now = utcnow()
    ChannelIdHistory(db, services.secret).record_change(old_id, new_id)
    if hours := quiet_hours.load_quiet_hours(db, old_id):
        quiet_hours.set_quiet_hours(db, new_id, hours, now)
    if (digest := load_enabled_digest(db, old_id)) and digest.timetable:
        schedules.enable_digest(db, new_id, digest.timetable, now)
    tried: set[int] = set()
    old_scope = SearchScope(owner=command.user, channels=[old_id])
    while remaining := [mandate for mandate in gate.search_mandates(old_scope) if mandate.id not in tried]:
        for mandate in remaining:
            tried.add(mandate.id)
            try:
                watches.update_watch(db, _authorise_in_channel(services, mandate, new_id), now, confirm=False)
            except UserError as error:  # its messages are still redirected to the new id
                log.warning("could not move a watch to its channel's new id", watch=mandate.id, cause=str(error))
    for mandate in gate.search_mandates(SearchScope(owner=command.user, channels=[new_id])):
        if mandate.id not in tried:  # an earlier attempt may have updated the gate but not the row
            watches.update_watch(db, mandate, now, confirm=False)
    if digest:
        schedules.disable_digest(db, old_id, now)  # a final digest covers what was found under the old id


def _authorise_in_channel(services: Services, mandate: Mandate, channel: str) -> Mandate:
    request = MandateRequest(
        key=f"channel:{channel}:{mandate.id}:{mandate.version}",
        by="operator",
        owner=services.workspace.fetch_profile(mandate.owner).person,
        channel=channel,
        spec=mandate.spec,
        version=mandate.version,
    )
    return services.gate.authorise(request, mandate.id)
