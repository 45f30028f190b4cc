"""iCalendar files."""

import random
from datetime import UTC, datetime

import pytest

from bot.grammar.parser import parse_sentence
from shared.reading.errors import SourceError
from shared.reading.matching import normalize_lines
from shared.watches import Condition
from tests.support.readings import MemoryWatch
from worker.checks.evaluate import find_current_item
from worker.sources import detect_source
from worker.web.client import Document

FREEZE = "UID:a|DTSTART:20270412T080000Z|DTEND:20270412T090000Z|SUMMARY:Freeze"
FREEZE_TIME = "Mon 12 Apr 2027, 08:00–09:00 UTC"
UPGRADE = "UID:b|DTSTART;VALUE=DATE:20270420|DTEND;VALUE=DATE:20270421|SUMMARY:Database upgrade|LOCATION:Hall 1"
SERIES = "UID:s|DTSTART;TZID=Europe/Berlin:20270104T100000|DURATION:PT30M|RRULE:FREQ=WEEKLY|SUMMARY:Standup"
OVERRIDE = (
    "UID:s|RECURRENCE-ID:20270405T080000Z|DTSTART;TZID=Europe/Berlin:20270405T100000|DURATION:PT30M|SUMMARY:Standup"
)
USUAL_TIME = "Mon 5 Apr 2027, 10:00–10:30 Europe/Berlin"


def calendar(*events, width=75, head="VERSION:2.0"):
    lines = ["BEGIN:VCALENDAR", *head.split("|")]
    for event in events:
        lines += ["BEGIN:VEVENT", *event.split("|"), "END:VEVENT"]
    encoded = [line.encode() for line in [*lines, "END:VCALENDAR"]]
    return b"".join(
        b"\r\n ".join(line[i : i + width] for i in range(0, len(line), width)) + b"\r\n" for line in encoded
    )


def watch(**clauses):
    return MemoryWatch("text/calendar; charset=utf-8", **clauses)


def changes(old, new, **clauses):
    return watch(**clauses).changes(calendar(*old), calendar(*new))


def test_the_confirmation_names_the_calendar():
    assert watch().check(calendar(FREEZE, UPGRADE, head="X-WR-CALNAME:Releases")).reading == "Releases, 2 events."


@pytest.mark.parametrize("old", [[], [FREEZE]])
def test_a_new_event_is_told_with_its_details(old):
    new = f"{UPGRADE}|DESCRIPTION:<p>Save first\\, then wait</p>|ORGANIZER;CN=Lee,Ann:mailto:a@example.com"
    assert changes(old, [*old, new]) == [
        ("Database upgrade", "", "Tue 20 Apr 2027\nLocation: Hall 1\nOrganizer: Lee, Ann\nSave first, then wait")
    ]


@pytest.mark.parametrize(
    ("times", "words"),
    [
        ("DTSTART:20270412T080000Z", "Mon 12 Apr 2027, 04:00 America/New_York"),
        ("DTSTART;TZID=W. Europe Standard Time:20270412T080000", "Mon 12 Apr 2027, 08:00 Europe/Berlin"),
        ("DTSTART:20270412T220000|DURATION:PT3H", "Mon 12 Apr 2027, 22:00 to Tue 13 Apr 2027, 01:00 local time"),
        ("DTSTART;VALUE=DATE:20270412|DTEND;VALUE=DATE:20270415", "Mon 12 Apr 2027 to Wed 14 Apr 2027"),
        ("DTSTART:20270412|RRULE:FREQ=MONTHLY;BYDAY=-1FR;COUNT=3", "Repeats every month on the last Friday (3 times)"),
        ("DTSTART:20270412|RRULE:FREQ=DAILY;INTERVAL=2;UNTIL=20270501", "Repeats every 2 days until Sat 1 May 2027"),
        ("DTSTART:next Monday", "Start: next Monday"),
    ],
)
def test_times_are_put_into_words(times, words):
    [(_, _, new)] = changes([], [f"SUMMARY:Talk|{times}"], zone="America/New_York")
    assert new.splitlines()[-1] == words


