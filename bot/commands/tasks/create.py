"""`/task REQUEST`: have the model draft a contract, and create the mandate and task when Start is pressed."""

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
    spec_context = context.spec_context()
    if has_model(db) is False:
        raise UserError(f"A task needs a model, and none is set up. {NO_MODEL_HINT}")
    text, private = _DM_SUFFIX.subn("", strip_slack_markup(context.arguments, context.channels))
    channel = resolve_destination(context, "me" if private else command.channel, command.user)
    today = f"{context.now.astimezone(ZoneInfo(zone)):%A %Y-%m-%d}"
    request = ContractRequest(
        user=command.user, text=text, today=today, connections=_describe_connections(spec_context)
    )

    def build_draft() -> Rendered:
        wording = run_llm_job(db, request, ContractText)
        if not wording.goal.strip():
            raise UserError("The model found no task in that. `/task help` has examples.")
        parsed = parse_contract(wording, spec_context)
        draft = ContractDraft(
            key=command.key,
            asker=command.user,
            channel=channel,
            zone=zone,
            contract=parsed.contract,
            wording=parsed.wording,
            suggested=find_model_suggestions(parsed, text),
            left_out=parsed.faults,
        )
        if can_send_email(spec_context):
            draft = _require_email_address(draft)
        drafts.save_draft(db, draft, context.now)
        return render_contract_draft(draft)

    context.reply_later(build_draft)


def show_draft(context: CommandContext) -> Rendered | None:
    """Show a draft that was just saved from its edit form."""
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
    request = MandateRequest(key=f"{draft.key}:task", by=person, owner=person, channel=channel, spec=spec)
    mandate = context.services.gate.authorise(request)
    if context.confirmed:
        context.services.audiences.accept_warning(person.id, mandate)
    if not (mandate.active and state.insert_task(db, mandate, context.now)) or mandate.spec != spec:
        return render_text(
            f"That is task #{mandate.id} already, so no new task was started. See `/task show {mandate.id}`."
        )
    return _replace_draft_message(
        context, render(paragraph(f"Started task #{mandate.id}. Follow it in ", *channel_mention(channel), "."))
    )


def cancel_draft(context: CommandContext) -> Rendered | None:
    drafts.load_draft(context.services.db, context.arguments, context.command.user)
    drafts.delete_draft(context.services.db, context.arguments)
    return _replace_draft_message(context, render_text("The draft is cancelled."))


def _require_email_address(draft: ContractDraft) -> ContractDraft:
    """Keep `email me` and its criterion in the draft's form, and ask for the address there.

    Reading a user's email address from Slack would need another scope.
    """
    email_me_lines = [
        rejected
        for rejected in draft.left_out
        if rejected.part == "actions" and EMAIL_ME_PATTERN.fullmatch(rejected.line)
    ]
    if not email_me_lines:
        return draft
    email_criteria = [rejected for rejected in draft.left_out if re.match("effect ?: ?(e-?)?mail", rejected.line, re.I)]
    form_lines = {"actions": [*draft.wording.actions, "email me"], "criteria": list(draft.wording.criteria)}
    if email_criteria:
        form_lines["criteria"].append("effect: email")
    left_out = [rejected for rejected in draft.left_out if rejected not in (*email_me_lines, *email_criteria)]
    return draft.model_copy(
        update={"wording": draft.wording.model_copy(update=form_lines), "left_out": left_out, "needs_address": True}
    )


def _describe_connections(spec_context: SpecContext) -> list[str]:
    """Describe the user's connections for the model. URLs are left out, since a path may contain a secret."""
    return [
        f"{name}: {kind}, {'can write' if connection.approvers else 'only for reading'}"
        for kind in INTEGRATIONS
        for name, connection in spec_context.usable_connections(kind).items()
    ]


def _replace_draft_message(context: CommandContext, message: Rendered) -> Rendered | None:
    """Replace the draft's message. If that fails, return the message, to be sent as a normal reply."""
    return None if post_to_response_url(context.command.response_url, message, replace=True) else message
