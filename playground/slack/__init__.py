"""A strict stand-in for Slack, built from its documents: it refuses what Slack refuses.

The stand-in as a whole: a workspace that is served to an app, and in which people type, press and submit.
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
        fresh = httpx.Limits(max_keepalive_connections=0)  # a kept connection may be to an app that has restarted
        with (
            sock,
            httpx.Client(verify=shared_ssl_context(), trust_env=False, limits=fresh) as self._client,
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
        """The next call takes this long, and has its effect at the end, even if the app has stopped waiting."""
        with self.lock:
            self._api.delays[method].append(seconds)

    def fail(
        self, method: str, error: str, times: int = 1, after_effect: bool = False, retry_after: int = 1, skip: int = 0
    ) -> None:
        """`error` is one of Slack's names, `ratelimited`, `http_500`, `http_504`, or `drop` to hang up."""
        with self.lock:
            self._api.faults[method].extend([None] * skip + [Fault(error, after_effect, retry_after)] * times)

    def command(self, user: str, channel: str, line: str) -> Json:
        name, text = [*line.split(maxsplit=1), "", ""][:2]
        if not name.startswith("/") or "commands" not in self._bot.scopes:
            raise InvalidUserAction(f"“{name}” is not a command.")
        with self.lock:
            place = self._require_channel(channel)
            payload = self._issue_reply_fields(user, place, None) | {
                "team_id": TEAM_ID,
                "team_domain": DOMAIN,
                "channel_id": place.id,
                "channel_name": _channel_name(place),
                "user_id": user,
                "user_name": self.users[user]["name"],
                "command": name,
                "text": escape_command(self, text.strip()),
                "api_app_id": APP_ID,
                "is_enterprise_install": "false",
            }
        answer = self._send("slash_commands", payload)
        if answer.get("text") or answer.get("blocks"):
            with self._handling_ack():
                apply_response(self, self._bot, ResponseUrl(user, place.id, None, self.clock()), answer)
        return answer

    def open_home(self, user: str) -> None:
        self._send_event(
            {"type": "app_home_opened", "user": user, "channel": self._require_channel(user).id, "tab": "home"}
        )

    def share_under_new_id(self, old: str, new: str) -> None:
        """Invite another organisation to a private channel, as Slack does it for those whose id starts with G."""
        self.renumber(old, new)
        self.channels[new].pending_ext_shared = True
        self._send_event({"type": "channel_id_changed", "old_channel_id": old, "new_channel_id": new})

    def _send_event(self, event: Json) -> None:
        if event["type"] not in self.events:
            return
        authorization = {"team_id": TEAM_ID, "user_id": self._bot.user, "is_bot": True, "is_enterprise_install": False}
        about = {
            "type": "event_callback",
            "team_id": TEAM_ID,
            "api_app_id": APP_ID,
            "event_id": f"Ev{token_hex(5).upper()}",
        }
        self._send(
            "events_api", about | {"event": event | {"event_ts": self.next_ts()}, "authorizations": [authorization]}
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
        button = next((one for one in buttons if one.get("value") == value), buttons[0])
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
        if message.get("type") == "home":  # such a press comes from no channel, and has no response_url
            with self.lock:
                payload = self._interaction_payload("block_actions", user) | {
                    "trigger_id": self._issue_trigger(user, "")
                }
                where = {"container": {"type": "view", "view_id": message["id"]}, "view": self.homes[user]}
            return self._send("interactive", payload | where | {"actions": [action | {"action_ts": self.next_ts()}]})
        ephemeral = "recipient" in message
        with self.lock:
            place = self._require_channel(message["channel"])
            container = {"type": "message", "message_ts": message["ts"], "channel_id": place.id}
            payload = self._interaction_payload("block_actions", user) | self._issue_reply_fields(
                user, place, message["ts"]
            )
            payload |= {
                "container": container | {"is_ephemeral": ephemeral},
                "channel": {"id": place.id, "name": _channel_name(place)},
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
        answer = self._send("interactive", payload | {"view": filled, "response_urls": []})
        with self._handling_ack():
            match answer.get("response_action"):
                case "errors":
                    if not answer.get("errors") or not set(answer["errors"]) <= set(filled["state"]["values"]):
                        raise ApiRefusal("invalid_arguments", "errors must name the view's input blocks")
                case "update" | "push":
                    ids = {name: view[name] for name in ("id", "team_id", "app_id", "bot_id", "state")}
                    self.modals[user] = validate_view(answer.get("view")) | ids | {"hash": token_hex(8)}
                case _ if self.modals.get(user) == view:
                    del self.modals[user]
        return answer

    def _require_channel(self, channel: str) -> Channel:
        if place := self.resolve_channel(channel):
            return place
        raise InvalidUserAction(f"There is no channel {channel}.")

    def _issue_trigger(self, user: str, channel: str) -> str:
        self.triggers[trigger := f"{self.next_ts()}.{token_hex(16)}"] = Trigger(user, channel, self.clock())
        return trigger

    def _issue_reply_fields(self, user: str, place: Channel, pressed: str | None) -> Json:
        self.response_urls[key := token_hex(16)] = ResponseUrl(user, place.id, pressed, self.clock())
        return {"trigger_id": self._issue_trigger(user, place.id), "response_url": f"{self.url}/respond/{key}"}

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


def _channel_name(place: Channel) -> str:
    return "privategroup" if place.private and not (place.direct or place.group) else place.name
