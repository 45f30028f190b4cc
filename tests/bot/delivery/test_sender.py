"""Delivery through the real Slack client, against the strict stand-in."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from bot.slack.sender import UNSURE_POST_DELAY, OutgoingMessage, RateLimiter, SlackSender
from bot.views.blocks import Rendered, button, button_row, paragraph, render, render_text
from shared.protocol.messages import DeliveryResult
from shared.slack import slack_client
from tests.support.slack import small_workspace
from tests.support.system import visible_text
from tests.support.waiting import eventually


@pytest.fixture
def slack():
    with small_workspace() as slack:
        yield slack


@pytest.fixture
def courier(slack):
    client = slack_client(slack.bot_token, slack.api_url)
    return SlackSender(client, client.auth_test()["bot_id"])


def letter(key="one", event_type="watchgate_alert", channel="C01", **options):
    return OutgoingMessage(key, event_type, channel, render_text(f"Message {key}"), time.time(), **options)


@pytest.mark.parametrize("where", ["channel", "thread", "direct"])
@pytest.mark.parametrize("error", ["drop", "http_500", "fatal_error"])
@pytest.mark.parametrize("arrived", [True, False])
def test_after_an_uncertain_post_the_message_is_there_once(slack, courier, where, error, arrived):
    above = courier.deliver(letter("above")).place
    sent = letter(channel="U01" if where == "direct" else "C01", thread=above.ts if where == "thread" else None)
    slack.fail("chat.postMessage", error, after_effect=arrived)
    first = courier.deliver(sent)
    assert first.place is None
    assert first.unsure is True

    second = courier.deliver(replace(sent, unsure=True))
    assert [message["ts"] for message in slack.messages() if "one" in message["text"]] == [second.place.ts]


@pytest.mark.parametrize("fate", ["deleted", "locked"])
def test_a_reply_to_a_thread_that_takes_none_stands_in_the_channel_once(slack, courier, fate):
    above = courier.deliver(letter("above")).place
    slack.delete(above.channel, above.ts) if fate == "deleted" else slack.locked_threads.add(above.ts)
    sent = letter(thread=above.ts, broadcast=True)
    place = courier.deliver(sent).place
    assert courier.deliver(replace(sent, unsure=True)).place == place
    assert [(one["ts"], one.get("thread_ts")) for one in slack.messages() if "one" in one["text"]] == [(place.ts, None)]


def test_an_error_page_in_the_middle_of_the_history_puts_the_search_off(slack, courier):
    sent = letter()
    place = courier.deliver(sent).place
    for _ in range(200):
        ts = slack.next_ts()
        slack.posted[ts] = slack.posted[place.ts] | {"ts": ts, "metadata": {}}
    slack.fail("conversations.history", "http_500", skip=1)
    assert courier.deliver(replace(sent, unsure=True)).error == "no_answer"
    assert courier.deliver(replace(sent, unsure=True)).place == place


def test_where_history_may_not_be_read_it_repeats_rather_than_loses(slack, courier):
    slack.bots[slack.bot_token].scopes = {"chat:write"}
    assert courier.deliver(letter(unsure=True)).place
    assert len(slack.messages()) == 1


def test_retry_after_holds_back_every_post(slack, courier):
    slack.fail("chat.postMessage", "ratelimited", retry_after=30)
    assert courier.deliver(letter()).wait == 30
    assert 0 < courier.deliver(letter("two", channel="U01")).wait <= 30
    assert [method for method, _ in slack.calls].count("chat.postMessage") == 1


def test_a_burst_is_paced_before_slack_has_to_refuse_it(slack, courier):
    waits = [courier.deliver(letter(str(number))).wait for number in range(20)]
    assert waits[:3] == [0, 0, 0]
    assert any(waits)
    assert slack.refusals == []


def test_those_who_wait_for_a_channel_get_a_turn_each_second():
    now = [0.0]
    pace = RateLimiter(lambda: now[0])
    assert [pace.channel_delay("C01") for _ in range(6)] == [0, 0, 0, 1, 2, 3]
    assert pace.channel_delay("C02") == 0
    for now[0] in (1, 2, 3):
        assert pace.channel_delay("C01") == 0


def test_a_message_for_an_archived_channel_waits_until_it_can_be_posted(slack, courier):
    slack.channels["C01"].archived = True
    kept = courier.deliver(letter())
    assert kept.place is None
    assert kept.error == "is_archived"
    assert kept.unsure is False
    slack.channels["C01"].archived = False
    assert courier.deliver(letter()).place


def test_a_card_is_updated_in_place_and_posted_afresh_if_it_was_deleted(slack, courier):
    card = letter(event_type="watchgate_card")
    place = courier.deliver(card).place
    updated = replace(card, place=place, content=render_text("Done"))
    assert courier.deliver(updated).place == place
    slack.delete(place.channel, place.ts)
    assert courier.deliver(updated).place != place
    assert [visible_text(message).strip() for message in slack.messages()] == ["Done"]


@pytest.mark.parametrize("words", ["Цена упала. ", "値下げ", "🔔", "a & <@U01> "])
def test_a_long_card_is_updated_in_any_script(slack, courier, words):
    card = letter(event_type="watchgate_card")
    place = courier.deliver(card).place
    assert (
        courier.deliver(replace(card, place=place, content=render(paragraph(words * (2900 // len(words)))))).place
        == place
    )
    [posted] = slack.messages()
    assert words * 200 in visible_text(posted["blocks"])
    assert posted["text"].endswith("(shortened)")


def test_an_update_in_an_archived_channel_names_that_cause(slack, courier):
    card = letter(event_type="watchgate_card")
    place = courier.deliver(card).place
    slack.channels["C01"].archived = True
    assert courier.deliver(replace(card, place=place)).error == "is_archived"


def test_a_card_that_slack_will_not_draw_arrives_as_text_without_buttons(slack, courier):
    message = Rendered([*render_text("Order 95").blocks, button_row(button("Approve", "approve", "x" * 2001))])
    assert courier.deliver(replace(letter(), content=message)).place
    [posted] = slack.messages()
    assert posted["text"] == "Order 95"
    assert "approve" not in str(posted.get("blocks"))


def test_a_post_that_outlasts_its_time_out_is_not_looked_for_until_it_can_have_appeared(slack, courier):
    sent = letter(event_type="watchgate_card")
    courier._post_client.timeout = 0.05
    slack.delay("chat.postMessage", 0.3)
    assert courier.deliver(sent) == DeliveryResult(wait=UNSURE_POST_DELAY, error="no_answer", unsure=True)
    [late] = eventually(slack.messages)
    assert courier.deliver(replace(sent, unsure=True)).place.ts == late["ts"]
    assert len(slack.messages()) == 1


@pytest.mark.parametrize("error", ["http_504", "request_timeout"])
def test_a_time_out_on_slacks_side_is_given_as_long(slack, courier, error):
    slack.fail("chat.postMessage", error)
    assert courier.deliver(letter()).wait == UNSURE_POST_DELAY


def test_a_letter_whose_lease_ran_out_during_its_post_is_not_posted_beside_it(slack, courier):
    sent = letter()
    slack.delay("chat.postMessage", 1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(courier.deliver, sent)
        eventually(lambda: not slack._api.delays["chat.postMessage"])
        second = courier.deliver(replace(sent, unsure=True))
    assert first.result().place
    assert second.place in (None, first.result().place)
    assert len(slack.messages()) == 1


@pytest.mark.parametrize("error", ["internal_error", "drop", "invalid_auth", "some_new_error"])
def test_however_long_the_history_fails_nothing_is_repeated(slack, courier, error):
    sent = letter()
    courier.deliver(sent)
    slack.fail("conversations.history", error)
    assert courier.deliver(replace(sent, unsure=True, failures=500)).place is None
    assert len(slack.messages()) == 1


def test_a_message_from_a_worker_whose_clock_is_ahead_is_found_again(slack, courier):
    sent = replace(letter(), since=time.time() + 300)
    assert courier.deliver(sent).place == courier.deliver(replace(sent, unsure=True)).place


@pytest.mark.parametrize("event_type", ["watchgate_card", "watchgate_task"])
def test_a_deleted_message_is_posted_afresh_once_also_when_that_post_is_uncertain(slack, courier, event_type):
    sent = letter(event_type=event_type)
    place = courier.deliver(sent).place
    slack.delete(place.channel, place.ts)
    slack.fail("chat.postMessage", "service_unavailable", after_effect=True)
    assert courier.deliver(replace(sent, place=place)).unsure
    assert courier.deliver(replace(sent, place=place, unsure=True, content=render_text("Done"))).place
    assert [message["text"] for message in slack.messages()] == ["Done"]
