"""Finding our own effect in a source: to prove it, and so as not to take it for somebody else's change. No I/O."""

import json

from shared.actions import Action, HttpCall, notion
from shared.actions.github import CloseIssue, GithubComment, Relabel, ReopenIssue
from shared.config import Config
from shared.connections import HttpConnection
from shared.watches import integration_of
from worker.clients.notion.boards import NotionPage
from worker.matching import fold_text
from worker.tasks.scope import is_same_host
from worker.tasks.snapshots import Snapshot
from worker.tasks.work import Effect, WorkState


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
        if isinstance(action, notion.AppendParagraph | notion.TrashPage) and effect.item in old.marks:
            changed -= {"body"}
        if isinstance(action, notion.CreatePage):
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
        case notion.TrashPage():
            return item not in new.marks
        case notion.CreatePage():
            return any(one.title == action.title for one in new.items.values())
        case notion.AppendParagraph() if action.page == action.board:
            return fold_text(action.text) in fold_text(new.text)
        case _ if not facts:
            return None
        case notion.SetProperties():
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
