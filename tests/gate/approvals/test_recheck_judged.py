"""The recheck of a card that the model suggested for one change: the changed content must still be there."""

import pytest

from shared.protocol.proposals import ProposalState
from tests.support.llm_answers import rss_feed
from worker.judging.runner import JudgeLease

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("approvals_claude")]

JUDGED = 'if "it is an offer" then call shop'


def page(*lines):
    return "<html>" + "".join(f"<p>{line}</p>" for line in lines) + "</html>"


def long_text(price, end="end"):
    return f"{'Some words. ' * 60}It costs {price} now. {'More words. ' * 60}{end}"


def long_page(price, end="end"):
    return page("Shop", long_text(price, end))


# Four versions of each source: before the offer, with it, with an unrelated change, and after it has ended.
OFFERS = {
    "line": (page("Shop", "Lamp 120"), page("Shop", "Lamp 95"), page("Store", "Lamp 95"), page("Shop", "Lamp 150")),
    "new line": (page("Shop"), page("Shop", "Lamp 95"), page("Shop", "Lamp 95", "Desk"), page("Shop", "Lamp 150")),
    "paragraph": (long_page(120), long_page(95), long_page(95) + page("Imprint"), long_page(150)),
    "paragraph and its end": (long_page(120), long_page(95), page("News") + long_page(95), long_page(150, end="stop")),
    "cell": ("id,p\n1,120\n2,7\n", "id,p\n1,95\n2,7\n", "id,p\n1,95\n2,8\n", "id,p\n1,150\n2,7\n"),
    "row": ("id,p\n2,7\n", "id,p\n1,95\n2,7\n", "id,p\n1,95\n2,8\n", "id,p\n1,150\n2,7\n"),
    "two cells": ("id,p,q\n1,120,a\n", "id,p,q\n1,95,a\n", "id,p,q\n1,95,a\n2,8,b\n", "id,p,q\n1,150,b\n"),
    "emptied cell": ("id,p,q\n1,9,out\n", "id,p,q\n1,9,\n", "id,p,q\n1,9,\n2,8,b\n", "id,p,q\n1,8,out\n"),
    "long cell": tuple(
        f"id,t\n1,{text}\n" for text in (long_text(120), long_text(95), long_text(95) + "\n2,b", long_text(150, "x"))
    ),
    "long key": tuple(f"id,p\n{'k' * 300},{rest}\n" for rest in ("120", "95", "95\n2,8", "150")),
    "ticking line": tuple(
        page("Shop", f"Lamp {text} minutes ago") for text in ("120 set 3", "95 set 2", "95 set 9", "150 set 3")
    ),
    "text": ("a\nb 120\n", "a\nb 95\n", "c\na\nb 95\n", "a\nb 150\n"),
    "element": ('[{"p": 1}]', '[{"p": 1}, {"p": 95, "q": 1}]', '[{"p": 95, "q": 1}]', '[{"p": 1}, {"p": 150, "q": 1}]'),
    "object": ('{"a": 1}', '{"a": 1, "o": {"p": 95}}', '{"a": 2, "o": {"p": 95}}', '{"a": 1, "o": {"p": 150}}'),
    "field": ('{"a": 1, "o": {"p": 120}}', '{"a": 1, "o": {"p": 95}}', '{"o": {"p": 95}}', '{"a": 95}'),
}


@pytest.mark.parametrize("kind", OFFERS)
@pytest.mark.parametrize("has_ended", [False, True])
def test_a_change_is_acted_on_only_while_the_source_still_says_it(approvals, kind, has_ended):
    before, offer, elsewhere, ended = OFFERS[kind]
    media_type_by_first_character = {"i": "text/csv", "a": "text/plain", "<": "text/html"}
    headers = {"Content-Type": media_type_by_first_character.get(before[0], "application/json")}
    approvals.watch(JUDGED, before, **headers)
    approvals.check(offer, **headers)
    [card] = approvals.cards()
    approvals.checker.serve(ended if has_ended else elsewhere, **headers)
    assert approvals.press(card=card).state is (ProposalState.NOT_DONE if has_ended else ProposalState.DONE)


def test_each_line_that_is_gone_has_its_own_card_until_it_is_back(approvals):
    approvals.watch(JUDGED, page("Lamp", "No lamps left", "Desk", "No desks left", "Imprint"))
    approvals.check(page("Lamp", "Desk", "Imprint"))
    assert approvals.states() == [ProposalState.PENDING, ProposalState.PENDING]
    approvals.checker.serve(page("Lamp", "No lamps left", "Desk", "Imprint"))
    assert [approvals.press(card=card).state for card in approvals.cards()] == [
        ProposalState.NOT_DONE,
        ProposalState.DONE,
    ]


@pytest.mark.parametrize("paused", [False, True])
def test_a_change_of_the_earlier_source_is_posted_and_gets_no_card(approvals, monkeypatch, paused):
    approvals.watch(JUDGED, rss_feed("One"))
    approvals.site.serve("/other", rss_feed("Two"))
    with monkeypatch.context() as patch:
        patch.setattr(JudgeLease, "dispatch", lambda *_, **__: False)
        approvals.check(rss_feed("Sale", "One"))
        if paused:
            approvals.bot.command("pause 1")
        approvals.bot.command(f"edit 1 {approvals.site.url('/other')}")
        approvals.run()
    if paused:
        approvals.bot.command("resume 1")
    approvals.run()
    assert approvals.cards() == []
    assert "Sale" in str(approvals.bot.slack.messages())
    approvals.site.serve("/other", rss_feed("Offer", "Two"))
    approvals.check()
    assert approvals.pending_evidence() == ["Offer"]
