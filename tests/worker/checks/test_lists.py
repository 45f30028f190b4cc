"""`where`, `when added`, `when removed`, `show` and `${item.…}` on JSON and on the answers of tools."""

import random

import pytest

from shared.interfaces.action import MAX_ACTION_LENGTH
from shared.reading.changes import expand_excerpts
from shared.reading.errors import SourceError
from tests.support.lists import ListWatch, alert, alerts, ticket
from worker.web.client import ListLayout

FIRING = 'where state is "firing" when added'


def failure(clauses, body, **options):
    with pytest.raises(SourceError) as caught:
        ListWatch(clauses, body, **options)
    assert caught.value.permanent
    return str(caught.value)


def test_each_firing_of_a_prometheus_alert_is_told_once():
    watch = ListWatch(FIRING, alerts())
    assert watch.result.reading == "0 items."
    assert watch.told(alerts(alert("DiskFull", state="pending"))) == []
    [first] = watch.check(alerts(alert("DiskFull", value="9.1e+01")))
    assert first.title == "DiskFull"
    assert first.new.startswith(
        "labels: instance=a:9100, severity=critical\nsummary: DiskFull on a:9100\nstate: firing"
    )
    assert watch.told(alerts(alert("DiskFull", "b:9100"), alert("DiskFull", value="9.3e+01"))) == ["+DiskFull"]
    assert watch.told(alerts(alert("DiskFull", value="9.4e+01"), alert("DiskFull", "b:9100", value="2"))) == []
    assert watch.result.outcome == "unchanged"
    assert watch.told(alerts(alert("DiskFull", "b:9100"))) == []
    assert [(change.kind, change.item) for change in watch.result.changes] == [("gone", first.item)]
    assert watch.told(alerts()) == []
    [second] = watch.check(alerts(alert("DiskFull")))
    assert second.item == first.item


def test_one_alert_that_replaces_another_is_not_an_edit():
    watch = ListWatch("when added or removed", alerts(alert("DiskFull")))
    assert watch.told(alerts(alert("DiskFull", "b:9100"))) == ["+DiskFull", "-DiskFull"]


def test_the_confirmation_counts_the_items_and_shows_those_that_match():
    watch = ListWatch('where level is "High" show "key", "title"', {"tickets": [ticket(1), ticket(2, "Low")]})
    assert watch.result.reading == "2 items in tickets, of which 1 matches:\nOPS-1 · title: Ticket 1"


@pytest.mark.parametrize(
    ("clauses", "expected"),
    [
        ("", ["+OPS-2 Ticket 2", "~OPS-3 Ticket 3", "-OPS-1 Ticket 1"]),
        ("when added", ["+OPS-2 Ticket 2"]),
        ("new only", ["+OPS-2 Ticket 2"]),
        ("when removed", ["-OPS-1 Ticket 1"]),
        ("when added or removed", ["+OPS-2 Ticket 2", "-OPS-1 Ticket 1"]),
        ('when contains "Ticket 2"', ["+OPS-2 Ticket 2"]),
        ('when contains "Ticket 4"', []),
    ],
)
def test_an_item_comes_and_goes_as_it_starts_and_stops_matching(clauses, expected):
    watch = ListWatch(f'where level is "High" {clauses}', [ticket(1), ticket(2, "Low"), ticket(3), ticket(4, "Low")])
    assert watch.told([ticket(1, "Low"), ticket(2), ticket(3, owner="Ada"), ticket(4, "Low", owner="Bo")]) == expected


def test_new_only_tells_an_item_once():
    watch = ListWatch('where level is "High" new only', [])
    assert watch.told([ticket(1)]) == ["+OPS-1 Ticket 1"]
    assert watch.told([]) == []
    assert watch.told([ticket(1)]) == []


def test_editing_where_or_show_tells_only_real_changes():
    watch = ListWatch('where level is "High" show "key"', [ticket(1), ticket(2, "Low")])
    watch.edit('where level is "Low" show "title", "level"')
    assert watch.told([ticket(1), ticket(2, "Low"), ticket(3, "Low")]) == ["+Ticket 3"]


