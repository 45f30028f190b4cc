"""What follows when a channel changes: an owner's answer about its wider audience, and Slack's news of its new id."""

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

_HELD_MESSAGES_FOLLOW = "What I held follows within a minute."


def register_channel_listeners(app: App, services: Services, inbox: CommandInbox) -> None:
    """Where storing fails, nothing is acknowledged: Slack marks the press as failed, and sends the event again."""

    @app.action(re.compile("^audience:(allow|move)$"))
    def pressed(ack: Ack, body: Json, action: Json) -> None:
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
    def renumbered(event: Json) -> None:
        bot = services.workspace.identity["user_id"]
        old = event["old_channel_id"]
        new = event["new_channel_id"]
        inbox.put(Command(key=f"channel:{old}:{new}", user=bot, channel=new, text=old, about="channel"))


def handle_consent_answer(services: Services, command: Command) -> Rendered | None:
    """The result takes the place of the question and its buttons."""
    result = _apply_consent_answer(services, command)
    return None if post_to_response_url(command.response_url, result, replace=True) else result


def _apply_consent_answer(services: Services, command: Command) -> Rendered:
    words = re.fullmatch(r"(allow|move) ([1-9][0-9]{0,8}) ([CG][A-Z0-9_]+) (\w+)", command.text)
    if not words:
        raise UserError("This button does not belong to a question of mine, so nothing was changed.")
    choice, number, channel, asked_about = words.groups()
    CommandContext(services, command, "", utcnow()).profile.check_is_member()
    audiences = services.audiences
    mandate = services.gate.get_mandate(int(number))
    if mandate.owner != command.user:
        raise UserError(f"Only the owner of #{mandate.id} can decide that, so nothing was changed.")
    current = ChannelIdHistory(services.db, services.secret).current_id(mandate.channel)
    mandate = mandate.model_copy(update={"channel": current})
    if channel != current and (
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
        return _render_result(mandate, f" is not held in <#{channel}> any more, so nothing was changed.")
    if exposed and choice == "allow":
        if exposure_fingerprint(exposed) != asked_about:
            changed = paragraph("Its sources or the channel's readers have changed since I asked, so I ask again.")
            return render(changed, *render_consent_question(mandate, channel, exposed).blocks)
        audiences.allow(mandate.id, channel, exposed)
        return _render_result(mandate, f" may post in <#{channel}> for its present readers. {_HELD_MESSAGES_FOLLOW}")
    return _move_to_dm(services, command, mandate)


def _move_to_dm(services: Services, command: Command, mandate: Mandate) -> Rendered:
    if not mandate.active or mandate.spec.noun == "task":  # the gate changes the terms of neither
        services.audiences.redirect_to_owner(mandate.id, mandate.channel)
        return _render_result(mandate, f" posts here from now on. {_HELD_MESSAGES_FOLLOW}")
    edit = command.model_copy(update={"about": "watch", "text": f"edit {mandate.id} in dm"})
    said = router.handle_watch_command(services, edit)
    if said and services.gate.get_mandate(mandate.id).channel != mandate.owner:
        return render(*said.blocks, *_question_blocks(services, mandate))
    services.audiences.allow(mandate.id, mandate.channel, set())
    return _render_result(mandate, f" posts here from now on. {_HELD_MESSAGES_FOLLOW}")


def _question_blocks(services: Services, mandate: Mandate) -> list[Json]:
    """The question once more, after a move was refused."""
    audiences = services.audiences
    consent = services.audiences.load_consent(mandate.id)
    exposed = audiences.needing_consent(audiences.all_private_sources(mandate, consent), mandate.channel, consent, {})
    return render_consent_question(mandate, mandate.channel, exposed).blocks if exposed else []


def _render_result(mandate: Mandate, words: str) -> Rendered:
    return render(paragraph(f"{mandate.spec.noun.capitalize()} ", *watch_title(mandate), *trusted_markup(words)))


def check_post_audience(services: Services, press: ButtonPress) -> None:
    """Refuse to approve a post of a private source if its channel was opened after the card was drawn."""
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
    known = {action.target: workspace.fetch_channel(action.target, workspace.quick_client)}
    if exposed := audiences.needing_consent(sources, action.target, consent, known):
        audiences.ask_owner(card.mandate, action.target, exposed, consent.questions.get(action.target))
        raise UserError(
            f"In <#{action.target}>, {describe_readers(exposed)} could now read {describe_sources(exposed)}, "
            f"so the press does not count. I have asked <@{card.mandate.owner}> about it."
        )


def handle_channel_id_change(services: Services, command: Command) -> None:
    """Move a channel's watches, digest and quiet hours to its new id. Safe to repeat."""
    db = services.db
    gate = services.gate
    old = command.text
    new = command.channel
    now = utcnow()
    ChannelIdHistory(db, services.secret).record_change(old, new)
    if hours := quiet_hours.load_quiet_hours(db, old):
        quiet_hours.set_quiet_hours(db, new, hours, now)
    if (digest := load_enabled_digest(db, old)) and digest.timetable:
        schedules.enable_digest(db, new, digest.timetable, now)
    tried: set[int] = set()
    in_old = SearchScope(owner=command.user, channels=[old])
    while remaining := [mandate for mandate in gate.search_mandates(in_old) if mandate.id not in tried]:
        for mandate in remaining:
            tried.add(mandate.id)
            try:
                watches.update_watch(db, _authorise_in_channel(services, mandate, new), now, confirm=False)
            except UserError as problem:  # its messages find the new id all the same
                log.warning("a watch keeps its channel's old id", watch=mandate.id, cause=str(problem))
    for mandate in gate.search_mandates(SearchScope(owner=command.user, channels=[new])):
        if mandate.id not in tried:  # an earlier attempt may have stopped between the gate and the row
            watches.update_watch(db, mandate, now, confirm=False)
    if digest:
        schedules.disable_digest(db, old, now)  # a last digest has what was found under the old id


def _authorise_in_channel(services: Services, mandate: Mandate, channel: str) -> Mandate:
    asked = MandateRequest(
        key=f"channel:{channel}:{mandate.id}:{mandate.version}",
        by="operator",
        owner=services.workspace.fetch_profile(mandate.owner).person,
        channel=channel,
        spec=mandate.spec,
        version=mandate.version,
    )
    return services.gate.authorise(asked, mandate.id)
