import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.reading.errors import SourceError, SourceMissingError
from shared.reading.html_nesting import flatten_html, needs_flattening
from shared.watches import Spec
from tests.support.pages import EXISTS, URL, page_lines, read_page
from worker.sources.page import PageSource
from worker.web.client import Document

SHOP = """<!doctype html><title>Label
printer</title><base href="/files/"><meta name="stock" content="7">
<h1 class="a">Label printer</h1><p hidden class="note">Sold out</p><p class="note">In <b class="note">stock</b></p>
<table><tr><td @click="x">Ink<td>9 €</table><a id="list" href="list.pdf?v=2&utm_source=x">Price list</a>
<input id="count" value="3"><img src="/badge.svg?cb=1"><time datetime="2027-02-03">Wednesday</time>
<ul id="jobs"> </ul><ul id="busy" aria-busy="true"></ul><span class="price"></span><p id="wait">Loading…</p>
<div style="display: none"><p id="gone">Gone</p></div>"""


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<p>Only <b>9</b>9\n  left<br>Hurry</p>tail<div>end", ["Only 99 left", "Hurry", "tail", "end"]),
        ("<table><tr><th>Ink<td><div>9 €</div><br>net<td><tr><td>Tape</table>", ["Ink | 9 € net", "Tape"]),
        ("<table><tr><td><p>Menu<td><table><tr><td>a<td>b</table></table>", ["Menu", "a | b"]),
        (f"<table><tr><td><p>{'a' * 300}<p>{'b' * 300}</table>", ["a" * 300, "b" * 300]),
        ("<pre title='a\nb'>one\n  <b>two</b></pre><xmp><b>\nx</xmp>", ["one", "two", "<b>", "x"]),
        ("<p title='a > b'>R&amp;D &lt;b&gt; &amp;lt; &euro;<!-- <p> a > b --><?php x ?>", ["R&D <b> &lt; €"]),
        ("<p>Cafe\u0301&nbsp;Lie&shy;fe\u200brung\u200e&#13;now", ["Café Lieferung now"]),
        ("<p>在庫\n  あり 山田 太郎", ["在庫あり 山田 太郎"]),
        ("<a href=/>Home</a><a href=/b>Shop</a><input type=submit value=Buy><button>Go</button>", ["Home Shop Buy Go"]),
        ("<dialog open>Open</dialog><dialog>Closed</dialog><p style='border:none'>Plain", ["Open", "Plain"]),
        ("<body style='display:none'><div hidden id='S:1'>Streamed</div>", ["Streamed"]),
    ],
)
def test_text_is_laid_out_as_in_a_browser(html, expected):
    assert page_lines(html) == expected


NOISE = ["", "<!-- 12:01 -->", "<script>a = '<p>1'</script>", "<style>p{}</style>", "<template><p>t</template>"]
NOISE += ["<noscript><p>n</noscript>", "<svg><desc>s</desc></svg>", "<i hidden>h</i>", "<input type=hidden value=7>"]
NOISE += ["<i style='color:red; DISPLAY : none'>d</i>", "\u200b", "&shy;", "<wbr>", "<span data-id='>'></span>"]


@given(st.randoms(use_true_random=True))
def test_markup_noise_is_no_change_but_a_word_is(random):
    def noisy(text):
        def word(letters):
            cut = random.randint(0, len(letters))
            tag = random.choice(["b", "span", "x-y", "EM"])
            space = random.choice([" ", "\r\n\t", "&nbsp;", "  "])
            return f"<{tag}>{letters[:cut]}</{tag}>{random.choice(NOISE)}{letters[cut:]}{space}"

        blocks = [(random.choice(["p", "div", "li", "h2"]), line) for line in text]
        return "\n".join(f"<{tag} class=c>{''.join(map(word, line.split()))}</{tag}>" for tag, line in blocks)

    def changes(text):
        comparison = PageSource().compare(
            read_page("<h1>Notices</h1><p>Lift 99 on Monday").items, read_page(noisy(text)), spec
        )
        return [(change.old, change.new) for change in comparison.changes]

    spec = Spec(source=URL)
    assert changes(["Notices", "Lift 99 on Monday"]) == []
    assert changes(["Notices", "Lift 9 9 on Monday"]) == [("Lift 99 on Monday", "Lift 9 9 on Monday")]


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ("h1, .a", ["Label printer"]),
        (".note", ["In stock"]),
        ("p:nth-of-type(2)", ["In stock"]),
        ("title", ["Label printer"]),
        ("meta[name=stock]", ["7"]),
        ("#count", ["3"]),
        ("img", ["https://shop.example.com/badge.svg"]),
        ("time", ["2027-02-03"]),
        ("a[href*='list.pdf']", ["Price list"]),
        ("/html/body/table/tbody/tr", ["Ink | 9 €"]),
        ("xpath://td[contains(., 'Ink')]/following-sibling::td", ["9 €"]),
        ("(//p[@class='note'])[2]", ["In stock"]),
        ("//h1/text()", ["Label printer"]),
        ("//a/@href", ["https://shop.example.com/files/list.pdf?v=2"]),
        ("//meta[@name='stock']", ["7"]),
        ("count(//td)", ["2"]),
        ("string(//*[@id='gone'])", ["Gone"]),
    ],
)
def test_select_takes_css_and_xpath(select, expected):
    assert page_lines(SHOP, select=select) == expected


