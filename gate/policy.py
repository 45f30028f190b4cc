"""The policy: who may request which actions, and who may approve them. This module does no I/O."""

from pydantic import ValidationError

from gate import tool_policy
from shared.actions import ACTION_TYPES, Action, StandingPermission
from shared.config import ALWAYS_FORBIDDEN, Config
from shared.errors import UserError
from shared.interfaces.action import MAX_ACTION_LENGTH
from shared.interfaces.connection import StandingLimits
from shared.protocol.mandates import MandateSettings, Person
from shared.protocol.proposals import MAX_CARD_LENGTH, Evidence, Proposal, context_length
from shared.registry import Connection, can_read_through, connection_kind_for, integration_of, is_known_source
from shared.text import did_you_mean, shorten
from shared.tools.action import ToolCall
from shared.watches import TASK_SOURCE, AllowedAction, Spec

ACTION_TOO_LONG = f"What it would send is longer than the limit of {MAX_ACTION_LENGTH:,} characters."

NON_MEMBER_LABELS = {
    "guest": "Guests",
    "external": "Members of other organisations",
    "deactivated": "Deactivated accounts",
    "bot": "Bots",
}


def check_watch_allowed(config: Config, settings: MandateSettings, owner: Person, by: Person) -> None:
    """Refuse a watch that could never be allowed."""
    if owner.kind in ("external", "deactivated", "bot"):
        raise UserError(f"{NON_MEMBER_LABELS[owner.kind]} cannot own a watch.")
    spec = settings.spec
    contract = settings.spec.contract
    if (contract is not None) != (spec.source == TASK_SOURCE or spec.runs_tasks):
        raise UserError("Tasks, and watches that run them, need a contract; nothing else has one.")
    try:
        task_sources = [Spec(source=read.source, using=read.using) for read in contract.reads] if contract else []
    except ValidationError:
        raise UserError("The contract names something to read that is not a source.") from None
    for source_spec in (spec, *task_sources):
        _check_source(config, source_spec, owner, by)
    for then in spec.allowed_actions:
        _check_then(config, then, settings, owner, by)


def _check_source(config: Config, spec: Spec, *people: Person) -> None:
    if not is_known_source(spec.source):
        raise UserError(f"“{shorten(spec.source, 80)}” is not a source.")
    if spec.using is None:
        if spec.reads_tool:
            raise UserError("A tool is read through its connection, and this watch names none.")
        if integration := integration_of(spec.source):
            raise UserError(
                f"This needs a connection of kind {integration.kind}. The operator adds one in watchgate.toml."
            )
        return
    for person in people:
        connection = _usable_connection(config, spec.using, person)
    if not can_read_through(connection, spec.source):
        needed = "with tools" if spec.reads_tool else f"of kind {connection_kind_for(spec.source)}"
        raise UserError(f"The connection “{spec.using}” is of kind {connection.kind}, and this needs one {needed}.")
    connection.check_can_read(spec.using, spec)


def _check_then(config: Config, then: AllowedAction, settings: MandateSettings, owner: Person, by: Person) -> None:
    """Refuse an action that the connection cannot perform, or that could never get enough approvals."""
    _usable_connection(config, then.connection, by)
    connection = _usable_connection(config, then.connection, owner)
    action = _sample_action(config, connection, then)
    _writable_connection(config, then.connection, action, owner, then.target)
    try:
        action.check_connection(connection)
    except UserError as error:
        raise UserError(f"The connection “{then.connection}” could never be used for this: {error}") from None
    voters = allowed_approvers(connection, settings.owner, by.id)
    if len(voters) < connection.quorum or (voters == [owner.id] and owner.kind != "member"):
        raise UserError(
            f"The connection “{then.connection}” needs {connection.quorum} to approve, and too few of its approvers "
            "could vote on this watch. Ask the operator to add one."
        )
    if settings.channel == settings.owner and (settings.owner not in voters or connection.quorum > 1):
        raise UserError(
            f"The approvers of “{then.connection}” cannot see your direct messages. Set this watch up in a channel."
        )


def _sample_action(config: Config, connection: Connection, then: AllowedAction) -> Action:
    """Return an action of the kind that `then` allows, without parameters. Prefer one whose effect is permitted."""
    if then.tool or then.arguments or then.written:
        tool_policy.check_tool_clause(connection, then)
        return ToolCall(connection=then.connection, tool=then.tool or "")
    candidates = [
        action.without_parameters()
        for action in ACTION_TYPES
        if (action.verb, action.connection_kind) == (then.action, connection.kind)
    ]
    if not candidates:
        raise UserError(f"The connection “{then.connection}” is of kind {connection.kind}, and cannot {then.action}.")
    return min(candidates, key=lambda candidate: _is_forbidden(config, candidate.effect(connection)))


