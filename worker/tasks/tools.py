"""The fixed set of tools that the model can use in a step."""

from datetime import timedelta
from typing import Any, get_args

from pydantic import ValidationError

from shared.actions import Action
from shared.errors import UserError, describe_validation_error
from shared.interfaces.action import DirectAction
from shared.protocol.proposals import Draft, Evidence, ProposalBasis, ProposalState, Withdrawal
from shared.reading.changes import Verdict
from shared.reading.errors import SourceError
from shared.registry import direct_action_type, load_reader
from shared.tables.tasks import TaskArtifact
from shared.tasks import TaskState
from shared.text import pluralise, shorten
from shared.values import hash_of
from shared.watches import MODEL_WRITTEN_ACTIONS, AllowedAction
from worker.tasks import freshness, state, verify, waits
from worker.tasks.prompt import Move, Tool
from worker.tasks.reader import TaskReader, spec_for_source
from worker.tasks.scope import source_name
from worker.tasks.state import (
    BRIEF_SOURCE,
    Artifact,
    CompletionClaim,
    OutOfScope,
    Phase,
    Proof,
    ShownPage,
    Snapshot,
    StepError,
    TaskBlocked,
    TaskProposal,
    Wait,
    split_pages,
)
from worker.tasks.step import TaskStep

_MAX_PLAN_STEPS = 40
_MAX_DISCARDED = 10
_ARTIFACT_PREFIX = "artifact:"
MAX_ARTIFACT_LENGTH = 12_000
MAX_ARTIFACTS = 20
MAX_NOTES_LENGTH = 3000
MAX_SHOWN_PAGES = 3


