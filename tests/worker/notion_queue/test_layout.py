"""Finding the queue in a team's own columns, and fitting a result onto a card."""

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
from worker.notion_queue.mirror import result_paragraphs

GERMAN = {"Stand": select("Offen", "In Arbeit", "Fertig", "❌"), "Fehler": "rich_text"}
NAMED = {"status": "stand", "todo": "Offen", "in_progress": "in arbeit", "complete": ["Done", "Fertig"], "failed": "❌"}


def source_of(board):
    return DataSource.from_api(payloads.data_source(board.children[0]))


def laid_out(columns, **settings):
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
    layout = laid_out(columns, **settings)
    options = layout.todo, layout.in_progress, layout.complete, layout.failed
    assert "/".join(str(layout.status.options.get(one)) for one in options) == found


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
def test_what_would_be_a_guess_is_refused_with_the_setting_that_settles_it(columns, settings, lacking):
    with pytest.raises(UserError, match=f"name it as `{lacking}`"):
        laid_out(columns, **settings)


def test_a_mirror_column_needs_its_name_and_its_type():
    layout = laid_out(GERMAN | {"claimed by": "people", "Run ID": "rich_text"}, **NAMED, last_error="Fehler")
    assert {role: column.name for role, column in layout.mirror_columns.items()} == {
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
def test_cards_wait_in_the_order_of_their_priority(kind, order):
    notion = Workspace()
    board = notion.board(columns={"Status": status(["Todo"], ["Doing"], ["Done"]), "Priority": kind})
    pages = [
        NotionPage.from_api(payloads.page(board.add(str(one), Priority=one), notion.reader))
        for one in [None, *order[::-1]]
    ]
    read = Board(name="", sources={(source := source_of(board)).id: source})
    foci = build_filters(read, Spec(source=board.link), NameResolver({}))
    waiting = queue.waiting_pages(pages, queue.detect_board_layouts(read, NotionQueueSettings()), foci)
    assert [page.title for page in waiting] == [*map(str, order), "None"]


def test_a_long_result_is_written_in_paragraphs_that_each_fit_a_card():
    words = [f"word{number}\u200b" for number in range(500)]
    written = result_paragraphs("1.2", "Done.", {"result": " ".join(words)})
    assert written[0].startswith(f"Watchgate, run 1.2 (1 of {len(written)}): Done.")
    assert [word for one in written for word in one.split() if word.startswith("word")] == words
    written += result_paragraphs("1.2", "x" * 30_000, {})
    assert max(len(reveal_invisible(one)) for one in written) < MAX_INLINE_LENGTH - 400
    assert written[-1].endswith("(The rest is in the task's thread in Slack.)")
