"""The checks that code can make of a claim. Each fault is a sentence for the model."""

from sqlmodel import select

from shared.contracts import Criterion
from shared.notion.ids import extract_notion_id, notion_url
from shared.proposals import ProposalState
from shared.tables.tasks import TaskReading
from shared.text import shorten
from shared.values import hash_of
from shared.watches import integration_of
from worker.citations import bare_address, find_links, invented_links
from worker.matching import fold_text, has_any_phrase
from worker.tasks.snapshots import Snapshot, split_pages
from worker.tasks.states import StepError
from worker.tasks.turn import TaskStep
from worker.tasks.work import Phase, Proof, WorkState


def _check_proof(turn: TaskStep, proof: Proof) -> list[str]:
    work = turn.work
    if not (proof.sources or proof.artifacts or proof.effects or work.told):
        return ["There is no evidence: nothing was read, written or carried out for it."]
    faults = find_outdated(work, proof)
    for name in proof.artifacts:
        text = turn.load_artifact(name)
        if hash_of(text) != work.artifacts[name].hash:
            faults.append(f"The artifact {name} is not as it was written. Write it again.")
        elif links := _find_invented_links(turn, text):
            faults.append(f"The artifact {name} cites what was never read: {links}.")
    for effect in work.effects:
        if effect.key in proof.effects and effect.state is not ProposalState.DONE:
            faults.append(f"“{effect.action.intent()}” is {effect.state} in the gate's record.")
        elif effect.key in proof.effects and effect.read_back is False:
            faults.append(f"“{effect.action.intent()}” is reported as done, but does not show in {effect.source}.")
    return faults


def _check_completion(turn: TaskStep, summary: str) -> list[str]:
    work = turn.work
    faults = [unverified_step_message(phase) for phase in work.plan if phase.state != "verified"]
    faults += filter(None, (_check_criterion(turn, criterion) for criterion in turn.contract.criteria))
    if links := _find_invented_links(turn, summary):
        faults.append(f"The result cites what was never read: {links}.")
    if not (
        work.relied_on_sources or work.artifacts or any(effect.state is ProposalState.DONE for effect in work.effects)
    ):
        faults.append("There is no evidence: nothing was read, written or carried out for it.")
    return faults


def find_outdated(work: WorkState, proof: Proof) -> list[str]:
    sources = [f"{one} has changed since you read it." for one in proof.sources if work.sources[one].unread]
    return sources + [f"The artifact {one} is outdated." for one in proof.artifacts if work.artifacts[one].outdated]


def unverified_step_message(phase: Phase) -> str:
    return f"Step {phase.id} is not verified: claim it, or take it out of the plan."


def find_artifact_name(work: WorkState, name: str) -> str | None:
    return next((known for known in work.artifacts if fold_text(known) == fold_text(name)), None)


def cited_sources(work: WorkState, text: str) -> list[str]:
    links = find_links(text)
    return [source for source, seen in work.sources.items() if seen.pages and find_links(source) & links]


def was_shown(work: WorkState, snapshot: Snapshot, words: str) -> bool:
    seen, pages = work.sources[snapshot.source], split_pages(snapshot.text)
    return any(words in page for number, page in enumerate(pages, 1) if number in seen.pages)


def _find_invented_links(turn: TaskStep, text: str) -> str:
    given = turn.masks.hide(" ".join((turn.contract.model_dump_json(), *turn.work.told)))
    known = find_links(given)
    if links := invented_links(text, known):
        with turn.db.read() as session:
            read = session.exec(select(TaskReading.links).where(TaskReading.task_id == turn.id)).all()
        links = invented_links(text, known.union(*read))
    return shorten(", ".join(sorted(links)), 300)


def refuse_invented_links(turn: TaskStep, text: str) -> None:
    if links := _find_invented_links(turn, text):
        raise StepError(f"It has a link that was never read: {links}.")


def _check_criterion(turn: TaskStep, criterion: Criterion) -> str | None:
    work, subject = turn.work, turn.masks.hide(criterion.subject.strip())
    match criterion.kind:
        case "artifact":
            if not (name := find_artifact_name(work, subject)):
                return f"There is no artifact {subject}."
            text = turn.load_artifact(name)
            if lacking := [word for word in criterion.words if not has_any_phrase(text, [word])]:
                return f"The artifact {name} lacks: {', '.join(lacking)}."
        case "read":
            start = notion_url(extract_notion_id(subject) or "") if integration_of(subject) == "notion" else subject
            read = [turn.masks.hide(source) for source, seen in work.sources.items() if seen.pages]
            if not any(bare_address(source).lower().startswith(bare_address(start).lower()) for source in read):
                return f"{subject} was not read."
        case "effect":
            if not any((one.action.verb, one.state) == (subject.lower(), ProposalState.DONE) for one in work.effects):
                return f"No {subject} is done in the gate's record."
    return None
