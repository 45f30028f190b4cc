"""Menus, footers and banners are not a page's content."""

import pytest

from shared.watches import Condition
from tests.support.checker import message_kinds
from tests.support.pages import PageWatch

TEXT = "<h1>Returns</h1><p>Unworn goods can be sent back within 30 days of delivery, with their receipt.</p>"
MAIN = f"<main>{TEXT}</main>"


def links(*names):
    return "<ul>" + "".join(f"<li><a href=/x>{name}</a>" for name in names) + "</ul>"


def tiles(*names):
    return "".join(f"<div><a href=/x><img></a><p>{name}<p>€19</div>" for name in names)


SURROUNDINGS = {
    "suggested products": f"<main>{TEXT}<p>€49<section class=up-sells>{tiles('Cap', 'WORD')}</section></main>",
    "nav": f"<nav>{links('Boots', 'WORD')}</nav>{TEXT}",
    "header": f"<header><p>Free delivery on WORD</p></header>{TEXT}",
    "header with a logo": f"<header><h1><a href=/>Fernhill</a></h1><p>Since WORD</p></header>{TEXT}",
    "footer": f"{TEXT}<footer><p>© WORD Ltd</p></footer>",
    "footer by its class": f"{TEXT}<div class='site-footer dark'><p>© WORD Ltd</p></div>",
    "role": f"<div role=navigation>WORD</div>{TEXT}",
    "menu by its name": f"<div id=mainMenu>{links('Boots', 'WORD')}</div>{TEXT}",
    "sidebar": f"{TEXT}<aside><h3>Tip of the day</h3><p>WORD</p></aside>",
    "sidebar by its class": f"{TEXT}<div class=sidebar><h3>Popular</h3>{links('WORD')}</div>",
    "links beside main": f"<x-bar>{links('Boots', 'WORD')}</x-bar>{MAIN}",
    "teasers beside main": f"{MAIN}<div><h2>More</h2><article><a href=/1>WORD for you</a> by Ada Byron</article></div>",
    "title in a menu": f"<nav><h1>Fernhill</h1>{links('WORD')}</nav>{TEXT}",
    "banner beside main": f"<div class=top-banner>Sale on WORD</div>{MAIN}",
    "teasers in main": f"<main>{TEXT}<div class=related-posts>{links('Coats', 'WORD')}</div></main>",
    "breadcrumbs in main": f"<main><div class=breadcrumbs>{links('Help', 'WORD')}</div>{TEXT}</main>",
    "advert in main": f"<main>{TEXT}<div class=advertisement>Buy WORD</div></main>",
    "cookie banner": f"{TEXT}<div id=CybotCookiebotDialog><p>Nous utilisons WORD.</p><button>OK</button></div>",
    "cookie bar without a name": f"{TEXT}<div class='fixed p-4'>Cookies for WORD <button>OK</button></div>",
    "cookie banner in main": f"<main>{TEXT}<div class=cookie-bar>We use WORD.<button>OK</button></div></main>",
    "cookie dialog": f"<main>{TEXT}<div role=dialog>Cookies for WORD <button>OK</button></div></main>",
    "long cookie banner": f"{TEXT}<div class=cookie-bar>WORD {'Ein Partner. ' * 90}<a>Alle akzeptieren</a></div>",
    "newsletter form": f"{TEXT}<div id=newsletterSignup><p>News on WORD<input type=email></div>",
    "share counter": f"<main>{TEXT}<div class=st-share-buttons><span>WORD</span> Shares</div></main>",
    "embedded timeline": f"<main>{TEXT}<a class=twitter-timeline href=/t>Posts by WORD</a></main>",
    "translation pop-up": f"<p>{TEXT[16:]}<p>Thanks<div id=goog-gt-tt><h1>Original text</h1>WORD</div>",
}
CONTENT = {
    "a list of recommended products": f"<p>Cart: €0{TEXT}<div class=recommended>{tiles('Cap', 'WORD')}</div>",
    "a recommended plan": f"{TEXT}<p>Basic €5<div class='plan recommended'>€9 or €90 WORD {links('A', 'B')}</div>",
    "figures marked as a menu": f"{TEXT}<nav>{'<p>Johnson County 116' * 8}<p>WORD 5</nav>",
    "a newsletter's latest issue": f"{TEXT}<div class=newsletter><a href=/1>WORD</a><input type=email></div>",
    "a waiting list": f"<main>{TEXT}<div class=newsletter-signup>Back on WORD<input type=email></div></main>",
    "a form that asks for consent": f"{TEXT}<div>Free on WORD<input><input>I consent<button>Accept</button></div>",
    "header with the title": "<header><h1>Spring fair</h1><p>Opens on WORD</p></header><p>Free entry",
    "header of an entry": f"{TEXT}<article><header><a href=/1>WORD</a></header></article>",
    "header of a section": f"{TEXT}<section><header>WORD</header><p>Details</section>",
    "footer of a card": f"<main>{TEXT}<div class=card-footer><a href=/1>WORD</a></div></main>",
    "footer of an entry": f"{TEXT}<article><p>Lamp<footer>WORD</footer></article>",
    "alert in the header": f"<header><div role=alert>No ferries on WORD</div></header>{MAIN}",
    "state in the header": f"<header><a href=/>Acme</a><p>Outage in WORD</p></header>{MAIN}",
    "notice beside main": f"<div>No collection on WORD</div>{MAIN}",
    "notice with a link": f"<div class=notice>No collection on WORD <a href=/x>Details</a></div>{MAIN}",
    "footer of a card without main": f"{TEXT}<div class=card><p>Lamp<footer>WORD</footer></div>",
    "an open dialog": f"{MAIN}<dialog open>No ferries on WORD <button>OK</button></dialog>",
    "hero": f"{TEXT}<header class=hero>Opens on WORD</header>",
    "a job advertisement": f"<main>{TEXT}<div class=job-advertisement>WORD</div></main>",
    "a planning consent": f"{TEXT}<section id=planning-consent>WORD <a href=/m>More</a></section>",
    "a sidebar with text": f"{MAIN}<div class=sidebar><h2>Key dates</h2><p>WORD</p></div>",
    "content that has a sidebar": f"{TEXT}<div class='content has-sidebar'>{links('Fair', 'WORD')}</div>",
    "social events": f"<main>{TEXT}<div class=social-events>{links('WORD')}</div></main>",
    "section beside main": f"{MAIN}<section><h2>Dates</h2><p>WORD</p><a href=/more>More</a></section>",
    "title outside main": "<div><h1>Spring fair</h1><a href=/>WORD</a></div><main><p>Free entry</main>",
    "buy box": f"{MAIN}<aside><p>€49, ships on WORD</p><button>Buy</button></aside>",
    "note in the text": f"<main>{TEXT}<aside>Not on WORD.</aside></main>",
    "downloads": f"{MAIN}<aside><a href=/list.pdf>WORD</a></aside>",
    "a restaurant's menu": f"{TEXT}<div class=menu><p>WORD soup</p></div>",
    "a menu with links": f"{TEXT}<div class=menu>{links('WORD €4', 'Pie €9', 'Tart €5')}</div>",
    "a name that contains nav": f"{TEXT}<div class=unavailable><button>WORD</button></div>",
    "a share price": f"{TEXT}<div class=share-price>WORD</div>",
    "a cookie policy": f"<main>{TEXT}<div class=cookie-notice><p>We keep WORD. <a href=/>More</a></div></main>",
    "a long cookie policy": f"{TEXT}<div class=CookieNotice>{'<p>We set a cookie.' * 60}<a href=/m>WORD</a></div>",
    "a list of articles": f"<main><h1>Culture</h1><div class=related-articles>{links('Opera', 'WORD')}</div></main>",
    "an index": f"<h1>Notices</h1><nav>{links('Road works', 'WORD')}</nav>",
    "a layout named after its menu": f"<div class=left-menu>{links('Job one', 'WORD')}</div><p>Bye",
    "an unclosed header": f"<header><p>Fernhill{MAIN}<p>WORD",
    "two main elements": f"{MAIN}<main><a href=/>WORD</a></main>",
}


