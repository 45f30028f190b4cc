"""`UserError`, the only kind of error whose message is shown to people."""

from pydantic import ValidationError

INTERNAL_ERROR_MESSAGE = "That failed because of an internal error. The operator's log has the details."


class UserError(Exception):
    """An error whose message names the cause and the fix, and is shown without a traceback."""

    exit_status = 2  # the exit status of a command that fails with this error


def describe_validation_error(error: ValidationError) -> str:
    """List each invalid field and what is wrong with it. The values are left out, since they may be secrets."""
    messages = []
    for detail in error.errors()[:5]:
        location = ".".join(str(part) for part in detail["loc"])
        cause = {"extra_forbidden": "is not known", "missing": "is required"}.get(detail["type"], detail["msg"])
        messages.append(f"{location}: {cause.removeprefix('Value error, ')}".removeprefix(": "))
    return "; ".join(messages)