@pytest.mark.parametrize("select", ["p >", "p:foo", "//p[", "nosuch(//p)", "//x:p", "document('/etc/hostname')"])
def test_an_invalid_selector_is_a_permanent_error(select):
    with pytest.raises(SourceError, match="is not a valid") as raised:
        read_page(SHOP, select=select, condition=EXISTS)
    assert raised.value.permanent
    assert not isinstance(raised.value, SourceMissingError)


@pytest.mark.parametrize("select", [".booking", "//video", "string(//video)", "boolean(//video)", "#gone"])
def test_an_absent_or_hidden_element_is_missing(select):
    with pytest.raises(SourceMissingError):
        read_page(SHOP, select=select, condition=EXISTS)


def test_an_empty_part_is_a_failure_unless_it_is_a_list_or_need_only_exist():
    for select, cause in (".price", "is empty"), ("#busy", "is empty"), ("#wait", "is still loading"):
        with pytest.raises(SourceError, match=f"{cause}.*`in browser`"):
            read_page(SHOP, select=select)
    assert page_lines(SHOP, select=".price", condition=EXISTS) == ["(an element without text)"]
    before = read_page(SHOP.replace("> </ul>", "><li>Welder</ul>"), select="#jobs")
    after = read_page(SHOP, select="#jobs")
    [change] = PageSource().compare(before.items, after, Spec(source=URL, select="#jobs")).changes
    assert change.kind == "gone"
    assert change.old == "Welder"
    with pytest.raises(SourceError, match="the page is empty"):
        read_page("<ul id=jobs></ul>", select="#jobs")


def test_with_links_adds_each_url_to_its_line():
    assert page_lines(SHOP, select="#list", links=True) == ["Price list (https://shop.example.com/files/list.pdf?v=2)"]
    html = "<a href='#top'>Top</a> <a href='javascript:go(1)'>Go</a> <a href='b'>B</a> <a href='http://['>C</a>"
    assert page_lines(html, links=True, url="https://b.example/a/") == ["Top Go B (https://b.example/a/b) C (http://[)"]


def test_a_linked_feed_is_found_but_not_a_comment_feed():
    link = "<link rel='Alternate' type='application/{}' href='{}' title='{}'>".format
    others = link("rss+xml", "/c", "Blog » Comments Feed") + link("rss+xml", "/comments/feed/", "")
    others += link("json", "/wp-json/1", "") + link("rss+xml", "file:///etc/hostname", "")
    assert read_page(f"{others}<p>Blog").feed is None
    assert (
        read_page(f"{others}{link('atom+xml', '/atom', 'Commentary')}<p>Blog").feed == "https://shop.example.com/atom"
    )


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        ("text/html", b"Hello", True),
        ("text/html", b"", True),
        ("text/html", b"PK\x03\x04\x00\x00", False),
        ("", b"\n<!-- built -->\n<DIV>Hello", True),
        ("", "<html>Hello".encode("utf-16"), True),
        ("text/plain", b"\xef\xbb\xbf<!DOCTYPE html><p>Hello", True),
        ("text/plain", b"<div align=center>\n\n# README", False),
        ("text/xml", b"<?xml version='1.0'?><html xmlns='x'>", True),
        ("", b"<?xml version='1.0'?><urlset>", False),
        ("", b"a,b\n1,2", False),
    ],
)
def test_html_is_recognised_by_its_type_or_its_start(content_type, body, expected):
    assert PageSource().can_read(Document(URL, 200, {"content-type": content_type}, body)) is expected


def test_any_xhtml_element_may_be_self_closing():
    html = "<html><head><title/><script src='a/b.js'/></head><body><p>One<br/>Two</p></body></html>"
    assert page_lines(html, headers={"content-type": "application/xhtml+xml"}) == ["One", "Two"]


def test_nesting_is_cut_off_where_browsers_do_and_no_text_is_lost():
    html = "<div>" * 60_000 + "<span class=x>Deep</span>" + "</div>" * 60_000 + "<p class=x>After"
    sloppy = "<table>" + "<tr><td><div><font>Ink" * 600 + "</table>" + "<p><span>Tape" * 600 + SHOP
    assert flatten_html(sloppy) == sloppy
    assert page_lines(html, select=".x") == ["Deep", "After"]


@pytest.mark.parametrize(
    "html",
    [
        "<span>" * 10_000 + "</i>" * 10_000,
        "".join(f"<p><font color={number}>x</p>" for number in range(2_000)),
        "<a " + " ".join(f"a{number}" for number in range(50_000)) + ">",
    ],
    ids=range(3),
)
def test_markup_that_could_take_long_to_parse_is_flattened_first(html):
    assert needs_flattening(html)


def test_an_ordinary_page_is_not_flattened():
    assert not needs_flattening("<div><ul><li><a href=x><b>One</b></a><li>Two</ul><img src=a></div>" * 4000)
