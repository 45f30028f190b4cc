"""Compare a quotation with the mail that it quotes, word by word. What the original does not contain is an answer.

Line breaks, markup and the language play no part, so a client may rewrap, shorten or reformat the original.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from shared.integrations.mail.reader.inline_answers import ADDED_BY_CLIENT, MAX_QUOTATION_LENGTH, WORD
from shared.reading.alignment import IndexPair, align, find_gaps

_MAX_QUESTION_LENGTH = 80  # characters that are shown above an answer
_MAX_BARE_ANSWER_WORDS = 2  # “Yes” or “42” says nothing without its question
_PHRASE_WORDS = 4
_MAX_CHANCE_MATCH_WORDS = 3  # that an answer may share in a row with a part of the original that was cut
_MIN_COPY_WORDS = 6  # a shorter original may be repeated by chance
_MAX_LAST_ANSWER_WORDS = 20  # of a paragraph below the original that follows no question; disclaimers are longer
_SYMBOL = r"[√\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]|(?<=\? )(?:[-+?!]{1,5}|[:;]-?[()])$"
_TOKEN = re.compile(rf"(https?://\S+)|{WORD.pattern}|{_SYMBOL}", re.M)
_SENTENCE_END = re.compile(r"[\n.!?:。？]")
_QUESTION = re.compile(r"[?？](?!\w)|[:：]$")
_SEPARATOR = re.compile(r"\n[-_=*]{2,}")
_FOOTER = re.compile(
    r"^[-_=*]{2,}|confiden[tcz]i|vertraulich|vertrouwelijk|fortrolig|luottamuksel|poufn|důvěrn|bizalmas|gizli"
    r"|конфиденциал|εμπιστευτικ|disclaimer|intended (?:only|solely|recipient|for)|viruses|virus-free|no liability"
    r"|registered (?:in|office)|geschäftsführ|amtsgericht|before printing|to unsubscribe|privacy (?:policy|notice)|©",
    re.I,
)
_COMPANY_DETAILS = re.compile(
    r" \| |\b(?:Ltd|LLC|Inc|GmbH)\b|^(?:www\.|https?://)\S+$|^(?:Tel|Phone|Fax|T)\b[.:]|^This (?:e-?mail|message)", re.M
)
_FIRST_PERSON = re.compile(r"\bI(?:['’]| [a-z])|\b(?i:my|ich|meine?[mnr]?|mijn|jag|jeg|je|я)\b")


class Answer(NamedTuple):
    text: str
    question: str = ""  # for a bare answer, the end of the quoted text before it


class _Words:
    """A text's words and symbols. All URLs count as the same word, because mail filters rewrite them."""

    def __init__(self, text: str) -> None:
        self.text = ADDED_BY_CLIENT.sub("", unicodedata.normalize("NFC", text[:MAX_QUOTATION_LENGTH]))
        self.matches = list(_TOKEN.finditer(self.text))
        self.keys = ["://" if word[1] else unicodedata.normalize("NFKC", word[0]).casefold() for word in self.matches]

    def __len__(self) -> int:
        return len(self.keys)

    def before(self, index: int) -> str:
        """Return the spaces and punctuation before a word, or after the last one."""
        start = self.matches[index - 1].end() if index else 0
        return self.text[start : self.matches[index].start() if index < len(self) else None]

    def starts_sentence(self, index: int) -> bool:
        return index in (0, len(self)) or bool(_SENTENCE_END.search(self.before(index)))

    def passage(self, words: range) -> str:
        """Return the text of these words, with the punctuation that is attached to them."""
        start, end = self.matches[words[0]].start(), self.matches[words[-1]].end()
        start -= self.before(words.start).endswith(tuple("[($€£"))
        return self.text[start:end] + re.split(r"\s", self.before(words.stop), maxsplit=1)[0]

    def question_for(self, answer: range) -> str:
        """Return the end of the line before an answer, or the rest of its line if it is a tick at the start."""
        if len(answer) == 1 and answer.stop < len(self) and "\n" in self.before(answer.start):
            start = self.matches[answer.stop].start()
            if "\n" not in self.before(answer.stop):
                return self.text[start : start + _MAX_QUESTION_LENGTH].partition("\n")[0]
        end = self.matches[answer.start].start()
        text = self.text[max(end - 2 * _MAX_QUESTION_LENGTH, 0) : end]
        line = text.rstrip("[($€£ \n").rpartition("\n")[2]
        return line if len(line) <= _MAX_QUESTION_LENGTH else "…" + line[-_MAX_QUESTION_LENGTH:].split(" ", 1)[-1]


