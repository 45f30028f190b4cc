"""The Home tab's events: it is drawn when it is opened, and again after each of its buttons."""

import re

from slack_bolt import Ack, App

from bot import watch_form
from bot.commands.context import Services
from bot.drawing.blocks import Json, Rendered, render_text
from bot.handling import dispatch_command
from bot.home_view import publish_home_tab
from bot.inbox import Command
from bot.tasks.commands import parse_task_button
from bot.workspace import SlackUnavailable
from shared.errors import INTERNAL_ERROR_MESSAGE, UserError
from shared.gate_client import GateUnavailable
from shared.logs import log
from shared.values import hash_of


def _register_home_listeners(app: App, services: Services) -> None:
    @app.event("app_home_opened")
    def opened(event: Json) -> None:
        if event.get("tab") == "home":
            services.background.submit(publish_home_tab, services, event["user"])

    @app.action(re.compile("^home:"))
    def pressed(ack: Ack, body: Json, action: Json) -> None:
        user, (about, _, text) = body["user"]["id"], action.get("value", "").partition(" ")
        if about == "new":
            services.workspace.quick_client.views_open(
                trigger_id=body["trigger_id"], view=watch_form.render_watch_form("me ")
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
