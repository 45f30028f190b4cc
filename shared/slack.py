"""Helpers for Slack's Web API that the bot and the executor share."""

import math
from collections.abc import Iterable, Iterator, Mapping
from http.client import HTTPException
from json import JSONDecodeError
from ssl import SSLContext
from typing import Any

from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from shared.errors import UserError
from shared.http import parse_retry_after
from shared.tls import shared_ssl_context

# The client raises JSONDecodeError when a later page of a listing comes back as an error page.
SLACK_ERRORS = (SlackClientError, OSError, HTTPException, JSONDecodeError)
VERBATIM_OPTIONS: dict[str, Any] = {"unfurl_links": False, "unfurl_media": False, "parse": "none", "link_names": False}

MAX_SLACK_CLOCK_SKEW = 600  # seconds between Slack's clock and that of the process which queued a message

_UNCERTAIN_CODES = ("no_answer", "fatal_error", "internal_error", "request_timeout")
_CODE_SYNONYMS = {"rate_limited": "ratelimited", "is_inactive": "is_archived"}
_MIGRATION_CODES = ("team_added_to_org", "org_login_required")  # the workspace is migrating into an Enterprise Grid


def slack_client(token: str, api_url: str, timeout: int = 10) -> WebClient:
    # By default the client repeats a request whose connection dropped, and so posts twice.
    return WebClient(token, api_url.rstrip("/") + "/", timeout, ssl=ssl_context_for(api_url), retry_handlers=[])


def ssl_context_for(url: str) -> SSLContext | None:
    return shared_ssl_context() if url.startswith("https:") else None


def escape_mrkdwn(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def error_code(error: Exception) -> str:
    """Return Slack's code for the error, or `no_answer` if it gave none."""
    data = getattr(error.response, "data", None) if isinstance(error, SlackApiError) else None
    code = data.get("error") if isinstance(data, dict) else None
    if isinstance(error, SlackApiError) and getattr(error.response, "status_code", 0) == 429:
        return "ratelimited"
    return _CODE_SYNONYMS.get(code, code) if isinstance(code, str) and code.isidentifier() else "no_answer"


def is_transient(error: Exception) -> bool:
    return error_code(error) in (*_UNCERTAIN_CODES, *_MIGRATION_CODES, "ratelimited", "service_unavailable")


def may_have_worked(error: Exception) -> bool:
    """Whether the request may have taken effect despite the error."""
    if isinstance(getattr(error, "reason", None), ConnectionRefusedError):
        return False
    return error_code(error) in _UNCERTAIN_CODES


def is_timeout(error: Exception) -> bool:
    """Whether we or a proxy stopped waiting, in which case Slack may still be processing the request."""
    if isinstance(error, SlackApiError):
        return getattr(error.response, "status_code", 0) == 504 or error_code(error) == "request_timeout"
    return isinstance(error, TimeoutError)  # a timeout while connecting is a URLError, and nothing was sent


def retry_after(error: Exception) -> int:
    """Return the seconds that Slack asks us to wait after a rate limit, or 0 for any other error."""
    if not isinstance(error, SlackApiError) or error_code(error) != "ratelimited":
        return 0
    seconds = parse_retry_after(get_header(error.response.headers, "retry-after"), max_seconds=3600)
    return 5 if seconds is None else max(math.ceil(seconds), 1)


def token_error(error: Exception, api_url: str, variable: str) -> UserError:
    """Return the error to show the operator when the first use of the token in `variable` fails."""
    if is_transient(error):
        return UserError(f"Slack is unreachable at {api_url} ({error_code(error)}). Check the network and that URL.")
    fix = (
        "It starts with xapp-, and is made under Basic Information > App-Level Tokens with the scope connections:write."
        if variable == "SLACK_APP_TOKEN"
        else "Copy the Bot User OAuth Token, which starts with xoxb-, from the app's Install App page."
    )
    return UserError(f"Slack refused {variable} ({error_code(error)}). {fix}")


def get_header(headers: Mapping[str, Any], name: str) -> str | None:
    return next((str(value) for key, value in headers.items() if key.lower() == name), None)


def is_external_channel(channel: Mapping[str, Any]) -> bool:
    """Whether a channel is shared externally. An invitation counts, since those who join can read the history."""
    return bool(channel.get("is_ext_shared") or channel.get("is_pending_ext_shared"))


def marker_metadata(event_type: str, key: str) -> dict[str, Any]:
    """Return the metadata by which `find_marked_message` recognises a post."""
    return {"event_type": event_type, "event_payload": {"key": key}}


def find_marked_message(
    client: WebClient, channel: str, marker: dict[str, Any], since: float, bot_id: str, thread: str | None = None
) -> str | None:
    """Return the ts of the bot's own message with this metadata, or None if it was not posted."""
    for message in _iter_messages(client, channel, since - MAX_SLACK_CLOCK_SKEW, thread):
        if message.get("metadata") == marker and message.get("bot_id", bot_id) == bot_id:
            return str(message["ts"])
    return None


def _iter_messages(client: WebClient, channel: str, oldest: float, thread: str | None) -> Iterator[dict[str, Any]]:
    query: dict[str, Any] = {"channel": channel, "oldest": f"{oldest:.6f}", "limit": 200, "include_all_metadata": True}
    if thread:
        try:
            for page in client.conversations_replies(ts=thread, **query):
                yield from page["messages"]
        except SlackApiError as error:
            if error_code(error) != "thread_not_found":
                raise
    # If the thread was deleted or locked, the reply was posted in the channel itself.
    for page in client.conversations_history(**query):
        yield from page["messages"]


def check_token(token: str, api_url: str, variable: str, scope_sets: Iterable[Iterable[str]], timeout: int) -> str:
    """Test a bot token for `watchgate doctor`. It must have all the scopes of at least one set."""
    try:
        response = slack_client(token, api_url, timeout).auth_test()
    except SLACK_ERRORS as error:
        raise token_error(error, api_url, variable) from None
    header = get_header(response.headers, "x-oauth-scopes")
    if header is None:
        return f"{variable} is accepted, but Slack did not name its scopes"
    granted = header.replace(",", " ").split()
    missing = min(([scope for scope in needed if scope not in granted] for needed in scope_sets), key=len)
    if missing:
        raise UserError(
            f"{variable} lacks {', '.join(missing)}. Add that under OAuth & Permissions, and reinstall the app."
        )
    return f"{variable} is @{response['user']} in {response['team']}, with the scopes that it needs"
