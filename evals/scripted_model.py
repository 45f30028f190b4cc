"""The scripted model. Like a real one, it sees only the prompt and remembers nothing between calls."""

import json
import re
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


class ParsedPrompt:
    """The JSON documents of one request to the model."""

    def __init__(self, body: Json) -> None:
        self.documents: Json = {}
        for block in body["messages"][-1]["content"]:
            self.documents |= json.loads(block["text"])
        self.state: Json = self.documents.get("state", {})

    @property
    def hosts(self) -> list[str]:
        return [allowed["source"].rstrip("/") for allowed in self.documents["contract"]["reads"]]

    @property
    def plan(self) -> list[Json]:
        return list(self.state["checkpoint"]["plan"])

    @property
    def current_step(self) -> Json | None:
        return next((step for step in self.plan if step["state"] != "verified"), None)

    @property
    def last_event(self) -> Json:
        return next(reversed(self.state["events"]), {"kind": "", "text": ""})

    @property
    def outcomes(self) -> list[str]:
        return [proposal["outcome"] for proposal in self.state["proposals"]]

    def page(self, source: str) -> str | None:
        return next((page["text"] for page in self.documents["pages"] if page["source"] == source), None)

    def has_artifact(self, artifact: str) -> bool:
        known = self.state["checkpoint"]["artifacts"].get(artifact)
        return bool(known and not known["outdated"])


Script = Callable[[ParsedPrompt], Json]


def make_responder(script: Script) -> Callable[[Json], Json]:
    def answer(body: Json) -> Json:
        prompt = ParsedPrompt(body)
        return scripted_review(prompt) if "evidence" in prompt.documents else script(prompt)

    return answer


def scripted_review(prompt: ParsedPrompt) -> Json:
    """Approve every statement, unless an artifact has a price that is in none of the sources."""
    evidence = prompt.documents["evidence"]
    claimed, read = (set(find_prices(" ".join(evidence[kind].values()))) for kind in ("artifacts", "sources"))
    wrong = set() if evidence["left_out"] else claimed - read
    reason = f"No source has the price {min(wrong)}." if wrong else "The evidence shows it."
    numbers = [statement["number"] for statement in prompt.documents["statements"]]
    return {"findings": [{"number": number, "reason": reason, "holds": not wrong} for number in numbers]}


def find_prices(text: str) -> list[int]:
    return [int(price) for price in re.findall(r"(\d+) EUR", text)]


def sequence_script(*moves: Json) -> Script:
    """Return a script that makes one of `moves` per step, and then keeps repeating the last."""
    return lambda prompt: moves[min(prompt.state["used"]["steps"], len(moves) - 1)]


def tool_call(tool: str, **fields: object) -> Json:
    return {"tool": tool, "reason": f"I will {tool} now."} | fields
