"""The named steps between a change and its receipt, and the trap that kills a process at one of them.

The launcher wraps each step's function. A run arms the trap by writing a file, which the process renames just before
it kills itself.
"""

import json
import os
import re
import signal
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa


@dataclass(frozen=True)
class Step:
    name: str
    process: str
    # "module:name", naming the place where callers look the function up.
    function: str
    # What a scenario must do to reach the step. A "late press" comes after the price has risen again, unchecked.
    reached_by: Literal["card", "press", "refused press", "late press", "alert"] = "card"
    # The function runs inside a transaction, so "after" is still before the commit.
    in_transaction: bool = False
    # A pattern that the arguments must match, for a function that also serves other steps.
    args_pattern: str = ""
    # Look for the watch in the function's result, because its arguments do not identify it.
    match_result: bool = False
    # The kind of order, among `ORDER_CLAUSES`, if only one reaches the step.
    order: str | None = None

    @property
    def moments(self) -> tuple[str, ...]:
        return ("before", "after", "committed") if self.in_transaction else ("before", "after")


STEPS = [
    Step("lease the watch", "worker", "worker.checks.dispatch:_select_batch", in_transaction=True, match_result=True),
    Step("queue the batch", "worker", "dramatiq.actor:Actor.send"),
    Step("start the fetch", "worker", "worker.checks.batch:CheckWorker._start"),
    Step("compare", "worker", "worker.checks.batch:CheckWorker._decide"),
    Step("record the check", "worker", "worker.checks.record:_store_decisions", in_transaction=True),
    Step("deliver the alert", "bot", "bot.delivery.outbox:OutboxDeliverer._deliver_row", "alert"),
    Step("post the alert", "bot", "bot.slack.sender:SlackSender._post", "alert"),
    Step(
        "finish the alert", "bot", "shared.jobs.queue:finish_row", "alert", in_transaction=True, args_pattern="Outbox"
    ),
    Step("relay the draft", "worker", "shared.protocol.client:GateClient.submit_request"),
    Step("propose", "gate", "gate.drafts:handle_request", in_transaction=True),
    Step(
        "finish the draft", "worker", "shared.jobs.queue:finish_row", in_transaction=True, args_pattern="GateRequestRow"
    ),
    Step("hand out the card", "gate", "gate.messages:_build_message"),
    Step("post the card", "bot", "bot.slack.sender:SlackSender._post"),
    Step("report the card's location", "bot", "shared.protocol.client:GateClient.report_delivery"),
    Step("store the card's location", "gate", "gate.messages:record_delivery", in_transaction=True),
    Step("ask for another press", "bot", "bot.slack.workspace:Workspace.send_ephemeral", "refused press"),
    Step("relay the press", "bot", "shared.protocol.client:GateClient.press", "press"),
    Step("vote", "gate", "gate.presses:handle_press", "press"),
    Step("sign", "gate", "gate.signing:grant_if_approved", "press", in_transaction=True),
    Step("hand out the recheck", "gate", "gate.rechecks:_build_recheck", "press"),
    Step("read the source again", "worker", "worker.checks.recheck:Rechecker._fetch_and_decide", "press"),
    Step("relay the recheck", "worker", "shared.protocol.client:GateClient.report_recheck", "press"),
    Step("confirm the grant", "gate", "gate.rechecks:record_recheck_result", "press", in_transaction=True),
    Step("record the risen price", "worker", "worker.checks.recheck:Rechecker._store", "late press"),
    Step("relay the risen price", "worker", "shared.protocol.client:GateClient.report_recheck", "late press"),
    Step("stop the action", "gate", "gate.drafts:_handle_withdrawal", "late press", in_transaction=True),
    Step("offer the grant", "gate", "gate.claims:_next_offer_time", "press"),
    Step("verify the grant", "executor", "worker.executor.execute:Executor._verify_and_build_handler", "press"),
    Step("ask for the claim", "executor", "shared.protocol.client:GateClient.claim", "press"),
    Step("claim", "gate", "gate.claims:claim_grant", "press"),
    Step("act", "executor", "shared.integrations.http.writer:HttpCallHandler.act", "press", order="call"),
    Step(
        "call the HTTP tool",
        "executor",
        "shared.integrations.http.writer:HttpToolHandler.act",
        "press",
        order="HTTP tool",
    ),
    Step(
        "connect to the MCP server",
        "executor",
        "shared.integrations.mcp.writer:McpToolHandler.check_target",
        "press",
        order="MCP tool",
    ),
    Step(
        "call the MCP tool", "executor", "shared.integrations.mcp.writer:McpToolHandler.act", "press", order="MCP tool"
    ),
    Step("report", "executor", "shared.protocol.client:GateClient.report_result", "press"),
    Step("settle", "gate", "gate.claims:record_report", "press", in_transaction=True),
    Step("show the outcome", "bot", "bot.slack.sender:SlackSender.update_message", "press", args_pattern="✅ Done"),
    Step("follow the action", "worker", "worker.checks.recheck:Rechecker._follow", "press", order="HTTP tool"),
    Step("record its end", "gate", "gate.follow:record_reading", "press", in_transaction=True, order="HTTP tool"),
]
STEPS_BY_NAME = {step.name: step for step in STEPS}


