from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from html import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared.reading.changes import Item
from shared.watches import Spec
from worker.sources.feed import FeedSource, diff
from worker.web.client import Document

HOME = "https://news.example/"


def post(title, link="", guid="", hour=None, text=""):
    date = "" if hour is None else format_datetime(datetime(2027, 1, 1, 0, 30, tzinfo=UTC) + timedelta(hours=hour))
    fields = {"title": title, "link": link, "guid": guid, "pubDate": date, "description": text}
    return "".join(f"<{name}>{escape(value)}</{name}>" for name, value in fields.items() if value)


def numbered_post(number, **changed):
    fields = {"title": f"Post {number}", "link": f"/p/{number}", "guid": f"id-{number}", "hour": number}
    return post(**fields | changed)


class Watch:
    def __init__(self, **clauses):
        self.spec = Spec(source=HOME, **clauses)
        self.stored = []

    def check(self, *posts):
        items = "".join(f"<item>{fields}</item>" for fields in posts)
        body = f"<rss><channel><link>{HOME}</link>{items}</channel></rss>".encode()
        comparison = FeedSource().compare(
            self.stored, FeedSource().read(Document(HOME, body=body), self.spec), self.spec
        )
        assert len({item.id for item in comparison.items_to_store}) == len(comparison.items_to_store)
        self.stored = sorted(
            (Item.model_validate_json(item.model_dump_json()) for item in comparison.items_to_store),
            key=lambda item: item.id,
        )
        self.remark = comparison.remark
        return comparison.changes

    def titles(self, *posts):
        return [change.title for change in self.check(*posts)]


SAME_ITEM_VARIANTS = {
    "a new guid": {"guid": "other"},
    "no guid any more": {"guid": ""},
    "a new link": {"link": "/other"},
    "a new date": {"hour": 99},
    "a new title": {"title": "Other"},
    "a moved site": {"guid": "other", "link": "https://other.example/x"},
    "a new guid and title": {"guid": "other", "title": "Other"},
    "a new title and date": {"title": "Other", "hour": 99},
    "a new title and link": {"title": "Other", "link": "/other"},
    "a new link and date": {"link": "/other", "hour": 99},
}


@pytest.mark.parametrize("name", SAME_ITEM_VARIANTS)
@pytest.mark.parametrize("others", [0, 3])
def test_an_item_is_recognised_after_some_fields_change(name, others):
    watch = Watch()
    rest = [numbered_post(n) for n in range(others)]
    watch.check(numbered_post(7), *rest)
    assert watch.titles(numbered_post(7, **SAME_ITEM_VARIANTS[name]), *rest) == []


NEW_ITEM_SERIES = {
    "the same words as a new event": [post("Up", "/status", f"e{n}", n, "All is well.") for n in range(4)],
    "the same words with no link": [post("Up", "", f"e{n}", n) for n in range(4)],
    "one guid for all": [numbered_post(n, guid="same") for n in range(4)],
    "the home page as guid and link": [numbered_post(n, guid=HOME, link=HOME) for n in range(4)],
    "one link for all": [numbered_post(n, guid="", link="/changes") for n in range(4)],
    "one link and day": [numbered_post(n, link="/changes", hour=-0.5) for n in range(4)],
    "one date for all": [post(f"Post {n}", hour=1) for n in range(4)],
    "a recurring title": [numbered_post(n, title="Weekly", guid="") for n in range(4)],
    "a recurring title with no date": [post("Weekly", f"/?p={n}") for n in range(4)],
    "a recurring title with no link": [post("Weekly", hour=n, text=f"Week {n}") for n in range(4)],
    "anchors on one page": [post("Release", f"/changes#v{n}") for n in range(4)],
    "states that alternate": [post(["Up", "Down"][n % 2], HOME, hour=n) for n in range(4)],
    "only the text differs": [post("Update", text=f"Note {n}") for n in range(4)],
    "the same words on one day": [post("Update", "/status", f"e{n}", -0.5) for n in range(4)],
    "backdated": [numbered_post(n, hour=-n) for n in range(4)],
}


@pytest.mark.parametrize("name", NEW_ITEM_SERIES)
@pytest.mark.parametrize("window", [1, 2, 4])
def test_a_new_item_is_not_mistaken_for_a_known_one(name, window):
    watch = Watch()
    if name in ("only the text differs", "the same words on one day"):
        window += 1  # alone in its feed, such an item is taken for the one it replaced
    for end in range(1, 5):
        posts = NEW_ITEM_SERIES[name][max(0, end - window) : end][::-1]
        assert len(watch.check(*posts)) == 1
        assert watch.check(*posts) == []


def test_guids_that_are_positions_do_not_hide_a_new_item():
    watch = Watch()
    watch.check(numbered_post(2, guid="1"), numbered_post(1, guid="2"))
    assert watch.titles(numbered_post(3, guid="1"), numbered_post(2, guid="2")) == ["Post 3"]


def test_an_entry_listed_twice_is_reported_once():
    assert Watch().titles(numbered_post(1), numbered_post(1)) == ["Post 1"]


PUBLISHER_HABITS = st.fixed_dictionaries(
    {
        "guid": st.sampled_from(["steady", "regenerated", "one", "none", "link"]),
        "link": st.sampled_from(["steady", "tracked", "moving", "session", "home", "none"]),
        "date": st.sampled_from(["steady", "restamped", "none"]),
        "title": st.sampled_from(["steady", "edited", "recurring"]),
    }
)


