"""Lists are read to their last page and joined, or the check fails: a part would be reported as removals."""

import json
import random
from urllib.parse import quote

import pytest

from bot.views.notices import render_notice
from shared.reading.errors import SourceAuthError, SourceError, SourceMissingError, SourceRateLimitError
from tests.support.checker import message_kinds
from tests.support.site import Site
from tests.support.tool_reads import TOKEN, tool_harness
from worker.checks import paging
from worker.checks.paging.json_pages import dump_exact, load_json
from worker.checks.parser_pool import shared_parser_pool
from worker.web.client import Document
from worker.web.links import next_link_in, resolve_next_url

CURSOR = {"query": {"at": "${page}"}}


@pytest.fixture
def api(tmp_path, site, monkeypatch):
    with tool_harness(tmp_path, site, monkeypatch) as harness:
        yield harness


def serve_pages(api, *pages, **headers):
    """Serve the pages at /list and /list?page=N, each with a Link to the next."""
    for number, page in enumerate(pages, 1):
        link = {"Link": f'<?page={number + 1}>; rel="next"'} if number < len(pages) else {}
        api.answer("/list" if number == 1 else f"/list?page={number}", page, **link, **headers)
    return api.site.url("/list")


def serve_in_turn(api, path, *answers, **headers):
    remaining = list(answers)
    headers["Content-Type"] = "application/json"
    api.site.route(path, lambda handler: handler.answer(200, headers, json.dumps(remaining.pop(0)).encode()))


@pytest.mark.parametrize(
    ("header", "link"),
    [
        ('<a>; rel="prev", <b?x=1,2;3>; rel="next", <c>; rel="last"', "b?x=1,2;3"),
        ("<a>;rel=prev,<b>;REL=Next", "b"),
        ('<a>; title="<c>; rel=next, \\"", <b>; rel="last next"', "b"),
        ("<b>; rel='next'", "b"),
        ('<b>; rel="next"; results="true"', "b"),
        ('<b>; rel="next"; results="false"', None),
        ('<a>; rel="next-archive", <b>; title="next"', None),
        ("<>; rel=next", None),
    ],
)
def test_the_next_link(header, link):
    assert next_link_in({"link": header}) == link


def test_a_flood_of_links_is_refused():
    with pytest.raises(SourceError, match="Link header is longer"):
        next_link_in({"link": "<a>, " * 5000})


def test_any_link_header_gives_no_address_or_one_on_the_connection():
    generator = random.Random(1)
    parts = [
        "<",
        ">",
        "; rel=next",
        '"',
        ",",
        "//",
        "http:",
        "b.example",
        "@",
        "\\",
        "[",
        ":9",
        "..",
        "/",
        "?",
        "é",
        "#",
    ]
    for _ in range(1500):
        header = "<" + "".join(generator.choices(parts, k=generator.randrange(8))) + ">; rel=next"
        try:
            url = resolve_next_url(next_link_in({"link": header}) or "", "http://a.example/x", "http://a.example/")
        except SourceError:
            continue
        assert url.startswith("http://a.example/"), header


@pytest.mark.parametrize(
    ("link", "home", "url"),
    [
        ("?page=2#top", None, "http://in:3000/api/a%2Fb?page=2"),
        ("https://git.example/api/a%2Fb?page=2", None, "http://in:3000/api/a%2Fb?page=2"),
        ("https://example.com/git/api/a%2Fb?page=2", "http://in:3000", "http://in:3000/api/a%2Fb?page=2"),
        ("https://git.example/repositories/7?page=2", "http://in:3000", "http://in:3000/repositories/7?page=2"),
        ("https://cdn.example/2.json", None, "https://cdn.example/2.json"),
    ],
)
def test_a_link_with_the_server_s_public_name_is_asked_of_the_same_server(link, home, url):
    assert resolve_next_url(link, "http://in:3000/api/a%2Fb?page=1", home) == url


def test_several_link_headers(api):
    def first_page(handler):
        handler.send_response(200)
        for link in ('</list?page=2>; rel="next"', '</list?page=2>; rel="last"'):
            handler.send_header("Link", link)
        handler.end_headers()
        handler.wfile.write(b"[1]")

    serve_pages(api, [1], [2])
    api.site.route("/list", first_page)
    assert api.fetch_json() == [1, 2]


def test_no_next_page_takes_the_credentials_elsewhere(api):
    api.define()
    with Site() as other:
        api.answer("/list", [1], Link=f'<{other.url("/orders?p=2")}>; rel="next"')
        with pytest.raises(SourceError, match="page 2 could not be read"):
            api.fetch(api.site.url("/list"), using="api", all_pages=True)
        api.define(list={})
        with pytest.raises(SourceError, match="page 2 could not be read"):
            api.fetch()
        assert other.requests == []


