"""Listeners for `/task` and its buttons, and the forms for editing a draft and answering a question.

Any input that changes a task is stored as a command before it is acknowledged.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from slack_bolt import Ack, App

from bot.commands.context import CommandContext, Services
from bot.commands.inbox import NOT_STORED_TEXT, Command, CommandInbox, CommandTopic
from bot.commands.tasks import router
from bot.commands.tasks.arguments import resolve_task_ref
from bot.grammar.sources import source_examples
from bot.grammar.specs import SpecContext
from bot.slack.workspace import SlackUnavailable
from bot.tasks import drafts, state
from bot.tasks.contract_parser import EMAIL_ME_PATTERN, MAX_PART_LENGTH, parse_contract
from bot.tasks.drafts import ContractDraft
from bot.tasks.state import has_open_question
from bot.tasks.views import sanitise_and_shorten
from bot.views.blocks import Json, footnote, quote, render_text, rich_text
from bot.views.forms import FormError, modal, text_input
from shared.errors import UserError
from shared.jobs.llm import ContractText
from shared.logs import log
from shared.protocol.client import GateUnavailable
from shared.slack import SLACK_ERRORS, error_code, escape_mrkdwn
from shared.text.email_addresses import is_email_address
from shared.values import hash_of, utcnow

_CONTRACT_FIELDS = {
    "non_goals": ("Out of scope", "One per line."),
    "reads": (
        "May read",
        f"One per line: example.com, HOST using NAME, {', '.join(source_examples())}.".replace("`", ""),
    ),
    "actions": (
        "May propose",
        "One per line: email ADDRESS, post in #channel, call NAME, reply in mail:NAME, "
        "comment on SOURCE, update SOURCE.",
    ),
    "criteria": (
        "Done when",
        'One per line: artifact: NAME with "WORD", read: ADDRESS, effect: email, or review: a statement in your words.',
    ),
    "budgets": ("Budgets", "Dollars, hours, steps, reads, writes (proposals) and questions."),
}


def register_task_listeners(app: App, services: Services, inbox: CommandInbox) -> None:
    workspace = services.workspace

    @app.command("/task")
    def on_task_command(ack: Ack, command: Json) -> None:
        text = command.get("text") or ""
        user = command["user_id"]
        channel = command["channel_id"]
        reply, needs_handler = router.acknowledge_task_command(text)
        try:
            with _as_user_errors():
                if needs_handler:
                    inbox.put(_build_command(command, user, channel, command.get("response_url"), "task", text))
        except UserError as error:
            reply = render_text(str(error))
        if reply:
            ack(text=reply.text, blocks=reply.blocks)
        else:
            ack()

    def on_press(action_id: str, about: CommandTopic, handler: Callable[[Command, Json], object]) -> None:
        def listener(ack: Ack, body: Json, action: Json) -> None:
            user = body["user"]["id"]
            channel = body["channel"]["id"]
            command = _build_command(body, user, channel, body.get("response_url"), about, action["value"])
            try:
                with _as_user_errors():
                    handler(command, body)
            except UserError as error:
                services.background.submit(services.replies.send_ephemeral, command, render_text(str(error)))
            ack()

        app.action(re.compile(f"^{action_id}$"))(listener)

    def on_submit(
        callback_id: str, field: str, handler: Callable[[Services, Command, dict[str, str]], Command]
    ) -> None:
        def listener(ack: Ack, body: Json, view: Json) -> None:
            channel, url, subject = view["private_metadata"].split(" ", 2)
            try:
                with _as_user_errors():
                    command = _build_command(body, body["user"]["id"], channel, url or None, "task", subject)
                    inbox.put(handler(services, command, _form_values(view)))
                ack()
            except (FormError, UserError) as error:
                form_error = error if isinstance(error, FormError) else FormError(field, str(error))
                ack(response_action="errors", errors=form_error.errors)

        app.view(callback_id)(listener)

    def store_verb(command: Command, body: Json) -> None:
        verb = body["actions"][0]["action_id"].removeprefix("draft:")
        inbox.put(command.model_copy(update={"text": f"{verb} {command.text}"}))

    def open_edit(command: Command, body: Json) -> None:
        form = _render_edit_form(drafts.load_draft(services.db, command.text, command.user), _form_metadata(command))
        workspace.quick_client.views_open(trigger_id=body["trigger_id"], view=form)

    def open_answer(command: Command, body: Json) -> None:
        workspace.fetch_profile(command.user, client=workspace.quick_client).check_is_member()
        question = _load_open_question(services, command)
        form = _render_answer_form(command.text, question, f"{_form_metadata(command)} {hash_of(question)}")
        workspace.quick_client.views_open(trigger_id=body["trigger_id"], view=form)

    on_press("task:.+", "task", lambda command, _: inbox.put(router.parse_task_button(command)))
    on_press("draft:(start|anyway|cancel)", "draft", store_verb)
    on_press("draft:edit", "draft", open_edit)
    on_press("answer", "task", open_answer)
    on_submit("draft", "goal", _save_draft)
    on_submit("answer", "text", _save_answer)


def _render_edit_form(draft: ContractDraft, metadata: str) -> Json:
    fields = [text_input("goal", "Goal", multiline=True, max_length=MAX_PART_LENGTH, initial_value=draft.wording.goal)]
    if draft.needs_address:
        fields.insert(0, text_input("address", "Your email address", "For the line “email me”.", optional=True))
    for part, (label, hint) in _CONTRACT_FIELDS.items():
        lines = getattr(draft.wording, part)
        multiline = part != "budgets"
        prefill = {"initial_value": ("\n" if multiline else ", ").join(lines)} if lines else {}
        fields.append(text_input(part, label, hint, optional=part != "criteria", multiline=multiline, **prefill))
    note = footnote("Saving shows the contract again. Nothing starts until you press Start.")
    return modal("draft", "Edit the contract", "Save", metadata, [*fields, note])


def _render_answer_form(label: str, question: str, metadata: str) -> Json:
    blocks = [rich_text(quote(sanitise_and_shorten(question, 3000))), text_input("text", "Your answer", multiline=True)]
    return modal("answer", f"Task #{label}"[:24], "Answer", metadata, [block for block in blocks if block])


def _form_values(view: Json) -> dict[str, str]:
    return {name: (inputs[name].get("value") or "").strip() for name, inputs in view["state"]["values"].items()}


def _apply_draft_edits(draft: ContractDraft, values: dict[str, str], spec_context: SpecContext) -> ContractDraft:
    """Return the draft with the form's values applied. Raise FormError, naming each field that has an invalid line."""
    lines = {part: values[part].splitlines() for part in _CONTRACT_FIELDS}
    address = values.get("address", "")
    for part in ("goal", "criteria"):
        if not values[part]:
            raise FormError(part, "This cannot be empty.")
    email_me_lines = [line for line in lines["actions"] if EMAIL_ME_PATTERN.fullmatch(line.strip())]
    if "address" in values and (address or email_me_lines):
        if not is_email_address(address):
            raise FormError("address", "Give one address such as me@example.com, or remove “email me” below.")
        lines["actions"] = [*(line for line in lines["actions"] if line not in email_me_lines), f"email {address}"]
    parsed = parse_contract(ContractText(goal=values["goal"], **lines), spec_context)
    if parsed.faults:
        errors = []
        for fault in parsed.faults:
            field = "address" if address and fault.line == f"email {address}" else fault.part
            errors.append(FormError(field, f"“{fault.line}”: {fault.cause}"))
        # Slack shows one error per field, so keep the first of each.
        errors[0].errors = {field: cause for error in reversed(errors) for field, cause in error.errors.items()}
        raise errors[0]
    contract = parsed.contract
    suggested = [suggestion for suggestion in draft.suggested if suggestion in (*contract.reads, *contract.actions)]
    changes = {"contract": contract, "wording": parsed.wording, "suggested": suggested}
    return draft.model_copy(update=changes | {"left_out": [], "needs_address": False})


