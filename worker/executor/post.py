"""Posting in Slack through a connection, and deleting such a post."""

from collections.abc import Callable
from contextlib import closing
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import urlsplit
from urllib.request import proxy_bypass

from pydantic import BaseModel, ValidationError
from slack_sdk import WebClient

from shared.actions import Post, Unpost
from shared.claims import Result
from shared.errors import Problem
from shared.settings import secret
from shared.slack import (
    AS_WRITTEN,
    SlackError,
    error_code,
    escape,
    find_marked,
    is_external,
    marker,
    slack_client,
)
from shared.values import Key
from worker.clients.exchanges import Exchanges, NoAnswer
from worker.executor.base import REFUSALS, TIMEOUT, Performer

A = TypeVar("A")

UNCERTAIN = ("fatal_error", "internal_error", "request_timeout", "service_unavailable", "unknown_error")


class _Answer(BaseModel):
    ok: bool
    ts: Key | None = None
    error: Key = "unknown_error"


class InSlack(Performer[A]):
    @cached_property
    def slack(self) -> WebClient:
        return slack_client(secret(self.connection.write_token_env), self.connection.api_url)

    def _read(self, read: Callable[[], Any]) -> Any:
        try:
            return read()
        except SlackError as error:
            raise Problem(f"The target could not be checked first: Slack said {error_code(error)}.") from None

    def _write(self, method: str, **arguments: Any) -> Result:
        """Not through Slack's client, which follows a redirect with a GET and takes that answer for the POST's."""
        url = f"{self.connection.api_url.rstrip('/')}/{method}"
        headers = {"Authorization": f"Bearer {self.slack.token}", "Content-Type": "application/json; charset=utf-8"}
        proxy = None if proxy_bypass(urlsplit(url).netloc) else self.slack.proxy  # as Slack's client would choose
        with closing(Exchanges("Slack", TIMEOUT, lambda: None, proxy)) as http:
            try:
                response = http.run(http.post(url, json=arguments, headers=headers))
            except NoAnswer as error:
                return Result(outcome="unknown" if error.sent else "not done", cause=str(error))
        if response.status_code != 200:
            refused = response.status_code in REFUSALS
            return Result(outcome="not done" if refused else "unknown", cause=f"Slack answered {response.status_code}.")
        try:
            answer = _Answer.model_validate_json(response.content)
        except ValidationError:
            return Result(outcome="unknown", cause="Slack's answer could not be read.")
        if answer.ok:
            return Result(outcome="done", reference=answer.ts)
        return Result(
            outcome="unknown" if answer.error in UNCERTAIN else "not done", cause=f"Slack said {answer.error}."
        )


class Poster(InSlack[Post]):
    def check_target(self) -> None:
        channel = self._read(lambda: self.slack.conversations_info(channel=self.action.channel)["channel"])
        if channel.get("is_archived"):
            raise Problem("The channel has been archived.")
        if is_external(channel) and not self.action.external:
            raise Problem("The channel is now shared with another organisation, which the card did not show.")

    def act(self) -> Result:
        text = self.action.text
        section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
        return self._write(
            "chat.postMessage",
            channel=self.action.channel,
            text=escape(text),
            blocks=[{"type": "rich_text", "elements": [section]}],
            metadata=self._marker(),
            mrkdwn=False,
            **AS_WRITTEN,
        )

    def find_marker(self) -> Result | None:
        bot = self._read(lambda: self.slack.auth_test().get("bot_id", ""))
        ts = self._read(lambda: find_marked(self.slack, self.action.channel, self._marker(), self.grant.iat, bot))
        return Result(outcome="done", cause="The message was found in the channel.", reference=ts) if ts else None

    def _marker(self) -> dict[str, Any]:
        return marker("watchgate_alert", self.grant.jti)


class Unposter(InSlack[Unpost]):
    def check_target(self) -> None:
        channel, ts = self.action.channel, self.action.ts
        found = self._read(
            lambda: self.slack.conversations_history(channel=channel, latest=ts, inclusive=True, limit=1)
        )
        message = next((message for message in found["messages"] if message["ts"] == ts), None)
        if message is None:
            raise Problem("The message is gone already.")
        if "edited" in message:
            raise Problem("The message was edited after it was posted, so it is not as the card showed it.")

    def act(self) -> Result:
        return self._write("chat.delete", channel=self.action.channel, ts=self.action.ts)
