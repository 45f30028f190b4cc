"""What Anthropic's API and OpenAI's reject, by their documents."""

import json

# Each with its smallest cached prefix, in tokens.
MIN_CACHE_TOKENS = {f"claude-{name}": 512 for name in "opus-5-5 opus-5-6 sonnet-5-5 sonnet-5-6 haiku-5-5".split()}
MIN_CACHE_TOKENS |= {"claude-opus-5": 512, "claude-opus-4-8": 1024, "claude-haiku-4-5": 4096}

_FIELDS = """max_tokens messages model cache_control container diagnostics inference_geo metadata output_config
    service_tier speed stop_sequences system thinking tool_choice tools"""
_KEYWORDS = """type enum const anyOf allOf $ref $defs definitions default properties required additionalProperties
    items minItems format pattern title description"""
_FORMATS = "date-time time date duration email hostname uri ipv4 ipv6 uuid".split()


class ApiError(Exception):
    """With a status and a message."""


def require(holds, message):
    if not holds:
        raise ApiError(400, message)


def check_message(body):
    _check_fields(body, _FIELDS, needed="max_tokens messages model")
    if body["model"] not in MIN_CACHE_TOKENS:
        raise ApiError(404, f"model: {body['model']}")
    old = body["model"] == "claude-haiku-4-5"
    require(type(body["max_tokens"]) is int and 0 < body["max_tokens"] <= 128_000, "max_tokens: out of range")
    require(old or body.get("thinking", {}).get("type") not in ("enabled", "disabled"), "thinking: not supported")
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    require("haiku" in body["model"] or not forced, "tool_choice: forced tool use is not supported")
    require(body["messages"] and body["messages"][-1]["role"] == "user", "messages: must end with the user's turn")
    for message in body["messages"]:
        _check_fields(message, "role content", needed="role content")
        require(message["role"] in ("user", "assistant") and message["content"], "messages: role and content")
    contents = [body.get("system", []), *(message["content"] for message in body["messages"])]
    blocks = [block for content in contents if not isinstance(content, str) for block in content]
    for block in blocks:
        _check_fields(block, "type text cache_control citations", needed="type text")
        require(block["text"].strip(), "text content blocks must contain non-whitespace text")
        require(block["text"].encode(errors="replace").decode() == block["text"], "no low surrogate in string")
    marks = [block["cache_control"] for block in blocks if block.get("cache_control")]
    require(len(marks) <= 4 and all(mark["type"] == "ephemeral" for mark in marks), "cache_control: at most 4")
    config = body.get("output_config", {})
    _check_fields(config, "effort format")
    efforts = () if old else ("low", "medium", "high", "xhigh", "max")
    require(config.get("effort") in (None, *efforts), "This model does not support that effort.")
    if form := config.get("format"):
        _check_fields(form, "type schema", needed="type schema")
        require(form["type"] == "json_schema", "output_config.format.type: must be json_schema")
        _check_schema(form["schema"])


def check_chat(body, server):
    known = "model messages max_tokens max_completion_tokens response_format temperature top_p seed stop"
    _check_fields(body, known, needed="model messages")
    if server == "openai":
        unsupported = "Unsupported parameter: 'max_tokens' is not supported with this model."
        require("max_tokens" not in body, f"{unsupported} Use 'max_completion_tokens' instead.")
    elif server != "vllm":
        require("max_completion_tokens" not in body, "max_completion_tokens would be ignored, which leaves no limit")
    for message in body["messages"]:
        _check_fields(message, "role content name", needed="role content")
    if form := body.get("response_format"):
        _check_fields(form, "type json_schema", needed="type json_schema")
        _check_fields(form["json_schema"], "name description schema strict", needed="name schema")
        for node in _schema_nodes(form["json_schema"]["schema"]) if form["json_schema"].get("strict") else ():
            require("default" not in node, "'default' is not permitted")
            if node.get("type") == "object":
                require(node.get("additionalProperties") is False, "'additionalProperties' must be false")
                require(set(node.get("required", ())) == set(node["properties"]), "'required' must have every key")


def _check_schema(schema):
    for node in _schema_nodes(schema):
        _check_fields(node, _KEYWORDS)
        require(node.get("type") != "object" or node.get("additionalProperties") is False, "additionalProperties")
        require(node.get("minItems", 0) <= 1, "minItems: only 0 and 1 are supported")
        require(node.get("format") in (None, *_FORMATS), "format: not supported")
        require("anyOf" not in node or not node.keys() & {"type", "properties"}, "anyOf: must stand alone")
        require(not any(isinstance(one, dict | list) for one in node.get("enum", ())), "enum: only simple values")
    optional = [len(node.get("properties", {}).keys() - node.get("required", ())) for node in _schema_nodes(schema)]
    unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in _schema_nodes(schema))
    require(sum(optional) <= 24 and unions <= 16, "Schemas contains too many optional or union-typed parameters")
    # The documents give no figure for this one. Users report it from about 15 properties in an object.
    require(max(optional) <= 12, "Schema is too complex for compilation.")
    _check_references(schema, schema, ())


def _check_references(node, root, trail):
    for reference in (one["$ref"] for one in _schema_nodes({**node, "$defs": {}}) if "$ref" in one):
        require(reference.startswith("#/$defs/"), "External references are not supported")
        require(reference not in trail, f"Recursive schemas are not supported: {json.dumps(trail)}")
        _check_references(root["$defs"][reference.removeprefix("#/$defs/")], root, (*trail, reference))


def _schema_nodes(node):
    yield node
    named = [child for key in ("properties", "$defs", "definitions") for child in node.get(key, {}).values()]
    for child in (*named, *node.get("anyOf", ()), *node.get("allOf", ()), *filter(None, [node.get("items")])):
        yield from _schema_nodes(child)


def _check_fields(value, known, needed=""):
    require(not (extra := value.keys() - known.split()), f"{sorted(extra)}: Extra inputs are not permitted")
    require(not (absent := set(needed.split()) - value.keys()), f"{sorted(absent)}: Field required")
