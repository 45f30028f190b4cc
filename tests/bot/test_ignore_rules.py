"""Ignore rules: the button's and typed ones, what they hid, and removing one."""

import json

import pytest

from bot.drawing.alerts import draw_alert
from bot.sentences.parser import parse
from bot.sentences.writer import write
from shared.errors import Problem
from shared.tables import ChangeRow, Watch
from tests.support.rounds import kinds

CSV = {"Content-Type": "text/csv"}


def page(*lines):
    return "<h1>Terms of service</h1>" + "".join(f"<p>{line}</p>" for line in lines)


def stock(count, left):
    return json.dumps({"count": count, "product": {"stock": {"count": left}}})


def offered(rounds, alert):
    """The clauses that the alert's Ignore buttons stand for."""
    blocks = draw_alert(rounds.mandate, alert)[0].blocks
    values = [button["value"] for block in blocks if block["type"] == "actions" for button in block["elements"]]
    return [value.split(" ", 2)[2] for value in values if " ignore " in value]


def press_ignore(rounds, before, after, **headers):
    rounds.watch("", before, **headers)
    [alert] = rounds.check(after, **headers)
    [clause] = offered(rounds, alert)
    rounds.edit(clause)
    rounds.run()


def hidden(rounds):
    changes = [row.change for row in rounds.all(ChangeRow) if row.fate == "filtered"]
    return [(change.ignored_by, change.new) for change in changes]


def test_a_buttons_rule_hides_only_that_whole_line(rounds):
    press_ignore(rounds, page("Updated 10:02"), page("Updated 10:07"))
    assert rounds.check(page("Updated 10:12")) == []
    [alert] = rounds.check(page("Updated 10:17", "We have updated our prices"))
    assert [change.new for change in alert.changes] == ["We have updated our prices"]


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        (["Updated 10:07", "Updated terms: all fees double"], ["Updated terms: all fees double"]),
        (["Updated prices from 1 March", "Updated 10:12"], ["Updated prices from 1 March"]),
        (["Updated terms: all fees double"], ["Updated terms: all fees double"]),
        (["Updated Monday, 5 January 2026 at 10:12 CEST"], []),
        (["Updated 5 minutes ago"], []),
        (["Updated just now"], []),
        ([], []),
    ],
)
def test_a_star_that_stood_for_a_time_hides_no_other_words(rounds, lines, told):
    press_ignore(rounds, page("Updated 10:02"), page("Updated 10:07"))
    assert [change.new for alert in rounds.check(page(*lines)) for change in alert.changes] == told


@pytest.mark.parametrize("line", ["No longer in stock", "Not in stock"])
def test_a_star_that_stood_for_a_number_hides_no_words(rounds, line):
    press_ignore(rounds, page("5 in stock"), page("4 in stock"))
    assert rounds.check(page("3 in stock")) == []
    assert kinds(rounds.check(page(line))) == ["alert"]


def test_a_star_that_stood_for_words_goes_on_hiding_them(rounds):
    quote = "Quote of the day: {}".format
    press_ignore(rounds, page(quote("patience")), page(quote("courage")))
    assert rounds.check(page(quote("never give up"))) == []


def test_a_buttons_rule_without_a_number_hides_only_that_whole_line(rounds):
    press_ignore(rounds, page("Hello"), page("Hello", "Free shipping"))
    assert rounds.check(page("Hello")) == []
    assert kinds(rounds.check(page("Hello", "No more free shipping"))) == ["alert"]


def test_a_buttons_rule_hides_only_that_whole_path(rounds):
    press_ignore(rounds, stock(1, 5), stock(2, 5))
    assert rounds.check(stock(3, 5)) == []
    [alert] = rounds.check(stock(4, 0))
    assert [change.title for change in alert.changes] == ["product.stock.count"]


def test_a_buttons_path_is_not_searched_for_as_text_when_its_field_is_gone(rounds):
    rounds.watch('ignore exactly "count"', '{"note": "no discount"}')
    assert kinds(rounds.check('{"note": "a discount"}')) == ["alert"]


