"""Reading a source for a task, through all that a watch reads it through.

A repository, folder or board as a task reads it: a list of items, each of which can be acted on. No I/O.
"""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from yarl import URL

from shared.interfaces.reader import PollResult
from shared.reading.changes import Change
from shared.reading.errors import Deferred, SourceError, SourceMissingError
from shared.registry import integration_of, is_polled, load_reader, rate_limit_key
from shared.text import shorten
from shared.text.url_secrets import UrlMasks
from shared.watches import MODEL_WRITTEN_ACTIONS, AllowedAction, Contract, Spec
from worker.checks.fetch import Fetcher
from worker.checks.parser_pool import shared_parser_pool
from worker.checks.state import Cursor
from worker.sources import detect_source
from worker.sources.csv import CsvSource
from worker.sources.feed import FeedSource
from worker.sources.page import PageSource
from worker.sources.plain_text import document_text
from worker.tasks.scope import resolve_in_contract, source_name
from worker.tasks.state import OutOfScope, Snapshot, hash_text
from worker.tasks.step import TaskStep
from worker.web.client import Document, error_for_status

_MAX_ITEMS = 500


def _with_update_action(spec: Spec, contract: Contract) -> Spec:
    """For `update`, a service also reads what may be set."""
    return spec.model_copy(
        update={"then": next((one for one in _item_actions(spec, contract) if one.action == "update"), None)}
    )


def _initial_cursor(spec: Spec) -> Cursor | None:
    position = load_reader(spec.source).task_position(spec) if is_polled(spec) else None
    return Cursor(position=position) if position else None


def _snapshot_from_poll(spec: Spec, poll: PollResult, contract: Contract, own_card: str | None) -> Snapshot:
    kind = load_reader(spec.source)
    kept = poll.items_to_store or []
    changes = {item.id: change for item in kept if (change := kind.item_to_change(item))}
    texts = {id_: _format_item(id_, change) for id_, change in changes.items()}
    changes = dict(list(changes.items())[:_MAX_ITEMS])
    if comments := [change.new for change in poll.changes[1:] if change.kind == "appeared"]:
        texts["comments"] = "\n\n".join(comments)
    changes, body = kind.prepare_for_task(poll, changes)
    marks = {id_: hash_text(text) for id_, text in texts.items()}
    if (card := _item_id(own_card or "")) in marks:  # the queue keeps writing to its columns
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


def _item_id(link: str) -> str | None:
    integration = integration_of(link)
    return integration.item_id(link) if integration else None


def _item_actions(spec: Spec, contract: Contract) -> list[AllowedAction]:
    offered = [one for one in contract.actions if one.action in MODEL_WRITTEN_ACTIONS and one.connection == spec.using]
    return list({one.action: one for one in offered}.values()) if is_polled(spec) else []


def _format_item(id_: str, change: Change) -> str:
    state = change.facts.get("state")
    return "\n".join(filter(None, (f"[{id_}] {change.title}", change.link, state and f"State: {state}", change.new)))


_NO_WATCH_ID = 0  # so that nothing counts as seen before


@dataclass
class TaskReader:
    fetcher: Fetcher
    timeout: float = 90  # seconds, for all that is read at once

    def read(self, turn: TaskStep, specs: Iterable[Spec]) -> dict[str, Snapshot | SourceError | OutOfScope]:
        """All at the same time. What is not there is a snapshot too, since it may have been there, or come to be."""
        deadline = time.monotonic() + self.timeout
        found = dict[str, Snapshot | SourceError | OutOfScope]()
        masks = turn.masks
        asked = [_with_update_action(spec, turn.contract) for spec in specs]
        sites = (URL(one.source) for one in turn.contract.reads if one.source.startswith("http"))
        hosts = tuple((site.raw_host or "").removeprefix("www.") for site in sites)
        whole = (spec.model_copy(update={"source": masks.restore(spec.source)}) for spec in asked)
        answers = [self.fetcher.fetch(_NO_WATCH_ID, spec, _initial_cursor(spec), {}, hosts) for spec in whole]
        for spec, answer in zip(asked, answers, strict=True):
            name = source_name(spec)
            try:
                found[name] = self._await_snapshot(turn, spec, answer, deadline)
            except SourceMissingError as missing:
                found[name] = Snapshot.from_text(name, masks.hide(str(missing)), missing=True, marks={})
            except SourceError as error:
                found[name] = SourceError(masks.hide(str(error)), permanent=error.permanent, wait=error.wait)
            except OutOfScope as error:
                found[name] = error
        return found

    def _await_snapshot(self, turn: TaskStep, spec: Spec, future: Future[Any], deadline: float) -> Snapshot:
        try:
            answer = future.result(max(deadline - time.monotonic(), 0))
        except (TimeoutError, Deferred):
            future.cancel()
            raise SourceError("it did not answer in time.") from None
        if not isinstance(answer, Document):
            return _snapshot_from_poll(spec, answer, turn.contract, turn.task.status.link)
        try:
            resolve_in_contract(turn.contract, answer.url)
        except OutOfScope:
            raise OutOfScope(
                f"{spec.source} redirects to a host that the contract does not allow to be read."
            ) from None
        if not 200 <= answer.status < 300:
            raise error_for_status(answer)
        work = partial(_snapshot_from_document, spec, answer, turn.masks)
        reading = shared_parser_pool().submit(lambda: work, len(answer.body), spec.source, (rate_limit_key(spec),))
        try:
            return reading.result(max(deadline - time.monotonic(), 1))
        except TimeoutError:
            reading.cancel()
            raise SourceError("it could not be read in time.") from None


def spec_for_source(turn: TaskStep, source: str) -> Spec:
    def holds(board: str, card: str) -> bool:
        """A queue's task can read its own card alone: work that rests on a whole board is outdated by any edit."""
        links = filter(None, (turn.task.status.link, *turn.work.sources))
        known = any(_item_id(link) == card for link in links)
        return known or bool((read := turn.load_snapshot(board)) and card in read.marks)

    return resolve_in_contract(turn.contract, source, holds)


def _snapshot_from_document(spec: Spec, document: Document, masks: UrlMasks) -> Snapshot:
    source = detect_source(document)
    spec = spec.model_copy(update={"links": isinstance(source, PageSource)})
    reading = source.read(document, spec)
    if isinstance(source, FeedSource):
        heads = [[item.marks.get(name) for name in ("title", "date", "link")] + [item.text] for item in reading.items]
        text = "\n\n".join("\n".join(filter(None, head)) for head in heads)
    else:  # a table's text has no headings
        text = document_text(document) if isinstance(source, CsvSource) else source.text(reading.items, spec)
    address = masks.hide(document.url)
    if not text:
        marks = {"": hash_text(str([item.marks for item in reading.items]))}
        return Snapshot.from_text(spec.source, reading.summary, address=address, marks=marks)
    return Snapshot.from_text(spec.source, masks.hide(text), address=address)
