"""From verdicts and labels to precision and recall. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass

from shared.changes import Verdict
from worker.judging.evaluation.cases import LabelledChange


@dataclass(frozen=True)
class CaseResult:
    rule: str
    case: LabelledChange
    verdict: Verdict | None
    error: str = ""  # why there is no verdict

    @property
    def would_alert(self) -> bool:
        """Whether a person would get an alert."""
        return self.verdict is not None and (self.verdict.tell or self.verdict.is_unsure)

    @property
    def outcome(self) -> str:
        if self.verdict is None:
            return "not yet judged"
        return "not sure" if self.verdict.is_unsure else "told" if self.verdict.tell else "not told"

    @property
    def is_miss(self) -> bool:
        return self.verdict is None or self.would_alert != self.case.should_alert


@dataclass(frozen=True)
class Score:
    changes: int
    to_tell: int
    told: int
    rightly_told: int
    not_sure: int
    not_yet_judged: int

    @property
    def precision(self) -> float | None:
        return self.rightly_told / self.told if self.told else None

    @property
    def recall(self) -> float | None:
        return self.rightly_told / self.to_tell if self.to_tell else None


def score_results(answers: Iterable[CaseResult]) -> Score:
    scored = list(answers)
    return Score(
        changes=len(scored),
        to_tell=sum(one.case.should_alert for one in scored),
        told=sum(one.would_alert for one in scored),
        rightly_told=sum(one.would_alert and one.case.should_alert for one in scored),
        not_sure=sum(one.outcome == "not sure" for one in scored),
        not_yet_judged=sum(one.verdict is None for one in scored),
    )