class Comparison:
    """The alignment of a quotation with an original."""

    def __init__(self, original: str, quotation: str) -> None:
        self._old = _Words(original)
        self._new = _Words(quotation)
        self._runs = list(self._without_chance_matches(_runs_of(_align_words(self._old.keys, self._new.keys))))
        self._pairs = [pair for run in self._runs for pair in run]

    @property
    def similarity(self) -> float:
        """From 0, if the quotation is of another mail, to 1, if it has the same words as the original."""
        has_question = any(len(run) > 2 and "?" in self._new.before(run[-1][1] + 1) for run in self._runs)
        if 2 * len(self._pairs) <= min(len(self._old), len(self._new)) and not has_question:
            return 0
        return 2 * len(self._pairs) / (len(self._old) + len(self._new))

    @property
    def is_full_copy(self) -> bool:
        """Whether nearly all of the original is there, which shows that it is quoted even if nothing else does."""
        return len(self._pairs) >= max(0.9 * len(self._old), _MIN_COPY_WORDS)

    def additions(self) -> list[str]:
        """Return all the text that the original does not have."""
        return [self._new.passage(added) for added in self._added_ranges()]

    def answers(self, marked_answers: list[str]) -> list[Answer]:
        """Return the additions without the banners and disclaimers that servers put above and below a mail.

        The `marked_answers`, which have the sender's name or colour, count there too.
        """
        answers = []
        for added in self._added_ranges():
            lines = self._new.passage(added).split("\n")
            question = self._new.question_for(added) if added.start else ""
            count = len(lines) if added.start else 0
            if added.start and added.stop == len(self._new):
                count = _count_answer_lines(question, self._new.before(added.start), lines)
                if "\n" in self._new.before(added.start) and not _QUESTION.search(question):
                    question = ""  # probably our signature
            if text := "\n".join(lines[:count]).strip():
                answers.append(Answer(text, question if len(text.split()) <= _MAX_BARE_ANSWER_WORDS else ""))
            if rest := "\n".join(lines[count:]):
                answers += [Answer(text) for text in marked_answers if text in rest and not _FOOTER.search(text)]
        return answers

    def _without_chance_matches(self, runs: list[list[IndexPair]]) -> Iterator[list[IndexPair]]:
        """Drop the few words that an answer shares with a part of the original that is not quoted."""
        old, new = self._old, self._new
        for index, run in enumerate(runs):
            before = runs[index - 1][-1] if index else (-1, -1)
            after = runs[index + 1][0] if index + 1 < len(runs) else (len(old), len(new))
            cut, added = (after[side] - before[side] - 1 - len(run) for side in (0, 1))
            old_end, new_end = (position + 1 for position in run[-1])
            is_sentence = old.starts_sentence(run[0][0]) and old.starts_sentence(old_end)
            is_question = "?" in old.before(old_end) and "?" in new.before(new_end)
            follows_question = new.before(run[0][1]).strip() == "?" and not old.starts_sentence(run[0][0])
            is_in_answer = added or follows_question
            if len(run) > _MAX_CHANCE_MATCH_WORDS or cut < 3 or not is_in_answer or is_sentence or is_question:
                yield run

    def _added_ranges(self) -> Iterator[range]:
        """Yield the ranges of added words, except those that the original has in another place or spelling."""
        old, new = self._old, self._new
        gaps = list(find_gaps(self._pairs, (len(old), len(new))))
        cut_passages = {"".join(old.keys[cut.start : cut.stop]) for cut, _ in gaps}
        sentence_starts = {tuple(old.keys[i : i + 3]) for i in range(len(old) - 2) if old.starts_sentence(i)}
        neighbours = set(pairwise(old.keys))
        limit = 0
        for cut, gap in gaps:
            if not gap:
                continue
            added = self._moved_to_sentence_start(gap, limit)
            limit = gap.stop
            keys = new.keys[added.start : added.stop]
            is_repeated = tuple(keys[:3]) in sentence_starts and neighbours.issuperset(pairwise(keys))
            is_cut_off = new.before(added.stop).startswith(("…", "...")) and "".join(
                old.keys[cut.start : cut.stop]
            ).startswith("".join(keys))
            if not (is_repeated or is_cut_off or "".join(keys) in cut_passages):
                yield added

    def _moved_to_sentence_start(self, gap: range, limit: int) -> range:
        """An addition that starts with the same words as follow it is aligned too late, so move it back."""
        keys = self._new.keys
        shift = 0
        while gap.start - shift > limit and keys[gap.start - shift - 1] == keys[gap.stop - shift - 1]:
            shift += 1
        start = next(filter(self._new.starts_sentence, range(gap.start, gap.start - shift - 1, -1)), gap.start)
        return range(start, start + len(gap))


