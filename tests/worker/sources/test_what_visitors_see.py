"""What a visitor sees that is not plain text, and what a visitor does not see although it is."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.reading.changes import Item
from shared.reading.errors import SourceError
from shared.watches import Condition
from tests.support.pages import EXISTS, PageWatch, page_lines, read_page

TEXT = "We keep order records for three years and then erase them."
NOTICE = "<h1>Lamp</h1><div class=in-stock><p id=n class='badge out'>Sold out</p></div>"


def stored_lines(html):
    return read_page(html).items[0].text.splitlines()


@pytest.mark.parametrize(
    "style",
    [
        "<style>.out{display:none}</style>",
        "<style>/* a{} */ p{color:red} a,#n { visibility : hidden; }</style>",
        "<style>.out{display:block}.in-stock .out{display:none}</style>",
        "<style>.badge{display:inline}.out{display:none}</style>",
        "<style>.out{display:none!important}#n{display:block}</style>",
        "<style>.out{display:none}.no-stock .out{display:block}</style>",
        "<style>@import 'a.css';@media print{.out{display:block}}.out{display:none}</style>",
        "<style media=screen>@layer base{.in-stock>p{display:none}}</style>",
        "<style>.out{display:none}.out::before,.out:after{display:block}</style>",
        "<style>:where(img,svg),:root,:host,.in-stock :is(img){display:block}.out{display:none}</style>",
        "<style>.out{DISPLAY: None}</style>",
        "<style>p >> b{display:none}.out{display:none}</style>",
    ],
)
def test_a_notice_that_the_page_style_hides_is_not_read(style):
    assert page_lines(style + NOTICE) == ["Lamp"]


@pytest.mark.parametrize(
    "html",
    [
        f"<style>.out{{display:none}}.in-stock .out{{display:block}}</style>{NOTICE}",
        f"<style>.out{{display:none}}.badge{{display:inline}}</style>{NOTICE}",
        f"<style>@media (max-width:600px){{.out{{display:none}}}}</style>{NOTICE}",
        f"<style>.out{{display:none}}@media (min-width:600px){{.out{{display:block}}}}</style>{NOTICE}",
        f"<style media=print>.out{{display:none}}</style>{NOTICE}",
        f"<style>.out::before,.out:empty{{display:none}} /* .out{{display:none}} */</style>{NOTICE}",
        f"<style>.out{{display:none}}#n:checked~.out{{display:block}}</style>{NOTICE}",
        r"<style>.out{display:none}@media(min-width:9em){.md\:on{display:block}}</style><p class='out md:on'>Sold out",
        "<style>.panel{display:none}</style><button class=accordion>Stock</button><div class=panel>Sold out",
        f"<style>body{{display:none}}</style>{NOTICE}",
        "<style>.out{display:none}</style><h1>Lamp</h1><p class=out style='display:block'>Sold out",
        "<style>.fade-in{visibility:hidden}</style><h1>Lamp</h1><p class=fade-in>Sold out",
        f"<style>.more{{display:none}}</style><h1>Lamp</h1><div class=more><p>{TEXT * 5}<p>Sold out",
        "<style>#l li{display:none}#l li:nth-child(-n+3){display:list-item}</style><ul id=l><li>Sold out</ul>",
        f"<style>.out{{display:none}}.in-stock:has(p) > :not(:empty){{display:block}}</style>{NOTICE}",
        f"<style>.out{{display:none}}.in-stock > *{{display:block}}</style>{NOTICE}",
    ],
    ids=range(16),
)
def test_what_some_visitor_sees_despite_the_style_is_read(html):
    assert "Sold out" in page_lines(html)


def test_a_selected_element_that_the_style_hides_is_read_but_does_not_exist():
    html = f"<style>.out{{display:none}}</style>{NOTICE}"
    assert page_lines(html, select="#n") == ["Sold out"]
    assert not PageWatch(html, select="#n", condition=EXISTS).cursor.holds


@given(st.lists(st.sampled_from([*"{};,:.#[]()\\'", "@media x", "/*", "*/", ".b", " display:none", "p", ":not("])))
def test_any_style_sheet_is_read_without_an_error(pieces):
    assert page_lines(f"<style>{''.join(pieces)}</style><h1>Lamp</h1><p class=b>Sold out")[0] == "Lamp"


@pytest.mark.parametrize(
    "html",
    [
        f"<button aria-controls=p>More</button><p>Or<div id=p hidden>{TEXT}</div>",
        f"<h2><button aria-expanded=false>More</button></h2> <div style='display:none'>{TEXT}</div>",
        f"<a data-toggle=tab href=#p>More</a><div id=p><div style='visibility:hidden'>{TEXT}</div></div>",
        f"<div role=tabpanel id=nav-research hidden>{TEXT}</div>",
        f"<button @click='open = !open'>More</button><div style='display:none'>{TEXT}</div>",
        f"<div class=accordion-body style='display: none'>{TEXT}</div>",
        f"<details><summary>More</summary>{TEXT}</details>",
        f"<noscript><style>p{{}}</style><p>{TEXT}</p></noscript>",
        f"<x-card><template shadowrootmode=open><p>{TEXT}</p></template></x-card>",
        f"<iframe srcdoc='<p>{TEXT}'></iframe>",
    ],
    ids=range(10),
)
def test_text_that_a_visitor_can_get_to_is_read(html):
    assert TEXT in page_lines(f"<h1>Privacy</h1>{html}")


@pytest.mark.parametrize(
    "html",
    [
        f"<div role=tabpanel><p>Sizes</p><p hidden>{TEXT}</p></div>",
        f"<button aria-controls=p aria-haspopup=true>Sizes</button><div id=p hidden>{TEXT}</div>",
        f"<button data-target=#p>Sizes</button><div id=p role=dialog hidden>{TEXT}</div>",
        f"<p>Sizes</p><noscript>Please turn on JavaScript. {TEXT}</noscript>",
    ],
    ids=range(4),
)
def test_notices_and_popups_stay_hidden(html):
    assert page_lines(f"<h1>Privacy</h1>{html}") == ["Privacy", "Sizes"]


def test_a_page_that_is_hidden_until_it_has_loaded_is_read():
    page = f"<title>Privacy | Acme</title><p>Menu<div {{}} hidden><h1>{{}}</h1><p>{TEXT * 20}</div>".format
    assert page_lines(page("", "Privacy")) == ["Menu", "Privacy", TEXT * 20]
    assert TEXT * 20 in page_lines(page("", "Datenschutz</h1><nav><a href=/>Start</a></nav><h1>"))
    assert page_lines(page("", "Thank you")) == ["Menu"]
    assert page_lines(page("class=modal", "Privacy")) == ["Menu"]
    assert page_lines(page("", "Privacy") + "<h1>Moved</h1>") == ["Menu", "Moved"]


@pytest.mark.parametrize(
    ("drawing", "expected"),
    [
        ("<svg><svg><text>368</text></svg></svg>", "Cases 368"),
        ("<svg><text>build</text><text>ok</text><text>ok</text></svg>", "Cases build ok"),
        ("<svg><text>1<tspan>.5</tspan></text></svg>", "Cases 1.5"),
        ("<svg><defs><text>368</text></defs></svg><svg aria-hidden=true><text>i</text></svg>", "Cases"),
        ("<form><svg><text>x7Kp</text></svg></form>", "Cases"),
        ("<svg><g style='display:none'><text>368</text></g></svg>", "Cases"),
        ("<svg><text>3 May<title>3 May</title></text><text>1.9K</text></svg>", "Cases 3 May 1.9K"),
    ],
    ids=["gauge", "badge", "spans", "not drawn", "captcha", "hidden", "chart"],
)
def test_the_text_of_a_drawing_is_read(drawing, expected):
    assert page_lines(f"<p>Cases {drawing}") == [expected]


def test_a_masked_email_address_is_decoded():
    def masked(key, address):
        code = bytes([key, *(byte ^ key for byte in address.encode())]).hex()
        return f"<p>Write to <a data-cfemail={code}>[email protected]</a>."

    assert page_lines(masked(7, "a@b.example")) == page_lines(masked(99, "a@b.example")) == ["Write to a@b.example."]
    assert page_lines("<p>Write to <a data-cfemail=zz>us</a>") == ["Write to us"]


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<img src=a.png alt=Closed>", "Lift [image: Closed]"),
        ("<svg><title>Closed</title></svg>", "Lift [image: Closed]"),
        ("<i class=dot title=Closed></i>", "Lift [image: Closed]"),
        ("<span role=img aria-label=Closed></span>", "Lift [image: Closed]"),
        ("<button disabled=''>Book</button>", "Lift Book [disabled]"),
        ("<a aria-disabled=true>Book</a>", "Lift Book [disabled]"),
        ("<button disabled><div>Book</div></button>", "Lift\nBook [disabled]"),
        ("<button disabled>Book<div hidden>Full</div></button>", "Lift Book [disabled]"),
        ("<button disabled><i class=cart></i></button>", "Lift [disabled]"),
        ("<img alt='Close icon'>", "Lift"),
        ("<x-banner disabled=false></x-banner>", "Lift"),
        ("<input type=checkbox checked>", "Lift [checked]"),
        ("<img alt=IMG_01.jpg><img alt=''><img alt=Closed hidden><svg aria-hidden=true><title>x</title></svg>", "Lift"),
        ("<span title='99.9% on 3 March'></span>", "Lift"),
        ("<span title=Hint>one</span>", "Lift one"),
    ],
)
def test_icons_and_controls_are_noted(html, expected):
    assert stored_lines(f"<p>Lift {html}") == expected.splitlines()


def test_an_icon_without_a_label_is_named_if_it_is_all_that_a_cell_holds():
    cells = "<td>Lift<td><img src=/i/red.gif?v=2><td><i class='fa fa-check'></i><td><img src=spacer.gif>"
    assert stored_lines(f"<table><tr>{cells}</table>") == ["Lift | [image: red] | [image: fa fa-check]"]


@pytest.mark.parametrize(
    ("html", "test", "word", "holds"),
    [
        ("<img alt=Closed>", "is", "Closed", True),
        ("<img alt='Green dot'> OK", "is", "OK", True),
        ("<button disabled>Buy</button>", "is", "Buy", True),
        ("Lift <img alt=Closed>", "contains", "Closed", True),
        ("Lift <img alt=Closed>", "contains", "image", False),
    ],
)
def test_conditions_see_labels_but_not_our_notes(html, test, word, holds):
    watch = PageWatch(f"<h1>Lifts</h1><p>{html}", select="p", condition=Condition(test=test, words=(word,)))
    assert watch.cursor.holds == holds


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        ("src=/board", "https://shop.example.com/board"),
        ("data-src=//book.example.com/ src=about:blank", "https://book.example.com/"),
        ("src=https://docs.google.com/spreadsheets/d/e/pubhtml", "https://docs.google.com/spreadsheets/d/e/pubhtml"),
        ("src=https://video.example.net/1", None),
        ("src=/track width=0", None),
        ("src=/track hidden", None),
    ],
)
def test_a_frame_that_may_hold_content_is_named(frame, expected):
    assert PageWatch(f"<h1>Board</h1><p>Today:<iframe {frame}></iframe>").baseline.frame == expected


def test_a_page_that_is_only_a_frame_fails_with_its_address():
    with pytest.raises(SourceError, match=r"in a frame\. Watch https://shop\.example\.com/board instead"):
        read_page("<iframe src=/board></iframe>")
    with pytest.raises(SourceError, match=r"frames\. Watch https://shop\.example\.com/a or https://shop\S+/b instead"):
        read_page("<frameset><frame src=/a><frame src=/b></frameset>")


UPGRADED_PAGE = (
    "<style>.out{display:none}</style><nav><p><a href=/>Boots</a><p><a href=/>Coats</a></nav><h1>Lamp</h1>"
    f"<p><img alt=New> 49 €<p class=out>Sold out<div role=tabpanel hidden>{TEXT}</div><footer>© 2026</footer>"
)


def watch_stored_by_version_1(**clauses):
    watch = PageWatch(UPGRADED_PAGE, **clauses)
    watch.items = [Item(id="text", text="Boots\nCoats\nLamp\n49 €\nSold out\n© 2026")]
    watch.cursor = watch.cursor.replace(reader_version=1, outline=None, holds=False, matches={}, body="other")
    return watch


@pytest.mark.parametrize("edit", [("", ""), ("2026", "2027"), ("<p><a href=/>Boots</a>", "")])
def test_an_upgrade_raises_no_false_alert(edit):
    watch = watch_stored_by_version_1()
    result = watch.check(UPGRADED_PAGE.replace(*edit))
    assert result.outcome == "baseline"
    assert result.changes == []
    assert "ten years" in watch.changes(UPGRADED_PAGE.replace(*edit).replace("three", "ten"))


def test_an_upgrade_loses_no_change():
    watch = watch_stored_by_version_1()
    assert watch.changes(UPGRADED_PAGE.replace("49", "39")) == "49 € → 39 €"
    assert watch.changes(UPGRADED_PAGE.replace("49", "39") + "<!-- again -->") == ""


def test_a_condition_that_only_the_upgrade_made_true_gets_a_notice():
    result = watch_stored_by_version_1(condition=Condition(test="gone", words=("Sold out",))).check(UPGRADED_PAGE)
    assert result.cursor.fired
    assert "already met" in result.remark