def check_within_mandate(spec: Spec, action: Action) -> None:
    """Refuse an action that the watch or task was not set up with."""
    if any(_matches_clause(then, action) for then in spec.allowed_actions):
        return
    if isinstance(action, ToolCall):
        raise UserError(f"This call of {action.title} is outside this {spec.noun}'s mandate.")
    where = f" to {action.target}" if action.target else ""
    raise UserError(f"“{action.type}” through “{action.connection}”{where} is outside this {spec.noun}'s mandate.")


def check_draft_within_mandate(spec: Spec, action: Action) -> None:
    """Like `check_within_mandate`, for an action that comes from the worker, and that no person has edited."""
    check_within_mandate(spec, action)
    if isinstance(action, ToolCall):
        tool_policy.check_drafted_arguments(spec, action)


def _matches_clause(then: AllowedAction, action: Action) -> bool:
    requested = (action.verb, action.connection, action.target, getattr(action, "external", False))
    if requested != (then.action, then.connection, then.target, then.external):
        return False
    return tool_policy.matches_clause(then, action) if isinstance(action, ToolCall) else then.tool is None


def standing_limits(connection: Connection, then: AllowedAction | None) -> StandingLimits | None:
    """Return the limits of a standing permission for this action, or None if the connection allows none."""
    return connection.standing_limits(then) if then else None


def prepare_action(config: Config, action: Action, owner: Person) -> Action:
    """Return the action as it is recorded, with all that follows from its connection's settings."""
    return action.prepare(_fitting_connection(config, action.connection, action, owner))


def effect_of(config: Config, action: Action, owner: Person) -> str:
    return action.effect(_fitting_connection(config, action.connection, action, owner))


def check_action(config: Config, action: Action, owner: Person) -> Connection:
    """Return the action's connection. Raise UserError if the policy does not allow the action."""
    connection = _writable_connection(config, action.connection, action, owner, action.target)
    action.check_parameters(connection)
    if isinstance(action, StandingPermission) and connection.standing is None and action.board is None:
        raise UserError(f"The connection “{action.connection}” does not allow standing permissions.")
    return connection


def check_still_allowed(config: Config, proposal: Proposal, owner: Person) -> Connection:
    """Check a proposal against the current policy, which may have changed since the card was posted."""
    action = proposal.action
    connection = check_action(config, action, owner)
    if (action.destination(connection), action.effect(connection)) != (proposal.destination, proposal.effect):
        raise UserError(f"The connection “{action.connection}” was changed since this was proposed.")
    return connection


def check_fits_on_card(action: Action, reason: str, evidence: Evidence) -> None:
    if len(action.display_text()) > MAX_ACTION_LENGTH:
        raise UserError(ACTION_TOO_LONG)
    if context_length(reason, evidence) > MAX_CARD_LENGTH:
        raise UserError(f"Its evidence is longer than the {MAX_CARD_LENGTH:,} characters that a card can show.")


def allowed_approvers(connection: Connection, owner: str, *authors: str | None) -> list[str]:
    """Return the people whose votes count.

    Without `self_approve`, this excludes the owner, and also whoever last edited the watch or the proposal, since they
    have the same interest in the action.
    """
    approvers = [owner] if connection.approvers == "owner" else list(connection.approvers)
    return approvers if connection.self_approve else [person for person in approvers if person not in (owner, *authors)]


def _usable_connection(config: Config, name: str, person: Person) -> Connection:
    connection = config.connections.get(name)
    if connection is None:
        usable = [known_name for known_name, candidate in config.connections.items() if _can_use(candidate, person)]
        hint = did_you_mean(name, usable) or (f" You may use: {', '.join(usable)}." if usable else "")
        raise UserError(
            f"There is no connection “{name}”.{hint or ' The operator adds connections in watchgate.toml.'}"
        )
    if not _can_use(connection, person):
        raise UserError(
            f"The connection “{name}” is not available to {person.id}. The operator can add that id to its `users`."
        )
    return connection


def _can_use(connection: Connection, person: Person) -> bool:
    if connection.users == "everyone":
        return person.kind == "member"
    return person.id in connection.users and person.kind in ("member", "guest")


def _fitting_connection(config: Config, name: str, action: Action, owner: Person) -> Connection:
    connection = _usable_connection(config, name, owner)
    if not action.fits(connection):
        raise UserError(f"The connection “{name}” is of kind {connection.kind}, and cannot do this.")
    return connection


def _writable_connection(config: Config, name: str, action: Action, owner: Person, target: str | None) -> Connection:
    connection = _fitting_connection(config, name, action, owner)
    if _is_forbidden(config, effect := action.effect(connection)):
        raise UserError(f"Through the connection “{name}” this has the effect “{effect}”, which is forbidden.")
    if not connection.approvers:
        raise UserError(f"The connection “{name}” names no approvers, so it cannot write. The operator can add some.")
    if target:
        connection.check_target(name, target)
    return connection


def _is_forbidden(config: Config, effect: str) -> bool:
    return effect in (*ALWAYS_FORBIDDEN, *config.policy.forbidden)
