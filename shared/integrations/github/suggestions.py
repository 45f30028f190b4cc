"""The prompt that tells the model what it may suggest for an issue, and the conversion of its verdict to an action."""

import json
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from shared.integrations.github.actions import MAX_LABELS, CloseIssue, GitHubComment, Relabel, ReopenIssue
from shared.interfaces.action import BaseAction
from shared.reading.changes import Change, Verdict
from shared.reading.matching import fold_text
from shared.watches import Spec

_MAX_PROMPT_LABELS = 300
_CLOSE_REASONS = {"closed": "completed", "completed": "completed", "not planned": "not_planned", "open": None}


def action_prompt(spec: Spec, labels: list[str]) -> str:
    if spec.then and spec.then.action == "comment":
        return (
            "The action is a comment on this issue or pull request, which everyone who can see it will read. Put the "
            "whole comment in `text`, as GitHub Markdown of at most 2,500 characters. Leave `settings` empty."
        )
    return (
        "The action changes either the labels or the state of this issue or pull request. Leave `text` empty. For "
        f"labels, give a setting named `add label` or `remove label` for each, {MAX_LABELS} at most, with the label "
        "as its value. For the state, give one setting named `state`, with the value `completed` or `not planned` to "
        "close it, or `open` to reopen it. If you give both, only the state is changed. These labels exist, and no "
        f"other may be used: {json.dumps(labels[:_MAX_PROMPT_LABELS], ensure_ascii=False)}"
    )


def build_action(spec: Spec, change: Change, verdict: Verdict) -> BaseAction | None:
    facts = change.facts
    if not (spec.then and "as_read" in facts):
        return None
    issue: dict[str, Any] = {
        "connection": spec.then.connection,
        "repository": facts["repository"],
        "number": int(facts["number"]),
        "as_read": json.loads(facts["as_read"]),
    }
    try:
        if spec.then.action == "comment":
            return GitHubComment(**issue, text=verdict.text.replace("\r\n", "\n").strip())
        if spec.then.action == "update":
            return _state_action(issue, facts, verdict) or _label_action(issue, facts, verdict)
    except ValidationError:  # the suggestion is empty or invalid
        pass
    return None


def _state_action(issue: dict[str, Any], facts: dict[str, str], verdict: Verdict) -> BaseAction | None:
    wanted = next((word for word in map(_normalize, _setting_values(verdict, "state")) if word in _CLOSE_REASONS), None)
    if wanted == "open" and facts["state"] == "closed":
        reason = facts["reason"] if facts["reason"] in ("completed", "not_planned", "duplicate") else None
        return ReopenIssue.model_validate(issue | {"reason": reason})
    if wanted and wanted != "open" and facts["state"] == "open":
        return CloseIssue.model_validate(
            issue | {"reason": _CLOSE_REASONS[wanted] if facts["kind"] == "issue" else None}
        )
    return None


def _label_action(issue: dict[str, Any], facts: dict[str, str], verdict: Verdict) -> BaseAction:
    current = json.loads(facts["labels"])
    requested = _setting_values(verdict, "add label")
    # "known" lists the repository's labels. Without it, only the executor checks that a label exists.
    existing = json.loads(facts["known"]) if "known" in facts else requested
    add = tuple(label for label in _matching_labels(requested, existing) if not _matching_labels([label], current))
    remove = _matching_labels(_setting_values(verdict, "remove label"), current)
    return Relabel(**issue, add=add, remove=remove)


def _setting_values(verdict: Verdict, name: str) -> list[str]:
    return [setting.value.strip() for setting in verdict.settings if _normalize(setting.name) == name]


def _normalize(text: str) -> str:
    return fold_text(text.replace("_", " "))


def _matching_labels(names: Iterable[str], labels: Iterable[str]) -> tuple[str, ...]:
    """Return the labels that match these names, in the repository's spelling and without duplicates."""
    spellings = {fold_text(label): label for label in labels}
    return tuple(dict.fromkeys(spellings[fold_text(name)] for name in names if fold_text(name) in spellings))
