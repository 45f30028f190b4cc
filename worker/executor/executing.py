"""From an offer to a report: verify, check, claim, act."""

import secrets
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from shared.actions import Action
from shared.claims import Claim, Offer, Report, Result
from shared.config import ALWAYS_FORBIDDEN, Config
from shared.errors import Problem
from shared.gate_client import GateClient, GateUnavailable
from shared.grants import BadSignature, load_public_keys, verify
from shared.inquiries import Writes
from shared.logs import log
from shared.text import shorten
from shared.values import utcnow
from worker.executor import github, mail, notion
from worker.executor.base import Performer
from worker.executor.call import Caller
from worker.executor.post import Poster, Unposter

PERFORMERS: dict[str, type[Performer[Any]]] = {"call": Caller, "post": Poster, "unpost": Unposter}
PERFORMERS |= github.PERFORMERS | mail.PERFORMERS | notion.PERFORMERS

T = TypeVar("T")


class Executor:
    def __init__(
        self, gate: GateClient, config: Config, public_keys: Path, clock: Callable[[], datetime] = utcnow
    ) -> None:
        self._gate, self._config, self._public_keys, self._clock = gate, config, public_keys, clock

    def execute(self, offer: Offer) -> None:
        attempt, result = None, None
        try:
            performer = self._performer(offer)
            if offer.reconcile:
                result = performer.find_marker()
            else:
                performer.check_target()
                attempt = secrets.token_hex(8)
                result = self._claim_and_act(performer, attempt)
        except Problem as problem:
            log.warning("declined", proposal=offer.proposal, cause=str(problem))
            result = None if offer.reconcile else Result(outcome="not done", cause=shorten(str(problem), 500))
        if result:
            log.info("reporting", proposal=offer.proposal, outcome=result.outcome, cause=result.cause)
            _persist(lambda: self._gate.report(Report(proposal=offer.proposal, attempt=attempt, result=result)), 3600)

    def _performer(self, offer: Offer) -> Performer[Any]:
        try:
            grant = verify(offer.token, load_public_keys(self._public_keys), None if offer.reconcile else self._clock())
        except BadSignature as error:
            raise Problem(f"The executor refused the grant: {error}.") from None
        action = grant.action
        if grant.jti != offer.proposal or action.type not in PERFORMERS:
            raise Problem("The executor refused the grant: it is for something else.")
        connection: Any = self._config.connections.get(action.connection)
        if connection is None or connection.kind != action.connection_kind or not connection.approvers:
            raise Problem(f"The executor has no connection “{action.connection}” that may write.")
        if action.destination(connection) != grant.destination:
            raise Problem(f"The connection “{action.connection}” no longer leads where the card showed.")
        if action.effect(connection) in (*ALWAYS_FORBIDDEN, *self._config.policy.forbidden):
            raise Problem("The executor refused the grant: its effect is forbidden.")
        if action.target:
            connection.check_target(action.connection, action.target)
        action.check(connection)
        return PERFORMERS[action.type](grant, connection, partial(self._written, action.connection), self._clock)

    def _written(self, connection: str, since: datetime) -> list[Action]:
        return _persist(lambda: self._gate.own_writes(Writes(connection=connection, since=since)), 10)

    def _claim_and_act(self, performer: Performer[Any], attempt: str) -> Result | None:
        grant = performer.grant
        try:
            claimed = _persist(
                lambda: self._gate.claim(Claim(proposal=grant.jti, token=grant.token, attempt=attempt)), 10
            )
        except Problem as refusal:
            log.info("not claimed", proposal=grant.jti, cause=str(refusal))
            return None
        except GateUnavailable:  # the claim may have been stored; if it was not, the gate ignores this report
            return Result(outcome="not done", cause="The executor lost the gate before it could start.")
        if grant.action.exclusive_key:  # another executor may have acted on the target since the first check
            try:
                performer.check_target()
            except (Problem, GateUnavailable) as problem:
                return Result(outcome="not done", cause=shorten(str(problem), 500))
        if self._clock() >= claimed.deadline:
            return Result(outcome="not done", cause="The executor was too late to start.")
        try:
            return performer.act()
        except Exception:  # noqa: BLE001 - whatever went wrong, it may have been after the write
            log.exception("the action broke off", proposal=grant.jti)
            return Result(outcome="unknown", cause="The executor failed while acting; its log has the details.")


def _persist(call: Callable[[], T], seconds: float) -> T:
    """Repeat an idempotent call to the gate for as long as it is away."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            return call()
        except GateUnavailable:
            if time.monotonic() > give_up:
                raise
            time.sleep(0.5)
