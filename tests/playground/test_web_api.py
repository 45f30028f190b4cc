"""The stand-in refuses what Slack refuses, as seen through Slack's own client."""

from http.client import RemoteDisconnected

import pytest
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError

from playground.slack import FakeSlack

SCOPES = ["chat:write", "channels:history", "channels:read", "groups:read", "users:read", "im:write"]
METADATA = {"event_type": "watchgate_card", "event_payload": {"key": "k"}}


@pytest.fixture
def slack():
    slack = FakeSlack(scopes=SCOPES)
    slack.rate_limit = False
    slack.add_user("U01", "owner")
    slack.add_channel("C01", "general", members=["U01"])
    slack.add_channel("C02", "elsewhere", members=["U01"], bot=False)
    slack.add_channel("C03", "secret", members=["U01"], private=True, bot=False)
    with slack.serving():
        yield slack


@pytest.fixture
def client(slack):
    return WebClient(slack.bot_token, slack.api_url, retry_handlers=[])


def error_of(call, **params):
    try:
        call(**params)
    except SlackApiError as error:
        return error.response["error"]
    return None


def plain(text):
    return {"type": "plain_text", "text": text}


def section(text, **more):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, **more}}


def button(**fields):
    return {"type": "button", "text": plain("Go")} | fields


def actions(*elements):
    return {"type": "actions", "elements": list(elements)}


def rich(*elements, kind="rich_text_section"):
    return {"type": "rich_text", "elements": [{"type": kind, "elements": list(elements)}]}


def select(count=1, label="a", value="a"):
    return actions({"type": "static_select", "options": [{"text": plain(label), "value": value}] * count})


def confirm(**fields):
    return actions(button(confirm=dict.fromkeys(("title", "text", "confirm", "deny"), plain("a")) | fields))


LIMITS = {
    "blocks": (50, lambda n: [{"type": "divider"}] * n),
    "text": (3000, lambda n: [section("x" * n)]),
    "fields": (10, lambda n: [{"type": "section", "fields": [plain("x")] * n}]),
    "field": (2000, lambda n: [{"type": "section", "fields": [plain("x" * n)]}]),
    "header": (150, lambda n: [{"type": "header", "text": plain("x" * n)}]),
    "markdown": (12_000, lambda n: [{"type": "markdown", "text": "x" * n}]),
    "actions": (25, lambda n: [actions(*[button()] * n)]),
    "context": (10, lambda n: [{"type": "context", "elements": [plain("x")] * n}]),
    "button text": (75, lambda n: [actions(button(text=plain("x" * n)))]),
    "button value": (2000, lambda n: [actions(button(value="x" * n))]),
    "button url": (3000, lambda n: [actions(button(url="https://a.example/".ljust(n, "x")))]),
    "action_id": (255, lambda n: [actions(button(action_id="x" * n))]),
    "block_id": (255, lambda n: [{"type": "divider", "block_id": "x" * n}]),
    "options": (100, lambda n: [select(count=n)]),
    "option label": (75, lambda n: [select(label="x" * n)]),
    "option value": (150, lambda n: [select(value="x" * n)]),
    "confirm title": (100, lambda n: [confirm(title=plain("x" * n))]),
    "confirm text": (300, lambda n: [confirm(text=plain("x" * n))]),
    "confirm button": (30, lambda n: [confirm(deny=plain("x" * n))]),
}


def test_each_block_kit_limit_is_accepted_but_not_exceeded(client):
    for name, (limit, blocks) in LIMITS.items():
        assert error_of(client.chat_postMessage, channel="C01", text="x", blocks=blocks(limit)) is None, name
        error = error_of(client.chat_postMessage, channel="C01", text="x", blocks=blocks(limit + 1))
        assert error == "invalid_blocks", name