def test_a_buttons_rule_hides_only_that_column(rounds):
    table = "sku,Seen,Last Seen,Note\na,{},{},{}\n".format
    press_ignore(rounds, table("x", "x", "x"), table("y", "x", "x"), **CSV)
    assert rounds.check(table("z", "x", "x"), **CSV) == []
    assert kinds(rounds.check(table("z", "y", "x"), **CSV)) == ["alert"]


def test_a_rule_that_names_a_column_hides_no_row(rounds):
    rounds.watch('ignore "Updated"', "sku,Updated,Note\na,x,old\n", **CSV)
    assert kinds(rounds.check("sku,Updated,Note\na,x,old\nb,x,updated terms\n", **CSV)) == ["alert"]


def test_typed_text_is_found_anywhere_in_a_line_but_a_pattern_must_match_all_of_it(rounds):
    rounds.watch('ignore "visitors", "Updated *"', page("Now 3 visitors online", "Updated 10:02"))
    assert rounds.check(page("Now 4 visitors online", "Updated 10:07")) == []
    assert kinds(rounds.check(page("We have updated our prices"))) == ["alert"]


def test_a_typed_name_means_each_field_of_that_name(rounds):
    rounds.watch('ignore "count"', stock(1, 5))
    assert rounds.check(stock(2, 4)) == []


def test_a_typed_path_that_leads_from_the_top_means_only_that_field(rounds):
    document = '{{"stock": {{"count": {}}}, "product": {{"stock": {{"count": {}}}}}}}'.format
    rounds.watch('ignore "stock.count"', document(1, 1))
    assert rounds.check(document(2, 1)) == []
    assert kinds(rounds.check(document(2, 2))) == ["alert"]


def feed(*titles):
    return f"<rss><channel>{''.join(f'<item><title>{title}</title></item>' for title in titles)}</channel></rss>"


@pytest.mark.parametrize(
    ("clauses", "before", "after", "media_type", "expected"),
    [
        ('ignore "Views"', page("Views: 1"), page("Views: 2"), "text/html", ("Views", "Views: 2")),
        ('ignore "Ad:" new only', page("Job"), page("Job", "Ad: soap"), "text/html", ("Ad:", "Ad: soap")),
        ('ignore "x" ignore "load"', "name a\nload 1", "name a\nload 2", "text/plain", ("load", "load 2")),
        ('ignore "x" ignore exactly "count"', stock(1, 5), stock(2, 5), "application/json", ("^count$", "2")),
        ('ignore "ping"', '{"log": "ping 1"}', '{"log": "ping 2"}', "application/json", ("ping", "ping 2")),
        ('ignore "Seen"', "sku,Seen,n\na,x,x\n", "sku,Seen,n\na,y,x\n", "text/csv", ("Seen", "Seen: y")),
        ('ignore "demo"', "sku,n\na,x\n", "sku,n\na,x\ndemo,y\n", "text/csv", ("demo", "sku: demo, n: y")),
        ('ignore "Sponsored"', feed("One"), feed("One", "Sponsored"), "application/rss+xml", ("Sponsored", "")),
    ],
)
def test_what_a_rule_hid_is_recorded_with_the_rule(rounds, clauses, before, after, media_type, expected):
    rounds.watch(clauses, before, **{"Content-Type": media_type})
    assert rounds.check(after, **{"Content-Type": media_type}) == []
    assert hidden(rounds) == [expected]


def test_what_is_told_is_not_also_recorded_as_hidden(rounds):
    rounds.watch('ignore "seen"', '[{"id": 1, "seen": 1}]')
    rounds.check('[{"id": 1, "seen": 2}, {"id": 2, "seen": 2}]')
    assert hidden(rounds) == [("seen", "2")]


def test_an_ignored_change_proposes_nothing(rounds):
    rounds.watch('ignore "Views" then call shop', page("Views: 1"))
    rounds.check(page("Views: 2"))
    assert rounds.drafts() == []


