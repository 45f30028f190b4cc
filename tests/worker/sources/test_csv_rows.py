"""Which rows of a CSV file are the same row, and which differences in them are only noise."""

from datetime import UTC, datetime, timedelta

import pytest

from shared.reading.clock import Clock
from tests.support.csv_files import changes_after, compare_versions
from worker.sources.base import History

START = datetime(2027, 3, 1, 10, 7, tzinfo=UTC)
AN_HOUR_LATER = History(clock=Clock(START, START + timedelta(hours=1)))
LICENCES = (
    "No,Issued,Revoked,Holder\n1,2029-01-04,,Amber\n2,2029-02-11,,Blue\n3,2029-03-20,,Cole\n3,2029-03-20,yes,Cole\n"
)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("129.50", "129.5"),
        ("129.00", "129"),
        ("9.5", "9.50"),
        ("1.10", "1.1"),
        ("129,50", "129.5"),
        ("0.500", ".5"),
        ("-4.20", "-4.2"),
        ("$5.00", "$5"),
        ("12,50 %", "12,5 %"),
        ("1,299.50", "1299.5"),
        ("1.299,00", "1299"),
        ("1,500", "1500"),
        ("1 500", "1500"),
        ("1,500,000", "1500000"),
        ("1.30E+03", "1300"),
    ],
)
@pytest.mark.parametrize("clauses", [{}, {"select": "Price"}, {"by": "Item"}])
def test_a_number_that_is_written_another_way_is_noise(old, new, clauses):
    comparison = compare_versions(*(f"Item;Price\nLamp;{price}\nDesk;3" for price in (old, new)), **clauses)
    assert comparison.changes == []
    assert [change.noise_kind for change in comparison.ignored] == ["formatting"]


@pytest.mark.parametrize("clauses", [{}, {"new_only": True}, {"new_only": True, "select": "Price"}])
def test_numbers_that_identify_rows_may_be_written_another_way(clauses):
    assert changes_after("Price,Item\n1.50,Lamp\n2.00,Desk", "Price,Item\n1.5,Lamp\n2,Desk", **clauses) == []
    assert changes_after("Price\n1.50\n2.00", "Price\n1.5\n2", **clauses) == []
    assert changes_after("VAT,0.20\nItem,Size,Price\nA,S,1", "VAT,0.2\nItem,Size,Price\nA,S,1", **clauses) == []


@pytest.mark.parametrize(
    ("column", "old", "new", "other"),
    [
        ("Agent", "007", "7", "8"),
        ("Postcode", "01067", "1067", "80331"),
        ("Phone", "+4930", "4930", "1"),
        ("Price", "100", "10", "1"),
        ("Price", "1.000", "1", "1"),
        ("Price", "1.085", "1085", "1"),
        ("Card", "4000123456789", "4.00012E+12", "1"),
        ("Price", "1,500", "1.5", "1"),
        ("Price", "$5.00", "€5", "1"),
        ("Price", "-5.0", "5", "1"),
        ("Version", "1.1", "1.10", "2.0"),
        ("latestVersion", "1.10", "1.1", "2.0"),
        ("Версия", "1.1", "1.10", "2.0"),
        ("Release", "2.0", "2", "3"),
        ("Installed", "1.1", "1.10", "2.4.1"),
    ],
)
def test_a_code_or_another_number_is_a_change(column, old, new, other):
    versions = (f"Item;{column}\nA;{value}\nB;{other}" for value in (old, new))
    assert changes_after(*versions) == [("Item: A", f"{column}: {old}", f"{column}: {new}")]


def test_an_id_keeps_its_zeros():
    assert changes_after("Code,Name\n250.10,Flu", "Code,Name\n250.1,Flu")
    assert changes_after("Lot,Name\n250.10,Oak", "Lot,Name\n250.1,Oak", by="Lot")


def test_version_1_10_is_new_although_1_1_is_gone():
    versions = "Version,State\n1.1,stable\n1.9,stable", "Version,State\n1.9,stable\n1.10,stable"
    assert changes_after(*versions, new_only=True) == [("", "", "Version: 1.10, State: stable")]


@pytest.mark.parametrize(
    "template",
    [
        "Service,State,Updated\nAPI,up,{}\nWeb,up,2027-01-01",
        "Service,State,Zeit\nAPI,up,{}\nWeb,up,2027-01-01",
        "Time,State\n{},up",
        "Time,Service,State\n{0},API,up\n{0},Web,up",
        "Team,Kind,State,Updated\nOps,web,up,{0}\nOps,web,up,{0}\nOps,db,up,2027-01-01",
        "Key,Value\nlast_updated,{}\nstate,up",
        "Updated,{}\nService,State\nAPI,up",
        "Exported on {}\nService,State\nAPI,up",
        "Service,State\nAPI,up\n\nGenerated at {}",
        "Service,State\nAPI,up\nGenerated,{}",
    ],
)
def test_a_time_that_moved_with_the_clock_is_noise(template):
    versions = [template.format(f"2027-03-01T{hour}:07:00Z") for hour in (10, 11)]
    comparison = compare_versions(*versions, history=AN_HOUR_LATER)
    assert comparison.changes == []
    assert {change.noise_kind for change in comparison.ignored} == {"time"}
    assert changes_after(versions[0], versions[1].replace(",up", ",down"), history=AN_HOUR_LATER)


