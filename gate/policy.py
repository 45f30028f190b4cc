"""Who may ask for what, and who may approve it. Decisions only: nothing here reads or writes."""

from pydantic import ValidationError

from shared.actions import ACTIONS, Action, Allow
from shared.config import ALWAYS_FORBIDDEN, Config
from shared.connections import Connection
from shared.connections.base import Standing
from shared.contracts import Then
from shared.errors import Problem
from shared.mandates import Person, Terms
from shared.proposals import MAX_ACTION_LENGTH, MAX_CARD_LENGTH, Evidence, Proposal, context_length
from shared.text import did_you_mean
from shared.watches import TASK, Spec

TOO_LONG = f"What it would send is longer than the limit of {MAX_ACTION_LENGTH:,} characters, and is never cut."

NOT_A_MEMBER = {
    "guest": "Guests",
    "external": "Members of other organisations",
    "deactivated": "Deactivated accounts",
    "bot": "Bots",
}


def check_terms(config: Config, terms: Terms, owner: Person, by: Person) -> None:
    """Refuse a watch that could never be allowed."""
    if owner.kind in ("external", "deactivated", "bot"):
        raise Problem(f"{NOT_A_MEMBER[owner.kind]} cannot own a watch.")
    spec, contract = terms.spec, terms.spec.contract
    if (contract is not None) != (spec.source == TASK or spec.runs):
        raise Problem("Tasks, and watches that run them, need a contract; nothing else has one.")
    try:
        read = [Spec(source=one.source, using=one.using) for one in contract.reads] if contract else []
    except ValidationError:
        raise Problem("The contract names something to read that is not a source.") from None
    for one in (spec, *read):
        _check_reading(config, one, owner, by)
    for then in spec.thens:
        _check_then(config, then, terms, owner, by)


def _check_reading(config: Config, spec: Spec, *people: Person) -> None:
    if spec.using is None:
        if spec.service:
            raise Problem(f"This needs a connection of kind {spec.service}. The operator adds one in watchgate.toml.")
        return
    for person in people:
        reader = _usable(config, spec.using, person)
    if reader.kind != (kind := spec.service or "http"):
        raise Problem(f"The connection “{spec.using}” is of kind {reader.kind}, and this needs one of kind {kind}.")
    reader.check_reads(spec.using, spec)


def _check_then(config: Config, then: Then, terms: Terms, owner: Person, by: Person) -> None:
    _usable(config, then.connection, by)
    connection = _usable(config, then.connection, owner)
    able = [action for action in ACTIONS if (action.verb, action.connection_kind) == (then.action, connection.kind)]
    if not able:
        raise Problem(f"The connection “{then.connection}” is of kind {connection.kind}, and cannot {then.action}.")
    action = min(able, key=lambda one: _forbidden(config, one.effect(connection)))
    _writable(config, then.connection, action, owner, then.target)
    try:
        action.check_possible(connection)
    except Problem as problem:
        raise Problem(f"The connection “{then.connection}” could never be used for this: {problem}") from None
    voters = approvers(connection, terms.owner, by.id)
    if len(voters) < connection.quorum or (voters == [owner.id] and owner.kind != "member"):
        raise Problem(
            f"The connection “{then.connection}” needs {connection.quorum} to approve, and too few of its approvers "
            "could vote on this watch. Ask the operator to add one."
        )
    if terms.channel == terms.owner and (terms.owner not in voters or connection.quorum > 1):
        raise Problem(
            f"The approvers of “{then.connection}” cannot see your direct messages. Set this watch up in a channel."
        )


def check_mandate(spec: Spec, action: Action) -> None:
    """Refuse an action that the watch or task was not set up with."""
    asked = (action.verb, action.connection, action.target, getattr(action, "external", False))
    if asked not in [(then.action, then.connection, then.target, then.external) for then in spec.thens]:
        where = f" to {action.target}" if action.target else ""
        raise Problem(f"“{action.type}” through “{action.connection}”{where} is outside this {spec.noun}'s mandate.")


def standing(connection: Connection, then: Then | None) -> Standing | None:
    """How much its approvers can be asked to allow without a press. A board's queue cannot work without."""
    if then and then.action == "run":
        return connection.standing or Standing(per_day=500, days=90)
    return connection.standing if then and then.action == "call" else None


def check_action(config: Config, action: Action, owner: Person) -> Connection:
    connection = _writable(config, action.connection, type(action), owner, action.target)
    action.check(connection)
    if isinstance(action, Allow) and connection.standing is None and action.board is None:
        raise Problem(f"The connection “{action.connection}” allows nothing without a press.")
    return connection


def check_unchanged(config: Config, proposal: Proposal, owner: Person) -> Connection:
    """The policy may have changed since the card was drawn."""
    action = proposal.action
    connection = check_action(config, action, owner)
    if (action.destination(connection), action.effect(connection)) != (proposal.destination, proposal.effect):
        raise Problem(f"The connection “{action.connection}” was changed since this was proposed.")
    return connection


def check_fits(action: Action, reason: str, evidence: Evidence) -> None:
    if len(action.shown()) > MAX_ACTION_LENGTH:
        raise Problem(TOO_LONG)
    if context_length(reason, evidence) > MAX_CARD_LENGTH:
        raise Problem(f"Its evidence is longer than the {MAX_CARD_LENGTH:,} characters that a card can show.")


def approvers(connection: Connection, owner: str, *authors: str | None) -> list[str]:
    """Whose vote counts. Whoever last wrote the watch, or rewrote the proposal, has the same interest as its owner."""
    named = [owner] if connection.approvers == "owner" else list(connection.approvers)
    return named if connection.self_approve else [person for person in named if person not in (owner, *authors)]


def _usable(config: Config, name: str, person: Person) -> Connection:
    connection = config.connections.get(name)
    if connection is None:
        own = [known for known, one in config.connections.items() if _may_use(one, person)]
        hint = did_you_mean(name, own) or (f" You may use: {', '.join(own)}." if own else "")
        raise Problem(f"There is no connection “{name}”.{hint or ' The operator adds connections in watchgate.toml.'}")
    if not _may_use(connection, person):
        raise Problem(
            f"The connection “{name}” is not open to {person.id}. The operator can add that id to its `users`."
        )
    return connection


def _may_use(connection: Connection, person: Person) -> bool:
    if connection.users == "everyone":
        return person.kind == "member"
    return person.id in connection.users and person.kind in ("member", "guest")


def _writable(config: Config, name: str, action: type[Action], owner: Person, target: str | None) -> Connection:
    connection = _usable(config, name, owner)
    if connection.kind != action.connection_kind and action is not Allow:
        raise Problem(f"The connection “{name}” is of kind {connection.kind}, and cannot do this.")
    if _forbidden(config, effect := action.effect(connection)):
        raise Problem(f"Through the connection “{name}” this has the effect “{effect}”, which is forbidden.")
    if not connection.approvers:
        raise Problem(f"The connection “{name}” names no approvers, so it cannot write. The operator can add some.")
    if target:
        connection.check_target(name, target)
    return connection


def _forbidden(config: Config, effect: str) -> bool:
    return effect in (*ALWAYS_FORBIDDEN, *config.policy.forbidden)
