"""Reading a source for a task, through all that a watch reads it through."""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from yarl import URL

from shared.address_masks import UrlMasks
from shared.notion.ids import extract_notion_id
from shared.watches import Spec, integration_of
from worker.failures import Deferred, SourceError, SourceMissingError
from worker.fetching import Fetcher
from worker.readers import shared_parser_pool
from worker.sources import detect_source
from worker.sources.feed import FeedSource
from worker.sources.page import PageSource
from worker.sources.plain import document_text
from worker.sources.rows import CsvSource
from worker.tasks import items
from worker.tasks.scope import resolve_in_contract, source_name
from worker.tasks.snapshots import Snapshot, hash_text
from worker.tasks.states import OutOfScope
from worker.tasks.turn import TaskStep
from worker.web.client import Document
from worker.web.statuses import error_for_status

_NO_WATCH_ID = 0  # so that nothing counts as seen before


@dataclass
class TaskReader:
    fetcher: Fetcher
    timeout: float = 90  # seconds, for all that is read at once

    def read(self, turn: TaskStep, specs: Iterable[Spec]) -> dict[str, Snapshot | SourceError | OutOfScope]:
        """All at the same time. What is not there is a snapshot too, since it may have been there, or come to be."""
        deadline, found = time.monotonic() + self.timeout, dict[str, Snapshot | SourceError | OutOfScope]()
        masks = turn.masks
        asked = [items._with_update_action(spec, turn.contract) for spec in specs]
        sites = (URL(one.source) for one in turn.contract.reads if one.source.startswith("http"))
        hosts = tuple((site.raw_host or "").removeprefix("www.") for site in sites)
        whole = (spec.model_copy(update={"source": masks.restore(spec.source)}) for spec in asked)
        answers = [self.fetcher.fetch(_NO_WATCH_ID, spec, items._initial_cursor(spec), {}, hosts) for spec in whole]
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
            return items._snapshot_from_poll(spec, answer, turn.contract, turn.task.status.link)
        try:
            resolve_in_contract(turn.contract, answer.url)
        except OutOfScope:
            raise OutOfScope(
                f"{spec.source} redirects to a host that the contract does not allow to be read."
            ) from None
        if not 200 <= answer.status < 300:
            raise error_for_status(answer)
        work = partial(_snapshot_from_document, spec, answer, turn.masks)
        reading = shared_parser_pool().submit(lambda: work, len(answer.body), spec.source, (spec.host,))
        try:
            return reading.result(max(deadline - time.monotonic(), 1))
        except TimeoutError:
            reading.cancel()
            raise SourceError("it could not be read in time.") from None


def spec_for_source(turn: TaskStep, source: str) -> Spec:
    def holds(board: str, card: str) -> bool:
        """A queue's task can read its own card alone: work that rests on a whole board is outdated by any edit."""
        links = filter(None, (turn.task.status.link, *turn.work.sources))
        known = any(integration_of(link) == "notion" and extract_notion_id(link) == card for link in links)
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
