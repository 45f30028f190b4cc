"""The bot's process."""

from functools import partial
from itertools import count

from bot import watchdog
from bot.commands.context import Services
from bot.commands.inbox import CommandInbox
from bot.delivery.outbox import OutboxDeliverer
from bot.delivery.routing import RoutingSender
from bot.digests.builder import ANY_DIGEST_DUE, DigestBuilder
from bot.digests.delivery import DigestOutbox
from bot.listeners.app import create_bolt_app
from bot.listeners.dispatch import dispatch_command
from bot.slack.socket_mode import SocketModeConnection
from bot.slack.workspace import SlackUnavailable, Workspace
from bot.watchdog.health import HealthCheck
from bot.web.admin.routes import operator_routes
from bot.web.app import create_web_app
from bot.web.webhooks import WebhookReceiver
from shared import tables
from shared.config import load_config
from shared.database import first_due_query
from shared.errors import UserError
from shared.http_server import listen, serve_in_thread
from shared.jobs import pairing_check
from shared.jobs.backoff import backoff_seconds
from shared.jobs.lifecycle import Lifecycle
from shared.jobs.poller import Scheduler
from shared.logs import log
from shared.protocol.client import GateClient
from shared.settings import Settings
from shared.tables import counters
from shared.tables.digests import DigestMessage
from shared.tables.queues import Inbox, Outbox, PrivateMessage


def run(settings: Settings, life: Lifecycle) -> None:
    app_token = settings.slack_app_token
    signing_secret = settings.slack_signing_secret
    if not settings.slack_bot_token or not (app_token or signing_secret):
        raise UserError(
            "Set SLACK_BOT_TOKEN, and with it SLACK_APP_TOKEN for Socket Mode or SLACK_SIGNING_SECRET for HTTP."
        )
    sock = listen(settings.host, settings.port, "WATCHGATE_PORT")
    db = tables.open_main_database(settings.main_database)
    token = settings.token("bot")
    workspace = Workspace(settings.slack_bot_token.get_secret_value(), settings.slack_api_url)
    gate = GateClient(settings.gate_address, token)
    pairing_check.start_pairing_checks(life, db, gate, "bot")
    services = Services(db, gate, workspace, load_config(settings.config_file), secret=token)
    hooks = WebhookReceiver(db, services.config, settings.home)
    routes = operator_routes(db, gate, services.config, settings)
    if not _is_slack_reachable(workspace):
        waiting = HealthCheck(db, gate, workspace, None)
        waiting.is_connected = lambda: False
        with serve_in_thread(create_web_app(None, db, hooks, waiting, routes), sock.dup()):
            if not _wait_for_slack(workspace, life):
                return
    inbox = CommandInbox(db, token, workspace, partial(dispatch_command, services))
    limited = partial(counters.increment_counter, db, "rate_limit_slack")
    courier = RoutingSender(db, gate, workspace, services.audiences, token, limited)
    deliverer = OutboxDeliverer(db, services.gate, courier)
    pages = DigestOutbox(db, token, courier)
    digester = DigestBuilder(
        db, services.gate, pages, workspace.identity.get("url", "https://slack.com"), audiences=services.audiences
    )
    lookout = Scheduler(life, db)
    inbox.wake = lookout.repeat(inbox.drain, first_due_query(Inbox.due_at)).set
    lookout.repeat(services.replies.drain, first_due_query(PrivateMessage.due_at))
    lookout.repeat(deliverer.drain_outbox, first_due_query(Outbox.due_at))
    lookout.repeat(digester.build_due, ANY_DIGEST_DUE, wait_on_stop=False)
    lookout.repeat(pages.drain, first_due_query(DigestMessage.due_at))
    lookout.start()
    life.repeat(deliverer.drain_gate_messages, pause=0, wait_on_stop=False)
    life.repeat(digester.record_uptime, pause=60)
    life.repeat(hooks.delete_expired, pause=3600)

    bolt = create_bolt_app(
        services, inbox, signing_secret.get_secret_value() if signing_secret and not app_token else None
    )
    health = watchdog.start_watchdog(life, services, courier, settings)
    if app_token:
        socket_mode = SocketModeConnection(bolt, app_token.get_secret_value(), life.stopping)
        socket_mode.start()
        health.is_connected = socket_mode.is_connected
    with serve_in_thread(create_web_app(None if app_token else bolt, db, hooks, health, routes), sock):
        life.run_until_stopped()
    deliverer.close()


def _is_slack_reachable(workspace: Workspace) -> bool:
    """Raises a Problem if Slack refuses the token."""
    try:
        return bool(workspace.identity)
    except SlackUnavailable:
        return False


def _wait_for_slack(workspace: Workspace, life: Lifecycle) -> bool:
    """False if the process is stopped first. Meanwhile the other processes check, and their messages wait."""
    log.error("Slack does not answer; the bot waits for it and keeps trying", url=workspace.client.base_url)
    life.on_ready()
    for failures in count():
        if life.stopping.wait(backoff_seconds(failures, max_seconds=5)):
            return False
        if _is_slack_reachable(workspace):
            break
    log.info("Slack answers")
    return True
