"""`/watch SOURCE …`: from a sentence to a mandate and a watch."""

from bot import terms, watches
from bot.commands import digest
from bot.commands.authorising import authorise_watch, check_model_available, check_risks, resolve_destination
from bot.commands.context import CommandContext
from bot.drawing.blocks import Rendered, line, render, rich_text, trusted_markup
from bot.sentences.parser import parse_sentence
from shared.errors import UserError


def handle_create(context: CommandContext) -> Rendered | None:
    """The answer is the confirmation, which comes with the first check."""
    person, zone, db = context.profile.person, context.profile.zone, context.services.db
    sentence = parse_sentence(context.arguments, context.now, zone, user=person.id)
    specs = [terms.new_spec(sentence, source, zone, context.spec_context()) for source in sentence.sources]
    channel = resolve_destination(context, sentence.channel or context.command.channel, person.id)
    for spec in {spec.integration: spec for spec in specs}.values():
        check_model_available(context, spec)
        check_risks(context, spec, channel)
    made, refused, said = [], [], []
    for index, spec in enumerate(specs):
        try:
            mandate = authorise_watch(context, index, person, channel, spec)
        except UserError as problem:
            refused.append((spec.masked_source, problem))
            continue
        said += digest.ensure_digests(context, [mandate])
        watches.create_watch(db, mandate, context.now, confirm=len(specs) == 1)
        made.append(mandate.id)
    if not made:
        raise refused[0][1]
    if len(specs) > 1:
        watches.queue_summary(db, f"summary:{made[0]}", made, context.now)
    said.append(rich_text(*(line(f"No watch on {source}: ", *trusted_markup(str(why))) for source, why in refused)))
    return render(*said) if any(said) else None
