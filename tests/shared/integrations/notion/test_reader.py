"""Reading boards and pages, with the real notion-client library against the stand-in."""

from datetime import UTC, datetime, timedelta

import pytest

from shared import http
from shared.integrations.notion.client.models import NotionPage
from shared.integrations.notion.reader import NotionReader, polling
from shared.reading.errors import SourceAuthError, SourceError, SourceMissingError, SourceRateLimitError
from shared.watches import Condition
from tests.support.notion.payloads import rich_text
from tests.support.notion.validation import ERRORS, NotionError
from tests.support.notion.watcher import NotionWatcher, moves_condition, running_notion
from tests.support.notion.workspace import TASK_COLUMNS, select
from tests.support.servers import free_port
from worker.checks.conditions import matching_changes

OVERDUE = Condition(test="overdue")


@pytest.fixture
def notion(monkeypatch):
    with running_notion(monkeypatch, lambda: datetime(2027, 2, 8, 9, 0, 40, tzinfo=UTC)) as notion:
        yield notion


@pytest.fixture
def board(notion):
    return notion.board()


@pytest.fixture
def row(notion, board):
    return board.add("Invoice export", Stage="Doing", Owner=[notion.ann])


def fill(notion, board, count=120, **values):
    """Add rows. By default there are more than fit in one response, so that checks are incremental."""
    added = [board.add(f"Task {number}", **values) for number in range(count)]
    notion.wait(minutes=10)
    return added


def test_the_baseline_describes_the_board_and_announces_nothing(notion, board):
    fill(notion, board, 340)
    notion.page_size = 90
    watch = NotionWatcher(notion, board)
    assert watch.baseline.summary == (
        "The board “Team Tasks” has 340 rows. A view's filter does not apply. "
        "Stage: Not started / Doing / Blocked 🚧 / Shipped."
    )
    assert watch.baseline.changes == []
    assert watch.poll_changes() == []
    assert len(watch.throttle_calls) == len(notion.requests)
    changes = [change for item in watch.items if (change := NotionReader.item_to_change(item))]
    assert len(changes) == 340
    assert changes[0].title == "Task 0"
    assert changes[0].new == "Stage: Not started"


def test_new_changed_and_removed_rows_are_reported_by_property(notion, board, row):
    watch = NotionWatcher(notion, board)
    row.edit(Stage="Blocked 🚧")
    assert watch.poll_changes() == ["Invoice export: Stage: Doing → Blocked 🚧, owner Ann"]
    [change] = watch.last.changes
    assert change.item == row.hex
    assert change.link == f"https://www.notion.so/{row.hex}"
    assert change.noise == "Stage"
    row.edit(Owner=[notion.bob], Points=0)
    assert watch.poll_changes() == ["Invoice export: Owner: Ann; Points: empty → Owner: Bob; Points: 0"]
    board.add("Refunds", Due="2027-03-01")
    row.trash()
    assert [(change.kind, change.title, change.old or change.new) for change in watch.poll().changes] == [
        ("appeared", "Refunds", "Stage: Not started; Due: 2027-03-01"),
        ("gone", "Invoice export", "Stage: Blocked 🚧; Owner: Bob; Points: 0"),
    ]


def test_bodies_timestamps_formulas_signed_urls_and_renamed_people_are_not_changes(notion):
    board = notion.board(columns=TASK_COLUMNS | {"Age": "formula", "Files": "files", "By": "last_edited_by"})
    row = board.add(
        "Plan", Owner=[notion.ann], Notes=["Ask ", notion.ann], Age="1", Files=["a.pdf"], Tags=["bot", "billing"]
    )
    watch = NotionWatcher(notion, board)
    age = NotionWatcher(notion, board, select="age")
    notion.wait(minutes=3)
    row.edit(Age="2", Tags=["billing", "bot"]).write("A typo", by=notion.bob)
    notion.ann.name = "Anne"
    assert watch.poll_changes() == []
    assert age.poll_changes() == ["Plan: Age: 1 → 2, owner Anne"]


