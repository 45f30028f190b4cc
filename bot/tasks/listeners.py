"""`/task`, its buttons and its forms. Whatever changes a task is stored as a command before it is acknowledged."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import sqlalchemy as sa
from slack_bolt import Ack, App

from bot.commands.context import Context, Services
from bot.drawing.blocks import Json, reply
from bot.inbox import NOT_STORED, About, Command, Inbox
from bot.tasks import commands, drafts, forms, rows
from bot.tasks.naming import named
from bot.tasks.states import asks
from bot.watch_form import Mistake
from bot.workspace import SlackUnavailable
from shared.errors import Problem
from shared.gate_client import GateUnavailable
from shared.logs import log
from shared.slack import SlackError, error_code, escape
from shared.values import digest_of, utcnow


def listen_for_tasks(app: App, services: Services, inbox: Inbox) -> None:
    workspace = services.workspace

    @app.command("/task")
    def typed(ack: Ack, command: Json) -> None:
        text, where = command.get("text") or "", (command["user_id"], command["channel_id"])
        answer, more = commands.acknowledge(text)
        try:
            with _explained():
                if more:
                    inbox.put(_command(command, *where, command.get("response_url"), "task", text))
        except Problem as problem:
            answer = reply(str(problem))
        ack(**({"text": answer.text, "blocks": answer.blocks} if answer else {}))  # type: ignore[arg-type]

    def on_press(action_id: str, about: About, act: Callable[[Command, Json], object]) -> None:
        def pressed(ack: Ack, body: Json, action: Json) -> None:
            asker = body["user"]["id"], body["channel"]["id"], body.get("response_url")
            command = _command(body, *asker, about, action["value"])
            try:
                with _explained():
                    act(command, body)
            except Problem as problem:
                services.background.submit(services.answers.whisper, command, reply(str(problem)))
            ack()

        app.action(re.compile(f"^{action_id}$"))(pressed)

    def on_submit(callback_id: str, field: str, act: Callable[[Services, Command, dict[str, str]], Command]) -> None:
        def submitted(ack: Ack, body: Json, view: Json) -> None:
            channel, url, subject = view["private_metadata"].split(" ", 2)
            try:
                with _explained():
                    opened = _command(body, body["user"]["id"], channel, url or None, "task", subject)
                    inbox.put(act(services, opened, forms.typed_in(view)))
                ack()
            except (Mistake, Problem) as fault:
                mistake = fault if isinstance(fault, Mistake) else Mistake(field, str(fault))
                ack(response_action="errors", errors=mistake.errors)

        app.view(callback_id)(submitted)

    def store_verb(command: Command, body: Json) -> None:
        verb = body["actions"][0]["action_id"].removeprefix("draft:")
        inbox.put(command.model_copy(update={"text": f"{verb} {command.text}"}))

    def open_edit(command: Command, body: Json) -> None:
        form = forms.edit_form(drafts.load(services.db, command.text, command.user), _metadata(command))
        workspace.quick.views_open(trigger_id=body["trigger_id"], view=form)

    def open_answer(command: Command, body: Json) -> None:
        workspace.profile(command.user, client=workspace.quick).check_belongs()
        question = _question(services, command)
        form = forms.answer_form(command.text, question, f"{_metadata(command)} {digest_of(question)}")
        workspace.quick.views_open(trigger_id=body["trigger_id"], view=form)

    on_press("task:.+", "task", lambda command, _: inbox.put(commands.from_button(command)))
    on_press("draft:(start|anyway|cancel)", "draft", store_verb)
    on_press("draft:edit", "draft", open_edit)
    on_press("answer", "task", open_answer)
    on_submit("draft", "goal", _save_draft)
    on_submit("answer", "text", _save_answer)


def _save_draft(services: Services, opened: Command, typed: dict[str, str]) -> Command:
    context = Context(services, opened, "", utcnow())
    draft = forms.edited(drafts.load(services.db, opened.text, opened.user), typed, context.asker())
    drafts.keep(services.db, draft, context.now)
    if draft.digest != opened.text:
        drafts.drop(services.db, opened.text)
    return opened.model_copy(update={"about": "draft", "text": f"show {draft.digest}"})


def _save_answer(services: Services, opened: Command, typed: dict[str, str]) -> Command:
    label, digest = opened.text.split()
    if digest_of(_question(services, opened)) != digest:
        raise Problem("The task asks something else by now. Close this form, and press Answer again.")
    if not typed["text"]:
        raise Problem("The answer is empty.")
    return opened.model_copy(update={"text": f"answer #{label} {escape(typed['text'])}"})


def _question(services: Services, command: Command) -> str:
    one = named(Context(services, command, command.text, utcnow()))
    task = rows.load(services.db, one.mandate.id, one.run)
    if not asks(one.mandate, task):
        raise Problem(f"Task #{one.label} has no question that waits for an answer.")
    return task.status.question


def _command(request: Json, user: str, channel: str, url: str | None, about: About, text: str) -> Command:
    return Command(key=digest_of(request)[:32], user=user, channel=channel, text=text, response_url=url, about=about)


def _metadata(command: Command) -> str:
    return f"{command.channel} {command.response_url or ''} {command.text}"


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError:
        log.exception("could not store a command")
        raise Problem(NOT_STORED) from None
    except (GateUnavailable, SlackUnavailable) as error:
        raise Problem(f"Nothing was done, since {error}. Please try again.") from None
    except SlackError as error:
        raise Problem(f"Slack did not open the form ({error_code(error)}). Please press again.") from None
