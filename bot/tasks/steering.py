"""`/task pause | resume | answer | extend | stop`. People only leave word in the row; the worker moves the task."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlmodel import Session

from bot.commands.context import CommandContext
from bot.drawing.blocks import Rendered, paragraph, render, render_text
from bot.tasks import budgets, rows
from bot.tasks.naming import TaskRef, resolve_task_ref
from bot.tasks.showing import _render_action_history
from bot.tasks.states import STOPPED_PREFIX, has_open_question, is_running, spent_budget
from bot.tasks.typed import strip_slack_markup
from shared.errors import UserError
from shared.mandates import EndMandateRequest
from shared.slack import SLACK_ERRORS
from shared.tables.tasks import Task
from shared.tasks import ENDED_STATES, TaskNotice, TaskState

MAX_ANSWER_LENGTH = 3000
_NEW_TASK_HINT = "If you meant a new task, begin it with another word."


def _pause_task(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context)
    with _edit_running_task(context, one, "paused") as task:
        if task.paused:
            raise UserError(f"Task #{one.label} is paused already. `/task resume {one.label}` goes on.")
        _set_paused(context, task, paused=True)
    return render_text(
        f"Paused task #{one.label}. Its cards stay open and its time runs on. `/task resume {one.label}` goes on."
    )


def _resume_task(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context)
    with _edit_running_task(context, one, "resumed", one.remaining_text) as task:
        if not task.paused and (name := spent_budget(task)):
            raise UserError(f"Task #{one.label} has spent its {name}. `/task extend {one.label}` gives it more.")
        if not (task.paused or task.state is TaskState.BLOCKED):
            raise UserError(
                f"Task #{one.label} is neither paused nor blocked. {_NEW_TASK_HINT * bool(one.remaining_text)}"
            )
        _set_paused(context, task, paused=False)
        if one.remaining_text:
            _add_answer(task, one.remaining_text)
    return render_text(f"Resumed task #{one.label}{', with your advice' * bool(one.remaining_text)}.")


def _answer_question(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context)
    if not one.remaining_text:
        raise UserError(f"Add your answer, as in `/task answer {one.label} the second one`.")
    with _edit_running_task(context, one, "answered", one.remaining_text) as task:
        if not has_open_question(one.mandate, task):
            raise UserError(f"Task #{one.label} has no question that waits for an answer. {_NEW_TASK_HINT}")
        _add_answer(task, one.remaining_text)
    return render_text(f"Task #{one.label} has your answer.{_still_paused_note(task)}")


def _extend_budgets(context: CommandContext) -> Rendered:
    one = resolve_task_ref(context)
    to, words = re.match("to ", one.remaining_text, re.I), re.sub("^(by|to|with) ", "", one.remaining_text, flags=re.I)
    with _edit_running_task(context, one, "extended", one.remaining_text) as task:
        old, asked = budgets.current_budgets(one.contract, task), budgets.parse_budgets(words)
        if not asked and (name := spent_budget(task)):
            asked = {name: budgets.default_extension(one.contract, name)}
        if not asked:
            raise UserError(f"No budget is spent. To raise one, write `/task extend {one.label} by 20 steps`.")
        if not to:
            asked = {
                name: round(budgets.extension_base(one.contract, task, name, context.now) + more, 4)
                for name, more in asked.items()
            }
        for name, limit in asked.items():
            if limit <= getattr(old, name):
                raise UserError(f"Task #{one.label} has {budgets.format_budget(name, getattr(old, name))} already.")
        task.steering = task.steering.model_copy(update={"budgets": budgets.update_budgets(old, asked)})
    limits = " and ".join(budgets.format_budget(*limit) for limit in asked.items())
    return render_text(f"Task #{one.label} may now use {limits}.{_still_paused_note(task)}")


def _stop_task(context: CommandContext) -> Rendered:
    one, db, key = resolve_task_ref(context), context.services.db, context.command.key
    if not one.run:  # first, so that nothing which the worker wrote can keep its cards open
        context.services.gate.end_mandate(
            one.mandate.id, EndMandateRequest(by=context.command.user, reason="the task was stopped")
        )
    if rows.load_task(db, one.mandate.id, one.run).state in ENDED_STATES:
        done = f"Task #{one.label} had ended already."
    else:
        done, doing = (
            f"Stopped task #{one.label}. Its open cards are withdrawn.",
            f"{STOPPED_PREFIX}{_user_display_name(context)}.",
        )
        absent = _is_owner_absent(context, one)
        with rows.edit_task(db, one.mandate.id, one.run, key, context.now) as (session, task):
            if task.state not in ENDED_STATES:
                if absent:
                    _notify_absent_owner(context, session, one, "stopped")
                task.state, task.paused = TaskState.FAILED, False
                task.status = task.status.model_copy(update={"doing": doing, "question": "", "spent": None})
                rows.enqueue_task_message(
                    session, task, f"{key}:news", TaskNotice(run=one.run, about="failed", text=doing), context.now
                )
    return render(paragraph(done), _render_action_history(context, one, rows.load_task(db, one.mandate.id, one.run)))


@contextmanager
def _edit_running_task(context: CommandContext, one: TaskRef, did: str, words: str = "") -> Iterator[Task]:
    """If the change goes through and the task is somebody else's, its owner is told that the sender `did` this."""
    command, absent = context.command, _is_owner_absent(context, one)
    with rows.edit_task(context.services.db, one.mandate.id, one.run, command.key, context.now) as (session, task):
        if not is_running(one.mandate, task):
            raise UserError(f"Task #{one.label} has ended. `/task show {one.label}` tells how.")
        yield task
        if command.user != one.mandate.owner:
            news = TaskNotice(
                run=one.run, about="steered", title=did, text=strip_slack_markup(words, {}), by=command.user
            )
            rows.enqueue_task_message(session, task, f"{command.key}:news", news, context.now)
        if absent:
            _notify_absent_owner(context, session, one, did)


