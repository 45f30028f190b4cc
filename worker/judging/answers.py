"""From the model's answer to verdicts. Whatever it made up is discarded and counted. No I/O."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from shared.changes import Change, Verdict
from shared.text import shorten
from shared.watches import Spec
from worker.citations import invented, links_in, without_invented
from worker.drafting import suggested
from worker.judging.masking import unmasked

LONGEST_REASON = 300


@dataclass
class Reading:
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    points: list[str] | None = None
    discarded: int = 0


def read_answer(data: dict[str, Any], asked: dict[str, Change], spec: Spec, earlier_points: list[str]) -> Reading:
    """A change for which there is no valid entry, or more than one, gets no verdict."""
    reading = Reading()
    entries = [one for one in _list(data.get("items")) if isinstance(one, dict)]
    ids = [str(one.get("id")) for one in entries]
    for id_, entry in zip(ids, entries, strict=True):
        if id_ not in asked:
            reading.discarded += 1
        elif ids.count(id_) == 1 and (verdict := _verdict(entry)):
            reading.verdicts[id_], discarded = _checked(verdict, str(entry.get("action") or "none"), asked[id_], spec)
            reading.discarded += discarded
    if reading.verdicts:
        points = [point[:2000] for point in _list(data.get("open_points")) if isinstance(point, str)]
        links = links_in("\n".join(earlier_points)).union(*(_shown_links(change, spec) for change in asked.values()))
        reading.points = [without_invented(point, links) for point in points]
    return reading


def _verdict(entry: dict[str, Any]) -> Verdict | None:
    values = {name: entry[name] for name in ("tell", "reason", "confidence", "text", "settings") if name in entry}
    try:
        verdict = Verdict.model_validate(values | {"urgency": str(entry.get("urgency", "normal")).lower()})
    except ValidationError:
        return None
    return verdict if isinstance(entry["tell"], bool) and 0 <= verdict.confidence <= 1 else None


def _shown_links(change: Change, spec: Spec) -> set[str]:
    target = spec.then.target if spec.then else None
    texts = change.title, change.old, change.new, change.link, spec.rule, spec.shown_source, target
    return links_in("\n".join(filter(None, texts)))


def _checked(verdict: Verdict, action: str, change: Change, spec: Spec) -> tuple[Verdict, int]:
    links, said = _shown_links(change, spec), verdict.reason[:2000]
    reason, discarded = without_invented(said, links), len(invented(said, links))
    plain = verdict.model_copy(update={"reason": _one_line(reason), "text": "", "settings": []})
    if action.lower() == "none":
        return plain, discarded
    if spec.then is None or action.lower() != spec.then.action:
        return plain, discarded + 1
    if not verdict.tell or verdict.unsure or (change.robot and action.lower() in ("reply", "comment")):
        return plain, discarded
    acting = unmasked(verdict, change, spec).model_copy(update={"act": True, "reason": plain.reason})
    written = " ".join((acting.text, *(setting.value for setting in acting.settings)))
    if len(written) > 20_000 or invented(written, links) or suggested(spec, 0, change, acting) is None:
        return plain, discarded + 1
    return acting, discarded


def with_note(verdict: Verdict, note: str) -> Verdict:
    return verdict.model_copy(update={"reason": f"{_one_line(verdict.reason, LONGEST_REASON - len(note) - 1)} {note}"})


def _one_line(reason: str, length: int = LONGEST_REASON) -> str:
    return shorten(" ".join(reason.split()), length)


def _list(value: object) -> list[Any]:
    return value[:200] if isinstance(value, list) else []
