"""Renders a proposal from the gate's record: in full as a card, or as one line for lists that link to the card."""

from bot.views.blocks import (
    Inline,
    Json,
    Rendered,
    bold,
    button,
    button_row,
    channel_mention,
    code,
    code_block,
    footnote,
    format_time,
    header,
    line,
    paragraph,
    quote,
    render,
    rich_text,
    user_mention,
    user_mentions,
    with_links,
)
from bot.views.watches import change_quote, labelled_line, ping_mentions, watch_title
from shared.actions import Action, StandingPermission
from shared.protocol.messages import MessageLocation
from shared.protocol.proposals import CAP_REACHED, MAX_INLINE_LENGTH, Card, Evidence, FollowStatus, ProposalState
from shared.text import pluralise, reveal_invisible, shorten
from shared.tools.action import ToolCall

# The gate's open states, and those of an action that has started but has no known outcome.
UNFINISHED_STATES = (
    ProposalState.QUEUED,
    ProposalState.PENDING,
    ProposalState.GRANTED,
    ProposalState.CLAIMED,
    ProposalState.UNKNOWN,
)

_MAX_EDITED_LENGTH = 400


def render_card(card: Card) -> Rendered:
    proposal = card.proposal
    action = card.proposal.action
    evidence = proposal.evidence
    seen_at = format_time(proposal.seen_at, card.mandate.spec.zone)
    spec = card.mandate.spec
    link_is_in_title = evidence.link == spec.link and not spec.name and len(evidence.link or "") < 100
    channel_line = None
    if action.target and action.target_is_channel:
        channel_line = labelled_line("Channel", *channel_mention(action.target))
    destination_line = None
    if not isinstance(action, ToolCall) or proposal.thread_parts:  # a tool's request starts with its destination
        destination_line = labelled_line("Destination", code(reveal_invisible(proposal.masked_destination)))
    author_line = None
    if proposal.author:
        author_line = labelled_line("Requested by" if proposal.undoes else "Edited by", user_mention(proposal.author))
    return render(
        header(action.heading()),
        rich_text(
            line(
                f"{spec.noun.capitalize()} ",
                *watch_title(card.mandate),
                " of ",
                user_mention(card.mandate.owner),
                f", {seen_at}",
                *ping_mentions(spec),
            ),
            quote(reveal_invisible(proposal.reason)),
            *_evidence_quotes(evidence, None if link_is_in_title else evidence.link),
            _latest_reading_line(card),
        ),
        rich_text(
            channel_line,
            destination_line,
            _payload(card),
            labelled_line("Effect", f"{proposal.effect}. {action.describe_undo()}"),
            author_line,
        ),
        _earlier_edit_note(card),
        paragraph(*card_status(card)),
        rich_text(labelled_line("Answer", code(reveal_invisible(card.excerpt)))) if card.excerpt else None,
        _card_buttons(card),
        footnote(f"Proposal `{proposal.id}` · hash `{proposal.digest[:16]}`"),
    )


def permalink(slack_url: str, location: MessageLocation | None) -> str | None:
    return f"{slack_url.rstrip('/')}/archives/{location.channel}/p{location.ts.replace('.', '')}" if location else None


def describe_queue_cause(cause: str) -> str:
    """Return why a card is queued, in the words that people are shown."""
    if cause in ("", CAP_REACHED):
        return "Its approvers have reached their daily limit of cards."
    return cause


