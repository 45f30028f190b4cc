"""Long items are searched in full, and large numbers of changes are listed rather than only counted."""

import json

from bot.views.alerts import render_alert, split_thread_pages
from tests.support.system import visible_text


def feed(*items):
    entries = "".join(
        f"<item><guid>{title}</guid><title>{title}</title><description>{text}</description></item>"
        for title, text in items
    )
    return f"<rss><channel><title>News</title>{entries}</channel></rss>"


def test_contains_reads_the_end_of_a_long_feed_item(checker):
    checker.watch('when contains "recall" but not "rumour"', feed(("Old", "text")))
    filler = "word " * 20_000
    [alert] = checker.check(feed(("Old", "text"), ("One", f"{filler} recall"), ("Two", f"recall {filler} rumour")))
    assert [change.title for change in alert.changes] == ["One"]


def test_contains_reads_the_end_of_a_long_title(checker):
    checker.watch('when contains "recall"', feed(("Old", "text")))
    [alert] = checker.check(feed(("Old", "text"), ("word " * 200 + "recall", "")))
    assert len(alert.changes) == 1


def test_contains_reads_the_end_of_a_long_json_element(checker):
    checker.watch('by "id" new only when contains "recall"', '[{"id": 1}]')
    [alert] = checker.check(json.dumps([{"id": 1}, {"id": 2, "text": "word " * 20_000 + "recall"}]))
    assert alert.changes[0].title == "[id=2]"


def test_an_edit_far_into_a_long_value_is_shown(checker):
    checker.watch("", json.dumps({"terms": "word " * 1000 + "free"}))
    [alert] = checker.check(json.dumps({"terms": "word " * 1000 + "paid"}))
    assert alert.changes[0].old.endswith("free")
    assert alert.changes[0].new.endswith("paid")


def test_each_of_250_new_items_is_in_the_alert_or_its_thread(checker):
    checker.watch("", feed(("Old", "text")))
    titles = [f"Item-{number:03}" for number in range(250)]
    [alert] = checker.check(feed(("Old", "text"), *((title, "text " * 50) for title in titles)))
    first, rest = render_alert(checker.mandate, alert)
    thread = [render_alert(checker.mandate, page) for page in split_thread_pages(rest)]
    assert not any(remaining for _, remaining in thread)
    text = visible_text(first.blocks) + "".join(visible_text(page.blocks) for page, _ in thread)
    assert [title for title in titles if text.count(title) != 1] == []


def test_250_new_rows_are_all_listed(checker):
    csv = {"Content-Type": "text/csv"}
    checker.watch("", "sku,name\na,lamp\n", **csv)
    [alert] = checker.check("sku,name\na,lamp\n" + "".join(f"b{number},desk\n" for number in range(250)), **csv)
    assert len(alert.changes) == 250


def test_changes_held_back_by_flapping_are_all_reported_when_it_ends(checker):
    states = [json.dumps({f"field{number}": value for number in range(30)}) for value in ("off", "on")]
    checker.watch("", states[0])
    for flip in range(1, 6):
        checker.check(states[flip % 2], after=1)
    alert, _settled = checker.check(after=15)
    assert len(alert.changes) == 30
