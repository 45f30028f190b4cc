"""Delivering the watchdog's reports: to the operators, or for an undeliverable message to its owner first."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import ValidationError

from bot.courier import OutgoingMessage, SlackSender
from bot.drawing.blocks import Rendered
from bot.watchdog.findings import Finding, render_finding, render_undeliverable
from bot.watchdog.recipients import Recipients
from bot.workspace import SlackUnavailable
from shared import queues
from shared.database import Database
from shared.errors import UserError
from shared.gate_client import GateClient, GateUnavailable
from shared.parcels import DeliveryResult
from shared.pulse import UNDELIVERABLE_REASONS
from shared.tables.troubles import IncidentReportRow

MAX_REPORT_AGE = timedelta(days=1)  # a report that could not be delivered by then is in the log
RETRY_DELAY = 10  # seconds


@dataclass
class _UnstoredReport:
    finding: Finding
    due_at: datetime
    failures: int = 0


class Reporter:
    def __init__(self, db: Database, gate: GateClient, courier: SlackSender, recipients: Recipients) -> None:
        self._db, self._gate, self._sender, self._recipients = db, gate, courier, recipients
        self._unstored: list[_UnstoredReport] = []

    def drain(self, now: datetime) -> bool:
        """Deliver the reports that are queued in the database."""
        rows = queues.lease_due_rows(self._db, IncidentReportRow, now, limit=8)
        for row in rows:
            delivery = self._deliver_row(row) if now - row.created_at < MAX_REPORT_AGE else None
            with self._db.write() as session:
                if delivery is None or delivery.place:
                    queues.finish_row(session, row)
                else:
                    until = now + timedelta(seconds=delivery.wait)
                    queues.postpone_row(session, row, until, delivery.error, delivery.unsure)
        return bool(rows)

    def deliver_unstored(self, new: list[Finding], now: datetime) -> None:
        """Deliver these, and earlier ones that still wait, without the database."""
        self._unstored += [_UnstoredReport(finding, now) for finding in new]
        for report in [report for report in self._unstored if report.due_at <= now]:
            finding = report.finding
            # Always unsure: another bot, or this one before a restart, may have posted it. Only Slack can tell.
            delivery = self._deliver(finding, finding.kind, finding.since, report.failures, unsure=True)
            if delivery is None or delivery.place:
                self._unstored.remove(report)
            else:
                report.due_at = now + timedelta(seconds=delivery.wait)
                report.failures += 1 if delivery.error else 0

    def _deliver_row(self, row: IncidentReportRow) -> DeliveryResult | None:
        try:
            finding = Finding.model_validate_json(row.content)
        except ValidationError:
            return None
        return self._deliver(finding, row.key, row.created_at, row.failures, row.unsure, row.error)

    def _deliver(
        self, finding: Finding, key: str, since: datetime, failures: int, unsure: bool, last_error: str = ""
    ) -> DeliveryResult | None:
        """None if there is nobody to tell."""
        try:
            channel, message = self._route_and_render(finding, last_error)
        except (GateUnavailable, SlackUnavailable, UserError):
            return DeliveryResult(wait=RETRY_DELAY)
        if channel is None:
            return None
        letter = OutgoingMessage(
            key=f"watchdog:{key}",
            event_type="watchgate_notice",
            channel=channel,
            content=message,
            since=since.timestamp(),
            failures=failures,
            unsure=unsure,
        )
        return self._sender.deliver(letter)

    def _route_and_render(self, finding: Finding, last_error: str) -> tuple[str | None, Rendered]:
        if finding.mandate is None:
            return self._recipients.operators_or_fallback(), render_finding(finding)
        # This one names a person and a channel, so no stand-in gets it.
        mandate = self._gate.get_mandate(finding.mandate)
        to_owner = mandate.channel != mandate.owner and last_error not in UNDELIVERABLE_REASONS
        channel = mandate.owner if to_owner else self._recipients.operators_channel()
        return channel, render_undeliverable(finding, mandate, to_owner)
