"""`/watch edit | give`: change a watch or its owner. The gate authorises each change as a new mandate version."""

from collections import defaultdict

from bot import watches
from bot.commands import digest
from bot.commands.context import CommandContext
from bot.commands.create import tools_hint
from bot.commands.notify import notify_owners
from bot.commands.validation import (
    authorise_watch,
    check_edit_button,
    check_model_available,
    check_risks,
    resolve_destination,
)
from bot.grammar import specs, tools
from bot.grammar.parser import parse_edit
from bot.grammar.tokens import Token, tokenize
from bot.grammar.writer import format_redacted_sentence
from bot.revisions import first_visible_index
from bot.views.blocks import (
    Inline,
    Json,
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

_HIDDEN_HISTORY_NOTE = (
    " is not checked again. What was found before this move stays with the old channel, "
    "and any exact ignore rules for that source are removed."
)


def handle_edit(context: CommandContext) -> Rendered:
    mandates, words = context.parse_watches_and_rest()
    if not words:
        return _render_as_sentence(mandates[0])
    words = tools.add_tool_scheme(words, context.spec_context().tool_connections())
    changes = []
    for old in mandates:
        owner = context.services.workspace.fetch_profile(old.owner).person
        if owner.kind == "deactivated":
            raise UserError(f"The owner of #{old.id} has left. Take it over first, with `/watch give {old.id} to me`.")
        tools.reject_bare_argument(words, old.spec)
        sentence = parse_edit(words, context.now, old.spec.zone, user=context.command.user)
        if context.command.pressed and (rules := sentence.clauses.get("ignore")):
            # A button's rule is always exact, but buttons posted by the first release do not say `exactly`.
            sentence.clauses["ignore"] = tuple(map(to_exact_rule, rules))
        spec = specs.edited_spec(sentence, old.spec, context.spec_context(old.owner))
        channel = resolve_destination(context, sentence.channel, old.owner) if sentence.channel else old.channel
        check_edit_button(context, old, spec, channel)
        if not old.spec.needs_model or (spec.then and spec.then.written and spec.then != old.spec.then):
            check_model_available(context, spec)
        check_risks(context, spec, channel, old)
        changes.append((old, owner, spec, channel))
    return _apply_edits(context, changes, ["Changed "], hint=tools_hint(context, sentence))


def handle_give(context: CommandContext) -> Rendered:
    mandates, words = context.parse_watches_and_rest()
    match [token for token in tokenize(words) if token != Token("word", "to")]:
        case [Token("mention", recipient)] if is_user_id(recipient):
            pass
        case [Token("word", me)] if me.lower() in ("me", "myself"):
            recipient = context.command.user
        case _:
            raise UserError("Say who gets it, as in `/watch give 7 to @someone`, and pick the name from Slack's list.")
    workspace = context.services.workspace
    owner = workspace.fetch_profile(recipient).person
    channels = {old.channel for old in mandates if old.channel != old.owner}
    if recipient == context.command.user:
        recipient_channels = set(context.channels)
    else:
        recipient_channels = {channel for channel in channels if recipient in workspace.members_of(channel)}
    for old in mandates:
        if old.channel != old.owner and old.channel not in recipient_channels:
            raise UserError(
                f"<@{recipient}> is not in <#{old.channel}>, where #{old.id} posts. Invite them there first."
            )
    changes = [(old, owner, old.spec, recipient if old.channel == old.owner else old.channel) for old in mandates]
    return _apply_edits(context, changes, [user_mention(recipient), " now owns "], confirm=len(changes) == 1)


def _apply_edits(
    context: CommandContext,
    changes: list[tuple[Mandate, Person, Spec, str]],
    prefix: list[Inline],
    confirm: bool = True,
    hint: Json | None = None,
) -> Rendered:
    """Apply each change, given as (old mandate, owner, spec, channel).

    Without `confirm`, the watches post no confirmations, and each channel gets one summary that names the new owner.
    """
    gate = context.services.gate
    db = context.services.db
    updated: list[Mandate] = []
    replaced: list[Mandate] = []
    refused = []
    new_digests = []
    any_paused = False
    hidden: list[Mandate] = []
    try:
        for old, owner, spec, channel in changes:
            versions = [revision.mandate for revision in gate.get_revisions(old.id)]
            if _hides_history([*versions, old.model_copy(update={"channel": channel, "spec": spec})]):
                watches.prepare_move(db, old, context.now)
                spec = _without_earlier_rules(spec, versions)
            try:
                new = authorise_watch(context, old.id, owner, channel, spec, old)
            except UserError as error:
                refused.append(line(f"#{old.id} was not changed. ", *trusted_markup(str(error))))
                continue
            updated.append(new)
            replaced.append(old)
            hide = _hides_history([*versions[: new.version - 1], new])  # a repeated command finds `new` among them
            if hide:
                hidden.append(new)
            any_paused |= not watches.update_watch(db, new, context.now, confirm, hide)
            new_digests += digest.ensure_digest(context, new)
    finally:
        # Notify even if the gate fails partway: a retry with `all` no longer finds the watches already given away.
        _notify_old_owners(context, replaced, updated)
        if not confirm:
            _announce_new_owner(context, updated)
    next_step = (
        "A paused watch is confirmed when it resumes." if any_paused else "A confirmation follows after the next check."
    )
    ending = f". {next_step}" if confirm else "."
    summary = paragraph(*prefix, *watch_titles(updated), ending) if updated else None
    history_note = paragraph("The earlier source of ", *watch_titles(hidden), _HIDDEN_HISTORY_NOTE) if hidden else None
    return render(summary, hint if updated else None, history_note, *new_digests[:45], rich_text(*refused[:25]))


def _hides_history(versions: list[Mandate]) -> bool:
    """Return whether the last of these versions is a move that hides the earlier history."""
    return len(versions) > 1 and first_visible_index(versions) == len(versions) - 1


def _without_earlier_rules(spec: Spec, versions: list[Mandate]) -> Spec:
    """Drop the exact ignore rules of earlier sources. They quote those sources, and the confirmation shows them."""
    earlier_rules = {
        to_exact_rule(rule)
        for mandate in versions
        if not reads_same_part(mandate.spec, spec)
        for rule in mandate.spec.ignore
    }
    return spec.model_copy(update={"ignore": tuple(rule for rule in spec.ignore if rule not in earlier_rules)})


def _notify_old_owners(context: CommandContext, replaced: list[Mandate], updated: list[Mandate]) -> None:
    groups: defaultdict[tuple[ControlAction, str | None], list[Mandate]] = defaultdict(list)
    for old, new in zip(replaced, updated, strict=True):
        if new.owner != old.owner:
            groups["gave", new.owner].append(old)
        elif new.channel != old.channel:
            groups["moved", new.channel].append(old)
        else:
            groups["edited", None].append(old)
    for (action, to), mandates in groups.items():
        notify_owners(context, mandates, action, to=to)


def _announce_new_owner(context: CommandContext, transferred: list[Mandate]) -> None:
    for channel in dict.fromkeys(mandate.channel for mandate in transferred):
        for chunk in chunked((mandate for mandate in transferred if mandate.channel == channel), MAX_SUMMARY_WATCHES):
            key = f"{watches.TRANSFER_KEY_PREFIX}{hash_of([[mandate.id, mandate.version] for mandate in chunk])[:32]}"
            watches.queue_summary(context.services.db, key, [mandate.id for mandate in chunk], context.now)


def _render_as_sentence(mandate: Mandate) -> Rendered:
    return render(
        rich_text(line(*watch_titles([mandate]), " is:"), code_block(format_redacted_sentence(mandate.spec))),
        footnote(
            f"Add what you want to change, as in `/watch edit {mandate.id} every 10m`. "
            "`any change`, `no ping`, `no ignore`, `no where`, `forever` and `then nothing` remove a clause, "
            'and `unignore "…"` removes one rule.'
        ),
    )
