"""From two lists of lines to the few changes that a person would name.

What changed within one line: the part to show, and the rule that would ignore it.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from shared.reading.alignment import Gap, IndexPair, align, common_end_lengths, find_gaps
from shared.reading.changes import Change
from shared.reading.ignore_rules import to_exact_rule
from shared.reading.matching import ignore_rule_for_line
from shared.reading.relative_times import (
    AGO_PLACEHOLDER,
    COUNTDOWN_PLACEHOLDER,
    has_become_date,
    is_countdown_extended,
    mask_relative_times,
)
from shared.text import pluralise, shorten

_LONG_LINE_LENGTH = 200  # characters, beyond which only the changed parts of a line are shown
_CONTEXT_LENGTH = 50

_WORD = re.compile(r"[^\W\u2e80-\uffff]{1,40} ?|.", re.DOTALL)  # in Chinese or Japanese, each character
_NUMBER = re.compile(rf"\d(?:[\d.,:/-]*\d)?|{AGO_PLACEHOLDER}|{COUNTDOWN_PLACEHOLDER}")
_STARS = re.compile(r"\*(?:[\W_]*\*)+")


def mask_numbers(line: str) -> str:
    return _NUMBER.sub("*", line)


def changed_excerpts(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Each changed part of a line, before and after, with the words around it."""
    if max(len(old), len(new)) <= _LONG_LINE_LENGTH:
        yield old, new
        return
    spots: list[tuple[int, int, int, int]] = []
    for i1, i2, j1, j2 in _changed_spans(old, new):
        if (
            spots
            and i1 - spots[-1][1] < 2 * _CONTEXT_LENGTH
            and max(i2 - spots[-1][0], j2 - spots[-1][2]) < 4 * _LONG_LINE_LENGTH
        ):
            i1, _, j1, _ = spots.pop()
        spots.append((i1, i2, j1, j2))
    parts = [(_excerpt_with_context(old, i1, i2), _excerpt_with_context(new, j1, j2)) for i1, i2, j1, j2 in spots]
    yield from [part for part in parts if len(set(map(mask_relative_times, part))) == 2] or parts


def is_excerpt_of(excerpt: str, line: str) -> bool:
    """Whether the line still reads as `excerpts` showed it."""
    text = excerpt.strip("…")
    starts = excerpt.startswith("…") or line.startswith(text)
    ends = excerpt.endswith("…") or line.endswith(text)
    return line == excerpt if text == excerpt else starts and ends and text in line


def _suggest_ignore_rule(old: str, new: str, lines: Sequence[str]) -> str:
    """The rule that ignores this line as it varies, unless it says too little, or would hide other `lines` or all."""
    if max(len(old), len(new)) > _LONG_LINE_LENGTH:
        return ""
    shapes = _mask_variable_parts(old or new), _mask_variable_parts(new or old)
    before, after = (re.findall(r"\*|[^\W\u2e80-\uffff]+|.", one) for one in shapes)
    for _, gap in reversed(list(find_gaps(align(before, after), (len(before), len(after))))):
        after[gap.start : gap.stop] = "*"
    rule = _STARS.sub("*", "".join(after))
    stable = max(rule.split("*"), key=len).strip()
    if sum(1 if char < "\u2e80" else 2 for char in rule if char.isalpha()) < 5 or len(stable) < 3:
        return ""
    rules = (to_exact_rule(rule),)
    hidden = [line for line in lines if stable in line and ignore_rule_for_line(line, rules)]
    fits = all(ignore_rule_for_line(line, rules) for line in (old, new) if line)
    return (
        rule
        if fits and len(hidden) < len(lines) and all(_mask_variable_parts(line) in shapes for line in hidden)
        else ""
    )


def _mask_variable_parts(line: str) -> str:
    return mask_numbers(mask_relative_times(line))


def _changed_spans(old: str, new: str) -> Iterator[tuple[int, int, int, int]]:
    start, end = common_end_lengths(old, new)
    before, after = (_WORD.findall(line[start : len(line) - end]) for line in (old, new))
    i, j = (list(accumulate(map(len, words), initial=start)) for words in (before, after))
    for left, right in find_gaps(align(before, after), (len(before), len(after))):
        yield i[left.start], i[left.stop], j[right.start], j[right.stop]


def _excerpt_with_context(line: str, start: int, end: int) -> str:
    before = line[max(0, start - _CONTEXT_LENGTH) : start]
    after = line[end : end + _CONTEXT_LENGTH]
    if start > _CONTEXT_LENGTH:
        before = "…" + before[before.find(" ", 0, _CONTEXT_LENGTH // 2) + 1 :]
    if end + _CONTEXT_LENGTH < len(line):
        cut = after.rfind(" ", _CONTEXT_LENGTH // 2)
        after = (after[:cut] if cut > 0 else after) + "…"
    return before + line[start:end] + after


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
    went = Counter(old) - Counter(new)
    came = Counter(new) - Counter(old)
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


def moved_lines_change(lines: list[str]) -> Change:
    """One change for all the lines that only moved."""
    more = [f"and {pluralise(len(lines) - 5, 'more line')}"] if len(lines) > 5 else []
    return Change(kind="edited", title=MOVED_TITLE, new="\n".join([shorten(line, 150) for line in lines[:5]] + more))


class _LineDiff:
    def __init__(self, old: list[str], new: list[str], whole: Sequence[str]) -> None:
        self._old = old
        self._new = new
        self._counts = Counter(whole)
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
            yield moved_lines_change(moved)

    def _is_countdown_extended(self, i: int, j: int) -> bool:
        return (
            self._old[i] != self._new[j]
            and COUNTDOWN_PLACEHOLDER in self._new_keys[j]
            and is_countdown_extended(self._old[i], self._new[j])
        )

    def _find_moved_lines(self, stretches: list[Gap]) -> tuple[set[int], set[int]]:
        """The lines that left one stretch and turned up in another."""
        went = [i for left, _ in stretches for i in left]
        came = [j for _, right in stretches for j in right]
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
            went = [i for i in went if i not in found]
            came = [j for j in came if j not in taken]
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
