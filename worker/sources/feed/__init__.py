"""Feeds: RSS, RDF, Atom and JSON Feed."""

from shared.changes import Change
from shared.text import count, shorten
from shared.watches import Spec
from worker.failures import Unreadable
from worker.matching import rule_for_item
from worker.sources.base import Comparison, Item, Reading, Source
from worker.sources.feed import memory, news, window
from worker.sources.feed.entries import items_of
from worker.sources.feed.formats import is_json_feed, json_channel, xml_channel
from worker.sources.feed.identity import recognised
from worker.sources.feed.trees import is_xml_feed, tree_of
from worker.web.client import Document


class Feed(Source):
    name = "feed"

    def recognises(self, document: Document) -> bool:
        return is_xml_feed(document) or is_json_feed(document)

    def read(self, document: Document, spec: Spec) -> Reading:
        if spec.select or spec.numeric:
            lack = "select has nothing to pick from" if spec.select else "there is no one number to compare"
            advice = 'To hear of some items only, use when contains "…" or ignore "…".'
            raise Unreadable(f"it is a feed, where {lack}. {advice}", hopeless=True)
        as_json = not is_xml_feed(document) and is_json_feed(document)
        channel = json_channel(document) if as_json else xml_channel(tree_of(document), document.url)
        items = items_of(channel)
        summary = f"{shorten(channel.title, 100) or 'A feed'}, {count(len(items), 'item')}."
        if items:
            latest = max(items, key=lambda item: item.marks.get("date", "").partition("?")[0])
            summary += f" Latest: {news.headline(latest)}"
        return Reading(items, summary)

    def compare(self, seen: list[Item], reading: Reading, spec: Spec) -> Comparison:
        seen = memory.latest_first(seen)
        pairs = recognised(seen, reading.items)
        ids = {item.id for item in seen}
        listed: list[Item] = []
        unknown: list[Item] = []
        edits: list[Change] = []
        ignored: list[Change] = []
        for place, entry in enumerate(reading.items):
            if place in pairs:
                item = seen[pairs[place]]
                listed.append(memory.renewed(item, entry))
                if spec.edits and (edit := news.edited(item, entry)):
                    if rule := _rule_for(entry, spec):
                        ignored.append(edit.model_copy(update={"ignored_by": rule}))
                    else:
                        edits.append(edit)
            else:
                listed.append(memory.admitted(entry, ids))
                if rule := _rule_for(entry, spec):
                    ignored.append(news.appeared(listed[-1]).model_copy(update={"ignored_by": rule}))
                else:
                    unknown.append(listed[-1])
        old = {item.id for item in news.backlog(unknown, seen, familiar=10 * len(pairs) > len(listed))}
        changes = [news.appeared(item) for item in unknown if item.id not in old] + edits
        if spec.then:
            changes = window.with_older_neighbours(changes, listed, ids={item.id for item in seen})
        remark = f"The feed was rebuilt. I did not list {count(len(old), 'item')} with old dates." if old else None
        taken = set(pairs.values())
        absent = [item for place, item in enumerate(seen) if place not in taken]
        return Comparison(changes, listed + memory.departed(absent, len(listed)), remark, ignored)

    def text(self, kept: list[Item], spec: Spec) -> str:
        listed = memory.latest_first([item for item in kept if "left" not in item.marks])
        return "\n".join(_words(item) for item in listed if not _rule_for(item, spec))

    def current(self, change: Change, kept: list[Item], spec: Spec) -> Change | None:
        listed = {item.id: item for item in kept if "left" not in item.marks}
        if item := listed.get(change.item):
            now = news.appeared(item).model_copy(update={"facts": change.facts})
            return now if change.kind == "appeared" and news.differ(change, now) else change
        return None if window.was_removed(change, listed.keys()) else change

    def itemised(self, spec: Spec) -> bool:
        return True


def _words(item: Item) -> str:
    return f"{item.marks.get('title', '')}\n{item.text}".strip()


def _rule_for(item: Item, spec: Spec) -> str | None:
    """An exact rule names the title."""
    if not spec.ignore:
        return None
    return rule_for_item(_words(item), spec.ignore) or rule_for_item(item.marks.get("title", ""), spec.ignore)
