"""`/watch try | memory`, and the model's reading of a sentence beyond the grammar."""

import re
from functools import reduce
from zoneinfo import ZoneInfo

from sqlmodel import col, select

from bot import terms
from bot.commands.authorising import check_model
from bot.commands.context import Context
from bot.commands.telling import tell_owners
from bot.drawing.blocks import Drawn, reply
from bot.drawing.judgement import draw_memory, draw_reading, draw_trial
from bot.errands import run_errand
from bot.revisions import source_start
from bot.sentences.markup import as_typed
from bot.sentences.parser import Sentence, parse, parse_edit
from bot.sentences.writer import write, write_shown
from shared.addresses import without_secrets
from shared.changes import Memory
from shared.errands import Translation, Trial, TrialResult, Words, has_model
from shared.errors import Problem
from shared.memory import gist, recall, revise, with_example
from shared.tables import ChangeRow

NO_READING = "The model found no reading of that in my grammar. `/watch help` shows what I can do."

_QUERY = re.compile(r"(?<=\S)\?[^\s<>|\"“”?=]{1,200}=[^\s<>|\"“”]*")
_SCHEME = re.compile(r"https?://", re.IGNORECASE)
_ADDRESS = re.compile(  # up to a query that _QUERY has replaced
    r"(?:https?://|(?<![\w.:@/-])(?!mailto:)(?:[\w.:@-]{1,260}[/?]|[\w.-]{1,64}:[^\s@]{1,200}@))"
    r"(?:(?!\?query=[0-9])[^\s<>|\"“”])*",
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\?query=[0-9]+|https://hidden\.example/address[0-9]+")


def try_(context: Context) -> None:
    mandate, words = context.watch_and_rest()
    spec = mandate.spec
    if spec.runs:
        raise Problem(f"#{mandate.id} runs cards as tasks, and has no rule to try. `/task list` shows its tasks.")
    if words:
        sentence = parse_edit(words, context.now, spec.zone, user=context.command.user)
        if sentence.sources or sentence.act or sentence.channel or set(sentence.clauses) - {"rule", "condition"}:
            raise Problem(f'Only `if` and `when` can be tried, as in `/watch try {mandate.id} if "it is urgent"`.')
        spec = spec.model_copy(update=sentence.clauses)
    by_teammate = context.command.user != mandate.owner
    if spec.judged and not mandate.spec.judged and by_teammate and context.services.audiences.private([mandate]):
        raise Problem(
            f"#{mandate.id} reads a private source and uses no model. "
            f"Only its owner, <@{mandate.owner}>, can send its changes to one."
        )
    check_model(context, spec)
    since = source_start(context.services.gate, mandate)
    trial = Trial(user=context.command.user, watch=mandate.id, spec=spec, since=since)
    slower, db = spec.judged and terms.too_often(spec.schedule), context.services.db
    context.answer_later(lambda: draw_trial(mandate, spec, words, slower, run_errand(db, trial, TrialResult)))


def memory(context: Context) -> Drawn:
    (mandate, words), db = context.watch_and_rest(), context.services.db
    if not words:
        with db.read() as session:
            return draw_memory(mandate, recall(session, mandate.id))
    if words.lower() == "clear":
        tell_owners(context, [mandate], "cleared")
        with db.write() as session:
            revise(session, mandate.id, lambda _: Memory())
        return reply(f"Watch #{mandate.id} remembers nothing now. Its place in the source is as it was.")
    if not (said := re.fullmatch(r"(not )?useful((?: [0-9]{1,9}){1,10})", words)):  # what an alert's buttons send
        raise Problem(f"Write `/watch memory {mandate.id}` to see it, or `/watch memory {mandate.id} clear`.")
    meant = select(ChangeRow).where(ChangeRow.watch_id == mandate.id, col(ChangeRow.id).in_(map(int, said[2].split())))
    if start := source_start(context.services.gate, mandate):
        meant = meant.where(ChangeRow.at > start)
    with db.write() as session:
        changes = [gist(row.change) for row in session.exec(meant)]
        revise(
            session,
            mandate.id,
            lambda old: reduce(lambda so_far, one: with_example(so_far, one, not said[1]), changes, old),
        )
    if not changes:
        raise Problem("That change is no longer stored, or is from a source that the watch no longer reads.")
    return reply(f"Noted as an example for the model. `/watch memory {mandate.id}` shows them all.")


def offer_reading(context: Context) -> bool:
    """False where there is no model to ask. A reading sets up nothing until its button is pressed."""
    db, zone, user = context.services.db, context.profile.zone, context.command.user
    if not has_model(db):
        return False
    masked, hidden = _without_keys(context.words)
    asked = Translation(user=user, text=masked, today=f"{context.now.astimezone(ZoneInfo(zone)):%A %Y-%m-%d}")

    def reading() -> Drawn:
        text = run_errand(db, asked, Words).text.strip().removeprefix("/watch")
        text = _PLACEHOLDER.sub(lambda found: hidden.get(found[0], found[0]), text)
        try:
            sentence = parse(text, context.now, zone, user=user)
            [spec] = [terms.new_spec(sentence, source, zone, context.asker()) for source in sentence.sources]
        except (Problem, ValueError):
            raise Problem(NO_READING) from None
        if not _only_what_was_typed(sentence, context.words):
            raise Problem(NO_READING)
        return draw_reading(write(spec, sentence.channel), write_shown(spec, sentence.channel))

    context.answer_later(reading)
    return True


def _without_keys(words: str) -> tuple[str, dict[str, str]]:
    """The words with a placeholder for each query and each address with a secret, and what those stand for."""
    placeholders: dict[str, str] = {}

    def hide_query(query: re.Match[str]) -> str:
        return placeholders.setdefault(query[0], f"?query={len(placeholders)}")

    def hide_address(address: re.Match[str]) -> str:
        url = address[0] if _SCHEME.match(address[0]) else f"https://{address[0]}"
        if without_secrets(url) == url:
            return address[0]
        return placeholders.setdefault(address[0], f"https://hidden.example/address{len(placeholders)}")

    masked = _ADDRESS.sub(hide_address, _QUERY.sub(hide_query, words))
    return masked, {placeholder: original for original, placeholder in placeholders.items()}


def _only_what_was_typed(sentence: Sentence, words: str) -> bool:
    """The model may name no source, place, person or connection of its own."""
    typed = f"{words} {as_typed(words)}".lower()
    places = [re.sub(r"^(https?://|github:|mail:)", "", source).rstrip("/") for source in sentence.sources]
    others = [sentence.act and sentence.act.target, sentence.clauses.get("using"), sentence.channel]
    wanted = [rf"(?<![\w.-]){re.escape(one.lower())}" for one in (*places, *others) if one and one != "me"]
    wanted += [f"[@!^]{one.lower()}" for one in sentence.clauses.get("ping", ())]
    # Whole, since example.co is a part of example.com. In ASCII, since some scripts put no space beside an address.
    return all(re.search(rf"{one}(?![\w-]|\.\w)", typed, re.ASCII) for one in wanted)
