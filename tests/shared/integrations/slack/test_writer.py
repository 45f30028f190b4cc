"""The Slack action handlers: their checks before a write and the outcomes that they report."""

from types import SimpleNamespace

import pytest

from shared.config import Config
from shared.errors import UserError
from shared.grants import Grant
from shared.integrations.slack.actions import DeletePost, SlackPost
from shared.integrations.slack.writer import DeletePostHandler, PostHandler
from tests.support.gate import CHAT
from tests.support.slack import small_workspace

POST = SlackPost(connection="chat", channel="C01", text="The price fell.")


@pytest.fixture
def slack(monkeypatch):
    with small_workspace() as slack:
        monkeypatch.setenv("CHAT_TOKEN", slack.bot_token)
        yield slack


def make_handler(slack, action):
    connection = Config.model_validate({"connections": {"chat": CHAT | {"api_url": slack.api_url}}}).connections["chat"]
    handler_type = DeletePostHandler if isinstance(action, DeletePost) else PostHandler
    return handler_type(Grant.model_construct(action=action, jti="one"), connection)


def test_a_post_is_refused_once_another_organisation_is_invited_to_the_channel(slack):
    make_handler(slack, POST).check_target()
    slack.channels["C01"].pending_ext_shared = True
    with pytest.raises(UserError, match="shared with another organisation"):
        make_handler(slack, POST).check_target()


def test_an_undo_is_refused_once_the_message_is_edited_or_gone(slack):
    _, ts, _ = (make_handler(slack, POST).act().reference for _ in range(3))
    undo = make_handler(slack, POST.undo_action(ts))
    undo.check_target()
    slack.edit("C01", ts, "The price rose.")
    with pytest.raises(UserError, match="edited after"):
        undo.check_target()
    slack.delete("C01", ts)
    with pytest.raises(UserError, match="gone already"):
        undo.check_target()


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        ("not_in_channel", "not done"),
        ("ratelimited", "not done"),
        ("internal_error", "unknown"),
        ("service_unavailable", "unknown"),
        ("http_500", "unknown"),
        ("drop", "unknown"),
    ],
)
def test_only_a_clear_slack_error_counts_as_not_done(slack, error, outcome):
    slack.fail("chat.postMessage", error)
    assert make_handler(slack, POST).act().outcome == outcome


def test_a_redirect_after_the_post_is_unknown_and_not_followed(slack, site):
    refusal = site.serve("/other", '{"ok": false, "error": "invalid_arguments"}')
    site.serve("/api/chat.postMessage", status=302, headers={"Location": refusal})
    assert make_handler(SimpleNamespace(api_url=site.url("/api/")), POST).act().outcome == "unknown"
    assert len(site.requests) == 1


def test_a_post_goes_through_the_proxy_that_the_environment_names(slack, site, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", site.url())
    make_handler(slack, POST).act()
    assert len(site.requests) == 1
    assert slack.messages("C01") == []

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert make_handler(slack, POST).act().outcome == "done"
    assert len(site.requests) == 1
