"""The one kind of error that is shown to people."""

from pydantic import ValidationError

INTERNAL_ERROR_MESSAGE = "That failed, through a fault in Watchgate. The operator's log has the details."


class UserError(Exception):
    """Its text names the cause and the fix, and is shown as it is, with no traceback."""

    exit_status = 2  # of a command that it ends


def describe_validation_error(error: ValidationError) -> str:
    """Name each wrong field and its fault. The values are left out, since they may be secrets."""
    faults = []
    for fault in error.errors()[:5]:
        place = ".".join(str(part) for part in fault["loc"])
        cause = {"extra_forbidden": "is not known", "missing": "is required"}.get(fault["type"], fault["msg"])
        faults.append(f"{place}: {cause.removeprefix('Value error, ')}".removeprefix(": "))
    return "; ".join(faults)