def test_each_calendar_has_its_own_custom_zones():
    for offset in ("+0300", "-0500"):
        rule = f"BEGIN:STANDARD|DTSTART:16010101T000000|TZOFFSETFROM:{offset}|TZOFFSETTO:{offset}|END:STANDARD"
        head = f"BEGIN:VTIMEZONE|TZID:Custom|{rule}|END:VTIMEZONE"
        [(_, _, new)] = watch().changes(calendar(), calendar("DTSTART;TZID=Custom:20270412T080000", head=head))
        assert new == f"Mon 12 Apr 2027, 08:00 UTC{offset[:3]}:00"


@pytest.mark.parametrize("uid", ["UID:a", "UID:new"])
@pytest.mark.parametrize(
    ("edited", "told"),
    [
        (FREEZE.replace("0412", "0413"), ("Freeze", FREEZE_TIME, "Moved to Tue 13 Apr 2027, 08:00–09:00 UTC")),
        (FREEZE.replace("T09", "T10"), ("Freeze", FREEZE_TIME, "Now Mon 12 Apr 2027, 08:00–10:00 UTC")),
        (f"{FREEZE}|STATUS:CANCELLED", (f"Freeze, {FREEZE_TIME}", "", "Cancelled")),
        (f"{FREEZE}|LOCATION:Hall 2", (f"Freeze, {FREEZE_TIME}", "", "Location: Hall 2")),
        (FREEZE.replace("Freeze", "Thaw"), (f"Thaw, {FREEZE_TIME}", "Freeze", "Renamed to “Thaw”")),
    ],
)
def test_an_edit_is_told_in_words_even_if_uids_are_regenerated(uid, edited, told):
    other = UPGRADE.replace("UID:b", "UID:b" if uid == "UID:a" else "UID:other")
    assert changes([FREEZE, UPGRADE], [other, edited.replace("UID:a", uid)]) == [told]


def test_a_uid_that_is_made_from_the_title_does_not_hide_a_renaming():
    old, new = (FREEZE.replace("UID:a", f"UID:{team}").replace("Freeze", f"Owls v {team}") for team in ("TBD", "Foxes"))
    assert [new for _, _, new in changes([old, UPGRADE], [new, UPGRADE])] == ["Renamed to “Owls v Foxes”"]


@pytest.mark.parametrize("line", ["DESCRIPTION:Meet|at gate 4, please", "DESCRIPTION:\x1b[1mgate 4", "COMMENT;gate 4"])
def test_a_change_in_an_invalid_line_is_not_lost(line):
    [(_, _, new)] = changes([f"{FREEZE}|{line}"], [f"{FREEZE}|{line.replace('4', '5')}"])
    assert "gate 5" in new


def test_a_removed_event_is_told_unless_it_is_past():
    assert changes([FREEZE, UPGRADE], [UPGRADE]) == [("Freeze", FREEZE_TIME, "Removed from the calendar")]
    past = FREEZE.replace("0412", "0312")
    watched = watch()
    watched.check(calendar(past, f"{SERIES};".replace("WEEKLY", "WEEKLY;COUNT=3")))
    result = watched.check(calendar(FREEZE.replace("UID:a", "UID:next")))
    assert [change.kind for change in result.changes] == ["appeared"]
    assert [change.noise_kind for change in result.ignored] == ["time", "time"]


@pytest.mark.parametrize("event", [SERIES, "DTSTART:20270301|DTEND:20270401|SUMMARY:Roadworks", "DTSTART:20270322"])
def test_the_removal_of_an_event_that_is_still_running_is_told(event):
    assert [new for _, _, new in changes([event], [])] == ["Removed from the calendar"]


def test_the_same_event_written_another_way_is_no_change():
    rewritten = "SUMMARY;LANGUAGE=en:Freeze|DTSTART;TZID=Europe/Berlin:20270412T100000|DURATION:PT1H|STATUS:CONFIRMED"
    alarm = "BEGIN:VALARM|TRIGGER:-PT5M|DESCRIPTION:Soon|END:VALARM"
    assert changes([FREEZE, SERIES], [f"{rewritten}|{alarm}", SERIES.replace("WEEKLY", "WEEKLY;BYDAY=MO")]) == []


