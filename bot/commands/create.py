"""`/watch SOURCE …`: from a sentence to a mandate and a watch.

`/watch tasks overdue`: a sentence that calls its source by the name of a watch that there is.
"""

import re
from dataclasses import replace

from bot import watches
from bot.commands import digest
from bot.commands.context import CommandContext, find_by_source_word
from bot.commands.validation import authorise_watch, check_model_available, check_risks, resolve_destination
from bot.grammar import specs
from bot.grammar.parser import parse_sentence
from bot.grammar.writer import quote_text
from bot.views.blocks import Rendered, button_row, command_button, line, paragraph, render, rich_text, trusted_markup
from bot.views.watches import watch_title
from shared.errors import UserError
from shared.protocol.mandates import Mandate
from shared.registry import integration_of
from shared.slack import escape_mrkdwn

_LEADING_NAME = re.compile(r"(?:(?:the|my|our) )?(\w{3,})(?:[:,]?\s+|$)", re.IGNORECASE)


def resolve_source_name(context: CommandContext) -> tuple[CommandContext, list[Mandate], str] | None:
    """The sentence with that source in place of the name, the watches that read it, and the clauses."""
    name = _LEADING_NAME.match(context.arguments)
    if not (name and (found := find_by_source_word(name[1], context.visible_mandates()))):
        return None
    spec = found[0].spec
    clauses = context.arguments[name.end() :]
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


def handle_create(context: CommandContext) -> Rendered | None:
    """The answer is the confirmation, which comes with the first check."""
    person = context.profile.person
    zone = context.profile.zone
    db = context.services.db
    sentence = parse_sentence(context.arguments, context.now, zone, user=person.id)
    specs_ = [specs.new_spec(sentence, source, zone, context.spec_context()) for source in sentence.sources]
    channel = resolve_destination(context, sentence.channel or context.command.channel, person.id)
    for spec in {integration_of(spec.source): spec for spec in specs_}.values():
        check_model_available(context, spec)
        check_risks(context, spec, channel)
    made = []
    refused = []
    said = []
    for index, spec in enumerate(specs_):
        try:
            mandate = authorise_watch(context, index, person, channel, spec)
        except UserError as problem:
            refused.append((spec.masked_source, problem))
            continue
        said += digest.ensure_digest(context, mandate)
        watches.create_watch(db, mandate, context.now, confirm=len(specs_) == 1)
        made.append(mandate.id)
    if not made:
        raise refused[0][1]
    if len(specs_) > 1:
        watches.queue_summary(db, f"summary:{made[0]}", made, context.now)
    said.append(rich_text(*(line(f"No watch on {source}: ", *trusted_markup(str(why))) for source, why in refused)))
    return render(*said) if any(said) else None
