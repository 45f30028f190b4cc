"""Small JSON validators, from which the Block Kit rules are built. Each error gives the path of the invalid value."""

import re
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Validator = Callable[[Any, str], None]


class SchemaError(Exception):
    pass


def require(condition: object, message: str, path: str) -> None:
    if not condition:
        raise SchemaError(f"{message} [json-pointer:{path}]")


def string(max_length: int | None = None, min_length: int = 1, pattern: str | None = None) -> Validator:
    def validate(value: Any, path: str) -> None:
        require(isinstance(value, str), "must be a string", path)
        require(len(value) >= min_length, "must not be empty", path)
        require(max_length is None or len(value) <= max_length, f"must be at most {max_length} characters", path)
        require(pattern is None or re.fullmatch(pattern, value), f"must match {pattern}", path)

    return validate


def integer(minimum: int = 0, maximum: int = 2**53) -> Validator:
    return lambda value, path: require(
        type(value) is int and minimum <= value <= maximum, f"must be a whole number from {minimum} to {maximum}", path
    )


def boolean(value: Any, path: str) -> None:
    require(isinstance(value, bool), "must be true or false", path)


def one_of(*words: str) -> Validator:
    return lambda value, path: require(value in words, f"must be one of {', '.join(words)}", path)


def array(item_validator: Validator, max_items: int | None = None, min_items: int = 1) -> Validator:
    def validate(values: Any, path: str) -> None:
        require(isinstance(values, list), "must be an array", path)
        require(len(values) >= min_items, f"must have at least {min_items} items", path)
        require(max_items is None or len(values) <= max_items, f"must have at most {max_items} items", path)
        for index, value in enumerate(values):
            item_validator(value, f"{path}/{index}")

    return validate


def object_of(required: dict[str, Validator], **optional: Validator) -> Validator:
    known = required | optional

    def validate(value: Any, path: str) -> None:
        require(isinstance(value, dict), "must be an object", path)
        for name in required:
            require(name in value, f"missing required field: {name}", path)
        for name, inner in value.items():
            require(name in known, f"invalid additional property: {name}", path)
            known[name](inner, f"{path}/{name}")

    return validate


def by_type(**kinds: Validator) -> Validator:
    """Validate an object with the validator that its `type` field selects."""

    def validate(value: Any, path: str) -> None:
        require(isinstance(value, dict), "must be an object", path)
        kind = value.get("type")
        require(isinstance(kind, str) and kind in kinds, f"unsupported type: {kind}", f"{path}/type")
        kinds[kind]({name: inner for name, inner in value.items() if name != "type"}, path)

    return validate


def nested_objects(value: Any) -> list[Json]:
    """Return every object in a JSON value, outermost first."""
    if isinstance(value, dict):
        return [value, *nested_objects(list(value.values()))]
    if isinstance(value, list):
        return [nested for inner in value for nested in nested_objects(inner)]
    return []