def test_lone_surrogate_and_nul_do_not_break_a_check(notion, board, row):
    watch = NotionWatcher(notion, board, select="Notes")
    row.edit(Notes="a\0b \ud83d", Owner=[])
    assert watch.poll_changes() == ["Invoice export: Notes: empty → ab \ufffd"]


def test_unchanged_check_of_1000_rows_takes_three_requests_and_loads_no_items(notion, board):
    rows = fill(notion, board, 1000)
    watch = NotionWatcher(notion, board)
    notion.requests.clear()
    notion.wait(hours=1)
    assert watch.poll_changes() == []
    assert len(notion.requests) == 3
    assert watch.loads == 0
    assert watch.last.items_to_store is None
    for row in rows[:80]:
        row.edit(Priority="High")
    assert len(watch.poll_changes()) == 80
    assert watch.poll_changes() == []
    assert watch.loads == 1


def test_edits_within_one_minute_and_one_that_a_query_shows_late_are_all_seen(notion, board, row):
    fill(notion, board)
    watch = NotionWatcher(notion, board, select="Points")
    for points in (1, 2, 1):
        row.edit(Points=points)
        assert [change.new for change in watch.poll().changes] == [f"{points}, owner Ann"]
    notion.unindexed.add(row.edit(Points=5))
    notion.wait(seconds=100)
    assert watch.poll_changes() == []
    notion.unindexed.clear()
    assert watch.poll_changes() == ["Invoice export: Points: 1 → 5, owner Ann"]


def test_a_clock_that_is_ahead_of_notions_misses_nothing(notion, board, row):
    fill(notion, board)
    watch = NotionWatcher(notion, board)
    position = watch.reader.poll(watch.spec, watch.position, watch.load_items, notion.now + timedelta(hours=1)).position
    row.edit(Points=1)
    assert len(watch.reader.poll(watch.spec, position, watch.load_items, notion.now + timedelta(hours=1)).changes) == 1


def test_full_listing_finds_a_removed_row_and_does_not_report_one_it_skipped(notion, board, row):
    skipped = fill(notion, board)[7]
    watch = NotionWatcher(notion, board)
    row.trash()
    notion.unindexed.add(skipped)
    assert watch.poll_changes() == []
    notion.wait(hours=6)
    assert [(change.kind, change.title) for change in watch.poll().changes] == [("gone", "Invoice export")]
    skipped.trash()
    notion.wait(hours=6)
    assert [(change.kind, change.title) for change in watch.poll().changes] == [("gone", "Task 7")]


def test_incomplete_listing_fails_the_check_and_reports_no_removals(notion, board):
    fill(notion, board)
    watch = NotionWatcher(notion, board)
    notion.wait(hours=6)
    notion.drop("query", skip=1)
    with pytest.raises(SourceError, match="was incomplete"):
        watch.poll()
    notion.max_rows = 110
    with pytest.raises(SourceError, match="returned an incomplete list"):
        watch.poll()
    notion.max_rows = 120
    assert watch.poll_changes() == []


def test_data_sources_that_together_pass_the_limit_are_refused(notion, board, monkeypatch):
    monkeypatch.setattr(polling, "MAX_ITEMS", 5)
    fill(notion, board, 3)
    fill(notion, board.add_source("Bugs", {}), 3)
    with pytest.raises(SourceError, match="more than 5 rows"):
        NotionWatcher(notion, board)


def test_renames_are_followed_and_reported_once(notion, board, row):
    fill(notion, board, Stage="Doing")
    plain = NotionWatcher(notion, board)
    blocked = NotionWatcher(notion, board, select="stage", condition=moves_condition("blocked"))
    board.rename_column("Stage", "Phase")
    board.add_column("Stage", select("Blocked"))
    board.rename_option("Phase", "Doing", "Active")
    board.rename_option("Phase", "Blocked 🚧", "Stuck")
    assert plain.poll_changes() == []
    assert plain.last.filtered == []
    assert "“Stage” is now called “Phase”" in plain.last.remark
    assert "“Doing” of “Phase” is now called “Active”" in plain.last.remark
    row.edit(Phase="Stuck")
    assert plain.poll_changes() == blocked.poll_changes() == ["Invoice export: Phase: Active → Stuck, owner Ann"]
    assert plain.last.remark is None


