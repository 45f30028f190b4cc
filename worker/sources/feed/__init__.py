"""Feeds: RSS, RDF, Atom and JSON Feed.

`parsing` reads the entries, with `recovery` for malformed XML. `entries` turns them into items, `identity` matches
those with the stored items, and `diff` builds the changes. `status` finds the edits that are news, and
`generator_errors` the entries that are not. `records` has the fields of an entry in a list.
"""

from itertools import chain
from urllib.parse import unquote

from shared.reading.changes import Change, Item, as_noise
from shared.reading.clock import Clock
from shared.reading.errors import SourceError
from shared.reading.html_text import remove_markup, unescape_entities
from shared.reading.ignore_rules import rules_for_links
from shared.reading.matching import ignore_rule_for_item, remove_ignored_parts
from shared.text import pluralise, shorten
from shared.watches import Spec
from worker.sources.base import MAX_IGNORED_CHANGES, NO_HISTORY, Comparison, History, ReadResult, Source, item_text
from worker.sources.feed import diff, records
from worker.sources.feed.entries import ParsedFeed, items_from_feed, items_with_entries
from worker.sources.feed.generator_errors import raise_if_generator_error
from worker.sources.feed.identity import match_entries
from worker.sources.feed.parsing import is_json_feed, is_xml_feed, parse_feed_tree, read_json_feed, read_xml_feed
from worker.sources.feed.status import StatusItems
from worker.sources.records import Listing, TrackedEntries, without_filters
from worker.web.client import Document

_ORDER_ID = "order"  # for a list: the item that has the ids of the entries, in the feed's order


class FeedSource(Source):
    name = "feed"
    has_text_records = True
    has_titles = True
    reports_removals = False
    field_aliases = records.FIELD_ALIASES

    def can_read(self, document: Document) -> bool:
        return is_xml_feed(document) or is_json_feed(document)

    def read(self, document: Document, spec: Spec, history: History = NO_HISTORY) -> ReadResult:
        feed = _parse_feed(document, spec)
        items = items_from_feed(feed)
        summary = f"{shorten(feed.title, 100) or 'A feed'}, {pluralise(len(items), 'item')}."
        if items:
            latest = max(items, key=lambda item: item.marks.get("date", "").partition("?")[0])
            summary += f" Latest: {diff.headline(latest)}"
        return ReadResult(items, summary)

    def read_records(self, document: Document, spec: Spec, stored: list[Item], history: History) -> Listing:
        entries = items_with_entries(_parse_feed(document, spec))
        earlier = item_text(stored, _ORDER_ID).split()
        stored = [item for item in stored if item.id != _ORDER_ID]
        reading = ReadResult([item for item, _ in entries], "")
        comparison = self.compare(stored, reading, without_filters(spec), history)
        ids = [item.id for item in comparison.items_to_store[: len(entries)]]
        returned = {item.id for item in stored if "left" in item.marks}.intersection(ids)
        return Listing(
            [records.entry_record(entry, item) for item, entry in entries],
            columns=records.COLUMNS,
            tracked=TrackedEntries(ids, comparison.changes, records.find_scrolled_out(earlier, stored, ids), returned),
            own_items=[*comparison.items_to_store, Item(id=_ORDER_ID, text=" ".join(ids))],
            remark=comparison.remark,
        )

    def compare(self, stored: list[Item], result: ReadResult, spec: Spec, history: History = NO_HISTORY) -> Comparison:
        stored = diff.sort_latest_first(stored)
        before = [item for item in stored if "left" not in item.marks]
        pairs = match_entries(stored, result.items)
        matched = set(pairs.values())
        if matched.isdisjoint(range(len(before))):
            is_familiar = bool(pairs) or history.accepts_replacement
            raise_if_generator_error(before, result.items, spec.source, is_familiar=is_familiar)
        status = StatusItems(before, result.items)
        known_ids = {item.id for item in stored}
        ids = set(known_ids)
        listed: list[Item] = []
        unknown: list[Item] = []
        updates: list[Change] = []
        ignored: list[Change] = []
        for index, entry in enumerate(result.items):
            if index in pairs:
                item = stored[pairs[index]]
                listed.append(entry if entry.id == item.id else entry.model_copy(update={"id": item.id}))
                if not (update := _update_of(item, listed[-1], status, spec, history.clock)):
                    continue
                if rule := _matching_ignore_rule(entry, spec):
                    ignored.append(update.model_copy(update={"ignored_by": rule}))
                elif update.ignored_by is not None:
                    ignored.append(update)
                else:
                    updates.append(update)
            else:
                listed.append(diff.assign_unique_id(entry, ids))
                if rule := _matching_ignore_rule(entry, spec):
                    ignored.append(diff.appeared_change(listed[-1]).model_copy(update={"ignored_by": rule}))
                else:
                    unknown.append(listed[-1])
        backlog = diff.find_backlog(unknown, stored, has_known_items=10 * len(pairs) > len(listed))
        old_ids = {item.id for item in backlog or diff.find_moved_up(listed, before, known_ids)}
        changes = [diff.appeared_change(item) for item in unknown if item.id not in old_ids] + updates
        old_items = [item for item in unknown if item.id in old_ids][:MAX_IGNORED_CHANGES]
        ignored += [as_noise(diff.appeared_change(item), "old") for item in old_items]
        if spec.then:
            changes = diff.with_older_neighbours(changes, listed, known_ids)
        remark = None
        if backlog:
            remark = f"The feed was rebuilt. I did not list {pluralise(len(backlog), 'item')} with old dates."
        absent = [item for index, item in enumerate(stored) if index not in matched]
        return Comparison(changes, listed + diff.retain_departed_items(absent, len(listed)), remark, ignored)

    def compare_after_upgrade(
        self, stored: list[Item], result: ReadResult, spec: Spec, history: History, document: Document
    ) -> Comparison:
        """Earlier releases removed some tags that are now kept as text, and the reverse. That is not an edit."""

        def without_tags(item: Item) -> tuple[str | None, str]:
            text = remove_markup(unescape_entities(remove_markup(item.text)))
            return item.marks.get("title"), "".join(unescape_entities(text).split())

        texts = {without_tags(entry): entry.text for entry in result.items}
        stored = [
            item.model_copy(update={"text": texts.get(without_tags(item), item.text)})
            if "left" not in item.marks
            else item
            for item in stored
        ]
        return self.compare(stored, result, spec, history)

    def text(self, stored: list[Item], spec: Spec) -> str:
        listed = diff.sort_latest_first([item for item in stored if "left" not in item.marks])
        shown = [item for item in listed if not _matching_ignore_rule(item, spec)]
        texts = map(_searchable_text if spec.test in ("contains", "gone") else _title_and_text, shown)
        return remove_ignored_parts("\n".join(texts), spec.ignore)

    def current_version(self, change: Change, stored: list[Item], spec: Spec) -> Change | None:
        listed = {item.id: item for item in stored if "left" not in item.marks}
        if item := listed.get(change.item):
            current = diff.appeared_change(item).model_copy(update={"facts": change.facts})
            return current if change.kind == "appeared" and diff.has_text_changed(change, current) else change
        return None if diff.was_removed_from_feed(change, listed.keys()) else change

    def is_itemised(self, spec: Spec) -> bool:
        return True


