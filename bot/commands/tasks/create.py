"""`/task REQUEST`: from a request to a draft, and from its Start button to a mandate and a task."""

import re
from zoneinfo import ZoneInfo

from bot.commands.context import CommandContext, NeedsConfirmation
from bot.commands.tasks.arguments import strip_slack_markup
from bot.commands.validation import check_risks, resolve_destination
from bot.grammar.specs import SpecContext
from bot.llm_jobs import run_llm_job
from bot.slack.workspace import post_to_response_url
from bot.tasks import drafts, state
from bot.tasks.contract_parser import EMAIL_ME_PATTERN, can_send_email, find_model_suggestions, parse_contract
from bot.tasks.drafts import ContractDraft
from bot.tasks.views import render_contract_draft
from bot.views.blocks import (
    Rendered,
    button,
    button_row,
    channel_mention,
    paragraph,
    render,
    render_text,
    trusted_markup,
)
from shared.errors import UserError
from shared.jobs.llm import NO_MODEL_HINT, ContractRequest, ContractText, has_model
from shared.protocol.mandates import MandateRequest
from shared.registry import INTEGRATIONS
from shared.watches import TASK_SOURCE, Spec

_DM_SUFFIX = re.compile(r"\s+in (?:a |my )?(?:dm|direct message)\.?$", re.I)


def request_contract_draft(context: CommandContext) -> None:
    db = context.services.db
    command = context.command
    zone = context.profile.zone
    asker = context.spec_context()
    if has_model(db) is False:
        raise UserError(f"A task needs a model, and none is set up. {NO_MODEL_HINT}")
    text, private = _DM_SUFFIX.subn("", strip_slack_markup(context.arguments, context.channels))
    channel = resolve_destination(context, "me" if private else command.channel, command.user)
    today = f"{context.now.astimezone(ZoneInfo(zone)):%A %Y-%m-%d}"
    asked = ContractRequest(user=command.user, text=text, today=today, connections=_describe_connections(asker))

    def drafted() -> Rendered:
        wording = run_llm_job(db, asked, ContractText)
        if not wording.goal.strip():
            raise UserError("The model found no task in that. `/task help` has examples.")
        resolved = parse_contract(wording, asker)
        draft = ContractDraft(
            key=command.key,
            asker=command.user,
            channel=channel,
            zone=zone,
            contract=resolved.contract,
            wording=resolved.wording,
            suggested=find_model_suggestions(resolved, text),
            left_out=resolved.faults,
        )
        if can_send_email(asker):
            draft = _require_email_address(draft)
        drafts.save_draft(db, draft, context.now)
        return render_contract_draft(draft)

    context.reply_later(drafted)


def show_draft(context: CommandContext) -> Rendered | None:
    """A draft that its form has saved."""
    return _replace_draft_message(
        context, render_contract_draft(drafts.load_draft(context.services.db, context.arguments, context.command.user))
    )


def start_task(context: CommandContext) -> Rendered | None:
    db = context.services.db
    person = context.profile.person
    draft = drafts.load_draft(db, context.arguments, person.id)
    channel = resolve_destination(context, "me" if draft.channel == person.id else draft.channel, person.id)
    contract = draft.contract
    spec = Spec(source=TASK_SOURCE, contract=contract, zone=draft.zone)
    try:
        check_risks(context, spec, channel)
        for then in contract.actions:
            check_risks(context, Spec(source=TASK_SOURCE, then=then), channel)
    except NeedsConfirmation as warning:
        return render(
            paragraph("⚠️ ", *trusted_markup(str(warning))),
            button_row(button("Start anyway", "draft:anyway", draft.content_hash)),
        )
    asked = MandateRequest(key=f"{draft.key}:task", by=person, owner=person, channel=channel, spec=spec)
    mandate = context.services.gate.authorise(asked)
    if context.confirmed:
        context.services.audiences.accept_warning(person.id, mandate)
    if not (mandate.active and state.insert_task(db, mandate, context.now)) or mandate.spec != spec:
        return render_text(
            f"That is task #{mandate.id} already, so nothing more was started. See `/task show {mandate.id}`."
        )
    return _replace_draft_message(
        context, render(paragraph(f"Started task #{mandate.id}. Follow it in ", *channel_mention(channel), "."))
    )


def cancel_draft(context: CommandContext) -> Rendered | None:
    drafts.load_draft(context.services.db, context.arguments, context.command.user)
    drafts.delete_draft(context.services.db, context.arguments)
    return _replace_draft_message(context, render_text("The draft is cancelled."))


def _require_email_address(draft: ContractDraft) -> ContractDraft:
    """Slack tells a person's address only with a further scope. So `email me` and its check wait in the form."""
    to_me = [one for one in draft.left_out if one.part == "actions" and EMAIL_ME_PATTERN.fullmatch(one.line)]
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


def _describe_connections(asker: SpecContext) -> list[str]:
    """Never an address of an endpoint, whose path may be a secret."""
    return [
        f"{name}: {kind}, {'can write' if one.approvers else 'only for reading'}"
        for kind in INTEGRATIONS
        for name, one in asker.usable_connections(kind).items()
    ]


def _replace_draft_message(context: CommandContext, message: Rendered) -> Rendered | None:
    """Put it in place of the draft whose button was pressed. Where that fails, it is returned as a usual answer."""
    return None if post_to_response_url(context.command.response_url, message, replace=True) else message
