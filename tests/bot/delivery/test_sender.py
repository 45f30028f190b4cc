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
def sender(slack):
    client = slack_client(slack.bot_token, slack.api_url)
    return SlackSender(client, client.auth_test()["bot_id"])


def outgoing(key="one", event_type="watchgate_alert", channel="C01", **options):
    return OutgoingMessage(key, event_type, channel, render_text(f"Message {key}"), time.time(), **options)


@pytest.mark.parametrize("where", ["channel", "thread", "direct"])
@pytest.mark.parametrize("error", ["drop", "http_500", "fatal_error"])
@pytest.mark.parametrize("arrived", [True, False])
def test_after_an_uncertain_post_the_message_is_there_once(slack, sender, where, error, arrived):
    parent = sender.deliver(outgoing("above")).place
    message = outgoing(channel="U01" if where == "direct" else "C01", thread=parent.ts if where == "thread" else None)
    slack.fail("chat.postMessage", error, after_effect=arrived)
    first = sender.deliver(message)
    assert first.place is None
    assert first.unsure is True

    second = sender.deliver(replace(message, unsure=True))
    assert [post["ts"] for post in slack.messages() if "one" in post["text"]] == [second.place.ts]


@pytest.mark.parametrize("thread_state", ["deleted", "locked"])
def test_a_reply_to_a_deleted_or_locked_thread_is_posted_once_in_the_channel(slack, sender, thread_state):
    parent = sender.deliver(outgoing("above")).place
    if thread_state == "deleted":
        slack.delete(parent.channel, parent.ts)
    else:
        slack.locked_threads.add(parent.ts)
    message = outgoing(thread=parent.ts, broadcast=True)
    place = sender.deliver(message).place
    assert sender.deliver(replace(message, unsure=True)).place == place
    [reply] = [post for post in slack.messages() if "one" in post["text"]]
    assert reply["ts"] == place.ts
    assert reply.get("thread_ts") is None


def test_an_error_page_in_the_middle_of_the_history_postpones_the_search(slack, sender):
    message = outgoing()
    place = sender.deliver(message).place
    for _ in range(200):
        ts = slack.next_ts()
        slack.posted[ts] = slack.posted[place.ts] | {"ts": ts, "metadata": {}}
    slack.fail("conversations.history", "http_500", skip=1)
    assert sender.deliver(replace(message, unsure=True)).error == "no_answer"
    assert sender.deliver(replace(message, unsure=True)).place == place


def test_without_access_to_history_an_uncertain_message_is_posted_again(slack, sender):
    slack.bots[slack.bot_token].scopes = {"chat:write"}
    assert sender.deliver(outgoing(unsure=True)).place
    assert len(slack.messages()) == 1


def test_retry_after_holds_back_every_post(slack, sender):
    slack.fail("chat.postMessage", "ratelimited", retry_after=30)
    assert sender.deliver(outgoing()).wait == 30
    assert 0 < sender.deliver(outgoing("two", channel="U01")).wait <= 30
    assert [method for method, _ in slack.calls].count("chat.postMessage") == 1


def test_a_burst_is_paced_before_slack_has_to_refuse_it(slack, sender):
    waits = [sender.deliver(outgoing(str(number))).wait for number in range(20)]
    assert waits[:3] == [0, 0, 0]
    assert any(waits)
    assert slack.refusals == []


def test_messages_waiting_for_a_channel_are_spaced_a_second_apart():
    now = 0
    limiter = RateLimiter(lambda: now)
    assert [limiter.channel_delay("C01") for _ in range(6)] == [0, 0, 0, 1, 2, 3]
    assert limiter.channel_delay("C02") == 0
    for _ in range(3):
        now += 1
        assert limiter.channel_delay("C01") == 0


def test_a_message_for_an_archived_channel_waits_until_it_can_be_posted(slack, sender):
    slack.channels["C01"].archived = True
    delivery = sender.deliver(outgoing())
    assert delivery.place is None
    assert delivery.error == "is_archived"
    assert delivery.unsure is False
    slack.channels["C01"].archived = False
    assert sender.deliver(outgoing()).place