@pytest.mark.parametrize("html", SURROUNDINGS.values(), ids=SURROUNDINGS)
def test_a_change_in_the_surroundings_is_recorded_as_noise(html):
    watch = PageWatch(html)
    result = watch.check(html.replace("WORD", "Gloves"))
    assert result.changes == []
    [noise] = result.ignored
    assert noise.noise_kind == "surroundings"
    assert "Gloves" in noise.new
    told = watch.changes(html.replace("30 days", "14 days"))
    assert "14 days" in told
    assert "Gloves" not in told


@pytest.mark.parametrize("html", SURROUNDINGS.values(), ids=SURROUNDINGS)
def test_whole_page_and_conditions_include_the_surroundings(html):
    assert "Gloves" in PageWatch(html, whole_page=True).changes(html.replace("WORD", "Gloves"))
    watch = PageWatch(html, condition=Condition(test="contains", words=("Gloves",)))
    assert watch.check(html.replace("WORD", "Gloves")).cursor.holds


@pytest.mark.parametrize("html", CONTENT.values(), ids=CONTENT)
def test_content_that_resembles_surroundings_is_compared(html):
    assert "Friday" in PageWatch(html).changes(html.replace("WORD", "Friday"))


def test_new_markup_around_the_same_menu_is_no_change():
    menu = links("Boots", "Coats", "Gloves")
    watch = PageWatch(menu + TEXT)
    assert watch.changes(f"<nav>{menu}</nav>{MAIN}") == ""
    assert watch.changes(menu + TEXT) == ""


def test_the_confirmation_shows_the_content():
    assert PageWatch(SURROUNDINGS["nav"]).baseline.reading.startswith("Returns\n")


def test_new_only_remembers_lines_that_left_the_content():
    page = f"<nav>{links('Home')}</nav><h1>Jobs</h1><p>Cook{{}}".format
    watch = PageWatch(page("<p>Welder"), new_only=True)
    assert watch.changes(page("")) == ""
    assert watch.changes(page("<p>Welder")) == ""
    assert watch.changes(page("<p>Porter")) == " → Porter"


def test_adding_whole_page_needs_no_new_baseline(checker):
    html = SURROUNDINGS["footer"]
    checker.watch("", html)
    checker.edit("whole page")
    assert message_kinds(checker.check(html.replace("WORD", "Gloves"))) == ["confirmation", "alert"]
    checker.edit("main content only")
    assert message_kinds(checker.check(html)) == ["confirmation"]
