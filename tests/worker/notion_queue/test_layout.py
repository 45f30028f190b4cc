"""Detecting a queue in a team's own columns, ordering its rows, and splitting a result into paragraphs."""

import pytest

from shared.errors import UserError
from shared.integrations.notion.client.models import Board, DataSource, NotionPage
from shared.integrations.notion.client.queue_layout import detect_layout
from shared.integrations.notion.config import NotionQueueSettings
from shared.integrations.notion.names import NameResolver
from shared.integrations.notion.reader import queue
from shared.integrations.notion.reader.filters import build_filters
from shared.protocol.proposals import MAX_INLINE_LENGTH
from shared.text import reveal_invisible
from shared.watches import Spec
from tests.support.notion import payloads
from tests.support.notion.workspace import Workspace, select, status
from worker.notion_queue.tracking import result_paragraphs

GERMAN = {"Stand": select("Offen", "In Arbeit", "Fertig", "❌"), "Fehler": "rich_text"}
NAMED = {"status": "stand", "todo": "Offen", "in_progress": "in arbeit", "complete": ["Done", "Fertig"], "failed": "❌"}


def source_of(board):
    return DataSource.from_api(payloads.data_source(board.children[0]))


def layout_of(columns, **settings):
    return detect_layout(source_of(Workspace().board(columns=columns)), NotionQueueSettings(**settings))


@pytest.mark.parametrize(
    ("columns", "settings", "found"),
    [
        ({"S": status(["Not started"], ["In progress"], ["Done"])}, {}, "Not started/In progress/Done/None"),
        ({"S": status(["Ideas", "To-do"], ["Review", "Doing"], ["Done ✅"])}, {}, "To-do/Doing/Done ✅/None"),
        ({"S": status(["Neu"], ["Stuck", "Läuft"], ["Archived", "Live"])}, {}, "Neu/Läuft/Live/Stuck"),
        ({"Size": select("S"), "Lane": select("TODO", "InProgress", "Complete")}, {}, "TODO/InProgress/Complete/None"),
        ({"S": status(["Todo", "Blocked"], ["Doing"], ["Done"])}, {"todo": "blocked"}, "Blocked/Doing/Done/None"),
        (GERMAN, NAMED, "Offen/In Arbeit/Fertig/❌"),
    ],
)
def test_statuses_are_found_by_setting_name_and_group(columns, settings, found):
    layout = layout_of(columns, **settings)
    options = layout.todo, layout.in_progress, layout.complete, layout.failed
    assert "/".join(str(layout.status.options.get(option)) for option in options) == found


@pytest.mark.parametrize(
    ("columns", "settings", "lacking"),
    [
        (GERMAN, {}, "status"),
        (GERMAN, NAMED | {"todo": "Neu"}, "todo"),
        ({"S": status(["Icebox", "Next"], ["Doing"], ["Done"])}, {}, "todo"),
        ({"Status": select("Todo", "Done")}, {}, "in_progress"),
        ({"A": status(["Todo"], ["Doing"], ["Done"]), "B": status(["Todo"], ["Doing"], ["Done"])}, {}, "status"),
    ],
)
def test_ambiguous_layout_is_refused_and_names_the_setting_to_use(columns, settings, lacking):
    with pytest.raises(UserError, match=f"name it as `{lacking}`"):
        layout_of(columns, **settings)


def test_tracking_column_must_match_by_name_and_type():
    layout = layout_of(GERMAN | {"claimed by": "people", "Run ID": "rich_text"}, **NAMED, last_error="Fehler")
    assert {role: column.name for role, column in layout.tracking_columns.items()} == {
        "run_id": "Run ID",
        "last_error": "Fehler",
    }
    assert list(layout.missing_columns) == ["ClaimedAt", "ClaimExpiresAt", "RetryCount", "CompletedAt"]


@pytest.mark.parametrize(
    ("kind", "order"),
    [
        (select("Low", "Very high", "Medium", "High 🔥", "None"), ["Very high", "High 🔥", "Medium", "Low", "None"]),
        (select("P10", "P2", "P0"), ["P0", "P2", "P10"]),
        (select("Now", "Soon", "Later"), ["Now", "Soon", "Later"]),
        ("number", [-1, 0, 2.5]),
    ],
)
def test_rows_wait_in_order_of_priority(kind, order):
    notion = Workspace()
    board = notion.board(columns={"Status": status(["Todo"], ["Doing"], ["Done"]), "Priority": kind})
    pages = [
        NotionPage.from_api(payloads.page(board.add(str(priority), Priority=priority), notion.reader))
        for priority in [None, *order[::-1]]
    ]
    parsed_board = Board(name="", sources={(source := source_of(board)).id: source})
    filters = build_filters(parsed_board, Spec(source=board.link), NameResolver({}))
    waiting = queue.waiting_pages(pages, queue.detect_board_layouts(parsed_board, NotionQueueSettings()), filters)
    assert [page.title for page in waiting] == [*map(str, order), "None"]


def test_long_result_is_split_into_paragraphs_that_each_fit_an_approval_card():
    words = [f"word{number}\u200b" for number in range(500)]
    written = result_paragraphs("1.2", "Done.", {"result": " ".join(words)})
    assert written[0].startswith(f"Watchgate, run 1.2 (1 of {len(written)}): Done.")
    assert [word for paragraph in written for word in paragraph.split() if word.startswith("word")] == words
    written += result_paragraphs("1.2", "x" * 30_000, {})
    assert max(len(reveal_invisible(paragraph)) for paragraph in written) < MAX_INLINE_LENGTH - 400
    assert written[-1].endswith("(The rest is in the task's thread in Slack.)")