def test_deleted_column_or_option_is_reported_and_fails_only_a_watch_that_needs_it(notion, board):
    fill(notion, board, 20, Priority="Low", Tags=["bot"])
    plain = NotionWatcher(notion, board, ignore=("Stage",))
    narrow = NotionWatcher(notion, board, select="Stage")
    moving = NotionWatcher(notion, board, condition=moves_condition())
    high = NotionWatcher(notion, board, condition=moves_condition("high"))
    board.delete_column("Stage")
    board.delete_option("Tags", "bot")
    board.delete_option("Priority", "High")
    assert plain.poll_changes() == []
    assert "“Stage” was deleted" in plain.last.remark
    for watch, deleted in ((narrow, "column “Stage”"), (moving, "column “Stage”"), (high, "option “High”")):
        with pytest.raises(SourceError, match=f"{deleted}, which this watch needs, was deleted"):
            watch.poll()
    board.add_column("Stage", select("Open"))
    assert narrow.poll_changes() == []


def test_column_deleted_during_a_check_is_not_a_change_of_every_row(notion, board):
    fill(notion, board, 20, Priority="Low")
    watch = NotionWatcher(notion, board)
    notion.when("query", lambda: board.delete_column("Priority"))
    with pytest.raises(SourceError, match="changed while"):
        watch.poll()
    assert watch.poll_changes() == []


@pytest.mark.parametrize(
    ("spec", "titles"),
    [
        ({}, "A B C D"),
        ({"select": "PRIORITY"}, "B D"),
        ({"ignore": ("stage",)}, "B D"),
        ({"ignore": ("Prio*",)}, "A C D"),
        ({"new_only": True}, "D"),
        ({"labels": ("Bot", "unused")}, "B"),
        ({"subjects": ("c",)}, "C"),
        ({"condition": moves_condition("blocked")}, "A C D"),
        ({"condition": Condition(test="is", words=("high",))}, "B"),
        ({"condition": moves_condition("blocked", origin="doing")}, "A"),
        ({"condition": moves_condition(origin="not started")}, "C"),
        ({"condition": moves_condition()}, "A C"),
        ({"condition": moves_condition("shipped")}, ""),
    ],
)
def test_clauses_filter_the_changes(notion, board, spec, titles):
    a = board.add("A", Stage="Doing")
    b = board.add("B", Tags=["bot"], Stage="Blocked 🚧")
    c = board.add("C")
    watch = NotionWatcher(notion, board, **spec)
    a.edit(Stage="Blocked 🚧")
    b.edit(Priority="High")
    c.edit(Stage="Blocked 🚧")
    board.add("D", Stage="Blocked 🚧")
    assert [change.title for change in watch.poll().changes] == titles.split()


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"condition": moves_condition("started")}, "“Stage” has “Not started”, “Doing”, “Blocked 🚧”, “Shipped”"),
        ({"condition": moves_condition("high"), "select": "Stage"}, "“Stage” is not a column with “high”"),
        ({"select": "Status"}, "no column “Status”. The columns are “Name”, “Stage”"),
        ({"ignore": ("Sage",)}, "no column “Sage”"),
        ({"condition": OVERDUE, "select": "Notes"}, "The date columns are “Due”"),
    ],
)
def test_unknown_names_are_refused_with_a_list_of_the_boards_names(notion, board, spec, cause):
    with pytest.raises(SourceError, match=cause) as failure:
        NotionWatcher(notion, board, **spec)
    assert failure.value.permanent


