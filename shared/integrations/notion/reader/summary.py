"""What a watch's owner is told of the board itself."""

from collections.abc import Iterator
from datetime import datetime

from shared.integrations.notion.client.models import Board, DataSource
from shared.integrations.notion.names import quote_names
from shared.integrations.notion.reader.filters import PageFilter, status_column
from shared.integrations.notion.state import BoardState
from shared.text import pluralise, shorten
from shared.watches import Spec


def summarize_board(copy: BoardState, foci: dict[str, PageFilter], spec: Spec, is_page: bool, now: datetime) -> str:
    name = shorten(copy.board.name, 80)
    sources = copy.board.sources
    if is_page:
        text = "" if spec.select or len(copy.lines) == 0 else f", with {pluralise(len(copy.lines), 'line')} of text"
        said = [f"The page “{name}”{text}. A board or page inside it needs a watch of its own."]
    else:
        several = f" in {len(sources)} data sources" if len(sources) > 1 else ""
        said = [f"The board “{name}”, {pluralise(len(copy.pages), 'card')}{several}. A view's filter does not apply."]
    if unwatched := [source.name for id_, source in sources.items() if id_ not in foci]:
        said.append(f"Not watched, for want of that column or option: {quote_names(unwatched)}.")
    if spec.labels and not any(focus.labels for focus in foci.values()):
        said.append(f"No column has the option {quote_names(spec.labels)} yet.")
    pages = [(focus, page) for page in copy.pages.values() if (focus := foci.get(page.source)) and focus.matches(page)]
    if spec.test == "overdue":
        late = sum(bool(focus.overdue_date(page, now)) for focus, page in pages)
        dates = quote_names(dict.fromkeys(focus.watched_column.name for focus in foci.values() if focus.watched_column))
        said.append(f"Overdue already, by {dates} in {spec.zone}: {late:,}.")
    elif any(focus.to_options for focus in foci.values()):
        said.append(f"There already: {sum(focus.is_at_target(page) for focus, page in pages):,}.")
    for focus in foci.values():
        column = (
            focus.watched_column
            if focus.watched_column and focus.watched_column.options
            else status_column(focus.source)
        )
        if column and column.options:
            said.append(f"{column.name}: {' / '.join(column.options.values())}.")
    return shorten(" ".join(dict.fromkeys(said)), 500)


def describe_schema_changes(old: Board, new: Board) -> str | None:
    said = [f"The data source “{one.name}” was removed." for id_, one in old.sources.items() if id_ not in new.sources]
    for id_, source in new.sources.items():
        if id_ in old.sources:
            said += _describe_column_changes(old.sources[id_], source)
        else:
            said.append(f"The data source “{source.name}” was added; the cards that it came with are not announced.")
    return shorten(" ".join(said), 500) or None


def _describe_column_changes(old: DataSource, new: DataSource) -> Iterator[str]:
    for id_, was in old.columns.items():
        column = new.columns.get(id_)
        if column is None:
            yield f"The column “{was.name}” was deleted."
            continue
        if column.name != was.name:
            yield f"The column “{was.name}” is now called “{column.name}”, and is followed."
        if column.type != was.type:
            yield f"The column “{column.name}” is now of type {column.type}, and is compared from here on."
            continue
        for option, name in was.options.items():
            if option not in column.options:
                yield f"The option “{name}” of “{column.name}” was deleted."
            elif column.options[option] != name:
                yield f"The option “{name}” of “{column.name}” is now called “{column.options[option]}”."
