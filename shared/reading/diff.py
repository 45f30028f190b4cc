"""Turn two lists of lines into a few readable changes.

`diff_lines` aligns the lines and pairs up those that were edited. A long line is cut down to excerpts around its
changed parts, and a change to a single line gets a suggested ignore rule.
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

LINE_BLOCK_LENGTH = 900  # characters of adjacent lines that are reported as one change
MOVED_TITLE = "Moved"

_MAX_SUGGESTED_RULES = 10  # each suggestion is tested against the whole text, which is slow
_LONG_LINE_LENGTH = 200  # characters; of a longer line, only the changed parts are shown
_CONTEXT_LENGTH = 50

_WORD = re.compile(r"[^\W\u2e80-\uffff]{1,40} ?|.", re.DOTALL)  # in Chinese and Japanese, each character is a word
_NUMBER = re.compile(rf"\d(?:[\d.,:/-]*\d)?|{AGO_PLACEHOLDER}|{COUNTDOWN_PLACEHOLDER}")
_STARS = re.compile(r"\*(?:[\W_]*\*)+")


def diff_lines(old: Sequence[str], new: Sequence[str], ignore: tuple[str, ...] = ()) -> list[Change]:
    """Return the changes between two lists of lines.

    Order matters, because a “Sold out” that moves to another product is a change. All lines that only moved are
    reported as one change.
    """
    start, end = common_end_lengths(old, new)
    # The lines above the first difference may hold its label.
    above = [line for line in new[max(0, start - 3) : start] if not ignore_rule_for_line(line, ignore)]
    before = above + _drop_ignored_lines(old[start : len(old) - end], ignore)
    after = above + _drop_ignored_lines(new[start : len(new) - end], ignore)
    changes = list(_LineDiff(before, after, new).changes())
    return with_suggested_rules(changes, new)


def diff_ignored_lines(old: Sequence[str], new: Sequence[str], ignore: tuple[str, ...]) -> list[Change]:
    """Return the changes that `diff_lines` leaves out because of `ignore`, each with the rule that hid it."""
    if not ignore:
        return []
    removed = Counter(old) - Counter(new)
    added = Counter(new) - Counter(old)
    by_rule: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, lines in enumerate((removed, added)):
        for line in lines:
            if rule := ignore_rule_for_line(line, ignore):
                by_rule[rule][side].append(line)
    return [
        change.model_copy(update={"ignored_by": rule})
        for rule, (before, after) in by_rule.items()
        for change in _LineDiff(before, after, after).changes()
    ]


def with_suggested_rules(changes: list[Change], lines: Sequence[str]) -> list[Change]:
    """Set `noise` to a suggested ignore rule on the first few changes, where they concern one whole line."""
    return [
        change
        if "\n" in change.old + change.new or change.title == MOVED_TITLE or "…" in (change.new[:1], change.new[-1:])
        else change.model_copy(update={"noise": _suggest_ignore_rule(change.old, change.new, lines)})
        for change in changes[:_MAX_SUGGESTED_RULES]
    ] + changes[_MAX_SUGGESTED_RULES:]


def moved_lines_change(lines: list[str]) -> Change:
    """Return one change that lists the lines that only moved."""
    more = [f"and {pluralise(len(lines) - 5, 'more line')}"] if len(lines) > 5 else []
    return Change(kind="edited", title=MOVED_TITLE, new="\n".join([shorten(line, 150) for line in lines[:5]] + more))


def changed_excerpts(old: str, new: str) -> Iterator[tuple[str, str]]:
    """Yield the old and new text of each changed part of a line, with the words around it."""
    if max(len(old), len(new)) <= _LONG_LINE_LENGTH:
        yield old, new
        return
    spans: list[tuple[int, int, int, int]] = []
    for i1, i2, j1, j2 in _changed_spans(old, new):
        if (
            spans
            and i1 - spans[-1][1] < 2 * _CONTEXT_LENGTH
            and max(i2 - spans[-1][0], j2 - spans[-1][2]) < 4 * _LONG_LINE_LENGTH
        ):
            i1, _, j1, _ = spans.pop()
        spans.append((i1, i2, j1, j2))
    parts = [(_excerpt_with_context(old, i1, i2), _excerpt_with_context(new, j1, j2)) for i1, i2, j1, j2 in spans]
    yield from [part for part in parts if len(set(map(mask_relative_times, part))) == 2] or parts


def is_excerpt_of(excerpt: str, line: str) -> bool:
    """Return whether an excerpt from `changed_excerpts` still matches the line."""
    text = excerpt.strip("…")
    starts = excerpt.startswith("…") or line.startswith(text)
    ends = excerpt.endswith("…") or line.endswith(text)
    return line == excerpt if text == excerpt else starts and ends and text in line


def mask_numbers(line: str) -> str:
    return _NUMBER.sub("*", line)


# Keys for pairing an edited line with its old version, tried in this order.
_SIMILARITY_KEYS: tuple[Callable[[str], str], ...] = (mask_numbers, lambda line: line[:12], lambda line: line[-20:])


class _LineDiff:
    def __init__(self, old: list[str], new: list[str], all_new_lines: Sequence[str]) -> None:
        self._old = old
        self._new = new
        self._counts = Counter(all_new_lines)
        # Masking relative times is slow, and matters only if an added or removed line has one.
        keys = {line: mask_relative_times(line) for line, _ in Counter(old).items() ^ Counter(new).items()}
        if not keys or any(line != key for line, key in keys.items()):
            keys |= {line: mask_relative_times(line) for line in {*old, *new} - keys.keys()}
        self._old_keys, self._new_keys = ([keys.get(line, line) for line in lines] for lines in (old, new))

    def changes(self) -> Iterator[Change]:
        pairs = [pair for pair in align(self._old_keys, self._new_keys) if not self._is_countdown_extended(*pair)]
        gaps = list(find_gaps(pairs, (len(self._old), len(self._new))))
        removed, added = self._find_moved_lines([gap for gap in gaps if not len(gap[0]) == len(gap[1]) == 1])
        for left, right in gaps:
            yield from self._changes_in_gap([i for i in left if i not in removed], [j for j in right if j not in added])
        if moved := [
            self._new[j] for j in sorted(added) if self._new[j] == self._new_keys[j] or len(self._new[j]) > 40
        ]:
            yield moved_lines_change(moved)

    def _is_countdown_extended(self, i: int, j: int) -> bool:
        return (
            self._old[i] != self._new[j]
            and COUNTDOWN_PLACEHOLDER in self._new_keys[j]
            and is_countdown_extended(self._old[i], self._new[j])
        )

    def _find_moved_lines(self, gaps: list[Gap]) -> tuple[set[int], set[int]]:
        """Return the old and the new indexes of the lines that left one gap and appeared in another."""
        removed = [i for left, _ in gaps for i in left]
        added = [j for _, right in gaps for j in right]
        pairs = _pair_by_key(removed, added, self._old_keys.__getitem__, self._new_keys.__getitem__)
        pairs = [pair for pair in pairs if not self._is_countdown_extended(*pair)]
        return {i for i, _ in pairs}, {j for _, j in pairs}

    def _changes_in_gap(self, removed: list[int], added: list[int]) -> Iterator[Change]:
        edits: dict[int, int] = {}
        for similarity_key in _SIMILARITY_KEYS if removed and added and len(removed) + len(added) > 2 else ():
            pairs = dict(
                _pair_by_key(
                    removed,
                    added,
                    _key_by_index(similarity_key, self._old_keys),
                    _key_by_index(similarity_key, self._new_keys),
                )
            )
            paired_new = set(pairs.values())
            removed = [i for i in removed if i not in pairs]
            added = [j for j in added if j not in paired_new]
            edits |= pairs
        if len(removed) == len(added):
            edits |= zip(removed, added, strict=True)
            removed = added = []
        for i, j in sorted(edits.items()):
            if not (AGO_PLACEHOLDER in self._old_keys[i] and has_become_date(self._old[i], self._new[j])):
                title = self._find_label(self._old[i], j)
                lines = self._old[i], self._new[j]
                for old, new in changed_excerpts(*lines):
                    uncut = None if (old, new) == lines else lines
                    yield Change(kind="edited", old=old, new=new, title=title, uncut=uncut)
        yield from (Change(kind="appeared", new=block) for block in _join_into_blocks([self._new[j] for j in added]))
        yield from (Change(kind="gone", old=block) for block in _join_into_blocks([self._old[i] for i in removed]))

    def _find_label(self, old: str, j: int) -> str:
        """Return the line above a bare value such as “Sold out” or “12 €”, which says what the value belongs to."""
        new = self._new[j]
        if max(len(old), len(new)) > 25 or any(len(word) > 3 and word in old.split() for word in new.split()):
            return ""
        above = reversed(self._new[max(0, j - 3) : j])
        labels = (line for line in above if self._counts[line] == 1 and len(line) <= 100)
        return next((line for line in labels if sum(map(str.isalpha, line)) > len(line) / 2), "")


def _suggest_ignore_rule(old: str, new: str, lines: Sequence[str]) -> str:
    """Return a rule that ignores the variable parts of a changed line.

    Return an empty string if the rule would have too little fixed text, or would hide unrelated `lines` or all of them.
    """
    if max(len(old), len(new)) > _LONG_LINE_LENGTH:
        return ""
    shapes = _mask_variable_parts(old or new), _mask_variable_parts(new or old)
    before, after = (re.findall(r"\*|[^\W\u2e80-\uffff]+|.", shape) for shape in shapes)
    for _, gap in reversed(list(find_gaps(align(before, after), (len(before), len(after))))):
        after[gap.start : gap.stop] = "*"
    rule = _STARS.sub("*", "".join(after))
    stable = max(rule.split("*"), key=len).strip()
    if sum(1 if char < "\u2e80" else 2 for char in rule if char.isalpha()) < 5 or len(stable) < 3:
        return ""
    rules = (to_exact_rule(rule),)
    hidden = [line for line in lines if stable in line and ignore_rule_for_line(line, rules)]
    fits = all(ignore_rule_for_line(line, rules) for line in (old, new) if line)
    if fits and len(hidden) < len(lines) and all(_mask_variable_parts(line) in shapes for line in hidden):
        return rule
    return ""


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


def _drop_ignored_lines(lines: Sequence[str], ignore: tuple[str, ...]) -> list[str]:
    return [line for line in lines if not (ignore and ignore_rule_for_line(line, ignore))]


def _key_by_index(similarity_key: Callable[[str], str], lines: list[str]) -> Callable[[int], str]:
    return lambda index: similarity_key(lines[index])


def _pair_by_key(
    removed: list[int], added: list[int], old_key: Callable[[int], str], new_key: Callable[[int], str]
) -> list[IndexPair]:
    unpaired: dict[str, deque[int]] = defaultdict(deque)
    for i in removed:
        unpaired[old_key(i)].append(i)
    return [(queue.popleft(), j) for j in added if (queue := unpaired.get(new_key(j)))]


def _join_into_blocks(lines: list[str]) -> Iterator[str]:
    block = ""
    for line in lines:
        if block and len(block) + len(line) >= LINE_BLOCK_LENGTH:
            yield block
            block = ""
        block += "\n" + line if block else line
    if block:
        yield block