def test_row_is_reported_overdue_in_the_watchs_zone_once_per_due_date(notion, board, row):
    row.edit(Due=("2027-02-01", "2027-02-08"))
    board.add("Late already", Due="2027-02-07")
    board.add("Done", Due="2027-02-08", Stage="Shipped")
    trashed = board.add("Trashed", Due="2027-02-08")
    timed = board.add("Call", Due="2027-02-08T12:00:00.000-05:00")
    fill(notion, board)
    watch = NotionWatcher(notion, board, condition=OVERDUE, zone="America/New_York")
    assert "Overdue already, by “Due” in America/New_York: 1." in watch.baseline.summary
    notion.wait(hours=19)  # Tuesday in London, and still Monday in New York
    assert watch.poll_changes() == ["Call: Overdue. Due: 2027-02-08 12:00-05:00"]
    trashed.trash()
    notion.wait(hours=1)
    assert watch.poll_changes() == ["Invoice export: Overdue. Due: 2027-02-01 to 2027-02-08, owner Ann"]
    row.edit(Priority="High")
    timed.edit(Due="2027-02-09")
    assert watch.poll_changes() == []
    notion.wait(days=1)
    assert watch.poll_changes() == ["Call: Overdue. Due: 2027-02-09"]


def test_select_column_marks_rows_done_and_an_edit_to_overdue_reports_no_backlog(notion):
    board = notion.board(columns={"Spalte": select("Open", "Done ✅"), "Start": "date", "Deadline": "date"})
    board.add("Old", Deadline="2027-01-01")
    board.add("Open", Deadline="2027-02-08", Spalte="Open")
    board.add("Done", Deadline="2027-02-08", Spalte="Done ✅")
    watch = NotionWatcher(notion, board)
    watch.spec = watch.spec.model_copy(update={"condition": OVERDUE})
    assert watch.poll_changes() == []
    notion.wait(days=1)
    assert watch.poll_changes() == ["Open: Overdue. Deadline: 2027-02-08"]


def test_several_data_sources_are_read_and_a_new_one_has_no_backlog(notion, board, row):
    bug = board.add_source("Bugs", {"State": select("Open", "Blocked")}).add("Crash", State="Open")
    board.add_source("Links", {}).add("Wiki")
    watch = NotionWatcher(notion, board, condition=moves_condition("blocked"))
    assert "3 rows in 3 data sources" in watch.baseline.summary
    assert "Not watched, because they lack that column or option: “Links”" in watch.baseline.summary
    bug.edit(State="Blocked")
    board.add_source("Imported", TASK_COLUMNS).add("Old", Stage="Blocked 🚧")
    assert watch.poll_changes() == ["Crash: State: Open → Blocked"]
    assert "“Imported” was added" in watch.last.remark


def test_a_page_link_reads_properties_and_nested_text(notion, board, row):
    notion.page_size = 2
    row.write("Intro")
    row.write(None, type_="divider")
    row.write(None, type_="child_page", title="Sub").write("Own")
    task = row.write("Steps", type_="toggle").write("Export the invoices", type_="to_do", checked=False)
    watch = NotionWatcher(notion, row)
    shipped = NotionWatcher(notion, row, condition=moves_condition("shipped"))
    assert watch.baseline.summary.startswith("The page “Invoice export”, with 4 lines of text.")
    task.extra["checked"] = True
    row.edit(Stage="Shipped")
    moved = "Invoice export: Stage: Doing → Shipped, owner Ann"
    [properties, text] = watch.poll_changes()
    assert properties == moved
    assert shipped.poll_changes() == [moved]
    assert watch.poll_changes() == []
    assert text.endswith("☐ Export the invoices → ☑ Export the invoices")
    row.trash()
    with pytest.raises(SourceMissingError, match="trash"):
        watch.poll()


def test_standalone_page_and_row_shared_without_its_board_are_read(notion):
    page = notion.page("Handbook")
    row = notion.share(notion.board(shared=False).add("Alone", Stage="Doing"))
    handbook = NotionWatcher(notion, page, ignore=("updated",))
    alone = NotionWatcher(notion, row)
    page.write("Updated today")
    page.write("Lunch is at noon")
    row.edit(Stage="Shipped")
    assert handbook.poll_changes() == ["Handbook: Lunch is at noon"]
    assert alone.poll_changes() == ["Alone: Stage: Doing → Shipped"]


def test_a_page_with_a_button_and_meeting_notes_is_read(notion):
    page = notion.page("Weekly")
    page.write(None, type_="unsupported", block_type="button").write("Inserted on a click")
    watch = NotionWatcher(notion, page)
    page.write(None, type_="transcription", title=rich_text("Monday's call")).write("We ship on Friday")
    assert " ".join(change.new for change in watch.poll().changes).split() == "Monday's call We ship on Friday".split()


