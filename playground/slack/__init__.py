"""A strict Slack stand-in, built from Slack's documentation: it refuses what Slack refuses.

`FakeSlack` serves a workspace to an app, and lets users send commands, press buttons and submit forms. `api.py` and
`methods.py` handle the app's calls, `transport.py` delivers events to it, and `workspace.py` holds the state.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from secrets import token_hex
from typing import Self

import httpx
from starlette.applications import Starlette

from playground.slack.api import DroppableProtocol, Fault, WebApi
from playground.slack.blocks import fill_modal, interactive_elements, validate_view
from playground.slack.errors import ApiRefusal, InvalidUserAction, NotAcknowledged
from playground.slack.markup import escape_command
from playground.slack.methods import apply_response, to_api_message
from playground.slack.schema import Json
from playground.slack.transport import SocketModeServer, send_signed_request
from playground.slack.workspace import APP_ID, DOMAIN, TEAM_ID, Channel, ResponseUrl, Trigger, Workspace
from shared.http_server import BodyLimitMiddleware, listen, serve_in_thread
from shared.tls import shared_ssl_context


class FakeSlack(Workspace):
    def __init__(self, scopes: Iterable[str], bot_token: str | None = None, signing_secret: str | None = None) -> None:
        super().__init__()
        self.bot_token = self.add_bot(scopes, bot_token)
        self.app_token = f"xapp-1-{APP_ID}-{token_hex(16)}"
        self.signing_secret = signing_secret or token_hex(16)
        self.request_url: str | None = None
        self.url = ""
        self.events = {"app_home_opened", "channel_id_changed"}  # those to which the app subscribes
        self._bot = self.bots[self.bot_token]
        self._sockets = SocketModeServer()
        self._api = WebApi(self, self._bot, self.app_token, self._sockets)

    @contextmanager
    def serving(self, port: int = 0) -> Iterator[Self]:
        sock = listen("127.0.0.1", port, "another port")
        self.url = f"http://127.0.0.1:{sock.getsockname()[1]}"
        app = BodyLimitMiddleware(Starlette(routes=self._api.routes), 2**22)
        # A kept-alive connection may lead to an app that has since restarted.
        no_keepalive = httpx.Limits(max_keepalive_connections=0)
        with (
            sock,
            httpx.Client(verify=shared_ssl_context(), trust_env=False, limits=no_keepalive) as self._client,
            serve_in_thread(app, sock, http=DroppableProtocol, ws="websockets-sansio", lifespan="off"),
        ):
            yield self

    @property
    def api_url(self) -> str:
        return f"{self.url}/api/"

    @property
    def socket_count(self) -> int:
        return len(self._sockets.connections)

    def refresh_sockets(self) -> None:
        self._sockets.refresh()

    def cut_sockets(self) -> None:
        """End each connection without a close frame."""
        self._sockets.cut()

    def delay(self, method: str, seconds: float) -> None:
        """Delay the next call to `method`. It takes effect after the delay, even if the app has stopped waiting."""
        with self.lock:
            self._api.delays[method].append(seconds)

    def fail(
        self, method: str, error: str, times: int = 1, after_effect: bool = False, retry_after: int = 1, skip: int = 0
    ) -> None:
        """Make the next `times` calls to `method` fail, after `skip` calls that succeed.

        `error` is a Slack error code, `ratelimited`, `http_500`, `http_504`, or `drop` to close the connection. With
        `after_effect`, the call takes effect before it fails.
        """
        with self.lock:
            self._api.faults[method].extend([None] * skip + [Fault(error, after_effect, retry_after)] * times)

    def clear_faults(self) -> None:
        """Cancel the failures that `fail` has scheduled and that have not happened yet."""
        with self.lock:
            self._api.faults.clear()

    def command(self, user: str, channel: str, line: str) -> Json:
        name, text = [*line.split(maxsplit=1), "", ""][:2]
        if not name.startswith("/") or "commands" not in self._bot.scopes:
            raise InvalidUserAction(f"“{name}” is not a command.")
        with self.lock:
            conversation = self._require_channel(channel)
            payload = self._issue_reply_fields(user, conversation, None) | {
                "team_id": TEAM_ID,
                "team_domain": DOMAIN,
                "channel_id": conversation.id,
                "channel_name": _channel_name(conversation),
                "user_id": user,
                "user_name": self.users[user]["name"],
                "command": name,
                "text": escape_command(self, text.strip()),
                "api_app_id": APP_ID,
                "is_enterprise_install": "false",
            }
        response = self._send("slash_commands", payload)
        if response.get("text") or response.get("blocks"):
            with self._handling_ack():
                apply_response(self, self._bot, ResponseUrl(user, conversation.id, None, self.clock()), response)
        return response

    def open_home(self, user: str) -> None:
        self._send_event(
            {"type": "app_home_opened", "user": user, "channel": self._require_channel(user).id, "tab": "home"}
        )

    def share_under_new_id(self, old: str, new: str) -> None:
        """Share a private channel with another organisation. Slack gives it a new id if the old one starts with G."""
        self.renumber(old, new)
        self.channels[new].pending_ext_shared = True
        self._send_event({"type": "channel_id_changed", "old_channel_id": old, "new_channel_id": new})

    def _send_event(self, event: Json) -> None:
        if event["type"] not in self.events:
            return
        authorization = {"team_id": TEAM_ID, "user_id": self._bot.user, "is_bot": True, "is_enterprise_install": False}
        envelope = {
            "type": "event_callback",
            "team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "event_id": f"Ev{token_hex(5).upper()}",
        }
        self._send(
            "events_api", envelope | {"event": event | {"event_ts": self.next_ts()}, "authorizations": [authorization]}
        )

    def press(self, user: str, message: Json, action_id: str, value: str | None = None) -> Json:
        buttons = [
            {name: button[name] for name in ("type", "action_id", "text", "value", "style") if name in button}
            | {"block_id": block.get("block_id", "")}
            for block in message.get("blocks", [])
            for button in interactive_elements(block)
            if button["type"] == "button" and button["action_id"] == action_id
        ]
        if not buttons:
            raise InvalidUserAction(f"The message has no button “{action_id}”.")
        button = next((candidate for candidate in buttons if candidate.get("value") == value), buttons[0])
        return self._send_block_action(user, message, button | ({} if value is None else {"value": value}))

    def choose(self, user: str, message: Json, action_id: str, value: str) -> Json:
        """Pick an option from a menu in a message."""
        for block in message.get("blocks", []):
            for menu in interactive_elements(block):
                offered = [option for option in menu.get("options", []) if option["value"] == value]
                if menu["type"] == "static_select" and menu["action_id"] == action_id and offered:
                    ids = {"type": "static_select", "action_id": action_id, "block_id": block["block_id"]}
                    return self._send_block_action(user, message, ids | {"selected_option": offered[0]})
        raise InvalidUserAction(f"The message has no menu “{action_id}” that offers “{value}”.")

    def _send_block_action(self, user: str, message: Json, action: Json) -> Json:
        if message.get("type") == "home":  # a press in the Home tab has no channel and no response_url
            with self.lock:
                payload = self._interaction_payload("block_actions", user) | {
                    "trigger_id": self._issue_trigger(user, "")
                }
                view_fields = {"container": {"type": "view", "view_id": message["id"]}, "view": self.homes[user]}
            return self._send(
                "interactive", payload | view_fields | {"actions": [action | {"action_ts": self.next_ts()}]}
            )
        ephemeral = "recipient" in message
        with self.lock:
            conversation = self._require_channel(message["channel"])
            container = {"type": "message", "message_ts": message["ts"], "channel_id": conversation.id}
            payload = self._interaction_payload("block_actions", user) | self._issue_reply_fields(
                user, conversation, message["ts"]
            )
            payload |= {
                "container": container | {"is_ephemeral": ephemeral},
                "channel": {"id": conversation.id, "name": _channel_name(conversation)},
                "state": {"values": {}},
                "actions": [action | {"action_ts": self.next_ts()}],
            }
        return self._send("interactive", payload if ephemeral else payload | {"message": to_api_message(message)})

    def submit(self, user: str, values: Json) -> Json:
        view = self.modal(user)
        if not view or "submit" not in view:
            raise InvalidUserAction("No form is open.")
        filled = view | {"state": fill_modal(view, values)}
        with self.lock:
            payload = self._interaction_payload("view_submission", user) | {"trigger_id": self._issue_trigger(user, "")}
        response = self._send("interactive", payload | {"view": filled, "response_urls": []})
        with self._handling_ack():
            match response.get("response_action"):
                case "errors":
                    if not response.get("errors") or not set(response["errors"]) <= set(filled["state"]["values"]):
                        raise ApiRefusal("invalid_arguments", "errors must name the view's input blocks")
                case "update" | "push":
                    ids = {name: view[name] for name in ("id", "team_id", "app_id", "bot_id", "state")}
                    self.modals[user] = validate_view(response.get("view")) | ids | {"hash": token_hex(8)}
                case _ if self.modals.get(user) == view:
                    del self.modals[user]
        return response

    def _require_channel(self, channel: str) -> Channel:
        if conversation := self.resolve_channel(channel):
            return conversation
        raise InvalidUserAction(f"There is no channel {channel}.")

    def _issue_trigger(self, user: str, channel: str) -> str:
        self.triggers[trigger := f"{self.next_ts()}.{token_hex(16)}"] = Trigger(user, channel, self.clock())
        return trigger

    def _issue_reply_fields(self, user: str, conversation: Channel, message_ts: str | None) -> Json:
        self.response_urls[key := token_hex(16)] = ResponseUrl(user, conversation.id, message_ts, self.clock())
        return {"trigger_id": self._issue_trigger(user, conversation.id), "response_url": f"{self.url}/respond/{key}"}

    def _interaction_payload(self, kind: str, user: str) -> Json:
        person = self.users[user]
        return {
            "type": kind,
            "user": {"id": user, "username": person["name"], "name": person["name"], "team_id": person["team_id"]},
            "team": {"id": TEAM_ID, "domain": DOMAIN},
            "api_app_id": APP_ID,
            "enterprise": None,
            "is_enterprise_install": False,
        }

    def _send(self, kind: str, payload: Json) -> Json:
        if self.request_url:
            return send_signed_request(self._client, self.request_url, self.signing_secret, kind, payload)
        return self._sockets.send(kind, payload)

    @contextmanager
    def _handling_ack(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except ApiRefusal as refusal:
                self.refusals.append(("acknowledgement", refusal.error))
                raise NotAcknowledged(f"Slack would refuse the app's answer ({refusal}).") from None


def _channel_name(conversation: Channel) -> str:
    return (
        "privategroup"
        if conversation.private and not (conversation.direct or conversation.group)
        else conversation.name
    )