def publish(number, build, habits):
    link = {
        "steady": f"{HOME}p/{number}",
        "tracked": f"{'https' if build % 2 else 'http'}://news.example/?p={number}&utm_campaign={build}",
        "moving": f"https://site{build}.example/{build}/{number}",
        "session": f"{HOME}p/{number}?visit={build}",
        "home": HOME,
        "none": "",
    }[habits["link"]]
    guid = {"steady": f"id-{number}", "regenerated": f"{build}-{number}", "one": "id", "none": "", "link": link}
    hour = {"steady": number, "restamped": 1000 + build, "none": None}[habits["date"]]
    title = {"steady": f"Post {number}", "edited": f"Post {number} ({build})", "recurring": "Weekly"}[habits["title"]]
    return post(title, link, guid[habits["guid"]], hour, f"Text {number}")


def has_stable_field(habits):
    """Return whether some field other than the text identifies an item in every build."""
    return habits["link"] in ("steady", "tracked") or "steady" in habits.values()


@settings(max_examples=300)
@given(
    PUBLISHER_HABITS.filter(has_stable_field),
    st.lists(st.integers(0, 3), max_size=6),
    st.randoms(use_true_random=False),
)
def test_exactly_the_new_items_are_reported_whatever_the_publisher_does(habits, additions, random):
    watch = Watch()
    total = 6
    watch.check(*(publish(number, 0, habits) for number in range(total)))
    for build, added in enumerate(additions, 1):
        if random.random() < 0.2:
            assert watch.check() == []
        new = list(range(total, total + added))
        numbers = new + random.sample(range(total), random.randint(4, 6))
        random.shuffle(numbers)
        changes = watch.check(*(publish(number, build, habits) for number in numbers))
        assert sorted(change.new for change in changes) == sorted(f"Text {number}" for number in new)
        total += added


def test_a_completely_rebuilt_feed_reports_only_newer_items():
    watch = Watch()
    watch.check(*map(numbered_post, range(300)))
    changes = watch.check(*(post(f"Beitrag {n}", f"https://neu.example/{n}", f"neu-{n}", n - 0.1) for n in range(301)))
    assert [change.title for change in changes] == ["Beitrag 300"]
    assert watch.remark == "The feed was rebuilt. I did not list 300 items with old dates."


def test_a_newly_listed_archive_is_not_reported():
    watch = Watch()
    watch.check(*map(numbered_post, range(20, 30)))
    assert watch.titles(*map(numbered_post, range(31))) == ["Post 30"]
    assert "20 items" in watch.remark


@pytest.mark.parametrize("hour", [1, 25])
def test_a_feed_that_replaces_all_its_items_reports_the_whole_new_batch(hour):
    watch = Watch()
    watch.check(numbered_post(99, hour=99_999), *(numbered_post(n, hour=1) for n in range(20)))
    assert len(watch.check(*(numbered_post(n, hour=hour) for n in range(20, 40)))) == 20


def test_edits_show_what_changed_and_join_the_first_alert():
    watch = Watch(edits=True)
    [first] = watch.check(numbered_post(1, text="Checkout fails.\nInvestigating"))
    [edit] = watch.check(numbered_post(1, title="Fixed", hour=2, text="Checkout fails.\nResolved"))
    assert edit.kind == "edited"
    assert edit.title == "Fixed"
    assert edit.old == "Post 1\nInvestigating"
    assert edit.new == "Fixed\nResolved"
    assert edit.item == first.item
    assert (
        watch.check(numbered_post(1, title="Fixed", hour=3, link="/moved", text="<p>Checkout  fails.</p>Resolved"))
        == []
    )


def test_an_edit_is_noticed_at_the_end_of_a_long_text_and_after_an_absence():
    watch = Watch(edits=True)
    long = "word " * 2000
    watch.check(numbered_post(1, text=long + "a"), numbered_post(2, text="Open"))
    [edit] = watch.check(numbered_post(1, text=long + "b"))
    assert edit.new.endswith("word b")
    watch.check()
    assert [change.new for change in watch.check(numbered_post(1, text=long + "b"), numbered_post(2, text="Shut"))] == [
        "Shut"
    ]


def test_an_unchanged_item_keeps_its_stored_form():
    watch = Watch(edits=True)
    watch.check(numbered_post(0), numbered_post(1), numbered_post(2))
    watch.check(numbered_post(1, link="/p/1?utm_term=a", text="Posted 2 hours ago"), numbered_post(2))
    before = watch.stored
    assert watch.titles(
        numbered_post(3), numbered_post(2), numbered_post(1, link="/p/1?utm_term=b", text="Posted 3 hours ago")
    ) == ["Post 3"]
    assert [item for item in watch.stored if item in before] == before


def test_ignored_items_are_remembered_but_not_reported():
    watch = Watch(ignore=("sponsored",))
    posts = (
        numbered_post(1, title="Sponsored: socks"),
        numbered_post(2, text="A SPONSORED post"),
        numbered_post(3, text="Real"),
    )
    assert watch.titles(numbered_post(0), *posts) == ["Post 0", "Post 3"]
    watch.check(*posts)
    assert FeedSource().text(watch.stored, watch.spec) == "Post 3\nReal"
    watch.spec = Spec(source=HOME)
    assert watch.check(*posts) == []


def test_at_the_limit_the_listed_and_the_most_recently_removed_items_are_kept(monkeypatch):
    monkeypatch.setattr(diff, "MAX_ITEMS", 4)
    watch = Watch()
    for number in range(1, 12):
        watch.check(numbered_post(0), numbered_post(number))
    watch.check(numbered_post(12))
    assert sorted(item.marks["title"] for item in watch.stored) == ["Post 0", "Post 10", "Post 11", "Post 12"]
