"""A watch's memory for the model. It is limited in size, separate from the cursor, and derived from untrusted text."""

from collections.abc import Callable

from sqlmodel import Session

from shared.reading.changes import Change, FeedbackExample, Verdict, WatchMemory
from shared.tables.watches import MemoryRow, Watch
from shared.text import replace_surrogates, shorten

MAX_MEMORY_ENTRIES = 10  # of each kind
MAX_ENTRY_LENGTH = 200


def load_memory(session: Session, watch: int) -> WatchMemory:
    row = session.get(MemoryRow, watch)
    return row.memory if row else WatchMemory()


def update_memory(session: Session, watch: int, update: Callable[[WatchMemory], WatchMemory]) -> None:
    if session.get(Watch, watch, with_for_update=True):  # the bot adds examples while the worker adds the rest
        session.merge(MemoryRow(watch_id=watch, memory=update(load_memory(session, watch))))


def with_points(memory: WatchMemory, points: list[str]) -> WatchMemory:
    return memory.model_copy(
        update={"points": [_one_line(point) for point in points[:MAX_MEMORY_ENTRIES] if point.strip()]}
    )


def with_decisions(memory: WatchMemory, verdicts: list[tuple[Change, Verdict]]) -> WatchMemory:
    lines = [
        f"{'told' if verdict.tell else 'not told'}: {change_excerpt(change, 100)}"
        for change, verdict in verdicts[-MAX_MEMORY_ENTRIES:]
    ]
    return memory.model_copy(update={"decisions": [*memory.decisions, *lines][-MAX_MEMORY_ENTRIES:]})


def with_example(memory: WatchMemory, change: str, useful: bool, reason: str = "") -> WatchMemory:
    """Add a feedback example, replacing any earlier feedback on the same change."""
    example = FeedbackExample(change=_one_line(change), useful=useful, reason=_one_line(reason))
    others = [other for other in memory.examples if other.change != example.change]
    return memory.model_copy(update={"examples": [*others, example][-MAX_MEMORY_ENTRIES:]})


def change_excerpt(change: Change, length: int = MAX_ENTRY_LENGTH) -> str:
    return _one_line(": ".join(filter(None, (change.title, change.new or change.old))), length)


def _one_line(text: str, length: int = MAX_ENTRY_LENGTH) -> str:
    return shorten(" ".join(replace_surrogates(text[: 4 * length]).split()), length)
