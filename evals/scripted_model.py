"""The scripted model. Like a real one it gets the prompt and nothing else, and keeps nothing between two calls."""

import json
import re
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]


class ParsedPrompt:
    """A prompt, parsed."""

    def __init__(self, body: Json) -> None:
        self.documents: Json = {}
        for block in body["messages"][-1]["content"]:
            self.documents |= json.loads(block["text"])
        self.state: Json = self.documents.get("state", {})

    @property
    def hosts(self) -> list[str]:
        return [one["source"].rstrip("/") for one in self.documents["contract"]["reads"]]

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
        return [one["outcome"] for one in self.state["proposals"]]

    def page(self, source: str) -> str | None:
        return next((page["text"] for page in self.documents["pages"] if page["source"] == source), None)

    def has_artifact(self, artifact: str) -> bool:
        known = self.state["checkpoint"]["artifacts"].get(artifact)
        return bool(known and not known["outdated"])


Script = Callable[[ParsedPrompt], Json]


def make_responder(script: Script) -> Callable[[Json], Json]:
    def answer(body: Json) -> Json:
        sight = ParsedPrompt(body)
        return scripted_review(sight) if "evidence" in sight.documents else script(sight)

    return answer


def scripted_review(sight: ParsedPrompt) -> Json:
    """It doubts a price in an artifact that no source has, and nothing else."""
    evidence = sight.documents["evidence"]
    claimed, read = (set(find_prices(" ".join(evidence[kind].values()))) for kind in ("artifacts", "sources"))
    wrong = set() if evidence["left_out"] else claimed - read
    reason = f"No source has the price {min(wrong)}." if wrong else "The evidence shows it."
    numbers = [one["number"] for one in sight.documents["statements"]]
    return {"findings": [{"number": number, "reason": reason, "holds": not wrong} for number in numbers]}


def find_prices(text: str) -> list[int]:
    return [int(price) for price in re.findall(r"(\d+) EUR", text)]


def sequence_script(*moves: Json) -> Script:
    """By the count of steps that the prompt shows. The last is repeated."""
    return lambda sight: moves[min(sight.state["used"]["steps"], len(moves) - 1)]


def tool_call(tool: str, **fields: object) -> Json:
    return {"tool": tool, "reason": f"I will {tool} now."} | fields
