import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shared.reading.errors import SourceError
from shared.watches import Condition
from tests.support.pages import URL, page_lines, read_page

DROPS = Condition(test="drops")
HEADING = "<h1>Label printer X200</h1>"


def read_price(html, **clauses):
    return read_page(HEADING + html, condition=DROPS, **clauses)


def json_ld(*entities):
    return "".join(f"<script type='application/ld+json'>{json.dumps(entity)}</script>" for entity in entities)


def product(offers, name="Label printer X200", **fields):
    return {"@type": "Product", "name": name, "offers": offers, **fields}


def offer(amount, **fields):
    return {"@type": "Offer", "price": amount, "priceCurrency": "EUR", **fields}


@pytest.mark.parametrize(
    ("inside", "written", "former"),
    [
        ("1.199,-&nbsp;€", "1.199,- €", None),
        ("<del>299,00 €</del> <ins>239,00 €</ins>", "239,00 €", "299,00 €"),
        ("239 €<s>299 €</s>", "239 €", "299 €"),
        ("<span style='text-decoration: line-through'>$299</span>$239", "$239", "$299"),
        ("<span class=price--old>299 €</span><span class=font-bold>239 €</span>", "239 €", "299 €"),
        ("<span class=compareAtPrice>$299</span><span>$239</span>", "$239", "$299"),
        ("<span class=regular-price>$299</span><span class=special-price>$239</span>", "$239", "$299"),
        ("<span class=regular-price>$299</span>", "$299", None),
        ("<span class=regular-price>$299</span> <span>Save $20</span>", "$299", None),
        ("<span class='price is-old'>$299</span><span class='price text-s'>$239</span>", "$239", "$299"),
        ("<span class=unit-price>$299</span>", "$299", None),
        ("<span class='has-old-price before:block'>$239</span>", "$239", None),
        ("<div class=compare><s>$299</s> $239</div>", "$239", "$299"),
        ("<span>UVP</span><span>299 €</span><span>nur</span><span>239 €</span>", "239 €", "299 €"),
        ("$12<sup>99</sup>", "$12.99", None),
        ("<sup>$</sup>1,299<sup>.99</sup>", "$1,299.99", None),
        ("1.299<sup>99</sup> €", "1.299,99 €", None),
        ("1 299 €<sup>99</sup>", "1 299,99 €", None),
        ("249 €<sup>1</sup>", "249 €", None),
        ("24,90<sup>12</sup>", "24,90", None),
        ("<span>12</span>\n<span>,</span>\n<span>99</span>\n<span>€</span>", "12,99 €", None),
        ("<div>$</div><div>12</div><div class=cents>99</div>", "$12.99", None),
        ("<span>$12</span><span>99</span>", "$12.99", None),
        ("<b>1</b>99 €", "199 €", None),
        ("<span>$249</span><span>20% off</span>", "$249", None),
        ("<span>249 €</span><span>12 left</span>", "249 €", None),
        ("<span>$249</span> <span>12</span> reviews", "$249", None),
        (
            "<span class=a-offscreen>$19.99</span><span aria-hidden=true><span>$</span>"
            "<span>19<span>.</span></span><span class=a-price-fraction>99</span></span>",
            "$19.99",
            None,
        ),
        ("<span class=sr-only>19 dollars and 99 cents</span><span>$19<sup>99</sup></span>", "$19.99", None),
        ("2,49 € <small>(4,98 €/kg)</small>", "2,49 €", None),
        ("49 € <small>(9 €/m<sup>2</sup>)</small>", "49 €", None),
        ("499 €<div>oder ab 49 €/Monat</div><div class=saving>20 €</div>", "499 €", None),
        ("<span hidden>1 €</span>249", "249", None),
    ],
)
def test_a_selected_price_is_the_current_one(inside, written, former):
    result = read_price(f"<div class=price>{inside}</div>", select=".price")
    assert result.amount.written == written
    assert result.summary == (f"{written} (the crossed-out price is {former})" if former else written)


def test_only_the_amount_is_stored():
    html = "<p class=price>1.299,00 € <small>12 people are viewing this</small>"
    assert page_lines(html, select=".price", condition=DROPS) == ["1.299,00 €"]
    assert read_price(html, select=".price").amount.number == 1299


def test_a_crossed_out_price_is_skipped_unless_it_is_selected():
    html = "<del><span class=amount>299 €</span></del><ins><span class=amount>239 €</span></ins>"
    assert read_price(html, select=".amount").summary == "239 € (the crossed-out price is 299 €)"
    assert read_price(html, select="del .amount").summary == "299 €"


