"""Delivering the watchdog's reports: to the operators, or for an undeliverable message to its owner first."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import ValidationError

from bot.courier import Courier, Letter
from bot.drawing.blocks import Drawn
from bot.watchdog.findings import Finding, draw_finding, draw_undeliverable
from bot.watchdog.recipients import Recipients
from bot.workspace import SlackUnavailable
from shared import queues
from shared.database import Database
from shared.errors import Problem
from shared.gate_client import GateClient, GateUnavailable
from shared.parcels import Delivery
from shared.pulse import NEEDS_A_PERSON
from shared.tables.troubles import Report

STALE = timedelta(days=1)  # a report that could not be delivered by then is in the log
RETRY = 10  # seconds


@dataclass
class _Unstored:
    finding: Finding
    due_at: datetime
    failures: int = 0


class Reporter:
    def __init__(self, db: Database, gate: GateClient, courier: Courier, recipients: Recipients) -> None:
        self._db, self._gate, self._courier, self._recipients = db, gate, courier, recipients
        self._unstored: list[_Unstored] = []

    def drain(self, now: datetime) -> bool:
        """Deliver the reports that are queued in the database."""
        rows = queues.take(self._db, Report, now, limit=8)
        for row in rows:
            delivery = self._deliver_row(row) if now - row.created_at < STALE else None
            with self._db.write() as session:
                if delivery is None or delivery.place:
                    queues.finish(session, row)
                else:
                    until = now + timedelta(seconds=delivery.wait)
                    queues.postpone(session, row, until, delivery.error, delivery.unsure)
        return bool(rows)

    def deliver_unstored(self, new: list[Finding], now: datetime) -> None:
        """Deliver these, and earlier ones that still wait, without the database."""
        self._unstored += [_Unstored(finding, now) for finding in new]
        for report in [report for report in self._unstored if report.due_at <= now]:
            finding = report.finding
            # Always unsure: another bot, or this one before a restart, may have posted it. Only Slack can tell.
            delivery = self._deliver(finding, finding.kind, finding.since, report.failures, unsure=True)
            if delivery is None or delivery.place:
                self._unstored.remove(report)
            else:
                report.due_at = now + timedelta(seconds=delivery.wait)
                report.failures += 1 if delivery.error else 0

    def _deliver_row(self, row: Report) -> Delivery | None:
        try:
            finding = Finding.model_validate_json(row.content)
        except ValidationError:
            return None
        return self._deliver(finding, row.key, row.created_at, row.failures, row.unsure, row.error)

    def _deliver(
        self, finding: Finding, key: str, since: datetime, failures: int, unsure: bool, last_error: str = ""
    ) -> Delivery | None:
        """None if there is nobody to tell."""
        try:
            channel, message = self._address(finding, last_error)
        except (GateUnavailable, SlackUnavailable, Problem):
            return Delivery(wait=RETRY)
        if channel is None:
            return None
        letter = Letter(
            key=f"watchdog:{key}",
            event_type="watchgate_notice",
            channel=channel,
            message=message,
            since=since.timestamp(),
            failures=failures,
            unsure=unsure,
        )
        return self._courier.deliver(letter)

    def _address(self, finding: Finding, last_error: str) -> tuple[str | None, Drawn]:
        if finding.mandate is None:
            return self._recipients.anybody(), draw_finding(finding)
        # This one names a person and a channel, so no stand-in gets it.
        mandate = self._gate.mandate(finding.mandate)
        to_owner = mandate.channel != mandate.owner and last_error not in NEEDS_A_PERSON
        channel = mandate.owner if to_owner else self._recipients.operators()
        return channel, draw_undeliverable(finding, mandate, to_owner)
