"""The gate's HTTP API. Each route belongs to one role."""

import hmac
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlmodel import col, select

from gate import (
    cards,
    claims,
    drafts,
    freezing,
    inquiries,
    mandates,
    pairing,
    parcels,
    periods,
    presses,
    pulse,
    rechecks,
    revisions,
    searching,
    states,
)
from gate.long_poll import LongPoll
from gate.statistics import count
from gate.store import Gate, Tampered
from gate.tables import MandateRow
from shared.actions import Action
from shared.claims import Claim, Claimed, Offer, Report
from shared.errors import Problem
from shared.inquiries import Inquiry, Standing, Writes
from shared.logs import log
from shared.mandates import Authorisation, Ending, Mandate, Numbers, Scope
from shared.pairing import GateState, PairingQuery, Stamp
from shared.parcels import DeliveryReport, Parcel
from shared.periods import Period, PlacedCard, Record
from shared.proposals import Answer, Card, Draft, Press, Switch, Withdrawal
from shared.pulse import Pulse
from shared.rechecks import Recheck, RecheckResult
from shared.revisions import Revision
from shared.serving import BodyLimit
from shared.settings import Role
from shared.statistics import Statistics
from shared.storage_faults import DESCRIPTIONS
from shared.text import encodable

BODY_LIMIT = 512 * 1024

PathId = Annotated[int, Path(ge=1, le=2**31 - 1)]
Wait = Annotated[int, Query(ge=0, le=30, description="Seconds to wait for something to hand out")]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def create_app(gate: Gate) -> FastAPI:
    app = FastAPI(title="Watchgate gate", version="1", docs_url=None, redoc_url=None)
    app.add_middleware(BodyLimit, limit=BODY_LIMIT)
    app.add_exception_handler(Problem, _refuse)
    app.add_exception_handler(RequestValidationError, _refuse)
    app.add_exception_handler(drafts.TooManyOpen, _refuse)
    poll = LongPoll(gate)
    routers: dict[Role, APIRouter] = {
        "bot": _bot(gate, poll),
        "worker": _worker(gate, poll),
        "executor": _executor(gate, poll),
    }
    for role, router in routers.items():
        app.include_router(router, prefix="/v1", tags=[role], dependencies=[Depends(_only(role, gate.keys.tokens()))])

    @app.get("/.well-known/jwks.json")
    def public_keys() -> dict[str, Any]:
        return gate.keys.jwks()

    @app.get("/healthz")
    def health() -> dict[str, bool]:
        if fault := gate.db.fault:
            raise HTTPException(503, f"The gate's database {DESCRIPTIONS[fault]}.")
        with gate.read() as tx:
            return {"frozen": tx.head.frozen_by is not None}

    return app


def _bot(gate: Gate, poll: LongPoll) -> APIRouter:
    router = APIRouter()

    @router.post("/mandates")
    def authorise(asked: Authorisation) -> Mandate:
        with gate.write() as tx:
            return mandates.authorise(tx, asked)

    @router.get("/mandates/{number}")
    def mandate(number: PathId) -> Mandate:
        with gate.read() as tx:
            return tx.mandate(number).view()

    @router.post("/mandates/{number}/revisions")
    def mandate_revisions(number: PathId) -> list[Revision]:
        with gate.read() as tx:
            return revisions.revisions(tx, number)

    @router.post("/mandates/{number}")
    def authorise_anew(number: PathId, asked: Authorisation) -> Mandate:
        with gate.write() as tx:
            return mandates.authorise(tx, asked, number)

    @router.post("/mandates/{number}/end")
    def end(number: PathId, ending: Ending) -> Mandate:
        with gate.write() as tx:
            states.end(tx, tx.mandate(number), ending.reason, ending.by)
            return tx.mandate(number).view()

    @router.post("/search/mandates")
    def search_mandates(scope: Scope) -> list[Mandate]:
        with gate.read() as tx:
            return searching.search(tx, scope)

    @router.post("/search/numbers")
    def search_numbers(numbers: Numbers) -> list[Mandate]:
        with gate.db.read() as session:
            return [row.view() for row in session.exec(select(MandateRow).where(col(MandateRow.id).in_(numbers.ids)))]

    @router.post("/search/cards")
    def search_cards(scope: Scope) -> list[Card]:
        with gate.read() as tx:
            return searching.search_cards(tx, scope)

    @router.post("/search/periods")
    def search_period(period: Period) -> Record:
        return periods.record(gate, period)

    @router.post("/search/waiting")
    def search_waiting(scope: Scope) -> list[PlacedCard]:
        with gate.read() as tx:
            return searching.waiting_for(tx, scope)

    @router.post("/presses")
    def press(pressed: Press) -> Card:
        return presses.press(gate, pressed)

    @router.post("/previews")
    def preview(pressed: Press) -> Card:
        """The card, if this press would be admitted. The bot asks before it opens a form."""
        with gate.read() as tx:
            return cards.card(tx, presses.admit(tx, pressed))

    @router.post("/freeze")
    def freeze(asked: Switch) -> list[Card]:
        with gate.write() as tx:
            return freezing.switch(tx, asked)

    @router.post("/pulse")
    def feel_pulse() -> Pulse:
        with gate.read() as tx:
            return pulse.pulse(tx, gate.db.fault)

    @router.post("/pairing/bot")
    def describe_to_bot(query: PairingQuery) -> GateState:
        with gate.db.read() as session:
            return pairing.describe(session, query)

    @router.post("/pairing/stamp")
    def store_stamp(stamp: Stamp) -> None:
        with gate.db.write() as session:
            pairing.store(session, stamp)

    @router.post("/statistics")
    def statistics() -> Statistics:
        with gate.read() as tx:
            return count(tx)

    @router.post("/parcels")
    async def take_parcels(request: Request, wait: Wait = 0) -> list[Parcel]:
        return await poll(request, parcels.take, wait)

    @router.post("/parcels/{number}")
    def delivered(number: PathId, report: DeliveryReport) -> bool:
        with gate.write() as tx:
            return parcels.delivered(tx, number, report)

    return router


