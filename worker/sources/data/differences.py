"""What differs between two JSON values, field by field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from shared.changes import Change
from shared.text import shorten
from worker.sources.data.keys import evident_id, has_field, key_of, labelled, thread_of
from worker.sources.data.pairing import Pairing
from worker.sources.data.parsing import Data, Number, stored
from worker.sources.data.showing import LONGEST_PATH, LONGEST_VALUE, below, shown, whole_text, within
from worker.sources.merging import Collector, Kind

_AT_ONCE = 200  # elements of a list that are merged in one step


@dataclass(frozen=True, slots=True)
class _Place:
    title: str  # orders[id=7].state
    path: str  # orders[*].state
    noise: str = ""  # the path, where it ends in a field below the selection
    item: str = ""
    item_title: str = ""  # orders[id=7]

    def field(self, key: str) -> "_Place":
        path = below(self.path, key)
        return _Place(
            below(self.title, key), path, path if len(path) < LONGEST_PATH else "", self.item, self.item_title
        )

    def element(self, element: Data, index: int, field: str | None) -> "_Place":
        path = within(self.path, "*")
        if field and key_of(element, field) is not None:
            title = labelled(self.title, field, element)
            return _Place(title, path, item=self.item or thread_of(title), item_title=self.item_title or title)
        if isinstance(element, dict | list):
            return _Place(within(self.title, index), path, item=self.item, item_title=self.item_title)
        return self


def differences(old: Data, new: Data, path: str, by: str | None) -> list[Change]:
    walk = _Walk(by)
    if old != new:
        walk.compare(old, new, _Place(path, path))
    return walk.found.changes()


class _Walk:
    def __init__(self, by: str | None) -> None:
        self.found, self._by = Collector(), by

    def compare(self, old: Data, new: Data, place: _Place) -> None:
        """The two must differ."""
        if isinstance(old, dict) and isinstance(new, dict):
            for key in sorted(old.keys() | new.keys()):
                if key not in old:
                    self._appeared(place.field(key), new[key])
                elif key not in new:
                    self._note("gone", place.field(key), old=shown(old[key]))
                elif old[key] != new[key]:
                    self.compare(old[key], new[key], place.field(key))
        elif isinstance(old, list) and isinstance(new, list):
            self._compare_lists(old, new, place)
        elif (before := _shown(old)) != (after := _shown(new)):
            self._note("edited", place, before, after, whole_text(new, after))
        else:
            self._spell_out(place, old, new, whole_text(new, after))

    def _compare_lists(self, old: list[Data], new: list[Data], place: _Place) -> None:
        keyed = self._by and (has_field(new, self._by) or has_field(old, self._by))
        field = self._by if keyed else evident_id(place.path, [new, old])
        if field is None and len(old) == len(new) == 1:
            self.compare(old[0], new[0], place.element(new[0], 0, None))
            return
        pairing = Pairing(old, new, field)
        for done, index in enumerate(pairing.appeared):
            if self._merges(field, done):
                self._merge("appeared", place, old, (), new, pairing.appeared[done:])
                break
            self._appeared(place.element(new[index], index, field), new[index])
        before, after = pairing.paired
        for done, (was, index) in enumerate(zip(before, after, strict=True)):
            if self._merges(field, done):
                self._merge("edited", place, old, before[done:], new, after[done:])
                break
            if old[was] != new[index]:
                self.compare(old[was], new[index], place.element(new[index], index, field))
        for done, index in enumerate(pairing.gone):
            if self._merges(field, done):
                self._merge("gone", place, old, pairing.gone[done:], new, ())
                break
            self._note("gone", place.element(old[index], index, field), old=shown(old[index]))
        if not (field or pairing.appeared or before or pairing.gone):
            self._spell_out(replace(place, title=f"{place.title} (order)".strip()), old, new)

    def _merges(self, field: str | None, done: int) -> bool:
        """Whether to take the rest of a long list without ids in bulk, and not element by element."""
        return field is None and done >= _AT_ONCE and self.found.merging

    def _merge(
        self, kind: Kind, place: _Place, old: list[Data], went: Sequence[int], new: list[Data], came: Sequence[int]
    ) -> None:
        for start in range(0, max(len(went), len(came)), _AT_ONCE):
            before = [old[index] for index in went[start : start + _AT_ONCE]]
            after = [new[index] for index in came[start : start + _AT_ONCE]]
            number = max(len(before), len(after))
            self.found.add_many(kind, place.title, stored(before)[1:-1], stored(after)[1:-1], number)

    def _appeared(self, place: _Place, value: Data) -> None:
        text = shown(value)
        self._note("appeared", place, new=text, whole=whole_text(value, text))

    def _spell_out(self, place: _Place, old: Data, new: Data, whole: str = "") -> None:
        """As JSON, in which "1" is not 1."""
        texts = stored(old), stored(new)
        parts = _from_first_difference(*texts)
        self._note("edited", place, *parts, whole=whole, uncut=None if parts == texts else texts)

    def _note(self, kind: Kind, place: _Place, old: str = "", new: str = "", whole: str = "", **more: object) -> None:
        item, title = place.item, place.item_title
        self.found.add(kind, place.title, old, new, item=item, item_title=title, noise=place.noise, whole=whole, **more)


def _shown(value: Data) -> str:
    return value.decode() if type(value) is Number and len(value) < LONGEST_VALUE else shown(value)


def _from_first_difference(one: str, other: str) -> tuple[str, str]:
    alike = next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    if alike > 200:
        one, other = f"…{one[alike - 60 :]}", f"…{other[alike - 60 :]}"
    return shorten(one, LONGEST_VALUE), shorten(other, LONGEST_VALUE)
