"""`/task REQUEST`: from a request to a draft, and from its Start button to a mandate and a task."""

import re
from zoneinfo import ZoneInfo

from bot.commands.authorising import check_wise, destination
from bot.commands.context import Context, Unwise
from bot.drawing.blocks import Drawn, button, buttons, drawn, place, prose, reply, say
from bot.errands import run_errand
from bot.tasks import drafts, rows
from bot.tasks.drafts import Draft
from bot.tasks.drawing.contracts import draw_draft
from bot.tasks.notation import MAIL_ME
from bot.tasks.resolving import resolve, unnamed
from bot.tasks.typed import as_written
from bot.terms import Asker
from bot.workspace import respond
from shared.contracting import Contracting, Wording
from shared.errands import NO_MODEL, has_model
from shared.errors import Problem
from shared.mandates import Authorisation
from shared.watches import TASK, Spec

_KINDS = ("http", "slack", "mail", "github", "notion")
_IN_PRIVATE = re.compile(r"\s+in (?:a |my )?(?:dm|direct message)\.?$", re.I)


def request(context: Context) -> None:
    db, command, zone, asker = context.services.db, context.command, context.profile.zone, context.asker()
    if has_model(db) is False:
        raise Problem(f"A task needs a model, and none is set up. {NO_MODEL}")
    text, private = _IN_PRIVATE.subn("", as_written(context.words, context.channels))
    channel = destination(context, "me" if private else command.channel, command.user)
    today = f"{context.now.astimezone(ZoneInfo(zone)):%A %Y-%m-%d}"
    asked = Contracting(user=command.user, text=text, today=today, connections=_connections(asker))

    def drafted() -> Drawn:
        wording = run_errand(db, asked, Wording)
        if not wording.goal.strip():
            raise Problem("The model found no task in that. `/task help` has examples.")
        resolved = resolve(wording, asker)
        draft = Draft(
            key=command.key,
            asker=command.user,
            channel=channel,
            zone=zone,
            contract=resolved.contract,
            wording=resolved.wording,
            suggested=unnamed(resolved, text),
            left_out=resolved.faults,
        )
        if asker.connections("mail"):
            draft = _asking_for_address(draft)
        drafts.keep(db, draft, context.now)
        return draw_draft(draft)

    context.answer_later(drafted)


def show(context: Context) -> Drawn | None:
    """A draft that its form has saved."""
    return _in_place(context, draw_draft(drafts.load(context.services.db, context.words, context.command.user)))


def start(context: Context) -> Drawn | None:
    db, person = context.services.db, context.profile.person
    draft = drafts.load(db, context.words, person.id)
    channel = destination(context, "me" if draft.channel == person.id else draft.channel, person.id)
    contract = draft.contract
    spec = Spec(source=TASK, contract=contract, zone=draft.zone)
    try:
        check_wise(context, spec, channel)
        for then in contract.actions:
            check_wise(context, Spec(source=TASK, then=then), channel)
    except Unwise as warning:
        return drawn(say("⚠️ ", *prose(str(warning))), buttons(button("Start anyway", "draft:anyway", draft.digest)))
    asked = Authorisation(key=f"{draft.key}:task", by=person, owner=person, channel=channel, spec=spec)
    mandate = context.services.gate.authorise(asked)
    if context.confirmed:
        context.services.audiences.accept_warning(person.id, mandate)
    if not (mandate.active and rows.start(db, mandate, context.now)) or mandate.spec != spec:
        return reply(f"That is task #{mandate.id} already, so nothing more was started. See `/task show {mandate.id}`.")
    return _in_place(context, drawn(say(f"Started task #{mandate.id}. Follow it in ", *place(channel), ".")))


def cancel(context: Context) -> Drawn | None:
    drafts.load(context.services.db, context.words, context.command.user)
    drafts.drop(context.services.db, context.words)
    return _in_place(context, reply("The draft is cancelled."))


def _asking_for_address(draft: Draft) -> Draft:
    """Slack tells a person's address only with a further scope. So `email me` and its check wait in the form."""
    to_me = [one for one in draft.left_out if one.part == "actions" and MAIL_ME.fullmatch(one.line)]
    if not to_me:
        return draft
    checks = [one for one in draft.left_out if re.match("effect ?: ?(e-?)?mail", one.line, re.I)]
    waiting = {
        "actions": [*draft.wording.actions, "email me"],
        "criteria": [*draft.wording.criteria, *["effect: email"] * bool(checks)],
    }
    left_out = [one for one in draft.left_out if one not in (*to_me, *checks)]
    return draft.model_copy(
        update={"wording": draft.wording.model_copy(update=waiting), "left_out": left_out, "needs_address": True}
    )


def _connections(asker: Asker) -> list[str]:
    """Never an address of an endpoint, whose path may be a secret."""
    return [
        f"{name}: {kind}, {'can write' if one.approvers else 'only for reading'}"
        for kind in _KINDS
        for name, one in asker.connections(kind).items()
    ]


def _in_place(context: Context, message: Drawn) -> Drawn | None:
    """Put it in place of the draft whose button was pressed. Where that fails, it is returned as a usual answer."""
    return None if respond(context.command.response_url, message, replace=True) else message
