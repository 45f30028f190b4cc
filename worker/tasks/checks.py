"""The checks that code can make of a claim. Each fault is a sentence for the model."""

from sqlmodel import select

from shared.contracts import Criterion
from shared.notion.ids import id_in, link_to
from shared.proposals import State
from shared.tables.tasks import TaskReading
from shared.text import shorten
from shared.values import digest_of
from shared.watches import service_of
from worker.citations import bare, invented, links_in
from worker.matching import folded, has_any
from worker.tasks.snapshots import Snapshot, pages_of
from worker.tasks.states import Setback
from worker.tasks.turn import Turn
from worker.tasks.work import Phase, Proof, Work


def of_proof(turn: Turn, proof: Proof) -> list[str]:
    work = turn.work
    if not (proof.sources or proof.artifacts or proof.effects or work.told):
        return ["There is no evidence: nothing was read, written or carried out for it."]
    faults = outdated(work, proof)
    for name in proof.artifacts:
        text = turn.artifact(name)
        if digest_of(text) != work.artifacts[name].hash:
            faults.append(f"The artifact {name} is not as it was written. Write it again.")
        elif links := invented_links(turn, text):
            faults.append(f"The artifact {name} cites what was never read: {links}.")
    for effect in work.effects:
        if effect.key in proof.effects and effect.state is not State.DONE:
            faults.append(f"“{effect.action.intent()}” is {effect.state} in the gate's record.")
        elif effect.key in proof.effects and effect.read_back is False:
            faults.append(f"“{effect.action.intent()}” is reported as done, but does not show in {effect.source}.")
    return faults


def of_whole(turn: Turn, summary: str) -> list[str]:
    work = turn.work
    faults = [redo(phase) for phase in work.plan if phase.state != "verified"]
    faults += filter(None, (_unmet(turn, criterion) for criterion in turn.contract.criteria))
    if links := invented_links(turn, summary):
        faults.append(f"The result cites what was never read: {links}.")
    if not (work.relied_on or work.artifacts or any(effect.state is State.DONE for effect in work.effects)):
        faults.append("There is no evidence: nothing was read, written or carried out for it.")
    return faults


def outdated(work: Work, proof: Proof) -> list[str]:
    sources = [f"{one} has changed since you read it." for one in proof.sources if work.sources[one].unread]
    return sources + [f"The artifact {one} is outdated." for one in proof.artifacts if work.artifacts[one].outdated]


def redo(phase: Phase) -> str:
    return f"Step {phase.id} is not verified: claim it, or take it out of the plan."


def artifact_named(work: Work, name: str) -> str | None:
    return next((known for known in work.artifacts if folded(known) == folded(name)), None)


def cited(work: Work, text: str) -> list[str]:
    links = links_in(text)
    return [source for source, seen in work.sources.items() if seen.pages and links_in(source) & links]


def was_shown(work: Work, snapshot: Snapshot, words: str) -> bool:
    seen, pages = work.sources[snapshot.source], pages_of(snapshot.text)
    return any(words in page for number, page in enumerate(pages, 1) if number in seen.pages)


def invented_links(turn: Turn, text: str) -> str:
    given = turn.masks.hide(" ".join((turn.contract.model_dump_json(), *turn.work.told)))
    known = links_in(given)
    if links := invented(text, known):
        with turn.db.read() as session:
            read = session.exec(select(TaskReading.links).where(TaskReading.task_id == turn.id)).all()
        links = invented(text, known.union(*read))
    return shorten(", ".join(sorted(links)), 300)


def refuse_invented_links(turn: Turn, text: str) -> None:
    if links := invented_links(turn, text):
        raise Setback(f"It has a link that was never read: {links}.")


def _unmet(turn: Turn, criterion: Criterion) -> str | None:
    work, subject = turn.work, turn.masks.hide(criterion.subject.strip())
    match criterion.kind:
        case "artifact":
            if not (name := artifact_named(work, subject)):
                return f"There is no artifact {subject}."
            text = turn.artifact(name)
            if lacking := [word for word in criterion.words if not has_any(text, [word])]:
                return f"The artifact {name} lacks: {', '.join(lacking)}."
        case "read":
            start = link_to(id_in(subject) or "") if service_of(subject) == "notion" else subject
            read = [turn.masks.hide(source) for source, seen in work.sources.items() if seen.pages]
            if not any(bare(source).lower().startswith(bare(start).lower()) for source in read):
                return f"{subject} was not read."
        case "effect":
            if not any((one.action.verb, one.state) == (subject.lower(), State.DONE) for one in work.effects):
                return f"No {subject} is done in the gate's record."
    return None
