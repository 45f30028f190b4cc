"""What a mandate allows in the arguments of a tool. This module does no I/O."""

from shared.errors import UserError
from shared.interfaces.connection import BaseConnection
from shared.templates import placeholders_in
from shared.tools.action import ToolCall
from shared.tools.connection import ToolConnection
from shared.tools.definitions import Arguments
from shared.values import canonical_json
from shared.watches import CHANGE_PLACEHOLDERS, ITEM_PREFIX, WHOLE_ITEM, AllowedAction, Spec


def check_tool_clause(connection: BaseConnection, then: AllowedAction) -> None:
    """Refuse a `call CONNECTION/TOOL` whose arguments could never make a valid call."""
    if then.action != "call" or then.tool is None or not isinstance(connection, ToolConnection):
        raise UserError(f"The connection “{then.connection}” is of kind {connection.kind}, which has no tools.")
    tool = connection.find_tool(then.connection, then.tool, "write")
    title = f"{then.connection}/{tool}"
    for name in placeholders_in(then.arguments):
        if name not in (*CHANGE_PLACEHOLDERS, WHOLE_ITEM) and not name.startswith(ITEM_PREFIX):
            raise UserError(f"A sentence cannot use ${{{name}}}.")
    given: Arguments = then.arguments | dict.fromkeys(then.written, "${new}")
    checked = connection.check_arguments(title, tool, given)
    if tool != then.tool or canonical_json(checked) != canonical_json(given) or then.arguments.keys() & then.written:
        raise UserError(f"The settings of {title} have changed. Type the `then call` clause again.")
    connection.require_arguments(title, tool, given)
    # A pinned value may be one that no request can carry, whatever the other arguments are.
    others: Arguments = dict.fromkeys(connection.open_params(tool) or (), "1")
    connection.describe_call(tool, others | connection.with_fixed(tool, then.pinned))


def matches_clause(then: AllowedAction, call: ToolCall) -> bool:
    """Return whether this is the clause's tool, with every value that the clause pins."""
    pinned = then.pinned
    sent = {name: value for name, value in call.arguments.items() if name in pinned}
    return call.tool == then.tool and not call.is_undo and canonical_json(sent) == canonical_json(pinned)


def check_drafted_arguments(spec: Spec, call: ToolCall) -> None:
    """Refuse an argument that the watch's sentence leaves at its default. Only a person's edit can set one."""
    if spec.then and (extra := call.arguments.keys() - {*spec.then.arguments, *spec.then.written}):
        raise UserError(f"`{min(extra)}` of {call.title} is outside this {spec.noun}'s mandate.")
