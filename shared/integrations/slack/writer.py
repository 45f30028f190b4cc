"""Carry out approved Slack actions: post a message, or delete one that was posted."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

from pydantic import BaseModel, ValidationError
from slack_sdk import WebClient

from shared.action_handler import ACTION_TIMEOUT, REJECTED_STATUSES, ActionHandler
from shared.errors import UserError
from shared.http import DeadlineClient, NoResponseError
from shared.integrations.slack.actions import DeletePost, SlackPost
from shared.protocol.claims import ActionResult
from shared.settings import read_secret
from shared.slack import (
    SLACK_ERRORS,
    VERBATIM_OPTIONS,
    error_code,
    escape_mrkdwn,
    find_marked_message,
    is_external_channel,
    marker_metadata,
    slack_client,
)
from shared.values import Key

A = TypeVar("A")

# Slack may have performed the write even though it returned one of these errors.
UNKNOWN_OUTCOME_ERRORS = ("fatal_error", "internal_error", "request_timeout", "service_unavailable", "unknown_error")


class _SlackResponse(BaseModel):
    ok: bool
    ts: Key | None = None
    error: Key = "unknown_error"


class SlackHandler(ActionHandler[A]):
    @cached_property
    def slack(self) -> WebClient:
        return slack_client(read_secret(self.connection.write_token_env), self.connection.api_url)

    def _read(self, read: Callable[[], Any]) -> Any:
        """Call Slack through `read`, and turn a Slack error into a UserError."""
        try:
            return read()
        except SLACK_ERRORS as error:
            raise UserError(f"The target could not be checked first: Slack said {error_code(error)}.") from None

    def _write(self, method: str, **arguments: Any) -> ActionResult:
        """Call a write method of Slack's API once.

        This bypasses Slack's client, which follows a redirect with a GET and mistakes that response for the POST's.
        """
        url = f"{self.connection.api_url.rstrip('/')}/{method}"
        headers = {"Authorization": f"Bearer {self.slack.token}", "Content-Type": "application/json; charset=utf-8"}
        # The same choice as Slack's client makes.
        proxy = None if proxy_bypass(urlsplit(url).netloc) else self.slack.proxy
        client = DeadlineClient("Slack", ACTION_TIMEOUT, proxy=proxy)
        try:
            response = client.request_once("POST", url, json=arguments, headers=headers)
        except NoResponseError as error:
            return ActionResult(outcome="unknown" if error.sent else "not done", cause=str(error))
        if response.status_code != 200:
            refused = response.status_code in REJECTED_STATUSES
            return ActionResult(
                outcome="not done" if refused else "unknown", cause=f"Slack answered {response.status_code}."
            )
        try:
            body = _SlackResponse.model_validate_json(response.content)
        except ValidationError:
            return ActionResult(outcome="unknown", cause="Slack's response could not be read.")
        if body.ok:
            return ActionResult(outcome="done", reference=body.ts)
        return ActionResult(
            outcome="unknown" if body.error in UNKNOWN_OUTCOME_ERRORS else "not done",
            cause=f"Slack said {body.error}.",
        )


class PostHandler(SlackHandler[SlackPost]):
    def check_target(self) -> None:
        channel = self._read(lambda: self.slack.conversations_info(channel=self.action.channel)["channel"])
        if channel.get("is_archived"):
            raise UserError("The channel has been archived.")
        if is_external_channel(channel) and not self.action.external:
            raise UserError("The channel is now shared with another organisation, which the card did not show.")

    def act(self) -> ActionResult:
        text = self.action.text
        section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
        return self._write(
            "chat.postMessage",
            channel=self.action.channel,
            text=escape_mrkdwn(text),
            blocks=[{"type": "rich_text", "elements": [section]}],
            metadata=self._marker(),
            mrkdwn=False,
            **VERBATIM_OPTIONS,
        )

    def find_marker(self) -> ActionResult | None:
        bot_id = self._read(lambda: self.slack.auth_test().get("bot_id", ""))
        ts = self._read(
            lambda: find_marked_message(self.slack, self.action.channel, self._marker(), self.grant.iat, bot_id)
        )
        return ActionResult(outcome="done", cause="The message was found in the channel.", reference=ts) if ts else None

    def _marker(self) -> dict[str, Any]:
        return marker_metadata("watchgate_alert", self.grant.jti)


class DeletePostHandler(SlackHandler[DeletePost]):
    def check_target(self) -> None:
        channel = self.action.channel
        ts = self.action.ts
        history = self._read(
            lambda: self.slack.conversations_history(channel=channel, latest=ts, inclusive=True, limit=1)
        )
        message = next((message for message in history["messages"] if message["ts"] == ts), None)
        if message is None:
            raise UserError("The message is gone already.")
        if "edited" in message:
            raise UserError("The message was edited after it was posted, so it no longer matches the card.")

    def act(self) -> ActionResult:
        return self._write("chat.delete", channel=self.action.channel, ts=self.action.ts)


HANDLERS = {"post": PostHandler, "unpost": DeletePostHandler}
