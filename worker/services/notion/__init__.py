"""A Notion board or page as a source."""

from collections.abc import Callable
from datetime import datetime

from shared.actions import Action
from shared.changes import Change, Verdict
from shared.notion.ids import id_in, link_to
from shared.watches import Spec
from worker.clients.notion.api import Api, NotionError
from worker.clients.notion.boards import Page
from worker.failures import Missing, Refusal, Throttled, Unreadable
from worker.services.base import DEADLINE, Poll, Service
from worker.services.notion import reading, suggesting
from worker.services.notion.checking import Check
from worker.services.notion.stored import Copy, Position
from worker.sources.base import Item


class Notion(Service):
    spacing = 0.34

    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> Poll:
        target, last = id_in(spec.source), Position.model_validate_json(position) if position else None
        if target is None:
            raise Missing("this link names no board or page.")
        try:
            with Api(self.connection.api_url, self.token() or "", DEADLINE, self.turn) as api:
                check = Check(api, target, spec, last, seen, now, self.connection.queue)
                return check.poll(self.written)
        except NotionError as error:
            raise _failure(error) from None

    def is_gone(self, spec: Spec, change: Change) -> bool:
        target = id_in(spec.source)
        if target is None or change.kind == "gone" or id_in(change.item) is None:
            return False
        try:
            with Api(self.connection.api_url, self.token() or "", DEADLINE, self.turn) as api:
                if found := api.find(f"pages/{change.item}"):
                    page = Page.read(found)
                    return page.gone or target not in (page.id, page.board)
                reading.read_target(api, target, is_page=False)  # raises if the whole board is no longer shared
                return True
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


def _failure(error: NotionError) -> Unreadable:
    match error.status:
        case 401:
            return Refusal("Notion does not accept the read token.")
        case 403:
            return Unreadable(f"{error} The integration needs the capability “Read content”.", hopeless=True)
        case 429 | 529:
            return Throttled("Notion asks for fewer requests.", wait=error.wait)
    return Unreadable(str(error), hopeless=error.status == 400)
