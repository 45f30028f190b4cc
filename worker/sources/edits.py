"""What changed within one line: the part to show, and the rule that would ignore it."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

from shared.ignore_rules import to_exact_rule
from worker.matching import ignore_rule_for_line
from worker.sources.alignment import align, common_end_lengths, find_gaps
from worker.sources.relative_times import AGO_PLACEHOLDER, COUNTDOWN_PLACEHOLDER, mask_relative_times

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
    starts, ends = excerpt.startswith("…") or line.startswith(text), excerpt.endswith("…") or line.endswith(text)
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
    before, after = line[max(0, start - _CONTEXT_LENGTH) : start], line[end : end + _CONTEXT_LENGTH]
    if start > _CONTEXT_LENGTH:
        before = "…" + before[before.find(" ", 0, _CONTEXT_LENGTH // 2) + 1 :]
    if end + _CONTEXT_LENGTH < len(line):
        cut = after.rfind(" ", _CONTEXT_LENGTH // 2)
        after = (after[:cut] if cut > 0 else after) + "…"
    return before + line[start:end] + after
