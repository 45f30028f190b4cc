"""Unicode normalisation in linear time."""

import re
import unicodedata
from itertools import pairwise
from typing import Literal

# Combining marks are not word characters, except for the two half-width ones. Symbols match too, which does no harm.
_RUN_OF_MARKS = re.compile(r"(?:[^\w\x00-\u02ff]|[\uff9e\uff9f]){32}")
_SHORT_TEXT_LENGTH = 200


def normalize_unicode(form: Literal["NFC", "NFKC"], text: str) -> str:
    """`unicodedata.normalize` sorts each run of combining marks in quadratic time, so long runs are done in pieces."""
    if len(text) <= _SHORT_TEXT_LENGTH or text.isascii():
        return unicodedata.normalize(form, text)
    cuts = [0, *(run.end() for run in _RUN_OF_MARKS.finditer(text)), len(text)]
    return "".join(unicodedata.normalize(form, text[start:end]) for start, end in pairwise(cuts))
