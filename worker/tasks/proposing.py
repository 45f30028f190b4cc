"""From the model's suggestion to a draft for the gate. Where it goes is the contract's to say, or the item's."""

from pydantic import ValidationError

from shared.actions import Action, HttpCall, SlackPost
from shared.actions.mail import SendEmail
from shared.actions.post import MAX_POST_LENGTH
from shared.changes import Verdict
from shared.contracts import AllowedAction
from shared.errors import UserError
from shared.mail.words import clean_text
from shared.proposals import MAX_ACTION_LENGTH, Draft, Evidence, ProposalBasis, ProposalState, Withdrawal
from shared.tasks import TaskState
from shared.text import shorten
from shared.values import hash_of
from shared.watches import MODEL_WRITTEN_ACTIONS
from worker.services import get_reader_class
from worker.tasks import checks
from worker.tasks.prompt import Move
from worker.tasks.reading import spec_for_source
from worker.tasks.scope import source_name
from worker.tasks.states import OutOfScope, StepError
from worker.tasks.turn import TaskStep
from worker.tasks.work import Effect, Proof


def _propose_action(turn: TaskStep, move: Move) -> str:
    task, work, thens = turn.task, turn.work, _matching_contract_actions(turn, move)
    source, item, link = "", "", None
    try:
        if thens[0].action in MODEL_WRITTEN_ACTIONS:
            source, item, link, action = _build_item_action(turn, move, thens)
        else:
            action = _build_direct_action(move, thens)
    except ValidationError:
        raise StepError("Its text is empty, or holds what cannot be sent.") from None
    except UserError as problem:
        raise StepError(str(problem)) from None
    length, limit = (
        (len(action.text), MAX_POST_LENGTH)
        if isinstance(action, SlackPost)
        else (len(action.display_text()), MAX_ACTION_LENGTH)
    )
    if length > limit:
        raise StepError(f"It is too long: the limit is {limit:,} characters.")
    written = (
        action.display_text() if isinstance(action, HttpCall) else move.text
    )  # JSON has other ways to spell a link
    checks.refuse_invented_links(turn, " ".join((move.name, move.reason, written, *(s.value for s in move.settings))))
    _refuse_repeat(work.effects, action, item)
    if stale := checks.find_outdated(work, work.in_hand) + [
        checks.unverified_step_message(one) for one in work.plan if one.state == "invalidated" and not one.proof.effects
    ]:
        raise StepError(f"Nothing is proposed on outdated work. {' '.join(stale[:5])}")
    turn.require_budget("writes")
    turn.count_usage("writes")
    # The same action again takes the place of its earlier card, which then can no longer be proposed again by hand.
    key, subject = f"task:{task.run}:{len(work.effects) + 1}", f"task:{task.run}:{_action_hash(action, item)}"
    alike = [one for one in work.effects if _has_same_target(one, action, item)]
    turn.requests += [
        Withdrawal(key=f"{key}:after:{index}", mandate=task.mandate, subject=one.subject, reason="its task tries anew")
        for index, one in enumerate(alike)
        if one.state in (ProposalState.NOT_DONE, ProposalState.EXPIRED) and one.subject != subject
    ]
    again = " It has carried out one like this already." * any(one.state is ProposalState.DONE for one in alike)
    reason = shorten(
        f"Task #{task.label}.{again} The model says: {' '.join(move.reason.split()) or '(no reason)'}", 500
    )
    evidence = Evidence(link=link or task.status.link)
    work.in_hand.merge(Proof(sources=[source] if source else []))
    basis = ProposalBasis(check=work.turns, at=turn.now, readings=work.source_hashes)
    turn.requests.append(
        Draft(
            key=key, mandate=task.mandate, subject=subject, action=action, reason=reason, evidence=evidence, basis=basis
        )
    )
    work.effects.append(
        Effect(key=key, subject=subject, proposed=action, action=action, source=source, item=item, since=turn.now)
    )
    turn.add_event("proposed", action.heading())
    turn.wait_until(TaskState.AWAITING_APPROVAL, f"Proposed: {action.heading()}", turn.now)
    turn.add_checkpoint()
    return subject


def _matching_contract_actions(turn: TaskStep, move: Move) -> list[AllowedAction]:
    verb, connection, target = (one.strip().lower() for one in (move.action, move.connection, move.target))
    thens = [
        then
        for then in turn.contract.actions
        if then.action == verb != "run"
        and connection in ("", then.connection.lower())
        and (then.target is None or target in ("", then.target.lower()))
    ]
    if not thens:
        asked = " ".join(filter(None, (verb, connection and f"through {connection}", target and f"to {target}")))
        raise OutOfScope(f"“{shorten(asked, 200)}” is not among the actions that the contract allows.")
    return thens


def _build_direct_action(move: Move, thens: list[AllowedAction]) -> Action:
    if len(set(thens)) > 1:
        raise StepError("The contract has several such actions. Name the connection and the target.")
    then, text = thens[0], move.text.strip()
    if then.action == "call":
        return HttpCall(connection=then.connection, payload={}).with_edited_text(text)
    if then.action == "post":
        return SlackPost(connection=then.connection, channel=then.target or "", external=then.external, text=text)
    if not clean_text(text).strip():
        raise StepError("The mail is empty.")
    return SendEmail.from_untrusted(then.connection, then.target or "", move.name, text)


def _build_item_action(turn: TaskStep, move: Move, thens: list[AllowedAction]) -> tuple[str, str, str | None, Action]:
    spec, item = spec_for_source(turn, move.source), move.item.strip("[] ")
    source, read = source_name(spec), turn.load_snapshot(source_name(spec))
    if not (read and item in read.items and checks.was_shown(turn.work, read, f"[{item}]")):
        raise OutOfScope(f"No item “{shorten(item, 100)}” was read in {source}.")
    then = next((one for one in thens if one.connection == spec.using), thens[0])
    if then.action != "update" and read.items[item].robot:
        raise StepError("That item was written by a program, and nobody would read an answer to it.")
    verdict = Verdict(tell=True, reason="", confidence=1, act=True, text=move.text, settings=move.settings)
    action = get_reader_class(spec.integration or "").build_action(
        spec.model_copy(update={"then": then}), read.items[item], verdict
    )
    if action is None:
        raise StepError(
            "That comes to no action on this item: it is empty, changes nothing, or sets what is not there."
        )
    if (spec.using, action.target) not in [(one.connection, one.target) for one in thens]:
        raise OutOfScope(f"The contract allows no {then.action} in {source}.")
    return source, item, read.items[item].link, action


def _refuse_repeat(effects: list[Effect], action: Action, item: str) -> None:
    for earlier in effects:
        was = earlier.action
        same = _action_hash(action, item) in (_action_hash(one, earlier.item) for one in (was, earlier.proposed))
        if same and earlier.state in (ProposalState.DONE, ProposalState.REJECTED):
            raise StepError(f"The same was proposed before, and is {earlier.state}.")
        if _has_same_target(earlier, action, item) and earlier.state is ProposalState.UNKNOWN:
            raise StepError(
                "One like it has an unknown outcome. Only a person can settle that, or try again, on its card."
            )


def _has_same_target(earlier: Effect, action: Action, item: str) -> bool:
    was = earlier.action
    return (was.verb, was.connection, was.target, earlier.item) == (action.verb, action.connection, action.target, item)


def _action_hash(action: Action, item: str) -> str:
    content = action.payload if isinstance(action, HttpCall) else action.display_text()
    return hash_of([action.type, action.connection, action.target, item, content])[:32]
