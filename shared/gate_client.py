"""The gate's API, as the other three processes call it."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import httpx
from pydantic import TypeAdapter

from shared.actions import Action
from shared.claims import Claim, Claimed, Offer, Report
from shared.errors import Problem
from shared.inquiries import Inquiry, Standing, Writes
from shared.mandates import Authorisation, Ending, Mandate, Numbers, Scope
from shared.pairing import GateState, PairingQuery, Stamp
from shared.parcels import Delivery, DeliveryReport, Parcel
from shared.periods import Period, PlacedCard, Record
from shared.proposals import Answer, Card, Draft, Press, Switch, Withdrawal
from shared.pulse import Pulse
from shared.rechecks import Recheck, RecheckResult
from shared.revisions import Revision
from shared.statistics import Statistics
from shared.values import Value

T = TypeVar("T")
_adapter: Any = cache(TypeAdapter)


class GateUnavailable(Exception):
    """Try later. A refusal, which is final, is a Problem instead."""


class GateClient:
    def __init__(self, url: str, token: str) -> None:
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            trust_env=False,
            verify=url.startswith("https:"),  # loading certificates is slow, and plain HTTP has none to check
        )

    def authorise(self, authorisation: Authorisation, mandate: int | None = None) -> Mandate:
        return self._call(f"/mandates/{mandate}" if mandate else "/mandates", authorisation, Mandate)

    def end(self, mandate: int, ending: Ending) -> Mandate:
        return self._call(f"/mandates/{mandate}/end", ending, Mandate)

    def mandate(self, mandate: int) -> Mandate:
        return self._call(f"/mandates/{mandate}", None, Mandate)

    def revisions(self, mandate: int) -> list[Revision]:
        return self._call(f"/mandates/{mandate}/revisions", Value(), list[Revision])

    def mandates(self, scope: Scope) -> list[Mandate]:
        return self._call("/search/mandates", scope, list[Mandate])

    def numbered(self, ids: Iterable[int]) -> list[Mandate]:
        """Those of these mandates that exist."""
        return self._call("/search/numbers", Numbers(ids=list(ids)), list[Mandate])

    def cards(self, scope: Scope) -> list[Card]:
        return self._call("/search/cards", scope, list[Card])

    def record(self, period: Period) -> Record:
        """All of it, however many pages it has."""
        pages = [self._call("/search/periods", period, Record)]
        while after := pages[-1].after:
            pages.append(self._call("/search/periods", period.model_copy(update={"after": after}), Record))
        return Record(
            stays=[stay for page in pages for stay in page.stays], cards=[one for page in pages for one in page.cards]
        )

    def waiting(self, scope: Scope) -> list[PlacedCard]:
        return self._call("/search/waiting", scope, list[PlacedCard])

    def press(self, press: Press) -> Card:
        return self._call("/presses", press, Card, timeout=2)  # Slack gives the whole press three seconds

    def preview(self, press: Press) -> Card:
        return self._call("/previews", press, Card, timeout=2)

    def switch(self, switch: Switch) -> list[Card]:
        return self._call("/freeze", switch, list[Card])

    def pulse(self) -> Pulse:
        return self._call("/pulse", Value(), Pulse, timeout=3)

    def pairing(self, role: str, query: PairingQuery) -> GateState:
        return self._call(f"/pairing/{role}", query, GateState, timeout=60 if query.with_mandates else 5)

    def stamp(self, stamp: Stamp) -> None:
        self._call("/pairing/stamp", stamp, type(None), timeout=5)

    def statistics(self) -> Statistics:
        return self._call("/statistics", Value(), Statistics, timeout=2)

    def parcels(self, wait: int) -> list[Parcel]:
        return self._call(f"/parcels?wait={wait}", Value(), list[Parcel], timeout=wait + 10)

    def delivered(self, parcel: Parcel, delivery: Delivery) -> None:
        report = DeliveryReport(lease=parcel.lease, revision=parcel.revision, delivery=delivery)
        self._call(f"/parcels/{parcel.id}", report, bool)

    def request(self, request: Draft | Withdrawal) -> Answer:
        return self._call(f"/{request.kind}s", request, Answer)

    def inquire(self, inquiry: Inquiry) -> Standing:
        return self._call("/inquiries", inquiry, Standing)

    def writes(self, writes: Writes) -> list[Action]:
        return self._call("/writes", writes, list[Action])

    def rechecks(self, wait: int) -> list[Recheck]:
        return self._call(f"/rechecks?wait={wait}", Value(), list[Recheck], timeout=wait + 10)

    def rechecked(self, result: RecheckResult) -> None:
        self._call("/recheck-results", result, bool)

    def offers(self, wait: int) -> list[Offer]:
        return self._call(f"/offers?wait={wait}", Value(), list[Offer], timeout=wait + 10)

    def own_writes(self, writes: Writes) -> list[Action]:
        """As `writes`, for the executor."""
        return self._call("/executor/writes", writes, list[Action])

    def claim(self, claim: Claim) -> Claimed:
        return self._call("/claims", claim, Claimed)

    def report(self, report: Report) -> None:
        self._call("/reports", report, bool)

    def _call(self, path: str, body: Value | None, answer: type[T], timeout: float = 10) -> T:
        content = None if body is None else body.model_dump_json()
        try:
            response = self._http.request("POST" if content else "GET", f"/v1{path}", content=content, timeout=timeout)
        except httpx.HTTPError as error:
            raise GateUnavailable(f"the gate does not answer ({type(error).__name__})") from error
        if response.status_code in (409, 413, 422):
            raise Problem(response.json()["detail"])
        if response.status_code in (401, 403):
            raise GateUnavailable("the gate does not accept this process's WATCHGATE_GATE_TOKEN")
        if response.status_code != 200:
            raise GateUnavailable(f"the gate answered {response.status_code}")
        parsed: T = _adapter(answer).validate_json(response.content)
        return parsed
