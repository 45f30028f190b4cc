import random
import unicodedata

import pytest

from shared.reading.matching import normalize_lines, normalize_unicode


@pytest.mark.parametrize("form", ["NFC", "NFKC"])
def test_ordinary_text_is_normalised_like_the_standard_library_does(form):
    pieces = ["e\u0301", "a\u0323\u0302", "\u1100\u1161", "ｶﾞ", "ﬁ", "─", "😀", "नमस्ते", " ", "x"]
    text = "".join(random.Random(1).choices(pieces, k=5000))
    assert normalize_unicode(form, text) == unicodedata.normalize(form, text)


def test_a_long_run_of_combining_marks_is_normalised_in_pieces(monkeypatch):
    characters = map(chr, range(0x300, 0x20000))
    marks = "".join(char for char in characters if unicodedata.combining(unicodedata.normalize("NFKD", char)[0]))
    lengths = []
    normalize = unicodedata.normalize

    def recording_normalize(form, text):
        lengths.append(len(text))
        return normalize(form, text)

    monkeypatch.setattr(unicodedata, "normalize", recording_normalize)
    [line] = normalize_lines("a" + marks * 100)
    assert len(line) >= len(marks) * 100
    assert max(lengths) < 100
