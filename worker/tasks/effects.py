"""Track the outcomes of a task's proposals at the gate, and look for their effects in the task's sources.

Finding an effect proves that the action worked, and keeps it from being mistaken for someone else's change.
"""

from sqlmodel import col, select

from shared.config import Config
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import DraftOutcome
from shared.registry import connection_kind_for, integration_of, load_reader
from shared.tables.queues import GateRequestRow
from shared.text import shorten
from worker.tasks.state import Snapshot, TaskProposal, WorkState
from worker.tasks.step import TaskStep

_NOT_SENT = "Nothing was done."
_OUTCOME_EXPLANATIONS: dict[str, str] = {
    ProposalState.DONE: "It was carried out.",
    ProposalState.REJECTED: f"{_NOT_SENT} It must not be proposed again as it is.",
    ProposalState.UNKNOWN: "It may or may not have happened, and must not be tried again.",
    **dict.fromkeys(
        (ProposalState.EXPIRED, ProposalState.NOT_DONE, ProposalState.WITHDRAWN, ProposalState.REPLACED, "refused"),
        _NOT_SENT,
    ),
}


def update_effects(step: TaskStep, outcomes: dict[str, DraftOutcome], config: Config) -> None:
    """Update every effect from the gate's record.

    Even a finished one can change: people can add a reason, settle an unknown outcome, or propose it again.
    """
    for effect in step.work.effects:
        if not (outcome := outcomes.get(effect.key) or _relay_failure(step, effect)):
            continue
        state = outcome.state or "refused"
        action = outcome.action or effect.action
        if action != effect.action:
            step.add_event("edited", f"A person changed the proposal to: {action.display_text()}")
        effect.action = action
        effect.cause = outcome.cause
        if state == effect.state:
            continue
        if state in _OUTCOME_EXPLANATIONS:
            effect.withdrawn = False
        effect.state = outcome.state or "refused"
        effect.since = step.now
        effect.set_aside = False
        if state in _OUTCOME_EXPLANATIONS:
            step.add_event(
                "outcome",
                " ".join(filter(None, (f"{action.heading()}: {state}.", outcome.cause, _OUTCOME_EXPLANATIONS[state]))),
            )
        if state in (ProposalState.DONE, ProposalState.UNKNOWN):
            effect.reach = _affected_sources(effect, step.work, config)
            step.work.resumed = True
        if state is ProposalState.DONE:
            step.work.in_hand.effects.append(effect.key)
            step.work.repeats.clear()


def describe_effect(effect: TaskProposal, max_length: int) -> dict[str, object]:
    """Describe a proposal and its outcome for the model."""
    action = effect.action
    facts = {
        "action": action.verb,
        "what": action.heading(),
        "to": action.target or action.connection,
        "content": shorten(action.display_text(), max_length),
        "outcome": effect.state,
        "cause": effect.cause,
        "edited_by_a_person": action != effect.proposed,
        "read_back": {True: "found", False: "not found", None: ""}[effect.read_back],
    }
    return {name: value for name, value in facts.items() if value}


def has_external_change(old: Snapshot, new: Snapshot, own_effects: list[TaskProposal]) -> bool:
    """Whether anything differs between the snapshots that the task's own actions do not explain."""
    changed = {id_ for id_ in old.marks | new.marks if old.marks.get(id_) != new.marks.get(id_)}
    for effect in own_effects:
        changed.discard(effect.item)
        if integration_of(new.source):
            changed -= load_reader(new.source).side_effects(effect.action, effect.item, old, new)
    return bool(changed)


def record_read_back(effect: TaskProposal, new: Snapshot) -> None:
    """Record whether the new snapshot shows the action's effect."""
    if new.source == effect.source:
        effect.read_back = load_reader(new.source).shows_action(effect.action, effect.item, new)
    # If the effect was not found, the source stays in `reach` and is read again, because a replica may lag.
    if new.source != effect.source or effect.read_back is not False:
        effect.reach.remove(new.source)


def _affected_sources(effect: TaskProposal, work: WorkState, config: Config) -> list[str]:
    action = effect.action
    connection = config.connections.get(effect.action.connection)
    return [
        source
        for source in work.sources
        if connection_kind_for(source) == action.connection_kind and action.may_change(source, connection)
    ]


def _relay_failure(step: TaskStep, effect: TaskProposal) -> DraftOutcome | None:
    """Return an outcome for a draft that the relay gave up on. The gate has no record of drafts it cannot parse."""
    given_up = select(GateRequestRow.error).where(
        GateRequestRow.key == f"{step.task.mandate}:{effect.key}", col(GateRequestRow.due_at).is_(None)
    )
    with step.db.read() as session:
        error = session.exec(given_up).first()
    return DraftOutcome(state=None, cause=error) if error else None
