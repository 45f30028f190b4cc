"""Telling beforehand whether parsing a page could take more than linear time."""

import re

from worker.sources.page.nesting import _FORMATTING_TAGS, _MAX_DEPTH, estimate_depth

_MANY_TAGS = 50_000
_SMALL_PAGE, _FEW_TAGS, _FEW_COPIES = 100_000, 5_000, 1_000_000  # within these, the worst markup takes about a second

_FORMATTING_START_TAG = re.compile(
    rf"<(?!/)(?i:{'|'.join(sorted(_FORMATTING_TAGS))})[\s/]"
)  # of identical ones, only three are copied


def needs_flattening(html: str) -> bool:
    """Whether the markup should be flattened before it is parsed."""
    tags = html.count("<")
    if len(html) < _SMALL_PAGE and tags < _FEW_TAGS and _has_few_formatting_tags(html, tags):
        return False
    depth = estimate_depth(html, tags)
    return depth is None or (depth > _MAX_DEPTH and tags > _MANY_TAGS)


def _has_few_formatting_tags(html: str, tags: int) -> bool:
    openings = tags - html.count("</")  # quicker to count, and mostly few enough
    return openings * tags < _FEW_COPIES or len(_FORMATTING_START_TAG.findall(html)) * tags < _FEW_COPIES
