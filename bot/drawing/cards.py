"""A proposal's card, drawn in full from the gate's record."""

from bot.drawing.blocks import (
    Drawn,
    Json,
    Part,
    body,
    bold,
    button,
    buttons,
    code,
    drawn,
    footnote,
    header,
    line,
    moment,
    people,
    place,
    quote,
    say,
    user,
    verbatim,
)
from bot.drawing.watches import fact, old_to_new, pings, title
from shared.actions import Action, Allow
from shared.parcels import Place
from shared.proposals import MAX_INLINE_LENGTH, Card, Evidence, State
from shared.text import count, visible

OPEN = (State.QUEUED, State.PENDING, State.GRANTED, State.CLAIMED, State.UNKNOWN)


def draw_card(card: Card) -> Drawn:
    proposal, action = card.proposal, card.proposal.action
    evidence = proposal.evidence
    seen = moment(proposal.seen_at, card.mandate.spec.zone)
    named = evidence.link == card.mandate.spec.link and not card.mandate.spec.name and len(evidence.link or "") < 100
    return drawn(
        header(action.intent()),
        body(
            line(
                f"{card.mandate.spec.noun.capitalize()} ",
                *title(card.mandate),
                " of ",
                user(card.mandate.owner),
                f", {seen}",
                *pings(card.mandate.spec),
            ),
            quote(visible(proposal.reason)),
            *_evidence(evidence, None if named else evidence.link),
            _latest(card),
        ),
        body(
            fact("Channel", *place(action.target)) if action.target and action.connection_kind == "slack" else None,
            fact("Destination", code(visible(proposal.shown_destination))),
            _payload(card),
            fact("Effect", f"{proposal.effect}. {action.undo_note}"),
            fact("Asked for by" if proposal.undoes else "Edited by", user(proposal.author))
            if proposal.author
            else None,
        ),
        _earlier_edit(card),
        say(*status(card)),
        _buttons(card),
        footnote(f"Proposal `{proposal.id}` · digest `{proposal.digest[:16]}`"),
    )


def permalink(slack_url: str, at: Place | None) -> str | None:
    return f"{slack_url.rstrip('/')}/archives/{at.channel}/p{at.ts.replace('.', '')}" if at else None


def status(card: Card) -> list[Part]:
    zone, cause = card.mandate.spec.zone, visible(card.cause)
    at = moment(card.changed_at, zone)
    by: list[Part] = [" by ", user(card.by)] if card.by else []
    approved: list[Part] = []
    if card.approved_by:
        how = " Allowed without a press by " if card.standing else " Approved by "
        approved = [how, *people(card.approved_by), "."]
    match card.state:
        case State.QUEUED:
            return [bold("⏸ Queued."), f" {cause or 'Its approvers have had their cards for the day.'}"]
        case State.PENDING:
            expires = f" Expires {moment(card.expires_at, zone)}." if card.expires_at else ""
            waiting = f"⏳ Needs {count(card.needed or 1, 'more approval' if card.approved_by else 'approval')}"
            who = people(card.may_approve or card.approved_by, "or" if card.needed < len(card.may_approve) else "and")
            return [bold(waiting), " from ", *who, ".", *approved, expires, *_warnings(card)]
        case State.GRANTED:
            return [bold("🔏 Signed."), *approved, f" {_next_step(card)}"]
        case State.CLAIMED:
            return [bold("⚙️ Under way."), *approved]
        case State.DONE:
            done = "✅ Allowed" if isinstance(card.proposal.action, Allow) else "✅ Done"
            confirmed = [" Confirmed", *by, "."] if card.by else [cause and f" {cause}"]
            return [bold(done), f" {at}.", *confirmed, *approved, " An undo was proposed." if card.followed else None]
        case State.NOT_DONE:
            why = [" Confirmed", *by, "."] if card.by else [f" {cause}"]
            return [bold("❌ Not done."), *why, *approved, " A new card replaces it." if card.followed else None]
        case State.UNKNOWN:
            advice = "It was proposed again." if card.followed else "Check at the destination before you try again."
            return [bold("❓ Unknown."), f" {cause} It may have happened. {advice}", *approved]
        case State.REJECTED:
            return [bold("🚫 Rejected"), *by, f", {at}.", cause and f" Reason: {cause}"]
        case State.EXPIRED | State.WITHDRAWN | State.REPLACED:
            return [bold(f"➖ {card.state.capitalize()}"), *by, f", {at}. {cause} Nothing was done."]


