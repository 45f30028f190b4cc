"""The action behind `then call`, which POSTs a JSON payload to the connection's endpoint."""

import json
from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import JsonValue, field_validator

from shared.errors import UserError
from shared.integrations.http.config import HttpConnection
from shared.interfaces.action import BaseAction, ChangeReport, DirectAction
from shared.json_schema import schema_errors
from shared.text import shorten, visible_json
from shared.values import canonical_json
from shared.watches import AllowedAction, is_same_host

SAMPLE_PAYLOAD = {"watch": 1, "source": "", "old": "", "new": ""}


class HttpCall(DirectAction):
    type: Literal["call"] = "call"
    payload: dict[str, JsonValue]

    connection_kind = "http"
    verb = "call"
    editable = True
    destination_may_hold_secret = True
    instructions = "Nothing. It sends the change to the endpoint “{connection}”."
    sends_data = True

    @field_validator("payload")
    @classmethod
    def _can_be_signed(cls, payload: dict[str, JsonValue]) -> dict[str, JsonValue]:
        canonical_json(payload)
        return payload

    @classmethod
    def from_report(cls, then: AllowedAction, report: ChangeReport) -> Self:
        payload: dict[str, JsonValue] = {
            "watch": report.watch,
            "source": report.source,
            "old": report.old,
            "new": report.new,
        }
        if report.item_link:
            payload["link"] = report.item_link
        return cls(connection=then.connection, payload=payload)

    @classmethod
    def from_text(cls, then: AllowedAction, subject: str, text: str) -> Self:
        return cls(connection=then.connection, payload={}).with_edited_text(text)

    @classmethod
    def effect(cls, connection: HttpConnection) -> str:
        return connection.effect

    @classmethod
    def check_connection(cls, connection: HttpConnection) -> None:
        for error in _schema_errors(connection, SAMPLE_PAYLOAD):
            # The sample's values are placeholders, so only errors about its fields and their types count.
            has_wrong_fields = not error.path and error.validator in ("required", "additionalProperties")
            if has_wrong_fields or error.validator == "type":
                raise UserError(
                    f"its schema refuses what a watch sends ({', '.join(SAMPLE_PAYLOAD)}): {error.message}."
                )

    def destination(self, connection: HttpConnection) -> str:
        return f"POST {connection.url}"

    def heading(self) -> str:
        return f"Call {self.connection}"

    def display_text(self) -> str:
        return visible_json(self.payload)

    def one_line_text(self) -> str:
        """Return the payload as JSON, with the fields that are least likely to be edited last."""
        fields = sorted(self.payload.items(), key=lambda field: field[0] in ("watch", "source", "old", "link"))
        return json.dumps(dict(fields), ensure_ascii=False)

    def content(self) -> JsonValue:
        return self.payload

    def may_change(self, source: str, connection: object) -> bool:
        """The effect of a call is unknown, so assume that it can change any page on the endpoint's host."""
        return isinstance(connection, HttpConnection) and is_same_host(source, connection.url)

    def check_parameters(self, connection: HttpConnection) -> None:
        error = next(_schema_errors(connection, self.payload), None)
        if error is not None:
            path = error.json_path.replace("$", "payload", 1)
            raise UserError(shorten(f"The schema of {self.connection} refuses {path}: {error.message}.", 400))

    def with_edited_text(self, text: str) -> Self:
        try:
            payload = _parse_payload(text)
            if not isinstance(payload, dict):
                raise UserError('The payload must be a JSON object, such as {"new": "95"}.')
            return type(self)(connection=self.connection, payload=payload)
        except json.JSONDecodeError as error:
            raise UserError(
                f"This is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}."
            ) from None
        except (ValueError, RecursionError):
            raise UserError("The payload holds a number, character or nesting that JSON cannot carry.") from None

    def reapply_edit(self, before: BaseAction, after: BaseAction) -> BaseAction:
        """Apply the edit field by field, so that fields that the user did not touch get their new values."""
        if not (isinstance(before, HttpCall) and isinstance(after, HttpCall)):
            return after
        original = before.payload
        edited = {
            name: value for name, value in after.payload.items() if name not in original or original[name] != value
        }
        not_removed = {
            name: value for name, value in self.payload.items() if name in after.payload or name not in original
        }
        return self.model_copy(update={"payload": not_removed | edited})


def _parse_payload(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        # Phone keyboards type curly quotes and non-breaking spaces.
        return json.loads(text.translate(str.maketrans("“”„\xa0", '""" ')))


def _schema_errors(connection: HttpConnection, payload: Any) -> Iterator[Any]:
    return schema_errors(connection.payload_schema, payload) if connection.payload_schema else iter(())
