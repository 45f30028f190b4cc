"""Documents at the size limit are parsed within the real time and memory limits. The benchmark covers every shape."""

import pytest

from tests.support.check_cost import measure_check
from tests.support.documents import DOCUMENT_SHAPES

HARDEST = [
    "JSON numbers",
    "JSON new keys",
    "JSON records, all new",
    "page tiny paragraphs",
    "page accents",
    "feed, all new",
    "CSV wide",
    "text lines",
    "text accents",
    "XML records",
    "PDF",
]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("shape", HARDEST)
def test_at_the_limit_a_changed_document_is_read_and_stores_less_than_three_times_its_size(shape):
    cost = measure_check(DOCUMENT_SHAPES[shape], DOCUMENT_SHAPES[shape].max_units)
    assert cost.failure == ""
    assert cost.outcome == "changed"
    assert cost.stored < 3 * cost.size


def test_900_kb_of_combining_accents_are_read_within_the_limits():
    cost = measure_check(DOCUMENT_SHAPES["text accents"], 225_000)
    assert cost.failure == ""
    assert cost.outcome == "changed"
