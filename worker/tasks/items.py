"""A repository, folder or board as a task reads it: a list of items, each of which can be acted on. No I/O."""

from shared.changes import Change
from shared.connections.github import parse_github_source
from shared.contracts import AllowedAction, Contract
from shared.notion.ids import extract_notion_id
from shared.text import shorten
from shared.watches import MODEL_WRITTEN_ACTIONS, Spec
from worker.cursor import Cursor
from worker.services import get_reader_class
from worker.services.base import PollResult
from worker.tasks.scope import source_name
from worker.tasks.snapshots import Snapshot, hash_text

_MAX_ITEMS = 500


def _with_update_action(spec: Spec, contract: Contract) -> Spec:
    """For `update`, a service also reads what may be set."""
    return spec.model_copy(
        update={"then": next((one for one in _item_actions(spec, contract) if one.action == "update"), None)}
    )


def _initial_cursor(spec: Spec) -> Cursor | None:
    """A baseline leaves out an issue's comments. From before all time, they are news."""
    if spec.integration != "github" or not parse_github_source(spec)[1]:
        return None
    from worker.services.github.kept import GitHubPosition

    repository, number = parse_github_source(spec)
    return Cursor(position=GitHubPosition(repository=repository, number=number).model_dump_json())


def _snapshot_from_poll(spec: Spec, poll: PollResult, contract: Contract, own_card: str | None) -> Snapshot:
    kind, kept = get_reader_class(spec.integration or ""), poll.items_to_store or []
    changes = {item.id: change for item in kept if (change := kind.item_to_change(item))}
    texts = {id_: _format_item(id_, change) for id_, change in changes.items()}
    changes = dict(list(changes.items())[:_MAX_ITEMS])
    if comments := [change.new for change in poll.changes[1:] if change.kind == "appeared"]:
        texts["comments"] = "\n\n".join(comments)
    body: list[str] = []
    if spec.integration == "notion":
        changes, body = _notion_items_and_body(poll, changes)
    marks = {id_: hash_text(text) for id_, text in texts.items()}
    if (card := extract_notion_id(own_card or "")) in marks:  # the queue keeps writing to its columns
        marks[card or ""] = ""
    if body:
        marks["body"] = hash_text("\n".join(sorted(body)))
    offers = [
        f"{then.action}: {kind.action_prompt(spec.model_copy(update={'then': then}), lambda: kept)}"
        for then in _item_actions(spec, contract)
    ]
    text = "\n\n".join(filter(None, [poll.summary, *texts.values(), "\n".join(body)]))
    return Snapshot.from_text(
        source_name(spec), text, marks=marks, items=changes, offer=shorten("\n".join(offers), 4000)
    )


def _notion_items_and_body(poll: PollResult, changes: dict[str, Change]) -> tuple[dict[str, Change], list[str]]:
    from worker.services.notion.stored import BoardState
    from worker.services.notion.suggesting import add_page_facts

    copy = BoardState.from_items(poll.items_to_store or [])
    assert copy
    return dict(zip(changes, add_page_facts(list(changes.values()), copy), strict=True)), [*copy.lines, *copy.own_lines]


def _item_actions(spec: Spec, contract: Contract) -> list[AllowedAction]:
    offered = [one for one in contract.actions if one.action in MODEL_WRITTEN_ACTIONS and one.connection == spec.using]
    return list({one.action: one for one in offered}.values()) if spec.integration else []


def _format_item(id_: str, change: Change) -> str:
    state = change.facts.get("state")
    return "\n".join(filter(None, (f"[{id_}] {change.title}", change.link, state and f"State: {state}", change.new)))
