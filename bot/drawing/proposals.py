"""A proposal in a line, for the lists that lead to its card."""

import json

from bot.drawing.blocks import Inline, code, format_time, user_mention
from shared.actions import HttpCall
from shared.proposals import Card, Proposal, ProposalState
from shared.text import reveal_invisible, shorten

_MAX_EDITED_LENGTH = 400


def proposal_summary(card: Card, length: int, name_editor: bool = True) -> list[Inline]:
    """The change that it rests on or, once a person has edited it, what will really be sent. After a " · "."""
    proposal = card.proposal
    parts: list[Inline] = []
    by: list[Inline] = [" by ", user_mention(proposal.author)] if proposal.author and name_editor else []
    if proposal.undoes:
        parts = [" · ", "an undo, asked for" if by else "an undo", *by]
    elif proposal.author:
        parts = [" · ", "edited", *by, " to ", code(_one_line(_payload_text(proposal), _MAX_EDITED_LENGTH))]
    elif read := _one_line(proposal.evidence.new, length):
        parts = [" · ", code(read)]
    if (
        card.latest
        and card.state in (ProposalState.QUEUED, ProposalState.PENDING)
        and card.latest.text != proposal.evidence.new
    ):
        at = format_time(card.latest.at, card.mandate.spec.zone)
        parts += [" · ", "the source read ", code(_one_line(card.latest.text, length)), f" on {at}"]
    return parts


def _payload_text(proposal: Proposal) -> str:
    if not isinstance(proposal.action, HttpCall):
        return proposal.action.editable_text()
    # The fields that a person is least likely to have edited come last, where the text may be cut.
    fields = sorted(proposal.action.payload.items(), key=lambda field: field[0] in ("watch", "source", "old", "link"))
    return json.dumps(dict(fields), ensure_ascii=False)


def _one_line(text: str, length: int) -> str:
    return shorten(reveal_invisible(" ".join(text.split())), length)
