"""Following a task's proposals in the gate's record.

Finding our own effect in a source: to prove it, and so as not to take it for somebody else's change. No I/O.
"""

from sqlmodel import col, select

from shared.config import Config
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import DraftOutcome
from shared.registry import connection_kind_for, integration_of, load_reader
from shared.tables.queues import GateRequestRow
from shared.text import shorten
from worker.tasks.state import Effect, Snapshot, WorkState
from worker.tasks.step import TaskStep


def _affected_sources(effect: Effect, work: WorkState, config: Config) -> list[str]:
    action = effect.action
    connection = config.connections.get(effect.action.connection)
    return [
        source
        for source in work.sources
        if connection_kind_for(source) == action.connection_kind and action.may_change(source, connection)
    ]


def has_external_change(old: Snapshot, new: Snapshot, own_effects: list[Effect]) -> bool:
    """Whether anything differs between the snapshots that the task's own actions do not explain."""
    changed = {id_ for id_ in old.marks | new.marks if old.marks.get(id_) != new.marks.get(id_)}
    for effect in own_effects:
        changed.discard(effect.item)
        if integration_of(new.source):
            changed -= load_reader(new.source).side_effects(effect.action, effect.item, old, new)
    return bool(changed)


def record_read_back(effect: Effect, new: Snapshot) -> None:
    if new.source == effect.source:
        effect.read_back = load_reader(new.source).shows_action(effect.action, effect.item, new)
    if new.source != effect.source or effect.read_back is not False:  # a replica may lag, so it is looked for again
        effect.reach.remove(new.source)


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


def update_effects(turn: TaskStep, fates: dict[str, DraftOutcome], config: Config) -> None:
    """All of them, at every step: people can add a reason, settle an unknown outcome, or propose one again."""
    for effect in turn.work.effects:
        if not (fate := fates.get(effect.key) or _relay_failure(turn, effect)):
            continue
        state = fate.state or "refused"
        action = fate.action or effect.action
        if action != effect.action:
            turn.add_event("edited", f"A person changed the proposal to: {action.display_text()}")
        effect.action = action
        effect.cause = fate.cause
        if state == effect.state:
            continue
        effect.withdrawn &= state not in _OUTCOME_EXPLANATIONS
        effect.state = fate.state or "refused"
        effect.since = turn.now
        effect.set_aside = False
        if state in _OUTCOME_EXPLANATIONS:
            turn.add_event(
                "outcome",
                " ".join(filter(None, (f"{action.heading()}: {state}.", fate.cause, _OUTCOME_EXPLANATIONS[state]))),
            )
        if state in (ProposalState.DONE, ProposalState.UNKNOWN):
            effect.reach = _affected_sources(effect, turn.work, config)
            turn.work.resumed = True
        if state is ProposalState.DONE:
            turn.work.in_hand.effects.append(effect.key)
            turn.work.repeats.clear()


def describe_effect(effect: Effect, room: int) -> dict[str, object]:
    action = effect.action
    facts = {
        "action": action.verb,
        "what": action.heading(),
        "to": action.target or action.connection,
        "content": shorten(action.display_text(), room),
        "outcome": effect.state,
        "cause": effect.cause,
        "edited_by_a_person": action != effect.proposed,
        "read_back": {True: "found", False: "not found", None: ""}[effect.read_back],
    }
    return {name: value for name, value in facts.items() if value}


def _relay_failure(turn: TaskStep, effect: Effect) -> DraftOutcome | None:
    """The gate keeps no record of a draft that it could not even parse."""
    given_up = select(GateRequestRow.error).where(
        GateRequestRow.key == f"{turn.task.mandate}:{effect.key}", col(GateRequestRow.due_at).is_(None)
    )
    with turn.db.read() as session:
        error = session.exec(given_up).first()
    return DraftOutcome(state=None, cause=error) if error else None
