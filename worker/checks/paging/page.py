"""What a tool's settings say about its pages, and what one page says about the list."""

from dataclasses import dataclass

from pydantic import JsonValue

from shared.where import Where


@dataclass(frozen=True)
class ListSettings:
    items: str | None = None
    id: tuple[str, ...] = ()
    next_page: str | None = None
    ok: Where | None = None


@dataclass(frozen=True)
class Page:
    count: int = 0  # of its items, where the format has a way to count them
    is_empty: bool = False
    total: int | None = None  # of the whole list, if the server says
    link: str | None = None  # to the next page, as the server wrote it
    cursor: JsonValue = None  # the value at `next_page`, if there is a next page
    failure: str | None = None  # the service's own words, if it reports an error; they may hold secrets
