"""Helpers that read a page without a server."""

from shared.watches import Condition, Spec
from worker.sources.page import PageSource
from worker.web.client import Document

URL = "https://shop.example.com/p/4711"
EXISTS = Condition(test="exists")


def read_page(html, *, url=None, headers=None, source=URL, **clauses):
    headers = {"content-type": "text/html; charset=utf-8"} | (headers or {})
    return PageSource().read(Document(url or source, 200, headers, html.encode()), Spec(source=source, **clauses))


def page_lines(html, **clauses):
    return PageSource().text(read_page(html, **clauses).items, Spec(source=URL)).splitlines()