def _warnings(card: Card) -> list[Part]:
    warnings: list[Part] = []
    if card.frozen:
        warnings += [" ", bold("❄️ Watchgate is frozen:"), " votes count, but nothing runs until it is thawed."]
    if card.restored_from:
        restored = moment(card.restored_from, card.mandate.spec.zone)
        warnings.append(f" Watchgate was restored to {restored}, so this may have been done already.")
    elif card.earlier_unknown:
        warnings += [" ", bold("⚠️ This may have been done already:"), " the outcome of proposal "]
        warnings += [code(card.earlier_unknown), " is unknown. Check at the destination first."]
    return warnings


def _next_step(card: Card) -> str:
    if card.frozen:
        return "Watchgate is frozen, so it waits."
    if card.recheck_failure:
        until = f" until {moment(card.expires_at, card.mandate.spec.zone)}" if card.expires_at else ""
        cause = visible(card.recheck_failure).rstrip(".")
        return f"It waits, since its source could not be read again: {cause}. I keep trying{until}."
    return "I am reading its source again before it starts." if card.rechecking else "It is about to start."


def _latest(card: Card) -> Json | None:
    if card.latest is None:
        return None
    return fact(f"Latest reading, {moment(card.latest.at, card.mandate.spec.zone)}", visible(card.latest.text))


def _payload(card: Card) -> Json | None:
    parts = card.proposal.thread_parts
    if not parts:
        return verbatim(card.proposal.action.shown())
    size = f"It sends {sum(map(len, parts)):,} characters, too many for a card. "
    if card.thread_complete:
        return line(size, bold(f"All of them are in this card's thread, in {count(len(parts), 'part')}."))
    return line(size, "I am posting all of them in this card's thread, and the buttons appear after that.")


def _earlier_edit(card: Card) -> Json | None:
    if card.earlier_edit is None or card.state is not State.PENDING:
        return None
    who = user(card.earlier_edit.by)
    return say(
        "✏️ The edit by ", who, " was left behind on the card that this one replaces, and is not part of this one."
    )


def _evidence(evidence: Evidence, url: str | None) -> list[Json | None]:
    rows = evidence.rows()
    return [
        old_to_new(visible(old), visible(new), url if number == len(rows) else None, visible(heading))
        for number, (heading, old, new) in enumerate(rows, 1)
    ]


def _buttons(card: Card) -> Json | None:
    value, action = f"{card.proposal.id}:{card.proposal.digest}", card.proposal.action
    again = button("Propose again", "again", value) if card.can_propose_again else None
    match card.state:
        case State.PENDING if card.thread_complete:
            earlier = card.earlier_edit and card.earlier_edit.action
            return buttons(
                button("Approve", "approve", value, "primary"),
                button("Edit", "edit", value) if _fits_a_form(action) else None,
                button("Edit as before", "edit_as_before", value) if earlier and _fits_a_form(earlier) else None,
                button("Reject", "reject", value, "danger"),
            )
        case State.DONE if card.can_undo:
            return buttons(button("Undo", "undo", value))
        case State.UNKNOWN:
            answers = button("It happened", "happened", value), button("It did not happen", "not_happened", value)
            return buttons(*answers, again)
        case State.NOT_DONE | State.EXPIRED:
            return buttons(again)
        case State.REJECTED if not card.cause:
            return buttons(button("Add a reason", "explain", value))
    return None


def _fits_a_form(action: Action) -> bool:
    return action.editable and len(action.to_edit()) <= MAX_INLINE_LENGTH
