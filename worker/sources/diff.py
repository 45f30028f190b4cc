"""From two lists of lines to the few changes that a person would name."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence

from shared.changes import Change
from shared.text import pluralise, shorten
from worker.matching import ignore_rule_for_line
from worker.sources.alignment import Gap, IndexPair, align, common_end_lengths, find_gaps
from worker.sources.edits import _suggest_ignore_rule, changed_excerpts, mask_numbers
from worker.sources.relative_times import (
    AGO_PLACEHOLDER,
    COUNTDOWN_PLACEHOLDER,
    has_become_date,
    is_countdown_extended,
    mask_relative_times,
)

LINE_BLOCK_LENGTH = 900  # characters of neighbouring lines that are told as one change
_MAX_SUGGESTED_RULES = 10  # each rule is tried on the whole text, so only so many changes get one
MOVED_TITLE = "Moved"
_SIMILARITY_KEYS: tuple[Callable[[str], str], ...] = (mask_numbers, lambda line: line[:12], lambda line: line[-20:])


def diff_lines(old: Sequence[str], new: Sequence[str], ignore: tuple[str, ...] = ()) -> list[Change]:
    """Order counts, since a “Sold out” that moves is news. All lines that only moved make one change."""
    start, end = common_end_lengths(old, new)
    above = [line for line in new[max(0, start - 3) : start] if not ignore_rule_for_line(line, ignore)]
    before, after = (
        above
        + [line for line in lines[start : len(lines) - end] if not (ignore and ignore_rule_for_line(line, ignore))]
        for lines in (old, new)
    )
    changes = list(_LineDiff(before, after, new).changes())
    return with_suggested_rules(changes, new)


def diff_ignored_lines(old: Sequence[str], new: Sequence[str], ignore: tuple[str, ...]) -> list[Change]:
    """The changes among the lines that `changed_lines` leaves out, each with the rule that hid it."""
    if not ignore:
        return []
    went, came = Counter(old) - Counter(new), Counter(new) - Counter(old)
    by_rule: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, lines in enumerate((went, came)):
        for line in lines:
            if rule := ignore_rule_for_line(line, ignore):
                by_rule[rule][side].append(line)
    return [
        change.model_copy(update={"ignored_by": rule})
        for rule, (before, after) in by_rule.items()
        for change in _LineDiff(before, after, after).changes()
    ]


def with_suggested_rules(changes: list[Change], lines: Sequence[str]) -> list[Change]:
    """Give the changes of one whole line the rule that would ignore them."""
    return [
        change
        if "\n" in change.old + change.new or change.title == MOVED_TITLE or "…" in (change.new[:1], change.new[-1:])
        else change.model_copy(update={"noise": _suggest_ignore_rule(change.old, change.new, lines)})
        for change in changes[:_MAX_SUGGESTED_RULES]
    ] + changes[_MAX_SUGGESTED_RULES:]


class _LineDiff:
    def __init__(self, old: list[str], new: list[str], whole: Sequence[str]) -> None:
        self._old, self._new, self._counts = old, new, Counter(whole)
        # Ticking times are slow to find, and matter only if one is among the lines that came or went.
        keys = {line: mask_relative_times(line) for line, _ in Counter(old).items() ^ Counter(new).items()}
        if not keys or any(line != key for line, key in keys.items()):
            keys |= {line: mask_relative_times(line) for line in {*old, *new} - keys.keys()}
        self._old_keys, self._new_keys = ([keys.get(line, line) for line in lines] for lines in (old, new))

    def changes(self) -> Iterator[Change]:
        pairs = [pair for pair in align(self._old_keys, self._new_keys) if not self._is_countdown_extended(*pair)]
        stretches = list(find_gaps(pairs, (len(self._old), len(self._new))))
        went, came = self._find_moved_lines([gap for gap in stretches if not len(gap[0]) == len(gap[1]) == 1])
        for left, right in stretches:
            yield from self._changes_in_gap([i for i in left if i not in went], [j for j in right if j not in came])
        if moved := [self._new[j] for j in sorted(came) if self._new[j] == self._new_keys[j] or len(self._new[j]) > 40]:
            more = [f"and {pluralise(len(moved) - 5, 'more line')}"] if len(moved) > 5 else []
            yield Change(
                kind="edited", title=MOVED_TITLE, new="\n".join([shorten(one, 150) for one in moved[:5]] + more)
            )

    def _is_countdown_extended(self, i: int, j: int) -> bool:
        return (
            self._old[i] != self._new[j]
            and COUNTDOWN_PLACEHOLDER in self._new_keys[j]
            and is_countdown_extended(self._old[i], self._new[j])
        )

    def _find_moved_lines(self, stretches: list[Gap]) -> tuple[set[int], set[int]]:
        """The lines that left one stretch and turned up in another."""
        went, came = [i for left, _ in stretches for i in left], [j for _, right in stretches for j in right]
        pairs = _pair_by_key(went, came, self._old_keys.__getitem__, self._new_keys.__getitem__)
        pairs = [pair for pair in pairs if not self._is_countdown_extended(*pair)]
        return {i for i, _ in pairs}, {j for _, j in pairs}

    def _changes_in_gap(self, went: list[int], came: list[int]) -> Iterator[Change]:
        edits: dict[int, int] = {}
        for likeness in _SIMILARITY_KEYS if went and came and len(went) + len(came) > 2 else ():
            found = dict(
                _pair_by_key(
                    went, came, _key_by_index(likeness, self._old_keys), _key_by_index(likeness, self._new_keys)
                )
            )
            taken = set(found.values())
            went, came = [i for i in went if i not in found], [j for j in came if j not in taken]
            edits |= found
        if len(went) == len(came):
            edits |= zip(went, came, strict=True)
            went = came = []
        for i, j in sorted(edits.items()):
            if not (AGO_PLACEHOLDER in self._old_keys[i] and has_become_date(self._old[i], self._new[j])):
                title = self._find_label(self._old[i], j)
                lines = self._old[i], self._new[j]
                for old, new in changed_excerpts(*lines):
                    uncut = None if (old, new) == lines else lines
                    yield Change(kind="edited", old=old, new=new, title=title, uncut=uncut)
        yield from (Change(kind="appeared", new=block) for block in _join_into_blocks([self._new[j] for j in came]))
        yield from (Change(kind="gone", old=block) for block in _join_into_blocks([self._old[i] for i in went]))

    def _find_label(self, old: str, j: int) -> str:
        """The line above a bare value such as “Sold out” or “12 €”, which says whose value it is."""
        new = self._new[j]
        if max(len(old), len(new)) > 25 or any(len(word) > 3 and word in old.split() for word in new.split()):
            return ""
        above = reversed(self._new[max(0, j - 3) : j])
        labels = (line for line in above if self._counts[line] == 1 and len(line) <= 100)
        return next((line for line in labels if sum(map(str.isalpha, line)) > len(line) / 2), "")


def _key_by_index(likeness: Callable[[str], str], lines: list[str]) -> Callable[[int], str]:
    return lambda index: likeness(lines[index])


def _pair_by_key(
    went: list[int], came: list[int], old: Callable[[int], str], new: Callable[[int], str]
) -> list[IndexPair]:
    waiting: dict[str, deque[int]] = defaultdict(deque)
    for i in went:
        waiting[old(i)].append(i)
    return [(queue.popleft(), j) for j in came if (queue := waiting.get(new(j)))]


def _join_into_blocks(lines: list[str]) -> Iterator[str]:
    block = ""
    for line in lines:
        if block and len(block) + len(line) >= LINE_BLOCK_LENGTH:
            yield block
            block = ""
        block += "\n" + line if block else line
    if block:
        yield block
