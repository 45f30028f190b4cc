"""From the model's suggestion to a draft for the gate. Where it goes is the contract's to say, or the item's."""

from pydantic import ValidationError

from shared.actions import Action, Call, Post
from shared.actions.mail import Send
from shared.actions.post import MAX_POST_LENGTH
from shared.changes import Verdict
from shared.contracts import Then
from shared.errors import Problem
from shared.mail.words import as_text
from shared.proposals import MAX_ACTION_LENGTH, Basis, Draft, Evidence, State, Withdrawal
from shared.tasks import TaskState
from shared.text import shorten
from shared.values import digest_of
from shared.watches import BY_MODEL
from worker.services import service
from worker.tasks import checks
from worker.tasks.prompt import Move
from worker.tasks.reading import spec_of
from worker.tasks.scope import name_of
from worker.tasks.states import Outside, Setback
from worker.tasks.turn import Turn
from worker.tasks.work import Effect, Proof


def propose(turn: Turn, move: Move) -> str:
    task, work, thens = turn.task, turn.work, _allowed(turn, move)
    source, item, link = "", "", None
    try:
        if thens[0].action in BY_MODEL:
            source, item, link, action = _on_item(turn, move, thens)
        else:
            action = _addressed(move, thens)
    except ValidationError:
        raise Setback("Its text is empty, or holds what cannot be sent.") from None
    except Problem as problem:
        raise Setback(str(problem)) from None
    length, limit = (
        (len(action.text), MAX_POST_LENGTH) if isinstance(action, Post) else (len(action.shown()), MAX_ACTION_LENGTH)
    )
    if length > limit:
        raise Setback(f"It is too long: the limit is {limit:,} characters.")
    written = action.shown() if isinstance(action, Call) else move.text  # JSON has other ways to spell a link
    checks.refuse_invented_links(turn, " ".join((move.name, move.reason, written, *(s.value for s in move.settings))))
    _refuse_repeat(work.effects, action, item)
    if stale := checks.outdated(work, work.in_hand) + [
        checks.redo(one) for one in work.plan if one.state == "invalidated" and not one.proof.effects
    ]:
        raise Setback(f"Nothing is proposed on outdated work. {' '.join(stale[:5])}")
    turn.afford("writes")
    turn.use("writes")
    # The same action again takes the place of its earlier card, which then can no longer be proposed again by hand.
    key, subject = f"task:{task.run}:{len(work.effects) + 1}", f"task:{task.run}:{_likeness(action, item)}"
    alike = [one for one in work.effects if _alike(one, action, item)]
    turn.requests += [
        Withdrawal(key=f"{key}:after:{index}", mandate=task.mandate, subject=one.subject, reason="its task tries anew")
        for index, one in enumerate(alike)
        if one.state in (State.NOT_DONE, State.EXPIRED) and one.subject != subject
    ]
    again = " It has carried out one like this already." * any(one.state is State.DONE for one in alike)
    reason = shorten(
        f"Task #{task.label}.{again} The model says: {' '.join(move.reason.split()) or '(no reason)'}", 500
    )
    evidence = Evidence(link=link or task.status.link)
    work.in_hand.add(Proof(sources=[source] if source else []))
    basis = Basis(check=work.turns, at=turn.now, readings=work.readings)
    turn.requests.append(
        Draft(
            key=key, mandate=task.mandate, subject=subject, action=action, reason=reason, evidence=evidence, basis=basis
        )
    )
    work.effects.append(
        Effect(key=key, subject=subject, proposed=action, action=action, source=source, item=item, since=turn.now)
    )
    turn.note("proposed", action.intent())
    turn.rest(TaskState.AWAITING_APPROVAL, f"Proposed: {action.intent()}", turn.now)
    turn.checkpoint()
    return subject


def _allowed(turn: Turn, move: Move) -> list[Then]:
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
        raise Outside(f"“{shorten(asked, 200)}” is not among the actions that the contract allows.")
    return thens


def _addressed(move: Move, thens: list[Then]) -> Action:
    if len(set(thens)) > 1:
        raise Setback("The contract has several such actions. Name the connection and the target.")
    then, text = thens[0], move.text.strip()
    if then.action == "call":
        return Call(connection=then.connection, payload={}).edited(text)
    if then.action == "post":
        return Post(connection=then.connection, channel=then.target or "", external=then.external, text=text)
    if not as_text(text).strip():
        raise Setback("The mail is empty.")
    return Send.about(then.connection, then.target or "", move.name, text)


def _on_item(turn: Turn, move: Move, thens: list[Then]) -> tuple[str, str, str | None, Action]:
    spec, item = spec_of(turn, move.source), move.item.strip("[] ")
    source, read = name_of(spec), turn.snapshot(name_of(spec))
    if not (read and item in read.items and checks.was_shown(turn.work, read, f"[{item}]")):
        raise Outside(f"No item “{shorten(item, 100)}” was read in {source}.")
    then = next((one for one in thens if one.connection == spec.using), thens[0])
    if then.action != "update" and read.items[item].robot:
        raise Setback("That item was written by a program, and nobody would read an answer to it.")
    verdict = Verdict(tell=True, reason="", confidence=1, act=True, text=move.text, settings=move.settings)
    action = service(spec.service or "").action(spec.model_copy(update={"then": then}), read.items[item], verdict)
    if action is None:
        raise Setback("That comes to no action on this item: it is empty, changes nothing, or sets what is not there.")
    if (spec.using, action.target) not in [(one.connection, one.target) for one in thens]:
        raise Outside(f"The contract allows no {then.action} in {source}.")
    return source, item, read.items[item].link, action


def _refuse_repeat(effects: list[Effect], action: Action, item: str) -> None:
    for earlier in effects:
        was = earlier.action
        same = _likeness(action, item) in (_likeness(one, earlier.item) for one in (was, earlier.proposed))
        if same and earlier.state in (State.DONE, State.REJECTED):
            raise Setback(f"The same was proposed before, and is {earlier.state}.")
        if _alike(earlier, action, item) and earlier.state is State.UNKNOWN:
            raise Setback(
                "One like it has an unknown outcome. Only a person can settle that, or try again, on its card."
            )


def _alike(earlier: Effect, action: Action, item: str) -> bool:
    was = earlier.action
    return (was.verb, was.connection, was.target, earlier.item) == (action.verb, action.connection, action.target, item)


def _likeness(action: Action, item: str) -> str:
    content = action.payload if isinstance(action, Call) else action.shown()
    return digest_of([action.type, action.connection, action.target, item, content])[:32]
