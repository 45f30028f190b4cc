"""From the model's answer to verdicts. Whatever it made up is discarded and counted. No I/O."""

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


def parse_answer(data: dict[str, Any], asked: dict[str, Change], spec: Spec, earlier_points: list[str]) -> ParsedAnswer:
    """A change for which there is no valid entry, or more than one, gets no verdict."""
    reading = ParsedAnswer()
    entries = [one for one in _as_list(data.get("items")) if isinstance(one, dict)]
    ids = [str(one.get("id")) for one in entries]
    for id_, entry in zip(ids, entries, strict=True):
        if id_ not in asked:
            reading.discarded += 1
        elif ids.count(id_) == 1 and (verdict := _parse_verdict(entry)):
            reading.verdicts[id_], discarded = _sanitise_verdict(
                verdict, str(entry.get("action") or "none"), asked[id_], spec
            )
            reading.discarded += discarded
    if reading.verdicts:
        points = [point[:2000] for point in _as_list(data.get("open_points")) if isinstance(point, str)]
        links = find_links("\n".join(earlier_points)).union(*(_shown_links(change, spec) for change in asked.values()))
        reading.points = [remove_invented_links(point, links) for point in points]
    return reading


def _parse_verdict(entry: dict[str, Any]) -> Verdict | None:
    values = {name: entry[name] for name in ("tell", "reason", "confidence", "text", "settings") if name in entry}
    try:
        verdict = Verdict.model_validate(values | {"urgency": str(entry.get("urgency", "normal")).lower()})
    except ValidationError:
        return None
    return verdict if isinstance(entry["tell"], bool) and 0 <= verdict.confidence <= 1 else None


def _shown_links(change: Change, spec: Spec) -> set[str]:
    target = spec.then.target if spec.then else None
    texts = change.title, change.old, change.new, change.link, spec.rule, spec.masked_source, target
    return find_links("\n".join(filter(None, texts)))


def _sanitise_verdict(verdict: Verdict, action: str, change: Change, spec: Spec) -> tuple[Verdict, int]:
    links = _shown_links(change, spec)
    said = verdict.reason[:2000]
    reason = remove_invented_links(said, links)
    discarded = len(invented_links(said, links))
    plain = verdict.model_copy(update={"reason": _one_line(reason), "text": "", "settings": []})
    if action.lower() == "none":
        return plain, discarded
    if spec.then is None or action.lower() != spec.then.action:
        return plain, discarded + 1
    if not verdict.tell or verdict.is_unsure or (change.robot and action.lower() in ("reply", "comment")):
        return plain, discarded
    acting = unmask_verdict(verdict, change, spec).model_copy(update={"act": True, "reason": plain.reason})
    written = " ".join((acting.text, *(setting.value for setting in acting.settings)))
    if len(written) > 20_000 or invented_links(written, links) or suggested_action(spec, 0, change, acting) is None:
        return plain, discarded + 1
    return acting, discarded


def append_note(verdict: Verdict, note: str) -> Verdict:
    return verdict.model_copy(
        update={"reason": f"{_one_line(verdict.reason, MAX_REASON_LENGTH - len(note) - 1)} {note}"}
    )


def _one_line(reason: str, length: int = MAX_REASON_LENGTH) -> str:
    return shorten(" ".join(reason.split()), length)


def _as_list(value: object) -> list[Any]:
    return value[:200] if isinstance(value, list) else []