def test_an_edit_is_reported_without_its_update_time():
    versions = "Item,Price,Updated\nLamp,10,2027-02-01", "Item,Price,Updated\nLamp,12,2027-03-01"
    assert changes_after(*versions) == [("Item: Lamp", "Price: 10", "Price: 12")]


@pytest.mark.parametrize(
    ("column", "old", "new"),
    [("Due", "2027-03-01", "2027-03-02"), ("Time", "14:00", "19:00"), ("Backup", "5 minutes ago", "9 days ago")],
)
def test_any_other_time_is_a_change(column, old, new):
    versions = (f"Job,{column}\nMail,{value}" for value in (old, new))
    assert changes_after(*versions, history=AN_HOUR_LATER) == [("Job: Mail", f"{column}: {old}", f"{column}: {new}")]


@pytest.mark.parametrize("new_only", [False, True])
def test_a_new_row_of_a_log_is_not_an_update_of_the_row_that_dropped_out(new_only):
    rows = [f"2027-03-01T{hour:02}:07:00Z,{event}" for hour, event in ((8, "failed"), (9, "done"), (11, "failed"))]
    versions = ("\n".join(["Checked,Event", *window]) for window in (rows[:2], rows[1:]))
    changes = changes_after(*versions, history=AN_HOUR_LATER, new_only=new_only)
    assert ("", "", "Checked: 2027-03-01T11:07:00Z, Event: failed") in changes


def test_a_repeated_key_does_not_turn_an_edit_into_two_rows():
    revoked = LICENCES.replace("11,,", "11,yes,")
    assert changes_after(LICENCES, revoked) == [("No: 2, Issued: 2029-02-11", "Revoked: (empty)", "Revoked: yes")]
    assert changes_after(LICENCES, revoked, new_only=True) == []
    assert changes_after(LICENCES, LICENCES.replace("01-04", "01-05"), select="Holder") == []
    assert changes_after("No,Fee\n1,5\n2,5\n3,5\n3,5", "No,Fee\n1,6\n2,5\n3,5\n3,5") == [("No: 1", "Fee: 5", "Fee: 6")]
    assert changes_after(LICENCES, LICENCES + "1,2030-01-01,,Amber", new_only=True) == [
        ("", "", "No: 1, Issued: 2030-01-01, Holder: Amber")
    ]


def test_an_edit_is_found_when_the_first_columns_identify_nothing():
    spending = "Office,Year,Kind,Invoice,Sum\nUlm,2027,rent,R1,500\nUlm,2027,rent,R2,500\nUlm,2027,rent,R3,{}"
    assert changes_after(spending.format(500), spending.format(550)) == [("Invoice: R3", "Sum: 500", "Sum: 550")]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (LICENCES, LICENCES.replace("1,2029-01-04", "4,2029-01-04")),
        (LICENCES, LICENCES.replace("2029-01-04,,Amber", "2031-05-05,yes,Dale")),
        ("Town,Day,Rain\nUlm,Mon,0\nUlm,Tue,0\nUlm,Wed,0", "Town,Day,Rain\nUlm,Tue,0\nUlm,Wed,0\nUlm,Thu,0"),
    ],
)
def test_another_key_or_other_cells_make_another_record(old, new):
    assert [change.kind for change in compare_versions(old, new).changes] == ["appeared", "gone"]


def test_by_pairs_the_rows_of_a_repeated_value_that_were_only_saved_again():
    assert changes_after("Item,Price\nLamp,1.50\nLamp,2.50", "Item,Price\nLamp,2.5\nLamp,1.5", by="Item") == []


def test_a_spreadsheet_may_write_true_in_capitals():
    before = "Item,Active,Count\nA,true,1\nB,false,2\n"
    assert changes_after(before, "Item,Active,Count\nA,TRUE,1\nB,TRUE,2\n") == [
        ("Item: B", "Active: false", "Active: TRUE")
    ]


def test_new_only_reports_a_row_of_words_that_replaces_the_first():
    changes = changes_after("Ann,Paris\nBob,Rome\n", "Cy,Oslo\nBob,Rome\n", new_only=True)
    assert changes == [("", "", "Column 1: Cy, Column 2: Oslo")]


@pytest.mark.parametrize("new", ["04.03.2027", "3/4/27", "03/04/2027", "2027/3/4", "2027-3-4", "4 March 2027"])
def test_a_date_that_is_written_another_way_is_no_change(new):
    table = "Item,Due\nLamp,{}\nDesk,none".format
    assert compare_versions(table("2027-03-04"), table(new)).changes == []


def test_rows_that_are_named_by_their_date_survive_a_new_date_format():
    old, new = "Day,Level\n2027-03-04,5\n2027-03-05,5", "Day,Level\n3/4/27,5\n3/5/27,5"
    assert compare_versions(old, new).changes == []


@pytest.mark.parametrize(
    ("old", "new"),
    [("1/12/2027", "12/1/2027"), ("2027-03-04", "5.3.2027"), ("2027-03-04", "2027-03-04 10:00"), ("1.02.3", "1.2.4")],
)
def test_another_date_is_a_change(old, new):
    assert len(compare_versions(*(f"Item,Due\nLamp,{day}\nDesk,none" for day in (old, new))).changes) == 1
