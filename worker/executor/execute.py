"""Handle one offer from the gate: verify the grant, check the target, claim the grant, act, and report."""

import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

from shared.action_handler import ActionHandler
from shared.actions import Action, StandingPermission
from shared.config import ALWAYS_FORBIDDEN, Config
from shared.errors import UserError
from shared.grants import SignatureError, load_public_keys, verify_grant
from shared.logs import log
from shared.protocol.claims import ActionReport, ActionResult, ClaimRequest, GrantOffer
from shared.protocol.client import GateClient, GateUnavailable
from shared.protocol.queries import WritesQuery
from shared.registry import INTEGRATIONS
from shared.text import shorten
from shared.values import utcnow

T = TypeVar("T")


class Executor:
    def __init__(
        self, gate: GateClient, config: Config, public_keys: Path, clock: Callable[[], datetime] = utcnow
    ) -> None:
        self._gate = gate
        self._config = config
        self._public_keys = public_keys
        self._clock = clock
        self._handlers = _load_handlers(config)

    def execute(self, offer: GrantOffer) -> None:
        attempt = None
        result = None
        with ExitStack() as cleanup:  # a handler may be slow to close, so the report goes first
            try:
                handler = cleanup.enter_context(closing(self._verify_and_build_handler(offer)))
                if offer.reconcile:
                    result = handler.find_marker()
                else:
                    handler.check_target()
                    attempt = secrets.token_hex(8)
                    result = self._claim_and_act(handler, attempt)
            except UserError as error:
                log.warning("declined", proposal=offer.proposal, cause=str(error))
                result = None if offer.reconcile else ActionResult(outcome="not done", cause=shorten(str(error), 500))
            if result:
                log.info("reporting", proposal=offer.proposal, outcome=result.outcome, cause=result.cause)
                report = ActionReport(proposal=offer.proposal, attempt=attempt, result=result)
                _retry_gate_call(lambda: self._gate.report_result(report), seconds=3600)

    def _verify_and_build_handler(self, offer: GrantOffer) -> ActionHandler[Any]:
        """Verify the grant, and check it against the executor's own configuration. Raise UserError to decline it."""
        try:
            grant = verify_grant(
                offer.token, load_public_keys(self._public_keys), None if offer.reconcile else self._clock()
            )
        except SignatureError as error:
            raise UserError(f"The executor refused the grant: {error}.") from None
        action = grant.action
        if grant.jti != offer.proposal or isinstance(action, StandingPermission):
            raise UserError("The executor refused the grant: it is for something else.")
        connection: Any = self._config.connections.get(action.connection)
        if connection is None or not action.fits(connection) or not connection.approvers:
            raise UserError(f"The executor has no connection “{action.connection}” that may write.")
        if action.destination(connection) != grant.destination:
            raise UserError(f"The connection “{action.connection}” no longer points to the destination on the card.")
        if action.effect(connection) in (*ALWAYS_FORBIDDEN, *self._config.policy.forbidden):
            raise UserError("The executor refused the grant: its effect is forbidden.")
        if action.target:
            connection.check_target(action.connection, action.target)
        action.check_parameters(connection)
        handler_type = self._handlers[connection.kind][action.type]
        return handler_type(grant, connection, partial(self._own_writes, action.connection), self._clock)

    def _own_writes(self, connection: str, since: datetime) -> list[Action]:
        return _retry_gate_call(
            lambda: self._gate.executor_recent_writes(WritesQuery(connection=connection, since=since)), seconds=10
        )

    def _claim_and_act(self, handler: ActionHandler[Any], attempt: str) -> ActionResult | None:
        """Claim the grant and carry out its action. Return None if the gate refuses the claim."""
        grant = handler.grant
        try:
            claimed = _retry_gate_call(
                lambda: self._gate.claim(ClaimRequest(proposal=grant.jti, token=grant.token, attempt=attempt)),
                seconds=10,
            )
        except UserError as refusal:
            log.info("not claimed", proposal=grant.jti, cause=str(refusal))
            return None
        except GateUnavailable:  # the claim may have been stored; if it was not, the gate ignores this report
            return ActionResult(outcome="not done", cause="The executor could not reach the gate, so it did not start.")
        if grant.action.exclusive_key:  # another executor may have acted on the target since the first check
            try:
                handler.check_target()
            except (UserError, GateUnavailable) as error:
                return ActionResult(outcome="not done", cause=shorten(str(error), 500))
        if self._clock() >= claimed.deadline:
            return ActionResult(outcome="not done", cause="The executor missed the deadline for starting.")
        try:
            return handler.act()
        except Exception:  # noqa: BLE001 - whatever went wrong, it may have been after the write
            log.exception("the action raised an exception", proposal=grant.jti)
            return ActionResult(outcome="unknown", cause="The executor failed while acting; its log has the details.")


def _load_handlers(config: Config) -> dict[str, dict[str, type[ActionHandler[Any]]]]:
    """Import the handlers of the configured integrations, by kind and action type. Only the executor acts with them."""
    writers = {connection.kind: INTEGRATIONS[connection.kind].writer for connection in config.connections.values()}
    return {kind: resolve_name(writer) for kind, writer in writers.items() if writer}


def _retry_gate_call(call: Callable[[], T], seconds: float) -> T:
    """Retry an idempotent call while the gate is unreachable, for up to `seconds`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except GateUnavailable:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)