class Tools:
    """Runs the model's chosen tool. Each tool returns a value that identifies the call, so repeats can be counted."""

    def __init__(self, step: TaskStep, reader: TaskReader) -> None:
        self._step = step
        self._work = step.work
        self._reader = reader

    def run(self, data: dict[str, Any]) -> None:
        if isinstance(tool := data.get("tool"), str) and tool.lower() not in get_args(Tool):
            raise OutOfScope(f"There is no tool “{shorten(tool, 60)}”.")
        try:
            move = Move.model_validate(
                {name: value for name, value in data.items() if value} | {"tool": str(tool).lower()}
            )
        except ValidationError as error:
            raise StepError(
                f"The answer was not in the form that was asked for: {describe_validation_error(error)}", "form", True
            ) from None
        self._work.notes = shorten(move.notes, MAX_NOTES_LENGTH) or self._work.notes
        self._step.update_status(doing=shorten(" ".join(move.reason.split()), 300))
        call_id = getattr(self, f"_{move.tool}")(move)
        if self._step.count_repeat(move.tool, call_id):
            raise TaskBlocked(f"It took the same step three times without progress: {move.tool}.")

    def _plan(self, move: Move) -> object:
        return _revise_plan(self._step, move.steps, move.text)

    def _read(self, move: Move) -> object:
        step = self._step
        work = self._work
        source = move.source.strip()
        offer = ""
        if source.startswith(_ARTIFACT_PREFIX):
            if not (name := verify.find_artifact_name(work, source.removeprefix(_ARTIFACT_PREFIX))):
                raise StepError(f"There is no {shorten(source, 200)}.")
            source = _ARTIFACT_PREFIX + name
            text = step.load_artifact(name)
            proofs = [phase.proof for phase in work.plan if name in phase.proof.artifacts]
            work.in_hand.merge(Proof(sources=[cited for proof in proofs for cited in proof.sources]))
        elif source == BRIEF_SOURCE and (brief := step.load_snapshot(BRIEF_SOURCE)):
            text = brief.text
        else:
            snapshot = self._fetch_snapshot(source, fresh=move.page <= 1)
            source = snapshot.source
            text = snapshot.text
            offer = snapshot.offer
            if (source_state := work.sources[source]).unread:
                source_state.unread = False
                source_state.pages = []
            if snapshot.missing:
                raise StepError(f"{source} could not be read: {text}")
        pages = split_pages(text)
        if not 1 <= move.page <= len(pages):
            raise StepError(f"{source} has {pluralise(len(pages), 'page')}.")
        if seen := work.sources.pop(source, None):
            work.sources[source] = seen
            seen.pages = sorted({*seen.pages, move.page})
            work.in_hand.merge(Proof(sources=[source]))
        page = ShownPage(source=source, page=move.page, pages=len(pages), text=pages[move.page - 1], actions=offer)
        others = [shown for shown in work.shown if (shown.source, shown.page) != (source, move.page)]
        work.shown = [*others, page][-MAX_SHOWN_PAGES:]
        step.add_event("read", f"{source}, page {move.page} of {len(pages)}")
        return source, move.page, seen.digest if seen else text

    def _write(self, move: Move) -> object:
        step = self._step
        work = self._work
        text = move.text.strip()
        name = verify.find_artifact_name(work, move.name) or " ".join(move.name.removeprefix(_ARTIFACT_PREFIX).split())
        if not (text and 0 < len(name) <= 500 and name.isprintable()):
            raise StepError("An artifact needs a plain name and a text.")
        if len(text) > MAX_ARTIFACT_LENGTH:
            raise StepError(f"An artifact can have {MAX_ARTIFACT_LENGTH:,} characters at most.")
        if name not in work.artifacts and len(work.artifacts) >= MAX_ARTIFACTS:
            raise StepError(f"A task can have {MAX_ARTIFACTS} artifacts at most.")
        artifact = work.artifacts.setdefault(name, Artifact(version=0, hash=""))
        if artifact.hash != hash_of(text) or step.load_artifact(name) != text:
            artifact.version += 1
            artifact.hash = hash_of(text)
            step.new_rows.append(
                TaskArtifact(task_id=step.id, name=name, version=artifact.version, at=step.now, text=text)
            )
        artifact.outdated = False
        work.shown = [page for page in work.shown if page.source != _ARTIFACT_PREFIX + name]
        work.in_hand.merge(Proof(artifacts=[name], sources=verify.cited_sources(work, text)))
        step.add_event("wrote", f"{name}, version {artifact.version}")
        return name, text

    def _propose(self, move: Move) -> object:
        return _propose_action(self._step, move)

    def _ask(self, move: Move) -> object:
        if not (question := shorten(move.text.strip(), 1500)):
            raise StepError("The question is empty.")
        verify.refuse_invented_links(self._step, question)
        self._step.require_budget("questions")
        self._step.count_usage("questions")
        self._step.add_event("asked", question)
        self._step.notify("question", question)
        self._work.wait = Wait(since=self._step.now, question=question)
        waits.schedule_wait(self._step)
        return question

    def _wait(self, move: Move) -> object:
        step = self._step
        source = ""
        if move.source.strip():
            source = self._fetch_snapshot(move.source, fresh=True).source
            if self._work.sources[source].unread:
                step.add_event("waited", f"There was no need to wait: {source} has changed since you read it.")
                return source
        elif move.minutes < 1:
            raise StepError("A wait needs a number of minutes, or a source.")
        until = step.now + timedelta(minutes=min(move.minutes, 10**6)) if move.minutes > 0 else None
        self._work.wait = Wait(since=step.now, until=until, source=source)
        step.add_event("wait", f"For a change in {source}" if source else f"For {pluralise(move.minutes, 'minute')}")
        waits.schedule_wait(step)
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

    def _request_verification(self, claim: CompletionClaim, description: str) -> object:
        self._work.claim = claim
        state.transition(self._step.task, TaskState.VERIFYING)
        self._step.add_event("claimed", description)
        return self._work.turns  # never a repeat: a failed claim is counted as an error instead

    def _fetch_snapshot(self, source: str, fresh: bool) -> Snapshot:
        """Read a source. Unless `fresh` is set, reuse the stored snapshot, so that later pages cost no read."""
        step = self._step
        spec = spec_for_source(self._step, source)
        if not fresh and (stored := step.load_snapshot(source_name(spec))):
            return stored
        step.require_budget("reads")
        step.count_usage("reads")
        [(source, found)] = self._reader.read(step, [spec]).items()
        if isinstance(found, SourceError):
            pause = 0 if found.permanent else max(found.wait, 10)
            raise StepError(f"{source} could not be read: {found}", source, retryable=not found.permanent, delay=pause)
        if isinstance(found, OutOfScope):
            raise found
        freshness.apply_snapshot(step, found)
        step.snapshots[source] = found
        return found