def _parse_feed(document: Document, spec: Spec) -> ParsedFeed:
    if spec.select or spec.is_numeric:
        reason = "select does not apply" if spec.select else "there is no single number to compare"
        advice = 'To filter its items, use when contains "…" or ignore "…".'
        raise SourceError(f"it is a feed, so {reason}. {advice}", permanent=True)
    as_json = not is_xml_feed(document) and is_json_feed(document)
    return read_json_feed(document) if as_json else read_xml_feed(parse_feed_tree(document), document.url)


def _title_and_text(item: Item) -> str:
    return f"{item.marks.get('title', '')}\n{item.text}".strip()


def _searchable_text(item: Item) -> str:
    return diff.with_labels(_title_and_text(item), item)


def _update_of(old: Item, new: Item, status: StatusItems, spec: Spec, clock: Clock | None) -> Change | None:
    """Return what there is to report about an item that was seen before."""
    if "left" in old.marks:
        if status.is_recurrence(old, new):
            return diff.appeared_change(new)
    elif status.is_update(old, new):
        return diff.edited_change(old, new, spec.ignore, clock)
    return diff.edited_change(old, new, spec.ignore, clock) if spec.edits else None


def _matching_ignore_rule(item: Item, spec: Spec) -> str | None:
    """Return the rule that hides an item. An exact rule can also match the title, a category or an author alone."""
    if not spec.ignore:
        return None
    texts = [_title_and_text(item), item.marks.get("title", ""), *item.marks.get("labels", "").splitlines()]
    matches = (ignore_rule_for_item(text, spec.ignore) for text in texts)
    link = item.marks.get("link", "")
    link_rules = rules_for_links(spec.ignore)
    link_matches = (ignore_rule_for_item(text, link_rules) for text in {link, unquote(link)})
    return next(filter(None, chain(matches, link_matches)), None)
