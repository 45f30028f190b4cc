"""`/watch edit | give`: new terms for a watch, authorised anew."""

from collections import defaultdict

from bot import watches
from bot.commands import digest
from bot.commands.context import CommandContext
from bot.commands.notify import notify_owners
from bot.commands.validation import (
    authorise_watch,
    check_edit_button,
    check_model_available,
    check_risks,
    resolve_destination,
)
from bot.grammar import specs
from bot.grammar.parser import parse_edit
from bot.grammar.tokens import Token, tokenize
from bot.grammar.writer import format_redacted_sentence
from bot.revisions import first_visible_index
from bot.views.blocks import (
    Inline,
    Rendered,
    code_block,
    footnote,
    line,
    paragraph,
    render,
    rich_text,
    trusted_markup,
    user_mention,
)
from bot.views.watches import watch_titles
from shared.database import chunked
from shared.errors import UserError
from shared.jobs.outbox import MAX_SUMMARY_WATCHES, ControlAction
from shared.protocol.mandates import Mandate, Person
from shared.reading.ignore_rules import to_exact_rule
from shared.values import hash_of, is_user_id
from shared.watches import Spec, reads_same_part

_HISTORY_STAYS = (
    " is not checked again. What was found before this move stays with the old channel, "
    "and any exact ignore rules for that source are removed."
)


def handle_edit(context: CommandContext) -> Rendered:
    mandates, words = context.parse_watches_and_rest()
    if not words:
        return _render_as_sentence(mandates[0])
    changes = []
    for old in mandates:
        owner = context.services.workspace.fetch_profile(old.owner).person
        if owner.kind == "deactivated":
            raise UserError(f"The owner of #{old.id} has left. Take it over first, with `/watch give {old.id} to me`.")
        sentence = parse_edit(words, context.now, old.spec.zone, user=context.command.user)
        if context.command.pressed and (rules := sentence.clauses.get("ignore")):
            sentence.clauses["ignore"] = tuple(
                map(to_exact_rule, rules)
            )  # the first release's buttons do not say `exactly`
        spec = specs.edited_spec(sentence, old.spec, context.spec_context(old.owner))
        channel = resolve_destination(context, sentence.channel, old.owner) if sentence.channel else old.channel
        check_edit_button(context, old, spec, channel)
        if not old.spec.needs_model:
            check_model_available(context, spec)
        check_risks(context, spec, channel, old)
        changes.append((old, owner, spec, channel))
    return _apply_edits(context, changes, ["Changed "])


def handle_give(context: CommandContext) -> Rendered:
    mandates, words = context.parse_watches_and_rest()
    match [token for token in tokenize(words) if token != Token("word", "to")]:
        case [Token("mention", heir)] if is_user_id(heir):
            pass
        case [Token("word", me)] if me.lower() in ("me", "myself"):
            heir = context.command.user
        case _:
            raise UserError("Say who gets it, as in `/watch give 7 to @someone`, and pick the name from Slack's list.")
    workspace = context.services.workspace
    owner = workspace.fetch_profile(heir).person
    channels = {old.channel for old in mandates if old.channel != old.owner}
    if heir == context.command.user:
        theirs = set(context.channels)
    else:
        theirs = {channel for channel in channels if heir in workspace.members_of(channel)}
    for old in mandates:
        if old.channel != old.owner and old.channel not in theirs:
            raise UserError(f"<@{heir}> is not in <#{old.channel}>, where #{old.id} tells. Invite them there first.")
    changes = [(old, owner, old.spec, heir if old.channel == old.owner else old.channel) for old in mandates]
    return _apply_edits(context, changes, [user_mention(heir), " now owns "], confirm=len(changes) == 1)


def _apply_edits(
    context: CommandContext, changes: list[tuple[Mandate, Person, Spec, str]], done: list[Inline], confirm: bool = True
) -> Rendered:
    """Without `confirm`, each channel is only told who owns its watches now."""
    gate = context.services.gate
    db = context.services.db
    renewed: list[Mandate] = []
    replaced: list[Mandate] = []
    refused = []
    new_digests = []
    paused = False
    hidden: list[Mandate] = []
    try:
        for old, owner, spec, channel in changes:
            versions = [revision.mandate for revision in gate.get_revisions(old.id)]
            if _hides_history([*versions, old.model_copy(update={"channel": channel, "spec": spec})]):
                watches.prepare_move(db, old, context.now)
                spec = _without_earlier_rules(spec, versions)
            try:
                new = authorise_watch(context, old.id, owner, channel, spec, old)
            except UserError as problem:
                refused.append(line(f"#{old.id} stays as it was. ", *trusted_markup(str(problem))))
                continue
            renewed.append(new)
            replaced.append(old)
            hide = _hides_history([*versions[: new.version - 1], new])  # a repeated command finds `new` among them
            if hide:
                hidden.append(new)
            paused |= not watches.update_watch(db, new, context.now, confirm, hide)
            new_digests += digest.ensure_digest(context, new)
    finally:  # if the gate goes away half-way, the next try at `all` no longer finds those that were given
        _notify_old_owners(context, replaced, renewed)
        if not confirm:
            _announce_new_owner(context, renewed)
    next_step = "A paused watch is confirmed when it resumes." if paused else "The confirmation follows the next look."
    said = paragraph(*done, *watch_titles(renewed), f". {next_step}" if confirm else ".") if renewed else None
    left = paragraph("The earlier source of ", *watch_titles(hidden), _HISTORY_STAYS) if hidden else None
    return render(said, left, *new_digests[:45], rich_text(*refused[:25]))


def _hides_history(versions: list[Mandate]) -> bool:
    """Whether the last of these versions is a move after which the earlier history is hidden."""
    return len(versions) > 1 and first_visible_index(versions) == len(versions) - 1


def _without_earlier_rules(spec: Spec, versions: list[Mandate]) -> Spec:
    """An exact rule quotes a line of the source that it was made for, and a confirmation shows the rules."""
    earlier = {
        to_exact_rule(rule) for one in versions if not reads_same_part(one.spec, spec) for rule in one.spec.ignore
    }
    return spec.model_copy(update={"ignore": tuple(rule for rule in spec.ignore if rule not in earlier)})


def _notify_old_owners(context: CommandContext, replaced: list[Mandate], renewed: list[Mandate]) -> None:
    groups: defaultdict[tuple[ControlAction, str | None], list[Mandate]] = defaultdict(list)
    for old, new in zip(replaced, renewed, strict=True):
        if new.owner != old.owner:
            groups["gave", new.owner].append(old)
        elif new.channel != old.channel:
            groups["moved", new.channel].append(old)
        else:
            groups["edited", None].append(old)
    for (action, to), mandates in groups.items():
        notify_owners(context, mandates, action, to=to)


def _announce_new_owner(context: CommandContext, given: list[Mandate]) -> None:
    for channel in dict.fromkeys(one.channel for one in given):
        for some in chunked((one for one in given if one.channel == channel), MAX_SUMMARY_WATCHES):
            key = f"{watches.TRANSFER_KEY_PREFIX}{hash_of([[one.id, one.version] for one in some])[:32]}"
            watches.queue_summary(context.services.db, key, [one.id for one in some], context.now)


def _render_as_sentence(mandate: Mandate) -> Rendered:
    return render(
        rich_text(line(*watch_titles([mandate]), " is:"), code_block(format_redacted_sentence(mandate.spec))),
        footnote(
            f"Add what is to change, as in `/watch edit {mandate.id} every 10m`. "
            "`any change`, `no ping`, `no ignore`, `forever` and `then nothing` take a clause away, "
            'and `unignore "…"` one rule.'
        ),
    )
