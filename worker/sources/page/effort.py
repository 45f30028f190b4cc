"""Telling beforehand whether parsing a page could take more than linear time."""

import re

from worker.sources.page.nesting import DEEPEST, FORMATTING, depth_of

_MANY_TAGS = 50_000
_SMALL_PAGE, _FEW_TAGS, _FEW_COPIES = 100_000, 5_000, 1_000_000  # within these, the worst markup takes about a second

_COPIED = re.compile(rf"<(?!/)(?i:{'|'.join(sorted(FORMATTING))})[\s/]")  # of identical ones, only three are copied


def is_tangled(html: str) -> bool:
    """Whether the markup should be flattened before it is parsed."""
    tags = html.count("<")
    if len(html) < _SMALL_PAGE and tags < _FEW_TAGS and _few_copies(html, tags):
        return False
    depth = depth_of(html, tags)
    return depth is None or (depth > DEEPEST and tags > _MANY_TAGS)


def _few_copies(html: str, tags: int) -> bool:
    openings = tags - html.count("</")  # quicker to count, and mostly few enough
    return openings * tags < _FEW_COPIES or len(_COPIED.findall(html)) * tags < _FEW_COPIES
