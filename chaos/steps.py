"""The steps between a change and its receipt, each named by the function that takes it."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal


@dataclass(frozen=True)
class Step:
    name: str
    process: str
    function: str  # as module:name, where its caller looks it up
    # How a story gets to the step. A "late press" comes after the price has risen again, with no check since.
    reached_by: Literal["card", "press", "refused press", "late press", "alert"] = "card"
    in_transaction: bool = False  # it runs inside one, so "after" is still before the commit
    args_pattern: str = ""  # a pattern for its arguments, where the function takes other steps too
    match_result: bool = False  # only its result names the watch

    @property
    def moments(self) -> tuple[str, ...]:
        return ("before", "after", "committed") if self.in_transaction else ("before", "after")


STEPS = [
    Step("lease the watch", "worker", "worker.dispatch:_select_batch", in_transaction=True, match_result=True),
    Step("queue the sweep", "worker", "dramatiq.actor:Actor.send"),
    Step("start the fetch", "worker", "worker.sweeps:CheckWorker._start"),
    Step("compare", "worker", "worker.sweeps:CheckWorker._decide"),
    Step("record the check", "worker", "worker.recording:_store_decisions", in_transaction=True),
    Step("deliver the alert", "bot", "bot.delivery:OutboxDeliverer._deliver_row", "alert"),
    Step("post the alert", "bot", "bot.courier:SlackSender._post", "alert"),
    Step("finish the alert", "bot", "shared.queues:finish_row", "alert", in_transaction=True, args_pattern="Outbox"),
    Step("relay the draft", "worker", "shared.gate_client:GateClient.submit_request"),
    Step("propose", "gate", "gate.drafts:handle_request", in_transaction=True),
    Step("finish the draft", "worker", "shared.queues:finish_row", in_transaction=True, args_pattern="Relay"),
    Step("hand out the card", "gate", "gate.parcels:_build_message"),
    Step("post the card", "bot", "bot.courier:SlackSender._post"),
    Step("report the card's place", "bot", "shared.gate_client:GateClient.report_delivery"),
    Step("store the card's place", "gate", "gate.parcels:record_delivery", in_transaction=True),
    Step("ask for another press", "bot", "bot.workspace:Workspace.send_ephemeral", "refused press"),
    Step("relay the press", "bot", "shared.gate_client:GateClient.press", "press"),
    Step("vote", "gate", "gate.presses:handle_press", "press"),
    Step("sign", "gate", "gate.signing:grant_if_approved", "press", in_transaction=True),
    Step("hand out the fresh check", "gate", "gate.rechecks:_build_recheck", "press"),
    Step("read the source again", "worker", "worker.rechecks:Rechecker._fetch_and_decide", "press"),
    Step("relay the fresh reading", "worker", "shared.gate_client:GateClient.report_recheck", "press"),
    Step("confirm the grant", "gate", "gate.rechecks:record_recheck_result", "press", in_transaction=True),
    Step("record the risen price", "worker", "worker.rechecks:Rechecker._store", "late press"),
    Step("relay the risen price", "worker", "shared.gate_client:GateClient.report_recheck", "late press"),
    Step("stop the action", "gate", "gate.drafts:_handle_withdrawal", "late press", in_transaction=True),
    Step("offer the grant", "gate", "gate.claims:_next_offer_time", "press"),
    Step("verify the grant", "executor", "worker.executor.executing:Executor._verify_and_build_handler", "press"),
    Step("ask for the claim", "executor", "shared.gate_client:GateClient.claim", "press"),
    Step("claim", "gate", "gate.claims:claim_grant", "press"),
    Step("act", "executor", "worker.executor.call:HttpCallHandler.act", "press"),
    Step("report", "executor", "shared.gate_client:GateClient.report_result", "press"),
    Step("settle", "gate", "gate.claims:record_report", "press", in_transaction=True),
    Step("show the outcome", "bot", "bot.courier:SlackSender._update", "press", args_pattern="✅ Done"),
]
STEPS_BY_NAME = {step.name: step for step in STEPS}


def resolve_attribute(function: str) -> tuple[Any, str]:
    """Its owner and its name there. Raises if it no longer exists."""
    module, _, path = function.partition(":")
    *classes, name = path.split(".")
    owner: Any = import_module(module)
    for class_ in classes:
        owner = getattr(owner, class_)
    getattr(owner, name)
    return owner, name
