"""The HTTP client with which the bot, the worker and the executor call the gate."""

from collections.abc import Iterable
from functools import cache
from typing import Any, TypeVar

import httpx
from pydantic import TypeAdapter

from shared.actions import Action
from shared.errors import UserError
from shared.protocol.claims import ActionReport, ClaimAccepted, ClaimRequest, GrantOffer
from shared.protocol.mandates import (
    EndMandateRequest,
    Mandate,
    MandateIds,
    MandateRequest,
    MandateRevision,
    SearchScope,
)
from shared.protocol.messages import DeliveryReport, DeliveryResult, GateMessage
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
from shared.values import Value

T = TypeVar("T")
_adapter: Any = cache(TypeAdapter)


class GateUnavailable(Exception):
    """The call failed and can be retried later. A refusal, which is final, raises UserError instead."""


class GateClient:
    def __init__(self, url: str, token: str) -> None:
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            trust_env=False,
            verify=url.startswith("https:"),  # loading certificates is slow, and plain HTTP has none to check
        )

    def authorise(self, request: MandateRequest, mandate: int | None = None) -> Mandate:
        return self._call(f"/mandates/{mandate}" if mandate else "/mandates", request, Mandate)

    def end_mandate(self, mandate: int, request: EndMandateRequest) -> Mandate:
        return self._call(f"/mandates/{mandate}/end", request, Mandate)

    def get_mandate(self, mandate: int) -> Mandate:
        return self._call(f"/mandates/{mandate}", None, Mandate)

    def get_revisions(self, mandate: int) -> list[MandateRevision]:
        return self._call(f"/mandates/{mandate}/revisions", Value(), list[MandateRevision])

    def search_mandates(self, scope: SearchScope) -> list[Mandate]:
        return self._call("/search/mandates", scope, list[Mandate])

    def mandates_by_id(self, ids: Iterable[int]) -> list[Mandate]:
        """Return the mandates with these ids, skipping any that do not exist."""
        return self._call("/search/numbers", MandateIds(ids=list(ids)), list[Mandate])

    def search_cards(self, scope: SearchScope) -> list[Card]:
        return self._call("/search/cards", scope, list[Card])

    def channel_history(self, period: ChannelPeriod) -> ChannelHistory:
        """Fetch all pages of a channel's history."""
        pages = [self._call("/search/periods", period, ChannelHistory)]
        while after := pages[-1].after:
            pages.append(self._call("/search/periods", period.model_copy(update={"after": after}), ChannelHistory))
        return ChannelHistory(
            stays=[span for page in pages for span in page.stays], cards=[card for page in pages for card in page.cards]
        )

    def cards_awaiting_approval(self, scope: SearchScope) -> list[LocatedCard]:
        return self._call("/search/waiting", scope, list[LocatedCard])

    def press(self, press: ButtonPress) -> Card:
        return self._call("/presses", press, Card, timeout=2)  # Slack needs a response within three seconds

    def preview_press(self, press: ButtonPress) -> Card:
        return self._call("/previews", press, Card, timeout=2)

    def set_frozen(self, request: FreezeRequest) -> list[Card]:
        return self._call("/freeze", request, list[Card])

    def health(self) -> GateHealth:
        return self._call("/health", Value(), GateHealth, timeout=3)

    def pairing_state(self, role: str, query: PairingQuery) -> GatePairingState:
        return self._call(f"/pairing/{role}", query, GatePairingState, timeout=60 if query.with_mandates else 5)

    def store_stamp(self, stamp: PairingStamp) -> None:
        self._call("/pairing/stamp", stamp, type(None), timeout=5)

    def statistics(self) -> GateStatistics:
        return self._call("/statistics", Value(), GateStatistics, timeout=2)

    def take_messages(self, wait: int) -> list[GateMessage]:
        return self._call(f"/messages?wait={wait}", Value(), list[GateMessage], timeout=wait + 10)

    def report_delivery(self, message: GateMessage, delivery: DeliveryResult) -> None:
        report = DeliveryReport(lease=message.lease, revision=message.revision, delivery=delivery)
        self._call(f"/messages/{message.id}", report, bool)

    def submit_request(self, request: Draft | Withdrawal) -> GateAnswer:
        return self._call("/drafts" if isinstance(request, Draft) else "/withdrawals", request, GateAnswer)

    def mandate_status(self, query: MandateQuery) -> MandateStatus:
        return self._call("/mandate-status", query, MandateStatus)

    def recent_writes(self, query: WritesQuery) -> list[Action]:
        return self._call("/writes", query, list[Action])

    def take_rechecks(self, wait: int) -> list[Recheck]:
        return self._call(f"/rechecks?wait={wait}", Value(), list[Recheck], timeout=wait + 10)

    def report_recheck(self, result: RecheckResult) -> None:
        self._call("/recheck-results", result, bool)

    def take_offers(self, wait: int) -> list[GrantOffer]:
        return self._call(f"/offers?wait={wait}", Value(), list[GrantOffer], timeout=wait + 10)

    def executor_recent_writes(self, query: WritesQuery) -> list[Action]:
        """The same as `recent_writes`, on the executor's route."""
        return self._call("/executor/writes", query, list[Action])

    def claim(self, claim: ClaimRequest) -> ClaimAccepted:
        return self._call("/claims", claim, ClaimAccepted)

    def report_result(self, report: ActionReport) -> None:
        self._call("/reports", report, bool)

    def _call(self, path: str, body: Value | None, response_type: type[T], timeout: float = 10) -> T:
        content = None if body is None else body.model_dump_json()
        try:
            response = self._http.request("POST" if content else "GET", f"/v1{path}", content=content, timeout=timeout)
        except httpx.HTTPError as error:
            raise GateUnavailable(f"the gate is unreachable ({type(error).__name__})") from error
        if response.status_code in (409, 413, 422):
            raise UserError(response.json()["detail"])
        if response.status_code in (401, 403):
            raise GateUnavailable("the gate does not accept this process's WATCHGATE_GATE_TOKEN")
        if response.status_code != 200:
            raise GateUnavailable(f"the gate answered {response.status_code}")
        parsed: T = _adapter(response_type).validate_json(response.content)
        return parsed
