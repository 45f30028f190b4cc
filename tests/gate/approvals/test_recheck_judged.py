"""A card that the model suggested for one change rests on what that change brought."""

import pytest

from shared.protocol.proposals import ProposalState
from tests.support.llm_answers import rss_feed
from worker.judging.runner import JudgeLease

pytestmark = pytest.mark.usefixtures("approvals_claude")

JUDGED = 'if "it is an offer" then call shop'


def page(*lines):
    return "<html>" + "".join(f"<p>{line}</p>" for line in lines) + "</html>"


def words(price, end="end"):
    return f"{'Some words. ' * 60}It costs {price} now. {'More words. ' * 60}{end}"


def prose(price, end="end"):
    return page("Shop", words(price, end))


# Before, with the offer, with a change elsewhere, and with the offer over.
OFFERS = {
    "line": (page("Shop", "Lamp 120"), page("Shop", "Lamp 95"), page("Store", "Lamp 95"), page("Shop", "Lamp 150")),
    "new line": (page("Shop"), page("Shop", "Lamp 95"), page("Shop", "Lamp 95", "Desk"), page("Shop", "Lamp 150")),
    "paragraph": (prose(120), prose(95), prose(95) + page("Imprint"), prose(150)),
    "paragraph and its end": (prose(120), prose(95), page("News") + prose(95), prose(150, end="stop")),
    "cell": ("id,p\n1,120\n2,7\n", "id,p\n1,95\n2,7\n", "id,p\n1,95\n2,8\n", "id,p\n1,150\n2,7\n"),
    "row": ("id,p\n2,7\n", "id,p\n1,95\n2,7\n", "id,p\n1,95\n2,8\n", "id,p\n1,150\n2,7\n"),
    "two cells": ("id,p,q\n1,120,a\n", "id,p,q\n1,95,a\n", "id,p,q\n1,95,a\n2,8,b\n", "id,p,q\n1,150,b\n"),
    "emptied cell": ("id,p,q\n1,9,out\n", "id,p,q\n1,9,\n", "id,p,q\n1,9,\n2,8,b\n", "id,p,q\n1,8,out\n"),
    "long cell": tuple(f"id,t\n1,{text}\n" for text in (words(120), words(95), words(95) + "\n2,b", words(150, "x"))),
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
@pytest.mark.parametrize("over", [False, True])
def test_a_change_is_acted_on_only_while_the_source_still_says_it(approvals, kind, over):
    before, offer, elsewhere, ended = OFFERS[kind]
    headers = {
        "Content-Type": {"i": "text/csv", "a": "text/plain", "<": "text/html"}.get(before[0], "application/json")
    }
    approvals.watch(JUDGED, before, **headers)
    approvals.check(offer, **headers)
    [card] = approvals.cards()
    approvals.checker.serve(ended if over else elsewhere, **headers)
    assert approvals.press(card=card).state is (ProposalState.NOT_DONE if over else ProposalState.DONE)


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
def test_a_change_of_the_earlier_source_is_told_and_gets_no_card(approvals, monkeypatch, paused):
    approvals.watch(JUDGED, rss_feed("One"))
    approvals.site.serve("/other", rss_feed("Two"))
    with monkeypatch.context() as slow:
        slow.setattr(JudgeLease, "dispatch", lambda *_, **__: False)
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
