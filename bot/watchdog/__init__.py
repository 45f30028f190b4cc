"""The bot watches the other processes, the databases, and its own messages."""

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


def start_watchdog(life: Lifecycle, services: Services, courier: SlackSender, settings: Settings) -> HealthCheck:
    db = services.db
    gate = services.gate
    recipients = Recipients(services.workspace, settings.operators_channel)
    watchdog = Watchdog(db, gate, utcnow())
    reporter = Reporter(db, gate, courier, recipients)
    health = HealthCheck(db, gate, services.workspace, settings.ping_url)

    def look_for_trouble() -> None:
        reporter.deliver_unstored(watchdog.check(utcnow()), utcnow())
        wake_reporter.set()

    def deliver_reports() -> bool:  # in a thread of its own, since it waits for the database
        return reporter.drain(utcnow())

    def find_recipients() -> None:
        with suppress(DBAPIError):  # the last list stays in use
            recipients.refresh(db)

    def report_mismatch() -> None:
        if isinstance(life.failure, PairingError):
            reporter.deliver_unstored([Finding(kind="mismatch", since=utcnow())], utcnow())

    find_recipients()  # before the first report, which would otherwise find nobody to tell
    wake_reporter = life.repeat(deliver_reports, pause=60, wait_on_stop=False)
    life.repeat(find_recipients, pause=10, wait_on_stop=False)
    life.repeat(look_for_trouble, pause=10, wait_on_stop=False)
    life.repeat(health.check_slack_and_ping, pause=60, wait_on_stop=False)
    life.on_shutdown(report_mismatch)
    return health