def test_only_also_limits_the_next_page(api):
    api.define({"only": ["/list"]})
    url = api.answer("/list", [1], Link='</admin>; rel="next"')
    with pytest.raises(SourceError, match="limited to /list, not /admin"):
        api.fetch(url, using="api", all_pages=True)


def test_the_first_page_gets_all_lists_and_no_number_changes(api):
    first = '{"z": 1.10, "data": {"rows": [{"n": 0.10000000000000000001}]}, "columns": ["n"], "users": [1]}'
    second = '{"z": 2, "data": {"rows": [{"n": 123456789012345678901}, {"n": 1E400}]}, "columns": ["n"], "users": [2]}'
    document = api.fetch(serve_pages(api, first, second), all_pages=True)
    rows = b'[{"n":0.10000000000000000001},{"n":123456789012345678901},{"n":1E400}]'
    assert document.body == b'{"z":1.10,"data":{"rows":%b},"columns":["n"],"users":[1,2]}' % rows


def test_any_json_is_written_back_as_it_was_read():
    generator = random.Random(2)

    def value(depth):
        children = [value(depth - 1) for _ in range(generator.randrange(4) if depth else 0)]
        text = "".join(generator.choices('a"\\\n\0é😀\ud800', k=3))
        fields = {f"{text}{index}": child for index, child in enumerate(children)}
        return generator.choice([None, True, generator.random() * 1e20, -(10**30), text, children, fields])

    for _ in range(200):
        original = value(3)
        document = Document("", body=json.dumps(original).encode())
        assert json.loads(dump_exact(load_json(document, exact=True))) == original


def test_a_list_below_an_index(api):
    api.define(list={"items": "teams[0].issues"})
    serve_pages(api, {"teams": [{"issues": [1]}]}, {"teams": [{"issues": [2]}]})
    assert api.fetch_json() == {"teams": [{"issues": [1, 2]}]}


@pytest.mark.parametrize("pages", [([1, 2], None), (None, [1, 2]), ([], [1], [], [2])])
def test_a_page_may_be_empty_or_null(api, pages):
    serve_pages(api, *({"data": page} for page in pages))
    assert api.fetch_json() == {"data": [1, 2]}


@pytest.mark.parametrize(
    ("next_page", "first", "sent", "last"),
    [
        ("next", {"next": "/a+b="}, "%2Fa%2Bb%3D", {"next": None}),
        ("next", {"next": "abc"}, "abc", {}),
        ("meta.next", {"meta": {"next": "abc"}}, "abc", {"meta": {"next": ""}}),
        ("next", {"next": 2}, "2", {"next": 0}),
        ("more", {"more": True}, "2", {"more": False}),
        ("data[-1].id", {"has_more": True}, "8", {"has_more": False}),
        ("token", {"token": "abc", "isLast": False}, "abc", {"token": "def", "isLast": True}),
    ],
)
def test_next_page_feeds_the_placeholder(api, next_page, first, sent, last):
    api.define(list=CURSOR | {"items": "data", "next_page": next_page})
    api.answer("/list", {"data": [{"id": 7}, {"id": 8}]} | first)
    api.answer(f"/list?at={sent}", {"data": [{"id": 9}]} | last)
    assert api.fetch_json() == {"data": [{"id": 7}, {"id": 8}, {"id": 9}]} | first
    assert len(api.paths) == 2


@pytest.mark.parametrize(
    ("ending", "cursors"),
    [
        ([([2], {"endCursor": "b", "hasNextPage": False})], [None, "a"]),
        ([([2], {"endCursor": "b"}), ([], {"endCursor": None})], [None, "a", "b"]),
        ([([2], {"endCursor": "b"}), ([], {"endCursor": "b"})], [None, "a", "b"]),
    ],
)
def test_graphql(api, ending, cursors):
    body = {"variables": {"after": "${page}"}}
    api.define(list={"method": "POST", "body": body, "items": "data.nodes", "next_page": "data.pageInfo.endCursor"})
    pages = [([1], {"endCursor": "a"}), *ending]
    serve_in_turn(api, "/list", *({"data": {"nodes": nodes, "pageInfo": info}} for nodes, info in pages))
    assert api.fetch_json()["data"]["nodes"] == [1, 2]
    assert [request.json["variables"]["after"] for request in api.site.requests] == cursors


@pytest.mark.parametrize("link", ["https://public.example/list?page=2", "/list?page=2", f"?page=2&key={quote(TOKEN)}"])
def test_next_page_may_be_an_address_and_the_key_goes_with_it(api, link):
    api.define(list={"query": {"key": "${env.API_READ}"}, "next_page": "next"})
    api.answer(f"/list?key={TOKEN}", {"next": link, "results": [1]})
    api.answer(f"/list?page=2&key={TOKEN}", {"next": None, "results": [2]})
    document = api.fetch()
    assert json.loads(document.body)["results"] == [1, 2]
    assert TOKEN not in repr(document)