def test_a_card_is_updated_in_place_and_posted_again_if_it_was_deleted(slack, sender):
    card = outgoing(event_type="watchgate_card")
    place = sender.deliver(card).place
    updated = replace(card, place=place, content=render_text("Done"))
    assert sender.deliver(updated).place == place
    slack.delete(place.channel, place.ts)
    assert sender.deliver(updated).place != place
    assert [visible_text(message).strip() for message in slack.messages()] == ["Done"]


@pytest.mark.parametrize("words", ["Цена упала. ", "値下げ", "🔔", "a & <@U01> "])
def test_a_long_card_is_updated_in_any_script(slack, sender, words):
    card = outgoing(event_type="watchgate_card")
    place = sender.deliver(card).place
    content = render(paragraph(words * (2900 // len(words))))
    assert sender.deliver(replace(card, place=place, content=content)).place == place
    [posted] = slack.messages()
    assert words * 200 in visible_text(posted["blocks"])
    assert posted["text"].endswith("(shortened)")


def test_an_update_in_an_archived_channel_names_that_cause(slack, sender):
    card = outgoing(event_type="watchgate_card")
    place = sender.deliver(card).place
    slack.channels["C01"].archived = True
    assert sender.deliver(replace(card, place=place)).error == "is_archived"


def test_a_card_with_invalid_blocks_arrives_as_text_without_buttons(slack, sender):
    message = Rendered([*render_text("Order 95").blocks, button_row(button("Approve", "approve", "x" * 2001))])
    assert sender.deliver(replace(outgoing(), content=message)).place
    [posted] = slack.messages()
    assert posted["text"] == "Order 95"
    assert "approve" not in str(posted.get("blocks"))


def test_the_search_for_a_timed_out_post_waits_until_it_can_have_appeared(slack, sender):
    message = outgoing(event_type="watchgate_card")
    sender._post_client.timeout = 0.05
    slack.delay("chat.postMessage", 0.3)
    assert sender.deliver(message) == DeliveryResult(wait=UNSURE_POST_DELAY, error="no_answer", unsure=True)
    [late] = eventually(slack.messages)
    assert sender.deliver(replace(message, unsure=True)).place.ts == late["ts"]
    assert len(slack.messages()) == 1


@pytest.mark.parametrize("error", ["http_504", "request_timeout"])
def test_a_timeout_on_slacks_side_causes_the_same_wait(slack, sender, error):
    slack.fail("chat.postMessage", error)
    assert sender.deliver(outgoing()).wait == UNSURE_POST_DELAY


def test_a_message_whose_lease_expires_during_its_post_is_not_posted_twice(slack, sender):
    message = outgoing()
    slack.delay("chat.postMessage", 1)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(sender.deliver, message)
        eventually(lambda: not slack._api.delays["chat.postMessage"])
        second = sender.deliver(replace(message, unsure=True))
    assert first.result().place
    assert second.place in (None, first.result().place)
    assert len(slack.messages()) == 1


@pytest.mark.parametrize("error", ["internal_error", "drop", "invalid_auth", "some_new_error"])
def test_however_long_the_history_fails_nothing_is_repeated(slack, sender, error):
    message = outgoing()
    sender.deliver(message)
    slack.fail("conversations.history", error)
    assert sender.deliver(replace(message, unsure=True, failures=500)).place is None
    assert len(slack.messages()) == 1


def test_a_message_from_a_worker_whose_clock_is_ahead_is_found_again(slack, sender):
    message = replace(outgoing(), since=time.time() + 300)
    assert sender.deliver(message).place == sender.deliver(replace(message, unsure=True)).place


@pytest.mark.parametrize("event_type", ["watchgate_card", "watchgate_task"])
def test_a_deleted_message_is_reposted_once_even_if_that_post_is_uncertain(slack, sender, event_type):
    message = outgoing(event_type=event_type)
    place = sender.deliver(message).place
    slack.delete(place.channel, place.ts)
    slack.fail("chat.postMessage", "service_unavailable", after_effect=True)
    assert sender.deliver(replace(message, place=place)).unsure
    assert sender.deliver(replace(message, place=place, unsure=True, content=render_text("Done"))).place
    assert [post["text"] for post in slack.messages()] == ["Done"]
