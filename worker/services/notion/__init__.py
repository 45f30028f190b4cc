"""A Notion board or page as a source."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime

from shared.actions import Action
from shared.changes import Change, Verdict
from shared.notion.ids import extract_notion_id, notion_url
from shared.watches import Spec
from worker.clients.notion.api import NotionClient, NotionError
from worker.failures import SourceAuthError, SourceError, SourceMissingError, SourceRateLimitError
from worker.services.base import POLL_TIMEOUT, OutdatedChange, PollResult, Reader
from worker.services.notion import rereading, suggesting
from worker.services.notion.checking import NotionPoll
from worker.services.notion.stored import BoardState, NotionPosition
from worker.sources.base import Item


class NotionReader(Reader):
    request_interval = 0.34

    def poll(self, spec: Spec, position: str | None, seen: Callable[[], list[Item]], now: datetime) -> PollResult:
        last = NotionPosition.model_validate_json(position) if position else None
        with self._open_client() as api:
            return NotionPoll(api, _target_id(spec), spec, last, seen, now, self.connection.queue).run(
                self.list_own_writes
            )

    def read_again(self, spec: Spec, position: str, change: Change, now: datetime) -> Change | OutdatedChange:
        with self._open_client() as api:
            return rereading._reread_change(
                api, _target_id(spec), spec, NotionPosition.model_validate_json(position), change, now
            )

    @contextmanager
    def _open_client(self) -> Iterator[NotionClient]:
        try:
            with NotionClient(
                self.connection.api_url, self.read_token() or "", POLL_TIMEOUT, self.wait_for_turn
            ) as api:
                yield api
        except NotionError as error:
            raise _source_error(error) from None

    @staticmethod
    def item_to_change(item: Item) -> Change | None:
        if "page" not in item.marks:
            return None
        title = item.marks["title"] or "Untitled"
        return Change(kind="appeared", title=title, new=item.text, link=notion_url(item.id), item=item.id)

    @staticmethod
    def action_prompt(spec: Spec, seen: Callable[[], list[Item]]) -> str:
        return suggesting.action_prompt(spec, BoardState.from_items(seen()))

    @staticmethod
    def build_action(spec: Spec, change: Change, verdict: Verdict) -> Action | None:
        return suggesting.build_action(spec, change, verdict)


def _target_id(spec: Spec) -> str:
    if (target := extract_notion_id(spec.source)) is None:
        raise SourceMissingError("this link names no board or page.")
    return target


def _source_error(error: NotionError) -> SourceError:
    match error.status:
        case 401:
            return SourceAuthError("Notion does not accept the read token.")
        case 403:
            return SourceError(f"{error} The integration needs the capability “Read content”.", permanent=True)
        case 429 | 529:
            return SourceRateLimitError("Notion asks for fewer requests.", wait=error.retry_after)
    return SourceError(str(error), permanent=error.status == 400)
