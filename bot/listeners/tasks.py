"""`/task`, its buttons and its forms. Whatever changes a task is stored as a command before it is acknowledged.

The forms in which a draft is edited and a question answered.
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
    "non_goals": ("Not to do", "One a line."),
    "reads": (
        "May read",
        "One a line: example.com, HOST using NAME, github:OWNER/REPO, mail:NAME/FOLDER, a Notion link.",
    ),
    "actions": (
        "May propose",
        "One a line: email ADDRESS, post in #channel, call NAME, reply in mail:NAME, comment on SOURCE, update SOURCE.",
    ),
    "criteria": (
        "Done when",
        'One a line: artifact: NAME with "WORD", read: ADDRESS, effect: email, or review: a statement in your words.',
    ),
    "budgets": ("Budgets", "Dollars, hours, steps, reads, writes (proposals) and questions."),
}


def _render_edit_form(draft: ContractDraft, metadata: str) -> Json:
    fields = [text_input("goal", "Goal", multiline=True, max_length=MAX_PART_LENGTH, initial_value=draft.wording.goal)]
    if draft.needs_address:
        fields.insert(0, text_input("address", "Your mail address", "For the line “email me”.", optional=True))
    for part, (label, hint) in _CONTRACT_FIELDS.items():
        lines = getattr(draft.wording, part)
        several = part != "budgets"
        filled = {"initial_value": ("\n" if several else ", ").join(lines)} if lines else {}
        fields.append(text_input(part, label, hint, optional=part != "criteria", multiline=several, **filled))
    note = footnote("Saving shows the contract again. Nothing starts until you press Start.")
    return modal("draft", "Edit the contract", "Save", metadata, [*fields, note])


def _render_answer_form(label: str, question: str, metadata: str) -> Json:
    blocks = [rich_text(quote(sanitise_and_shorten(question, 3000))), text_input("text", "Your answer", multiline=True)]
    return modal("answer", f"Task #{label}"[:24], "Answer", metadata, [block for block in blocks if block])


def _form_values(view: Json) -> dict[str, str]:
    return {name: (inputs[name].get("value") or "").strip() for name, inputs in view["state"]["values"].items()}


def _apply_draft_edits(draft: ContractDraft, typed: dict[str, str], asker: SpecContext) -> ContractDraft:
    """Raises a Mistake that names each field with a line that cannot be taken."""
    lines = {part: typed[part].splitlines() for part in _CONTRACT_FIELDS}
    address = typed.get("address", "")
    for part in ("goal", "criteria"):
        if not typed[part]:
            raise FormError(part, "This cannot be empty.")
    to_me = [one for one in lines["actions"] if EMAIL_ME_PATTERN.fullmatch(one.strip())]
    if "address" in typed and (address or to_me):
        if not is_email_address(address):
            raise FormError("address", "Give one address such as me@example.com, or take “email me” out below.")
        lines["actions"] = [*(one for one in lines["actions"] if one not in to_me), f"email {address}"]
    resolved = parse_contract(ContractText(goal=typed["goal"], **lines), asker)
    if resolved.faults:
        mistakes = [
            FormError(
                "address" if address and one.line == f"email {address}" else one.part, f"“{one.line}”: {one.cause}"
            )
            for one in resolved.faults
        ]
        mistakes[0].errors = {field: cause for one in reversed(mistakes) for field, cause in one.errors.items()}
        raise mistakes[0]
    contract = resolved.contract
    suggested = [one for one in draft.suggested if one in (*contract.reads, *contract.actions)]
    changes = {"contract": contract, "wording": resolved.wording, "suggested": suggested}
    return draft.model_copy(update=changes | {"left_out": [], "needs_address": False})


def register_task_listeners(app: App, services: Services, inbox: CommandInbox) -> None:
    workspace = services.workspace

    @app.command("/task")
    def typed(ack: Ack, command: Json) -> None:
        text = command.get("text") or ""
        where = (command["user_id"], command["channel_id"])
        answer, more = router.acknowledge_task_command(text)
        try:
            with _as_user_errors():
                if more:
                    inbox.put(_build_command(command, *where, command.get("response_url"), "task", text))
        except UserError as problem:
            answer = render_text(str(problem))
        ack(**({"text": answer.text, "blocks": answer.blocks} if answer else {}))  # type: ignore[arg-type]

    def on_press(action_id: str, about: CommandTopic, act: Callable[[Command, Json], object]) -> None:
        def pressed(ack: Ack, body: Json, action: Json) -> None:
            asker = body["user"]["id"], body["channel"]["id"], body.get("response_url")
            command = _build_command(body, *asker, about, action["value"])
            try:
                with _as_user_errors():
                    act(command, body)
            except UserError as problem:
                services.background.submit(services.replies.send_ephemeral, command, render_text(str(problem)))
            ack()

        app.action(re.compile(f"^{action_id}$"))(pressed)

    def on_submit(callback_id: str, field: str, act: Callable[[Services, Command, dict[str, str]], Command]) -> None:
        def submitted(ack: Ack, body: Json, view: Json) -> None:
            channel, url, subject = view["private_metadata"].split(" ", 2)
            try:
                with _as_user_errors():
                    opened = _build_command(body, body["user"]["id"], channel, url or None, "task", subject)
                    inbox.put(act(services, opened, _form_values(view)))
                ack()
            except (FormError, UserError) as fault:
                mistake = fault if isinstance(fault, FormError) else FormError(field, str(fault))
                ack(response_action="errors", errors=mistake.errors)

        app.view(callback_id)(submitted)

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


def _save_draft(services: Services, opened: Command, typed: dict[str, str]) -> Command:
    context = CommandContext(services, opened, "", utcnow())
    draft = _apply_draft_edits(drafts.load_draft(services.db, opened.text, opened.user), typed, context.spec_context())
    drafts.save_draft(services.db, draft, context.now)
    if draft.content_hash != opened.text:
        drafts.delete_draft(services.db, opened.text)
    return opened.model_copy(update={"about": "draft", "text": f"show {draft.content_hash}"})


def _save_answer(services: Services, opened: Command, typed: dict[str, str]) -> Command:
    label, digest = opened.text.split()
    if hash_of(_load_open_question(services, opened)) != digest:
        raise UserError("The task asks something else by now. Close this form, and press Answer again.")
    if not typed["text"]:
        raise UserError("The answer is empty.")
    return opened.model_copy(update={"text": f"answer #{label} {escape_mrkdwn(typed['text'])}"})


def _load_open_question(services: Services, command: Command) -> str:
    one = resolve_task_ref(CommandContext(services, command, command.text, utcnow()))
    task = state.load_task(services.db, one.mandate.id, one.run)
    if not has_open_question(one.mandate, task):
        raise UserError(f"Task #{one.label} has no question that waits for an answer.")
    return task.status.question


def _build_command(request: Json, user: str, channel: str, url: str | None, about: CommandTopic, text: str) -> Command:
    return Command(key=hash_of(request)[:32], user=user, channel=channel, text=text, response_url=url, about=about)


def _form_metadata(command: Command) -> str:
    return f"{command.channel} {command.response_url or ''} {command.text}"


@contextmanager
def _as_user_errors() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError:
        log.exception("could not store a command")
        raise UserError(NOT_STORED_TEXT) from None
    except (GateUnavailable, SlackUnavailable) as error:
        raise UserError(f"Nothing was done, since {error}. Please try again.") from None
    except SLACK_ERRORS as error:
        raise UserError(f"Slack did not open the form ({error_code(error)}). Please press again.") from None