def test_stamps_order_folding_and_uids_are_never_changes():
    generator = random.Random(1)

    def download():
        events = []
        for event in generator.sample([FREEZE, UPGRADE, SERIES, f"{FREEZE}|DESCRIPTION:{'Größe 北京 ' * 9}"], 4):
            number = generator.randrange(10, 24)
            lines = [*event.split("|")[1:], f"UID:{generator.random()}", f"SEQUENCE:{number}"]
            lines += [f"{name}:20270301T{number}0000Z" for name in ("DTSTAMP", "CREATED", "LAST-MODIFIED")]
            events.append("|".join(generator.sample(lines, len(lines))))
        body = calendar(*events, width=generator.randint(20, 80))
        return body.replace(b"\r\n", generator.choice([b"\r\n", b"\n"]))

    watched = watch()
    assert all(watched.changes(download()) == [] for _ in range(20))


def test_one_occurrence_of_a_series_is_moved_cancelled_and_restored():
    moved = OVERRIDE.replace("T100000", "T140000")
    later = "Mon 5 Apr 2027, 14:00–14:30 Europe/Berlin"
    skipping = f"{SERIES}|EXDATE;TZID=Europe/Berlin:20270405T100000"
    cancelled = ("Standup", "", "Cancelled on Mon 5 Apr 2027, 10:00 Europe/Berlin")
    assert changes([SERIES], [SERIES, OVERRIDE]) == []
    assert changes([SERIES], [SERIES, moved]) == [("Standup", USUAL_TIME, f"Moved to {later}")]
    assert changes([SERIES, moved], [SERIES]) == [("Standup", later, f"Moved to {USUAL_TIME}")]
    assert changes([SERIES], [SERIES, f"{OVERRIDE}|STATUS:CANCELLED"]) == [(f"Standup, {USUAL_TIME}", "", "Cancelled")]
    assert changes([SERIES], [skipping]) == [cancelled]
    assert changes([SERIES, moved], [skipping]) == [cancelled]
    assert changes([skipping], [SERIES])[0][2].startswith("No longer cancelled on Mon 5 Apr")
    assert changes([skipping.replace("0405", "0201")], [SERIES]) == []


def test_when_contains_follows_the_matching_events():
    condition = Condition(test="contains", words=("database",))
    assert [title for title, _, _ in changes([], [FREEZE, UPGRADE], condition=condition)] == ["Database upgrade"]
    assert len(changes([UPGRADE], [UPGRADE.replace("202704", "202705")], condition=condition)) == 1
    assert len(changes([FREEZE, UPGRADE], [], condition=condition)) == 1
    for word in ("cancelled", "STATUS:CANCELLED"):
        condition = Condition(test="contains", words=(word,))
        assert len(changes([FREEZE], [f"{FREEZE}|STATUS:CANCELLED", UPGRADE], condition=condition)) == 1


def test_ignore_hides_an_event_a_property_or_a_line():
    for rule in ("database", "Hall 1"):
        assert changes([FREEZE], [FREEZE, UPGRADE], ignore=(rule,)) == []
    old, new = (f"{FREEZE}|DESCRIPTION:Bring shoes\\n{seats} seats left" for seats in (5, 4))
    for rule in ("seats left", "DESCRIPTION"):
        assert changes([old], [new], ignore=(rule,)) == []
        assert len(changes([old], [new.replace("0412", "0413")], ignore=(rule,))) == 1
    assert len(changes([], [FREEZE.replace("Freeze", "Guided tour")], ignore=("UID",))) == 1


def test_new_only_tells_only_new_events():
    told = changes([FREEZE, SERIES], [FREEZE.replace("0412", "0413"), UPGRADE], new_only=True)
    assert [title for title, _, _ in told] == ["Database upgrade"]


