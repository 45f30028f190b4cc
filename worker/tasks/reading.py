"""Reading a source for a task, through all that a watch reads it through."""

import time
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from yarl import URL

from shared.address_masks import AddressMasks
from shared.notion.ids import id_in
from shared.watches import Spec, service_of
from worker.failures import Missing, NoTurn, Unreadable
from worker.fetching import Fetcher
from worker.readers import shared_readers
from worker.sources import detect
from worker.sources.feed import Feed
from worker.sources.page import Page
from worker.sources.plain import text_of
from worker.sources.rows import Csv
from worker.tasks import items
from worker.tasks.scope import locate, name_of
from worker.tasks.snapshots import Snapshot, mark
from worker.tasks.states import Outside
from worker.tasks.turn import Turn
from worker.web.client import Document
from worker.web.statuses import failure

NO_WATCH = 0  # so that nothing counts as seen before


@dataclass
class Reader:
    fetcher: Fetcher
    patience: float = 90  # seconds, for all that is read at once

    def read(self, turn: Turn, specs: Iterable[Spec]) -> dict[str, Snapshot | Unreadable | Outside]:
        """All at the same time. What is not there is a snapshot too, since it may have been there, or come to be."""
        deadline, found = time.monotonic() + self.patience, dict[str, Snapshot | Unreadable | Outside]()
        masks = turn.masks
        asked = [items.with_action(spec, turn.contract) for spec in specs]
        sites = (URL(one.source) for one in turn.contract.reads if one.source.startswith("http"))
        hosts = tuple((site.raw_host or "").removeprefix("www.") for site in sites)
        whole = (spec.model_copy(update={"source": masks.restore(spec.source)}) for spec in asked)
        answers = [self.fetcher.fetch(NO_WATCH, spec, items.start(spec), {}, hosts) for spec in whole]
        for spec, answer in zip(asked, answers, strict=True):
            name = name_of(spec)
            try:
                found[name] = self._snapshot(turn, spec, answer, deadline)
            except Missing as missing:
                found[name] = Snapshot.of(name, masks.hide(str(missing)), missing=True, marks={})
            except Unreadable as error:
                found[name] = Unreadable(masks.hide(str(error)), hopeless=error.hopeless, wait=error.wait)
            except Outside as error:
                found[name] = error
        return found

    def _snapshot(self, turn: Turn, spec: Spec, future: Future[Any], deadline: float) -> Snapshot:
        try:
            answer = future.result(max(deadline - time.monotonic(), 0))
        except (TimeoutError, NoTurn):
            future.cancel()
            raise Unreadable("it did not answer in time.") from None
        if not isinstance(answer, Document):
            return items.snapshot(spec, answer, turn.contract, turn.task.status.link)
        try:
            locate(turn.contract, answer.url)
        except Outside:
            raise Outside(f"{spec.source} redirects to a host that the contract does not allow to be read.") from None
        if not 200 <= answer.status < 300:
            raise failure(answer)
        work = partial(_from_web, spec, answer, turn.masks)
        reading = shared_readers().submit(lambda: work, len(answer.body), spec.source, (spec.host,))
        try:
            return reading.result(max(deadline - time.monotonic(), 1))
        except TimeoutError:
            reading.cancel()
            raise Unreadable("it could not be read in time.") from None


def spec_of(turn: Turn, source: str) -> Spec:
    def holds(board: str, card: str) -> bool:
        """A queue's task can read its own card alone: work that rests on a whole board is outdated by any edit."""
        links = filter(None, (turn.task.status.link, *turn.work.sources))
        known = any(service_of(link) == "notion" and id_in(link) == card for link in links)
        return known or bool((read := turn.snapshot(board)) and card in read.marks)

    return locate(turn.contract, source, holds)


def _from_web(spec: Spec, document: Document, masks: AddressMasks) -> Snapshot:
    source = detect(document)
    spec = spec.model_copy(update={"links": isinstance(source, Page)})
    reading = source.read(document, spec)
    if isinstance(source, Feed):
        heads = [[item.marks.get(name) for name in ("title", "date", "link")] + [item.text] for item in reading.items]
        text = "\n\n".join("\n".join(filter(None, head)) for head in heads)
    else:  # a table's text has no headings
        text = text_of(document) if isinstance(source, Csv) else source.text(reading.items, spec)
    address = masks.hide(document.url)
    if not text:
        marks = {"": mark(str([item.marks for item in reading.items]))}
        return Snapshot.of(spec.source, reading.summary, address=address, marks=marks)
    return Snapshot.of(spec.source, masks.hide(text), address=address)
