"""`/watch edit | give`: new terms for a watch, authorised anew."""

from collections import defaultdict

from bot import terms, watches
from bot.commands import buttons, digest
from bot.commands.authorising import authorise, check_model, check_wise, destination
from bot.commands.context import Context
from bot.commands.telling import tell_owners
from bot.digests.batches import batches
from bot.drawing.blocks import Drawn, Part, body, drawn, footnote, line, prose, say, user, verbatim
from bot.drawing.watches import titles
from bot.revisions import first_visible
from bot.sentences.parser import parse_edit
from bot.sentences.tokens import Token, tokenize
from bot.sentences.writer import write_shown
from shared.errors import Problem
from shared.ignore_rules import exact
from shared.mandates import Mandate, Person
from shared.outbox import MOST_SUMMED_UP, Steering
from shared.values import digest_of
from shared.watches import Spec, same_part

_HISTORY_STAYS = (
    " is not checked again. What was found before this move stays with the old channel, "
    "and any exact ignore rules for that source are removed."
)


def edit(context: Context) -> Drawn:
    mandates, words = context.watches()
    if not words:
        return _as_sentence(mandates[0])
    changes = []
    for old in mandates:
        owner = context.services.workspace.profile(old.owner).person
        if owner.kind == "deactivated":
            raise Problem(f"The owner of #{old.id} has left. Take it over first, with `/watch give {old.id} to me`.")
        sentence = parse_edit(words, context.now, old.spec.zone, user=context.command.user)
        if context.command.pressed and (rules := sentence.clauses.get("ignore")):
            sentence.clauses["ignore"] = tuple(map(exact, rules))  # the first release's buttons do not say `exactly`
        spec = terms.edited_spec(sentence, old.spec, context.asker(old.owner))
        channel = destination(context, sentence.channel, old.owner) if sentence.channel else old.channel
        buttons.check_edit(context, old, spec, channel)
        if not old.spec.judged:
            check_model(context, spec)
        check_wise(context, spec, channel, old)
        changes.append((old, owner, spec, channel))
    return _renew(context, changes, ["Changed "])


def give(context: Context) -> Drawn:
    mandates, words = context.watches()
    match [token for token in tokenize(words) if token != Token("word", "to")]:
        case [Token("mention", heir)] if heir[0] in "UW":
            pass
        case [Token("word", me)] if me.lower() in ("me", "myself"):
            heir = context.command.user
        case _:
            raise Problem("Say who gets it, as in `/watch give 7 to @someone`, and pick the name from Slack's list.")
    workspace = context.services.workspace
    owner = workspace.profile(heir).person
    channels = {old.channel for old in mandates if old.channel != old.owner}
    if heir == context.command.user:
        theirs = set(context.channels)
    else:
        theirs = {channel for channel in channels if heir in workspace.members_of(channel)}
    for old in mandates:
        if old.channel != old.owner and old.channel not in theirs:
            raise Problem(f"<@{heir}> is not in <#{old.channel}>, where #{old.id} tells. Invite them there first.")
    changes = [(old, owner, old.spec, heir if old.channel == old.owner else old.channel) for old in mandates]
    return _renew(context, changes, [user(heir), " now owns "], confirm=len(changes) == 1)


def _renew(
    context: Context, changes: list[tuple[Mandate, Person, Spec, str]], done: list[Part], confirm: bool = True
) -> Drawn:
    """Without `confirm`, each channel is only told who owns its watches now."""
    gate, db = context.services.gate, context.services.db
    renewed: list[Mandate] = []
    replaced: list[Mandate] = []
    refused, paused = [], False
    hidden: list[Mandate] = []
    try:
        for old, owner, spec, channel in changes:
            versions = [revision.mandate for revision in gate.revisions(old.id)]
            if _hides_history([*versions, old.model_copy(update={"channel": channel, "spec": spec})]):
                watches.prepare_move(db, old, context.now)
                spec = _without_earlier_rules(spec, versions)
            try:
                new = authorise(context, old.id, owner, channel, spec, old)
            except Problem as problem:
                refused.append(line(f"#{old.id} stays as it was. ", *prose(str(problem))))
                continue
            renewed.append(new)
            replaced.append(old)
            hide = _hides_history([*versions[: new.version - 1], new])  # a repeated command finds `new` among them
            if hide:
                hidden.append(new)
            paused |= not watches.edit(db, new, context.now, confirm, hide)
    finally:  # if the gate goes away half-way, the next try at `all` no longer finds those that were given
        _tell_old_owners(context, replaced, renewed)
        if not confirm:
            _tell_of_new_owner(context, renewed)
    next_step = "A paused watch is confirmed when it resumes." if paused else "The confirmation follows the next look."
    said = say(*done, *titles(renewed), f". {next_step}" if confirm else ".") if renewed else None
    left = say("The earlier source of ", *titles(hidden), _HISTORY_STAYS) if hidden else None
    return drawn(said, left, *digest.provide(context, renewed)[:45], body(*refused[:25]))


def _hides_history(versions: list[Mandate]) -> bool:
    """Whether the last of these versions is a move after which the earlier history is hidden."""
    return len(versions) > 1 and first_visible(versions) == len(versions) - 1


def _without_earlier_rules(spec: Spec, versions: list[Mandate]) -> Spec:
    """An exact rule quotes a line of the source that it was made for, and a confirmation shows the rules."""
    earlier = {exact(rule) for one in versions if not same_part(one.spec, spec) for rule in one.spec.ignore}
    return spec.model_copy(update={"ignore": tuple(rule for rule in spec.ignore if rule not in earlier)})


def _tell_old_owners(context: Context, replaced: list[Mandate], renewed: list[Mandate]) -> None:
    groups: defaultdict[tuple[Steering, str | None], list[Mandate]] = defaultdict(list)
    for old, new in zip(replaced, renewed, strict=True):
        if new.owner != old.owner:
            groups["gave", new.owner].append(old)
        elif new.channel != old.channel:
            groups["moved", new.channel].append(old)
        else:
            groups["edited", None].append(old)
    for (action, to), mandates in groups.items():
        tell_owners(context, mandates, action, to=to)


def _tell_of_new_owner(context: Context, given: list[Mandate]) -> None:
    for channel in dict.fromkeys(one.channel for one in given):
        for some in batches((one for one in given if one.channel == channel), MOST_SUMMED_UP):
            key = f"{watches.GIVEN}{digest_of([[one.id, one.version] for one in some])[:32]}"
            watches.sum_up(context.services.db, key, [one.id for one in some], context.now)


def _as_sentence(mandate: Mandate) -> Drawn:
    return drawn(
        body(line(*titles([mandate]), " is:"), verbatim(write_shown(mandate.spec))),
        footnote(
            f"Add what is to change, as in `/watch edit {mandate.id} every 10m`. "
            "`any change`, `no ping`, `no ignore`, `forever` and `then nothing` take a clause away, "
            'and `unignore "…"` one rule.'
        ),
    )