def test_why_shows_what_was_hidden_and_one_rule_can_be_removed(office):
    url = office.rounds.site.serve("/terms", page("Views: 1", "Notice: none"))
    office.ask(f'{url} ignore "Views" ignore exactly "Notice: *"')
    office.run()
    for views, notice in [(2, "we close"), *((views, "we close") for views in range(3, 10))]:
        office.rounds.site.serve("/terms", page(f"Views: {views}", f"Notice: {notice}"))
        office.wait(hours=2)
        assert office.run() == []
    why = office.ask("why 1")
    assert "hidden by the rule that ignores exactly “Notice: *”" in why
    assert "Notice: we close" in why
    assert "Stop ignoring “Notice: *”" in why

    office.ask('edit 1 unignore "Notice: *"')
    assert office.rounds.row.spec.ignore == ("Views",)


@pytest.mark.parametrize("words", ['unignore "B"', 'stop ignoring "b"', 'no ignore "b"', 'unignore exactly "b"'])
def test_one_rule_is_removed_and_the_others_stay(rounds, words):
    rounds.add('ignore "a" ignore exactly "b" ignore "c"')
    rounds.edit(words)
    assert rounds.mandate.spec.ignore == ("a", "c")


def test_removing_a_rule_that_is_not_there_names_those_that_are(rounds):
    rounds.add('ignore "a"')
    with pytest.raises(Problem, match=r"no rule that ignores “b”\. It ignores “a”"):
        rounds.edit('unignore "b"')


def test_an_exact_rule_survives_being_written_as_a_sentence(rounds):
    rounds.add('ignore "a" ignore exactly "count"')
    sentence = write(rounds.mandate.spec)
    assert 'ignore exactly "count"' in sentence
    assert parse(sentence, rounds.now, "UTC").clauses["ignore"] == rounds.mandate.spec.ignore


@pytest.mark.parametrize(
    ("clauses", "template", "media_type"),
    [
        ("", page("Today only {} €"), "text/html"),
        ("", page("Price: {}"), "text/html"),
        ("", '{{"name": "lamp", "unitPrice": {}}}', "application/json"),
        ("", "sku,Preis,name\na,{},lamp\n", "text/csv"),
        ('select "p"', page("Seats left: {}"), "text/html"),
        ("", '{{"depth": {}}}', "application/json"),
        ('select "stock" by "sku"', "sku,stock,name\na,{},lamp\n", "text/csv"),
    ],
)
def test_no_alert_offers_to_ignore_a_price_or_all_that_is_watched(rounds, clauses, template, media_type):
    rounds.watch(clauses, template.format(120), **{"Content-Type": media_type})
    [alert] = rounds.check(template.format(95), **{"Content-Type": media_type})
    assert offered(rounds, alert) == []


def test_an_alert_from_before_an_edit_offers_no_rule(rounds):
    rounds.watch("", page("Updated 10:02"))
    rounds.serve(page("Updated 10:07"))
    rounds.edit('select "h1"')
    alert, _ = rounds.run()
    assert (alert.outdated, offered(rounds, alert)) == (True, [])


def test_a_migrated_rule_is_shown_as_exact_and_stays_so_until_it_is_typed_again(office):
    url = office.rounds.site.serve("/stock", stock(1, 5), headers={"Content-Type": "application/json"})
    office.ask(f'{url} ignore "count"')
    with office.db.write() as session:
        watch = session.get_one(Watch, 1)
        watch.spec = watch.spec.model_copy(update={"ignore": ("^count$",)})
    assert "Ignores: exactly “count”" in office.ask("show 1")

    office.ask("edit 1 every 5m")
    assert office.rounds.row.spec.ignore == office.services.gate.mandate(1).spec.ignore == ("^count$",)
    office.ask('edit 1 ignore "count"')
    assert office.rounds.row.spec.ignore == ("^count$", "count")
