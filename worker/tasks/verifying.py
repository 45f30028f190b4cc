"""Deciding a claim, cheapest first: by code, and then by a review."""

from shared.proposals import ProposalState
from shared.tasks import TaskState
from shared.text import pluralise
from worker.models import LlmClient
from worker.tasks import checks, review
from worker.tasks.states import StepError, transition
from worker.tasks.turn import TaskStep
from worker.tasks.work import Phase, Proof, WorkState


def verify_claim(turn: TaskStep, models: LlmClient) -> None:
    work, claim, contract = turn.work, turn.work.claim, turn.contract
    assert claim
    phase = next((one for one in work.plan if one.id == claim.phase), None)
    if phase:
        proof, statements = _proof_for_phase(work, phase), [f"This step is done: {phase.title}"]
        faults = checks._check_proof(turn, proof)
    else:
        done = [effect.key for effect in work.effects if effect.state is ProposalState.DONE]
        proof = Proof(sources=work.relied_on_sources, artifacts=list(work.artifacts), effects=done)
        statements = ["The goal is reached.", *["None of the non-goals was pursued."] * bool(contract.non_goals)]
        statements += [criterion.subject for criterion in contract.criteria if criterion.kind == "review"]
        faults = list(dict.fromkeys(checks._check_completion(turn, claim.summary) + checks._check_proof(turn, proof)))
    key = " ".join(faults) or f"review {claim.phase}"  # a reviewer words the same doubt anew each time
    faults = faults or review._parse_review_objections(
        models.ask(review._build_review_prompt(turn, proof, statements), turn.payer).data, statements
    )
    work.claim = None
    if faults:
        transition(turn.task, TaskState.EXECUTING)
        raise StepError(f"Not verified. {' '.join(faults[:8])}", key)
    _publish_artifacts(turn, proof)
    if phase:
        _mark_phase_verified(turn, phase, proof)
    else:
        unknown = [
            f"Outcome unknown: {one.action.heading()}." for one in work.effects if one.state is ProposalState.UNKNOWN
        ]
        work.summary = "\n".join(filter(None, (claim.summary, _describe_evidence(work, proof), *unknown)))
        turn.halt(TaskState.COMPLETED, work.summary)
    turn.add_checkpoint()


def _proof_for_phase(work: WorkState, phase: Phase) -> Proof:
    proof = phase.proof.model_copy(deep=True)
    proof.merge(work.in_hand)
    if proof == Proof():  # one stretch of work may have done several steps
        proof = next((one.proof for one in work.plan if (one.id, one.state) == (work.last_verified, "verified")), proof)
    elif proof.artifacts and not proof.sources:  # it can only have been written from what earlier steps read
        proof.sources = work.relied_on_sources
    return proof


def _mark_phase_verified(turn: TaskStep, phase: Phase, proof: Proof) -> None:
    work = turn.work
    work.repeats = {key: n for key, n in work.repeats.items() if phase.reached and key.startswith("outdated")}
    phase.state, phase.proof, phase.reached, work.in_hand = "verified", proof, True, Proof()
    work.last_verified = phase.id
    transition(turn.task, TaskState.EXECUTING)
    turn.update_status(doing=f"Verified: {phase.title}")
    turn.add_event("verified", f"Step {phase.id}: {phase.title}")
    turn.notify("milestone", _describe_evidence(work, proof), phase.title)


def _publish_artifacts(turn: TaskStep, proof: Proof) -> None:
    for name in proof.artifacts:
        artifact = turn.work.artifacts[name]
        if artifact.verified != artifact.version:
            artifact.verified = artifact.version
            turn.notify("artifact", turn.load_artifact(name), f"{name}, version {artifact.version}")


def _describe_evidence(work: WorkState, proof: Proof) -> str:
    shown = [f"{pluralise(len(proof.sources), 'source')} read"] * bool(proof.sources)
    shown += [f"{name} (version {work.artifacts[name].version})" for name in proof.artifacts]
    shown += [
        f"{effect.action.heading()} (done{', and read back' * bool(effect.read_back)})"
        for effect in work.effects
        if effect.key in proof.effects
    ][-10:]
    return f"Evidence: {'; '.join(shown) or 'what people answered'}."
