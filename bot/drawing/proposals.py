"""A proposal in a line, for the lists that lead to its card."""

import json

from bot.drawing.blocks import Part, code, moment, user
from shared.actions import Call
from shared.proposals import Card, Proposal, State
from shared.text import shorten, visible

_LONGEST_EDITED = 400


def proposal_summary(card: Card, length: int, name_editor: bool = True) -> list[Part]:
    """The change that it rests on or, once a person has edited it, what will really be sent. After a " · "."""
    proposal = card.proposal
    parts: list[Part] = []
    by: list[Part] = [" by ", user(proposal.author)] if proposal.author and name_editor else []
    if proposal.undoes:
        parts = [" · ", "an undo, asked for" if by else "an undo", *by]
    elif proposal.author:
        parts = [" · ", "edited", *by, " to ", code(_one_line(_sent(proposal), _LONGEST_EDITED))]
    elif read := _one_line(proposal.evidence.new, length):
        parts = [" · ", code(read)]
    if card.latest and card.state in (State.QUEUED, State.PENDING) and card.latest.text != proposal.evidence.new:
        at = moment(card.latest.at, card.mandate.spec.zone)
        parts += [" · ", "the source read ", code(_one_line(card.latest.text, length)), f" on {at}"]
    return parts


def _sent(proposal: Proposal) -> str:
    if not isinstance(proposal.action, Call):
        return proposal.action.to_edit()
    # The fields that a person is least likely to have edited come last, where the text may be cut.
    fields = sorted(proposal.action.payload.items(), key=lambda field: field[0] in ("watch", "source", "old", "link"))
    return json.dumps(dict(fields), ensure_ascii=False)


def _one_line(text: str, length: int) -> str:
    return shorten(visible(" ".join(text.split())), length)
