"""Describe a board, and changes to its schema, to the watch's owner."""

from collections.abc import Iterator
from datetime import datetime

from shared.integrations.notion.client.models import Board, DataSource
from shared.integrations.notion.names import quote_names
from shared.integrations.notion.reader.fields import unknown_options
from shared.integrations.notion.reader.filters import PageFilter, status_column
from shared.integrations.notion.state import BoardState
from shared.text import pluralise, shorten
from shared.watches import Spec


def summarize_board(state: BoardState, filters: dict[str, PageFilter], spec: Spec, is_page: bool, now: datetime) -> str:
    """Describe what the watch found. A task that reads the board shows this text to its model too."""
    name = shorten(state.board.name, 80)
    sources = state.board.sources
    if is_page:
        text = "" if spec.select or len(state.lines) == 0 else f", with {pluralise(len(state.lines), 'line')} of text"
        sentences = [f"The page “{name}”{text}. A board or page inside it needs a watch of its own."]
    else:
        several = f" in {len(sources)} data sources" if len(sources) > 1 else ""
        sentences = [
            f"The board “{name}” has {pluralise(len(state.pages), 'row')}{several}. A view's filter does not apply."
        ]
    if unwatched := [source.name for id_, source in sources.items() if id_ not in filters]:
        sentences.append(f"Not watched, because they lack that column or option: {quote_names(unwatched)}.")
    if spec.labels and not any(page_filter.labels for page_filter in filters.values()):
        sentences.append(f"No column has the option {quote_names(spec.labels)} yet.")
    pages = [
        (page_filter, page)
        for page in state.pages.values()
        if (page_filter := filters.get(page.source)) and page_filter.matches(page)
    ]
    if spec.where:
        sentences.append(f"Rows that meet `where` already: {len(pages):,}.")
    for page_filter in filters.values():
        if page_filter.spec.where and (unknown := unknown_options(page_filter.spec.where, page_filter.field_columns)):
            sentences.append(f"There is no option {quote_names(unknown)} yet.")
    if spec.test == "overdue":
        overdue = sum(bool(page_filter.overdue_date(page, now)) for page_filter, page in pages)
        dates = quote_names(
            dict.fromkeys(
                page_filter.watched_column.name for page_filter in filters.values() if page_filter.watched_column
            )
        )
        sentences.append(f"Overdue already, by {dates} in {spec.zone}: {overdue:,}.")
    elif any(page_filter.to_options for page_filter in filters.values()):
        sentences.append(
            f"Rows with that option already: {sum(page_filter.is_at_target(page) for page_filter, page in pages):,}."
        )
    for page_filter in filters.values():
        column = page_filter.watched_column
        if not (column and column.options):
            column = status_column(page_filter.source)
        if column and column.options:
            sentences.append(f"{column.name}: {' / '.join(column.options.values())}.")
    return shorten(" ".join(dict.fromkeys(sentences)), 500)


def describe_schema_changes(old: Board, new: Board) -> str | None:
    sentences = [
        f"The data source “{source.name}” was removed." for id_, source in old.sources.items() if id_ not in new.sources
    ]
    for id_, source in new.sources.items():
        if id_ in old.sources:
            sentences += _describe_column_changes(old.sources[id_], source)
        else:
            sentences.append(f"The data source “{source.name}” was added; its existing rows are not reported.")
    return shorten(" ".join(sentences), 500) or None


def _describe_column_changes(old: DataSource, new: DataSource) -> Iterator[str]:
    for id_, old_column in old.columns.items():
        column = new.columns.get(id_)
        if column is None:
            yield f"The column “{old_column.name}” was deleted."
            continue
        if column.name != old_column.name:
            yield f"The column “{old_column.name}” is now called “{column.name}”. The watch follows the new name."
        if column.type != old_column.type:
            yield f"The column “{column.name}” is now of type {column.type}. Changes are compared from now on."
            continue
        for option, name in old_column.options.items():
            if option not in column.options:
                yield f"The option “{name}” of “{column.name}” was deleted."
            elif column.options[option] != name:
                yield f"The option “{name}” of “{column.name}” is now called “{column.options[option]}”."
