"""The Bolt app, with the listeners for `/watch` and the Home tab.

Slack needs an acknowledgement within three seconds, so these listeners leave the work to the inbox or to a background
thread.
"""

import logging
import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa
from slack_bolt import Ack, App
from slack_bolt.authorization import AuthorizeResult

from bot.commands import router
from bot.commands.context import Services
from bot.commands.inbox import NOT_STORED_TEXT, Command, CommandInbox
from bot.commands.tasks.router import parse_task_button
from bot.listeners.cards import register_card_listeners
from bot.listeners.channels import register_channel_listeners
from bot.listeners.dispatch import dispatch_command
from bot.listeners.home import publish_home_tab
from bot.listeners.tasks import register_task_listeners
from bot.slack.workspace import SlackUnavailable
from bot.views import forms
from bot.views.blocks import Json, Rendered, render_text
from shared.errors import INTERNAL_ERROR_MESSAGE, UserError
from shared.logs import log
from shared.protocol.client import GateUnavailable
from shared.slack import SLACK_ERRORS, error_code
from shared.values import hash_of


def create_bolt_app(services: Services, inbox: CommandInbox, signing_secret: str | None) -> App:
    """Build the app with all its listeners. `signing_secret` is None in Socket Mode, where requests are not signed."""
    workspace = services.workspace
    identity = AuthorizeResult.from_auth_test_response(
        auth_test_response=workspace.identity, bot_token=workspace.client.token
    )
    bolt_logger = logging.getLogger("bolt")
    bolt_logger.setLevel(logging.ERROR)
    app = App(
        name="watchgate",
        logger=bolt_logger,
        client=workspace.client,
        authorize=lambda: identity,
        signing_secret=signing_secret,
        request_verification_enabled=signing_secret is not None,
        process_before_response=True,  # Bolt's own pool has five threads, and times out when they are busy
    )

    app.use(_treat_group_dm_as_dm)

    def store_command(
        request: dict[str, Any], user: str, channel: str, text: str, url: str | None, **origin: Any
    ) -> bool:
        key = hash_of(request)[:32]
        command = Command(key=key, user=user, channel=channel, text=text, response_url=url, **origin)
        try:
            if router.is_urgent(text):
                inbox.run_unqueued(command)
            else:
                inbox.put(command)
        except sa.exc.DBAPIError:
            log.exception("could not store a command")
            return False
        return True

    @app.command("/watch")
    def on_watch_command(ack: Ack, command: dict[str, Any]) -> None:
        text = command.get("text") or ""
        channel = command["channel_id"]
        url = command.get("response_url")
        reply, needs_handler = router.acknowledge_command(text)
        if needs_handler and not store_command(command, command["user_id"], channel, text, url):
            reply = render_text(NOT_STORED_TEXT)
        if not text.strip():
            try:
                workspace.quick_client.views_open(
                    trigger_id=command["trigger_id"], view=forms.render_watch_form(f"{channel} {url}")
                )
                reply = None
            except SLACK_ERRORS as error:
                log.warning("could not open the form; showing the help instead", error=error_code(error))
        if reply:
            ack(text=reply.text, blocks=reply.blocks)
        else:
            ack()

    @app.view("watch")
    def on_submit(ack: Ack, body: dict[str, Any], view: dict[str, Any]) -> None:
        user = body["user"]["id"]
        channel, url = view["private_metadata"].split(" ")
        from_home = channel == "me"
        if from_home:
            channel = user
        try:
            if not store_command(body, user, channel, forms.sentence_from_form(view, user), url, from_home=from_home):
                raise forms.FormError("source", NOT_STORED_TEXT)
            ack()
        except forms.FormError as error:
            ack(response_action="errors", errors=error.errors)

    @app.action(re.compile("^command:"))
    def on_press(ack: Ack, body: dict[str, Any], action: dict[str, Any]) -> None:
        """Treat the press as if the user had typed the button's value, with that user's permissions."""
        user = body["user"]["id"]
        channel = body["channel"]["id"]
        url = body.get("response_url")
        message_at = float(body["container"]["message_ts"])
        if not store_command(body, user, channel, action["value"], url, pressed=True, message_at=message_at):
            services.background.submit(workspace.send_ephemeral, user, channel, url, render_text(NOT_STORED_TEXT))
        ack()

    register_card_listeners(app, services)
    register_channel_listeners(app, services, inbox)
    _register_home_listeners(app, services)
    register_task_listeners(app, services, inbox)
    return app


def _treat_group_dm_as_dm(body: dict[str, Any], next_: Callable[[], object]) -> None:
    """Treat input from a group DM as if it came from the user's own DM, since the bot has no scope for group DMs."""
    if body.get("channel_name", "").startswith("mpdm-"):
        body["channel_id"] = body["user_id"]
    elif (body.get("channel") or {}).get("name", "").startswith("mpdm-"):
        body["channel"]["id"] = body["user"]["id"]
    next_()


def _register_home_listeners(app: App, services: Services) -> None:
    """Publish the Home tab when it is opened, and again after each of its buttons is pressed."""

    @app.event("app_home_opened")
    def on_open(event: Json) -> None:
        if event.get("tab") == "home":
            services.background.submit(publish_home_tab, services, event["user"])

    @app.action(re.compile("^home:"))
    def on_press(ack: Ack, body: Json, action: Json) -> None:
        user = body["user"]["id"]
        about, _, text = action.get("value", "").partition(" ")
        if about == "new":
            services.workspace.quick_client.views_open(
                trigger_id=body["trigger_id"], view=forms.render_watch_form("me ")
            )
        elif about in ("watch", "task"):
            fields = {"key": hash_of(body)[:32], "user": user, "channel": user, "text": text, "about": about}
            command = Command.model_validate(fields | {"pressed": True})
            if about == "task":
                command = parse_task_button(command)
            services.background.submit(
                lambda: publish_home_tab(services, user, _run_home_command(services, command) if text else None)
            )
        ack()


def _run_home_command(services: Services, command: Command) -> Rendered | None:
    try:
        return dispatch_command(services, command)
    except UserError as error:
        return render_text(str(error))
    except (GateUnavailable, SlackUnavailable) as error:
        return render_text(f"That may not have worked, since {error}. Press it again in a moment.")
    except Exception:  # noqa: BLE001 - the catch-all for Home tab buttons
        log.exception("a button of the Home tab failed")
        return render_text(INTERNAL_ERROR_MESSAGE)