def _save_draft(services: Services, command: Command, values: dict[str, str]) -> Command:
    """Store the edited draft in place of the old one, and return the command that shows it."""
    context = CommandContext(services, command, "", utcnow())
    draft = _apply_draft_edits(
        drafts.load_draft(services.db, command.text, command.user), values, context.spec_context()
    )
    drafts.save_draft(services.db, draft, context.now)
    if draft.content_hash != command.text:
        drafts.delete_draft(services.db, command.text)
    return command.model_copy(update={"about": "draft", "text": f"show {draft.content_hash}"})


def _save_answer(services: Services, command: Command, values: dict[str, str]) -> Command:
    """Return the command that answers the question. Raise UserError if the question changed since the form opened."""
    label, question_hash = command.text.split()
    if hash_of(_load_open_question(services, command)) != question_hash:
        raise UserError("The task is now asking something else. Close this form, and press Answer again.")
    if not values["text"]:
        raise UserError("The answer is empty.")
    return command.model_copy(update={"text": f"answer #{label} {escape_mrkdwn(values['text'])}"})


def _load_open_question(services: Services, command: Command) -> str:
    ref = resolve_task_ref(CommandContext(services, command, command.text, utcnow()))
    task = state.load_task(services.db, ref.mandate.id, ref.run)
    if not has_open_question(ref.mandate, task):
        raise UserError(f"Task #{ref.label} has no question waiting for an answer.")
    return task.status.question


def _build_command(request: Json, user: str, channel: str, url: str | None, about: CommandTopic, text: str) -> Command:
    return Command(key=hash_of(request)[:32], user=user, channel=channel, text=text, response_url=url, about=about)


def _form_metadata(command: Command) -> str:
    return f"{command.channel} {command.response_url or ''} {command.text}"


@contextmanager
def _as_user_errors() -> Iterator[None]:
    """Turn database, gate and Slack failures into a UserError that says what to do."""
    try:
        yield
    except sa.exc.DBAPIError:
        log.exception("could not store a command")
        raise UserError(NOT_STORED_TEXT) from None
    except (GateUnavailable, SlackUnavailable) as error:
        raise UserError(f"Nothing was done, since {error}. Please try again.") from None
    except SLACK_ERRORS as error:
        raise UserError(f"Slack did not open the form ({error_code(error)}). Please press again.") from None
