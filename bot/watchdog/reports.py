"""Delivers the watchdog's reports to the operators or, for an undeliverable message, first to its owner.

A report is never posted where another organisation can read it.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import ValidationError
from sqlmodel import col, func, select

from bot.delivery.attempts import finish_or_postpone
from bot.slack.sender import OutgoingMessage, SlackSender
from bot.slack.workspace import SlackUnavailable, Workspace
from bot.views.blocks import Rendered
from bot.watchdog.findings import Finding, render_finding, render_undeliverable
from shared.database import Database
from shared.errors import UserError
from shared.jobs import queue
from shared.logs import log
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.messages import DeliveryResult
from shared.protocol.queries import UNDELIVERABLE_REASONS
from shared.tables.monitoring import IncidentReportRow
from shared.tables.tasks import Task
from shared.tables.watches import Watch
from shared.tasks import ENDED_STATES
from shared.values import is_user_id

MAX_FALLBACK_RECIPIENTS = 10  # channels, and as many people
MAX_REPORT_AGE = timedelta(days=1)  # an older undelivered report is dropped, and remains only in the log
RETRY_DELAY = 10  # seconds


class Recipients:
    """Chooses where the watchdog's reports go."""

    def __init__(self, workspace: Workspace, operators: str | None) -> None:
        self._workspace = workspace
        self._operators = operators
        self._fallbacks: list[str] = []

    def refresh(self, db: Database) -> None:
        """Reload the fallback recipients. They are kept in memory, since the incident may be a database outage."""
        candidates: list[str] = []
        with db.read() as session:
            for column in (Watch.channel, Watch.owner):
                oldest = select(column).where(Watch.state == "active").group_by(column).order_by(func.min(Watch.id))
                candidates += session.exec(oldest.limit(MAX_FALLBACK_RECIPIENTS))
            running = select(Task.owner).where(col(Task.state).not_in(ENDED_STATES)).order_by(col(Task.id))
            candidates += session.exec(running.limit(MAX_FALLBACK_RECIPIENTS))
        self._fallbacks = list(dict.fromkeys(candidates))

    def operators_channel(self) -> str | None:
        """Return the operators' channel, if it is set and internal.

        Raise SlackUnavailable or UserError if Slack does not say who can read it.
        """
        if self._operators and not self._is_internal(self._operators):
            log.error("WATCHGATE_OPERATORS_CHANNEL is shared with another organisation or closed to the bot")
            return None
        return self._operators

    def operators_or_fallback(self) -> str | None:
        """Return the operators' channel, or else the channel of the oldest watch, or else an owner."""
        return self.operators_channel() or next(filter(self._is_internal, self._fallbacks), None)

    def _is_internal(self, recipient: str) -> bool:
        if recipient.startswith("D"):  # one of the bot's own direct conversations
            return True
        if is_user_id(recipient):
            return self._workspace.fetch_profile(recipient).person.kind in ("member", "guest")
        channel = self._workspace.fetch_channel(recipient)
        return channel.joined and not channel.external


@dataclass
class _UnstoredReport:
    finding: Finding
    due_at: datetime
    failures: int = 0


class Reporter:
    def __init__(self, db: Database, gate: GateClient, sender: SlackSender, recipients: Recipients) -> None:
        self._db = db
        self._gate = gate
        self._sender = sender
        self._recipients = recipients
        self._unstored: list[_UnstoredReport] = []

    def drain(self, now: datetime) -> bool:
        """Deliver the reports that are queued in the database."""
        rows = queue.lease_due_rows(self._db, IncidentReportRow, now, limit=8)
        for row in rows:
            delivery = self._deliver_row(row) if now - row.created_at < MAX_REPORT_AGE else None
            with self._db.write() as session:
                finish_or_postpone(session, row, delivery, now)
        return bool(rows)

    def deliver_unstored(self, new: list[Finding], now: datetime) -> None:
        """Deliver new findings, and retry earlier ones, without using the database."""
        self._unstored += [_UnstoredReport(finding, now) for finding in new]
        for report in [report for report in self._unstored if report.due_at <= now]:
            finding = report.finding
            # Always search Slack first: another bot, or this one before a restart, may have posted the report.
            delivery = self._deliver(finding, finding.kind, finding.since, report.failures, unsure=True)
            if delivery is None or delivery.place:
                self._unstored.remove(report)
            else:
                report.due_at = now + timedelta(seconds=delivery.wait)
                if delivery.error:
                    report.failures += 1

    def _deliver_row(self, row: IncidentReportRow) -> DeliveryResult | None:
        try:
            finding = Finding.model_validate_json(row.content)
        except ValidationError:
            return None
        return self._deliver(finding, row.key, row.created_at, row.failures, row.unsure, row.error)

    def _deliver(
        self, finding: Finding, key: str, since: datetime, failures: int, unsure: bool, last_error: str = ""
    ) -> DeliveryResult | None:
        """Try to post a report. Return None if it has no recipient."""
        try:
            channel, message = self._route_and_render(finding, last_error)
        except (GateUnavailable, SlackUnavailable, UserError):
            return DeliveryResult(wait=RETRY_DELAY)
        if channel is None:
            return None
        outgoing = OutgoingMessage(
            key=f"watchdog:{key}",
            event_type="watchgate_notice",
            channel=channel,
            content=message,
            since=since.timestamp(),
            failures=failures,
            unsure=unsure,
        )
        return self._sender.deliver(outgoing)

    def _route_and_render(self, finding: Finding, last_error: str) -> tuple[str | None, Rendered]:
        if finding.mandate is None:
            return self._recipients.operators_or_fallback(), render_finding(finding)
        # This report names a person and a channel, so it never goes to a fallback recipient.
        mandate = self._gate.get_mandate(finding.mandate)
        to_owner = mandate.channel != mandate.owner and last_error not in UNDELIVERABLE_REASONS
        channel = mandate.owner if to_owner else self._recipients.operators_channel()
        return channel, render_undeliverable(finding, mandate, to_owner)
