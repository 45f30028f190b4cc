import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.reading.clock import Clock
from shared.reading.errors import SourceError, SourceMissingError
from shared.watches import Condition, Spec
from worker.sources.base import History
from worker.sources.json import JsonSource
from worker.web.client import Document

URL = "https://api.example/state"
NOW = datetime(2027, 3, 23, 3, 14, tzinfo=UTC)
HISTORY = History(clock=Clock(NOW - timedelta(minutes=2), NOW))


def compare(*versions, **clauses):
    """Check each version in turn, and return the last comparison. A string is a body; anything else a value."""
    spec = Spec(source=URL, **clauses)
    stored = []
    for version in versions:
        body = version if isinstance(version, str) else json.dumps(version)
        result = JsonSource().read(Document(URL, body=body.encode()), spec)
        comparison = JsonSource().compare(stored, result, spec, HISTORY)
        stored = comparison.items_to_store[::-1]
    return comparison


def changes(*versions, **clauses):
    return compare(*versions, **clauses).changes


def held_back(*versions, **clauses):
    return [(change.title, change.noise_kind) for change in compare(*versions, **clauses).ignored]


def change_tuples(*versions, **clauses):
    return [(change.title, change.old, change.new) for change in changes(*versions, **clauses)]


SCALARS = st.none() | st.booleans() | st.integers() | st.text(max_size=5)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text("ab.ö ", max_size=2), inner, max_size=4),
    max_leaves=12,
)


def random_spelling(value, random):
    gap = random.choice(["", " ", "\r\n\t"])
    if isinstance(value, dict):
        fields = [
            f"{random_spelling(key, random)}{gap}:{random_spelling(child, random)}" for key, child in value.items()
        ]
        return "{" + f",{gap}".join(random.sample(fields, len(fields))) + "}"
    if isinstance(value, list):
        return f"[{gap}" + ",".join(random_spelling(child, random) for child in value) + "]"
    if type(value) is int:
        suffixes = ["", ".0", "e0", ".000E+0"]
        if value:  # "000e-2" is not valid JSON
            suffixes.append("00e-2")
        return f"{value}{random.choice(suffixes)}"
    return json.dumps(value, ensure_ascii=random.random() < 0.5)


@given(VALUES, st.randoms(use_true_random=False))
def test_a_different_spelling_of_the_same_value_is_no_change(value, random):
    assert change_tuples(random_spelling(value, random), random_spelling(value, random)) == []


@given(VALUES, VALUES)
def test_a_different_value_is_a_visible_change(old, new):
    def unordered(value):
        if isinstance(value, list):
            return ["list", *sorted(json.dumps(unordered(child)) for child in value)]
        return {key: unordered(value[key]) for key in sorted(value)} if isinstance(value, dict) else repr(value)

    reported = change_tuples(json.dumps(old), json.dumps(new))
    assert reported or unordered(old) == unordered(new)
    assert all(before != after for _, before, after in reported)


@given(st.lists(VALUES, max_size=6), VALUES, st.integers(0, 6))
def test_an_insertion_is_one_change(elements, element, index):
    [change] = changes(elements, [*elements[:index], element, *elements[index:]])
    assert change.kind == "appeared"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("true", "1"),
        ("false", "0"),
        ('"1"', "1"),
        ("null", '"null"'),
        ("null", '""'),
        ("[]", "{}"),
        ("9007199254740992", "9007199254740993"),
        ("0.1", "0.10000000000000000000000000000000001"),
    ],
)
def test_values_that_only_look_alike_differ(old, new):
    assert change_tuples(f'{{"a": {old}}}', f'{{"a": {new}}}', select="a") == [("a", old, new)]


def test_each_field_is_a_change_under_its_path():
    reported = changes(
        {"api": {"state": "up", "x.y": 1}, "old": 1}, {"api": {"state": "down", "x.y": 2}, "new": [1, 2]}
    )
    assert [(change.kind, change.title, change.old, change.new, change.noise) for change in reported] == [
        ("edited", "api.state", "up", "down", "api.state"),
        ("edited", 'api["x.y"]', "1", "2", 'api["x.y"]'),
        ("appeared", "new", "", "1\n2", "new"),
        ("gone", "old", "1", "", "old"),
    ]


