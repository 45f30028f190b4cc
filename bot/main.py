"""The bot's process."""

from functools import partial
from itertools import count

from bot import watchdog
from bot.admin.routes import operator_routes
from bot.commands.context import Services
from bot.delivery import Deliverer
from bot.digests.making import ANY_DUE, Digester
from bot.digests.pages import Pages
from bot.handling import handle
from bot.hooks.receiver import Receiver
from bot.inbox import Inbox
from bot.listeners import create_bolt
from bot.routing import RoutingCourier
from bot.socket_mode import SocketMode
from bot.watchdog.health import Health
from bot.web import create_web
from bot.workspace import SlackUnavailable, Workspace
from shared import counters, installation, tables
from shared.config import load_config
from shared.database import first_due
from shared.errors import Problem
from shared.gate_client import GateClient
from shared.logs import log
from shared.lookout import Lookout
from shared.queues import backoff
from shared.running import Life
from shared.serving import listen, serving
from shared.settings import Settings
from shared.tables.digests import DigestPage
from shared.tables.queues import PrivateMessage


def run(settings: Settings, life: Life) -> None:
    app_token, signing_secret = settings.slack_app_token, settings.slack_signing_secret
    if not settings.slack_bot_token or not (app_token or signing_secret):
        raise Problem(
            "Set SLACK_BOT_TOKEN, and with it SLACK_APP_TOKEN for Socket Mode or SLACK_SIGNING_SECRET for HTTP."
        )
    sock = listen(settings.host, settings.port, "WATCHGATE_PORT")
    db, token = tables.open_main_database(settings.main_database), settings.token("bot")
    workspace = Workspace(settings.slack_bot_token.get_secret_value(), settings.slack_api_url)
    gate = GateClient(settings.gate_address, token)
    installation.guard(life, db, gate, "bot")
    services = Services(db, gate, workspace, load_config(settings.config_file), secret=token)
    hooks = Receiver(db, services.config, settings.home)
    routes = operator_routes(db, gate, services.config, settings)
    if not _reaches_slack(workspace):
        waiting = Health(db, gate, workspace, None)
        waiting.connected = lambda: False
        with serving(create_web(None, db, hooks, waiting, routes), sock.dup()):
            if not _wait_for_slack(workspace, life):
                return
    inbox = Inbox(db, token, workspace, partial(handle, services))
    limited = partial(counters.add_one, db, "rate_limit_slack")
    courier = RoutingCourier(services, limited)
    deliverer, pages = Deliverer(db, services.gate, courier), Pages(db, token, courier)
    digester = Digester(
        db, services.gate, pages, workspace.identity.get("url", "https://slack.com"), audiences=services.audiences
    )
    lookout = Lookout(life, db)
    inbox.wake = lookout.repeat(inbox.drain, first_due(tables.Inbox.due_at)).set
    lookout.repeat(services.answers.drain, first_due(PrivateMessage.due_at))
    lookout.repeat(deliverer.drain_outbox, first_due(tables.Outbox.due_at))
    lookout.repeat(digester.make_due, ANY_DUE, finish=False)
    lookout.repeat(pages.drain, first_due(DigestPage.due_at))
    lookout.start()
    life.repeat(deliverer.drain_parcels, pause=0, finish=False)
    life.repeat(digester.note_uptime, pause=60)
    life.repeat(digester.provide_missing, pause=600, finish=False)
    life.repeat(hooks.forget, pause=3600)

    bolt = create_bolt(services, inbox, signing_secret.get_secret_value() if signing_secret and not app_token else None)
    health = watchdog.start(life, services, courier, settings)
    if app_token:
        socket_mode = SocketMode(bolt, app_token.get_secret_value(), life.stopping)
        socket_mode.start()
        health.connected = socket_mode.is_connected
    with serving(create_web(None if app_token else bolt, db, hooks, health, routes), sock):
        life.wait()
    deliverer.close()


def _reaches_slack(workspace: Workspace) -> bool:
    """Raises a Problem if Slack refuses the token."""
    try:
        return bool(workspace.identity)
    except SlackUnavailable:
        return False


def _wait_for_slack(workspace: Workspace, life: Life) -> bool:
    """False if the process is stopped first. Meanwhile the other processes check, and their messages wait."""
    log.error("Slack does not answer; the bot waits for it and keeps trying", url=workspace.client.base_url)
    life.ready()
    for failures in count():
        if life.stopping.wait(backoff(failures, most=5)):
            return False
        if _reaches_slack(workspace):
            break
    log.info("Slack answers")
    return True
