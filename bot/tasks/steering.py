"""`/task pause | resume | answer | extend | stop`. People only leave word in the row; the worker moves the task."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlmodel import Session

from bot.commands.context import Context
from bot.drawing.blocks import Drawn, drawn, reply, say
from bot.tasks import budgets, rows
from bot.tasks.naming import Named, named
from bot.tasks.showing import actions
from bot.tasks.states import STOPPED, asks, is_running, spent
from bot.tasks.typed import as_written
from shared.errors import Problem
from shared.mandates import Ending
from shared.slack import SlackError
from shared.tables.tasks import Task
from shared.tasks import ENDED, TaskNews, TaskState

LONGEST_ANSWER = 3000
OR_A_REQUEST = "If you meant a new task, begin it with another word."


def pause(context: Context) -> Drawn:
    one = named(context)
    with _running(context, one, "paused") as task:
        if task.paused:
            raise Problem(f"Task #{one.label} is paused already. `/task resume {one.label}` goes on.")
        _switch(context, task, paused=True)
    return reply(
        f"Paused task #{one.label}. Its cards stay open and its time runs on. `/task resume {one.label}` goes on."
    )


def resume(context: Context) -> Drawn:
    one = named(context)
    with _running(context, one, "resumed", one.rest) as task:
        if not task.paused and (name := spent(task)):
            raise Problem(f"Task #{one.label} has spent its {name}. `/task extend {one.label}` gives it more.")
        if not (task.paused or task.state is TaskState.BLOCKED):
            raise Problem(f"Task #{one.label} is neither paused nor blocked. {OR_A_REQUEST * bool(one.rest)}")
        _switch(context, task, paused=False)
        if one.rest:
            _leave_word(task, one.rest)
    return reply(f"Resumed task #{one.label}{', with your advice' * bool(one.rest)}.")


def answer(context: Context) -> Drawn:
    one = named(context)
    if not one.rest:
        raise Problem(f"Add your answer, as in `/task answer {one.label} the second one`.")
    with _running(context, one, "answered", one.rest) as task:
        if not asks(one.mandate, task):
            raise Problem(f"Task #{one.label} has no question that waits for an answer. {OR_A_REQUEST}")
        _leave_word(task, one.rest)
    return reply(f"Task #{one.label} has your answer.{_still_paused(task)}")


def extend(context: Context) -> Drawn:
    one = named(context)
    to, words = re.match("to ", one.rest, re.I), re.sub("^(by|to|with) ", "", one.rest, flags=re.I)
    with _running(context, one, "extended", one.rest) as task:
        old, asked = budgets.allowed(one.contract, task), budgets.amounts(words)
        if not asked and (name := spent(task)):
            asked = {name: budgets.usual_extension(one.contract, name)}
        if not asked:
            raise Problem(f"No budget is spent. To raise one, write `/task extend {one.label} by 20 steps`.")
        if not to:
            asked = {
                name: round(budgets.base(one.contract, task, name, context.now) + more, 4)
                for name, more in asked.items()
            }
        for name, limit in asked.items():
            if limit <= getattr(old, name):
                raise Problem(f"Task #{one.label} has {budgets.in_words(name, getattr(old, name))} already.")
        task.steering = task.steering.model_copy(update={"budgets": budgets.changed(old, asked)})
    limits = " and ".join(budgets.in_words(*limit) for limit in asked.items())
    return reply(f"Task #{one.label} may now use {limits}.{_still_paused(task)}")


def stop(context: Context) -> Drawn:
    one, db, key = named(context), context.services.db, context.command.key
    if not one.run:  # first, so that nothing which the worker wrote can keep its cards open
        context.services.gate.end(one.mandate.id, Ending(by=context.command.user, reason="the task was stopped"))
    if rows.load(db, one.mandate.id, one.run).state in ENDED:
        done = f"Task #{one.label} had ended already."
    else:
        done, doing = f"Stopped task #{one.label}. Its open cards are withdrawn.", f"{STOPPED}{_name(context)}."
        absent = _is_owner_absent(context, one)
        with rows.steering(db, one.mandate.id, one.run, key, context.now) as (session, task):
            if task.state not in ENDED:
                if absent:
                    _tell_absent_owner(context, session, one, "stopped")
                task.state, task.paused = TaskState.FAILED, False
                task.status = task.status.model_copy(update={"doing": doing, "question": "", "spent": None})
                rows.tell(session, task, f"{key}:news", TaskNews(run=one.run, about="failed", text=doing), context.now)
    return drawn(say(done), actions(context, one, rows.load(db, one.mandate.id, one.run)))


@contextmanager
def _running(context: Context, one: Named, did: str, words: str = "") -> Iterator[Task]:
    """If the change goes through and the task is somebody else's, its owner is told that the sender `did` this."""
    command, absent = context.command, _is_owner_absent(context, one)
    with rows.steering(context.services.db, one.mandate.id, one.run, command.key, context.now) as (session, task):
        if not is_running(one.mandate, task):
            raise Problem(f"Task #{one.label} has ended. `/task show {one.label}` tells how.")
        yield task
        if command.user != one.mandate.owner:
            news = TaskNews(run=one.run, about="steered", title=did, text=as_written(words, {}), by=command.user)
            rows.tell(session, task, f"{command.key}:news", news, context.now)
        if absent:
            _tell_absent_owner(context, session, one, did)


def _is_owner_absent(context: Context, one: Named) -> bool:
    """Whether somebody else steers the task, and its owner has left the channel in which that is announced."""
    owner = one.mandate.owner
    return context.command.user != owner and owner not in context.services.workspace.members_of(one.mandate.channel)


def _tell_absent_owner(context: Context, session: Session, one: Named, did: str) -> None:
    told = reply(f"<@{context.command.user}> {did} your task #{one.label}. See `/task show {one.label}`.")
    context.services.answers.queue_direct(session, f"steered:{context.command.key}", one.mandate.owner, told)


def _switch(context: Context, task: Task, paused: bool) -> None:
    if context.command.switches not in (None, task.steering.switches):
        raise Problem(
            f"Task #{task.label} was paused or resumed after this button was shown, so nothing was changed. "
            f"If you do want that, type `/task {'pause' if paused else 'resume'} {task.label}`."
        )
    task.paused = paused
    task.steering = task.steering.model_copy(update={"switches": task.steering.switches + 1})


def _leave_word(task: Task, words: str) -> None:
    text = as_written(words, {})
    if len(text) > LONGEST_ANSWER:
        raise Problem(f"That is longer than the {LONGEST_ANSWER:,} characters that a task takes. Nothing was done.")
    task.steering = task.steering.model_copy(update={"answers": [*task.steering.answers, text]})


def _still_paused(task: Task) -> str:
    return f" It stays paused until `/task resume {task.label}`." if task.paused else ""


def _name(context: Context) -> str:
    """In words, since a task's status is drawn as text and may be copied to a board."""
    with suppress(*SlackError):
        found = context.services.workspace.client.users_info(user=context.command.user)["user"]
        return str(found.get("profile", {}).get("display_name") or found.get("real_name") or found["name"])
    return context.command.user