def _align_words(old: list[str], new: list[str]) -> list[IndexPair]:
    """Align phrases first and then the words between them, because single words repeat too often to be reliable."""
    phrases = (
        [" ".join(words[i : i + _PHRASE_WORDS]) for i in range(len(words) - _PHRASE_WORDS + 1)] for words in (old, new)
    )
    pairs: list[IndexPair] = []
    for start in align(*phrases):
        for i, j in ((start[0] + offset, start[1] + offset) for offset in range(_PHRASE_WORDS)):
            if not pairs or (i > pairs[-1][0] and j > pairs[-1][1]):
                pairs.append((i, j))
    for cut, added in list(find_gaps(pairs, (len(old), len(new)))):
        pairs += ((cut[i], added[j]) for i, j in align(old[cut.start : cut.stop], new[added.start : added.stop]))
    return sorted(pairs)


def _runs_of(pairs: list[IndexPair]) -> list[list[IndexPair]]:
    """Group the pairs that follow each other on both sides."""
    groups = groupby(enumerate(pairs), lambda entry: (entry[1][0] - entry[0], entry[1][1] - entry[0]))
    return [[pair for _, pair in group] for _, group in groups]


def _count_answer_lines(question: str, separator: str, lines: list[str]) -> int:
    """Return how many of the lines below the original are the sender's. The rest is a footer that a server added."""
    count = 0 if "\n" in separator else 1
    if _SEPARATOR.search(separator):
        return 0
    is_asked = not count and bool(_QUESTION.search(question))
    is_personal = False
    for has_text, group in groupby(lines[count:], bool):
        paragraph = list(group)
        kept = _lines_above_footer(paragraph) if has_text else paragraph
        text = "\n".join(kept)
        is_personal = is_personal or bool(_FIRST_PERSON.search(text))
        is_short = len(WORD.findall(text)) <= _MAX_LAST_ANSWER_WORDS and not _COMPANY_DETAILS.search(text)
        if not (is_asked or is_personal or is_short):
            break
        count += len(kept)
        if len(kept) < len(paragraph):
            break
        is_asked = False
    return count


def _lines_above_footer(paragraph: list[str]) -> list[str]:
    lines = list(takewhile(lambda line: not _FOOTER.search(line) or _FIRST_PERSON.search(line), paragraph))
    # A footer's line that continues a sentence belongs with the lines before it.
    while lines and len(lines) < len(paragraph) and paragraph[len(lines)][0].islower():
        lines.pop()
    return lines
