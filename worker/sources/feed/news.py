"""What to tell of a feed's new and edited items."""

from statistics import median_high

from shared.changes import Change
from shared.text import shorten
from worker.sources.base import Item
from worker.sources.feed.entries import stable_text_hash
from worker.sources.lines import diff_lines, mask_relative_times

_MIN_ARCHIVE_ITEMS = 10  # items older than all that are known


def headline(item: Item) -> str:
    return item.marks.get("title") or shorten(item.text.partition("\n")[0], 100) or item.marks.get("link", "")


def appeared_change(item: Item) -> Change:
    return Change(kind="appeared", title=headline(item), new=item.text, link=item.marks.get("link"), item=item.id)


def has_text_changed(old: Change, new: Change) -> bool:
    """Whether an item reads otherwise than when it was told, apart from ticking times."""
    was, now = ([*map(mask_relative_times, f"{change.title}\n{change.new}".splitlines())] for change in (old, new))
    return was != now


def edited_change(old: Item, new: Item) -> Change | None:
    """A new id, link or date is no edit."""
    was: list[str] = []
    now: list[str] = []
    titles = old.marks.get("title", ""), new.marks.get("title", "")
    if titles[0] != titles[1] and mask_relative_times(titles[0]) != mask_relative_times(titles[1]):
        was, now = [titles[0]], [titles[1]]
    if old.text != new.text and stable_text_hash(old) != stable_text_hash(new):
        changes = diff_lines(old.text.splitlines(), new.text.splitlines())
        was += [change.old for change in changes]
        now += [change.new for change in changes]
    before, after = "\n".join(filter(None, was)), "\n".join(filter(None, now))
    if not before and not after:
        return None
    return Change(kind="edited", title=headline(new), old=before, new=after, link=new.marks.get("link"), item=old.id)


def find_backlog(unknown: list[Item], seen: list[Item], *, has_known_items: bool) -> list[Item]:
    """The unknown items that are old: of a feed rebuilt beyond recognition, or one that now lists its archive.

    A few old dates among `familiar` items are no backlog, since publishers backdate.
    """
    dated = [(date, item) for item in unknown if (date := _valid_date(item))]
    listed = [item for item in seen if "left" not in item.marks] or seen
    if not dated or not (dates := list(filter(None, map(_valid_date, listed)))):
        return []
    newest, middle = max(dates), median_high(dates)
    old = [item for date, item in dated if date <= newest]
    # The middle, because one item dated far ahead would make everything look old.
    if not has_known_items and len(old) > 1 and 4 * sum(date < middle for date, _ in dated) >= len(old):
        return old
    oldest = min(filter(None, map(_valid_date, seen)))
    archive = [item for date, item in dated if date < oldest]
    return archive if len(archive) >= _MIN_ARCHIVE_ITEMS else []


def _valid_date(item: Item) -> str:
    date = item.marks.get("date", "")
    return date if date[:1].isdigit() and date > "1971" else ""  # 1970 is what software writes for no date