def _revise_plan(step: TaskStep, new_titles: list[str], reason: str) -> list[str]:
    """Replace the unverified steps of the plan, and remember the dropped ones. Return the new titles."""
    work = step.work
    revised = bool(step.work.plan)
    verified = {phase.title: phase for phase in work.plan if phase.state == "verified"}
    unverified = {phase.title: phase for phase in work.plan if phase.state != "verified"}
    titles = [title for title in dict.fromkeys(shorten(" ".join(text.split()), 150) for text in new_titles) if title]
    titles = [title for title in titles if title not in verified]
    if len(verified) + len(titles) > _MAX_PLAN_STEPS:
        raise StepError(f"A plan can have {_MAX_PLAN_STEPS} steps at most, with those that are verified.")
    for title in titles:
        if title not in unverified:
            work.last_id += 1
            unverified[title] = Phase(id=work.last_id, title=title)
    work.plan = [*verified.values(), *(unverified.pop(title) for title in titles)]
    for dropped in unverified.values():  # a dropped step's artifacts must still depend on their sources
        work.in_hand.merge(dropped.proof)
    if unverified or (reason.strip() and revised):
        given_up = ": ".join(filter(None, (shorten("; ".join(unverified), 200), shorten(reason.strip(), 300))))
        work.discarded = [*work.discarded, given_up][-_MAX_DISCARDED:]
    step.add_event("planned", "; ".join(titles))
    return titles


def _propose_action(step: TaskStep, move: Move) -> str:
    """Send the model's action to the gate as a draft, and return the draft's subject.

    The destination comes from the contract or from an item that was read, never from the model's text.
    """
    task = step.task
    work = step.work
    allowed_actions = _matching_contract_actions(step, move)
    source = ""
    item = ""
    link = None
    try:
        if allowed_actions[0].action in MODEL_WRITTEN_ACTIONS:
            source, item, link, action = _build_item_action(step, move, allowed_actions)
        else:
            action = _build_direct_action(move, allowed_actions)
    except ValidationError:
        raise StepError("Its text is empty, or holds what cannot be sent.") from None
    except UserError as error:
        raise StepError(str(error)) from None
    length, limit = action.length_and_limit()
    if length > limit:
        raise StepError(f"It is too long: the limit is {limit:,} characters.")
    is_data = isinstance(action, DirectAction) and action.sends_data
    written = action.display_text() if is_data else move.text  # JSON escapes could hide a link
    verify.refuse_invented_links(
        step, " ".join((move.name, move.reason, written, *(setting.value for setting in move.settings)))
    )
    _refuse_repeat(work.effects, action, item)
    stale = verify.find_outdated(work, work.in_hand)
    stale += [
        verify.unverified_step_message(phase)
        for phase in work.plan
        if phase.state == "invalidated" and not phase.proof.effects
    ]
    if stale:
        raise StepError(f"Nothing is proposed on outdated work. {' '.join(stale[:5])}")
    step.require_budget("writes")
    step.count_usage("writes")
    key = f"task:{task.run}:{len(work.effects) + 1}"
    # The same action gets the same subject, so it replaces its earlier card, and nobody can propose that one again.
    subject = f"task:{task.run}:{_action_hash(action, item)}"
    similar = [effect for effect in work.effects if _has_same_target(effect, action, item)]
    step.requests += [
        Withdrawal(
            key=f"{key}:after:{index}", mandate=task.mandate, subject=effect.subject, reason="its task tries anew"
        )
        for index, effect in enumerate(similar)
        if effect.state in (ProposalState.NOT_DONE, ProposalState.EXPIRED) and effect.subject != subject
    ]
    done_before = any(effect.state is ProposalState.DONE for effect in similar)
    warning = " It has carried out one like this already." if done_before else ""
    reason = shorten(
        f"Task #{task.label}.{warning} The model says: {' '.join(move.reason.split()) or '(no reason)'}", 500
    )
    evidence = Evidence(link=link or task.status.link)
    work.in_hand.merge(Proof(sources=[source] if source else []))
    basis = ProposalBasis(check=work.turns, at=step.now, readings=work.source_hashes)
    step.requests.append(
        Draft(
            key=key, mandate=task.mandate, subject=subject, action=action, reason=reason, evidence=evidence, basis=basis
        )
    )
    work.effects.append(
        TaskProposal(key=key, subject=subject, proposed=action, action=action, source=source, item=item, since=step.now)
    )
    step.add_event("proposed", action.heading())
    step.wait_until(TaskState.AWAITING_APPROVAL, f"Proposed: {action.heading()}", step.now)
    step.add_checkpoint()
    return subject


