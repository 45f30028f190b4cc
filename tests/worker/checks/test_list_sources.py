"""The list clauses on CSV files, feeds, calendars, XML, pages and text."""

import pytest

from shared.reading.errors import SourceError
from tests.support.lists import ListWatch

BOTH = "when added or removed"
CSV = {"media_type": "text/csv"}
XML = {"media_type": "application/xml"}
HTML = {"media_type": "text/html"}
STOCK = "SKU,Product Name,Price,Stock\nA1,Tea,4.50,3\nB2,Coffee,9.00,0\n"


def test_csv_rows_are_filtered_and_shown_by_their_columns():
    watch = ListWatch('where stock > 0 show "product name", "price"', STOCK, arguments={"a": "${item.sku}"}, **CSV)
    added, edited = watch.check("SKU,Product Name,Price,Stock\nB2,Coffee,9.00,5\nA1,Tea,4.80,2\n")
    assert (added.title, added.new) == ("Coffee", "price: 9.00")
    assert added.fields == {"sku": "B2"}
    assert (edited.old, edited.new) == ("price: 4.50", "price: 4.80")


def test_a_csv_file_with_only_its_header_is_an_empty_list_with_known_columns():
    header = "SKU,Product Name,Price,Stock\n"
    watch = ListWatch(f"where stock > 0 {BOTH}", header, **CSV)
    assert watch.told(STOCK) == ["+A1 Tea"]
    assert watch.told(header) == ["-A1 Tea"]
    with pytest.raises(SourceError, match="Did you mean “Stock”"):
        ListWatch("where stok > 0", header, **CSV)


def test_a_column_of_the_row_that_matches_is_compared():
    watch = ListWatch('select "Price" where sku is "B2" when below 8', STOCK, **CSV)
    assert [change.new for change in watch.check(STOCK.replace("9.00", "7.50"))] == ["7.50"]


@pytest.mark.parametrize("price", ["$1,299.00", "1.299,00 €", "1 299,00", "1299 EUR", "1,299.5"])
def test_where_compares_amounts_as_they_are_written(price):
    watch = ListWatch("where price > 1200 and price < 1300", f'Name,Price\nA,"{price}"\nB,"9,50"\n', **CSV)
    assert "of which 1 matches" in watch.result.reading


def feed(*numbers, dated=True, title="Post"):
    entries = "".join(
        f"<item><title>{title} {n}</title><link>https://news.example/{n}</link><description>Text {n}</description>"
        f"<category>{'Odd' if n % 2 else 'Even'}</category><author>Ada</author>"
        + (f"<pubDate>{n} Mar 2027 08:00:00 GMT</pubDate>" if dated else "")
        + "</item>"
        for n in numbers
    )
    return f'<rss version="2.0"><channel><title>News</title>{entries}</channel></rss>'


def test_feed_entries_have_fields():
    clauses = 'where category is "Odd" and description contains "text"'
    watch = ListWatch(clauses, feed(1), arguments={"a": "${item.author} ${item.date}"}, **XML)
    [change] = watch.check(feed(3, 2, 1))
    assert (change.title, change.new, change.link) == ("Post 3", "Text 3", "https://news.example/3")
    assert change.fields == {"author": "Ada", "date": "2027-03-03T08:00:00"}
    assert watch.told(feed(2, 1, title="Edited")) == []


@pytest.mark.parametrize("dated", [True, False])
def test_an_entry_that_scrolls_out_of_a_feed_is_not_gone(dated):
    watch = ListWatch(BOTH, feed(3, 2, 1, dated=dated), **XML)
    assert watch.told(feed(4, 3, 2, dated=dated)) == ["+Post 4"]
    assert watch.told(feed(4, 2, 1, dated=dated)) == ["-Post 3"]
    assert watch.told(feed(4, 3, 2, 1, dated=dated)) == ["+Post 3"]
    assert watch.told(feed(7, 6, 5, dated=dated)) == ["+Post 7", "+Post 6", "+Post 5"]
    assert len(watch.told(feed(dated=dated))) == 3


def calendar(*events):
    blocks = (
        f"BEGIN:VEVENT\nUID:{title}\nSUMMARY:{title}\nDTSTART:{day}T100000Z\nLOCATION:{place}\nEND:VEVENT\n"
        for title, day, place in events
    )
    return f"BEGIN:VCALENDAR\n{''.join(blocks)}END:VCALENDAR\n"


def test_calendar_events_have_fields_and_a_past_one_is_not_gone():
    past, talk = ("Past", "20270101", "Berlin"), ("Talk", "20270501", "Berlin")
    watch = ListWatch(
        f'where location is "Berlin" and start > 2026-12-31 {BOTH}', calendar(past, talk), media_type="text/calendar"
    )
    assert watch.told(calendar(("Talk", "20270502", "Berlin"), ("Fair", "20270601", "Paris"))) == []
    assert watch.told(calendar(("Fair", "20270601", "Berlin"))) == ["+Fair", "-Talk"]