@pytest.mark.parametrize(("field", "by"), [("id", None), ("name", None), ("ref", "ref")])
def test_elements_are_matched_by_their_key(field, by):
    old = {"jobs": [{field: 1, "state": "new"}, {field: 2, "state": "new"}, {field: 3, "state": "new"}]}
    new = {"jobs": [{field: 4}, {field: 3, "state": "new"}, {field: 1, "state": "done"}]}
    assert change_tuples(old, new, by=by) == [
        (f"jobs[{field}=4]", "", f"{field}: 4"),
        (f"jobs[{field}=1].state", "new", "done"),
        (f"jobs[{field}=2]", f"{field}: 2\nstate: new", ""),
    ]
    assert change_tuples(old, {"jobs": old["jobs"][::-1]}, by=by) == []


def test_an_edit_joins_the_alert_of_its_element():
    versions = [], [{"user": {"id": 1}, "n": 1}], [{"user": {"id": 1}, "n": 2}]
    [first] = changes(*versions[:2], by="user.id")
    [edit] = changes(*versions, by="user.id")
    assert edit.title == "[user.id=1].n"
    assert edit.item == first.item
    assert first.item


def test_duplicate_and_missing_keys_lose_nothing():
    old = [{"k": 1, "v": "a"}, {"k": 1, "v": "b"}, {"v": "c"}]
    new = [{"k": 1, "v": "z"}, {"v": "d"}, *old[::-1]]
    assert [new for _, _, new in change_tuples(old, new, by="k")] == ["k: 1\nv: z", "v: d"]
    assert sorted(new for _, _, new in change_tuples(old, new, by="k", new_only=True)) == ["k: 1\nv: z", "v: d"]


def test_elements_without_a_key_are_aligned_by_value():
    row = {"day": "Mon", "room": "A", "free": 3}
    assert change_tuples([row], [{"day": "Sun"}, row | {"free": 2}]) == [
        ("[0]", "", "day: Sun"),
        ("[1].free", "3", "2"),
    ]
    assert change_tuples({"s": ["up", "up"]}, {"s": ["up", "down"]}) == [("s", "up", "down")]
    assert change_tuples({"at": [1, 2]}, {"at": [2, 1]}) == [("at (order)", "[1, 2]", "[2, 1]")]


@pytest.mark.parametrize(
    ("versions", "new"),
    [
        ([[{"id": 1}], [], [{"id": 1, "n": 2}, {"id": 2}]], ["id: 2"]),
        ([{"n": 1, "tags": ["a"]}, {"n": 0, "tags": None}, {"n": 2, "tags": ["b", "a"]}], ["b"]),
        ([{"data": {"tags": ["a"]}}, {"data": {"tags": ["b"]}, "next": "x"}], ["b"]),
        ([[{"user_id": 1, "says": "a"}], [{"user_id": 1, "says": "b"}]], ["says: b\nuser_id: 1"]),
        ([{"v1": {"files": ["a"]}}, {"v1": {"files": ["a"]}, "v2": {"files": ["b"]}}], ["files: b"]),
        ([{"v1": "a"}, {"v1": "b", "v2": "c"}], ["c"]),
        (['"a"', '"b"'], ["b"]),
        (['"a"', '"b"', '"a"'], []),
    ],
)
def test_new_only_reports_what_was_never_seen(versions, new):
    assert [change.new for change in changes(*versions, new_only=True)] == new


@pytest.mark.parametrize("rule", ["seen", "SEEN", "jobs.seen", "jobs[*].seen", "$.data.jobs[].seen", "jobs[0].seen"])
@pytest.mark.parametrize("select", [None, "data", "data.jobs", "data.jobs[*]"])
def test_ignore_drops_a_field_by_name_or_path(rule, select):
    old, new = ({"data": {"jobs": [{"seen": n, "unseen": n, "kind": "job"}]}} for n in (1, 2))
    [change] = changes(old, new, select=select, ignore=(rule,))
    assert change.title.endswith("[0].unseen")
    assert changes(old, new, select=select, ignore=(rule, change.noise)) == []