def test_a_monthly_price_keeps_its_unit():
    assert read_price("<p class=price>ab 49 €/Monat", select=".price").amount.per == "month"
    assert (
        read_price("<p class=price><span class=financing>ab 49 €/Monat</span>", select=".financing").amount.per
        == "month"
    )


def test_numbers_that_are_not_prices_can_be_watched_too():
    html = "<p id=queue>0 waiting<p id=heat>−3,5 °C</p><meta name=load content=1.250>"
    selectors = ("#queue", "#heat", "meta", "//meta/@content", "count(//p) div 16")
    assert [read_price(html, select=selector).amount.number for selector in selectors] == [0, -3.5, 1.25, 1.25, 0.125]


@pytest.mark.parametrize(
    ("inside", "cause"),
    [
        ("Preis auf Anfrage", "no current price in “Preis auf Anfrage”"),
        ("<del>299 €</del> Sold out", "only a crossed-out price"),
        ("<span class=list-price>299 €</span> Preis auf Anfrage", "no current price"),
        ("Only 3 left", "no current price"),
        ("0,00 €", "placeholder for a missing price"),
        ("299 € 239 €", "several amounts.*Select less"),
        ("Ships in several days", r"no current price in “Ships in several days”\.$"),
        ("", "in browser"),
    ],
)
def test_a_missing_or_ambiguous_price_is_a_failure(inside, cause):
    with pytest.raises(SourceError, match=cause):
        read_price(f"<p class=price>{inside}</p>", select=".price")


FORMER_PRICE = {"@type": "UnitPriceSpecification", "priceType": "https://schema.org/StrikethroughPrice", "price": 299}
TONER = product(offer(49), "Toner")
MICRODATA = """<div itemscope itemtype="https://schema.org/Product">
<div itemprop=isRelatedTo itemscope itemtype="https://schema.org/Product"><meta itemprop=price content=49></div>
<div itemprop=offers itemscope itemtype="https://schema.org/Offer">
<meta itemprop=priceCurrency content=EUR>{}</div></div>"""


@pytest.mark.parametrize(
    ("html", "number"),
    [
        (json_ld(product(offer("1299.000"))), "1299"),
        (json_ld(product(offer("129.000"))) + "<p>129,00 €", "129"),
        (json_ld(product(offer("1.299"))) + "<p>1.299 €", "1299"),
        (json_ld(product(offer("1.299,00"))), "1299"),
        (json_ld(product(offer(19.9))), "19.9"),
        (
            json_ld(product({"@type": "AggregateOffer", "lowPrice": 239, "highPrice": 299, "priceCurrency": "EUR"})),
            "239",
        ),
        (json_ld(product([offer(259), offer(249), offer(9, availability="https://schema.org/OutOfStock")])), "249"),
        (json_ld(product([offer(259, url=URL), offer(249, url=f"{URL}?variant=2")])), "259"),
        (json_ld(product(offer(None, priceSpecification=[FORMER_PRICE, {"price": "239"}]))), "239"),
        (json_ld({"@graph": [TONER, product({"@id": "#o"}), offer(249, **{"@id": "#o"})]}), "249"),
        (json_ld(TONER, [product(offer(249), isRelatedTo=[TONER])]), "249"),
        (json_ld({"@type": "ProductGroup", "hasVariant": [product(offer(259)), product(offer(249))]}), "249"),
        (json_ld({"@type": "WebPage", "mainEntity": product(offer(249))}, {"itemListElement": [TONER]}), "249"),
        (json_ld(product(offer(249))).replace("}}", "},};") + "<script type=application/ld+json>{</script>", "249"),
        (json_ld(product(offer(299))) + "<p class=price><s>299 €</s> 239 €", "239"),
        (json_ld(product(offer(0))) + "<p class=price>249 €", "249"),
        (json_ld(TONER) + "<p class=price>249 €<div class=related><p class=price>49 €", "249"),
        (MICRODATA.format("<span itemprop=price content=1299.000>1.299</span>"), "1299"),
        (MICRODATA.format("<s itemprop=price>1.499</s><span itemprop=price>1.299</span>"), "1299"),
        ("<p typeof=schema:Offer><i property=schema:price content=249></i><i property=priceCurrency>EUR</i>", "249"),
        (
            "<meta property=product:price:amount content=249.000><meta property=product:price:currency content=EUR>",
            "249",
        ),
        (
            "<header><span class=price>0 €</span></header><p class=price>249 €<div class=related><p class=price>9 €",
            "249",
        ),
        ("<p>Now 249 €, free shipping over 50 €. 12 people are viewing this.", "249"),
    ],
    ids=lambda value: value[-60:],
)
def test_a_price_is_found_without_a_selector(html, number):
    amount = read_price(html).amount
    assert amount.number == Decimal(number)
    assert amount.currency == "EUR"


