"""The gate's HTTP API. Each route under /v1 is open to one role: bot, worker or executor."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from gate import (
    cards,
    claims,
    drafts,
    freeze,
    health,
    mandates,
    messages,
    pairing,
    presses,
    queries,
    rechecks,
    revisions,
    states,
)
from gate.store import Gate, LedgerTamperedError
from shared.actions import Action
from shared.database import FAULT_DESCRIPTIONS
from shared.errors import UserError
from shared.http_server import BodyLimitMiddleware
from shared.logs import log
from shared.protocol.claims import ActionReport, ClaimAccepted, ClaimRequest, GrantOffer
from shared.protocol.mandates import (
    EndMandateRequest,
    Mandate,
    MandateIds,
    MandateRequest,
    MandateRevision,
    SearchScope,
)
from shared.protocol.messages import DeliveryReport, GateMessage
from shared.protocol.pairing import GatePairingState, PairingQuery, PairingStamp
from shared.protocol.proposals import (
    ButtonPress,
    Card,
    Draft,
    FreezeRequest,
    GateAnswer,
    Recheck,
    RecheckResult,
    Withdrawal,
)
from shared.protocol.queries import (
    ChannelHistory,
    ChannelPeriod,
    GateHealth,
    GateStatistics,
    LocatedCard,
    MandateQuery,
    MandateStatus,
    WritesQuery,
)
from shared.settings import Role
from shared.text import replace_surrogates

T = TypeVar("T")
MAX_BODY_BYTES = 512 * 1024
PathId = Annotated[int, Path(ge=1, le=2**31 - 1)]
WaitSeconds = Annotated[int, Query(ge=0, le=30, description="Seconds to wait for something to hand out")]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class LongPoll:
    """Holds a request open until there is work to hand out.

    A write by this process ends the wait at once. A write by another gate process is noticed within a second.
    """

    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._waiting: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()
        gate.on_change = self._wake

    async def __call__(self, request: Request, take: Callable[[Gate], list[T]], seconds: int) -> list[T]:
        loop = asyncio.get_running_loop()
        changed = asyncio.Event()
        waiter = loop, changed
        deadline = loop.time() + seconds
        self._waiting.add(waiter)
        try:
            # Work that is handed to a dead process would be stuck until its lease expires.
            while not await request.is_disconnected():
                changed.clear()
                work = await run_in_threadpool(take, self._gate)
                if work or loop.time() >= deadline:
                    return work
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), 1)
            return []
        finally:
            self._waiting.discard(waiter)

    def _wake(self) -> None:
        for loop, changed in self._waiting.copy():
            loop.call_soon_threadsafe(changed.set)


def create_app(gate: Gate) -> FastAPI:
    app = FastAPI(title="Watchgate gate", version="1", docs_url=None, redoc_url=None)
    app.add_middleware(BodyLimitMiddleware, limit=MAX_BODY_BYTES)
    app.add_exception_handler(UserError, _error_response)
    app.add_exception_handler(RequestValidationError, _error_response)
    app.add_exception_handler(drafts.TooManyProposalsError, _error_response)
    poll = LongPoll(gate)
    routers: dict[Role, APIRouter] = {
        "bot": _bot_routes(gate, poll),
        "worker": _worker_routes(gate, poll),
        "executor": _executor_routes(gate, poll),
    }
    for role, router in routers.items():
        app.include_router(
            router, prefix="/v1", tags=[role], dependencies=[Depends(_require_role(role, gate.keys.tokens()))]
        )

    @app.get("/.well-known/jwks.json")
    def public_keys() -> dict[str, Any]:
        return gate.keys.jwks()

    @app.get("/healthz")
    def health_check() -> dict[str, bool]:
        if fault := gate.db.fault:
            raise HTTPException(503, f"The gate's database {FAULT_DESCRIPTIONS[fault]}.")
        with gate.read() as tx:
            return {"frozen": tx.head.frozen_by is not None}

    return app


def _bot_routes(gate: Gate, poll: LongPoll) -> APIRouter:
    router = APIRouter()

    @router.post("/mandates")
    def authorise(body: MandateRequest) -> Mandate:
        with gate.write() as tx:
            return mandates.authorise(tx, body)

    @router.get("/mandates/{number}")
    def mandate(number: PathId) -> Mandate:
        with gate.read() as tx:
            return tx.mandate(number).to_mandate()

    @router.post("/mandates/{number}/revisions")
    def mandate_revisions(number: PathId) -> list[MandateRevision]:
        with gate.read() as tx:
            return revisions.load_revisions(tx, number)

    @router.post("/mandates/{number}")
    def replace_mandate(number: PathId, body: MandateRequest) -> Mandate:
        with gate.write() as tx:
            return mandates.authorise(tx, body, number)

    @router.post("/mandates/{number}/end")
    def end(number: PathId, body: EndMandateRequest) -> Mandate:
        with gate.write() as tx:
            states.end_mandate(tx, tx.mandate(number), body.reason, body.by)
            return tx.mandate(number).to_mandate()

    @router.post("/search/mandates")
    def search_mandates(scope: SearchScope) -> list[Mandate]:
        with gate.read() as tx:
            return queries.search_mandates(tx, scope)

    @router.post("/search/numbers")
    def mandates_by_id(numbers: MandateIds) -> list[Mandate]:
        with gate.db.read() as session:
            return queries.mandates_by_id(session, numbers.ids)

    @router.post("/search/cards")
    def search_cards(scope: SearchScope) -> list[Card]:
        with gate.read() as tx:
            return queries.search_cards(tx, scope)

    @router.post("/search/periods")
    def channel_history(period: ChannelPeriod) -> ChannelHistory:
        return queries.channel_history(gate, period)

    @router.post("/search/waiting")
    def cards_awaiting_approval(scope: SearchScope) -> list[LocatedCard]:
        with gate.read() as tx:
            return queries.cards_awaiting_approval(tx, scope)

    @router.post("/presses")
    def press(button_press: ButtonPress) -> Card:
        return presses.handle_press(gate, button_press)

    @router.post("/previews")
    def preview(button_press: ButtonPress) -> Card:
        """Return the card if this press would be allowed. The bot calls this before it opens a form."""
        with gate.read() as tx:
            return cards.build_card(tx, presses.check_press(tx, button_press))

    @router.post("/freeze")
    def set_frozen(body: FreezeRequest) -> list[Card]:
        with gate.write() as tx:
            return freeze.handle_freeze_request(tx, body)

    @router.post("/health")
    def gate_health() -> GateHealth:
        with gate.read() as tx:
            return health.gate_health(tx, gate.db.fault)

    @router.post("/pairing/bot")
    def bot_pairing_state(query: PairingQuery) -> GatePairingState:
        with gate.db.read() as session:
            return pairing.describe_gate(session, query)

    @router.post("/pairing/stamp")
    def store_stamp(stamp: PairingStamp) -> None:
        with gate.db.write() as session:
            pairing.store_stamp(session, stamp)

    @router.post("/statistics")
    def statistics() -> GateStatistics:
        with gate.read() as tx:
            return health.gate_statistics(tx)

    @router.post("/messages")
    async def take_messages(request: Request, wait: WaitSeconds = 0) -> list[GateMessage]:
        return await poll(request, messages.take_messages, wait)

    @router.post("/messages/{number}")
    def report_delivery(number: PathId, report: DeliveryReport) -> bool:
        with gate.write() as tx:
            return messages.record_delivery(tx, number, report)

    return router


def _worker_routes(gate: Gate, poll: LongPoll) -> APIRouter:
    router = APIRouter()

    @router.post("/drafts")
    def propose(draft: Draft) -> GateAnswer:
        with gate.write() as tx:
            return drafts.handle_request(tx, draft)

    @router.post("/mandate-status")
    def mandate_status(body: MandateQuery) -> MandateStatus:
        with gate.read() as tx:
            return queries.mandate_status(tx, body)

    @router.post("/pairing/worker")
    def worker_pairing_state(query: PairingQuery) -> GatePairingState:
        with gate.db.read() as session:
            return pairing.describe_gate(session, query)

    @router.post("/writes")
    def recent_writes(body: WritesQuery) -> list[Action]:
        with gate.read() as tx:
            return queries.recent_writes(tx, body)

    @router.post("/withdrawals")
    def withdraw(withdrawal: Withdrawal) -> GateAnswer:
        with gate.write() as tx:
            return drafts.handle_request(tx, withdrawal)

    @router.post("/rechecks")
    async def take_rechecks(request: Request, wait: WaitSeconds = 0) -> list[Recheck]:
        return await poll(request, rechecks.take_rechecks, wait)

    @router.post("/recheck-results")
    def report_recheck(result: RecheckResult) -> bool:
        with gate.write() as tx:
            return rechecks.record_recheck_result(tx, result)

    return router


def _executor_routes(gate: Gate, poll: LongPoll) -> APIRouter:
    router = APIRouter()

    @router.post("/offers")
    async def take_offers(request: Request, wait: WaitSeconds = 0) -> list[GrantOffer]:
        await run_in_threadpool(health.record_executor_seen, gate)
        return await poll(request, claims.take_offers, wait)

    @router.post("/executor/writes")
    def recent_writes(body: WritesQuery) -> list[Action]:
        with gate.read() as tx:
            return queries.recent_writes(tx, body)

    @router.post("/claims")
    def claim(body: ClaimRequest) -> ClaimAccepted:
        return claims.claim_grant(gate, body)

    @router.post("/reports")
    def report(action_report: ActionReport) -> bool:
        with gate.write() as tx:
            return claims.record_report(tx, action_report)

    return router


def _require_role(role: Role, tokens: dict[Role, str]) -> Callable[..., Awaitable[None]]:
    async def check(bearer: Bearer) -> None:
        presented = bearer.credentials.encode() if bearer else b""
        roles = [name for name, token in tokens.items() if token and hmac.compare_digest(presented, token.encode())]
        if not roles:
            raise HTTPException(
                401,
                "This route needs the token of the bot, the worker or the executor.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        if roles != [role]:
            raise HTTPException(403, f"Only the {role} may do this.")

    return check


async def _error_response(_request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, drafts.TooManyProposalsError):
        return JSONResponse({"detail": f"This watch has {drafts.MAX_OPEN_PROPOSALS} open proposals. Try later."}, 429)
    if isinstance(error, LedgerTamperedError):  # not a 409, which the worker would treat as a final refusal
        log.error(str(error))
        return JSONResponse({"detail": str(error)}, 503)
    if isinstance(error, RequestValidationError):
        details = "; ".join(
            f"{'.'.join(map(str, detail['loc'][1:]))}: {detail['msg']}" for detail in error.errors()[:5]
        )
        return JSONResponse({"detail": replace_surrogates(details[:500])}, 422)
    return JSONResponse({"detail": str(error)}, 409)
