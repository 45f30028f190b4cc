"""`/watch tasks overdue`: a sentence that calls its source by the name of a watch that there is."""

import re
from dataclasses import replace

from bot.commands.context import CommandContext
from bot.commands.naming import find_by_source_word
from bot.drawing.blocks import Rendered, button_row, command_button, paragraph, render
from bot.drawing.watches import watch_title
from bot.sentences.parser import parse_sentence
from bot.sentences.writer import quote_text
from shared.mandates import Mandate
from shared.slack import escape_mrkdwn

_LEADING_NAME = re.compile(r"(?:(?:the|my|our) )?(\w{3,})(?:[:,]?\s+|$)", re.IGNORECASE)


def resolve_source_name(context: CommandContext) -> tuple[CommandContext, list[Mandate], str] | None:
    """The sentence with that source in place of the name, the watches that read it, and the clauses."""
    name = _LEADING_NAME.match(context.arguments)
    if not (name and (found := find_by_source_word(name[1], context.visible_mandates()))):
        return None
    spec, clauses = found[0].spec, context.arguments[name.end() :]
    parts = (
        escape_mrkdwn(quote_text(spec.source)),
        spec.listing,
        spec.using and f"using {quote_text(spec.using)}",
        clauses,
    )
    return replace(context, arguments=" ".join(filter(None, parts))), found, clauses


def offer_create_or_edit(context: CommandContext, found: list[Mandate], clauses: str) -> Rendered:
    """It could mean one more watch or an edit, so nothing is done until a button says which."""
    parse_sentence(context.arguments, context.now, context.profile.zone, user=context.command.user)
    first = found[0]
    edit = command_button(f"Change #{first.id} instead", f"edit {first.id} {clauses}") if clauses else None
    if first.spec.source != first.spec.masked_source:  # a button would hand its secret to whoever asks
        advice = "For one more watch, send the whole address, since it holds a secret. Nothing is set up yet."
        return render(
            paragraph("That is the source of ", *watch_title(first), f". {advice}"),
            button_row(None if found[1:] else edit),
        )
    return render(
        paragraph("Do you mean one more watch on the source of ", *watch_title(first), "? Nothing is set up yet."),
        button_row(command_button("Set it up", context.arguments), None if found[1:] else edit),
    )
