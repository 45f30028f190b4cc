"""What follows when a channel changes: an owner's answer about its wider audience, and Slack's news of its new id."""

import re

from slack_bolt import Ack, App

from bot import commands, watches
from bot.audiences import draw_question
from bot.channel_ids import ChannelIds
from bot.commands.context import Context, Services
from bot.digests import quiet, timetables
from bot.drawing.blocks import Drawn, Json, drawn, prose, say
from bot.drawing.watches import title
from bot.inbox import Command, Inbox
from bot.privacy import fingerprint, name_readers, name_sources
from bot.workspace import respond
from shared.actions import Post
from shared.errors import Problem
from shared.logs import log
from shared.mandates import Authorisation, Mandate, Scope
from shared.proposals import Press
from shared.values import digest_of, utcnow

_FOLLOWS = "What I held follows within a minute."


def listen_for_channel_changes(app: App, services: Services, inbox: Inbox) -> None:
    """Where storing fails, nothing is acknowledged: Slack marks the press as failed, and sends the event again."""

    @app.action(re.compile("^audience:(allow|move)$"))
    def pressed(ack: Ack, body: Json, action: Json) -> None:
        command = Command(
            key=digest_of(body)[:32],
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
        bot, old, new = services.workspace.identity["user_id"], event["old_channel_id"], event["new_channel_id"]
        inbox.put(Command(key=f"channel:{old}:{new}", user=bot, channel=new, text=old, about="channel"))


def answer_question(services: Services, command: Command) -> Drawn | None:
    """The result takes the place of the question and its buttons."""
    result = _decide(services, command)
    return None if respond(command.response_url, result, replace=True) else result


def _decide(services: Services, command: Command) -> Drawn:
    words = re.fullmatch(r"(allow|move) ([1-9][0-9]{0,8}) ([CG][A-Z0-9_]+) (\w+)", command.text)
    if not words:
        raise Problem("This button does not belong to a question of mine, so nothing was changed.")
    choice, number, channel, asked_about = words.groups()
    Context(services, command, "", utcnow()).profile.check_belongs()
    audiences, mandate = services.audiences, services.gate.mandate(int(number))
    if mandate.owner != command.user:
        raise Problem(f"Only the owner of #{mandate.id} can decide that, so nothing was changed.")
    current = ChannelIds(services.db, services.secret).current(mandate.channel)
    mandate = mandate.model_copy(update={"channel": current})
    if channel != current and (choice == "move" or all(then.target != channel for then in mandate.spec.thens)):
        return _about(mandate, f" no longer posts in <#{channel}>, so nothing was changed.")
    consent = audiences.consent(mandate.id)
    sources = audiences.sources(mandate, consent)
    exposed = audiences.exposed(sources, channel, consent, {channel: services.workspace.channel(channel)})
    if exposed is None and choice == "allow":
        raise Problem(f"I am not in <#{channel}> any more, so I cannot see who reads it. Nothing was changed.")
    if exposed == set():
        audiences.allow(mandate.id, channel, set())
        return _about(mandate, f" is not held in <#{channel}> any more, so nothing was changed.")
    if exposed and choice == "allow":
        if fingerprint(exposed) != asked_about:
            changed = say("Its sources or the channel's readers have changed since I asked, so I ask again.")
            return drawn(changed, *draw_question(mandate, channel, exposed).blocks)
        audiences.allow(mandate.id, channel, exposed)
        return _about(mandate, f" may post in <#{channel}> for its present readers. {_FOLLOWS}")
    return _move(services, command, mandate)


def _move(services: Services, command: Command, mandate: Mandate) -> Drawn:
    if not mandate.active or mandate.spec.noun == "task":  # the gate changes the terms of neither
        services.audiences.move_away(mandate.id, mandate.channel)
        return _about(mandate, f" posts here from now on. {_FOLLOWS}")
    edit = command.model_copy(update={"about": "watch", "text": f"edit {mandate.id} in dm"})
    said = commands.handle(services, edit)
    if said and services.gate.mandate(mandate.id).channel != mandate.owner:
        return drawn(*said.blocks, *_choices(services, mandate))
    services.audiences.allow(mandate.id, mandate.channel, set())
    return _about(mandate, f" posts here from now on. {_FOLLOWS}")


def _choices(services: Services, mandate: Mandate) -> list[Json]:
    """The question once more, after a move was refused."""
    audiences, consent = services.audiences, services.audiences.consent(mandate.id)
    exposed = audiences.exposed(audiences.sources(mandate, consent), mandate.channel, consent, {})
    return draw_question(mandate, mandate.channel, exposed).blocks if exposed else []


def _about(mandate: Mandate, words: str) -> Drawn:
    return drawn(say(f"{mandate.spec.noun.capitalize()} ", *title(mandate), *prose(words)))


def check_post_target(services: Services, press: Press) -> None:
    """Refuse to approve a post of a private source if its channel was opened after the card was drawn."""
    if press.verb != "approve" or all(
        connection.kind != "slack" for connection in services.config.connections.values()
    ):
        return
    try:
        card = services.gate.preview(press)
    except Problem:
        return  # the gate refuses the press for the same reason, and records that
    action, audiences, workspace = card.proposal.action, services.audiences, services.workspace
    if not (isinstance(action, Post) and audiences.may_be_private(card.mandate)):
        return
    consent = audiences.consent(card.mandate.id)
    if not (sources := audiences.sources(card.mandate, consent)):
        return
    known = {action.channel: workspace.channel(action.channel, workspace.quick)}
    if exposed := audiences.exposed(sources, action.channel, consent, known):
        audiences.ask(card.mandate, action.channel, exposed, consent.questions.get(action.channel))
        raise Problem(
            f"In <#{action.channel}>, {name_readers(exposed)} could now read {name_sources(exposed)}, "
            f"so the press does not count. I have asked <@{card.mandate.owner}> about it."
        )


def follow_new_id(services: Services, command: Command) -> None:
    """Move a channel's watches, digest and quiet hours to its new id. Safe to repeat."""
    db, gate, old, new, now = services.db, services.gate, command.text, command.channel, utcnow()
    ChannelIds(db, services.secret).change(old, new)
    if hours := quiet.of(db, old):
        quiet.set_hours(db, new, hours, now)
    if (digest := timetables.of(db, old)) and digest.timetable:
        timetables.turn_on(db, new, digest.timetable, now)
    tried: set[int] = set()
    in_old = Scope(owner=command.user, channels=[old])
    while remaining := [mandate for mandate in gate.mandates(in_old) if mandate.id not in tried]:
        for mandate in remaining:
            tried.add(mandate.id)
            try:
                watches.edit(db, _authorise_in(services, mandate, new), now, confirm=False)
            except Problem as problem:  # its messages find the new id all the same
                log.warning("a watch keeps its channel's old id", watch=mandate.id, cause=str(problem))
    for mandate in gate.mandates(Scope(owner=command.user, channels=[new])):
        if mandate.id not in tried:  # an earlier attempt may have stopped between the gate and the row
            watches.edit(db, mandate, now, confirm=False)
    if digest:
        timetables.turn_off(db, old, now)  # a last digest has what was found under the old id


def _authorise_in(services: Services, mandate: Mandate, channel: str) -> Mandate:
    asked = Authorisation(
        key=f"channel:{channel}:{mandate.id}:{mandate.version}",
        by="operator",
        owner=services.workspace.profile(mandate.owner).person,
        channel=channel,
        spec=mandate.spec,
        version=mandate.version,
    )
    return services.gate.authorise(asked, mandate.id)