def test_a_rule_that_names_no_field_matches_text():
    old, new = ({"note": f"{n} people are viewing", "log": [f"ping {n}"], "n": n} for n in (1, 2))
    assert change_tuples(old, new, ignore=("are viewing", "ping *")) == [("n", "1", "2")]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("checked_at", "2027-03-23T03:12:00Z", "2027-03-23T03:14:00Z"),
        ("serverTime", 1805771520000, 1805771640000),
        ("ts", 1805771520.25, 1805771640.5),
        ("time", "2027-03-23T03:12:00Z", "2027-03-23T03:14:00Z"),
        ("aika", "2027-03-23T05:12:00+02:00", "2027-03-23T05:14:00+02:00"),
        ("generated", "Tue, 23 Mar 2027 03:12:00 GMT", "Tue, 23 Mar 2027 03:14:00 GMT"),
        ("updated_at", "2027-01-02T10:00:00Z", "2027-03-20T08:00:00Z"),
        ("LAST_UPDATE", 1930000100000, 1930000700000),
        ("backup", "5 minutes ago", "7 minutes ago"),
    ],
)
def test_a_time_that_moved_with_the_clock_or_is_a_stamp_is_held_back_unless_it_is_what_is_watched(name, old, new):
    before, after = {"id": 1, name: old}, {"id": 1, name: new}
    assert changes(before, after) == []
    assert held_back(before, after) == [(name, "time")]
    assert changes([before], [after]) == []
    assert changes(before, after, select=name)
    assert changes([before], [after], select=f"[*].{name}")
    assert changes([before], [after], select=f"[?(@.id==1)].{name}")
    assert changes({name: old}, {name: new})


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("time", "2027-03-23T14:00:00Z", "2027-03-23T19:00:00Z"),
        ("time", "2027-03-23T03:12:00Z", "2027-03-23T08:12:00Z"),
        ("time", 1805800000, 1805818000),
        ("time", "14:00", "15:30"),
        ("backup", "5 minutes ago", "9 days ago"),
        ("checked", False, True),
        ("generated", 5, 6),
        ("updated_at", None, "2027-03-23T03:14:00Z"),
    ],
)
def test_any_other_time_is_a_change(name, old, new):
    [change] = changes({"flight": "LH400", name: old}, {"flight": "LH400", name: new})
    assert change.title == name


@pytest.mark.parametrize(("name", "old", "new"), [("request_id", "req_8f2", "req_91c"), ("took", 3, 41)])
def test_the_id_and_duration_of_the_request_are_held_back(name, old, new):
    before, after = {"status": "ok", name: old}, {"status": "ok", name: new}
    assert changes(before, after) == []
    assert held_back({"meta": before}, {"meta": after}) == [(f"meta.{name}", "request")]
    assert changes({"job": before}, {"job": after})
    assert changes([before], [after])
    assert changes(before, after, select=name)


def test_a_change_is_found_among_more_stamps_than_are_recorded():
    old, new = (
        [{"id": n, "up": n != down, "checked_at": f"2027-03-23T03:{minute}:{n:02}Z"} for n in range(50)]
        for minute, down in ((12, None), (14, 40))
    )
    assert change_tuples(old, new) == [("[id=40].up", "true", "false")]
    assert len(held_back(old, new)) == 20


def test_stamps_do_not_keep_records_without_a_key_from_being_recognised():
    old, new = (
        [{"town": town, "checkedAt": f"2027-03-23T03:{minute}:00Z"} for town in towns]
        for minute, towns in ((12, "BC"), (14, "ABC"))
    )
    assert [(change.kind, change.title) for change in changes(old, new)] == [("appeared", "[0]")]


@pytest.mark.parametrize(
    "key",
    ["FAULT_ID", "faultId", "FaultID", "Fault ID", "fault-id", "OBJECTID", "jobid", "id_fault", "job_no", "JobNr"],
)
@pytest.mark.parametrize("wrap", [dict, lambda record: {"properties": record}], ids=["plain", "GeoJSON"])
def test_a_record_with_another_key_is_another_record(key, wrap):
    old, new = ([wrap({key: number, "cause": "storm", "crew": "on site"})] for number in (8801, 8817))
    appeared, gone = changes(old, new)
    assert (appeared.kind, gone.kind) == ("appeared", "gone")
    assert "cause: storm" in appeared.new


@pytest.mark.parametrize("name", ["bid", "bestBid", "paid", "no"])
def test_a_word_that_only_ends_like_an_id_is_no_key(name):
    assert change_tuples([{name: 1, "side": "a"}], [{name: 2, "side": "a"}]) == [(f"[0].{name}", "1", "2")]


