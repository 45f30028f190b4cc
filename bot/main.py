"""The entry point of the bot process."""

from functools import partial
from itertools import count

from bot import watchdog
from bot.commands.context import Services
from bot.commands.inbox import CommandInbox
from bot.delivery.gate_messages import GateMessageDeliverer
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


def run(settings: Settings, lifecycle: Lifecycle) -> None:
    """Start the background loops, the Slack listeners and the web server, and run until the process is stopped."""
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
    pairing_check.start_pairing_checks(lifecycle, db, gate, "bot")
    services = Services(db, gate, workspace, load_config(settings.config_file), secret=token)
    webhooks = WebhookReceiver(db, services.config, settings.home)
    routes = operator_routes(db, gate, services.config, settings)
    if not _is_slack_reachable(workspace):
        # Serve webhooks and the health check while waiting for Slack.
        startup_health = HealthCheck(db, gate, workspace, None)
        startup_health.is_connected = lambda: False
        with serve_in_thread(create_web_app(None, db, webhooks, startup_health, routes), sock.dup()):
            if not _wait_for_slack(workspace, lifecycle):
                return
    inbox = CommandInbox(db, token, workspace, partial(dispatch_command, services))
    count_rate_limit = partial(counters.increment_counter, db, "rate_limit_slack")
    sender = RoutingSender(db, gate, workspace, services.audiences, token, count_rate_limit)
    outbox = OutboxDeliverer(db, services.gate, sender)
    gate_messages = GateMessageDeliverer(db, services.gate, sender)
    digest_outbox = DigestOutbox(db, token, sender)
    digest_builder = DigestBuilder(
        db,
        services.gate,
        digest_outbox,
        workspace.identity.get("url", "https://slack.com"),
        audiences=services.audiences,
    )
    scheduler = Scheduler(lifecycle, db)
    inbox.wake = scheduler.repeat(inbox.drain, first_due_query(Inbox.due_at)).set
    scheduler.repeat(services.replies.drain, first_due_query(PrivateMessage.due_at))
    scheduler.repeat(outbox.drain_outbox, first_due_query(Outbox.due_at))
    scheduler.repeat(digest_builder.build_due, ANY_DIGEST_DUE, wait_on_stop=False)
    scheduler.repeat(digest_outbox.drain, first_due_query(DigestMessage.due_at))
    scheduler.start()
    lifecycle.repeat(gate_messages.drain_gate_messages, pause=0, wait_on_stop=False)
    lifecycle.repeat(digest_builder.record_uptime, pause=60)
    lifecycle.repeat(webhooks.delete_expired, pause=3600)

    bolt = create_bolt_app(
        services, inbox, signing_secret.get_secret_value() if signing_secret and not app_token else None
    )
    health = watchdog.start_watchdog(lifecycle, services, sender, settings)
    if app_token:
        socket_mode = SocketModeConnection(bolt, app_token.get_secret_value(), lifecycle.stopping)
        socket_mode.start()
        health.is_connected = socket_mode.is_connected
    with serve_in_thread(create_web_app(None if app_token else bolt, db, webhooks, health, routes), sock):
        lifecycle.run_until_stopped()
    gate_messages.close()
    outbox.close()


def _is_slack_reachable(workspace: Workspace) -> bool:
    """Return whether Slack responds. Raise UserError if it rejects the token."""
    try:
        return bool(workspace.identity)
    except SlackUnavailable:
        return False


def _wait_for_slack(workspace: Workspace, lifecycle: Lifecycle) -> bool:
    """Wait until Slack is reachable. Return False if the process is stopped first.

    The other processes keep checking in the meantime, and their messages stay queued.
    """
    log.error("Slack is unreachable; the bot will keep trying", url=workspace.client.base_url)
    lifecycle.on_ready()
    for failures in count():
        if lifecycle.stopping.wait(backoff_seconds(failures, max_seconds=5)):
            return False
        if _is_slack_reachable(workspace):
            break
    log.info("Slack is reachable again")
    return True
