"""The closed list of what the model can have done."""

from datetime import timedelta
from typing import Any, get_args

from pydantic import ValidationError

from shared.errors import describe_validation_error
from shared.tables.tasks import TaskArtifact
from shared.tasks import TaskState
from shared.text import pluralise, shorten
from shared.values import hash_of
from worker.failures import SourceError
from worker.tasks import checks, freshness, planning, proposing, states, waiting
from worker.tasks.prompt import Move, Tool
from worker.tasks.reading import TaskReader, spec_for_source
from worker.tasks.scope import source_name
from worker.tasks.snapshots import Snapshot, split_pages
from worker.tasks.states import OutOfScope, StepError, TaskBlocked
from worker.tasks.turn import TaskStep
from worker.tasks.work import BRIEF_SOURCE, Artifact, CompletionClaim, Proof, ShownPage, Wait

_ARTIFACT_PREFIX = "artifact:"
MAX_ARTIFACT_LENGTH, MAX_ARTIFACTS, MAX_NOTES_LENGTH, MAX_SHOWN_PAGES = 12_000, 20, 3000, 3


class Tools:
    """Each returns what tells this use of it from another, so that repeats can be counted."""

    def __init__(self, turn: TaskStep, reader: TaskReader) -> None:
        self._step, self._work, self._reader = turn, turn.work, reader

    def run(self, data: dict[str, Any]) -> None:
        if isinstance(tool := data.get("tool"), str) and tool.lower() not in get_args(Tool):
            raise OutOfScope(f"There is no tool “{shorten(tool, 60)}”.")
        try:
            move = Move.model_validate({name: one for name, one in data.items() if one} | {"tool": str(tool).lower()})
        except ValidationError as error:
            raise StepError(
                f"The answer was not in the form that was asked for: {describe_validation_error(error)}", "form", True
            ) from None
        self._work.notes = shorten(move.notes, MAX_NOTES_LENGTH) or self._work.notes
        self._step.update_status(doing=shorten(" ".join(move.reason.split()), 300))
        same = getattr(self, f"_{move.tool}")(move)
        if self._step.count_repeat(move.tool, same):
            raise TaskBlocked(f"It took the same step three times without getting on: {move.tool}.")

    def _plan(self, move: Move) -> object:
        return planning._revise_plan(self._step, move.steps, move.text)

    def _read(self, move: Move) -> object:
        turn, work, source, offer = self._step, self._work, move.source.strip(), ""
        if source.startswith(_ARTIFACT_PREFIX):
            if not (name := checks.find_artifact_name(work, source.removeprefix(_ARTIFACT_PREFIX))):
                raise StepError(f"There is no {shorten(source, 200)}.")
            source, text = _ARTIFACT_PREFIX + name, turn.load_artifact(name)
            made = [phase.proof for phase in work.plan if name in phase.proof.artifacts]
            work.in_hand.merge(Proof(sources=[one for proof in made for one in proof.sources]))
        elif source == BRIEF_SOURCE and (brief := turn.load_snapshot(BRIEF_SOURCE)):
            text = brief.text
        else:
            snapshot = self._fetch_snapshot(source, anew=move.page <= 1)
            source, text, offer = snapshot.source, snapshot.text, snapshot.offer
            if (stale := work.sources[source]).unread:
                stale.unread, stale.pages = False, []
            if snapshot.missing:
                raise StepError(f"{source} could not be read: {text}")
        pages = split_pages(text)
        if not 1 <= move.page <= len(pages):
            raise StepError(f"{source} has {pluralise(len(pages), 'page')}.")
        if seen := work.sources.pop(source, None):
            work.sources[source], seen.pages = seen, sorted({*seen.pages, move.page})
            work.in_hand.merge(Proof(sources=[source]))
        page = ShownPage(source=source, page=move.page, pages=len(pages), text=pages[move.page - 1], actions=offer)
        others = [one for one in work.shown if (one.source, one.page) != (source, move.page)]
        work.shown = [*others, page][-MAX_SHOWN_PAGES:]
        turn.add_event("read", f"{source}, page {move.page} of {len(pages)}")
        return source, move.page, seen.digest if seen else text

    def _write(self, move: Move) -> object:
        turn, work, text = self._step, self._work, move.text.strip()
        name = checks.find_artifact_name(work, move.name) or " ".join(move.name.removeprefix(_ARTIFACT_PREFIX).split())
        if not (text and 0 < len(name) <= 500 and name.isprintable()):
            raise StepError("An artifact needs a plain name and a text.")
        if len(text) > MAX_ARTIFACT_LENGTH:
            raise StepError(f"An artifact can have {MAX_ARTIFACT_LENGTH:,} characters at most.")
        if name not in work.artifacts and len(work.artifacts) >= MAX_ARTIFACTS:
            raise StepError(f"A task can have {MAX_ARTIFACTS} artifacts at most.")
        artifact = work.artifacts.setdefault(name, Artifact(version=0, hash=""))
        if artifact.hash != hash_of(text) or turn.load_artifact(name) != text:
            artifact.version, artifact.hash = artifact.version + 1, hash_of(text)
            turn.new_rows.append(
                TaskArtifact(task_id=turn.id, name=name, version=artifact.version, at=turn.now, text=text)
            )
        artifact.outdated = False
        work.shown = [page for page in work.shown if page.source != _ARTIFACT_PREFIX + name]
        work.in_hand.merge(Proof(artifacts=[name], sources=checks.cited_sources(work, text)))
        turn.add_event("wrote", f"{name}, version {artifact.version}")
        return name, text

    def _propose(self, move: Move) -> object:
        return proposing._propose_action(self._step, move)

    def _ask(self, move: Move) -> object:
        if not (question := shorten(move.text.strip(), 1500)):
            raise StepError("The question is empty.")
        checks.refuse_invented_links(self._step, question)
        self._step.require_budget("questions")
        self._step.count_usage("questions")
        self._step.add_event("asked", question)
        self._step.notify("question", question)
        self._work.wait = Wait(since=self._step.now, question=question)
        waiting.schedule_wait(self._step)
        return question

    def _wait(self, move: Move) -> object:
        turn, source = self._step, ""
        if move.source.strip():
            source = self._fetch_snapshot(move.source, anew=True).source
            if self._work.sources[source].unread:
                turn.add_event("waited", f"There was no need to wait: {source} has changed since you read it.")
                return source
        elif move.minutes < 1:
            raise StepError("A wait needs a number of minutes, or a source.")
        until = turn.now + timedelta(minutes=min(move.minutes, 10**6)) if move.minutes > 0 else None
        self._work.wait = Wait(since=turn.now, until=until, source=source)
        turn.add_event("wait", f"For a change in {source}" if source else f"For {pluralise(move.minutes, 'minute')}")
        waiting.schedule_wait(turn)
        return source

    def _claim(self, move: Move) -> object:
        if not any(phase.id == move.step and phase.state != "verified" for phase in self._work.plan):
            raise StepError(f"The plan has no step {move.step} that is still to do.")
        self._work.unchecked = [source for effect in self._work.effects for source in effect.reach]
        return self._request_verification(CompletionClaim(phase=move.step), f"Step {move.step}")

    def _finish(self, move: Move) -> object:
        freshness.mark_sources_unchecked(self._step)
        return self._request_verification(
            CompletionClaim(phase=None, summary=shorten(move.text.strip(), 2000)), "The whole task"
        )

    def _impossible(self, move: Move) -> object:
        raise TaskBlocked(f"The model says that it cannot be done: {shorten(move.text.strip() or move.reason, 1500)}")

    def _request_verification(self, claim: CompletionClaim, what: str) -> object:
        self._work.claim = claim
        states.transition(self._step.task, TaskState.VERIFYING)
        self._step.add_event("claimed", what)
        return self._work.turns  # a claim that fails is counted as an error

    def _fetch_snapshot(self, source: str, anew: bool) -> Snapshot:
        """Later pages come from the reading that gave the first, and use no read."""
        turn, spec = self._step, spec_for_source(self._step, source)
        if not anew and (stored := turn.load_snapshot(source_name(spec))):
            return stored
        turn.require_budget("reads")
        turn.count_usage("reads")
        [(source, found)] = self._reader.read(turn, [spec]).items()
        if isinstance(found, SourceError):
            pause = 0 if found.permanent else max(found.wait, 10)
            raise StepError(f"{source} could not be read: {found}", source, retryable=not found.permanent, delay=pause)
        if isinstance(found, OutOfScope):
            raise found
        freshness.apply_snapshot(turn, found)
        turn.snapshots[source] = found
        return found