@pytest.mark.parametrize(
    ("tool", "answer", "cause"),
    [
        ({"next_page": "next"}, {"next": "abc"}, "does not use ${page}"),
        (CURSOR | {"next_page": "info.cursor"}, {"info": {"hasNextPage": True}}, "has nothing at “info.cursor”"),
        (CURSOR | {"next_page": "next"}, {"next": 1}, "circle"),
        (CURSOR | {"next_page": "more"}, {"more": True}, "circle"),
    ],
)
def test_paging_that_cannot_work_fails(api, tool, answer, cause):
    api.define(list=tool)
    for path in ("/list", "/list?at=1"):
        api.answer(path, {"data": [1]} | answer)
    with pytest.raises(SourceError) as failure:
        api.fetch()
    assert cause in str(failure.value)


def test_links_that_loop_fail(api):
    serve_pages(api, [1], [2])
    api.answer("/list?page=2", [2], Link='</list>; rel="next"')
    with pytest.raises(SourceError, match="circle"):
        api.fetch()


@pytest.mark.parametrize(
    ("answer", "status", "error_type"),
    [
        ({"message": "Gone"}, 404, SourceError),
        ("", 400, SourceError),
        ("", 401, SourceAuthError),
        ("", 429, SourceRateLimitError),
        ({"errors": ["timeout"], "data": []}, 200, SourceError),
        ({"message": "Try later"}, 200, SourceError),
        ('{"data": [', 200, SourceError),
        ("", 200, SourceError),
    ],
)
def test_a_later_page_that_fails_fails_the_read_but_not_for_good(api, answer, status, error_type):
    serve_pages(api, {"data": [1]}, {"data": [2]})
    api.answer("/list?page=2", answer, status)
    with pytest.raises(error_type, match="page 2") as failure:
        api.fetch()
    assert not failure.value.permanent
    assert not isinstance(failure.value, SourceMissingError)


@pytest.mark.parametrize(
    ("limit", "at_limit", "cause"),
    [("MAX_PAGES", 3, "2 pages"), ("MAX_ITEMS", 3, "2 items"), ("MAX_BODY_BYTES", 9, "MB")],
)
def test_limits(api, monkeypatch, limit, at_limit, cause):
    serve_pages(api, [1], [2], [3])
    monkeypatch.setattr(paging, limit, at_limit)
    assert api.fetch_json() == [1, 2, 3]
    monkeypatch.setattr(paging, limit, at_limit - 1)
    with pytest.raises(SourceError, match=f"limit of .*{cause}"):
        api.fetch()


def test_a_page_that_hangs_fails_at_the_time_limit(api, monkeypatch):
    serve_pages(api, [1], [2])
    api.site.hang("/list?page=2")
    monkeypatch.setattr(paging, "MAX_PAGING_SECONDS", 0.05)
    with pytest.raises(SourceError, match=r"longer than the limit of 0\.05 seconds"):
        api.fetch()


def test_an_item_on_two_pages_counts_once(api):
    api.define(list={"id": "key"})
    serve_pages(api, [{"key": 1}, {"key": 2, "v": "old"}], [{"key": 2, "v": "new"}, {"key": 3}])
    assert api.fetch_json() == [{"key": 1}, {"key": 2, "v": "new"}, {"key": 3}]


def test_an_item_that_moves_to_the_first_page_meanwhile_is_not_lost(api):
    serve_in_turn(api, "/list", ["a", "b"], ["d", "a"], Link="<?page=2>; rel=next")
    api.answer("/list?page=2", ["b", "c"])
    assert api.fetch_json() == ["d", "a", "b", "c"]


def test_an_item_that_moves_up_after_a_removal_is_not_lost(api):
    pages = {"total": 4, "data": ["a", "b"]}, {"total": 3, "data": ["b", "c"]}
    serve_in_turn(api, "/list", *pages, Link="<?page=2>; rel=next")
    api.answer("/list?page=2", {"total": 3, "data": ["d"]})
    assert api.fetch_json()["data"] == ["b", "c", "d"]


def test_a_url_with_all_pages_gets_no_such_warning(api):
    api.answer("/list?p=2", {"results": [2]})
    api.add_spec(api.answer("/list", {"next": "?p=2", "results": [1]}), all_pages=True)
    [confirmation] = api.run()
    assert not confirmation.has_next_page


def test_a_list_that_keeps_shifting_fails(api):
    serve_in_turn(api, "/list", ["a", "b"], ["d", "a"], Link="<?page=2>; rel=next")
    serve_in_turn(api, "/list?page=2", ["b", "c"], ["a", "b"])
    with pytest.raises(SourceError, match="kept changing"):
        api.fetch()