def _worker(gate: Gate, poll: LongPoll) -> APIRouter:
    router = APIRouter()

    @router.post("/drafts")
    def propose(draft: Draft) -> Answer:
        with gate.write() as tx:
            return drafts.request(tx, draft)

    @router.post("/inquiries")
    def inquire(asked: Inquiry) -> Standing:
        with gate.read() as tx:
            return inquiries.answer(tx, asked)

    @router.post("/pairing/worker")
    def describe_to_worker(query: PairingQuery) -> GateState:
        with gate.db.read() as session:
            return pairing.describe(session, query)

    @router.post("/writes")
    def writes(asked: Writes) -> list[Action]:
        with gate.read() as tx:
            return inquiries.writes(tx, asked)

    @router.post("/withdrawals")
    def withdraw(withdrawal: Withdrawal) -> Answer:
        with gate.write() as tx:
            return drafts.request(tx, withdrawal)

    @router.post("/rechecks")
    async def take_rechecks(request: Request, wait: Wait = 0) -> list[Recheck]:
        return await poll(request, rechecks.take, wait)

    @router.post("/recheck-results")
    def rechecked(result: RecheckResult) -> bool:
        with gate.write() as tx:
            return rechecks.settle(tx, result)

    return router


def _executor(gate: Gate, poll: LongPoll) -> APIRouter:
    router = APIRouter()

    @router.post("/offers")
    async def take_offers(request: Request, wait: Wait = 0) -> list[Offer]:
        await run_in_threadpool(pulse.note_executor, gate)
        return await poll(request, claims.offers, wait)

    @router.post("/executor/writes")
    def writes(asked: Writes) -> list[Action]:
        with gate.read() as tx:
            return inquiries.writes(tx, asked)

    @router.post("/claims")
    def claim(asked: Claim) -> Claimed:
        return claims.claim(gate, asked)

    @router.post("/reports")
    def report(told: Report) -> bool:
        with gate.write() as tx:
            return claims.report(tx, told)

    return router


def _only(role: Role, tokens: dict[Role, str]) -> Callable[..., Awaitable[None]]:
    async def check(bearer: Bearer) -> None:
        given = bearer.credentials.encode() if bearer else b""
        roles = [name for name, token in tokens.items() if token and hmac.compare_digest(given, token.encode())]
        if not roles:
            raise HTTPException(401, "This needs a role's token.", headers={"WWW-Authenticate": "Bearer"})
        if roles != [role]:
            raise HTTPException(403, f"Only the {role} may do this.")

    return check


async def _refuse(_request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, drafts.TooManyOpen):
        return JSONResponse({"detail": f"This watch has {drafts.MOST_OPEN} open proposals. Try later."}, 429)
    if isinstance(error, Tampered):  # not a refusal, which the worker would take as final
        log.error(str(error))
        return JSONResponse({"detail": str(error)}, 503)
    if isinstance(error, RequestValidationError):
        faults = "; ".join(f"{'.'.join(map(str, fault['loc'][1:]))}: {fault['msg']}" for fault in error.errors()[:5])
        return JSONResponse({"detail": encodable(faults[:500])}, 422)
    return JSONResponse({"detail": str(error)}, 409)
