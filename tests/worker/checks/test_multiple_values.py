"""Conditions on several values, and on several phrases."""

import json

import pytest
import sqlalchemy as sa

from shared.tables.watches import Watch
from tests.support.checker import message_kinds


def as_json(values):
    return json.dumps({"issues": [{"id": number, "level": value} for number, value in enumerate(values)]})


def as_page(values):
    return "<h1>Issues</h1>" + "".join(f'<p class="level">{value.replace(" ", "<br>")}</p>' for value in values)


def as_csv(values):
    return "id,level\n" + "".join(f"{number},{value}\n" for number, value in enumerate(values))


def as_xml(values):
    issues = "".join(f"<issue><id>{number}</id><level>{value}</level></issue>" for number, value in enumerate(values))
    return f'<?xml version="1.0"?><issues xmlns="urn:tracker">{issues}</issues>'


FORMATS = {
    "json": ("issues[*].level", as_json, "application/json"),
    "page": (".level", as_page, "text/html"),
    "csv": ("level", as_csv, "text/csv"),
    "xml": ("//issue/level", as_xml, "application/xml"),
}


@pytest.fixture(params=FORMATS)
def alerts_for(request, checker):
    """A function that adds a watch, serves each list of values, and returns the message kinds after the baseline."""
    select, write, media_type = FORMATS[request.param]

    def run(condition, *states):
        checker.add(f'select "{select}" {condition}')
        kinds = [
            message_kinds(checker.check(write(state), after=30, **{"Content-Type": media_type})) for state in states
        ]
        assert "failed" not in checker.outcomes
        return kinds[1:]

    return run


def test_when_is_alerts_on_each_further_matching_value(alerts_for):
    states = ["Low", "Low"], ["Low", "Highest"], ["High", "Highest"], ["Highest", "Highest"], ["Low", "Highest"]
    assert alerts_for('when is "Highest"', *states) == [["alert"], [], ["alert"], []]


def test_when_not_holds_while_any_value_differs(alerts_for):
    states = ["ok", "ok"], ["ok", "slow"], ["ok", "down"], ["down", "down"], ["ok", "OK"]
    assert alerts_for('when not "ok"', *states) == [["alert"], [], ["alert"], ["cleared"]]


def as_object(values):
    return json.dumps({"levels": {f"part {number}": {"level": value} for number, value in enumerate(values)}})


@pytest.mark.parametrize("condition", ['not "ok"', 'is "down"'])
@pytest.mark.parametrize(
    ("select", "write", "media_type"),
    [
        FORMATS["json"],
        FORMATS["csv"],
        *((path, as_object, "application/json") for path in ("levels", "levels.*.level")),
    ],
)
def test_a_value_that_fails_as_another_recovers_is_reported(checker, condition, select, write, media_type):
    checker.add(f'select "{select}" when {condition}')
    states = ["ok", "ok", "ok"], ["down", "ok", "ok"], ["ok", "down", "ok"], ["ok", "down", "OK"]
    kinds = [message_kinds(checker.check(write(state), after=30, **{"Content-Type": media_type})) for state in states]
    assert kinds[1:] == [["alert"], ["alert"], []]


def issues(*pairs):
    return json.dumps({"issues": [{"id": number, "level": level} for number, level in pairs]})


def test_a_new_element_that_replaces_a_matching_one_is_reported_by_its_id(checker):
    checker.watch('select "issues[*].level" when is "Highest"', issues((1, "Highest")))
    [alert] = checker.check(issues((2, "Highest")))
    assert [(change.kind, change.title) for change in alert.changes] == [
        ("appeared", "issues[id=2].level"),
        ("gone", "issues[id=1].level"),
    ]


def test_a_path_may_have_positions_and_several_wildcards(checker):
    def report(*levels):
        parts = [{"name": name, "level": level} for name, level in zip(("db", "cache"), levels, strict=True)]
        return json.dumps({"runs": [{"regions": {"eu": parts}}]})

    checker.watch('select "runs[0].regions.*[*].level" when not "ok"', report("down", "ok"))
    [alert] = checker.check(report("ok", "down"))
    assert ("runs[0].regions.eu[name=cache].level", "ok", "down") in [
        (change.title, change.old, change.new) for change in alert.changes
    ]


def test_a_matching_element_that_moves_down_the_list_is_not_reported_again(checker):
    checker.watch('select "issues[*].level" when is "Highest"', issues((2, "Highest"), (1, "Low")))
    assert checker.check(issues((3, "Low"), (2, "Highest"))) == []


def test_an_ignored_value_does_not_count_as_a_replacement_match(checker):
    checker.watch('select "issues[*].level" when not "ok" ignore "skipped"', as_json(["down", "down", "ok"]))
    assert checker.check(as_json(["down", "ok", "skipped"])) == []


def test_a_replacement_match_must_also_last_for_the_minimum_time(checker):
    checker.watch('select "issues[*].level" when not "ok" for at least 10m', as_json(["down", "ok"]))
    assert [message_kinds(checker.check(as_json(["ok", "down"]), after=10)) for _ in range(3)] == [[], ["alert"], []]