def test_a_linked_view_gets_the_advice_to_watch_its_original(notion, board):
    def refuse():
        raise NotionError(f"Database with ID {board.id} does not contain any data sources accessible by this API bot.")

    board.children[0].trash()  # the first attempt is refused, and the second finds no data source
    notion.when("databases", refuse)
    for _ in range(2):
        with pytest.raises(SourceMissingError, match="share and watch the original database"):
            NotionWatcher(notion, board)


def test_unshared_board_error_explains_how_to_share_it(notion, board):
    watch = NotionWatcher(notion, board)
    notion.share(board, False)
    for attempt in (watch.poll, lambda: NotionWatcher(notion, board)):
        with pytest.raises(
            SourceMissingError, match="••• at the top right, then Connections, and add “Watchgate reader”"
        ):
            attempt()


@pytest.mark.parametrize("code", ERRORS)
def test_each_documented_error_is_a_failure_of_its_kind_and_is_not_retried(notion, board, code):
    notion.fail(code, "query", wait=90)
    with pytest.raises(SourceError) as failure:
        NotionWatcher(notion, board)
    kind = {401: SourceAuthError, 429: SourceRateLimitError, 529: SourceRateLimitError}.get(ERRORS[code], SourceError)
    assert type(failure.value) is kind
    assert failure.value.wait == (90 if kind is SourceRateLimitError else 0)
    assert len(notion.requests) == 3


@pytest.mark.parametrize(
    ("header", "wait"),
    [("3000000000", 86_400), ("9" * 12, 86_400), ("9" * 400, 86_400), ("-5", 60), ("inf", 60), ("nan", 60)],
    ids=lambda value: str(value)[:13],
)
def test_retry_after_delays_a_watch_by_a_day_at_most(notion, board, header, wait):
    notion.fail("rate_limited", "query", wait=header)
    with pytest.raises(SourceRateLimitError) as failure:
        NotionWatcher(notion, board)
    assert failure.value.wait == wait


def test_wrong_or_missing_token_is_an_authentication_error(notion, board, monkeypatch):
    for token, cause in (("ntn_revoked", "does not accept"), ("", "NOTION_READ_TOKEN, which is not set")):
        monkeypatch.setenv("NOTION_READ_TOKEN", token)
        with pytest.raises(SourceAuthError, match=cause):
            NotionWatcher(notion, board)


def test_unreachable_server_and_malformed_huge_or_slow_responses_fail_the_check(notion, board, site, monkeypatch):
    with pytest.raises(SourceError, match="could not be reached"):
        NotionWatcher(notion, board, {"api_url": f"http://127.0.0.1:{free_port()}"})
    for body in ("<html>", "[1]", '{"object": "database"}'):
        site.serve(f"/v1/databases/{board.hex}", body)
        with pytest.raises(SourceError, match="not in the expected format"):
            NotionWatcher(notion, board, {"api_url": site.url("/v1/")})
    with monkeypatch.context() as patch:
        patch.setattr(http, "MAX_RESPONSE_BYTES", 100)
        with pytest.raises(SourceError, match=r"larger than the limit of 0\.0001 MB"):
            NotionWatcher(notion, board)
    monkeypatch.setattr("shared.integrations.notion.reader.POLL_TIMEOUT", 0.3)
    notion.hang("query")
    with pytest.raises(SourceError, match=r"longer than the limit of 0\.3 seconds"):
        NotionWatcher(notion, board)


def test_change_beyond_the_25_entries_that_a_page_shows_is_reported(notion):
    board = notion.board(columns=TASK_COLUMNS | {"Parts": "relation"})
    people = [notion.user(f"P{number}") for number in range(27)]
    parts = [notion.page(f"Part {number}") for number in range(121)]
    row = board.add("Launch", Owner=people[:26], Parts=parts[:120])
    notion.wait(minutes=10)
    watch = NotionWatcher(notion, board)
    notion.requests.clear()
    assert watch.poll_changes() == []
    assert [line for line in notion.requests if "/properties/" in line] == []

    row.edit(Parts=parts)
    [change] = watch.poll().changes
    assert change.old == "Parts: 120 pages"
    assert change.new.startswith("121 pages")
    row.edit(Owner=people)
    [change] = watch.poll().changes
    assert change.new.endswith("P25, P26")


