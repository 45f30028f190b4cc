"""A statement takes only so many ids."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def chunked(things: Iterable[T], size: int = 500) -> list[list[T]]:
    listed = list(things)
    return [listed[start : start + size] for start in range(0, len(listed), size)]
