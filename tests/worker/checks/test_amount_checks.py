from datetime import UTC, datetime
from decimal import Decimal

import pytest

from bot.grammar.parser import parse_sentence
from bot.grammar.writer import format_condition
from shared.reading.amounts import Amount
from shared.reading.changes import expand_excerpts
from shared.reading.errors import SourceError
from shared.watches import Spec
from worker.checks.evaluate import evaluate_check
from worker.checks.state import Cursor
from worker.checks.triggers import evaluate_trigger
from worker.web.client import Document

URL = "https://shop.example.com/lamp"
NOW = datetime(2027, 3, 22, 9, tzinfo=UTC)


class Watch:
    def __init__(self, clauses, cursor=None):
        self.spec = Spec(source=URL, **parse_sentence(f"{URL} {clauses}", NOW, "UTC", escaped=False).clauses)
        self.cursor = cursor

    def check(self, body, url=URL):
        """Return the old and new text of each reported change."""
        kind = "text/html" if body.startswith("<") else "text/plain"
        document = Document(url, 200, {"content-type": f"{kind}; charset=utf-8"}, body.encode())
        self.result = evaluate_check(self.spec, self.cursor, document, list, NOW)
        trigger = evaluate_trigger(self.spec, self.cursor, self.result, self.result.reading or "", NOW)
        self.cursor = trigger.cursor
        return [(change.old, change.new) for change in trigger.changes or []]


def page(price, stated=None, name="Desk lamp", rest=""):
    data = f"<meta property=og:price:amount content={stated}><meta property=og:price:currency content=EUR>"
    return f"<html>{data if stated else ''}<h1>{name}</h1><p class=price>{price}</p>{rest}"


def test_a_rate_that_loses_a_digit_is_still_a_rate():
    watch = Watch("when above 1.20")
    assert watch.check("1.0849") == []
    assert watch.check("1.085") == []
    assert watch.check("1.205") == [("1.085", "1.205")]


def test_the_other_cells_of_a_table_settle_a_number():
    document = Document(URL, 200, {"content-type": "text/csv"}, b"Pair;Rate;Fee\nEURUSD;1,085;0,25\n")
    result = evaluate_check(Watch("select Rate when drops").spec, None, document, list, NOW)
    assert result.cursor.amount.number == Decimal("1.085")


def test_a_number_that_nothing_settles_fails_the_check():
    with pytest.raises(SourceError, match=r"may be 1\.0850 or 1085"):
        Watch("when drops").check("1.085")


@pytest.mark.parametrize(
    ("clauses", "first", "second", "limit"),
    [
        ("when above 1.085", "1.0849", "1.0851", "1.0850"),
        ("when below 1,799 €", "1,849 €", "1,789 €", "1.7990"),
        ("when below 1.299", "1.349,00 €", "1.249,00 €", "1299"),
        ("when above 1.250", "5", "1300", "1250"),
        ("when below 1.299", "1.349", "1.249", "1299"),
    ],
)
def test_the_source_settles_an_ambiguous_limit(clauses, first, second, limit):
    watch = Watch(clauses)
    watch.check(first)
    assert not watch.cursor.holds
    assert watch.result.reading.endswith(f"(the limit is read as {limit})")
    assert watch.check(second)
    assert Watch(" ".join(format_condition(watch.spec.condition))).spec == watch.spec


def test_other_limits_are_stored_as_before():
    assert "ambiguous" not in Watch("when below 1,500").spec.model_dump_json()


def test_an_alert_has_remarks_that_a_call_leaves_out():
    watch = Watch("when drops")
    watch.check(page("1.299 €"))
    assert watch.check(page("1.199 €", rest="<p>Sold out")) == [
        ("1.299 € (read as 1299)", "1.199 € (read as 1199) (out of stock)")
    ]
    assert [(change.old, change.new) for change in expand_excerpts(watch.result.changes)] == [("1.299 €", "1.199 €")]


@pytest.mark.parametrize("select", ["", "select .price"])
def test_another_products_price_is_no_drop(select):
    watch = Watch(f"{select} when drops")
    watch.check(page("89 €"))
    with pytest.raises(SourceError, match=r"“Bulb” instead of “Desk lamp”.*create the watch again"):
        watch.check(page("9 €", name="Bulb"), url="https://shop.example.com/bulb")
    assert watch.check(page("79 €"), url="https://shop.example.com/desk-lamp") == [("89 €", "79 €")]


def test_a_fee_that_is_left_when_the_price_goes_is_no_drop():
    watch = Watch("when drops")
    fee = f"<p>{'A bright lamp. ' * 10}<p>Gift wrap <b>4 €</b>"
    watch.check(page("89 €", rest=fee))
    with pytest.raises(SourceError, match="no longer where it was"):
        watch.check(page("", rest=fee))
    assert watch.check(page("<s>89 €</s> <ins>79 €</ins>", rest=fee)) == [("89 €", "79 €")]


@pytest.mark.parametrize(
    "rest",
    [
        "<p>Ei saatavilla<div><a href=/2>Kettle</a><p class=price>19 €</div>",
        "<p>Ei saatavilla<div><p class=price>19 €</p><a href=/2>Desk lamp Mini</a></div>",
        "<p>Ei saatavilla<h2>Katso myös</h2><p>Kettle<p class=price>19 €",
        "<p>Shipping costs <span class=price>4,90 €</span>",
        "<p>Refurbished<p class=price>59 €",
        "<p class=price>10–20 €",
        "<p class=price>59 €<p>Zustand: Gebraucht",
        "<p>Sold out<div>Shade <b class=price>45 €</b></div>",
        "<p>Order a sample for 2 €</p><button>Add to cart</button>",
        "<p class=price>0,99 €",
        "<p><sup class=price>90</sup>",
    ],
)
def test_what_takes_the_place_of_a_price_is_no_drop(rest):
    watch = Watch("when drops")
    watch.check(page("89 €"))
    with pytest.raises(SourceError):
        watch.check(page("", rest=rest))


