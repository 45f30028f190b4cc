"""`/watch tasks overdue`: a sentence that calls its source by the name of a watch that there is."""

import re
from dataclasses import replace

from bot.commands.context import Context
from bot.commands.naming import with_source_called
from bot.drawing.blocks import Drawn, buttons, command_button, drawn, say
from bot.drawing.watches import title
from bot.sentences.parser import parse
from bot.sentences.writer import quoted
from shared.mandates import Mandate
from shared.slack import escape

_NAME = re.compile(r"(?:(?:the|my|our) )?(\w{3,})(?:[:,]?\s+|$)", re.IGNORECASE)


def recalled(context: Context) -> tuple[Context, list[Mandate], str] | None:
    """The sentence with that source in place of the name, the watches that read it, and the clauses."""
    name = _NAME.match(context.words)
    if not (name and (found := with_source_called(name[1], context.mandates()))):
        return None
    spec, clauses = found[0].spec, context.words[name.end() :]
    parts = (escape(quoted(spec.source)), spec.listing, spec.using and f"using {quoted(spec.using)}", clauses)
    return replace(context, words=" ".join(filter(None, parts))), found, clauses


def offer(context: Context, found: list[Mandate], clauses: str) -> Drawn:
    """It could mean one more watch or an edit, so nothing is done until a button says which."""
    parse(context.words, context.now, context.profile.zone, user=context.command.user)
    first = found[0]
    edit = command_button(f"Change #{first.id} instead", f"edit {first.id} {clauses}") if clauses else None
    if first.spec.source != first.spec.shown_source:  # a button would hand its secret to whoever asks
        advice = "For one more watch, send the whole address, since it holds a secret. Nothing is set up yet."
        return drawn(say("That is the source of ", *title(first), f". {advice}"), buttons(None if found[1:] else edit))
    return drawn(
        say("Do you mean one more watch on the source of ", *title(first), "? Nothing is set up yet."),
        buttons(command_button("Set it up", context.words), None if found[1:] else edit),
    )
