"""Telling Watchgate's own writes from everyone else's. Notion itself names only a page's last editor."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from shared.actions import Action
from shared.actions.notion import Append, Create, OnPage, Restore, Trashing, WithEdits
from shared.actions.notion_queue import WriteResult
from worker.clients.notion.boards import Page
from worker.services.base import Written


@dataclass
class Own:
    """The record is asked for only when there is a change to explain."""

    written: Written
    read: datetime
    listed: datetime  # that a page is gone shows only in a whole listing, which may be long after

    def without_edits(self, old: Page, new: Page) -> Page:
        """The page as it would be had we not written to it."""
        cells = dict(new.cells)
        for action in reversed(_on(new, self._recent)):
            for edit in action.edits if isinstance(action, WithEdits) else ():
                now = cells.get(edit.column)
                if (now.key if now else []) == edit.new.key != old.cell(edit.column).key:
                    cells[edit.column] = edit.old
        return new.model_copy(update={"cells": cells})

    def brought(self, page: Page, board: Iterable[Page]) -> bool:
        """Whether we created it, or took it out of the trash, and nobody has edited it since."""
        if any(isinstance(action, Restore) and action.digest == page.digest for action in _on(page, self._recent)):
            return True
        created = [action for action in self._recent if isinstance(action, Create) and _is_made_by(page, action)]
        if not created or page.editor != page.creator:
            return False
        # One write explains one card. Where a person has made another just like it, both are told.
        since = self.read.replace(second=0, microsecond=0)
        alike = [other for other in board if other.created >= since and _is_made_by(other, created[0])]
        return len(alike) <= len(created)

    def removed(self, page: Page) -> bool:
        moves = [action for action in _on(page, self._since_listed) if isinstance(action, Trashing | Restore)]
        return bool(moves) and isinstance(moves[-1], Trashing)

    def paragraphs(self, page: Page) -> list[str]:
        return [action.text for action in _on(page, self._recent) if isinstance(action, Append | WriteResult)]

    @cached_property
    def _recent(self) -> Sequence[Action]:
        return self.written(self.read)

    @cached_property
    def _since_listed(self) -> Sequence[Action]:
        return self._recent if self.listed == self.read else self.written(self.listed)


def _is_made_by(page: Page, action: Create) -> bool:
    return (page.source, page.title) == (action.source, action.title)


def _on(page: Page, record: Sequence[Action]) -> list[OnPage]:
    return [action for action in record if isinstance(action, OnPage) and action.page == page.id]
