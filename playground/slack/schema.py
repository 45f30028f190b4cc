"""Small rules for JSON, from which Block Kit's are put together. Each refuses with the place of the fault."""

import re
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Validator = Callable[[Any, str], None]


class SchemaError(Exception):
    pass


def require(holds: object, fault: str, place: str) -> None:
    if not holds:
        raise SchemaError(f"{fault} [json-pointer:{place}]")


def string(longest: int | None = None, min_length: int = 1, pattern: str | None = None) -> Validator:
    def rule(value: Any, place: str) -> None:
        require(isinstance(value, str), "must be a string", place)
        require(len(value) >= min_length, "must not be empty", place)
        require(longest is None or len(value) <= longest, f"must be at most {longest} characters", place)
        require(pattern is None or re.fullmatch(pattern, value), f"must match {pattern}", place)

    return rule


def integer(least: int = 0, most: int = 2**53) -> Validator:
    return lambda value, place: require(
        type(value) is int and least <= value <= most, f"must be a whole number from {least} to {most}", place
    )


def boolean(value: Any, place: str) -> None:
    require(isinstance(value, bool), "must be true or false", place)


def one_of(*words: str) -> Validator:
    return lambda value, place: require(value in words, f"must be one of {', '.join(words)}", place)


def array(each: Validator, most: int | None = None, min_items: int = 1) -> Validator:
    def rule(values: Any, place: str) -> None:
        require(isinstance(values, list), "must be an array", place)
        require(len(values) >= min_items, f"must have at least {min_items} items", place)
        require(most is None or len(values) <= most, f"must have at most {most} items", place)
        for index, value in enumerate(values):
            each(value, f"{place}/{index}")

    return rule


def object_of(required: dict[str, Validator], **optional: Validator) -> Validator:
    known = required | optional

    def rule(value: Any, place: str) -> None:
        require(isinstance(value, dict), "must be an object", place)
        for name in required:
            require(name in value, f"missing required field: {name}", place)
        for name, inner in value.items():
            require(name in known, f"invalid additional property: {name}", place)
            known[name](inner, f"{place}/{name}")

    return rule


def by_type(**kinds: Validator) -> Validator:
    """An object whose `type` chooses the rule for its other fields."""

    def rule(value: Any, place: str) -> None:
        require(isinstance(value, dict), "must be an object", place)
        kind = value.get("type")
        require(isinstance(kind, str) and kind in kinds, f"unsupported type: {kind}", f"{place}/type")
        kinds[kind]({name: inner for name, inner in value.items() if name != "type"}, place)

    return rule


def nested_objects(value: Any) -> list[Json]:
    """Every object in a piece of JSON, outermost first."""
    if isinstance(value, dict):
        return [value, *nested_objects(list(value.values()))]
    return [found for inner in value for found in nested_objects(inner)] if isinstance(value, list) else []
