"""Revising the plan. What was verified stays, and what is given up is remembered."""

from shared.text import shorten
from worker.tasks.states import StepError
from worker.tasks.turn import TaskStep
from worker.tasks.work import Phase

_MAX_PLAN_STEPS, _MAX_DISCARDED = 40, 10


def _revise_plan(turn: TaskStep, steps: list[str], why: str) -> list[str]:
    work, revised = turn.work, bool(turn.work.plan)
    verified = {phase.title: phase for phase in work.plan if phase.state == "verified"}
    rest = {phase.title: phase for phase in work.plan if phase.state != "verified"}
    titles = [one for one in dict.fromkeys(shorten(" ".join(step.split()), 150) for step in steps) if one]
    titles = [title for title in titles if title not in verified]
    if len(verified) + len(titles) > _MAX_PLAN_STEPS:
        raise StepError(f"A plan can have {_MAX_PLAN_STEPS} steps at most, with those that are verified.")
    for title in titles:
        if title not in rest:
            work.last_id += 1
            rest[title] = Phase(id=work.last_id, title=title)
    work.plan = [*verified.values(), *(rest.pop(title) for title in titles)]
    for dropped in rest.values():  # dropping an invalidated step must not free its artifacts from their sources
        work.in_hand.merge(dropped.proof)
    if rest or (why.strip() and revised):
        given_up = ": ".join(filter(None, (shorten("; ".join(rest), 200), shorten(why.strip(), 300))))
        work.discarded = [*work.discarded, given_up][-_MAX_DISCARDED:]
    turn.add_event("planned", "; ".join(titles))
    return titles