def test_a_calendar_keeps_its_own_wording_for_edits():
    watch = ListWatch(
        'where location is "Berlin"', calendar(("Talk", "20270501", "Berlin")), media_type="text/calendar"
    )
    [change] = watch.check(calendar(("Talk", "20270502", "Berlin")))
    assert change.new.startswith("Moved to")


def orders(*states):
    rows = "".join(f'<order id="{n}"><name>Order {n}</name><state>{state}</state></order>' for n, state in states)
    return f'<?xml version="1.0"?><export xmlns="urn:x"><created>today</created><orders>{rows}</orders></export>'


@pytest.mark.parametrize("clauses", ['where state is "open"', 'select "orders" where state is "open"', ""])
@pytest.mark.parametrize("first", [(), ((1, "open"),)])
def test_xml_records_are_found(clauses, first):
    watch = ListWatch(f"{clauses} {BOTH}", orders(*first), **XML)
    watch.check(orders((1, "open")))
    assert watch.told(orders((2, "open"), (1, "open"))) == ["+Order 2"]
    assert watch.told(orders((2, "open"))) == ["-Order 1"]
    assert watch.told(orders()) == ["-Order 2"]


def test_selected_xml_elements_may_all_go():
    watch = ListWatch(f'select "order" where @id > 0 {BOTH}', orders((1, "open")), **XML)
    assert watch.told(orders()) == ["-Order 1"]


def page(content):
    intro = "<h1>Supplier portal</h1><p>These are the documents that we have published for your account.</p>"
    return f"<html><body><nav><a href='/home'>Home</a></nav><main>{intro}{content}</main></body></html>"


def documents(*names):
    entries = "".join(f'<li class="doc"><a href="/f/{name}">File {name}</a></li>' for name in names)
    return page(f'<ul id="docs">{entries}</ul>')


@pytest.mark.parametrize("select", ["", 'select "#docs"', 'select "li.doc"', 'select "#docs a"'])
def test_a_page_has_items_with_text_and_link(select):
    watch = ListWatch(f'{select} where link ends with ".pdf" {BOTH}', documents("a.pdf"), **HTML)
    [change] = watch.check(documents("b.pdf", "c.txt", "a.pdf"))
    assert (change.title, change.link) == ("File b.pdf", "https://api.example/f/b.pdf")
    assert sorted(watch.told(documents())) == ["-File a.pdf", "-File b.pdf"]
    assert watch.told(documents("a.pdf")) == ["+File a.pdf"]


def invoices(*rows):
    cells = "".join(f'<tr><td>{n}</td><td>{state}</td><td><a href="/i/{n}">PDF</a></td></tr>' for n, state in rows)
    return page(f"<table><tr><th>Invoice</th><th>Status</th><th></th></tr>{cells}</table>")


@pytest.mark.parametrize("select", ["", 'select "table"', 'select "tr"'])
def test_the_rows_of_a_table_have_its_columns(select):
    watch = ListWatch(f'{select} where status is "due" show "invoice" {BOTH}', invoices(), **HTML)
    assert watch.told(invoices((1, "due"), (2, "draft"))) == ["+1"]
    assert watch.told(invoices((2, "due"), (1, "paid"))) == ["+2", "-1"]
    with pytest.raises(SourceError, match="Did you mean “Status”"):
        ListWatch(f'{select} where statsu is "due"', invoices((1, "due")), **HTML)


@pytest.mark.parametrize("select", [".card", "#all"])
@pytest.mark.parametrize("first", [(1,), (1, 2)])
def test_blocks_are_items_however_many_there_are(select, first):
    def cards(*numbers):
        blocks = (f'<div class="card"><h3><a href="/j/{n}">Job {n}</a></h3><p>Berlin</p></div>' for n in numbers)
        return page(f'<div id="all">{"".join(blocks)}</div>')

    watch = ListWatch(f'select "{select}" {BOTH}', cards(*first), **HTML)
    [change] = watch.check(cards(3, *first))
    assert (change.title, change.new) == ("Job 3", "Berlin")


def test_a_selector_that_stops_matching_is_told():
    watch = ListWatch('select "li.doc" when added', documents("a.pdf"), **HTML)
    watch.check(documents())
    assert "matches nothing" in watch.result.remark


def test_a_sign_in_page_removes_nothing():
    watch = ListWatch('select "li.doc" when removed', documents("a.pdf"), **HTML)
    with pytest.raises(SourceError):
        watch.check('<html><title>Sign in</title><form><input name="u"><input type="password"></form></html>')


def test_the_lines_of_a_text_are_items():
    watch = ListWatch(
        'where text starts with "ERROR" when added', "ERROR 1 disk\nINFO up\nINFO a\nINFO b", media_type="text/plain"
    )
    [change] = watch.check("ERROR 2 disk https://log.example/2\nINFO up\nINFO a\nINFO c")
    assert change.title.startswith("ERROR 2 disk")
    assert change.link == "https://log.example/2"
