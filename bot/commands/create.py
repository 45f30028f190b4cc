"""`/watch SOURCE …`: create a mandate and a watch from a sentence.

The source can also be given as the name of an existing watch, as in `/watch tasks overdue`.
"""

import re
from dataclasses import replace

from bot import watches
from bot.commands import digest
from bot.commands.context import CommandContext, find_by_source_word
from bot.commands.validation import authorise_watch, check_model_available, check_risks, resolve_destination
from bot.grammar import specs, tools
from bot.grammar.parser import parse_sentence
from bot.grammar.sentence import Sentence
from bot.grammar.writer import format_source, quote_text
from bot.views.blocks import (
    Json,
    Rendered,
    button_row,
    command_button,
    line,
    paragraph,
    render,
    rich_text,
    trusted_markup,
)
from bot.views.watches import watch_title
from shared.errors import UserError
from shared.protocol.mandates import Mandate
from shared.registry import integration_of
from shared.slack import escape_mrkdwn

_LEADING_NAME = re.compile(r"(?:(?:the|my|our) )?(\w{3,})(?:[:,]?\s+|$)", re.IGNORECASE)


def handle_create(context: CommandContext) -> Rendered | None:
    """Create a watch for each source. There is usually no reply: the confirmation is posted after the first check."""
    person = context.profile.person
    zone = context.profile.zone
    db = context.services.db
    text = tools.add_tool_scheme(context.arguments, context.spec_context().tool_connections())
    sentence = parse_sentence(text, context.now, zone, user=person.id)
    new_specs = [specs.new_spec(sentence, source, zone, context.spec_context()) for source in sentence.sources]
    channel = resolve_destination(context, sentence.channel or context.command.channel, person.id)
    for spec in {integration_of(spec.source): spec for spec in new_specs}.values():
        check_model_available(context, spec)
        check_risks(context, spec, channel)
    created_ids = []
    refused = []
    blocks = []
    for index, spec in enumerate(new_specs):
        try:
            mandate = authorise_watch(context, index, person, channel, spec)
        except UserError as error:
            refused.append((spec.masked_source, error))
            continue
        blocks += digest.ensure_digest(context, mandate)
        watches.create_watch(db, mandate, context.now, confirm=len(new_specs) == 1)
        created_ids.append(mandate.id)
    if not created_ids:
        raise refused[0][1]
    blocks.append(tools_hint(context, sentence))
    if len(new_specs) > 1:
        watches.queue_summary(db, f"summary:{created_ids[0]}", created_ids, context.now)
    blocks.append(
        rich_text(*(line(f"No watch on {source}: ", *trusted_markup(str(error))) for source, error in refused))
    )
    return render(*blocks) if any(blocks) else None


def tools_hint(context: CommandContext, sentence: Sentence) -> Json | None:
    """Point from `then call CONNECTION` to its tools. Only the sender sees this, since others may not use them."""
    action = sentence.act
    name = action.target if action and action.verb == "call" and not action.call else None
    connection = context.spec_context().tool_connections().get(name or "")
    if not (name and connection and (listed := tools.describe_tools(name, connection, "write"))):
        return None
    hint = (
        f"The watch is set up, but `then call {name}` uses none of that connection's tools. After each approval, "
        "it posts JSON with `watch`, `source`, `old` and `new` to the connection's address. "
        f"To use a tool, edit the watch with {listed}."
    )
    return paragraph(*trusted_markup(hint))


def resolve_source_name(context: CommandContext) -> tuple[CommandContext, list[Mandate], str] | None:
    """If the sentence starts with a word from an existing watch's name, put that watch's source in its place.

    Return the rewritten context, the watches that match, and the sentence's clauses.
    """
    name = _LEADING_NAME.match(context.arguments)
    if not (name and (mandates := find_by_source_word(name[1], context.visible_mandates()))):
        return None
    spec = mandates[0].spec
    clauses = context.arguments[name.end() :]
    parts = (
        escape_mrkdwn(format_source(spec.source) if spec.reads_tool else quote_text(spec.source)),
        spec.listing,
        spec.using and f"using {quote_text(spec.using)}",
        clauses,
    )
    return replace(context, arguments=" ".join(filter(None, parts))), mandates, clauses


def offer_create_or_edit(context: CommandContext, mandates: list[Mandate], clauses: str) -> Rendered:
    """Ask whether the sender wants a new watch or an edit. Nothing changes until a button is pressed."""
    parse_sentence(context.arguments, context.now, context.profile.zone, user=context.command.user)
    first = mandates[0]
    edit_button = None
    if clauses and len(mandates) == 1:
        edit_button = command_button(f"Change #{first.id} instead", f"edit {first.id} {clauses}")
    if first.spec.source != first.spec.masked_source:  # a button's value would reveal the secret in the URL
        advice = "To add another watch, send the whole URL, since it contains a secret. Nothing is set up yet."
        return render(
            paragraph("That is the source of ", *watch_title(first), f". {advice}"),
            button_row(edit_button),
        )
    return render(
        paragraph("Do you mean one more watch on the source of ", *watch_title(first), "? Nothing is set up yet."),
        button_row(command_button("Set it up", context.arguments), edit_button),
    )
