"""Schemas of the requests that the stand-in accepts. It refuses everything else."""

from datetime import UTC, datetime

from jsonschema import Draft202012Validator

ERRORS = {
    "invalid_json": 400,
    "invalid_request_url": 400,
    "invalid_request": 400,
    "missing_version": 400,
    "validation_error": 400,
    "unauthorized": 401,
    "restricted_resource": 403,
    "object_not_found": 404,
    "conflict_error": 409,
    "rate_limited": 429,
    "internal_server_error": 500,
    "bad_gateway": 502,
    "database_connection_unavailable": 503,
    "service_unavailable": 503,
    "gateway_timeout": 504,
    "service_overload": 529,
}


class NotionError(Exception):
    def __init__(self, message, code="validation_error", wait=None):
        self.message = message
        self.code = code
        self.status = ERRORS[code]
        self.wait = wait


def _object(*required, **properties):
    return {"type": "object", "properties": properties, "required": [*required], "additionalProperties": False}


def _list(items, limit=100):
    return {"type": "array", "items": items, "maxItems": limit}


def _or_null(schema):
    return {"anyOf": [schema, {"type": "null"}]}


def _text(limit):
    return {"type": "string", "minLength": 1, "maxLength": limit}


STRING = {"type": "string"}
BOOLEAN = {"type": "boolean"}
MAP = {"type": "object"}
RICH_TEXT = _list(_object("text", type={"const": "text"}, text=_object("content", content=STRING)))
OPTION = _object(id=STRING, name=_text(100) | {"pattern": "^[^,]*$"}) | {"minProperties": 1}
TIMESTAMP = {"enum": ["created_time", "last_edited_time"]}
AFTER = _object("on_or_after", on_or_after=STRING)
BLOCKS = _list(
    _object(
        "paragraph",
        object={"const": "block"},
        type={"const": "paragraph"},
        paragraph=_object("rich_text", rich_text=RICH_TEXT),
    )
)
VALUES = {
    "title": RICH_TEXT,
    "rich_text": RICH_TEXT,
    "number": _or_null({"type": "number"}),
    "checkbox": BOOLEAN,
    "url": _or_null(_text(2000)),
    "email": _or_null(_text(200)),
    "phone_number": _or_null(_text(200)),
    "select": _or_null(OPTION),
    "status": _or_null(OPTION),
    "multi_select": _list(OPTION),
    "people": _list(_object("id", id=STRING, object={"const": "user"})),
    "date": _or_null(_object("start", start=STRING, end=_or_null(STRING))),
}
BY_TIME = _object("timestamp", timestamp=TIMESTAMP, created_time=AFTER, last_edited_time=AFTER)
EQUALS = _object("equals", equals=STRING)
BY_OPTION = _object("property", property=STRING, status=EQUALS, select=EQUALS) | {"maxProperties": 2}
COLUMN = _object(rich_text=_object(), date=_object(), number=_object()) | {"minProperties": 1, "maxProperties": 1}
UPDATE_DATA_SOURCE = _object("properties", properties=MAP | {"additionalProperties": COLUMN})
QUERY = _object(
    filter={"oneOf": [BY_TIME, _object("or", **{"or": _list(BY_OPTION)})]},
    sorts=_list(
        _object("timestamp", "direction", timestamp=TIMESTAMP, direction={"enum": ["ascending", "descending"]})
    ),
    result_type={"enum": ["page", "data_source"]},
    start_cursor=STRING,
    page_size={"type": "integer"},
)
UPDATE = _object(properties=MAP, in_trash=BOOLEAN)
CREATE = _object("parent", parent=_object("data_source_id", data_source_id=STRING), properties=MAP, children=BLOCKS)
APPEND = _object("children", children=BLOCKS)
COMMENT = _object("parent", "rich_text", parent=_object("page_id", page_id=STRING), rich_text=RICH_TEXT)


def validate(body, schema):
    error = next(Draft202012Validator(schema).iter_errors(body), None)
    if error is not None:
        raise NotionError(f"body failed validation: {error.json_path}: {error.message[:200]}")


def parse_rich_text(rich_text):
    pieces = [piece["text"]["content"] for piece in rich_text]
    if any(len(piece.encode("utf-16-le")) > 4000 for piece in pieces):
        raise NotionError("body failed validation: text.content.length should be ≤ `2000`.")
    return "".join(pieces)


def parse_datetime(text):
    try:
        if " " not in text:
            moment = datetime.fromisoformat(text)
            return moment.replace(tzinfo=moment.tzinfo or UTC)
    except ValueError:
        pass
    raise NotionError(f"body failed validation: `{text}` should be a valid ISO 8601 date string.")


def parse_properties(properties, columns, users):
    """Return the values by column, and the new options that writing them would create."""
    values = {}
    added = []

    def option(column, chosen):
        found = [id_ for id_ in column.options if chosen.get("id", id_) == id_]
        found = found if "id" in chosen else [id_ for id_ in found if column.options[id_] == chosen["name"]]
        if not found and ("id" in chosen or column.type == "status"):
            raise NotionError(f"Invalid {column.type} option.")
        if found:
            return found[0]
        added.append((column, chosen["name"]))
        return chosen["name"]

    for key, property_value in properties.items():
        column = next((column for column in columns if key in (column.id, column.name)), None)
        if column is None:
            raise NotionError(f"{key} is not a property that exists.")
        if column.type not in VALUES or column.type not in property_value:
            raise NotionError(f"{column.name} is expected to be {column.type}.")
        validate(property_value, _object(**{column.type: VALUES[column.type]}))
        match column.type, property_value[column.type]:
            case "title" | "rich_text", text:
                values[column] = parse_rich_text(text)
            case "status" | "select", dict(chosen):
                values[column] = option(column, chosen)
            case "multi_select", chosen:
                values[column] = [option(column, choice) for choice in chosen]
            case "people", people:
                values[column] = [user for person in people for user in users if user.id == person["id"]]
                if len(values[column]) < len(people):
                    raise NotionError("Could not find user.")
            case "date", dict(span):
                values[column] = tuple(_date(span.get(end)) for end in ("start", "end"))
                values[column] = values[column] if span.get("end") else values[column][0]
            case _, value:
                values[column] = value
    return values, added


def _date(text):
    moment = text and parse_datetime(text)
    return moment.isoformat(timespec="milliseconds") if text and len(text) > 10 else text