def test_a_price_from_structured_data_is_shown_as_the_page_displays_it():
    shown = "<p class=price><del>1.499,00 €</del> 1.349,00 €</p>"
    assert (
        read_price(json_ld(product(offer("1349.00"))) + shown).summary
        == "1.349,00 € (the crossed-out price is 1.499,00 €)"
    )
    stated = json_ld(product(offer(239, priceSpecification=FORMER_PRICE)))
    assert read_price(stated).summary == "239 EUR (the crossed-out price is 299 EUR)"
    assert read_price(json_ld(product(offer(49))) + "<p>ab 49 €/Monat").amount.per == "month"


def test_a_price_from_structured_data_needs_no_javascript():
    assert read_page(json_ld(product(offer(249))) + "<div id=root></div>", condition=DROPS).amount.number == 249


@pytest.mark.parametrize(
    ("html", "cause"),
    [
        (json_ld(product(offer("0.00"))) + "<p>Toner: 49 €", "gives none, or 0"),
        (json_ld(product(None), TONER) + "<p>Toner: 49 €", "gives none, or 0"),
        (json_ld(product(offer(249))) + "<p class=price>Preis auf Anfrage", "gives no price"),
        (json_ld(TONER) + "<p>Preis auf Anfrage<p>Toner: 49 €", "gives no price"),
        ("<p>Preis auf Anfrage<p class=price>49 €", "gives no price"),
        (json_ld(TONER, product(offer(9), "Tape")) + "<p>Our range", "Add `select"),
        ("<p class=price>249 €<p class=price>49 €", "several amounts.*Add `select"),
        ("<p>249 €<p>49 €", "Add `select"),
        ("<p>Ships in 3 days", "Add `select"),
        ("<p>Sold out<aside>Toner 49 €</aside>", "Add `select"),
    ],
    ids=lambda value: value[-40:],
)
def test_no_price_is_guessed(html, cause):
    with pytest.raises(SourceError, match=cause) as raised:
        read_price(html)
    assert raised.value.permanent


KEYS = st.sampled_from("@type @id @graph offers price lowPrice priceSpecification priceCurrency name url".split())
LEAVES = st.none() | st.booleans() | st.floats() | st.sampled_from(["Product", "Offer", "#a", "-1", "\ud800", "//["])


@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12))
def test_junk_in_the_structured_data_does_not_affect_the_price(junk):
    assert read_price(json_ld(junk, product([junk, offer(249, url=URL)]))).amount.number == 249


@pytest.mark.parametrize(
    ("inside", "number"),
    [
        ("<b>249€</b><i>3 left</i>", "249"),
        ("<strong>249 €</strong><em>12 reviews</em>", "249"),
        ("<b>12€</b>99", "12.99"),
        ("249 € 4.75 stars", "249"),
        ("1万2800円", "12800"),
        ("De R$ 300 por R$ 249", "249"),
        ("Prix conseillé 300 € 249 €", "249"),
    ],
)
def test_a_neighbouring_number_is_not_the_price(inside, number):
    assert read_price(f"<div id=x>{inside}</div>", select="#x").amount.number == Decimal(number)


def test_a_count_in_the_place_of_a_price_is_no_drop(checker):
    checker.watch('select "#x" when below 100', "<p id=x>249 €")
    for words in "Only 3 left", "Retour dans 3 semaines":
        assert checker.check(f"<p id=x>{words}") == []
    assert checker.outcomes == ["baseline", "failed", "failed"]
    [alert] = checker.check("<p id=x>Now 89")
    assert [(change.old, change.new) for change in alert.changes] == [("249 €", "89")]


def meta(amount):
    return f"<meta property=product:price:amount content={amount}><meta property=product:price:currency content=EUR>"


BUTTON = "<button>Add to basket</button>"
TILES = "".join(f"<li><a href=/p/{n}>Label tape {n}</a> <span class=price>{n} €</span>{BUTTON}" for n in (9, 12))


