"""`/task`, its buttons and its forms. Whatever changes a task is stored as a command before it is acknowledged."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from slack_bolt import Ack, App

from bot.commands.context import CommandContext, Services
from bot.drawing.blocks import Json, render_text
from bot.inbox import NOT_STORED_TEXT, Command, CommandInbox, CommandTopic
from bot.tasks import commands, drafts, forms, rows
from bot.tasks.naming import resolve_task_ref
from bot.tasks.states import has_open_question
from bot.watch_form import FormError
from bot.workspace import SlackUnavailable
from shared.errors import UserError
from shared.gate_client import GateUnavailable
from shared.logs import log
from shared.slack import SLACK_ERRORS, error_code, escape_mrkdwn
from shared.values import hash_of, utcnow


def register_task_listeners(app: App, services: Services, inbox: CommandInbox) -> None:
    workspace = services.workspace

    @app.command("/task")
    def typed(ack: Ack, command: Json) -> None:
        text, where = command.get("text") or "", (command["user_id"], command["channel_id"])
        answer, more = commands.acknowledge_task_command(text)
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
                    inbox.put(act(services, opened, forms._form_values(view)))
                ack()
            except (FormError, UserError) as fault:
                mistake = fault if isinstance(fault, FormError) else FormError(field, str(fault))
                ack(response_action="errors", errors=mistake.errors)

        app.view(callback_id)(submitted)

    def store_verb(command: Command, body: Json) -> None:
        verb = body["actions"][0]["action_id"].removeprefix("draft:")
        inbox.put(command.model_copy(update={"text": f"{verb} {command.text}"}))

    def open_edit(command: Command, body: Json) -> None:
        form = forms._render_edit_form(
            drafts.load_draft(services.db, command.text, command.user), _form_metadata(command)
        )
        workspace.quick_client.views_open(trigger_id=body["trigger_id"], view=form)

    def open_answer(command: Command, body: Json) -> None:
        workspace.fetch_profile(command.user, client=workspace.quick_client).check_is_member()
        question = _load_open_question(services, command)
        form = forms._render_answer_form(command.text, question, f"{_form_metadata(command)} {hash_of(question)}")
        workspace.quick_client.views_open(trigger_id=body["trigger_id"], view=form)

    on_press("task:.+", "task", lambda command, _: inbox.put(commands.parse_task_button(command)))
    on_press("draft:(start|anyway|cancel)", "draft", store_verb)
    on_press("draft:edit", "draft", open_edit)
    on_press("answer", "task", open_answer)
    on_submit("draft", "goal", _save_draft)
    on_submit("answer", "text", _save_answer)


def _save_draft(services: Services, opened: Command, typed: dict[str, str]) -> Command:
    context = CommandContext(services, opened, "", utcnow())
    draft = forms._apply_draft_edits(
        drafts.load_draft(services.db, opened.text, opened.user), typed, context.spec_context()
    )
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
    task = rows.load_task(services.db, one.mandate.id, one.run)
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