def resolve_attribute(path: str) -> tuple[Any, str]:
    """Return the module or class that holds "module:name", and the attribute's name. Raise if it does not exist."""
    module, _, qualified_name = path.partition(":")
    *classes, name = qualified_name.split(".")
    owner: Any = import_module(module)
    for class_ in classes:
        owner = getattr(owner, class_)
    getattr(owner, name)
    return owner, name


class KillTrap:
    """Shared through files in `home`: the run arms it, and the process under test fires it."""

    def __init__(self, home: Path) -> None:
        self._armed_file = home / "trap.armed"
        self._fired_file = home / "trap.fired"

    def arm(self, step: Step, moment: str, watch_pattern: str) -> None:
        """Kill at the next call of `step` whose arguments match `watch_pattern`."""
        self._fired_file.unlink(missing_ok=True)
        temporary = self._armed_file.with_suffix(".tmp")
        temporary.write_text(json.dumps([step.name, moment, watch_pattern]))
        temporary.rename(self._armed_file)

    def disarm(self) -> None:
        self._armed_file.unlink(missing_ok=True)

    def has_fired(self) -> bool:
        return self._fired_file.exists()

    def install(self, process: str) -> None:
        for step in STEPS:
            if step.process == process:
                owner, name = resolve_attribute(step.function)
                setattr(owner, name, self._wrap(step, getattr(owner, name)))

    def _wrap(self, step: Step, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def trapped(*args: Any, **kwargs: Any) -> Any:
            moment = self._kill_moment(step, None if step.match_result else args)
            if moment == "before":
                self._fire()
            result = function(*args, **kwargs)
            if step.match_result:
                moment = self._kill_moment(step, (result,))
            if moment == "after":
                self._fire()
            if moment == "committed":
                sa.event.listen(getattr(args[0], "session", args[0]), "after_commit", self._fire)
            return result

        return trapped

    def _kill_moment(self, step: Step, args: tuple[Any, ...] | None) -> str | None:
        """Return the moment to kill at if the trap is armed for this call. If `args` is None, any call matches."""
        try:
            name, moment, watch_pattern = json.loads(self._armed_file.read_text())
        except FileNotFoundError:
            return None
        if name != step.name:
            return None
        if args is None:
            return str(moment)
        # An action handler's repr does not identify the watch, but its grant's does.
        description = repr([(arg, getattr(arg, "grant", None)) for arg in args])
        return (
            str(moment) if re.search(watch_pattern, description) and re.search(step.args_pattern, description) else None
        )

    def _fire(self, *_: object) -> None:
        try:
            self._armed_file.rename(self._fired_file)
        finally:
            os.kill(os.getpid(), signal.SIGKILL)
