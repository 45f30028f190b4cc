"""Post the gate's cards and notices to Slack, and tell the gate where they were posted."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from bot import watches
from bot.slack.sender import OutgoingMessage, SlackSender
from bot.views.cards import render_card
from bot.views.notices import render_gate_notice
from shared.database import Database
from shared.jobs.backoff import backoff_seconds
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.messages import DeliveryResult, GateMessage, GateNotice
from shared.protocol.proposals import Card, ProposalState
from shared.values import is_user_id, utcnow
from shared.watches import OUTAGE_TESTS

_DELIVERY_THREADS = 8  # the gate hands out this many messages at a time


class GateMessageDeliverer:
    def __init__(self, db: Database, gate: GateClient, sender: SlackSender) -> None:
        self._db = db
        self._gate = gate
        self._sender = sender
        self._pool = ThreadPoolExecutor(_DELIVERY_THREADS, "gate messages")
        self._closing = threading.Event()

    def drain_gate_messages(self, wait: int = 20) -> bool:
        """Wait up to `wait` seconds for messages, and deliver them in parallel."""
        list(self._pool.map(self._deliver, self._gate.take_messages(wait)))
        return True

    def close(self) -> None:
        """Wait for deliveries in progress, but stop retrying their reports."""
        self._closing.set()
        self._pool.shutdown()

    def _deliver(self, message: GateMessage) -> None:
        content = message.content
        parent = message.thread
        if isinstance(content, Card):
            event_type = "watchgate_card"
            rendered = render_card(content)
        else:
            event_type = "watchgate_notice"
            rendered = render_gate_notice(message.mandate, content)
            if content.kind == "ended":
                watches.end_watch(self._db, message.mandate.id, keep_items=message.mandate.spec.once)
                watches.report_unjudged(self._db, message.mandate.id, utcnow())
        location = parent or message.place
        home_channel = message.mandate.channel
        fallback_channel = None
        if message.left_behind:
            fallback_channel = message.mandate.owner
        elif location and location.channel != home_channel:
            # A direct conversation's id differs from its user's id, which does not mean that the watch has moved.
            is_direct = location.channel[0] == "D" and is_user_id(home_channel)
            if not is_direct:
                fallback_channel = home_channel
        is_recovery = isinstance(content, GateNotice) and content.kind == "cleared"
        action = None
        if isinstance(content, Card) and content.state is ProposalState.PENDING:
            action = content.proposal.action
        outgoing = OutgoingMessage(
            key=f"gate:{message.key}",
            event_type=event_type,
            channel=location.channel if location else home_channel,
            content=rendered,
            since=message.since,
            failures=message.failures,
            unsure=message.unsure,
            thread=parent.ts if parent else None,
            broadcast=bool(parent) and is_recovery and message.mandate.spec.test in OUTAGE_TESTS,
            place=message.place,
            mandates=(message.mandate,),
            proposed_channel=action.target if action and action.verb == "post" else None,
            fallback_channel=fallback_channel,
        )
        self._report_to_gate(message, self._sender.deliver(outgoing))

    def _report_to_gate(self, message: GateMessage, delivery: DeliveryResult) -> None:
        """Report a delivery, retrying while the gate is unreachable.

        A bot that outlived its lease may have posted an old state of the card, and only this report makes the gate
        queue the card again.
        """
        for attempt in range(5):
            with suppress(GateUnavailable):
                return self._gate.report_delivery(message, delivery)
            if self._closing.wait(backoff_seconds(attempt)):
                break
        return self._gate.report_delivery(message, delivery)
