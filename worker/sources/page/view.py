"""A page as a visitor meets it."""

import re
from dataclasses import dataclass
from functools import cached_property

from selectolax.lexbor import LexborNode

from shared.watches import Spec
from worker.sources.page.layout import element_lines
from worker.web.client import Document

_BOILERPLATE_SELECTOR = ",".join(
    [
        "nav,aside,footer,header,dialog,[role=navigation],[role=banner],[role=contentinfo],[role=dialog]",
        *(f"#{name},.{name}" for name in ("header", "site-header", "footer", "site-footer", "sidebar", "navbar")),
    ]
)
_TITLE_SEPARATOR = re.compile(r" [-–—|·•:»]+ ")


@dataclass
class PageView:
    spec: Spec
    response: Document  # without its body
    html: str
    root: LexborNode  # without what is unseen
    title: str
    lines: list[str]

    @cached_property
    def text_length(self) -> int:
        return sum(map(len, self.lines))

    @cached_property
    def main_content(self) -> LexborNode:
        """The page without the site's header, menus and footer."""
        core = self.root.clone()
        for node in core.css(_BOILERPLATE_SELECTOR):
            if node.tag not in ("html", "body"):
                node.decompose(recursive=False)
        return core

    @cached_property
    def main_lines(self) -> list[str]:
        return element_lines(self.main_content)

    @cached_property
    def main_length(self) -> int:
        return sum(map(len, self.main_lines))

    @cached_property
    def headings(self) -> list[str]:
        """What the page says that it is: the parts of its title, its main headings, and its first line."""
        nodes = self.root.css("h1,h2")
        found = [node for node in nodes if node.tag == "h1"][:2] or nodes[:1]
        headings = [*_TITLE_SEPARATOR.split(self.title), *(" ".join(node.text().split()) for node in found)]
        if not found:
            headings += self.lines[:1]
        return [heading.replace("’", "'") for heading in headings if 0 < len(heading) < 200]

    def find_heading(self, phrase: re.Pattern[str]) -> str | None:
        """The heading that is this phrase."""
        return next((heading for heading in self.headings if phrase.fullmatch(heading)), None)
