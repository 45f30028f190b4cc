"""Telling Watchgate's own writes from everyone else's. Notion itself names only a page's last editor."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from shared.integrations.notion.actions import (
    AppendParagraph,
    CreatePage,
    PageAction,
    PagePropertiesAction,
    RestorePage,
    TrashAction,
    WriteTaskResult,
)
from shared.integrations.notion.client.models import NotionPage
from shared.interfaces.action import BaseAction
from shared.interfaces.reader import ListOwnWrites


@dataclass
class NotionOwnWrites:
    """The record is asked for only when there is a change to explain."""

    list_own_writes: ListOwnWrites
    read_at: datetime
    listed_at: datetime  # that a page is gone shows only in a whole listing, which may be long after

    def without_own_edits(self, old: NotionPage, new: NotionPage) -> NotionPage:
        """The page as it would be had we not written to it."""
        cells = dict(new.cells)
        for action in reversed(_actions_on_page(new, self._writes_since_read)):
            for edit in action.edits if isinstance(action, PagePropertiesAction) else ():
                now = cells.get(edit.column)
                if (now.key if now else []) == edit.new.key != old.cell(edit.column).key:
                    cells[edit.column] = edit.old
        return new.model_copy(update={"cells": cells})

    def has_added(self, page: NotionPage, board: Iterable[NotionPage]) -> bool:
        """Whether we created it, or took it out of the trash, and nobody has edited it since."""
        if any(
            isinstance(action, RestorePage) and action.digest == page.digest
            for action in _actions_on_page(page, self._writes_since_read)
        ):
            return True
        created = [
            action
            for action in self._writes_since_read
            if isinstance(action, CreatePage) and _matches_create(page, action)
        ]
        if not created or page.editor != page.creator:
            return False
        # One write explains one card. Where a person has made another just like it, both are told.
        since = self.read_at.replace(second=0, microsecond=0)
        alike = [other for other in board if other.created >= since and _matches_create(other, created[0])]
        return len(alike) <= len(created)

    def has_removed(self, page: NotionPage) -> bool:
        moves = [
            action
            for action in _actions_on_page(page, self._writes_since_listed)
            if isinstance(action, TrashAction | RestorePage)
        ]
        return bool(moves) and isinstance(moves[-1], TrashAction)

    def appended_paragraphs(self, page: NotionPage) -> list[str]:
        return [
            action.text
            for action in _actions_on_page(page, self._writes_since_read)
            if isinstance(action, AppendParagraph | WriteTaskResult)
        ]

    @cached_property
    def _writes_since_read(self) -> Sequence[BaseAction]:
        return self.list_own_writes(self.read_at)

    @cached_property
    def _writes_since_listed(self) -> Sequence[BaseAction]:
        return self._writes_since_read if self.listed_at == self.read_at else self.list_own_writes(self.listed_at)


def _matches_create(page: NotionPage, action: CreatePage) -> bool:
    return (page.source, page.title) == (action.source, action.title)


def _actions_on_page(page: NotionPage, record: Sequence[BaseAction]) -> list[PageAction]:
    return [action for action in record if isinstance(action, PageAction) and action.page == page.id]
