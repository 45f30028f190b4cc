"""Validate values against JSON Schemas. The library is imported late, because it is slow to load and rarely needed."""

from collections.abc import Iterator
from typing import Any

from shared.errors import UserError


def validate_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema, or raise ValueError if it is not a JSON Schema."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"is not a JSON Schema: {error.message}") from None
    return schema


def schema_errors(schema: dict[str, Any], value: Any) -> Iterator[Any]:
    """Yield the library's `ValidationError` for each way in which the value does not fit the schema."""
    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # An empty registry keeps `$ref` from fetching anything.
        yield from Draft202012Validator(schema, registry=Registry()).iter_errors(value)
    except RecursionError:
        raise UserError("the connection's schema has a circular reference.") from None
    except Unresolvable as error:
        raise UserError(f"the connection's schema refers to {error.ref}, which is not part of it.") from None