def card_status(card: Card) -> list[Inline]:
    """Describe the proposal's state, who approved it, and what happens next."""
    zone = card.mandate.spec.zone
    cause = reveal_invisible(card.cause)
    at = format_time(card.changed_at, zone)
    by: list[Inline] = [" by ", user_mention(card.by)] if card.by else []
    approved: list[Inline] = []
    if card.approved_by:
        how = " Allowed in advance by " if card.standing else " Approved by "
        approved = [how, *user_mentions(card.approved_by), "."]
    match card.state:
        case ProposalState.QUEUED:
            return [bold("⏸ Queued."), f" {describe_queue_cause(cause)}"]
        case ProposalState.PENDING:
            expires = f" Expires {format_time(card.expires_at, zone)}." if card.expires_at else ""
            waiting = f"⏳ Needs {pluralise(card.needed or 1, 'more approval' if card.approved_by else 'approval')}"
            approvers = user_mentions(
                card.may_approve or card.approved_by, "or" if card.needed < len(card.may_approve) else "and"
            )
            return [bold(waiting), " from ", *approvers, ".", *approved, expires, *_warnings(card)]
        case ProposalState.GRANTED:
            return [bold("🔏 Signed."), *approved, f" {_next_step(card)}"]
        case ProposalState.CLAIMED:
            return [bold("⚙️ Under way."), *approved]
        case ProposalState.DONE:
            done = "✅ Allowed" if isinstance(card.proposal.action, StandingPermission) else "✅ Done"
            confirmed = [" Confirmed", *by, "."] if card.by else [cause and " ", *with_links(cause)]
            undo = " An undo was proposed." if card.followed else None
            return [bold(done), f" {at}.", *confirmed, *approved, undo, *follow_status(card)]
        case ProposalState.NOT_DONE:
            reason = [" Confirmed", *by, "."] if card.by else [f" {cause}"]
            return [bold("❌ Not done."), *reason, *approved, " A new card replaces it." if card.followed else None]
        case ProposalState.UNKNOWN:
            advice = "It was proposed again." if card.followed else "Check at the destination before you try again."
            return [bold("❓ Unknown."), f" {cause} It may have happened. {advice}", *approved]
        case ProposalState.REJECTED:
            return [bold("🚫 Rejected"), *by, f", {at}.", cause and f" Reason: {cause}"]
        case ProposalState.EXPIRED | ProposalState.WITHDRAWN | ProposalState.REPLACED:
            return [bold(f"➖ {card.state.capitalize()}"), *by, f", {at}. {cause} Nothing was done."]


def describe_follow(follow: FollowStatus, zone: str) -> list[Inline]:
    """Say how the action that a tool started has ended, or what it is waiting for."""
    reading = reveal_invisible(follow.reading)
    until = format_time(follow.until, zone)
    match follow.outcome:
        case None:
            return [bold("👀 Following it"), " until ", code(str(follow.done)), f", or {until} at the latest."]
        case "worked":
            return [bold("✅ It worked."), " ", code(reading)]
        case "did not work":
            return [bold("❌ It did not work."), " ", code(reading)]
        case "timed out":
            waited_for = [" I waited until ", until, " for ", code(str(follow.done)), ". "]
            return [bold("⌛ Not confirmed."), *waited_for, code(reading)]
        case "impossible":
            return [bold("❓ I cannot follow it."), f" {reading} Check at the destination."]


def follow_status(card: Card) -> list[Inline]:
    """Return a further line for a finished call whose tool has a `follow`, since “Done” alone could mislead."""
    return ["\n", *describe_follow(card.follow, card.mandate.spec.zone)] if card.follow else []


def _warnings(card: Card) -> list[Inline]:
    warnings: list[Inline] = []
    if card.frozen:
        warnings += [" ", bold("❄️ Watchgate is frozen:"), " votes count, but nothing runs until it is thawed."]
    if card.restored_from:
        restored = format_time(card.restored_from, card.mandate.spec.zone)
        warnings.append(f" Watchgate was restored to {restored}, so this may have been done already.")
    elif card.earlier_unknown:
        warnings += [" ", bold("⚠️ This may have been done already:"), " the outcome of proposal "]
        warnings += [code(card.earlier_unknown), " is unknown. Check at the destination first."]
    return warnings


def _next_step(card: Card) -> str:
    if card.frozen:
        return "Watchgate is frozen, so the action is on hold."
    if card.recheck_failure:
        until = f" until {format_time(card.expires_at, card.mandate.spec.zone)}" if card.expires_at else ""
        cause = reveal_invisible(card.recheck_failure).rstrip(".")
        return f"It is on hold, because I could not recheck its source: {cause}. I keep trying{until}."
    return "I am rechecking its source before it starts." if card.rechecking else "It is about to start."