def test_data_that_now_describes_another_product_is_no_drop():
    data = """<script type=application/ld+json>{"@type": "Product", "name": "%s", "offers": {"price": %d}}</script>"""
    watch = Watch("when drops")
    watch.check(page("89 €", rest=data % ("Desk lamp", 89)))
    with pytest.raises(SourceError, match="Desk lamp Mini"):
        watch.check(page("", rest=data % ("Desk lamp Mini", 19)))


def test_other_data_that_is_left_when_the_price_goes_is_no_drop():
    data = """<script type=application/ld+json>{"@type": "Product", "offers": {"price": "%s"}}</script>"""
    watch = Watch("when drops")
    watch.check(page("60 €", 50, rest=data % 60))
    with pytest.raises(SourceError, match="no longer where it was"):
        watch.check(page("", 50, rest=data % ""))
    assert watch.check(page("", 50, rest=data % 55))


@pytest.mark.parametrize(
    "reduced", [page("<s>89 €</s> 2 €"), page("2 €", 2), page("<s>89 €</s> 59 €", name="Winter bargain: our lamp")]
)
def test_a_drop_that_the_page_confirms_is_told_however_unlikely(reduced):
    watch = Watch("when drops")
    watch.check(page("89 €"))
    assert watch.check(reduced)


def test_an_unrounded_price_in_the_data_is_no_drop():
    watch = Watch("when drops")
    watch.check(page("212,38 €", "212.376001"))
    assert watch.check(page("", "212.376001")) == []


def test_selling_out_at_the_same_price_is_no_alert():
    watch = Watch("when drops")
    watch.check(page("89 €"))
    assert watch.check(page("89 €", rest="<p>Sold out")) == []
    assert [(change.old, change.new) for change in watch.result.changes] == [("89 €", "89 € (out of stock)")]


def upgraded(clauses, number, written, currency="EUR", holds=False):
    """Return a watch whose last amount was stored by reader version 1."""
    amount = Amount(number=Decimal(number), currency=currency, written=written)
    return Watch(clauses, Cursor(kind="page", reader_version=1, amount=amount, holds=holds, fired=holds))


@pytest.mark.parametrize(
    ("stored", "same", "higher", "lower"),
    [
        (("17900", "17900 EUR"), page("179,00 €", 17900), page("189,00 €", 18900), page("139,00 €", 13900)),
        (("42", "42.0000 EUR"), page("44,94 €", "42.0000"), page("46,01 €", "43.0000"), page("43,87 €", "41.0000")),
        (("21.852", "21.852 EUR"), page("21,85 €", "21.852"), page("22 €", 22), page("21,80 €", "21.801")),
        (("1799", "1,799 €"), page("1,799 €"), page("1,809 €"), page("1,789 €")),
        (("1.79", "1,79 €"), page("1,79<sup>9</sup> €"), page("1,80<sup>9</sup> €"), page("1,78<sup>9</sup> €")),
        (("1085", "1.085", None), page("1.0850"), page("1.09"), page("1.08")),
        (("100", "100,00 €"), page("100,00 €", 100), page("110,00 €", 110), page("<s>100,00 €</s> 80,00 €", 100)),
    ],
    ids=["cents", "net", "unrounded", "fuel", "raised nine", "rate", "sale"],
)
def test_after_an_upgrade_only_a_real_drop_is_told(stored, same, higher, lower):
    assert upgraded("when drops", *stored, holds=True).check(same) == []
    assert upgraded("when drops", *stored, holds=True).check(higher) == []
    assert upgraded("when drops", *stored, holds=True).check(lower)


def test_a_price_that_was_probably_misread_before_an_upgrade_gets_a_notice_and_no_alert():
    html = page("<s>100,00 €</s> 80,00 €", 100, rest="<h2>Bulbs</h2><a href=/bulb class=price>5,00 €</a>")
    watch = upgraded("when drops", "100", "100,00 €", holds=True)
    assert watch.check(html) == []
    assert "now reads 80,00 € in place of 100,00 €" in watch.result.remark
    assert watch.check(html.replace("80", "70")) == [("80,00 €", "70,00 €")]


@pytest.mark.parametrize(
    "html",
    [
        page("80,00 €", 80, rest="<p>Free shipping over 100,00 €"),
        page("80,00 €", rest="<div class=related><p class=price>100,00 €</div>"),
        page("<s>100,00 €</s> 80,00 €", 100, rest="<div class=related><p class=price>5,00 €</div>"),
    ],
    ids=range(3),
)
def test_a_drop_at_an_upgrade_is_told_although_the_old_price_is_still_on_the_page(html):
    assert upgraded("when drops", "100", "100,00 €", holds=True).check(html) == [("100,00 €", "80,00 €")]


def test_a_limit_that_the_corrected_amount_already_met_gets_a_notice_and_no_alert():
    watch = upgraded("when below 150", "13900", "13900 EUR")
    assert watch.check(page("139,00 €", 13900)) == []
    assert "already met" in watch.result.remark
    assert watch.check(page("139,00 €", 13900, rest="<p>New")) == []


def test_a_limit_that_only_the_net_price_had_met_is_told_when_the_price_meets_it():
    watch = upgraded("when below 40", "39", "39.0000 EUR", holds=True)
    assert watch.check(page("38,52 €", "36.0000")) == [("41.73 EUR", "38,52 €")]