def test_an_event_keeps_its_thread_and_can_be_found_again():
    watched = watch()
    watched.check(calendar())
    [appeared] = watched.check(calendar(FREEZE)).changes
    result = watched.check(calendar(FREEZE.replace("0412", "0413").replace("UID:a", "UID:z")))
    assert result.changes[0].item == appeared.item
    assert find_current_item(result, appeared, watched.spec).new.startswith("Tue 13 Apr")
    assert find_current_item(watched.check(calendar()), appeared, watched.spec) is None


@pytest.mark.parametrize(
    ("body", "cause"),
    [(calendar(FREEZE)[:-20], "cut off"), (calendar(FREEZE, UPGRADE).replace(b"END:VEVENT", b"", 1), "damaged")],
    ids=["cut off", "damaged"],
)
def test_a_damaged_calendar_is_a_failure(body, cause):
    with pytest.raises(SourceError, match=cause):
        watch().check(body)


@pytest.mark.parametrize("width", [21, 34, 75])
def test_a_calendar_that_was_stored_as_a_text_file_moves_over(width):
    event = f"color:red|{FREEZE}|DESCRIPTION:{'Größe a b URL: c ' * 20}".replace("2027", "2099")

    def first_check(*events):
        lines = normalize_lines(calendar(f"{event}|DTSTAMP:1", UPGRADE, width=width).decode(errors="replace"))
        watched = watch().store_as_text_file(lines)
        told = watched.changes(calendar(*events, width=width))
        assert watched.changes(calendar(*events[::-1])) == []
        return [new for _, _, new in told]

    assert first_check(f"{event}|DTSTAMP:2", UPGRADE) == []
    assert first_check(event, UPGRADE.replace("Hall 1", "Hall 2")) == ["Location: Hall 2"]
    assert first_check(f"{event}|STATUS:CANCELLED", UPGRADE) == ["Cancelled"]


def test_names_that_differ_only_in_a_space_stay_apart_when_a_calendar_moves_over():
    body = calendar(FREEZE.replace("Freeze", "Kill Team"), UPGRADE.replace("Database upgrade", "KillTeam"))
    watched = watch().store_as_text_file(normalize_lines(body.decode()))
    assert watched.changes(body + b"\r\n") == []


def test_a_calendar_sent_as_html_is_a_calendar_unless_it_was_stored_as_a_page():
    document = Document("http://a.example/cal.php", headers={"content-type": "text/html"}, body=calendar(FREEZE))
    assert detect_source(document).name == "calendar"
    assert detect_source(document, "page").name == "page"


@pytest.mark.parametrize(
    ("typed", "source"),
    [
        ("webcal://p1.example.com/a%40b/basic.ics", "https://p1.example.com/a%40b/basic.ics"),
        ("<webcal://example.com/a.ics>", "https://example.com/a.ics"),
        ("&lt;webcal://example.com/a.ics&gt;", "https://example.com/a.ics"),
        ("WEBCALS://example.com:8443/a.ics", "https://example.com:8443/a.ics"),
        ("webcal://127.0.0.1:8080/a.ics", "http://127.0.0.1:8080/a.ics"),
    ],
)
def test_a_subscription_link_is_read_over_the_web(typed, source):
    assert list(parse_sentence(typed, datetime.now(UTC), "UTC").sources) == [source]


def test_a_filter_follows_an_event_that_loses_the_matching_word():
    condition = Condition(test="contains", words=("database",))
    renamed = UPGRADE.replace("Database upgrade", "Postponed")
    subject = watch(condition=condition)
    subject.check(calendar(UPGRADE))
    assert [change.new for change in subject.check(calendar(renamed)).matched] == ["Renamed to “Postponed”"]


def test_new_only_reports_another_event_in_the_same_slot():
    old, new = (f"UID:{topic}|DTSTART:20270420T200000Z|SUMMARY:Talk: {topic}" for topic in ("Rust", "Go"))
    assert [title for title, *_ in changes([FREEZE, old], [FREEZE, new], new_only=True)] == ["Talk: Go"]


def test_spaces_at_the_ends_of_lines_are_no_change():
    assert changes([FREEZE], [FREEZE.replace("|", " |")]) == []