def _latest_reading_line(card: Card) -> Json | None:
    if card.latest is None:
        return None
    return labelled_line(
        f"Latest reading, {format_time(card.latest.at, card.mandate.spec.zone)}", reveal_invisible(card.latest.text)
    )


def _payload(card: Card) -> Json | None:
    """Show what the action sends, or say that it is in the card's thread."""
    parts = card.proposal.thread_parts
    if not parts:
        return code_block(card.proposal.action.display_text())
    size = f"It sends {sum(map(len, parts)):,} characters, too many for a card. "
    if card.thread_complete:
        return line(size, bold(f"All of them are in this card's thread, in {pluralise(len(parts), 'part')}."))
    return line(size, "I am posting all of them in this card's thread, and the buttons appear after that.")


def _earlier_edit_note(card: Card) -> Json | None:
    if card.earlier_edit is None or card.state is not ProposalState.PENDING:
        return None
    who = user_mention(card.earlier_edit.by)
    return paragraph("✏️ The edit by ", who, " was made on the card that this one replaces, and is not included here.")


def _evidence_quotes(evidence: Evidence, url: str | None) -> list[Json | None]:
    rows = evidence.rows()
    return [
        change_quote(
            reveal_invisible(old),
            reveal_invisible(new),
            url if number == len(rows) else None,
            reveal_invisible(heading),
        )
        for number, (heading, old, new) in enumerate(rows, 1)
    ]


def _card_buttons(card: Card) -> Json | None:
    value = f"{card.proposal.id}:{card.proposal.digest}"
    action = card.proposal.action
    again_button = button("Propose again", "again", value) if card.can_propose_again else None
    match card.state:
        case ProposalState.PENDING if card.thread_complete:
            earlier = card.earlier_edit and card.earlier_edit.action
            can_edit_as_before = card.earlier_edit_fields or (earlier and _fits_a_form(earlier))
            return button_row(
                button("Approve", "approve", value, "primary"),
                button("Edit", "edit", value) if card.edit_fields or _fits_a_form(action) else None,
                button("Edit as before", "edit_as_before", value) if can_edit_as_before else None,
                button("Reject", "reject", value, "danger"),
            )
        case ProposalState.DONE if card.can_undo:
            return button_row(button("Undo", "undo", value))
        case ProposalState.UNKNOWN:
            return button_row(
                button("It happened", "happened", value),
                button("It did not happen", "not_happened", value),
                again_button,
            )
        case ProposalState.NOT_DONE | ProposalState.EXPIRED:
            return button_row(again_button)
        case ProposalState.REJECTED if not card.cause:
            return button_row(button("Add a reason", "explain", value))
    return None


def _fits_a_form(action: Action) -> bool:
    return action.editable and len(action.editable_text()) <= MAX_INLINE_LENGTH


def proposal_summary(card: Card, length: int, name_editor: bool = True) -> list[Inline]:
    """Summarise the change behind a proposal or, if a person has edited it, what will be sent.

    Unless the result is empty, its first part is the separator " · ".
    """
    proposal = card.proposal
    parts: list[Inline] = []
    by: list[Inline] = [" by ", user_mention(proposal.author)] if proposal.author and name_editor else []
    if proposal.undoes:
        parts = [" · ", "an undo, requested" if by else "an undo", *by]
    elif proposal.author:
        parts = [" · ", "edited", *by, " to ", code(_one_line(proposal.action.one_line_text(), _MAX_EDITED_LENGTH))]
    elif reading := _one_line(proposal.evidence.new, length):
        parts = [" · ", code(reading)]
    if (
        card.latest
        and card.state in (ProposalState.QUEUED, ProposalState.PENDING)
        and card.latest.text != proposal.evidence.new
    ):
        at = format_time(card.latest.at, card.mandate.spec.zone)
        parts += [" · ", "the source read ", code(_one_line(card.latest.text, length)), f" on {at}"]
    return parts


def _one_line(text: str, length: int) -> str:
    return shorten(reveal_invisible(" ".join(text.split())), length)
