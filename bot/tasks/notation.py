"""The lines in which a contract is written, each read as the same part of a watch would be."""

import re
from collections.abc import Sequence
from typing import cast

from pydantic import ValidationError

from bot import terms
from bot.sentences.reader import NoMatch
from bot.sentences.sentence import ActionClause, ActionVerb, Sentence
from bot.sentences.sources import EMAIL_ADDRESS, normalise_source
from bot.terms import SpecContext
from shared.actions import ACTION_TYPES
from shared.config import ALWAYS_FORBIDDEN
from shared.connections import Connection
from shared.contracts import AllowedAction, AllowedSource, Criterion
from shared.errors import UserError
from shared.watches import TASK_SOURCE, Spec, host_of

EMAIL_ME_PATTERN = re.compile(r"(?:then )?(?:e-?)?mail (?:to )?(?:me|myself)", re.I)

_ACTION_PATTERNS = {
    "call": r"call (\S+)",
    "post": r"post (?:(?:in|to|on) )?(#[\w.-]+)",
    "email": rf"(?:e-?)?mail (?:to )?({EMAIL_ADDRESS})",
    "reply": r"reply (?:(?:in|to|on) )?(.+)",
    "comment": r"comment (?:(?:on|in) )?(.+)",
    "update": r"update (.+)",
}
_QUOTED = re.compile(r'["“„«]([^"“”„«»]+)["”“»]')


def _parse_readable(line: str, asker: SpecContext) -> AllowedSource:
    spec = _parse_source(line, asker)
    if spec.using:
        reader = _get_connection(spec.using, spec.integration or "http", asker)
        reader.check_can_read(spec.using, spec)
        if reader.only is not None:  # a host's root may be outside it
            return AllowedSource(source=spec.source, using=spec.using)
    return AllowedSource(source=spec.source if spec.integration else _root_url(spec.source), using=spec.using)


def _parse_action(line: str, asker: SpecContext) -> AllowedAction:
    if EMAIL_ME_PATTERN.fullmatch(line):
        raise UserError(
            "I need your address." if asker.usable_connections("mail") else "No mail connection is open to you."
        )
    for verb, pattern in _ACTION_PATTERNS.items():
        if found := re.fullmatch(f"(?:then )?{pattern}", line, re.I):
            if verb in ("call", "post", "email"):
                target = _match_connection_name(found[1], asker) if verb == "call" else found[1]
                then = terms.new_spec(
                    Sentence(act=ActionClause(cast(ActionVerb, verb), target)), TASK_SOURCE, "UTC", asker
                ).then
            else:
                then = _parse_source(found[1], asker, ActionClause(cast(ActionVerb, verb))).then
            assert then
            _check_action_possible(then, asker)
            return then
    raise UserError(
        "That is not an action. Write `call NAME`, `post in #channel`, `email ADDRESS`, `reply in mail:NAME`, "
        "`comment on SOURCE` or `update SOURCE`."
    )


def _parse_criterion(
    line: str, reads: Sequence[AllowedSource], actions: Sequence[AllowedAction], asker: SpecContext
) -> Criterion:
    found = re.fullmatch(r"(?:(artifact|read|effect|review) ?: ?)?(.*)", line, re.I)
    assert found
    kind, subject, words = (found[1] or "review").lower(), found[2], []
    if kind == "artifact":
        subject, _, rest = subject.partition(" with ")
        words = _QUOTED.findall(rest) or [word.strip() for word in rest.split(",") if word.strip()]
    elif kind == "read":
        subject = _parse_source(subject, asker).source
        if not any(re.match(rf"{re.escape(one.source.rstrip('/'))}($|[/#?])", subject) for one in reads):
            raise UserError("That is not among what the task may read.")
    elif kind == "effect":
        subject = re.sub("^(e-)?mail$", "email", subject.lower().partition(" ")[0])
        if subject not in [then.action for then in actions]:
            raise UserError("That is not the first word of an action that the task may propose.")
    try:
        return Criterion.model_validate({"kind": kind, "subject": subject.strip(' "“”'), "words": words})
    except ValidationError:
        raise UserError("A check needs from 1 to 500 characters, and names ten words at most.") from None


def _parse_source(line: str, asker: SpecContext, act: ActionClause | None = None) -> Spec:
    typed, *using = re.split(" using ", line, maxsplit=1, flags=re.I)
    try:
        if " " in typed and not typed.lower().startswith("mail:"):
            raise NoMatch
        source = normalise_source(typed.replace('"', "").strip("<>,;"))
    except NoMatch:
        raise UserError(
            "That is not one source. Write a host, `github:OWNER/REPO`, `mail:NAME` or a Notion link."
        ) from None
    clauses = {"using": _match_connection_name(using[0], asker)} if using else {}
    return terms.new_spec(Sentence(clauses=clauses, act=act), source, "UTC", asker)


def _root_url(url: str) -> str:
    return f"{url.partition('://')[0]}://{host_of(url)}/"


def _match_connection_name(typed: str, asker: SpecContext) -> str:
    for name in sorted(asker.config.connections, key=lambda name: name != typed):
        if name.lower() == typed.lower():
            return name
    raise UserError("No connection of that name is open to you.")


def _get_connection(name: str, kind: str, asker: SpecContext) -> Connection:
    if found := asker.usable_connections(kind).get(name):
        return found
    raise UserError(f"No connection “{name}” of kind {kind} is open to you.")


def _check_action_possible(then: AllowedAction, asker: SpecContext) -> None:
    """What the gate would refuse is better left out of a draft. It has the last word when the task is started."""
    kind = "http" if then.action == "call" else asker.config.connections[then.connection].kind
    writer = _get_connection(then.connection, kind, asker)
    able = [one for one in ACTION_TYPES if (one.verb, one.connection_kind) == (then.action, kind)]
    able = [one for one in able if one.effect(writer) not in (*ALWAYS_FORBIDDEN, *asker.config.policy.forbidden)]
    if not able:
        raise UserError(f"What this would do through the connection “{then.connection}” is forbidden.")
    if not writer.approvers:
        raise UserError(f"The connection “{then.connection}” names no approvers, so it cannot write.")
    if then.target:
        writer.check_target(then.connection, then.target)
    try:
        able[0].check_connection(writer)
    except UserError as problem:
        raise UserError(f"The connection “{then.connection}” cannot do this: {problem}") from None
