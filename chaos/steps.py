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
    way: Literal["card", "press", "refused press", "late press", "alert"] = "card"
    transaction: bool = False  # it runs inside one, so "after" is still before the commit
    saying: str = ""  # a pattern for its arguments, where the function takes other steps too
    by_result: bool = False  # only its result names the watch

    @property
    def moments(self) -> tuple[str, ...]:
        return ("before", "after", "committed") if self.transaction else ("before", "after")


STEPS = [
    Step("lease the watch", "worker", "worker.dispatch:_batch", transaction=True, by_result=True),
    Step("queue the sweep", "worker", "dramatiq.actor:Actor.send"),
    Step("start the fetch", "worker", "worker.sweeps:Sweeper._start"),
    Step("compare", "worker", "worker.sweeps:Sweeper._decide"),
    Step("record the check", "worker", "worker.recording:_store", transaction=True),
    Step("deliver the alert", "bot", "bot.delivery:Deliverer._deliver_row", "alert"),
    Step("post the alert", "bot", "bot.courier:Courier._post", "alert"),
    Step("finish the alert", "bot", "shared.queues:finish", "alert", transaction=True, saying="Outbox"),
    Step("relay the draft", "worker", "shared.gate_client:GateClient.request"),
    Step("propose", "gate", "gate.drafts:request", transaction=True),
    Step("finish the draft", "worker", "shared.queues:finish", transaction=True, saying="Relay"),
    Step("hand out the card", "gate", "gate.parcels:_parcel"),
    Step("post the card", "bot", "bot.courier:Courier._post"),
    Step("report the card's place", "bot", "shared.gate_client:GateClient.delivered"),
    Step("store the card's place", "gate", "gate.parcels:delivered", transaction=True),
    Step("ask for another press", "bot", "bot.workspace:Workspace.whisper", "refused press"),
    Step("relay the press", "bot", "shared.gate_client:GateClient.press", "press"),
    Step("vote", "gate", "gate.presses:press", "press"),
    Step("sign", "gate", "gate.signing:grant_if_approved", "press", transaction=True),
    Step("hand out the fresh check", "gate", "gate.rechecks:_recheck", "press"),
    Step("read the source again", "worker", "worker.rechecks:Rechecker._assess", "press"),
    Step("relay the fresh reading", "worker", "shared.gate_client:GateClient.rechecked", "press"),
    Step("confirm the grant", "gate", "gate.rechecks:settle", "press", transaction=True),
    Step("record the risen price", "worker", "worker.rechecks:Rechecker._store", "late press"),
    Step("relay the risen price", "worker", "shared.gate_client:GateClient.rechecked", "late press"),
    Step("stop the action", "gate", "gate.drafts:_withdraw", "late press", transaction=True),
    Step("offer the grant", "gate", "gate.claims:_next_offer", "press"),
    Step("verify the grant", "executor", "worker.executor.executing:Executor._performer", "press"),
    Step("ask for the claim", "executor", "shared.gate_client:GateClient.claim", "press"),
    Step("claim", "gate", "gate.claims:claim", "press"),
    Step("act", "executor", "worker.executor.call:Caller.act", "press"),
    Step("report", "executor", "shared.gate_client:GateClient.report", "press"),
    Step("settle", "gate", "gate.claims:report", "press", transaction=True),
    Step("show the outcome", "bot", "bot.courier:Courier._update", "press", saying="✅ Done"),
]
BY_NAME = {step.name: step for step in STEPS}


def locate(function: str) -> tuple[Any, str]:
    """Its owner and its name there. Raises if it no longer exists."""
    module, _, path = function.partition(":")
    *classes, name = path.split(".")
    owner: Any = import_module(module)
    for class_ in classes:
        owner = getattr(owner, class_)
    getattr(owner, name)
    return owner, name
