"""A Notion board or page as a source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from shared.actions import Action
from shared.changes import Change, Verdict
from shared.notion.ids import id_in, link_to
from shared.watches import Spec
from worker.clients.notion.api import Api, NotionError
from worker.failures import Missing, Refusal, Throttled, Unreadable
from worker.services.base import DEADLINE, Outdated, Poll, Service
from worker.services.notion import rereading, suggesting
from worker.services.notion.checking import Check
from worker.services.notion.stored import Copy, Position
from worker.sources.base import Item


class Notion(Service):
    spacing = 0.34

    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> Poll:
        last = Position.model_validate_json(position) if position else None
        with self._api() as api:
            return Check(api, _target(spec), spec, last, seen, now, self.connection.queue).poll(self.written)

    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | Outdated:
        with self._api() as api:
            return rereading.read_again(api, _target(spec), spec, Position.model_validate_json(position), change, now)

    @contextmanager
    def _api(self) -> Iterator[Api]:
        try:
            with Api(self.connection.api_url, self.token() or "", DEADLINE, self.turn) as api:
                yield api
        except NotionError as error:
            raise _failure(error) from None

    @staticmethod
    def as_change(item: Item) -> Change | None:
        if "page" not in item.marks:
            return None
        title = item.marks["title"] or "Untitled"
        return Change(kind="appeared", title=title, new=item.text, link=link_to(item.id), item=item.id)

    @staticmethod
    def offer(spec: Spec, seen: Callable[[], list[Item]]) -> str:
        return suggesting.offer(spec, Copy.load(seen()))

    @staticmethod
    def action(spec: Spec, change: Change, verdict: Verdict) -> Action | None:
        return suggesting.action(spec, change, verdict)


def _target(spec: Spec) -> str:
    if (target := id_in(spec.source)) is None:
        raise Missing("this link names no board or page.")
    return target


def _failure(error: NotionError) -> Unreadable:
    match error.status:
        case 401:
            return Refusal("Notion does not accept the read token.")
        case 403:
            return Unreadable(f"{error} The integration needs the capability “Read content”.", hopeless=True)
        case 429 | 529:
            return Throttled("Notion asks for fewer requests.", wait=error.wait)
    return Unreadable(str(error), hopeless=error.status == 400)
