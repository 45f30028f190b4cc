"""A long account in messages that Slack takes: the start of each section in the first, and the rest in its thread."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

from bot.drawing.blocks import Json, Rendered, bold, footnote, line, render, rich_text

# Slack refuses blocks that are too long without saying how long that is, so this stays well on the safe side.
MAX_MESSAGE_SIZE = 11_000  # characters of JSON in one message


@dataclass(frozen=True)
class _Row:
    lines: list[Json | None]
    subheading: Json | None = None  # a heading that it shares with its neighbours
    in_first_message: bool = True  # it belongs in the first message, if there is room


@dataclass(frozen=True)
class _Section:
    heading: str
    rows: list[_Row]
    intro: list[Json | None] = field(default_factory=list)  # always in the first message
    max_rows: int = 5  # rows in the first message


def _paginate(opening: list[Json | None], sections: list[_Section]) -> list[Rendered]:
    sections = [section for section in sections if section.rows or section.intro]
    shown = _choose_first_rows(
        sections,
        MAX_MESSAGE_SIZE - _json_size([opening, [section.intro for section in sections]]) - 400 * len(sections),
    )
    blocks, rest = list(opening), []
    for section, chosen in zip(sections, shown, strict=True):
        here = [row for index, row in enumerate(section.rows) if index in chosen]
        left = [row for index, row in enumerate(section.rows) if index not in chosen]
        blocks += [{"type": "divider"}, rich_text(line(bold(section.heading)), *section.intro, *_row_lines(here))]
        blocks.append(footnote(f"{len(left):,} more in the thread.") if left else None)
        rest += [(section.heading, page) for page in _split_into_pages(left)]
    thread = [
        render(
            rich_text(line(bold(f"{heading}, continued")), *_row_lines(page)), footnote(f"Part {number} of {len(rest)}")
        )
        for number, (heading, page) in enumerate(rest, 1)
    ]
    return [render(*blocks), *thread]


def _choose_first_rows(sections: list[_Section], room: int) -> list[set[int]]:
    """The sections take turns, so that long rows in one leave room for the others."""
    wanted = [[index for index, row in enumerate(one.rows) if row.in_first_message][: one.max_rows] for one in sections]
    shown: list[set[int]] = [set() for _ in sections]
    for turn in range(max(map(len, wanted), default=0)):
        for section, indexes, chosen in zip(sections, wanted, shown, strict=True):
            if turn == len(chosen) < len(indexes):
                size = _json_size(list(_row_lines([section.rows[index] for index in indexes[: turn + 1]])))
                size -= _json_size(list(_row_lines([section.rows[index] for index in indexes[:turn]])))
                if size <= room:
                    room -= size
                    chosen.add(indexes[turn])
    return shown


def _split_into_pages(rows: list[_Row]) -> list[list[_Row]]:
    pages: list[list[_Row]] = []
    room = 0
    for row in rows:
        size = _json_size([row.lines, None if pages and pages[-1][-1].subheading == row.subheading else row.subheading])
        if size > room:
            pages.append([])
            room, size = MAX_MESSAGE_SIZE - 500, _json_size([row.lines, row.subheading])
        pages[-1].append(row)
        room -= size
    return pages


def _row_lines(rows: list[_Row]) -> Iterator[Json | None]:
    under = None
    for row in rows:
        if row.subheading != under:
            yield (under := row.subheading)
        yield from row.lines


def _json_size(value: object) -> int:
    return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