def test_blocks_and_views_are_limited_as_a_whole(client):
    def of_length(length):
        return [rich({"type": "text", "text": "x" * length})]

    message_ref = {
        "channel": "C01",
        "ts": client.chat_postMessage(channel="C01", text="x", blocks=of_length(13_000))["ts"],
    }
    assert error_of(client.chat_postMessage, channel="C01", text="x", blocks=of_length(13_200)) == "msg_blocks_too_long"
    assert error_of(client.chat_update, text="x", blocks=of_length(13_200), **message_ref) == "msg_blocks_too_long"
    fitting, too_large = ({"type": "home", "blocks": of_length(length)} for length in (249_000, 250_000))
    assert error_of(client.views_publish, user_id="U01", view=fitting) is None
    assert error_of(client.views_publish, user_id="U01", view=too_large) == "view_too_large"


def test_malformed_blocks_are_refused(slack, client):
    for block in [
        {"type": "nonsense"},
        {"type": "divider", "colour": "red"},
        {"type": "section"},
        {"type": "header", "text": {"type": "mrkdwn", "text": "x"}},
        section(""),
        section("x", emoji=True),
        actions(),
        actions({"type": "lever"}),
        actions(button(action_id="a"), button(action_id="a")),
        rich({"type": "text", "text": ""}),
        rich({"type": "user", "user_id": "U01"}, kind="rich_text_preformatted"),
    ]:
        assert error_of(client.chat_postMessage, channel="C01", text="x", blocks=[block]) == "invalid_blocks", block
    assert slack.messages() == []


def test_tokens_scopes_and_channels_are_checked(slack, client):
    post = client.chat_postMessage
    assert error_of(post, channel="C01", text="x", token="xoxb-wrong") == "invalid_auth"
    assert error_of(post, channel="C01", text="x", token=slack.app_token) == "not_allowed_token_type"
    assert error_of(post, channel="C01", text="x", token=slack.add_bot([])) == "missing_scope"
    assert error_of(post, channel="C09", text="x") == "channel_not_found"
    assert error_of(post, channel="C03", text="x") == "channel_not_found"
    assert error_of(post, channel="C02", text="x") == "not_in_channel"
    assert error_of(client.chat_postEphemeral, channel="C01", user="U09", text="x") == "user_not_in_channel"
    assert error_of(client.pins_list, channel="C01") == "unknown_method"
    slack.channels["C01"].archived = True
    assert error_of(post, channel="C01", text="x") == "is_archived"
    assert len(slack.refusals) == 9
    assert slack.messages() == []


def test_a_users_id_means_their_direct_messages(slack, client):
    posted = client.chat_postMessage(channel="U01", text="x")
    assert posted["channel"] == client.conversations_open(users="U01")["channel"]["id"] == "D01"
    assert [message["ts"] for message in slack.messages("U01")] == [posted["ts"]]
    assert error_of(client.chat_update, channel="U01", ts=posted["ts"], text="y") == "channel_not_found"
    assert error_of(client.chat_postEphemeral, channel="U01", user="U01", text="y") == "channel_not_found"
    assert error_of(client.conversations_history, channel="D01") == "missing_scope"


def test_a_bot_changes_only_its_own_messages(slack, client):
    message_ref = {"channel": "C01", "ts": client.chat_postMessage(channel="C01", text="x", metadata=METADATA)["ts"]}
    other = slack.add_bot(["chat:write"])
    assert error_of(client.chat_update, text="y", token=other, **message_ref) == "cant_update_message"
    assert error_of(client.chat_delete, token=other, **message_ref) == "cant_delete_message"
    assert error_of(client.chat_update, text="é" * 2000 + "y", **message_ref) == "msg_too_long"
    assert client.chat_update(text="y" * 4000, **message_ref)["message"]["metadata"] == METADATA
    client.chat_delete(**message_ref)
    assert error_of(client.chat_update, text="y", **message_ref) == "message_not_found"


def test_history_and_replies_support_metadata_threads_and_pagination(client):
    root = client.chat_postMessage(channel="C01", text="root", metadata=METADATA)["ts"]
    client.chat_postMessage(channel="C01", text="reply", thread_ts=root)
    client.chat_postMessage(channel="C01", text="dotted", metadata=METADATA | {"event_type": "a.b"})
    pages = client.conversations_history(channel="C01", limit=1, include_all_metadata=True)
    seen = [[(message["text"], message.get("metadata")) for message in page["messages"]] for page in pages]
    assert seen == [[("dotted", None)], [("root", METADATA)]]
    thread = client.conversations_replies(channel="C01", ts=root)["messages"]
    assert [message["text"] for message in thread] == ["root", "reply"]
    assert "event_payload" not in thread[0]["metadata"]


