"""Parse the model's answer into verdicts. Invented ids, links and actions are discarded and counted. No I/O."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from shared.reading.changes import Change, Verdict
from shared.text import shorten
from shared.watches import Spec
from worker.checks.propose import suggested_action
from worker.judging.prompt import unmask_verdict
from worker.llm.citations import find_links, invented_links, remove_invented_links

MAX_REASON_LENGTH = 300


@dataclass
class ParsedAnswer:
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    points: list[str] | None = None
    discarded: int = 0


def parse_answer(
    data: dict[str, Any], changes: dict[str, Change], spec: Spec, earlier_points: list[str]
) -> ParsedAnswer:
    """Parse the verdicts on `changes`, keyed by id. A change with no valid entry, or with several, gets no verdict."""
    parsed = ParsedAnswer()
    entries = [entry for entry in _as_list(data.get("items")) if isinstance(entry, dict)]
    ids = [str(entry.get("id")) for entry in entries]
    for id_, entry in zip(ids, entries, strict=True):
        if id_ not in changes:
            parsed.discarded += 1
        elif ids.count(id_) == 1 and (verdict := _parse_verdict(entry)):
            parsed.verdicts[id_], discarded = _sanitise_verdict(
                verdict, str(entry.get("action") or "none"), changes[id_], spec
            )
            parsed.discarded += discarded
    if parsed.verdicts:
        points = [point[:2000] for point in _as_list(data.get("open_points")) if isinstance(point, str)]
        links = find_links("\n".join(earlier_points)).union(
            *(_shown_links(change, spec) for change in changes.values())
        )
        parsed.points = [remove_invented_links(point, links) for point in points]
    return parsed


def _parse_verdict(entry: dict[str, Any]) -> Verdict | None:
    values = {name: entry[name] for name in ("tell", "reason", "confidence", "text", "settings") if name in entry}
    try:
        verdict = Verdict.model_validate(values | {"urgency": str(entry.get("urgency", "normal")).lower()})
    except ValidationError:
        return None
    return verdict if isinstance(entry["tell"], bool) and 0 <= verdict.confidence <= 1 else None


def _shown_links(change: Change, spec: Spec) -> set[str]:
    """Return the links that the model was shown for this change, which are the only ones that it may cite."""
    target = spec.then.target if spec.then else None
    texts = change.title, change.old, change.new, change.link, spec.rule, spec.masked_source, target
    return find_links("\n".join(filter(None, texts)))


def _sanitise_verdict(verdict: Verdict, action: str, change: Change, spec: Spec) -> tuple[Verdict, int]:
    """Remove invented links, and any action that is not allowed. Return the verdict and the number of inventions."""
    links = _shown_links(change, spec)
    raw_reason = verdict.reason[:2000]
    reason = remove_invented_links(raw_reason, links)
    discarded = len(invented_links(raw_reason, links))
    without_action = verdict.model_copy(update={"reason": _one_line(reason), "text": "", "settings": []})
    if action.lower() == "none":
        return without_action, discarded
    if spec.then is None or action.lower() != spec.then.action:
        return without_action, discarded + 1
    if not verdict.tell or verdict.is_unsure or (change.robot and action.lower() in ("reply", "comment")):
        return without_action, discarded
    with_action = unmask_verdict(verdict, change, spec).model_copy(
        update={"act": True, "reason": without_action.reason}
    )
    written = " ".join((with_action.text, *(setting.value for setting in with_action.settings)))
    if (
        len(written) > 20_000
        or invented_links(written, links)
        or suggested_action(spec, 0, change, with_action) is None
    ):
        return without_action, discarded + 1
    return with_action, discarded


def append_note(verdict: Verdict, note: str) -> Verdict:
    return verdict.model_copy(
        update={"reason": f"{_one_line(verdict.reason, MAX_REASON_LENGTH - len(note) - 1)} {note}"}
    )


def _one_line(reason: str, length: int = MAX_REASON_LENGTH) -> str:
    return shorten(" ".join(reason.split()), length)


def _as_list(value: object) -> list[Any]:
    return value[:200] if isinstance(value, list) else []
