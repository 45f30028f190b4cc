"""The Home tab's events: it is drawn when it is opened, and again after each of its buttons."""

import re

from slack_bolt import Ack, App

from bot import watch_form
from bot.commands.context import Services
from bot.drawing.blocks import Drawn, Json, reply
from bot.handling import handle
from bot.home_view import publish
from bot.inbox import Command
from bot.tasks.commands import from_button
from bot.workspace import SlackUnavailable
from shared.errors import FAULT, Problem
from shared.gate_client import GateUnavailable
from shared.logs import log
from shared.values import digest_of


def listen_for_home(app: App, services: Services) -> None:
    @app.event("app_home_opened")
    def opened(event: Json) -> None:
        if event.get("tab") == "home":
            services.background.submit(publish, services, event["user"])

    @app.action(re.compile("^home:"))
    def pressed(ack: Ack, body: Json, action: Json) -> None:
        user, (about, _, text) = body["user"]["id"], action.get("value", "").partition(" ")
        if about == "new":
            services.workspace.quick.views_open(trigger_id=body["trigger_id"], view=watch_form.form("me "))
        elif about in ("watch", "task"):
            asked = {"key": digest_of(body)[:32], "user": user, "channel": user, "text": text, "about": about}
            command = Command.model_validate(asked | {"pressed": True})
            if about == "task":
                command = from_button(command)
            services.background.submit(lambda: publish(services, user, _answer(services, command) if text else None))
        ack()


def _answer(services: Services, command: Command) -> Drawn | None:
    try:
        return handle(services, command)
    except Problem as problem:
        return reply(str(problem))
    except (GateUnavailable, SlackUnavailable) as error:
        return reply(f"That may not have worked, since {error}. Press it again in a moment.")
    except Exception:  # noqa: BLE001 - the one catch-all of the tab's buttons
        log.exception("a button of the Home tab failed")
        return reply(FAULT)
