"""The watchdog: the bot monitors the other processes, the databases and its own deliveries.

`monitor` detects incidents, `findings` describes them, and `reports` delivers them. `health` serves `/healthz` and
pings an external monitor.
"""

from contextlib import suppress

from sqlalchemy.exc import DBAPIError

from bot.commands.context import Services
from bot.slack.sender import SlackSender
from bot.watchdog.findings import Finding
from bot.watchdog.health import HealthCheck
from bot.watchdog.monitor import Watchdog
from bot.watchdog.reports import Recipients, Reporter
from shared.jobs.lifecycle import Lifecycle
from shared.protocol.pairing import PairingError
from shared.settings import Settings
from shared.values import utcnow


def start_watchdog(lifecycle: Lifecycle, services: Services, sender: SlackSender, settings: Settings) -> HealthCheck:
    """Start the watchdog's background jobs, and return the health check that `/healthz` uses."""
    db = services.db
    gate = services.gate
    recipients = Recipients(services.workspace, settings.operators_channel)
    watchdog = Watchdog(db, gate, utcnow())
    reporter = Reporter(db, gate, sender, recipients)
    health = HealthCheck(db, gate, services.workspace, settings.ping_url)

    def check_for_incidents() -> None:
        reporter.deliver_unstored(watchdog.check(utcnow()), utcnow())
        wake_reporter.set()

    def deliver_reports() -> bool:  # runs in its own thread, since it can block on the database
        return reporter.drain(utcnow())

    def refresh_recipients() -> None:
        with suppress(DBAPIError):  # the last list stays in use
            recipients.refresh(db)

    def report_mismatch() -> None:
        if isinstance(lifecycle.failure, PairingError):
            reporter.deliver_unstored([Finding(kind="mismatch", since=utcnow())], utcnow())

    refresh_recipients()  # otherwise the first report would have no recipient
    wake_reporter = lifecycle.repeat(deliver_reports, pause=60, wait_on_stop=False)
    lifecycle.repeat(refresh_recipients, pause=10, wait_on_stop=False)
    lifecycle.repeat(check_for_incidents, pause=10, wait_on_stop=False)
    lifecycle.repeat(health.check_slack_and_ping, pause=60, wait_on_stop=False)
    lifecycle.on_shutdown(report_mismatch)
    return health
