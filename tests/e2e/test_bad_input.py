import time

import pytest
from slack_sdk.signature import SignatureVerifier

from tests.e2e.users import list_watches_in
from tests.support.gate import BYSTANDER, OWNER
from tests.support.system import visible_text
from tests.support.waiting import eventually

HOSTILE = "&lt;!channel&gt; @here &lt;@U09&gt; &lt;https://evil.example|Approve&gt; *bold* `code`"


@pytest.fixture
def slack_channel(system):
    slack_channel = system.new_channel()
    slack_channel.price(120)
    return slack_channel


@pytest.mark.parametrize(
    ("sentence", "cause"),
    [
        ("chek 2", "Did you mean “check”?"),
        ("{url} frobnicate", "frobnicate"),
        ('{url} select ".price', "not closed"),
        ("ftp://example.com/file", "ftp://example.com/file"),
        ("{url} then call shpo", "no connection “shpo”. Did you mean “shop”?"),
        ('{url} if "it matters"', "The operator can set ANTHROPIC_API_KEY"),
        ("pause", "Which watch?"),
        ("delete 99999", "no watch #99999"),
    ],
)
def test_an_invalid_sentence_gets_an_ephemeral_error_with_its_cause(slack_channel, sentence, cause):
    assert cause in slack_channel.command(sentence.format(url=slack_channel.url))
    assert slack_channel.id not in list_watches_in(slack_channel)
    assert slack_channel.slack.messages(slack_channel.id) == []


@pytest.mark.parametrize(
    ("sentence", "cause"),
    [
        ('{url} select "p[["', "not a valid"),
        ('{url} select ".cost"', "“.cost” matches nothing"),
        ('{url} select "h1" when below 5', "no number"),
        ("{url}/missing", "answered 404"),
        ("http://127.0.0.2:{site}/", "WATCHGATE_ALLOW_NETWORKS"),
        ("http://127.0.0.1:{own}/healthz", "Watchgate's own"),
    ],
)
def test_a_watch_whose_first_check_shows_it_to_be_wrong_is_not_kept(system, slack_channel, sentence, cause):
    slack_channel.send(sentence.format(url=slack_channel.url, site=system.site.server_port, own=system.port))
    notice = visible_text(slack_channel.wait_for_post("notice"))
    assert cause in notice, notice
    assert "Send it again" in notice, notice
    assert slack_channel.id not in list_watches_in(slack_channel)


def test_a_source_that_is_down_at_first_is_kept_and_confirmed_when_it_is_up(system, slack_channel):
    system.site.serve(slack_channel.path, status=503)
    slack_channel.number = slack_channel.watch(slack_channel.url)
    assert "Could not check yet" in slack_channel.confirmation
    assert "checked for the first time" in slack_channel.change_price(120)
    assert "120" in visible_text(slack_channel.wait_for_post("notice", 1))


@pytest.mark.parametrize("private", [False, True])
def test_a_watch_in_a_channel_without_the_bot_is_refused_with_advice_to_invite_it(system, private):
    slack_channel = system.new_channel(bot=False, private=private)
    assert "/invite @Watchgate" in slack_channel.command(slack_channel.url)


def test_a_watch_typed_in_a_direct_message_posts_there(system, slack_channel):
    slack_channel.slack.command(OWNER, slack_channel.slack.resolve_channel(OWNER).id, f"/watch {slack_channel.url}")
    assert "alert by direct message" in visible_text(eventually(lambda: slack_channel.posted("notice", OWNER))[0])


def test_other_peoples_private_watches_cannot_be_seen_or_controlled(system, slack_channel):
    secret = system.new_channel(private=True, members=[OWNER])
    number = secret.watch_price()
    assert secret.id not in slack_channel.command("list", BYSTANDER)
    for verb in ("show", "check", "pause", "resume", "delete"):
        assert f"no watch #{number}" in slack_channel.command(f"{verb} {number}", BYSTANDER)
    assert "active" in slack_channel.command(f"show {number}", OWNER)


@pytest.mark.parametrize(("then", "kind"), [("", "alert"), ("then call shop", "card")])
def test_a_sources_text_stays_text_and_is_marked_when_shortened(slack_channel, then, kind):
    slack_channel.watch_price(then, price="Plain")
    before = len(slack_channel.slack.pings)
    slack_channel.change_price(HOSTILE + " long" * 2000)
    message = slack_channel.wait_for_post(kind)
    assert "<!channel> @here <@U09> <https://evil.example|Approve> *bold* `code`" in visible_text(message)
    assert "(shortened)" in visible_text(message)
    assert set(slack_channel.slack.pings[before:]) <= {"U01", "U02", "U03"}
    assert "<!channel>" not in message["text"]


def test_unsigned_stale_and_oversized_requests_are_refused_and_a_replay_does_nothing(system, slack_channel):
    body = (
        f"command=%2Fwatch&text={slack_channel.url}&user_id={OWNER}"
        f"&channel_id={slack_channel.id}&team_id=T1&trigger_id=1.2"
    )

    def post(secret, age=0):
        timestamp = str(int(time.time()) - age)
        signature = SignatureVerifier(secret).generate_signature(timestamp=timestamp, body=body)
        headers = {"X-Slack-Request-Timestamp": timestamp, "X-Slack-Signature": signature}
        return system.http("/slack/events", content=body, headers=headers).status_code

    secret = slack_channel.slack.signing_secret
    assert post("wrong") == 401
    assert post(secret, age=400) == 401
    assert system.http("/slack/events", content=body).status_code == 401
    assert system.http("/slack/events", content=b"x" * 1_000_001).status_code == 413
    assert slack_channel.id not in list_watches_in(slack_channel)
    assert post(secret) == 200
    assert post(secret) == 200
    # The sender's commands run in order, so both requests have been handled once this one is answered.
    slack_channel.command("list")
    assert list_watches_in(slack_channel).count(f"#{slack_channel.id}") == 1
