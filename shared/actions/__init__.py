"""The closed list of actions. How each is carried out is known to the executor alone."""

from typing import TYPE_CHECKING, Annotated, Union

from pydantic import Field

from shared.actions import github, mail, notion, notion_queue
from shared.actions.allow import StandingPermission
from shared.actions.base import BaseAction
from shared.actions.call import HttpCall
from shared.actions.post import DeletePost, SlackPost

ACTION_TYPES: tuple[type[BaseAction], ...] = (
    HttpCall,
    SlackPost,
    DeletePost,
    StandingPermission,
    *github.GITHUB_ACTIONS,
    *mail.MAIL_ACTIONS,
    *notion.NOTION_ACTIONS,
)
ACTION_TYPES += notion_queue.NOTION_QUEUE_ACTIONS

if TYPE_CHECKING:
    Action = BaseAction
else:
    Action = Annotated[Union[ACTION_TYPES], Field(discriminator="type")]  # noqa: UP007 - `|` cannot take a tuple

__all__ = ["ACTION_TYPES", "Action", "DeletePost", "HttpCall", "SlackPost", "StandingPermission"]