@pytest.mark.parametrize(
    "html",
    [
        meta(24900) + "<p class=price>249,00 €",
        meta("209.2437") + "<p class=price>249,00 €",
        meta("248.996") + "<p>249,00 €",
        meta(299) + "<p>UVP 299 €<p>249 €",
        meta("209.24") + "<p class=price>209,24 € zzgl. MwSt.<p class=price>249,00 € inkl. MwSt.",
        meta(150) + "<p class=price>249 €<p>Starting bid<p>150 €",
        json_ld(product([offer(199), offer(249)])) + f"<p class=price>249 €</p>{BUTTON}",
        json_ld(product([offer(249), offer(199, itemCondition="UsedCondition")])) + "<p>Used: 199 €<p>New: 249 €",
        "<p class=price>Used: 199 €<p class=price>New: 249 €",
        "<p class=price-net>209,24 €<p class=price-gross>249,00 €",
        "<p class=price>249 €<p>Members: <span class=price>199 €</span>",
        "<p class=price>249 lekë",
        "<p><b class=price>249,00 zł</b> brutto <b class=price>202,44 zł</b> netto",
        "<p class=price>226円（税抜）<p class=price>249円（税込）",
        "<p class=price>249 zł<p>Najniższa cena z 30 dni przed obniżką: <b class=price>199 zł</b>",
        "<p class=price>249 € Prix le plus bas des 30 derniers jours : 199 €",
        f"<p class=price>$249</p><label><input type=checkbox>Care plan <b class=price>$19</b></label>{BUTTON}",
        "<p class=priceold>299 €<p class=pricenew>249 €",
        "<p><span>311 €</span> <span>249 €</span> <span>-20%</span>",
        "<dl><dt>List price:<dd>299 €<dt>Price:<dd>249 €<dt>Shipping:<dd>5 €</dl>",
        "<div class=price><div>249,</div><div>00</div><div>€</div></div>",
        "<p class=price><span>€249</span></p><p><a href=/sellers><span class=price>3 offers from €199</span></a>",
        f"<p class=price>249 €</p>{BUTTON}<ul>{TILES}</ul>",
        f"<ul>{TILES}</ul><p class=price>249 €</p>{BUTTON}",
        f"<p class=price>249 €<p class=warranty-price>19 €</p>{BUTTON}",
    ],
    ids=lambda html: html[-70:],
)
def test_the_price_is_the_one_that_a_visitor_is_asked_to_pay(html):
    assert read_price(html).amount.number == 249


@pytest.mark.parametrize(
    "html",
    [
        f"<ul>{TILES}</ul>",
        "<p>Agotado<h2>Te puede interesar</h2><p>Cinta <span class=precio>9 €</span>",
        "<h2>Kolla också</h2><div><a href=/p/2><img src=2.png></a><span class=pris>9 €</span></div>",
        "<a href=/p/2>Label tape <span class=price>9 €</span></a>",
        meta(299) + "<p class=price><s>299 €</s>",
    ],
    ids=lambda html: html[-50:],
)
def test_the_price_of_something_else_is_not_taken(html):
    with pytest.raises(SourceError, match="no price was found"):
        read_price(html)


def test_the_products_heading_need_not_be_the_first_or_an_h1():
    html = "<title>Label printer X200 | Shop</title><h1>Shop</h1><p class=price>9 €<h2>Label printer X200</h2>"
    assert read_page(f"{html}<p class=price>249 €</p>{BUTTON}", condition=DROPS).amount.number == 249


@pytest.mark.parametrize(
    ("html", "number"),
    [
        ("<p class=price>1.299 €", "1299"),
        ("<p class=price>$1,299", "1299"),
        ("<p class=price>1,799 €", "1.799"),
        (meta("1.799") + "<p class=price>1,799 €", "1.799"),
        (meta("1.7990") + "<p class=price>€1.799", "1.799"),
        (meta("1799") + "<p class=price>1,799 €", "1799"),
        ("<p class=price>$3.499<footer>Car wash $7.50</footer>", "3.499"),
        ("<p class=price>($19.99)", "19.99"),
    ],
)
def test_the_page_settles_how_its_price_is_read(html, number):
    assert read_price(html).amount.number == Decimal(number)


@pytest.mark.parametrize(
    ("inside", "number"),
    [
        ("1,79<sup>9</sup> €", "1.799"),
        ("<span>$3.49</span><sup>9/10</sup>", "3.499"),
        ("1.79<span class=sup>9</span>", "1.799"),
        ("1,79⁹ €/l", "1.799"),
        ("1,79<sup>1</sup> €", "1.79"),
        ("21,79<sup>9</sup> €", "21.79"),
    ],
)
@pytest.mark.parametrize("select", [None, ".price"])
def test_a_raised_nine_is_part_of_the_price_of_fuel(inside, number, select):
    assert read_price(f"<p class=price>{inside}</p>", select=select).amount.number == Decimal(number)