def test_private_channels_without_the_bot_are_not_listed(client):
    listed = client.users_conversations(user="U01", types="public_channel,private_channel")["channels"]
    assert [channel["id"] for channel in listed] == ["C01", "C02"]
    assert client.conversations_info(channel="C02")["channel"]["is_member"] is False


def test_posts_are_limited_to_a_burst_of_five_then_one_a_second(slack, client):
    slack.rate_limit = True
    slack.clock = lambda: 0
    assert [error_of(client.chat_postMessage, channel="C01", text="x") for _ in range(5)] == [None] * 5
    with pytest.raises(SlackApiError) as refused:
        client.chat_postMessage(channel="C01", text="x")
    assert refused.value.response.status_code == 429
    assert refused.value.response.headers["retry-after"] == "1"
    slack.clock = lambda: 1
    assert [error_of(client.chat_postMessage, channel="C01", text="x") for _ in range(2)] == [None, "ratelimited"]


def test_a_method_of_tier_3_takes_50_calls_a_minute(slack, client):
    slack.rate_limit = True
    slack.clock = lambda: 0
    assert [error_of(client.users_conversations, user="U01") for _ in range(50)] == [None] * 50
    slack.clock = lambda: 20
    with pytest.raises(SlackApiError) as refused:
        client.users_conversations(user="U01")
    assert refused.value.response.status_code == 429
    assert refused.value.response.headers["retry-after"] == "40"
    slack.clock = lambda: 60
    assert error_of(client.users_conversations, user="U01") is None


def test_read_only_and_thread_only_channels_refuse_posts(slack, client):
    post = {"channel": "C01", "text": "x"}
    ts = client.chat_postMessage(**post)["ts"]
    slack.channels["C01"].thread_only = True
    assert error_of(client.chat_postMessage, **post) == "restricted_action_thread_only_channel"
    assert error_of(client.chat_postMessage, thread_ts=ts, **post) is None
    slack.channels["C01"].read_only = True
    assert error_of(client.chat_postMessage, thread_ts=ts, **post) == "restricted_action_read_only_channel"


def test_a_channels_old_id_stops_working(slack, client):
    slack.renumber("C01", "C11")
    assert error_of(client.chat_postMessage, channel="C01", text="x") == "channel_not_found"
    assert error_of(client.chat_postMessage, channel="C11", text="x") is None


def test_mentions_notify_the_same_people_as_in_slack(slack, client):
    for message, pinged in [
        ({"text": "<@U01> <!subteam^S01|team> <!here>"}, ["U01", "S01", "here"]),
        ({"text": "@here &lt;!here&gt;"}, []),
        ({"text": "@here @owner", "link_names": True}, ["here", "U01"]),
        ({"blocks": [section("@channel")]}, ["channel"]),
        ({"blocks": [section("@channel <!everyone>", verbatim=True)]}, ["everyone"]),
        ({"blocks": [{"type": "section", "text": plain("<!here> @here")}]}, []),
        ({"blocks": [rich({"type": "text", "text": "<!here>"}, {"type": "user", "user_id": "U01"})]}, ["U01"]),
    ]:
        slack.pings.clear()
        client.chat_postMessage(channel="C01", **{"text": "x"} | message)
        assert slack.pings == pinged, message


@pytest.mark.parametrize("after_effect", [False, True])
@pytest.mark.parametrize("error", ["fatal_error", "ratelimited", "http_500", "drop"])
def test_injected_faults_fail_one_call(slack, client, error, after_effect):
    slack.fail("chat.postMessage", error, after_effect=after_effect)
    with pytest.raises((RemoteDisconnected, ConnectionResetError) if error == "drop" else SlackApiError):
        client.chat_postMessage(channel="C01", text="x")
    assert len(slack.messages()) == after_effect
    assert slack.refusals == []
    assert client.chat_postMessage(channel="C01", text="x")["ok"]
