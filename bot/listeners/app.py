"""The Bolt app. Its listeners only store and acknowledge.

The Home tab's events: it is drawn when it is opened, and again after each of its buttons.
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


def _register_home_listeners(app: App, services: Services) -> None:
    @app.event("app_home_opened")
    def opened(event: Json) -> None:
        if event.get("tab") == "home":
            services.background.submit(publish_home_tab, services, event["user"])

    @app.action(re.compile("^home:"))
    def pressed(ack: Ack, body: Json, action: Json) -> None:
        user = body["user"]["id"]
        (about, _, text) = action.get("value", "").partition(" ")
        if about == "new":
            services.workspace.quick_client.views_open(
                trigger_id=body["trigger_id"], view=forms.render_watch_form("me ")
            )
        elif about in ("watch", "task"):
            asked = {"key": hash_of(body)[:32], "user": user, "channel": user, "text": text, "about": about}
            command = Command.model_validate(asked | {"pressed": True})
            if about == "task":
                command = parse_task_button(command)
            services.background.submit(
                lambda: publish_home_tab(services, user, _run_home_command(services, command) if text else None)
            )
        ack()


def _run_home_command(services: Services, command: Command) -> Rendered | None:
    try:
        return dispatch_command(services, command)
    except UserError as problem:
        return render_text(str(problem))
    except (GateUnavailable, SlackUnavailable) as error:
        return render_text(f"That may not have worked, since {error}. Press it again in a moment.")
    except Exception:  # noqa: BLE001 - the one catch-all of the tab's buttons
        log.exception("a button of the Home tab failed")
        return render_text(INTERNAL_ERROR_MESSAGE)


def create_bolt_app(services: Services, inbox: CommandInbox, signing_secret: str | None) -> App:
    workspace = services.workspace
    identity = AuthorizeResult.from_auth_test_response(
        auth_test_response=workspace.identity, bot_token=workspace.client.token
    )
    quiet = logging.getLogger("bolt")
    quiet.setLevel(logging.ERROR)
    app = App(
        name="watchgate",
        logger=quiet,
        client=workspace.client,
        authorize=lambda: identity,
        signing_secret=signing_secret,
        request_verification_enabled=signing_secret is not None,
        process_before_response=True,  # Bolt's own pool has five threads, and times out when they are busy
    )

    app.use(_treat_group_dm_as_dm)

    def store(request: dict[str, Any], user: str, channel: str, text: str, url: str | None, **origin: Any) -> bool:
        key = hash_of(request)[:32]
        command = Command(key=key, user=user, channel=channel, text=text, response_url=url, **origin)
        try:
            (inbox.run_unqueued if router.is_urgent(text) else inbox.put)(command)
        except sa.exc.DBAPIError:
            log.exception("could not store a command")
            return False
        return True

    @app.command("/watch")
    def watch(ack: Ack, command: dict[str, Any]) -> None:
        text = command.get("text") or ""
        channel = command["channel_id"]
        url = command.get("response_url")
        answer, more = router.acknowledge_command(text)
        if more and not store(command, command["user_id"], channel, text, url):
            answer = render_text(NOT_STORED_TEXT)
        if not text.strip():
            try:
                workspace.quick_client.views_open(
                    trigger_id=command["trigger_id"], view=forms.render_watch_form(f"{channel} {url}")
                )
                answer = None
            except SLACK_ERRORS as error:
                log.warning("could not open the form, and shows the help", error=error_code(error))
        if answer:
            ack(text=answer.text, blocks=answer.blocks)
        else:
            ack()

    @app.view("watch")
    def submitted(ack: Ack, body: dict[str, Any], view: dict[str, Any]) -> None:
        user = body["user"]["id"]
        (channel, url) = view["private_metadata"].split(" ")
        from_home = channel == "me"
        channel = user if from_home else channel
        try:
            if not store(body, user, channel, forms.sentence_from_form(view, user), url, from_home=from_home):
                raise forms.FormError("source", NOT_STORED_TEXT)
            ack()
        except forms.FormError as mistake:
            ack(response_action="errors", errors=mistake.errors)

    @app.action(re.compile("^command:"))
    def pressed(ack: Ack, body: dict[str, Any], action: dict[str, Any]) -> None:
        """Such a button stands for typing its value, with no more rights than whoever presses it has."""
        asker = body["user"]["id"], body["channel"]["id"]
        message_at = float(body["container"]["message_ts"])
        if not store(body, *asker, action["value"], body.get("response_url"), pressed=True, message_at=message_at):
            services.background.submit(
                workspace.send_ephemeral, *asker, body.get("response_url"), render_text(NOT_STORED_TEXT)
            )
        ack()

    register_card_listeners(app, services)
    register_channel_listeners(app, services, inbox)
    _register_home_listeners(app, services)
    register_task_listeners(app, services, inbox)
    return app


def _treat_group_dm_as_dm(body: dict[str, Any], next_: Callable[[], object]) -> None:
    """The bot has no scope for group messages, so what is typed or pressed in one counts as done in private."""
    if body.get("channel_name", "").startswith("mpdm-"):
        body["channel_id"] = body["user_id"]
    elif (body.get("channel") or {}).get("name", "").startswith("mpdm-"):
        body["channel"]["id"] = body["user"]["id"]
    next_()
