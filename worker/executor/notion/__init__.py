"""Writing to Notion."""

from typing import Any

from worker.executor.base import ActionHandler
from worker.executor.notion.performers import (
    AppendHandler,
    CreatePageHandler,
    PageCommentHandler,
    RestoreHandler,
    SetPropertiesHandler,
    TrashHandler,
    UndoAppendHandler,
)
from worker.executor.notion.queue import AddColumnsHandler, QueueMirrorHandler

NOTION_HANDLERS: dict[str, type[ActionHandler[Any]]] = {
    "notion_comment": PageCommentHandler,
    "notion_set": SetPropertiesHandler,
    "notion_reset": SetPropertiesHandler,
    "notion_append": AppendHandler,
    "notion_unappend": UndoAppendHandler,
    "notion_create": CreatePageHandler,
    "notion_uncreate": TrashHandler,
    "notion_trash": TrashHandler,
    "notion_restore": RestoreHandler,
    "notion_mirror": QueueMirrorHandler,
    "notion_result": AppendHandler,
    "notion_columns": AddColumnsHandler,
}
