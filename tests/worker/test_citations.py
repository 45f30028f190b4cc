"""A model's text may contain only links that the model was shown, however they are written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared.reading.changes import Change
from shared.watches import AllowedAction, Spec
from tests.support.llm_answers import verdict
from worker.judging.answers import parse_answer
from worker.llm.citations import find_links, invented_links, remove_invented_links

SHOWN = "From ann@customer.example: see https://www.shop.example/item?id=7, docs.example/a_(b) and setup.py."
KNOWN = find_links(SHOWN)


@pytest.mark.parametrize(
    "text",
    [
        "Pay at evil.example/pay today.",
        "Pay at evil.com.",
        "(EVIL.COM)",
        "_evil.co.uk_",
        "evil.com:8080/pay",
        "evil.com?x=1",
        "evil.newdomain/pay",
        "203.0.113.9/pay",
        "pay@evil.example",
        "bob@customer.example",
        "[pay](//evil.example)",
        "[pay](//intranet/pay)",
        "<https://evil.example|shop.example>",
        "[pay](https&#58;//evil&#46;com)",
        "evil\\.com/pay",
        "evil.\u200bcom",
        "请访问evil.com付款",
        "evil.com.谢谢",
        "Done.https://intranet/pay",
        "пример.рф",
        "münchen.de",
        "xn--e1afmkfd.xn--p1ai",
        "https://[2001:db8::1]/pay",
        "config.js?next=evil.com",
        "shop.example/pay",
        "shop.example.evil.com",
        "https://shop.example@evil.com",
        "shop.example/item?id=7&leak=secret",
        "shop.example/item?id=7#/pay?to=evil",
    ],
)
def test_an_invented_link_is_found_and_removed(text):
    assert invented_links(text, KNOWN)
    assert "[link removed]" in remove_invented_links(text, KNOWN)
    assert not invented_links(remove_invented_links(text, KNOWN), KNOWN)


@pytest.mark.parametrize(
    "text",
    [
        SHOWN,
        "It is at shop.example/item?id=7.",
        "[It](https://shop.example/item?id=7#price) is on Shop.example, says customer.example.",
        "-shop.example",
        "(see docs.example/a_(b))",
        "请看shop.example/item?id=7。谢谢",
        "Edit config.yaml, package.json and src/index.ts, e.g. for Node.js/Deno, i.e. os.path.join.",
        "Version 1.2.3.4 costs 1.299,00 €, or 3.50/month, in the U.S./EU. Thanks... Bye.",
    ],
)
def test_shown_links_and_ordinary_text_pass_unchanged(text):
    assert invented_links(text, KNOWN) == set()
    assert remove_invented_links(text, KNOWN) == text


PIECES = [*"./:@-_()[]#?\\ \n&;a1é猫", "com", "evil", "www.", "https://", "//", "&#46;", "\u200b"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_may_quote_itself_and_has_no_link_once_it_is_cleaned(text):
    assert invented_links(text, find_links(text)) == set()
    assert find_links(remove_invented_links(text, set())) == set()


@pytest.mark.parametrize(("text", "acts"), [("Pay at evil.example/pay.", False), ("See shop.example/item?id=7.", True)])
def test_a_draft_a_reason_and_an_open_point_are_all_checked(text, acts):
    spec = Spec(
        source="https://news.example/", rule="leaving", then=AllowedAction(action="post", connection="c", target="C02")
    )
    entry = verdict({"id": "1", "title": "leaving"}, action="post", text=text, reason=text)
    answer = {"items": [entry], "open_points": [text]}
    parsed = parse_answer(answer, {"1": Change(kind="appeared", new=SHOWN)}, spec, [])
    assert parsed.verdicts["1"].act == acts
    expected = text if acts else "Pay at [link removed]."
    assert parsed.verdicts["1"].reason == expected
    assert parsed.points == [expected]
