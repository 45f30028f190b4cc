"""`then call`: POST a payload to an endpoint."""

import json
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import JsonValue, field_validator

from shared.actions.base import BaseAction
from shared.connections import HttpConnection
from shared.errors import Problem
from shared.text import shorten, visible_json
from shared.values import canonical

WATCH_PAYLOAD = {"watch": 1, "source": "", "old": "", "new": ""}


class Call(BaseAction):
    type: Literal["call"] = "call"
    payload: dict[str, JsonValue]

    connection_kind = "http"
    verb = "call"
    editable = True

    @field_validator("payload")
    @classmethod
    def _can_be_signed(cls, payload: dict[str, JsonValue]) -> dict[str, JsonValue]:
        canonical(payload)
        return payload

    @classmethod
    def effect(cls, connection: HttpConnection) -> str:
        return connection.effect

    @classmethod
    def check_possible(cls, connection: HttpConnection) -> None:
        for fault in _faults(connection, WATCH_PAYLOAD):
            if (
                not fault.path and fault.validator in ("required", "additionalProperties")
            ) or fault.validator == "type":
                raise Problem(f"its schema refuses what a watch sends ({', '.join(WATCH_PAYLOAD)}): {fault.message}.")

    def destination(self, connection: HttpConnection) -> str:
        return f"POST {connection.url}"

    def intent(self) -> str:
        return f"Call {self.connection}"

    def shown(self) -> str:
        return visible_json(self.payload)

    def check(self, connection: HttpConnection) -> None:
        for fault in _faults(connection, self.payload):
            place = fault.json_path.replace("$", "payload", 1)
            raise Problem(shorten(f"The schema of {self.connection} refuses {place}: {fault.message}.", 400))

    def edited(self, text: str) -> Self:
        try:
            payload = _parse(text)
            if not isinstance(payload, dict):
                raise Problem('The payload must be a JSON object, such as {"new": "95"}.')
            return type(self)(connection=self.connection, payload=payload)
        except json.JSONDecodeError as error:
            raise Problem(
                f"This is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
            ) from None
        except (ValueError, RecursionError):
            raise Problem("The payload holds a number, character or nesting that JSON cannot carry.") from None

    def with_edit(self, before: BaseAction, after: BaseAction) -> BaseAction:
        """Fields that the person left alone have their new values."""
        if not (isinstance(before, Call) and isinstance(after, Call)):
            return after
        was = before.payload
        changed = {name: value for name, value in after.payload.items() if name not in was or was[name] != value}
        kept = {name: value for name, value in self.payload.items() if name in after.payload or name not in was}
        return self.model_copy(update={"payload": kept | changed})


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return json.loads(text.translate(str.maketrans("“”„\xa0", '""" ')))  # as a phone types it


def _faults(connection: HttpConnection, payload: Any) -> Iterator[Any]:
    if connection.payload_schema is None:
        return
    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # An empty registry keeps `$ref` from fetching anything.
        yield from Draft202012Validator(connection.payload_schema, registry=Registry()).iter_errors(payload)
    except RecursionError:
        raise Problem("the connection's schema refers to itself without end.") from None
    except Unresolvable as error:
        raise Problem(f"the connection's schema refers to {error.ref}, which is not part of it.") from None
