"""Looks up users and channels in Slack, and sends ephemeral messages and the Home tab."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf
from typing import Any, Literal, TypeVar
from zoneinfo import available_timezones

from slack_sdk import WebClient, WebhookClient
from slack_sdk.web import SlackResponse

from bot.views.blocks import Rendered
from shared.errors import UserError
from shared.logs import log
from shared.protocol.mandates import Person
from shared.slack import (
    SLACK_ERRORS,
    error_code,
    is_external_channel,
    is_transient,
    retry_after,
    slack_client,
    ssl_context_for,
    token_error,
)
from shared.values import is_user_id

T = TypeVar("T")

MAX_LISTINGS_PER_MINUTE = 20  # beyond this, cached channel lists are reused
CHANNEL_LIST_TTL = 60  # seconds
POST_TIMEOUT = 20  # seconds

_RATE_LIMITED_TEXT = "Slack is rate limiting me (ratelimited)"
_TEAM_LISTS = ("shared_team_ids", "connected_team_ids", "pending_connected_team_ids", "pending_shared")
_NOT_VISIBLE_ERRORS = ("user_not_found", "user_not_visible", "channel_not_found", "channel_is_limited_access")
_INVALID_BLOCKS_ERRORS = ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long")


class SlackUnavailable(Exception):
    """A temporary failure. Retry, but not before `wait` seconds have passed."""

    def __init__(self, cause: str, wait: float = 0) -> None:
        super().__init__(cause)
        self.wait = wait


@dataclass(frozen=True)
class Profile:
    person: Person
    zone: str

    def check_is_member(self) -> None:
        """Raise UserError unless this is a member or guest. In a shared channel, outsiders see our buttons too."""
        if self.person.kind not in ("member", "guest"):
            raise UserError("Only the members of this workspace can use Watchgate.")


@dataclass(frozen=True)
class Channel:
    joined: bool
    external: bool = False
    private: bool = False
    visible: bool = True  # False if Slack hides the channel from the bot
    across_workspaces: bool = False  # shared within an Enterprise Grid
    organisations: frozenset[str] = frozenset()  # external organisations that share it or are invited, if Slack says
    closed: Literal["read-only", "thread-only"] | None = None
    restricted: bool = False  # only some people may post, and the bot is not one of them


class Workspace:
    """The bot's view of its Slack workspace, through the Web API."""

    def __init__(self, token: str, api_url: str, clock: Callable[[], float] = time.monotonic) -> None:
        self.client = slack_client(token, api_url)
        self.quick_client = slack_client(token, api_url, timeout=2)  # for lookups before a press is acknowledged
        self._zones = available_timezones()
        self._clock = clock
        self._limited_until: dict[str, float] = {}  # by method
        # The times of the latest `users.conversations` calls, for all users.
        self._listings: deque[float] = deque(maxlen=MAX_LISTINGS_PER_MINUTE)
        self._channel_lists: dict[str, tuple[float, dict[str, str]]] = {}  # by user: when listed, and the list

    @cached_property
    def identity(self) -> SlackResponse:
        try:
            return self._call_api("auth.test", self.client.auth_test)
        except SLACK_ERRORS as error:
            raise token_error(error, self.client.base_url, "SLACK_BOT_TOKEN") from None

    def fetch_profile(self, user: str, team: str | None = None, client: WebClient | None = None) -> Profile:
        """Look up a user. Never cached, so that someone who leaves or becomes a guest loses their rights at once."""
        try:
            info = self._call_api("users.info", lambda: (client or self.client).users_info(user=user))["user"]
        except SLACK_ERRORS as error:
            _raise_unless_not_visible(error, f"who <@{user}> is")
            info = {"is_stranger": True}
        person = Person.model_validate(
            {
                "id": user,
                "kind": self._person_kind(info, team),
                "admin": bool(info.get("is_admin") or info.get("is_owner")),
            }
        )
        return Profile(person, info["tz"] if info.get("tz") in self._zones else "UTC")

    def fetch_channel(self, id_: str, client: WebClient | None = None) -> Channel:
        """Look up a channel. Never cached, since the result decides what may be posted there."""
        client = client or self.client
        try:
            info = self._call_api("conversations.info", lambda: client.conversations_info(channel=id_))["channel"]
        except SLACK_ERRORS as error:
            _raise_unless_not_visible(error, f"whether I am in <#{id_}>")
            return Channel(joined=False, visible=False)
        teams = {team for field in _TEAM_LISTS for team in info.get(field) or ()}
        our_teams = {
            self.identity.get("team_id"),
            self.identity.get("enterprise_id"),
            *info.get("internal_team_ids", ()),
        }
        posters = info.get("properties", {}).get("posting_restricted_to", {})
        admins_only = bool({"admin", "owner"} & set(posters.get("type", ())))
        closed: Literal["read-only", "thread-only"] | None = None
        if info.get("is_read_only"):
            closed = "read-only"
        elif info.get("is_thread_only"):
            closed = "thread-only"
        return Channel(
            joined=info.get("is_member", True) and not info.get("is_archived"),
            external=is_external_channel(info),
            private=bool(info.get("is_private")),
            across_workspaces=bool(info.get("is_org_shared")),
            organisations=frozenset(teams - our_teams if is_external_channel(info) else ()),
            closed=closed,
            restricted=admins_only and self.identity.get("user_id") not in posters.get("user", ()),
        )

    def check_can_post(self, id_: str) -> None:
        channel = self.fetch_channel(id_)
        if not channel.joined:
            raise UserError(f"I am not in <#{id_}>. Invite me there with `/invite @Watchgate`, then send this again.")
        if channel.closed:
            raise UserError(f"<#{id_}> is {channel.closed}, so I cannot post there. Name another channel, or `in dm`.")

    def members_of(self, channel: str) -> set[str]:
        """Return a channel's members, or an empty set if the bot cannot see the channel."""

        def members() -> set[str]:
            pages = self.client.conversations_members(channel=channel, limit=999)
            return {member for page in pages for member in page["members"]}

        try:
            return self._call_api("conversations.members", members)
        except SLACK_ERRORS as error:
            _raise_unless_not_visible(error, f"who is in <#{channel}>")
            return set()

    def channels_of(self, user: str, expected: str | None = None) -> dict[str, str]:
        """Return the names, by id, of the channels that the user is in and the bot can see.

        Slack allows 50 such listings a minute. Joining or leaving a channel should take effect at once, so the cached
        list is reused only during a burst or a rate limit, and only for a minute. It is never reused if it lacks the
        `expected` channel (an id or a name), which the user may have just joined.
        """
        now = self._clock()
        listed_at, cached = self._channel_lists.get(user, (-inf, {}))
        is_recent = now - listed_at < CHANNEL_LIST_TTL and (expected is None or expected in (*cached, *cached.values()))
        if is_recent and len(self._listings) == MAX_LISTINGS_PER_MINUTE and now - self._listings[0] < 60:
            return dict(cached)

        def list_channels() -> dict[str, str]:
            self._listings.append(now)
            pages = self.client.users_conversations(user=user, types="public_channel,private_channel", limit=999)
            return {channel["id"]: channel.get("name", "") for page in pages for channel in page["channels"]}

        try:
            channels = self._call_api("users.conversations", list_channels)
        except SlackUnavailable as error:
            if is_recent and error.wait:
                return dict(cached)
            raise
        except SLACK_ERRORS as error:
            log.warning("could not list a person's channels", user=user, error=error_code(error))
            return {}  # they can still manage their own watches
        self._channel_lists[user] = now, channels
        return dict(channels)

    def send_ephemeral(self, user: str, channel: str | None, response_url: str | None, message: Rendered) -> bool:
        """Send a message that only this user sees. Return False if Slack did not accept it.

        Without a valid `response_url`, the bot can post only where it is a member, so it falls back to the user's
        direct messages.
        """
        if post_to_response_url(response_url, message):
            return True

        def post(destination: str) -> None:
            send_blocks(
                self.client.chat_postEphemeral, message, channel=conversation_id(self.client, destination), user=user
            )

        for destination in dict.fromkeys([channel or user, user]):
            try:
                self._call_api("chat.postEphemeral", partial(post, destination))
            except SlackUnavailable as error:
                log.warning("could not send an ephemeral message", user=user, channel=destination, error=str(error))
                break
            except SLACK_ERRORS as error:
                log.warning(
                    "could not send an ephemeral message", user=user, channel=destination, error=error_code(error)
                )
            else:
                return True
        return False

    def publish_home(self, user: str, view: dict[str, Any]) -> None:
        self._call_api("views.publish", lambda: self.client.views_publish(user_id=user, view=view))

    def _call_api(self, method: str, call: Callable[[], T]) -> T:
        """Call the API unless the method is rate limited. Raise SlackUnavailable for a temporary error."""
        if (wait := self._limited_until.get(method, -inf) - self._clock()) > 0:
            raise SlackUnavailable(_RATE_LIMITED_TEXT, wait)
        try:
            return call()
        except SLACK_ERRORS as error:
            if wait := retry_after(error):
                self._limited_until[method] = self._clock() + wait
                raise SlackUnavailable(_RATE_LIMITED_TEXT, wait) from None
            if is_transient(error):
                raise SlackUnavailable(f"Slack is unreachable ({error_code(error)})") from None
            raise

    def _person_kind(self, user: dict[str, Any], team: str | None) -> str:
        our_team = self.identity.get("team_id")
        enterprise = self.identity.get("enterprise_id")
        is_colleague = enterprise and user.get("enterprise_user", {}).get("enterprise_id") == enterprise
        if user.get("is_stranger") or (
            {team or our_team, user.get("team_id", our_team)} != {our_team} and not is_colleague
        ):
            return "external"
        if user.get("deleted"):
            return "deactivated"
        if user.get("is_bot"):
            return "bot"
        return "guest" if user.get("is_restricted") or user.get("is_ultra_restricted") else "member"