def _is_owner_absent(context: CommandContext, one: TaskRef) -> bool:
    """Whether somebody else steers the task, and its owner has left the channel in which that is announced."""
    owner = one.mandate.owner
    return context.command.user != owner and owner not in context.services.workspace.members_of(one.mandate.channel)


def _notify_absent_owner(context: CommandContext, session: Session, one: TaskRef, did: str) -> None:
    told = render_text(f"<@{context.command.user}> {did} your task #{one.label}. See `/task show {one.label}`.")
    context.services.replies.queue_direct(session, f"steered:{context.command.key}", one.mandate.owner, told)


def _set_paused(context: CommandContext, task: Task, paused: bool) -> None:
    if context.command.switches not in (None, task.steering.switches):
        raise UserError(
            f"Task #{task.label} was paused or resumed after this button was shown, so nothing was changed. "
            f"If you do want that, type `/task {'pause' if paused else 'resume'} {task.label}`."
        )
    task.paused = paused
    task.steering = task.steering.model_copy(update={"switches": task.steering.switches + 1})


def _add_answer(task: Task, words: str) -> None:
    text = strip_slack_markup(words, {})
    if len(text) > MAX_ANSWER_LENGTH:
        raise UserError(
            f"That is longer than the {MAX_ANSWER_LENGTH:,} characters that a task takes. Nothing was done."
        )
    task.steering = task.steering.model_copy(update={"answers": [*task.steering.answers, text]})


def _still_paused_note(task: Task) -> str:
    return f" It stays paused until `/task resume {task.label}`." if task.paused else ""


def _user_display_name(context: CommandContext) -> str:
    """In words, since a task's status is drawn as text and may be copied to a board."""
    with suppress(*SLACK_ERRORS):
        found = context.services.workspace.client.users_info(user=context.command.user)["user"]
        return str(found.get("profile", {}).get("display_name") or found.get("real_name") or found["name"])
    return context.command.user
