"""`/watch SOURCE …`: from a sentence to a mandate and a watch."""

from bot import terms, watches
from bot.commands import digest
from bot.commands.authorising import authorise, check_model, check_wise, destination
from bot.commands.context import Context
from bot.drawing.blocks import Drawn, body, drawn, line, prose
from bot.sentences.parser import parse
from shared.errors import Problem


def create(context: Context) -> Drawn | None:
    """The answer is the confirmation, which comes with the first check."""
    person, zone, db = context.profile.person, context.profile.zone, context.services.db
    sentence = parse(context.words, context.now, zone, user=person.id)
    specs = [terms.new_spec(sentence, source, zone, context.asker()) for source in sentence.sources]
    channel = destination(context, sentence.channel or context.command.channel, person.id)
    for spec in {spec.service: spec for spec in specs}.values():
        check_model(context, spec)
        check_wise(context, spec, channel)
    made, refused, said = [], [], []
    for index, spec in enumerate(specs):
        try:
            mandate = authorise(context, index, person, channel, spec)
        except Problem as problem:
            refused.append((spec.shown_source, problem))
            continue
        said += digest.provide(context, [mandate])
        watches.start(db, mandate, context.now, confirm=len(specs) == 1)
        made.append(mandate.id)
    if not made:
        raise refused[0][1]
    if len(specs) > 1:
        watches.sum_up(db, f"summary:{made[0]}", made, context.now)
    said.append(body(*(line(f"No watch on {source}: ", *prose(str(why))) for source, why in refused)))
    return drawn(*said) if any(said) else None