def conversation_id(client: WebClient, destination: str) -> str:
    """Turn a user id into the id of their direct conversation. Only chat.postMessage accepts a user id."""
    return (
        str(client.conversations_open(users=destination)["channel"]["id"]) if is_user_id(destination) else destination
    )


def send_blocks(method: Callable[..., Any], message: Rendered, **arguments: Any) -> Any:
    """Send a message with an API method. If Slack refuses its blocks, send its text alone."""
    try:
        return method(text=message.text, blocks=message.blocks, **arguments)
    except SLACK_ERRORS as error:
        if error_code(error) not in _INVALID_BLOCKS_ERRORS:
            raise
        log.error("Slack refused the blocks; sending the text alone, with no buttons", error=error_code(error))
        return method(text=message.text, blocks=[], **arguments)


def post_to_response_url(response_url: str | None, message: Rendered, replace: bool = False) -> bool:
    """Reply ephemerally, or with `replace` overwrite the pressed message. Return False if Slack did not accept it."""
    if not response_url:
        return False
    hook = WebhookClient(response_url, timeout=POST_TIMEOUT, ssl=ssl_context_for(response_url), retry_handlers=[])
    try:
        response = hook.send(
            text=message.text, blocks=message.blocks, response_type="ephemeral", replace_original=replace
        )
    except SLACK_ERRORS:
        return False
    return response.status_code == 200


def _raise_unless_not_visible(error: Exception, question: str) -> None:
    """Raise UserError, unless the error only means that the bot cannot see that user or channel."""
    if error_code(error) not in _NOT_VISIBLE_ERRORS:
        raise UserError(
            f"I could not find out from Slack {question} ({error_code(error)}). Tell the operator."
        ) from None