def test_a_record_with_too_little_in_common_is_another_record():
    def fault(town, street, state="open"):
        return {"town": town, "street": street, "state": state, "cause": "storm", "region": "north", "paid": 1}

    others = [fault("Alby", "Mill Lane"), fault("Brill", "High Street")]
    old = [fault("Eastwick", "Elm Road"), *others]
    assert [change.kind for change in changes(old, [fault("Norbury", "Oak Road"), *others])] == ["appeared", "gone"]
    assert change_tuples(old, [fault("Eastwick", "Elm Road", "fixed"), *others]) == [("[0].state", "open", "fixed")]
    assert [change.kind for change in changes([{"a": "x", "n": 1}], [{"a": "y", "n": 2}])] == ["appeared", "gone"]
    assert [change.kind for change in changes([{"m": 1, "n": 1}], [{"m": 2, "n": 2}])] == ["edited", "edited"]


def test_the_order_of_records_is_held_back():
    records = [{"town": "A"}, {"town": "B"}]
    assert changes(records, records[::-1]) == []
    assert held_back(records, records[::-1]) == [("(order)", "formatting")]


def test_coordinates_are_one_change_and_are_shown_last():
    old, new = ({"id": 1, "coordinates": [[n, n + 1], [n + 2, n + 3]], "town": "A"} for n in (1, 5))
    assert change_tuples(old, new) == [("coordinates", "[[1, 2], [3, 4]]", "[[5, 6], [7, 8]]")]
    assert changes([], [new])[0].new.startswith("id: 1\ntown: A\ncoordinates")


ERRORS = [
    {"error": "rate limited", "request_id": "r1"},
    {"errors": [{"message": "rate limited"}], "data": None},
    {"status": "error", "message": "rate limited"},
    {"success": False, "code": 429, "msg": "rate limited", "data": []},
    {"message": "API rate limited", "documentation_url": "https://api.example/docs"},
]


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("clauses", [{}, {"select": "data"}, {"by": "id"}, {"new_only": True}])
def test_an_error_in_place_of_the_content_is_a_failure(error, clauses):
    with pytest.raises(SourceError, match=r"answered with an error \(.*rate limited") as raised:
        change_tuples({"status": "ok", "data": [{"id": 1}]}, error, **clauses)
    assert not raised.value.permanent


def test_an_error_cannot_be_a_baseline_but_counts_as_missing_for_when_exists():
    with pytest.raises(SourceError, match="answered with an error"):
        change_tuples({"error": "not found"})
    with pytest.raises(SourceMissingError):
        change_tuples({"error": "not found"}, select="result", condition=Condition(test="exists"))


def test_a_health_report_that_turns_bad_is_a_change_and_not_a_failure():
    assert change_tuples({"status": "ok"}, {"status": "error", "message": "db"})[1] == ("status", "ok", "error")
    assert change_tuples({"status": "error"}, {"status": "ok"}) == [("status", "error", "ok")]
    assert change_tuples({"error": None}, {"error": "disk full"}) == [("error", "null", "disk full")]
    assert change_tuples({"status": "ok", "db": 1}, {"status": "error"}, select="status") == [("status", "ok", "error")]
    assert change_tuples({"errors": 2}, {"errors": 3}) == [("errors", "2", "3")]


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
@pytest.mark.parametrize("clauses", [{}, {"ignore": ("x",)}, {"new_only": True}])
def test_a_document_at_the_depth_limit_is_compared(opening, closing, clauses):
    old, new = (f"[{opening * 199}{leaf}{closing * 199}]" for leaf in (1, 2))
    [change] = changes(old, new, **clauses)
    assert change.new.endswith("2")


@pytest.mark.parametrize("select", [None, "checks"])
def test_nested_check_times_are_no_change(select):
    def report(minute, state):
        return {"took": minute, "checks": [{"name": "db", "state": state, "checkedAt": f"2027-03-01T09:0{minute}:00Z"}]}

    assert change_tuples(report(1, "ok"), report(2, "down"), select=select) == [("checks[name=db].state", "ok", "down")]


def test_an_authentication_error_is_a_failure():
    with pytest.raises(SourceError, match="Not authenticated"):
        change_tuples({"orders": [1]}, {"detail": "Not authenticated"})


def test_a_field_that_is_null_does_not_exist_yet():
    with pytest.raises(SourceMissingError, match="“url” is null"):
        change_tuples({"url": None}, select="url", condition=Condition(test="exists"))


