"""Read sources for a task, with the same fetcher and parsers that watches use, and turn them into snapshots."""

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
_NO_WATCH_ID = 0  # no watch has this id, so nothing counts as seen before


@dataclass
class TaskReader:
    fetcher: Fetcher
    timeout: float = 90  # seconds, for all the sources of one call

    def read(self, step: TaskStep, specs: Iterable[Spec]) -> dict[str, Snapshot | SourceError | OutOfScope]:
        """Read the sources concurrently, and return a snapshot or an error for each.

        A missing source gets a snapshot too, because its disappearance or appearance is a change.
        """
        deadline = time.monotonic() + self.timeout
        results = dict[str, Snapshot | SourceError | OutOfScope]()
        masks = step.masks
        masked_specs = [_with_update_action(spec, step.contract) for spec in specs]
        sites = (URL(allowed.source) for allowed in step.contract.reads if allowed.source.startswith("http"))
        hosts = tuple((site.raw_host or "").removeprefix("www.") for site in sites)
        real_specs = (spec.model_copy(update={"source": masks.restore(spec.source)}) for spec in masked_specs)
        futures = [self.fetcher.fetch(_NO_WATCH_ID, spec, _initial_cursor(spec), {}, hosts) for spec in real_specs]
        for spec, future in zip(masked_specs, futures, strict=True):
            name = source_name(spec)
            try:
                results[name] = self._await_snapshot(step, spec, future, deadline)
            except SourceMissingError as missing:
                results[name] = Snapshot.from_text(name, masks.hide(str(missing)), missing=True, marks={})
            except SourceError as error:
                results[name] = SourceError(masks.hide(str(error)), permanent=error.permanent, wait=error.wait)
            except OutOfScope as error:
                results[name] = error
        return results

    def _await_snapshot(self, step: TaskStep, spec: Spec, future: Future[Any], deadline: float) -> Snapshot:
        try:
            response = future.result(max(deadline - time.monotonic(), 0))
        except (TimeoutError, Deferred):
            future.cancel()
            raise SourceError("it did not respond in time.") from None
        if not isinstance(response, Document):
            return _snapshot_from_poll(spec, response, step.contract, step.task.status.link)
        try:
            resolve_in_contract(step.contract, response.url)
        except OutOfScope:
            raise OutOfScope(
                f"{spec.source} redirects to a host that the contract does not allow to be read."
            ) from None
        if not 200 <= response.status < 300:
            raise error_for_status(response)
        parse = partial(_snapshot_from_document, spec, response, step.masks)
        parsing = shared_parser_pool().submit(lambda: parse, len(response.body), spec.source, (rate_limit_key(spec),))
        try:
            return parsing.result(max(deadline - time.monotonic(), 1))
        except TimeoutError:
            parsing.cancel()
            raise SourceError("it could not be read in time.") from None


def spec_for_source(step: TaskStep, source: str) -> Spec:
    """Return the spec with which the task may read `source`. Raise OutOfScope if it may not."""

    def has_item(container: str, item: str) -> bool:
        """Return whether the item is known to be in the source.

        A queue's task can read its own row without the board, because any edit would outdate work that depends on the
        whole board.
        """
        links = filter(None, (step.task.status.link, *step.work.sources))
        known = any(_item_id(link) == item for link in links)
        return known or bool((snapshot := step.load_snapshot(container)) and item in snapshot.marks)

    return resolve_in_contract(step.contract, source, has_item)


def _with_update_action(spec: Spec, contract: Contract) -> Spec:
    """Add the contract's `update` action to the spec, so that the integration also reads what can be set."""
    return spec.model_copy(
        update={
            "then": next((allowed for allowed in _item_actions(spec, contract) if allowed.action == "update"), None)
        }
    )


def _initial_cursor(spec: Spec) -> Cursor | None:
    position = load_reader(spec.source).task_position(spec) if is_polled(spec) else None
    return Cursor(position=position) if position else None


def _snapshot_from_document(spec: Spec, document: Document, masks: UrlMasks) -> Snapshot:
    source = detect_source(document)
    spec = spec.model_copy(update={"links": isinstance(source, PageSource)})
    reading = source.read(document, spec)
    if isinstance(source, FeedSource):
        entries = [[item.marks.get(name) for name in ("title", "date", "link")] + [item.text] for item in reading.items]
        text = "\n\n".join("\n".join(filter(None, entry)) for entry in entries)
    else:  # use a CSV file's raw text, because its parsed text has no header row
        text = document_text(document) if isinstance(source, CsvSource) else source.text(reading.items, spec)
    url = masks.hide(document.url)
    if not text:
        marks = {"": hash_text(str([item.marks for item in reading.items]))}
        return Snapshot.from_text(spec.source, reading.summary, address=url, marks=marks)
    return Snapshot.from_text(spec.source, masks.hide(text), address=url)


def _snapshot_from_poll(spec: Spec, poll: PollResult, contract: Contract, own_link: str | None) -> Snapshot:
    """Return a snapshot of a repository, mail folder or board: a list of items that can be acted on."""
    reader = load_reader(spec.source)
    items = poll.items_to_store or []
    changes = {item.id: change for item in items if (change := reader.item_to_change(item))}
    texts = {id_: _format_item(id_, change) for id_, change in changes.items()}
    changes = dict(list(changes.items())[:_MAX_ITEMS])
    if comments := [change.new for change in poll.changes[1:] if change.kind == "appeared"]:
        texts["comments"] = "\n\n".join(comments)
    changes, body = reader.prepare_for_task(poll, changes)
    marks = {id_: hash_text(text) for id_, text in texts.items()}
    if (own_item := _item_id(own_link or "")) in marks:  # ignore the task's own row, which the queue keeps updating
        marks[own_item or ""] = ""
    if body:
        marks["body"] = hash_text("\n".join(sorted(body)))
    offers = [
        f"{then.action}: {reader.action_prompt(spec.model_copy(update={'then': then}), lambda: items)}"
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
    """Return the contract's actions that apply to this source's items, one for each verb."""
    offered = [
        allowed
        for allowed in contract.actions
        if allowed.action in MODEL_WRITTEN_ACTIONS and allowed.connection == spec.using
    ]
    return list({allowed.action: allowed for allowed in offered}.values()) if is_polled(spec) else []


def _format_item(id_: str, change: Change) -> str:
    state = change.facts.get("state")
    return "\n".join(filter(None, (f"[{id_}] {change.title}", change.link, state and f"State: {state}", change.new)))