@pytest.mark.parametrize(
    "first", [[{"level": "down"}], [{"id": 1, "level": ["down", "down"]}], [{"id": 1, "level": []}]]
)
def test_values_without_their_own_path_are_counted(checker, first):
    checker.watch('select "issues[*].level" when not "ok"', json.dumps({"issues": first}))
    more = [*first, {"id": 2, "level": "down"}]
    assert message_kinds(checker.check(json.dumps({"issues": more}))) == ["alert"]


def test_values_that_together_spell_the_phrase_match(alerts_for):
    assert alerts_for('when is "In stock"', ["Sold", "out"], ["In", "stock"]) == [["alert"]]


def test_a_part_of_one_value_does_not_match(alerts_for):
    assert alerts_for('when is "ready"', ["new", "new"], ["not ready", "new"], ["not ready", "ready"]) == [
        [],
        ["alert"],
    ]


def test_when_contains_reports_a_second_phrase_while_the_first_is_present(alerts_for):
    states = ["x", "x"], ["Oslo", "x"], ["Oslo", "y"], ["Oslo", "Bergen"], ["z", "Bergen"], ["Oslo", "Bergen"]
    assert alerts_for('when contains "Oslo" or "Bergen"', *states) == [["alert"], [], ["alert"], [], ["alert"]]


def test_when_gone_waits_until_none_of_its_phrases_is_left(alerts_for):
    states = ["Sold out", "x"], ["Unavailable", "x"], ["In stock", "x"]
    assert alerts_for('when gone "Sold out" or "Unavailable"', *states) == [[], ["alert"]]


def test_an_empty_list_has_no_value_that_is_not_ok(checker):
    [confirmation] = checker.watch('select "issues[*].level" when not "ok"', as_json([]))
    assert not confirmation.holds


def test_a_phrase_that_is_there_at_the_start_does_not_hide_the_other(checker):
    checker.watch('when contains "Oslo" or "Bergen"', "<p>Oslo</p><p>Seats: 4</p>")
    [alert] = checker.check("<p>Oslo, again</p><p>Seats: 4</p><p>Bergen</p>")
    assert alert.changes[0].new == "Bergen"


def test_a_further_match_must_also_last_for_the_minimum_time(checker):
    checker.watch('select "issues[*].level" when not "ok" for at least 10m', as_json(["down", "ok"]))
    states = ["down", "down"], ["down", "ok"], ["down", "down"], ["down", "down"]
    assert [message_kinds(checker.check(as_json(state), after=10)) for state in states] == [[], [], [], ["alert"]]


def test_an_edit_does_not_report_matches_that_were_already_present(checker):
    checker.watch('when contains "Oslo"', "<p>Oslo</p><p>Bergen</p>")
    checker.edit('when contains "Oslo" or "Bergen" or "Bodø"')
    assert message_kinds(checker.run()) == ["confirmation"]
    assert message_kinds(checker.check("<p>Oslo</p><p>Bergen</p><p>Bodø</p>")) == ["alert"]


def store_as_first_release(checker, **state):
    cursor = json.loads(checker.watch_row.cursor)
    with checker.db.write() as session:
        session.exec(sa.update(Watch).values(cursor=json.dumps({key: cursor[key] for key in ("kind", "body")} | state)))


def test_a_stored_watch_that_wrongly_held_reports_its_first_real_failure(checker):
    checker.watch('select "issues[*].level" when not "ok"', as_json(["ok", "ok"]))
    store_as_first_release(checker, holds=True, fired=True)
    assert message_kinds(checker.check(as_json(["ok", "down"]))) == ["alert"]


def test_a_stored_watch_that_never_fired_reports_the_value_that_it_missed(checker):
    checker.watch('select "issues[*].level" when is "Highest"', as_json(["Low", "Highest"]))
    store_as_first_release(checker)
    assert message_kinds(checker.check()) == ["alert"]
    assert checker.check() == []


@pytest.mark.parametrize(
    ("select", "reading"), [("level", "Low\nHigh"), ("count(//issue)", "2"), ("/issues/issue[2]", "1 High")]
)
def test_select_reads_xml_by_name_or_xpath(checker, select, reading):
    [confirmation] = checker.watch(f'select "{select}"', as_xml(["Low", "High"]), **{"Content-Type": "text/xml"})
    assert confirmation.reading == reading


@pytest.mark.parametrize(("select", "cause"), [("//[", "not a valid XPath"), ("owner", "matches no value")])
def test_a_wrong_selection_in_xml_says_why(checker, select, cause):
    [ended] = checker.watch(f'select "{select}"', as_xml(["Low"]), **{"Content-Type": "text/xml"})
    assert cause in ended.reason


def test_the_fields_of_a_selected_object_are_several_values(checker):
    report = '{{"checks": {{"db": "{}", "cache": "ok"}}}}'.format
    [confirmation] = checker.watch('select "checks" when not "ok"', report("ok"))
    assert not confirmation.holds
    assert [message_kinds(checker.check(report(state))) for state in ("down", "ok")] == [["alert"], ["cleared"]]


@pytest.mark.parametrize("name", ["json", "csv"])
def test_an_empty_value_next_to_a_matching_value_counts_as_a_mismatch(checker, name):
    select, write, media_type = FORMATS[name]
    checker.watch(f'select "{select}" when not "ok"', write(["ok", "ok"]), **{"Content-Type": media_type})
    assert message_kinds(checker.check(write(["ok", ""]), **{"Content-Type": media_type})) == ["alert"]
