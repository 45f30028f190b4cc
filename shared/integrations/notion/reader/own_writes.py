"""Distinguish Watchgate's own writes from other people's edits. Notion reports only a page's last editor."""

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
    """Watchgate's recent writes. They are fetched from the gate only when there is a change to explain."""

    list_own_writes: ListOwnWrites
    read_at: datetime
    listed_at: datetime  # a removal shows only in a full listing, which may come much later

    def without_own_edits(self, old: NotionPage, new: NotionPage) -> NotionPage:
        """Return the page as it would be if Watchgate had not written to it."""
        cells = dict(new.cells)
        for action in reversed(_actions_on_page(new, self._writes_since_read)):
            if not isinstance(action, PagePropertiesAction):
                continue
            for edit in action.edits:
                current = cells.get(edit.column)
                if (current.key if current else []) == edit.new.key != old.cell(edit.column).key:
                    cells[edit.column] = edit.old
        return new.model_copy(update={"cells": cells})

    def has_added(self, page: NotionPage, board: Iterable[NotionPage]) -> bool:
        """Return whether Watchgate created or restored the page, and nobody has edited it since."""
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
        # One write explains only one page. If a person has created another just like it, both are reported.
        since = self.read_at.replace(second=0, microsecond=0)
        matching = [other for other in board if other.created >= since and _matches_create(other, created[0])]
        return len(matching) <= len(created)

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


def _actions_on_page(page: NotionPage, writes: Sequence[BaseAction]) -> list[PageAction]:
    return [action for action in writes if isinstance(action, PageAction) and action.page == page.id]