def test_brackets_mean_a_negative_number_unless_they_hold_a_price_or_a_count():
    html = "<p id=balance>(250.00)<p id=price>($19.99)<p id=reviews>(12)<p id=share>(45.2%)"
    assert read_price(html, select="#share").amount.number == Decimal("45.2")
    assert read_price(html, select="#balance").amount.number == -250
    assert read_price(html, select="#price").amount.number == Decimal("19.99")
    assert read_price(html, select="#reviews").amount.number == 12


@pytest.mark.parametrize(
    ("html", "is_available"),
    [
        (json_ld(product(offer(249, availability="https://schema.org/OutOfStock"))), False),
        ("<p>Ausverkauft", False),
        ("<p>Sold out</p><button disabled>Add to cart</button>", False),
        (f"<p>Sold out</p>{BUTTON}", True),
        ("<ul><li>S (sold out)<li>M</ul>", True),
        ("<h2>Accessories</h2><p>Sold out", True),
    ],
)
@pytest.mark.parametrize("select", [None, ".price"])
def test_it_is_known_whether_the_product_can_be_bought(html, is_available, select):
    assert read_price(f"<p class=price>249 €</p>{html}", select=select).product.is_available == is_available


PROSE = "<p>" + "A sturdy printer for the labels of a small office. " * 5
BUY = "<button>Add to cart</button>"


@pytest.mark.parametrize(
    "html",
    [
        "<p>One-time purchase<p class=price>40,00 €<p>Subscribe and save<p class=price>32,00 €<p>Save 20%",
        "<li class=price><span class=price-old-live>40.00€</span><li class=price-tax>Brez DDV: <span>32.79€</span>",
        f"{json_ld(product(offer('40')))}{PROSE}<p>ab 9 €",
        "<div><button>-</button> <button>+</button> <span class=price>40,00 €</span></div>",
        "<p>40,00 €<div><span>Shipping</span> <span class=price>4,90 €</span> <button>Details</button></div>",
        f"{json_ld(product(offer('40')))}<p>40,00 €<p>Matching shade <span class=offer-price>19,00 €</span></p>{BUY}",
        f"{json_ld(product(offer('40')))}<p class=regular-price>40,00 €<p>Spare bulb<p class=special-price>2,00 €",
        f"{json_ld(product(offer('40')))}{PROSE}<p>Matching shade: 29 €",
        f"{json_ld(product(offer('40')))}{BUY}<p>Over 80 € enjoy<p>free shipping",
        f"{json_ld(product(offer('20')))}<select><option>L - 40,00 €<option>S - 20,00 €</select>{BUY}",
        "<p class=pricePerUnit>40,00 €</p><p class=pricePerMeasure>8,00 €</p>",
        "<button>Add to cart <span>40,00 €</span></button>",
        "<div role=dialog aria-hidden=true><p class=new-price>19,00 €</div><p>40,00 €",
        "<p class=price-and-saving><span class=price>40,00 €</span>",
        "<p class=price>40,00 €<p><span class='price bnpl-badge'>10,00 €</span> × 4",
        "<p class=price-standard>499,00 €<p class=price-sales>40,00 €",
        "<p class=current-price>40,000 DT<p class=regular-price>49,000 DT",
        f"{json_ld(product(offer('1')))}<p class=price>40,00 €</p><select><option>40 €<option>1 €</select>{BUY}",
        f"{json_ld(product(offer('40', priceCurrency='RUR')))}<p>68 ₽<p>40 ₽",
    ],
    ids=range(19),
)
def test_a_lower_or_higher_amount_nearby_is_not_the_price(html):
    assert read_price(html).amount.number == 40


@pytest.mark.parametrize(
    "html", [f"<p>Price: 35,00 €{HEADING}", f"{HEADING}{PROSE}<p>ab 35,00 €", f"{HEADING}<p>Gift cards: 35,00 €{BUY}"]
)
def test_data_that_a_likely_shown_price_contradicts_is_not_believed(html):
    with pytest.raises(SourceError, match="the page shows “35,00 €”, but its data says 40 EUR"):
        read_page(json_ld(product(offer("40"))) + html, condition=DROPS)


@pytest.mark.parametrize(
    "html",
    [
        "<p>Lieferung Mi. 30. August - Fr. 01. September",
        f"{PROSE * 8}<p>Unter 10 €",
        "<p>1000 W<p class=list-price>92,99 €<p>1500 W<p class=list-price>87,63 €",
    ],
    ids=["a Friday", "far away", "two variants"],
)
def test_an_unlikely_amount_is_not_taken_for_want_of_a_better_one(html):
    with pytest.raises(SourceError, match="no price was found"):
        read_price(html)
