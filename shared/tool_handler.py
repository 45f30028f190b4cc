"""The base class for calling a tool in the executor. It decides what the tool's answer means for the outcome."""

import json
from typing import Literal

from pydantic import JsonValue

from shared.action_handler import ActionHandler
from shared.protocol.claims import MAX_REFERENCE_LENGTH, ActionResult
from shared.text import shorten
from shared.tools import answers
from shared.tools.action import ToolCall
from shared.tools.definitions import Tool


class ToolHandler(ActionHandler[ToolCall]):
    def judge_answer(self, status: str, answer: JsonValue) -> ActionResult:
        """Return the outcome of a call that the server reported as a success. `status` is a sentence that says so."""
        name, values, is_undo_request = self.action.resolve(self.connection)
        # An `undo` request has another answer than the call that it undoes, so the tool's settings do not apply.
        tool: Tool = Tool(effect="record") if is_undo_request else self.connection.tools[name]
        but = f"{status.removesuffix('.')}, but"
        if tool.ok and not answers.can_be_tested(tool.ok, answer):
            return self.failure("unknown", f"{but} not in JSON, so “{tool.ok}” could not be checked.", answer)
        if tool.ok and not tool.ok.holds_for(answers.as_record(answer, tool.ok.paths)):
            return self.failure("not done", f"{but} its answer does not meet “{tool.ok}”.", answer)
        secrets = self.connection.secret_values("write")
        reference = _reference(tool, answer, secrets)
        if answers.reports_error(answer, tool.ok):
            unknown = self.failure("unknown", f"{but} its answer reports an error.", answer)
            return unknown.model_copy(update={"reference": reference})  # in case a person confirms that it happened
        result = shorten(answers.remove_secrets(answers.describe_result(tool, values, answer), secrets), 350)
        full_stop = "" if not result or result.endswith((".", "!", "?")) else "."
        lacking = [name for name in tool.undo_needs or () if name not in json.loads(reference)]
        no_undo = f"There is no Undo, since the answer has no usable ${{{lacking[0]}}}." if lacking else ""
        return ActionResult(
            outcome="done",
            cause=shorten(" ".join(filter(None, (status, result + full_stop, no_undo))), 500),
            excerpt=answers.excerpt_of(answer, secrets),
            reference=reference,
        )

    def failure(self, outcome: Literal["not done", "unknown"], cause: str, answer: JsonValue) -> ActionResult:
        excerpt = answers.excerpt_of(answer, self.connection.secret_values("write"))
        return ActionResult(outcome=outcome, cause=shorten(cause, 500), excerpt=excerpt)


def _reference(tool: Tool, answer: JsonValue, secrets: list[str]) -> str:
    """Return the parts of the answer that `undo` and `follow` need, as JSON, unless they would reveal a secret."""
    reference = json.dumps(answers.result_values(tool.result_placeholders, answer))
    is_usable = len(reference) <= MAX_REFERENCE_LENGTH and answers.remove_secrets(reference, secrets) == reference
    return reference if is_usable else "{}"