def test_a_total_that_is_about_its_own_page_does_no_harm(api):
    serve_pages(api, {"total": 250, "prices": [100, 150]}, {"total": 70, "prices": [70]})
    assert api.fetch_json()["prices"] == [100, 150, 70]


def test_a_change_on_the_second_page_is_seen_although_the_first_has_the_same_etag(api):
    api.add_spec(serve_pages(api, [{"id": 1}], [{"id": 2}], ETag='"same"'), all_pages=True)
    api.run()
    serve_pages(api, [{"id": 1}], [{"id": 2}, {"id": 3}], ETag='"same"')
    assert message_kinds(api.check()) == ["alert"]
    assert not any("If-None-Match" in request.headers for request in api.site.requests)


def test_a_url_without_all_pages_reads_one_and_says_so(api):
    api.add_spec(serve_pages(api, [1], [2]))
    [confirmation] = api.run()
    assert f"/watch edit {api.mandate.id} all pages" in str(render_notice(api.mandate, confirmation))
    assert api.paths == ["/list"]


@pytest.mark.parametrize("link", [{"next": "?p=2"}, {"links": {"next": "/list?p=2"}}, {"@odata.nextLink": "?p=2"}])
def test_a_url_s_next_page_may_be_named_in_its_json(api, link):
    api.answer("/list?p=2", {"value": [2]})
    assert api.fetch_json(api.answer("/list", {"value": [1]} | link), all_pages=True)["value"] == [1, 2]


def atom(names, link=""):
    entries = "".join(f'<entry><id>{id_}</id><title>Post {id_}</title><link href="{id_}"/></entry>' for id_ in names)
    return f'<feed xmlns="http://www.w3.org/2005/Atom"><link rel="next" href="{link}"/>{entries}</feed>'


def rss(names, link=""):
    items = "".join(f"<item><title>Post {name}</title><description>R&D</description></item>" for name in names)
    return f'<rss><channel><atom:link rel="next" href="{link}"/>{items}</channel></rss>'


def table(names, link=""):
    return "name;price;note\n" + "".join(f'Post {name};"1,5";\n' for name in names)


def html(names, link="", around="main"):
    posts = "".join(f'<article><h2><a href="{name}">Post {name}</a></h2></article>' for name in names)
    head = f'<head><title>Blog</title><link rel="next" href="{link}"></head>'
    return f"<!doctype html><html>{head}<body><nav>Home</nav><{around}>{posts}</{around}><footer>Us</footer>"


def html_without_main(names, link=""):
    return html(names, link, "div")


@pytest.mark.parametrize(
    ("write", "media_type"),
    [(atom, "text/xml"), (rss, "text/xml"), (table, "text/csv"), (html, "text/html"), (html_without_main, "text/html")],
)
def test_other_formats_report_only_the_new_item_on_a_new_page(api, write, media_type):
    headers = {"Content-Type": media_type}
    api.add_spec(api.site.serve("/list", write("abé"), headers=headers), all_pages=True)
    api.run()
    link = {"Link": "</list?p=2>; rel=next"} if write is table else {}
    api.site.serve("/list", write("ab", "/list?p=2"), headers=headers | link)
    api.site.serve("/list?p=2", write("éd" if "html" in media_type else "béd"), headers=headers)
    [alert] = api.check()
    [change] = alert.changes
    assert change.kind == "appeared"
    assert "Post d" in change.title + change.new


def test_an_error_page_among_web_pages_fails(api):
    api.site.serve("/list?p=2", "<html><title>503 Service Unavailable</title><h1>Service Unavailable</h1></html>")
    with pytest.raises(SourceError, match="page 2 could not be read"):
        api.fetch(api.site.serve("/list", html("ab", "?p=2")), all_pages=True)


@pytest.mark.parametrize(
    ("pages", "media_type", "cause"),
    [(("one", "two"), "text/plain", "a text file in several pages"), (({"a": 1}, {"a": 2}), "text/json", "no list")],
)
def test_pages_that_cannot_be_joined(api, pages, media_type, cause):
    with pytest.raises(SourceError, match=cause):
        api.fetch(serve_pages(api, *pages, **{"Content-Type": media_type}), all_pages=True)


@pytest.mark.slow
def test_large_pages_are_parsed_in_a_child_process_and_a_flood_is_refused(api, monkeypatch):
    monkeypatch.setattr(paging, "shared_parser_pool", shared_parser_pool)
    pages = [[{"id": page * 1000 + index, "text": TOKEN * 5} for index in range(1000)] for page in range(3)]
    serve_pages(api, *pages)
    assert api.fetch_json() == [{"id": index, "text": "…" * 5} for index in range(3000)]
    api.answer("/list?page=2", b"[" + b"1," * 6_000_000)
    with pytest.raises(SourceError, match="page 2 could not be read: it is larger than the limit"):
        api.fetch()
