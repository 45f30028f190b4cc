"""Following a task's proposals in the gate's record.

Finding our own effect in a source: to prove it, and so as not to take it for somebody else's change. No I/O.
"""

import json

from sqlmodel import col, select

from shared.actions import Action
from shared.config import Config
from shared.integrations.github.actions import CloseIssue, GithubComment, Relabel, ReopenIssue
from shared.integrations.http.actions import HttpCall
from shared.integrations.http.config import HttpConnection
from shared.integrations.notion import actions
from shared.integrations.notion.client.models import NotionPage
from shared.protocol.proposals import ProposalState
from shared.protocol.queries import DraftOutcome
from shared.reading.matching import fold_text
from shared.tables.queues import GateRequestRow
from shared.text import shorten
from shared.watches import integration_of
from worker.tasks.scope import is_same_host
from worker.tasks.state import Effect, Snapshot, WorkState
from worker.tasks.step import TaskStep


def _affected_sources(effect: Effect, work: WorkState, config: Config) -> list[str]:
    """Nothing says what a call changes, so it may be any page of the endpoint's host."""
    connection = config.connections.get(effect.action.connection)
    if isinstance(effect.action, HttpCall) and isinstance(connection, HttpConnection):
        return [
            source for source in work.sources if not integration_of(source) and is_same_host(source, connection.url)
        ]
    if not effect.item or effect.action.connection_kind == "mail":  # a folder is read without our own mails
        return []
    return [source for source in work.sources if integration_of(source) == effect.action.connection_kind]


def has_external_change(old: Snapshot, new: Snapshot, ours: list[Effect]) -> bool:
    changed = {id_ for id_ in old.marks | new.marks if old.marks.get(id_) != new.marks.get(id_)}
    for effect in ours:
        action = effect.action
        changed -= {effect.item}
        if isinstance(action, actions.AppendParagraph | actions.TrashPage) and effect.item in old.marks:
            changed -= {"body"}
        if isinstance(action, actions.CreatePage):
            changed -= {id_ for id_, one in new.items.items() if id_ not in old.marks and one.title == action.title}
    return bool(changed)


def record_read_back(effect: Effect, new: Snapshot) -> None:
    if new.source == effect.source:
        effect.read_back = _is_action_visible(effect.action, effect.item, new)
    if new.source != effect.source or effect.read_back is not False:  # a replica may lag, so it is looked for again
        effect.reach.remove(new.source)


def _is_action_visible(action: Action, item: str, new: Snapshot) -> bool | None:
    facts = new.items[item].facts if item in new.items else {}
    match action:
        case actions.TrashPage():
            return item not in new.marks
        case actions.CreatePage():
            return any(one.title == action.title for one in new.items.values())
        case actions.AppendParagraph() if action.page == action.board:
            return fold_text(action.text) in fold_text(new.text)
        case _ if not facts:
            return None
        case actions.SetProperties():
            page = NotionPage.model_validate_json(facts["page"])
            return all(page.cell(edit.column).key == edit.new.key for edit in action.edits)
        case GithubComment():
            return bool(json.loads(facts["as_read"])["comments"] > action.as_read.comments)
        case Relabel():
            labels = set(map(fold_text, json.loads(facts["labels"])))
            return labels >= set(map(fold_text, action.add)) and labels.isdisjoint(map(fold_text, action.remove))
        case CloseIssue() | ReopenIssue():
            return facts["state"] == action.state
    return None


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
        state, action = fate.state or "refused", fate.action or effect.action
        if action != effect.action:
            turn.add_event("edited", f"A person changed the proposal to: {action.display_text()}")
        effect.action, effect.cause = action, fate.cause
        if state == effect.state:
            continue
        effect.withdrawn &= state not in _OUTCOME_EXPLANATIONS
        effect.state, effect.since, effect.set_aside = fate.state or "refused", turn.now, False
        if state in _OUTCOME_EXPLANATIONS:
            turn.add_event(
                "outcome",
                " ".join(filter(None, (f"{action.heading()}: {state}.", fate.cause, _OUTCOME_EXPLANATIONS[state]))),
            )
        if state in (ProposalState.DONE, ProposalState.UNKNOWN):
            effect.reach, turn.work.resumed = _affected_sources(effect, turn.work, config), True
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