def test_a_price_of_zero_is_missing_but_a_count_is_not():
    drops = Condition(test="drops")
    with pytest.raises(SourceError, match="missing price"):
        change_tuples({"salePrice": 0}, select="salePrice", condition=drops)
    assert change_tuples({"stock": 1}, {"stock": 0}, select="stock", condition=drops) == [("stock", "1", "0")]


def faults(key="FAULT_ID", count=3, **changed):
    records = [{key: n, "town": "abc"[n], "crew": "sent", "day": "2027-03-01"} for n in range(count)]
    return [records[0] | changed, *records[1:]]


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [
        ([{"a": "x", "updated_at": "2027-03-01T09:00Z"}], [{"a": "x", "updated_at": "2027-03-02T10:00Z"}], 0),
        ([{"p": {"a": "x", "LAST_UPDATE": 1930000100000}}], [{"p": {"a": "x", "LAST_UPDATE": 1930000700000}}], 0),
        ([{"a": "x", "updated_at": "2027-03-01T09:00Z"}], [{"a": "y", "updated_at": "2027-03-02T10:00Z"}], 1),
        ([{"a": "x", "timestamp": "2027-03-01T09:00Z"}], [{"a": "x", "timestamp": "2027-03-02T10:00Z"}], 1),
        (
            [{"a": "x", "updated": "2027-03-01"}],
            [{"a": "x", "updated": day} for day in ("2027-03-01", "2027-03-02")],
            1,
        ),
        ([{"data": {"id": "a", "ups": 1}}], [{"data": {"id": "a", "ups": 2}}], 0),
        ([{"data": {"id": "a", "ups": 1}}], [{"data": {"id": "b", "ups": 1}}], 1),
        (faults(), faults(crew="on site"), 0),
        (faults(), faults(FAULT_ID=9), 1),
        (faults("course_id"), faults("course_id", day="2027-03-08"), 1),
        (faults("user_id"), faults("user_id", town="z", crew="none"), 1),
        (faults("user_id", 2), faults("user_id", 2, crew="on site"), 1),
        (faults("name"), faults("name", crew="on site"), 1),
    ],
)
def test_new_only_tells_an_updated_record_from_a_new_one(old, new, count):
    assert len(changes(old, new, new_only=True)) == count


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [(5000, 5120, 0), (5_000_000, 5_120_400, 0), (5000, 30, 1), (5000, 9000, 1), (99.1, 99.9, 1)],
)
def test_an_uptime_is_noise_while_it_grows_with_the_clock(old, new, count):
    assert len(changes({"ok": True, "uptime": old}, {"ok": True, "uptime": new})) == count


@pytest.mark.parametrize(("hours_ahead", "titles"), [(0, ["gate"]), (5, ["gate", "time"])])
def test_the_time_of_the_response_is_no_change_after_an_upgrade(hours_ahead, titles):
    def document(gate, at):
        value = {"gate": gate, "time": at.isoformat(), "meta": {"ts": int(at.timestamp()) - hours_ahead * 3600}}
        return Document(URL, body=json.dumps(value).encode())

    at = datetime.now(UTC) + timedelta(hours=hours_ahead)
    source, spec, new = JsonSource(), Spec(source=URL), document("B", at)
    stored = source.read(document("A", at - timedelta(hours=1)), spec).items
    comparison = source.compare_after_upgrade(stored, source.read(new, spec), spec, History(reader_version=0), new)
    assert [change.title for change in comparison.changes] == titles


def test_a_document_of_only_a_time_loses_no_change_in_an_upgrade():
    old, new = (Document(URL, body=b'{"time": "2020-03-0%dT10:00:00Z"}' % day) for day in (1, 2))
    source, spec = JsonSource(), Spec(source=URL)
    stored, result = source.read(old, spec).items, source.read(new, spec)
    assert len(source.compare_after_upgrade(stored, result, spec, History(reader_version=0), new).changes) == 1


def test_accents_that_are_encoded_another_way_are_no_change():
    assert changes({"name": "Crème"}, {"name": "Cre\u0300me"}) == []
    assert len(changes({"name": "Crème"}, {"name": "Cre\u0301me"})) == 1


def test_a_timestamp_that_moves_further_than_the_clock_is_a_change():
    old, new = ({"flight": "AF12", "timestamp": f"2020-02-01T{hour}:00:00Z"} for hour in (18, 13))
    assert len(changes(old, new)) == 1
