"""Follow a finished call with its tool's `follow`, until it has worked, has failed or has run out of time.

The worker does the reading. It gets these requests in the same way as rechecks.
"""

import json
from datetime import timedelta

from pydantic import ValidationError

from gate import messages
from gate.store import Transaction
from gate.tables import ProposalRow
from shared.errors import UserError
from shared.jobs.backoff import poll_interval
from shared.protocol.messages import GateNotice
from shared.protocol.proposals import FollowOutcome, FollowStatus, RecheckResult
from shared.templates import fill_table, placeholders_in
from shared.text import shorten
from shared.tools.action import ToolCall
from shared.tools.connection import ToolConnection
from shared.tools.definitions import Follow, is_result_placeholder
from shared.tools.sources import ToolSource
from shared.watches import Spec

FIRST_READ_AFTER = timedelta(seconds=3)
MAX_READ_INTERVAL = timedelta(minutes=5)
LAST_READ_GRACE = timedelta(seconds=30)  # for the reading that is due when the time is up


def start_following(tx: Transaction, row: ProposalRow) -> None:
    """Schedule the first reading, if the call that has just been done has a `follow`."""
    call = row.record.action
    connection = tx.config.connections.get(call.connection)
    if not (isinstance(call, ToolCall) and isinstance(connection, ToolConnection)) or call.is_undo:
        return
    tool = connection.tools.get(call.tool)
    if tool is None or tool.follow is None:
        return
    until = tx.now + timedelta(seconds=tool.follow.within)
    row.follow = FollowStatus(done=tool.follow.done, failed=tool.follow.failed, until=until)
    try:
        read = _spec_to_read(connection, call, tool.follow, row.reference)
    except UserError as error:
        _finish(tx, row, "impossible", str(error))
        return
    row.follow = row.follow.model_copy(update={"read": read})
    row.recheck_at = min(tx.now + FIRST_READ_AFTER, until)
    row.due_at = until + LAST_READ_GRACE


def record_reading(tx: Transaction, row: ProposalRow, result: RecheckResult) -> None:
    assert row.follow
    reading = f"The last reading failed: {result.reading}" if result.outcome == "failed" else result.reading
    if result.outcome == "worked":
        _finish(tx, row, "worked", reading)
    elif result.outcome == "did not work":
        _finish(tx, row, "did not work", reading)
    elif tx.now >= row.follow.until:
        _finish(tx, row, "timed out", reading)
    else:
        interval = poll_interval(tx.now - row.changed_at, 4, FIRST_READ_AFTER, MAX_READ_INTERVAL)
        retry_after = timedelta(seconds=min(result.retry_after, 86_400))
        row.recheck_at = min(tx.now + max(interval, retry_after), row.follow.until)
        row.follow = row.follow.model_copy(update={"reading": shorten(reading, 500)})


def time_out(tx: Transaction, row: ProposalRow) -> None:
    """End a follow whose last reading never came."""
    assert row.follow
    _finish(tx, row, "timed out", row.follow.reading or "No worker has read it.")


def stop_following(row: ProposalRow) -> None:
    """End a follow without a notice, because its call has been undone."""
    if row.is_following:
        row.follow = row.recheck_at = row.due_at = None


def _spec_to_read(connection: ToolConnection, call: ToolCall, follow: Follow, reference: str | None) -> Spec:
    values = connection.with_fixed(call.tool, call.arguments) | json.loads(reference or "{}")
    for name in filter(is_result_placeholder, placeholders_in(follow.args)):
        if name not in values:
            raise UserError(f"The answer has no value for ${{{name}}}.")
    title = f"{call.connection}/{follow.tool}"
    arguments = connection.complete_arguments(title, follow.tool, fill_table(follow.args, values))
    try:
        spec = Spec(source=str(ToolSource(call.connection, follow.tool, arguments)), using=call.connection)
    except ValidationError:
        raise UserError(f"The arguments for {title} are too long.") from None
    connection.check_can_read(call.connection, spec)
    return spec


def _finish(tx: Transaction, row: ProposalRow, outcome: FollowOutcome, reading: str) -> None:
    assert row.follow
    row.follow = row.follow.model_copy(update={"outcome": outcome, "reading": shorten(reading, 500)})
    row.recheck_at = row.due_at = None
    tx.append_to_ledger("followed", row, outcome=outcome, reading=row.follow.reading)
    messages.queue_card_update(tx, row)
    people = [] if outcome == "worked" else messages.people_to_notify(tx, row)
    notice = GateNotice(kind="followed", cause=row.record.action.heading(), follow=row.follow, people=people)
    messages.queue_notice(tx, row.id, row.mandate, notice, in_thread_of=row)