def test_for_at_least_waits_for_each_item_even_if_the_answer_stays_the_same():
    watch = ListWatch(f"{FIRING} for at least 10m", alerts())
    assert watch.told(alerts(alert("Slow"), alert("Brief"))) == []
    assert watch.told(alerts(alert("Slow"))) == []
    assert watch.result.changes == []
    assert watch.told(alerts(alert("Slow"))) == ["+Slow"]
    assert watch.told(alerts(alert("Slow"))) == []


def issue(number, count):
    user = {"login": "ada", "id": 7, "avatar_url": "https://a.example/7"}
    links = {"url": f"https://api.example/{number}", "html_url": f"https://code.example/{number}"}
    return links | {"id": 900 + number, "number": number, "title": f"Bug {number}", "user": user, "comments": count}


SHAPES = {
    "github": lambda ns, c: [issue(n, c) for n in ns],
    "github search": lambda ns, c: {"total_count": len(ns), "items": [issue(n, c) for n in ns]},
    "jira": lambda ns, c: {"issues": [{"id": f"1{n}", "key": f"A-{n}", "fields": {"summary": f"S{c}"}} for n in ns]},
    "linear": lambda ns, c: {
        "data": {"issues": {"nodes": [{"identifier": f"A-{n}", "title": f"T{c}"} for n in ns], "pageInfo": {"end": c}}}
    },
    "edges": lambda ns, c: {
        "data": {"a": {"edges": [{"cursor": f"{c}{n}", "node": {"id": n, "x": f"v{c}"}} for n in ns]}}
    },
    "query": lambda ns, c: {
        "status": "success",
        "data": {
            "resultType": "vector",
            "result": [{"metric": {"job": f"j{n}"}, "value": [1.8e9 + c, f"{c}"]} for n in ns],
        },
        "warnings": [],
    },
    "alertmanager": lambda ns, c: [
        {"fingerprint": f"f{n}", "labels": {"alertname": "A", "n": f"{n}"}, "receivers": [{"name": f"r{c}"}]}
        for n in ns
    ],
    "kubernetes": lambda ns, c: {"items": [{"metadata": {"uid": f"u{n}"}, "status": {"phase": f"P{c}"}} for n in ns]},
    "keyed": lambda ns, c: {"ok": True, "jobs": {f"job{n}": {"state": f"s{c}", "tags": []} for n in ns}},
    "keyed at the top": lambda ns, c: {f"job{n}": {"state": f"s{c}"} for n in ns},
    "texts": lambda ns, c: {"hosts": [f"web{n}" for n in ns], "took": c},
    "numbers": lambda ns, c: ns,
    "rows": lambda ns, c: {"values": [[f"r{n}", "x"] for n in ns]},
    "no id": lambda ns, c: [{"place": f"p{n}", "load": c / 10} for n in ns],
    "null when empty": lambda ns, c: {"jobs": [{"id": n, "c": c} for n in ns] or None},
    "only a count when empty": lambda ns, c: {"total": len(ns)} | ({"jobs": [{"id": n} for n in ns]} if ns else {}),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("first", [[], [1], [1, 2, 3]])
def test_items_keep_their_identity_through_edits_and_any_order(shape, first):
    rng = random.Random(1)
    watch = ListWatch("when added or removed", SHAPES[shape](first, 0))
    before = set(first)
    for count in range(1, 15):
        numbers = rng.sample(range(1, 6), rng.choice([0, 1, 1, 2, 4]))
        kinds = [change.kind for change in watch.check(SHAPES[shape](numbers, count))]
        assert kinds == ["appeared"] * len(set(numbers) - before) + ["gone"] * len(before - set(numbers))
        before = set(numbers)


def test_items_with_the_same_id_are_kept_apart_and_a_repeated_item_counts_once():
    one, other = {"id": 1, "name": "a"}, {"id": 1, "name": "b"}
    watch = ListWatch("when added or removed", [one, one])
    assert watch.told([other, one]) == ["+b"]
    assert watch.told([one, other]) == []
    assert watch.told([other]) == ["-a"]


def test_by_wins_over_a_guess():
    watch = ListWatch('by "name" when added', [{"id": 1, "name": "a"}])
    assert watch.told([{"id": 2, "name": "a"}, {"id": 1, "name": "b"}]) == ["+b"]


@pytest.mark.parametrize(
    "body",
    [
        {"status": "error", "errorType": "unavailable", "error": "starting"},
        {"status": "error", "error": "starting", "data": {"alerts": []}},
        {"success": False, "data": {"alerts": None}},
        {"errors": [{"message": "timeout"}], "data": {"alerts": [alert("B")]}},
        {"message": "Please wait"},
        {"data": None},
        {"data": {"alerts": "unavailable"}},
        {},
        [],
        "null",
    ],
)
def test_an_answer_without_the_list_fails_and_removes_nothing(body):
    watch = ListWatch("when removed", alerts(alert("A")))
    with pytest.raises(SourceError):
        watch.check(body)
    assert watch.told(alerts(alert("A", value="2"))) == []


@pytest.mark.parametrize("body", [{"error": "rate limit"}, {"message": "Later"}, {"fault": {"text": "x"}}, {"a": [1]}])
def test_an_object_in_place_of_a_list_fails(body):
    watch = ListWatch("when removed", [ticket(1)])
    with pytest.raises(SourceError):
        watch.check(body)


def test_the_named_fields_choose_among_several_lists():
    body = {"users": [{"id": 1, "role": "x"}], "tickets": [ticket(1)], "errors": []}
    assert ListWatch('where level is "High"', body).result.reading.startswith("1 item in tickets")
    assert "“users” and “tickets”" in failure("when added", body)


def test_an_empty_list_is_not_mistaken_for_the_list_beside_it():
    watch = ListWatch('where level is "High"', {"users": [{"id": 1}], "tickets": []})
    assert watch.told({"users": [{"id": 2}], "tickets": [ticket(1)]}) == ["+OPS-1 Ticket 1"]


def test_select_joins_nested_lists():
    watch = ListWatch('select "groups[*].rules" where state is "firing" when added', {"groups": [{"rules": []}]})
    groups = [{"rules": [{"name": "a", "state": "firing"}]}, {"rules": [{"name": "b", "state": "inactive"}]}]
    assert watch.told({"groups": groups}) == ["+a"]


def test_one_object_is_one_item():
    watch = ListWatch('where status is "error" when added', {"status": "ok", "message": "Fine"})
    assert watch.told({"status": "error", "message": "No database"}) == ["+No database"]


def test_an_object_of_plain_values_has_keys_and_values():
    watch = ListWatch('select "checks" where value is "down" when added', {"checks": {"db": "up", "web": "down"}})
    assert watch.told({"checks": {"db": "down", "web": "down"}}) == ["+db"]


def test_a_prometheus_sample_is_its_number_and_an_edge_is_its_node():
    watch = ListWatch("where value > 5", SHAPES["query"]([1], 0))
    assert len(watch.check(SHAPES["query"]([1], 6))) == 1
    later = SHAPES["query"]([1], 6)
    later["data"]["result"][0]["value"][0] += 60
    assert watch.check(later) == []
    assert ListWatch('where x is "v0" and node.id is 1', SHAPES["edges"]([1, 2], 0)).result.reading.count("1 matches")


def test_without_show_an_item_is_summarized_and_has_its_link():
    [change] = ListWatch("when added", []).check([issue(4, 2) | {"body": "word " * 500, "locked": False}])
    assert change.title == "4 Bug 4"
    assert change.new.startswith("user: ada\ncomments: 2\nbody: word")
    assert len(change.new) < 250
    assert change.link == "https://code.example/4"


def test_show_gives_just_its_fields_in_order():
    watch = ListWatch('show "title", "tags", "level"', [])
    [change] = watch.check([ticket(1, tags=[{"name": "a"}, {"name": "b"}], secret="x")])
    assert change.title == "Ticket 1"
    assert change.new == "tags: a, b\nlevel: High"
    [edit] = watch.check([ticket(1, tags=[{"name": "a"}, {"name": "b"}], secret="y")])
    assert edit.new == "tags: a, b\nlevel: High\nChanged: secret"
    [edit] = watch.check([ticket(1, "Low", tags=[{"name": "a"}, {"name": "b"}], secret="z")])
    assert (edit.old, edit.new) == ("level: High", "level: Low")


def test_an_edit_never_looks_the_same_on_both_sides():
    watch = ListWatch('where level is "High"', [ticket(1, count=1, text="a " * 300 + "old")])
    assert watch.check([ticket(1, count="1", note=None, text="a  " * 300 + "old")]) == []
    [edit] = watch.check([ticket(1, count=1, text="a  " * 300 + "new")])
    assert edit.old[:100] != edit.new[:100]


def test_ignore_silences_a_field_or_hides_an_item_and_times_are_noise():
    first = ticket(1, views=1, updated_at="2027-03-22T08:00:00Z")
    watch = ListWatch('where level is "High" ignore "views" ignore "test run"', [first])
    assert watch.check([first | {"views": 2}, ticket(2, title="A test run")]) == []
    assert [change.ignored_by for change in watch.result.ignored] == ["views", "test run"]
    assert watch.check([first | {"views": 2, "updated_at": "2027-03-22T09:07:00Z"}]) == []
    assert watch.result.ignored[0].noise_kind == "time"


@pytest.mark.parametrize(
    ("clauses", "hint"),
    [
        ('where stat is "firing"', "“state”"),
        ('where status is "firing"', "“state”"),
        ('where severity is "critical"', "“labels.severity”"),
        ('show "annotations.sumary"', "“annotations.summary”"),
    ],
)
def test_a_mistyped_field_fails_the_first_check_with_the_nearest_name(clauses, hint):
    assert f"Did you mean {hint}" in failure(clauses, alerts(alert("A")))


def test_fields_that_may_be_absent_are_accepted():
    body = [ticket(1, owner=None, tags=[]), ticket(2, due="2027-01-01")]
    clauses = 'where closed is empty and owner.name is not "Ada" show "key", "due", "tags.name"'
    assert "2 match" in ListWatch(clauses, body).result.reading


def test_a_mistyped_field_is_told_once_when_the_first_item_comes():
    watch = ListWatch('where stat is "firing" when added', alerts())
    watch.check(alerts(alert("A")))
    assert "Did you mean “state”?" in watch.result.remark
    watch.check(alerts(alert("B")))
    assert watch.result.remark is None


def test_a_renamed_field_fails_the_check_but_a_dropped_optional_one_does_not():
    watch = ListWatch('where level is "High" when removed', [ticket(1)])
    with pytest.raises(SourceError, match="no item has the field “level”"):
        watch.check([{"key": "OPS-1", "title": "Ticket 1", "priority": "High"}])
    assert watch.told([{"key": "OPS-1", "title": "Ticket 1"}]) == ["-OPS-1 Ticket 1"]
    assert "“level”" in watch.result.remark


@pytest.mark.parametrize(
    ("clauses", "body", "cause"),
    [
        ("when added", {"price": 5}, "has no list"),
        ('select "price" when added', {"price": 5}, "single value"),
        ("when added", list(range(10_001)), "limit of 10,000"),
        ('where level is "High" when above 5', [ticket(1)], "needs one field"),
        ('select "[*].age" where level is "High" when above 5', [ticket(1, age=1), ticket(2, age=2)], "2 items match"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_fails_the_first_check(clauses, body, cause):
    assert cause in failure(clauses, body)


def test_a_file_has_no_items():
    assert "no items" in failure("when added", b"\x89PNG\r\n\x1a\n\0\0\0", media_type="image/png")


def test_when_exists_waits_for_an_item_that_matches():
    watch = ListWatch('where level is "High" when exists', [ticket(1, "Low")])
    assert not watch.cursor.holds
    assert watch.told([ticket(1)]) == ["+OPS-1 Ticket 1"]
    assert watch.told([ticket(1), ticket(2)]) == []
    assert watch.told([]) == []
    assert not watch.cursor.holds


@pytest.mark.parametrize(
    "clauses",
    ['select "rows[*].age" when above 5', 'select "age" when above 5', 'show "age" when above 5', "when age > 5"],
)
def test_a_number_is_read_from_the_item_that_matches(clauses):
    watch = ListWatch(f'where key is "OPS-2" {clauses}', {"rows": [ticket(1, age=9), ticket(2, age=1.125)]})
    [change] = watch.check({"rows": [ticket(2, age=6), ticket(1, age=1)]})
    assert (change.old, change.new) == ("1.125", "6")


def test_when_is_tests_the_selected_field_of_the_items_that_match():
    clauses = 'select "[*].state" where level is "High" when is "down"'
    watch = ListWatch(clauses, [ticket(1, state="up"), ticket(2, "Low", state="down")], arguments={"a": "${item.key}"})
    [change] = watch.check([ticket(1, state="down"), ticket(2, "Low", state="up")])
    assert change.new == "state: down"
    assert change.fields == {"key": "OPS-1"}


def test_a_tool_with_items_alerts_per_item_with_its_show():
    layout = ListLayout("data.nodes", ("key",), ("title", "absent"))
    watch = ListWatch("", {"data": {"nodes": [ticket(1)], "other": [ticket(7)]}}, layout=layout)
    [change] = watch.check({"data": {"nodes": [ticket(1), ticket(2)], "other": []}})
    assert (change.title, change.new) == ("Ticket 2", "")


def test_typed_clauses_win_over_a_tools_settings():
    layout = ListLayout("nodes", ("title",), ("title",))
    watch = ListWatch('select "other" by "key" show "level"', {"nodes": [], "other": [ticket(1)]}, layout=layout)
    assert watch.told({"nodes": [ticket(3)], "other": [ticket(1, title="x"), ticket(2, "Low")]}) == ["~High", "+Low"]
    total = ListWatch('select "total"', {"nodes": [], "total": 1}, layout=layout)
    assert [change.new for change in total.check({"nodes": [], "total": 2})] == ["2"]


@pytest.mark.parametrize("layout", [ListLayout("b", ("key",)), ListLayout("a", ("title", "level"))])
def test_another_items_or_id_takes_a_new_baseline(layout):
    body = {"a": [ticket(1)], "b": [ticket(2)]}
    watch = ListWatch("when added", body, layout=ListLayout("a", ("key",)))
    watch.layout = layout
    assert watch.check(body) == []
    assert watch.result.outcome == "baseline"
    assert len(watch.check({"a": [ticket(1), ticket(3)], "b": [ticket(2), ticket(3)]})) == 1


@pytest.mark.parametrize("clauses", ["", "new only", 'by "key"', "when added"])
def test_item_values_keep_their_types(clauses):
    arguments = {"a": "${item.age}", "b": "${item.tags} ${item.owner.name}"}
    watch = ListWatch(clauses, {"rows": []}, arguments=arguments)
    [change] = watch.check({"rows": [ticket(1, age=2, tags=["x"], owner={"name": "Ada"})]})
    assert change.fields == {"age": 2, "tags": ["x"], "owner.name": "Ada"}


def test_a_gone_item_has_its_values_without_the_secrets_of_the_url():
    url = "https://api.example/list?token=abcdef0123456789abcdef"
    watch = ListWatch("when removed", [ticket(1, more={"at": [url]})], url=url, arguments={"a": "${item.more}"})
    [change] = watch.check([])
    assert change.fields["more"]["at"][0].startswith("https://api.example/list?token=")
    assert "abcdef" not in change.model_dump_json()


def test_a_value_that_is_too_long_stays_too_long_for_an_action():
    [change] = ListWatch("when added", [], arguments={"a": "${item.text}"}).check([ticket(1, text="x" * 100_000)])
    assert len(change.fields["text"]) == MAX_ACTION_LENGTH + 1


@pytest.mark.parametrize("clauses", ["when stats.errors > 5", "when stats.errors > 5 for at least 5m", ""])
def test_the_item_of_a_watch_on_one_object_is_that_object(clauses):
    def body(errors):
        return {"host": "a", "tags": ["x"], "stats": {"errors": errors}}

    watch = ListWatch(
        clauses, body(1), arguments={"a": "${item.host} ${item.errors}"} if clauses else {"a": "${item.host}"}
    )
    [change] = watch.check(body(9)) or watch.check(body(9))
    assert change.fields == ({"host": "a", "errors": 9} if clauses else {"host": "a"})
    assert change.new == "9"
    assert "“host”" in failure(clauses, body(1), arguments={"a": "${item.hots}"})


def test_a_watch_without_list_clauses_stores_no_records():
    watch = ListWatch("new only", [ticket(1)])
    assert watch.cursor.listing is None
    assert [item.id for item in watch.items] == ["value"]


def test_where_compares_an_object_by_its_name():
    watch = ListWatch('where labels is "bug" and user is not "bot"', [])
    listed = [issue(1, 0) | {"labels": [{"id": 5, "name": "bug"}]}, issue(2, 0) | {"labels": [{"name": "bugs"}]}]
    assert watch.told(listed) == ["+1 Bug 1"]


def test_a_leading_number_tells_apart_items_without_an_id():
    watch = ListWatch("when added", [{"order": 1001, "state": "new", "sum": 5}])
    assert watch.told([{"order": 1001, "state": "new", "sum": 6}]) == []
    assert watch.told([{"order": 1002, "state": "new", "sum": 6}]) == ["+1002"]


@pytest.mark.parametrize("rule", ['"value"', 'exactly "value"', '"data.alerts[*].value"'])
def test_ignore_takes_a_field_as_it_does_without_list_clauses(rule):
    watch = ListWatch('where state is "firing"', alerts(alert("A")))
    [change] = watch.check(alerts(alert("A", value="2")))
    assert change.noise == "value"
    watch.edit(f"ignore {rule}")
    assert watch.check(alerts(alert("A", value="3"))) == []


@pytest.mark.parametrize(
    "body", [{"message": "Please wait"}, {"status": "error", "errorType": "x", "error": "starting"}]
)
def test_an_error_is_not_taken_for_the_item_of_a_list_that_has_been_empty(body):
    watch = ListWatch(FIRING, alerts())
    with pytest.raises(SourceError):
        watch.check(body)
    assert watch.told(alerts(alert("A"))) == ["+A"]


def test_an_error_at_the_first_check_does_not_end_the_watch():
    with pytest.raises(SourceError, match="starting") as caught:
        ListWatch(FIRING, {"status": "error", "errorType": "unavailable", "error": "starting"})
    assert not caught.value.permanent


def test_when_exists_waits_for_the_first_item_of_a_tool():
    watch = ListWatch("when exists", {"nodes": []}, layout=ListLayout("nodes"))
    assert not watch.cursor.holds
    assert watch.told({"nodes": [ticket(1)]}) == ["+OPS-1 Ticket 1"]


def test_a_path_may_leave_out_the_fields_of_a_jira_issue():
    watch = ListWatch('where priority.name is "High" show "key", "summary"', {"issues": []})
    [change] = watch.check({"issues": [{"key": "A-1", "fields": {"summary": "Down", "priority": {"name": "High"}}}]})
    assert change.new == "summary: Down"


def test_under_new_only_an_item_is_new_each_time_that_it_starts_to_meet_where():
    watch = ListWatch('where level is "High" new only', [ticket(1)])
    for _ in range(2):
        assert watch.told([ticket(1, "Low")]) == []
        assert watch.told([ticket(1)]) == ["+OPS-1 Ticket 1"]


def test_an_edit_of_a_field_that_show_leaves_out_is_told_without_its_value():
    watch = ListWatch('show "title"', [ticket(1)])
    [edit] = watch.check([ticket(1, "Low")])
    assert (edit.kind, edit.title, edit.old, edit.new) == ("edited", "Ticket 1", "", "Changed: level")


def test_the_measurement_of_a_firing_alert_is_held_back_unless_it_is_shown():
    alert = {"labels": {"alertname": "DiskFull"}, "state": "firing", "activeAt": "2027-03-01T08:00:00Z", "value": "91"}
    watch = ListWatch('show "labels.alertname"', [alert])
    assert watch.check([alert | {"value": "92"}]) == []
    assert [held.noise_kind for held in watch.result.ignored] == ["measurement"]
    assert len(ListWatch('show "labels.alertname", "value"', [alert]).check([alert | {"value": "92"}])) == 1


def test_a_version_is_compared_as_text():
    watch = ListWatch('where version is "1.10" when added', [{"id": 1, "version": "1.0"}])
    assert watch.told([{"id": 2, "version": "1.1"}]) == []
    assert len(watch.told([{"id": 3, "version": "1.10"}])) == 1


@pytest.mark.parametrize("where", ["error is not empty", 'error contains "down"'])
def test_many_items_may_lose_an_optional_field_at_once(where):
    watch = ListWatch(f"where {where} when removed", [{"id": n, "error": "down"} for n in range(3)] + [{"id": 3}])
    assert len(watch.check([{"id": n} for n in range(4)])) == 3


@pytest.mark.parametrize("layout", [None, ListLayout("result", ("metric",), ("metric", "value"))])
@pytest.mark.parametrize(("labels", "title"), [({}, ""), ({"job": "a", "instance": "x"}, "job=a, instance=x")])
def test_a_prometheus_series_is_named_by_its_labels_and_never_by_its_value(layout, labels, title):
    watch = ListWatch("where value > 5", {"result": []}, layout=layout)
    [added] = watch.check({"result": [{"metric": labels, "value": [1.8e9, "1100"]}]})
    assert (added.title, added.new) == (title, "value: 1100")
    [edit] = watch.check({"result": [{"metric": labels, "value": [1.8e9, "650"]}]})
    assert (edit.title, edit.old, edit.new) == (title, "value: 1100", "value: 650")


def test_the_moving_end_of_an_alertmanager_alert_is_no_edit():
    firing = {"fingerprint": "f1", "labels": {"alertname": "A"}, "status": {"state": "active"}}
    watch = ListWatch('where status.state is "active"', [firing | {"endsAt": "2027-03-22T09:09:00Z"}])
    assert watch.check([firing | {"endsAt": "2027-03-22T09:14:00Z"}]) == []


def test_a_path_may_leave_out_the_metadata_of_kubernetes_and_the_nodes_of_graphql():
    pod = {"metadata": {"name": "web", "uid": "u"}, "tags": {"nodes": [{"name": "a"}, {"name": "b"}]}}
    [change] = ListWatch('show "name", "tags"', {"items": []}).check({"items": [pod]})
    assert (change.title, change.new) == ("web", "tags: a, b")


def test_the_confirmation_names_an_empty_list_that_may_have_been_meant():
    body = {"components": [{"id": "c", "status": "operational"}], "incidents": [], "errors": []}
    assert "the empty list “incidents” instead" in ListWatch('where status is "investigating"', body).result.reading


def test_a_date_is_not_compared_with_a_duration():
    assert "“due” is a date" in failure("where due > 3d", [ticket(1, due="2027-03-01")])


def test_items_that_show_the_same_text_each_reach_the_model():
    watch = ListWatch('when added show "level"', [], arguments={"a": "${new}"})
    assert len(expand_excerpts(watch.check([ticket(1), ticket(2)]))) == 2


def test_swapped_letters_in_a_short_name_get_a_suggestion():
    assert "Did you mean “key”?" in failure("when added", [ticket(1)], arguments={"a": "${item.kye}"})


@pytest.mark.parametrize("body", [[ticket(1, age=2)], {"data": [ticket(1, age=2)]}])
@pytest.mark.parametrize(
    ("typed", "suggested"),
    [
        ('when level is "High"', 'where level is "High" when added'),
        ('when level is not "Low" or "None"', 'where level is not "Low" and level is not "None" when added'),
        ("when age > 1.5", "where age > 1.5 when added"),
        ('select "level"', 'show "level"'),
    ],
)
def test_a_condition_on_a_field_of_the_items_gets_a_sentence_that_works(body, typed, suggested):
    assert f"`/watch https://api.example/list {suggested}`" in failure(typed, body)
    assert ListWatch(suggested, body).result.reading.startswith("1 item")


def test_a_condition_on_the_number_of_items_gets_advice():
    assert "cannot count the items" in failure("when count > 3", {"data": [ticket(1)]}, layout=ListLayout("data"))
    assert "cannot count" not in failure("when count > 3", {"cuont": 1})
    assert "The keys there are" in failure("when price > 3", {"data": [ticket(1)]})