def _matching_contract_actions(step: TaskStep, move: Move) -> list[AllowedAction]:
    verb, connection, target = (word.strip().lower() for word in (move.action, move.connection, move.target))
    allowed_actions = [
        then
        for then in step.contract.actions
        if then.action == verb != "run"
        and connection in ("", then.connection.lower())
        and (then.target is None or target in ("", then.target.lower()))
    ]
    if not allowed_actions:
        requested = " ".join(filter(None, (verb, connection and f"through {connection}", target and f"to {target}")))
        raise OutOfScope(f"“{shorten(requested, 200)}” is not among the actions that the contract allows.")
    return allowed_actions


def _build_direct_action(move: Move, allowed_actions: list[AllowedAction]) -> Action:
    if any(allowed != allowed_actions[0] for allowed in allowed_actions):
        raise StepError("The contract has several such actions. Name the connection and the target.")
    return direct_action_type(allowed_actions[0].action).from_text(allowed_actions[0], move.name, move.text.strip())


def _build_item_action(
    step: TaskStep, move: Move, allowed_actions: list[AllowedAction]
) -> tuple[str, str, str | None, Action]:
    """Build a reply, comment or update. Return the source, the item's id, its link and the action."""
    spec = spec_for_source(step, move.source)
    item = move.item.strip("[] ")
    source = source_name(spec)
    snapshot = step.load_snapshot(source_name(spec))
    if not (snapshot and item in snapshot.items and verify.was_shown(step.work, snapshot, f"[{item}]")):
        raise OutOfScope(f"No item “{shorten(item, 100)}” was read in {source}.")
    then = next((allowed for allowed in allowed_actions if allowed.connection == spec.using), allowed_actions[0])
    if then.action != "update" and snapshot.items[item].robot:
        raise StepError("That item was written by a program, and nobody would read an answer to it.")
    verdict = Verdict(tell=True, reason="", confidence=1, act=True, text=move.text, settings=move.settings)
    action = load_reader(spec.source).build_action(
        spec.model_copy(update={"then": then}), snapshot.items[item], verdict
    )
    if action is None:
        raise StepError(
            "No action can be built for this item: it is empty, changes nothing, or sets a field that does not exist."
        )
    if (spec.using, action.target) not in [(allowed.connection, allowed.target) for allowed in allowed_actions]:
        raise OutOfScope(f"The contract allows no {then.action} in {source}.")
    return source, item, snapshot.items[item].link, action


def _refuse_repeat(effects: list[TaskProposal], action: Action, item: str) -> None:
    """Raise StepError if the action was already done or rejected, or a similar one has an unknown outcome."""
    for earlier in effects:
        previous = earlier.action
        same = _action_hash(action, item) in (
            _action_hash(version, earlier.item) for version in (previous, earlier.proposed)
        )
        if same and earlier.state in (ProposalState.DONE, ProposalState.REJECTED):
            raise StepError(f"The same was proposed before, and is {earlier.state}.")
        if _has_same_target(earlier, action, item) and earlier.state is ProposalState.UNKNOWN:
            raise StepError(
                "One like it has an unknown outcome. Only a person can settle that, or try again, on its card."
            )


def _has_same_target(earlier: TaskProposal, action: Action, item: str) -> bool:
    previous = earlier.action
    return (previous.verb, previous.connection, previous.target, earlier.item) == (
        action.verb,
        action.connection,
        action.target,
        item,
    )


def _action_hash(action: Action, item: str) -> str:
    return hash_of([action.type, action.connection, action.target, item, action.content()])[:32]