def test_first_full_read_of_a_long_cell_is_not_a_change(notion, board, monkeypatch):
    monkeypatch.setattr(polling, "MAX_BACKFILLED_PAGES", 1)
    people = [notion.user(f"P{number}") for number in range(27)]
    rows = [board.add(title, Owner=people[:26]) for title in "ABC"]
    notion.wait(minutes=10)
    watch = NotionWatcher(notion, board)
    assert watch.poll_changes() + watch.poll_changes() == []
    rows[2].edit(Owner=people)
    assert [change.title for change in watch.poll().changes] == ["C"]


def test_long_cell_that_the_first_release_stored_in_part_is_not_a_change(notion, board):
    people = [notion.user(f"P{number}") for number in range(27)]
    row = board.add("Launch", Owner=people[:26])
    watch = NotionWatcher(notion, board)
    [stored] = [item for item in watch.items if "page" in item.marks]
    stored.marks["page"] = NotionPage.model_validate_json(stored.marks["page"]).model_dump_json(
        exclude={"cut", "whole"}
    )
    row.edit(Priority="High")
    assert [change.old for change in watch.poll().changes] == ["Priority: empty"]
    row.edit(Owner=people)
    [change] = watch.poll().changes
    assert change.new.endswith("P25, P26")


def test_typed_value_in_a_new_column_is_reported_but_notions_defaults_are_not(notion, board, row):
    board.add("Other")
    watch = NotionWatcher(notion, board)
    board.add_column("Risk", "rich_text")
    board.add_column("Paid", "checkbox")
    board.add_column("Age", "formula")
    row.edit(Risk="The customer may leave", Age="3 days")
    assert watch.poll_changes() == ["Invoice export: Risk: empty → The customer may leave, owner Ann"]


def test_what_an_ignore_rule_hid_is_recorded_with_the_rule(notion, board, row):
    line = row.write("Updated 11")
    columns = NotionWatcher(notion, board, ignore=("notes", "Prio*"))
    text = NotionWatcher(notion, row, ignore=("Updated *",))
    row.edit(Notes="Later", Priority="High")
    poll = columns.poll()
    assert poll.changes == []
    assert [(change.ignored_by, change.old) for change in poll.filtered] == [
        ("notes", "Notes: empty"),
        ("Prio*", "Priority: empty"),
    ]
    line.edit("Updated 12")
    assert [(change.ignored_by, change.new) for change in text.poll().filtered] == [("Updated *", "Updated 12")]


def test_contains_reads_all_of_a_long_cell_and_of_a_long_paragraph(notion, board, row):
    refund = Condition(test="contains", words=("refund",))
    cell = NotionWatcher(notion, board, condition=refund)
    text = NotionWatcher(notion, row, condition=refund)
    row.write("Word. " * 10_000 + "A refund.")
    assert len(matching_changes(refund, text.poll().changes)) == 1
    row.edit(Notes="Word. " * 10_000 + "A refund.")
    assert len(matching_changes(refund, cell.poll().changes)) == 1


def test_an_ignore_rule_that_became_exact_follows_its_renamed_column(notion, board, row):
    watch = NotionWatcher(notion, board, ignore=("Notes",))
    board.column("Notes").name = "Remarks"
    watch.poll()
    watch.spec = watch.spec.model_copy(update={"ignore": ("^Notes$",)})
    row.edit(Remarks="Later")
    assert watch.poll_changes() == []


def test_a_buttons_rule_for_a_column_with_a_star_hides_only_that_column(notion):
    board = notion.board(columns=TASK_COLUMNS | {"Cost*": "rich_text", "Cost centre": "rich_text"})
    row = board.add("Lamps")
    watch = NotionWatcher(notion, board, ignore=("^Cost*$",))
    row.edit(**{"Cost*": "9", "Cost centre": "Berlin"})
    assert watch.poll_changes() == ["Lamps: Cost centre: empty → Berlin"]
